//! Stops, restarts and maintenance that an administrator asks for.

use super::prelude::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(standby_leader, "The leader hands over and leaves, its peer goes on without a restart").core(),
        scenario!(standby_follower, "The follower leaves, its peer goes on without a restart"),
        scenario!(graceful_reboot, "The leader reboots, its peer goes on without a restart").core(),
        scenario!(ban, "A banned node leaves, its peer goes on without a restart"),
        scenario!(cluster_stop, "Pacemaker stops on one node, its peer goes on without a restart"),
        scenario!(leave_fails, "A node that cannot leave stops anyway, and its peer goes on"),
        scenario!(disable_enable, "Both stop and resume as the same members, with the log lines that OpenShift wants")
            .core(),
        scenario!(one_action_at_a_time, "The pair resumes and rejoins when Pacemaker throttles itself, as under load"),
        scenario!(both_shut_down, "Both shut down together and boot seconds apart").core(),
        scenario!(shut_down_in_turn, "Both shut down seconds apart, and the first to stop boots first"),
        scenario!(standby_in_turn, "Both stop in turn, and the one that left starts first").core(),
        scenario!(returns_with_old_data, "A node rejoins as a learner, and its old data can be restored"),
        scenario!(returns_empty, "A node with no data rejoins as a learner"),
        scenario!(restart_no_leave, "A flagged restart keeps the members, and clears the flag").core(),
        scenario!(flag_of_the_peer, "A flagged restart leaves the peer's flag alone"),
        scenario!(no_start_follows, "After a flagged stop with no start, the peer takes over within a minute"),
        scenario!(flagged_pacemaker_stop, "The peer takes over from a flagged node on which only corosync runs on"),
        scenario!(leftover_flag, "A flag left on both nodes does not hold up a failover"),
        scenario!(podman_restart, "`podman restart etcd` keeps the members, also on a node that once went on alone"),
        scenario!(sole_voter_stops, "The only voter stops, and its learner waits").core(),
        scenario!(reprobe, "Maintenance, reprobes and a restart of Pacemaker change nothing, and supervision resumes")
            .core(),
        scenario!(stopped_by_hand, "A probe leaves a container alone that was stopped during maintenance"),
        scenario!(failover_after_maintenance, "A node whose Pacemaker was restarted still takes over"),
    ]
}

/// Runs `away`, which stops `node` and brings it back as a new member, and checks that its peer never restarted.
fn peer_undisturbed(c: &Cluster, node: Node, away: impl FnOnce() -> Result<()>) -> Result<()> {
    let (since, id) = (now(), c.member_id(node)?);
    away()?;
    c.heal()?;
    ensure!(c.member_id(node)? != id, "{} never left the member list", c.name(node));
    c.launched(node.peer(), since, 0)
}

fn standby_leader(c: &Cluster) -> Result<()> {
    let node = c.leader()?;
    peer_undisturbed(c, node, || moves::standby(c, node))
}

fn standby_follower(c: &Cluster) -> Result<()> {
    let node = c.leader()?.peer();
    peer_undisturbed(c, node, || moves::standby(c, node))
}

fn graceful_reboot(c: &Cluster) -> Result<()> {
    let node = c.leader()?;
    peer_undisturbed(c, node, || moves::graceful_reboot(c, node))
}

fn ban(c: &Cluster) -> Result<()> {
    peer_undisturbed(c, A, || {
        c.step(A, "pcs resource ban etcd-clone $NODE")?;
        c.await_stopped(A)?;
        c.await_alone(B)?;
        c.await_value(Permanent(A, "member_id"), None)?;
        c.await_value(Property("standalone_node"), Some(&c.name(B)))?;
        c.step(A, "pcs resource clear etcd-clone").map(drop)
    })
}

fn cluster_stop(c: &Cluster) -> Result<()> {
    peer_undisturbed(c, B, || {
        c.step(B, "pcs cluster stop --force")?;
        c.await_alone(A)?;
        c.step(B, "pcs cluster start").map(drop)
    })
}

fn leave_fails(c: &Cluster) -> Result<()> {
    c.block_ports(B, "2379, 2380")?;
    c.standby(A)?;
    c.await_alone(B)?;
    c.unblock_ports(B)?;
    c.unstandby(A)
}

