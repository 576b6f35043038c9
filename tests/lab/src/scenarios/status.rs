//! States in which `status` could say that all is well, or advise what cures nothing.

use super::prelude::*;
use crate::cluster::{IMAGE, LEAVES};

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(third_voter_listed, "A third voter is no redundancy, and the Next line removes it").core(),
        scenario!(authentication_on, "A node without the root role is named by `status` on both nodes, with the cure"),
        scenario!(
            unreadable_leaf,
            "A certificate that etcd cannot read is named by `status` on both nodes, with the cure"
        ),
        scenario!(learner_without_voter, "A learner whose voter is off names that node"),
        scenario!(left_in_maintenance, "A peer whose Pacemaker left its etcd behind is named, with the cure"),
        scenario!(peer_off_in_maintenance, "A node that was switched off in maintenance need not come back"),
        scenario!(
            fencing_keeps_failing,
            "There is no Next line while fencing runs, and one that ends it once it fails"
        ),
        scenario!(only_voter_database_ruined, "`status` leads from an only voter that cannot run to the other copy"),
        scenario!(differences_shown, "Other CA bundles, a near expiry and a damaged revision.json are told of"),
        scenario!(fence_device_fails, "A fence device that stops answering is no redundancy, long before it is needed"),
        scenario!(outage_foretold, "doctor adds up the outage from the timeouts and delays in force"),
        scenario!(quota_reached, "There is a warning before the quota, and the Next line gives the space back")
            .spoils_cluster(),
    ]
}

fn third_voter_listed(c: &Cluster) -> Result<()> {
    c.eventually("a third member", || c.step(A, "ctl member add bootstrap --peer-urls https://127.0.0.1:12380"))?;
    c.await_advice(B, "is listed too")?;
    c.follow(A, &c.await_advice(A, "is listed too")?)
}

fn authentication_on(c: &Cluster) -> Result<()> {
    c.step(
        A,
        "ctl user add root:lab; ctl user grant-role root root
         for name in etcd-client etcd-peer-$NODE; do ctl user add $name --no-password; ctl user grant-role $name root; done
         ctl auth enable",
    )?;
    c.await_advice(B, "lacks the root role")?;
    let mut next = c.await_advice(A, "lacks the root role")?;
    next.command = next.command.replace("exec -it", "exec").replace("--user root", "--user root:lab");
    c.follow(A, &next)?;
    c.check_status()?;
    moves::standby(c, A)?;
    c.step(A, "ctl auth disable; for name in $(ctl user list); do ctl user delete $name; done").map(drop)
}

fn unreadable_leaf(c: &Cluster) -> Result<()> {
    c.step(A, &format!(r"sed -i --follow-symlinks '1s/^/\xef\xbb\xbf/' {LEAVES}/etcd-serving-$NODE.crt"))?;
    c.await_advice(A, "etcd-serving")?;
    c.follow(B, &c.await_advice(B, "etcd-serving")?)?;
    c.heal()?;
    BOTH.into_iter().try_for_each(|node| c.launched(node, c.began(), 0))
}

fn learner_without_voter(c: &Cluster) -> Result<()> {
    c.may_fail(&[B]);
    c.stall_as_learner(B)?;
    c.cut_power(&[A])?;
    c.await_fencing(A, c.began())?;
    c.unblock_ports(B)?;
    let next = c.await_advice(B, &format!("{} is not in Pacemaker's cluster", c.name(A)))?;
    ensure!(next.command == "pcs cluster start", "{next:?}");
    c.boot(A)
}

fn left_in_maintenance(c: &Cluster) -> Result<()> {
    c.may_fail(&[B]);
    c.set(Permanent(B, "maintenance"), "true")?;
    c.await_idle()?;
    c.step(B, "systemctl stop pacemaker; podman kill etcd")?;
    c.follow(A, &c.await_advice(A, "not in Pacemaker's cluster")?)?;
    c.follow(A, &c.await_advice(A, "in maintenance")?)
}

fn peer_off_in_maintenance(c: &Cluster) -> Result<()> {
    c.may_fail(&BOTH);
    c.step(A, "pcs node maintenance $PEER")?;
    c.await_idle()?;
    c.shut_down(&[B])?;
    c.follow(A, &c.await_advice(A, "is in maintenance")?)?;
    c.await_alone(A)?;
    c.boot(B)
}

fn fencing_keeps_failing(c: &Cluster) -> Result<()> {
    c.set_fence_device(B, FenceDevice::Hangs);
    c.cut_power(&[B])?;
    c.until("a fencing to be tried", || Ok(c.rack.outlet(B).refusals > 0))?;
    let health = c.health(A)?;
    ensure!(health.summary.contains("not yet fenced") && health.next.is_none(), "{health:?}");
    c.set_fence_device(B, FenceDevice::Fails);
    let mut next = c.await_advice(A, "fencing has failed")?;
    next.command += " --force";
    c.follow(A, &next)?;
    c.await_alone(A)?;
    c.set_fence_device(B, FenceDevice::Works);
    c.rejoin(B)?;
    c.step(A, "pcs stonith cleanup").map(drop)
}

