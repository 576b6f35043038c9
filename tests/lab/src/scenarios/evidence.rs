//! Whose data wins: misleading hints, and data directories that disagree.

use super::prelude::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(misleading_hints, "revision.json and attributes that favour the stale node have no effect"),
        scenario!(clock_jumps, "A stale node whose clock and files are months ahead does not win"),
        scenario!(attributes_put_right, "Missing and wrong attributes are put right under a running pair"),
        scenario!(sweeps_are_quiet, "A sweep updates `revision` and its mark, and causes no election in Pacemaker"),
        scenario!(different_clusters, "Data from two clusters is refused, shown and left alone"),
        scenario!(diverged, "Two members that both went on alone are refused, shown and left alone"),
        scenario!(never_banned, "Refused starts are paced and end in no ban, and an order needs no cleanup"),
    ]
}

/// Starts a pair that [`moves::stop_with_one_ahead`] left. The audit then shows whose data won.
fn stale_node_follows(c: &Cluster, stale: Node) -> Result<()> {
    let since = now();
    moves::enable(c)?;
    c.never_seeded(stale, since)
}

fn misleading_hints(c: &Cluster) -> Result<()> {
    const HUGE: &str = "123456789012";
    moves::stop_with_one_ahead(c, B)?;
    c.step(A, &format!(r#"echo '{{"clusterId":1,"maxRaftIndex":{HUGE}}}' >/var/lib/etcd/revision.json"#))?;
    c.step(B, "rm /var/lib/etcd/revision.json")?;
    c.set(Permanent(A, "revision"), HUGE)?;
    c.set(Permanent(B, "revision"), "1")?;
    c.unset(Permanent(B, "cluster_id"))?;
    c.set(Property("standalone_node"), &c.name(A))?;
    c.set(Property("learner_node"), &c.name(B))?;
    stale_node_follows(c, A)?;
    c.until("the revision to be put right", || Ok(c.get(Permanent(A, "revision"))?.is_some_and(|value| value != HUGE)))
}

fn clock_jumps(c: &Cluster) -> Result<()> {
    // The nodes share the host's clock, so only the agent and what it starts see the jump.
    let shifted = |days: &str| {
        let library = "$(echo /usr/lib/*/faketime/libfaketimeMT.so.1)";
        format!(
            "env LD_PRELOAD={library} FAKETIME={days}d FAKETIME_DONT_FAKE_MONOTONIC=1 FAKETIME_DISABLE_SHM=1 NO_FAKE_STAT=1"
        )
    };
    moves::stop_with_one_ahead(c, A)?;
    c.wrap_agent(A, &shifted("-20"))?;
    c.wrap_agent(B, &shifted("+200"))?;
    c.step(B, "find /var/lib/etcd -exec touch --date '+200 days' {} +")?;
    stale_node_follows(c, B)?;
    c.restore_agents()?;
    c.step(B, "find /var/lib/etcd -exec touch --no-create {} +")?;
    moves::power_cut(c, A)
}

fn attributes_put_right(c: &Cluster) -> Result<()> {
    let members = c.member_ids()?;
    c.set(Permanent(A, "member_id"), &format!("{:x}", c.member_id(B)?))?;
    c.unset(Permanent(B, "member_id"))?;
    c.unset(Permanent(A, "revision"))?;
    c.set(Property("standalone_node"), &c.name(B))?;
    c.set(Property("learner_node"), &c.name(A))?;
    for node in BOTH {
        c.await_value(Permanent(node, "member_id"), Some(&format!("{:x}", c.member_id(node)?)))?;
    }
    c.until("a revision", || Ok(c.get(Permanent(A, "revision"))?.is_some()))?;
    c.heal()?;
    c.same_members(&members)?;
    BOTH.into_iter().try_for_each(|node| c.launched(node, c.began(), 0))
}

fn sweeps_are_quiet(c: &Cluster) -> Result<()> {
    let revision = |node| c.get(Permanent(node, "revision"));
    for (node, old) in [(A, revision(A)?), (B, revision(B)?)] {
        c.until("a sweep", || Ok(revision(node)? != old))?;
        c.until("the mark to follow", || Ok(c.get(Permanent(node, "podman_etcd_mark"))? == revision(node)?))?;
    }
    for node in BOTH {
        let log = c.machine(node).journal(c.began(), &["--identifier=pacemaker-controld"])?;
        // The controller drops notifications during one.
        ensure!(!log.contains("S_ELECTION"), "the controller on {} held an election", c.name(node));
    }
    Ok(())
}

/// Leaves the resource disabled, and B with the data of a cluster of its own.
fn give_foreign_data(c: &Cluster) -> Result<()> {
    c.disable()?;
    c.step(
        B,
        r#"cd /var/lib/etcd
        etcdutl snapshot restore member/snap/db --skip-hash-check --data-dir foreign --name $NODE \
          --initial-cluster-token "foreign-$RANDOM" --initial-cluster "$NODE=https://$HOST:2380" \
          --initial-advertise-peer-urls "https://$HOST:2380"
        rm -r member; mv foreign/member .; rmdir foreign"#,
    )
    .map(drop)
}

/// Enables the resource, checks that both refuse, and then lets an order choose A.
fn refused_until_ordered(c: &Cluster) -> Result<()> {
    let (data, since) = ([c.data_digest(A)?, c.data_digest(B)?], now());
    c.may_fail(&BOTH);
    c.enable()?;
    for node in BOTH {
        c.await_refusal(node)?;
        let shows_both = |line: &String| {
            let message = line.split_once("]: ").map_or("", |(_, message)| message);
            BOTH.into_iter().all(|each| message.contains(&c.name(each)))
        };
        ensure!(c.agent_log(node, since)?.iter().any(shows_both), "{} does not show both sides", c.name(node));
        c.await_log(node, since, "podman-etcd seed")?;
    }
    ensure!([c.data_digest(A)?, c.data_digest(B)?] == data, "a data directory was touched");
    c.order_new_cluster(A)
}

fn different_clusters(c: &Cluster) -> Result<()> {
    give_foreign_data(c)?;
    refused_until_ordered(c)
}

fn diverged(c: &Cluster) -> Result<()> {
    let since = now();
    pause(1.0);
    c.disable()?;
    // Forcing by hand may drop the log's tail, which is no fault of the agent's.
    c.ledger().write_off_since(since);
    let force = r#"etcd --name $NODE --data-dir /var/lib/etcd --force-new-cluster 2>/tmp/forced.log \
          --listen-client-urls http://127.0.0.1:12379 --advertise-client-urls http://127.0.0.1:12379 &
        until etcdctl --endpoints 127.0.0.1:12379 put written-on $NODE; do kill -0 $!; done
        kill $!; wait $! || true"#;
    c.on_both(|node| c.step(node, force).map(drop))?;
    refused_until_ordered(c)
}

fn never_banned(c: &Cluster) -> Result<()> {
    give_foreign_data(c)?;
    c.may_fail(&BOTH);
    // Two short of the threshold of 60, so that the third refusal would be one too many.
    for node in BOTH {
        c.step(node, "attrd_updater --name 'fail-count-etcd#start_0' --update 58 --wait=local")?;
    }
    let since = now();
    let refusals = |node| {
        let journal = c.machine(node).journal(since, &["--identifier=pacemaker-controld"])?;
        anyhow::Ok(journal.matches("Result of start operation for etcd").count())
    };
    c.enable()?;
    c.until("three starts on each node", || Ok(refusals(A)? >= 3 && refusals(B)? >= 3))?;
    ensure!(now() - since > 15.0, "three starts failed within {:.0} s", now() - since);
    c.order_new_cluster(A)?;
    c.heal()?;
    c.step(A, "crm_resource --cleanup --resource etcd").map(drop)
}