fn disable_enable(c: &Cluster) -> Result<()> {
    const LOG: &str = "/var/log/pacemaker/pacemaker.log";
    let (members, learner) = (c.member_ids()?, Property("learner_node"));
    c.on_both(|node| c.run(node, &format!(": >{LOG}")).map(drop))?;
    c.set(learner, &c.name(B))?;
    let began = now();
    c.disable()?;
    let took = now() - began;
    c.figure("stop_s", took);
    ensure!(took < 15.0, "the stops took {took:.0} s");
    ensure!(c.get(learner)?.is_none(), "learner_node outlived the stop");
    c.run(A, "podman container exists etcd").context("the stop removed the container")?;
    c.set(learner, &c.name(B))?;
    moves::enable(c)?;
    c.same_members(&members)?;
    for node in BOTH {
        let log = c.run(node, &format!("cat {LOG}"))?;
        for words in ["active etcd resources", "stopping etcd resources"] {
            ensure!(log.contains(words), "{LOG} on {} lacks `{words}`", c.name(node));
        }
        ensure!(!log.contains("Unexpected active resource count"), "{LOG} has an unexpected count");
    }
    Ok(())
}

fn one_action_at_a_time(c: &Cluster) -> Result<()> {
    let members = c.member_ids()?;
    c.set(Property("batch-limit"), "1")?;
    c.disable()?;
    moves::enable(c)?;
    c.same_members(&members)?;
    moves::standby(c, A)?;
    c.unset(Property("batch-limit"))
}

fn boot_in_turn(c: &Cluster, first: Node) -> Result<()> {
    c.boot(first)?;
    pause(3.0);
    c.boot(first.peer())
}

fn both_shut_down(c: &Cluster) -> Result<()> {
    c.shut_down(&BOTH)?;
    boot_in_turn(c, B)
}

fn shut_down_in_turn(c: &Cluster) -> Result<()> {
    c.on_both(|node| {
        pause(if node == A { 0.0 } else { 1.5 });
        c.shut_down(&[node])
    })?;
    boot_in_turn(c, A)
}

fn standby_in_turn(c: &Cluster) -> Result<()> {
    let since = now();
    c.standby(A)?;
    c.await_write(Some(B), now())?;
    c.standby(B)?;
    c.unstandby(A)?;
    c.stays_down(3.0)?;
    c.unstandby(B)?;
    c.heal()?;
    c.never_seeded(A, since)
}

/// Brings a node back from standby, and checks that it came in as a learner and never as a third member.
fn rejoin_as_learner(c: &Cluster, node: Node) -> Result<()> {
    let (since, mut most) = (now(), 0);
    c.unstandby(node)?;
    c.eventually("two voters", || {
        most = most.max(c.members(node.peer())?.len());
        c.two_voters()
    })?;
    ensure!(most == 2, "there were {most} members");
    c.heal()?;
    ensure!(c.etcd_said(node.peer(), since, "promote member")?.len() == 1, "it was not promoted exactly once");
    Ok(())
}

fn returns_with_old_data(c: &Cluster) -> Result<()> {
    let before = c.set_aside(B)?;
    c.standby(B)?;
    rejoin_as_learner(c, B)?;
    let after = c.set_aside(B)?;
    let folder = after.difference(&before).next().context("no data was set aside")?;
    let snapshot = folder.replace("member-", "snapshot-");
    let restore =
        format!("etcdutl snapshot restore /var/lib/etcd/{snapshot}.db --skip-hash-check --data-dir /tmp/restored");
    c.run(B, &format!("{restore}; grep -qF {} /tmp/restored/member/snap/db; rm -r /tmp/restored", c.ledger().prefix()))
        .map(drop)
}

fn returns_empty(c: &Cluster) -> Result<()> {
    c.standby(A)?;
    c.step(A, "rm -rf /var/lib/etcd/*")?;
    rejoin_as_learner(c, A)
}

fn restart_no_leave(c: &Cluster) -> Result<()> {
    let (members, since) = (c.member_ids()?, now());
    moves::restart_no_leave(c, B)?;
    c.same_members(&members)?;
    c.launched(A, since, 0)?;
    c.launched(B, since, 1)?;
    c.await_value(Transient(B, "restart_no_leave"), None)
}

