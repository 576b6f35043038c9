//! etcd dies, hangs, loses its disk or its link, while both nodes stay up.

use super::prelude::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(etcd_killed, "A killed etcd restarts in place").core(),
        scenario!(etcd_hangs, "A hung leader restarts in place"),
        scenario!(etcd_keeps_crashing, "The peer of a crashing etcd goes on, and takes it back"),
        scenario!(data_corrupt, "A node with a corrupt log and database rejoins from scratch"),
        scenario!(disk_full, "The peer of a node with a full disk goes on, and takes it back once there is room"),
        scenario!(disk_read_only, "The peer of a node with a read-only disk goes on, and takes it back later"),
        scenario!(both_killed, "Both resume as the same members"),
        scenario!(both_hang, "Both resume"),
        scenario!(etcd_link_cut, "With etcd's two ports cut, one side goes on, and the other rejoins later"),
        scenario!(peer_port_cut, "The same, with only the peer port cut"),
    ]
}

/// Checks that `disturb` ends with one restart of `node`, and no change of members.
fn restarts_in_place(c: &Cluster, node: Node, disturb: impl FnOnce() -> Result<()>) -> Result<()> {
    let (members, since) = (c.member_ids()?, now());
    disturb()?;
    c.heal()?;
    c.same_members(&members)?;
    c.launched(node, since, 1)?;
    c.launched(node.peer(), since, 0)
}

fn etcd_killed(c: &Cluster) -> Result<()> {
    restarts_in_place(c, A, || moves::kill_etcd(c, A))
}

fn etcd_hangs(c: &Cluster) -> Result<()> {
    c.make_leader(B)?;
    restarts_in_place(c, B, || c.signal_etcd(B, "STOP"))
}

fn etcd_keeps_crashing(c: &Cluster) -> Result<()> {
    c.may_fail(&[B]);
    c.until("the peer to go on alone", || {
        let _ = c.run(B, "podman kill etcd");
        Ok(c.members(A)?.iter().filter(|member| !member.is_learner()).count() == 1)
    })?;
    c.await_alone(A)
}

fn data_corrupt(c: &Cluster) -> Result<()> {
    let (id, before) = (c.member_id(A)?, c.set_aside(A)?);
    c.may_fail(&[A]);
    c.signal_etcd(A, "STOP")?;
    c.step(
        A,
        "cd /var/lib/etcd/member
         for file in wal/*.wal snap/db; do yes corrupt | head -c 9000 | dd of=$file seek=1 bs=200 conv=notrunc; done",
    )?;
    c.signal_etcd(A, "KILL")?;
    c.await_write(Some(B), now())?;
    c.heal()?;
    ensure!(c.member_id(A)? != id, "the corrupt member is still there");
    ensure!(!c.set_aside(A)?.is_subset(&before), "the corrupt data was not set aside");
    c.never_seeded(A, c.began())
}

/// Breaks a small disk under B, and checks that A serves until `repair` lets B rejoin.
fn disk_fault(c: &Cluster, fault: impl FnOnce() -> Result<()>, repair: &str) -> Result<()> {
    c.use_small_disk(B, 500)?;
    c.may_fail(&[B]);
    let since = now();
    fault()?;
    c.await_alone(A)?;
    c.until("the sick node to name the cause", || {
        let log = c.agent_log(B, since)?.concat().to_lowercase();
        Ok(["space", "read-only"].iter().any(|words| log.contains(words)))
    })?;
    c.step(B, repair)?;
    c.heal()?;
    c.never_seeded(B, since)?;
    c.use_usual_disk(B)
}

fn disk_full(c: &Cluster) -> Result<()> {
    let fill_up = || {
        c.step(B, "cat /dev/zero >/var/lib/etcd/filler || true")?;
        // These writes make the database grow, and fail from the moment that it cannot.
        let _ = c.fill(8);
        Ok(())
    };
    disk_fault(c, fill_up, "rm /var/lib/etcd/filler")
}

fn disk_read_only(c: &Cluster) -> Result<()> {
    // Without `bind`, the remount would reach the file system that the folder is on, which is the host's.
    // The kernel refuses the remount while a file is open for writing.
    let remount = || c.run(B, "podman kill etcd || true; mount -o remount,bind,ro /var/lib/etcd").map(drop);
    disk_fault(c, || c.eventually("a read-only disk", remount), "mount -o remount,bind,rw /var/lib/etcd")
}

fn both_killed(c: &Cluster) -> Result<()> {
    let members = c.member_ids()?;
    c.ledger().burst(B, 2.0);
    pause(1.0);
    c.on_both(|node| c.signal_etcd(node, "KILL"))?;
    c.heal()?;
    c.same_members(&members)
}

fn both_hang(c: &Cluster) -> Result<()> {
    c.on_both(|node| c.signal_etcd(node, "STOP"))
}

fn link_cut(c: &Cluster, firewall: Node, ports: &str) -> Result<()> {
    c.may_fail(&BOTH);
    c.ledger().burst(c.leader()?, 2.0);
    pause(1.0);
    c.block_ports(firewall, ports)?;
    let cut = now();
    c.await_write(None, cut)?;
    let acknowledges = |node| c.ledger().first_ack_after(cut, Some(node)).is_some();
    let (winner, since) = (if acknowledges(A) { A } else { B }, now());
    c.throughout(20.0, || {
        ensure!(!acknowledges(winner.peer()), "both sides acknowledge writes");
        Ok(())
    })?;
    c.unblock_ports(firewall)?;
    c.heal()?;
    c.launched(winner, since, 0)?;
    c.never_seeded(winner.peer(), cut)
}

fn etcd_link_cut(c: &Cluster) -> Result<()> {
    c.make_leader(B)?;
    link_cut(c, A, "2379, 2380")
}

fn peer_port_cut(c: &Cluster) -> Result<()> {
    c.make_leader(A)?;
    link_cut(c, B, "2380")
}