fn only_voter_database_ruined(c: &Cluster) -> Result<()> {
    c.may_fail(&BOTH);
    let since = now();
    pause(1.0);
    c.fail_over(B)?;
    c.cut_power(&[A])?;
    c.ledger().write_off_since(since);
    let path = c.machine(A).path("/var/lib/etcd/member/snap/db");
    let mut database = std::fs::read(&path)?;
    database[8192..].fill(0xaa);
    std::fs::write(path, database)?;
    BOTH.into_iter().try_for_each(|node| c.boot(node))?;
    let [on_a, on_b] = [c.await_advice(A, "keeps ending")?, c.await_advice(B, "keeps ending")?];
    ensure!([&on_a, &on_b].iter().all(|it| it.command == "podman-etcd seed"), "{on_a:?} and {on_b:?}");
    c.throughout(10.0, || (c.health(B)?.next.as_ref() == Some(&on_b)).then_some(()).context("the advice flickers"))?;
    c.follow(A, &on_a)
}

fn fence_device_fails(c: &Cluster) -> Result<()> {
    let answered = || {
        let name = "^podman_etcd_member_fence_device_answered.*member=.$PEER.}";
        anyhow::Ok(
            c.run(A, &format!(r#"$AGENT status --format prometheus | grep "{name}" | cut -d' ' -f2"#))?
                .parse::<f64>()?,
        )
    };
    c.step(A, "pcs stonith update fence-B op monitor interval=2s; crm_resource --wait")?;
    c.until("a fresh answer", || Ok(now() - answered()? < 5.0))?;
    c.on_both(|node| c.step(node, "touch /run/fence-password-expired").map(drop))?;
    let next = c.await_advice(B, &format!("the fence device for {}, fails", c.name(B)))?;
    c.until("the metric to say so", || Ok(answered()? == 0.0))?;
    c.on_both(|node| c.step(node, "rm /run/fence-password-expired").map(drop))?;
    c.follow(B, &next)?;
    c.step(A, "pcs stonith update fence-B op monitor interval=60s; pcs stonith cleanup").map(drop)
}

/// The lab's two delays differ by a second, which the sum must show.
fn outage_foretold(c: &Cluster) -> Result<()> {
    let report = c.run(A, "$AGENT doctor || true")?;
    for (node, total, delay) in [(A, 9, "1.0"), (B, 8, "0.0")] {
        let words = format!("about {total} s and the fence device's time, if {} is lost", c.name(node));
        let line =
            report.lines().find(|line| line.contains(&words)).with_context(|| format!("no `{words}`: {report}"))?;
        ensure!(line.contains("token 3.0 + consensus 3.6") && line.contains(&format!("fence delay {delay}")), "{line}");
    }
    Ok(())
}

fn await_warning(c: &Cluster, node: Node, words: &str) -> Result<()> {
    c.until(&format!("a warning of `{words}`"), || Ok(c.health(node)?.warnings.iter().any(|it| it.contains(words))))
}

fn differences_shown(c: &Cluster) -> Result<()> {
    c.step(B, "rm /var/lib/etcd/revision.json; mkdir /var/lib/etcd/revision.json")?;
    let client = c.add_authority()?;
    c.deliver_bundle(A, &c.bundle()?, Delivery::FolderSwap)?;
    BOTH.into_iter().try_for_each(|node| await_warning(c, node, "different CA bundles"))?;
    c.deliver_bundle(B, &c.bundle()?, Delivery::FolderSwap)?;
    BOTH.into_iter().try_for_each(|node| moves::await_trust(c, node, &client))?;
    c.await_warning(B, c.began(), "revision.json")?;
    c.step(B, "rmdir /var/lib/etcd/revision.json")?;
    for days in [10, 365] {
        c.reissue_leaves(A, days)?;
        c.deliver_certificates(A, Delivery::FolderSwap)?;
        let is_warned = c.health(A)?.warnings.iter().any(|warning| warning.contains("expires on"));
        ensure!(is_warned == (days == 10), "with {days} days left: {:?}", c.health(A)?);
    }
    Ok(())
}

fn quota_reached(c: &Cluster) -> Result<()> {
    const QUOTA: i64 = 16 << 20;
    let size = |node| anyhow::Ok(c.etcd(node)?.status()?.db_size());
    let churn = || c.etcd(B)?.call(3.0, async |client| client.put("churn", vec![0; 400_000], None).await);
    c.step(A, &format!("ctl compact --physical {} || true; ctl defrag --cluster", c.revision(A)?))?;
    let quota = [("ETCD_QUOTA_BACKEND_BYTES", &*QUOTA.to_string())];
    BOTH.into_iter().try_for_each(|node| c.write_manifest(node, IMAGE, &quota))?;
    c.disable()?;
    moves::enable(c)?;
    c.until("the database to grow", || Ok(size(B)? > QUOTA * 8 / 10 || churn().map(|_| false)?))?;
    await_warning(c, A, "of its quota")?;
    c.until("the quota to be reached", || Ok(churn().is_err()))?;
    c.follow(A, &c.await_advice(A, "NOSPACE")?)?;
    c.await_write(None, now())?;
    ensure!(size(A)?.max(size(B)?) < QUOTA / 2, "the space was not given back");
    Ok(())
}