fn flag_of_the_peer(c: &Cluster) -> Result<()> {
    let flag = |node| Transient(node, "restart_no_leave");
    c.set(flag(B), "true")?;
    moves::restart_no_leave(c, A)?;
    c.await_value(flag(A), None)?;
    ensure!(c.get(flag(B))?.is_some(), "the peer's flag was cleared too");
    c.unset(flag(B))
}

fn no_start_follows(c: &Cluster) -> Result<()> {
    c.set(Transient(A, "restart_no_leave"), "true")?;
    c.standby(A)?;
    let stopped = now();
    let waited = c.await_write(Some(B), stopped)? - stopped;
    ensure!(waited <= 60.0, "the peer took over after {waited:.0} s");
    c.unstandby(A)?;
    c.heal()?;
    c.await_value(Transient(A, "restart_no_leave"), None)
}

fn flagged_pacemaker_stop(c: &Cluster) -> Result<()> {
    c.set(Transient(B, "restart_no_leave"), "true")?;
    c.step(B, "systemctl stop pacemaker")?;
    let since = now();
    ensure!(c.await_write(Some(A), since)? - since < 30.0, "the takeover came late");
    c.follow(A, &c.await_advice(A, "not in Pacemaker's cluster")?)
}

fn leftover_flag(c: &Cluster) -> Result<()> {
    BOTH.into_iter().try_for_each(|node| c.set(Transient(node, "restart_no_leave"), "true"))?;
    moves::power_cut(c, B)?;
    c.unset(Transient(A, "restart_no_leave"))
}

fn podman_restart(c: &Cluster) -> Result<()> {
    moves::power_cut(c, B)?;
    let members = c.member_ids()?;
    for node in BOTH {
        c.set(Transient(node, "restart_no_leave"), "true")?;
        c.step(node, "podman restart etcd")?;
        c.heal()?;
        c.unset(Transient(node, "restart_no_leave"))?;
        c.same_members(&members)?;
    }
    Ok(())
}

fn sole_voter_stops(c: &Cluster) -> Result<()> {
    let since = now();
    c.may_fail(&[B]);
    c.stall_as_learner(B)?;
    c.await_value(Property("learner_node"), Some(&c.name(B)))?;
    c.standby(A)?;
    c.unblock_ports(B)?;
    c.stays_down(7.0)?;
    c.unstandby(A)?;
    c.heal()?;
    c.never_seeded(B, since)
}

fn restart_pacemaker(c: &Cluster, node: Node) -> Result<()> {
    c.step(node, "systemctl restart pacemaker")?;
    c.until("Pacemaker to find etcd again", || Ok(c.is_online(node, node) && c.status(node)?.started() == 2))?;
    c.await_idle()
}

fn reprobe(c: &Cluster) -> Result<()> {
    let (members, since) = (c.member_ids()?, now());
    c.step(A, "crm_resource --refresh --resource etcd")?;
    c.await_idle()?;
    c.step(A, "crm_resource -r etcd-clone --meta -p is-managed -v false; crm_resource --refresh --resource etcd")?;
    c.await_idle()?;
    c.step(A, "crm_resource -r etcd-clone --meta -d is-managed")?;
    c.maintenance(true)?;
    restart_pacemaker(c, B)?;
    c.maintenance(false)?;
    c.heal()?;
    BOTH.into_iter().try_for_each(|node| c.launched(node, since, 0))?;
    c.same_members(&members)?;
    moves::kill_etcd(c, B)
}

fn stopped_by_hand(c: &Cluster) -> Result<()> {
    c.may_fail(&[A]);
    c.maintenance(true)?;
    c.step(A, "podman stop --time 0 etcd")?;
    let (data, since) = (c.data_digest(A)?, now());
    c.step(A, "crm_resource --refresh --resource etcd")?;
    c.await_idle()?;
    ensure!(c.data_digest(A)? == data, "the probe changed the data");
    BOTH.into_iter().try_for_each(|node| c.launched(node, since, 0))?;
    c.maintenance(false)
}

fn failover_after_maintenance(c: &Cluster) -> Result<()> {
    c.maintenance(true)?;
    restart_pacemaker(c, A)?;
    c.maintenance(false)?;
    c.heal()?;
    moves::power_cut(c, B)
}
