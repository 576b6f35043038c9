//! The revision after an order that gives writes up.

use super::prelude::*;
use crate::cluster::IMAGE;

const BILLION: i64 = 1_000_000_000;
const LOCK: &str = "/run/resource-agents/podman-etcd-etcd/lock";

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(revision_after_lossy_order, "No client sees a revision below a billion above the lost peer's"),
        scenario!(restored_twice, "`status` leads a pair without data to a restore, which never goes back"),
        scenario!(order_without_etcdutl, "An order is obeyed with a warning if the revision cannot be raised"),
        scenario!(restored_with_default_url, "The peer joins a snapshot that was restored with no URL"),
        scenario!(peer_url_mended, "A member with a wrong peer URL gets its node's"),
    ]
}

/// Checks every write since `since` against `high`, and that a watch from there is told to list again.
pub fn was_raised(c: &Cluster, node: Node, since: f64, high: i64) -> Result<()> {
    c.await_write(Some(node), since)?;
    let lowest = c.ledger().lowest_revision_since(since).context("no write")?;
    ensure!(lowest > high + BILLION, "a client saw revision {lowest} after {high}");
    c.run(node, &format!("timeout 5 ctl watch --rev {} key 2>&1 | grep compacted", high.max(2))).map(drop)
}

fn revision_after_lossy_order(c: &Cluster) -> Result<()> {
    lossy_order(c, 2.0)
}

/// B serves alone for a while and is lost too. A is ordered to go on without those writes.
pub fn lossy_order(c: &Cluster, seconds_alone: f64) -> Result<()> {
    c.may_fail(&BOTH);
    // The tail of the log, which the database lacks, must survive the bump.
    c.ledger().burst(A, 1.5);
    pause(1.0);
    c.cut_power(&[A])?;
    pause(1.0);
    let alone = now();
    c.await_alone(B)?;
    c.ledger().burst(B, 2.0);
    pause(seconds_alone);
    let high = c.revision(B)?;
    c.cut_power(&[B])?;
    c.ledger().write_off_since(alone);
    let since = now();
    c.boot(A)?;
    c.unblock_quorum(A)?;
    c.follow(A, &c.await_advice(A, "may have newer data")?)?;
    was_raised(c, A, since, high)?;
    c.rejoin(B)
}

fn restored_twice(c: &Cluster) -> Result<()> {
    c.may_fail(&BOTH);
    let saved = now();
    c.step(A, "ctl snapshot save /root/SNAPSHOT")?;
    for _ in 0..2 {
        let high = c.revision(A)?;
        c.disable()?;
        c.on_both(|node| c.step(node, "find /var/lib/etcd -mindepth 1 -delete").map(drop))?;
        c.ledger().write_off_since(saved);
        let since = now();
        c.enable()?;
        let mut next = c.await_advice(A, "no node has data")?;
        next.command.insert_str(0, "cd /root; ");
        c.follow(A, &next)?;
        was_raised(c, A, since, high)?;
        c.heal()?;
    }
    Ok(())
}

fn order_without_etcdutl(c: &Cluster) -> Result<()> {
    if c.has_openshifts_etcd(A)? {
        // It raises the revision itself.
        c.ledger().may_be_compacted();
    }
    c.build_image(A, "localhost/etcd:bare", "rm usr/bin/etcdutl")?;
    c.disable()?;
    c.write_manifest(A, "localhost/etcd:bare", &[])?;
    c.order_new_cluster(A)?;
    let since = now();
    c.enable()?;
    c.await_warning(A, since, "[revision] the image has no etcdutl")?;
    c.heal()?;
    c.write_manifest(A, IMAGE, &[])?;
    moves::standby(c, A)
}

fn restored_with_default_url(c: &Cluster) -> Result<()> {
    let saved = now();
    c.step(A, "ctl snapshot save /root/snapshot.db")?;
    c.disable()?;
    c.ledger().write_off_since(saved);
    c.ledger().restart_watchers();
    c.step(
        A,
        "find /var/lib/etcd -mindepth 1 -delete; etcdutl snapshot restore /root/snapshot.db --data-dir /root/restored
         mv /root/restored/member /var/lib/etcd; rmdir /root/restored",
    )?;
    // With no order, which would rebuild the member anyway.
    c.step(B, "find /var/lib/etcd -mindepth 1 -delete; crm_resource --refresh --resource etcd")?;
    c.await_idle()?;
    let since = now();
    c.enable()?;
    c.await_log(A, since, "[peer-url]")
}

fn peer_url_mended(c: &Cluster) -> Result<()> {
    let members = c.member_ids()?;
    let (since, spoil) = (now(), format!("ctl member update {:x} --peer-urls https://localhost:2380", c.member_id(B)?));
    c.step(A, &spoil)?;
    c.heal()?;

    // Again, with both agents held at their locks and let go together, so that their changes cross.
    for _ in 0..5 {
        let go = now() + 4.0;
        c.on_both(|node| {
            let spoil = if node == A { spoil.as_str() } else { "" };
            let hold = format!("sleep 1; {spoil}\n sleep $(jq -n '[{go} - now, 0] | max')");
            c.run(node, &format!("exec 9>{LOCK}; flock 9; {hold}")).map(drop)
        })?;
        // A change that raft has dropped is waited for this long.
        pause(6.0);
        c.heal()?;
    }
    for node in BOTH {
        ensure!(!c.logged(node, since, "did not answer")?, "{node:?} calls a change that was made a failure");
    }
    c.same_members(&members)
}
