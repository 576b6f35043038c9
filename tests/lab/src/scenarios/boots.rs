//! A power failure that only one node comes back from, with nobody there.

use super::commands::{link, succeeds};
use super::prelude::*;

pub fn scenarios() -> Vec<Scenario> {
    let all = [
        scenario!(
            only_voter_boots_alone,
            "It fences its peer and serves, waits for a dead device, and does so only once"
        ),
        scenario!(others_wait_at_boot, "One of two voters and a stale node wait, and seed warns of the other node"),
    ];
    all.map(Scenario::spoils_cluster).into()
}

fn turn_on(c: &Cluster) -> Result<()> {
    c.on_both(|node| link(c, node).and_then(|()| succeeds(c, node, "tune --boot-alone --yes", "Done")))
}

fn waits_without_fencing(c: &Cluster, node: Node, words: &str) -> Result<()> {
    let since = now();
    c.boot(node)?;
    c.await_log(node, since, words)?;
    c.stays_down(6.0)?;
    c.run(node, "corosync-quorumtool -s | grep 'Quorate: *No'").context("it has quorum").map(drop)
}

fn only_voter_boots_alone(c: &Cluster) -> Result<()> {
    turn_on(c)?;
    c.set(Property("stonith-max-attempts"), "1000")?;
    c.fail_over(B)?;
    c.cut_power(&[A])?;
    c.rack.outlet(B).dies_with_node = true;
    c.boot(A)?;
    c.until("a fencing to be tried", || Ok(c.rack.outlet(B).refusals > 0))?;
    c.stays_down(6.0)?;
    let since = now();
    c.rack.outlet(B).dies_with_node = false;
    c.await_fencing(B, since)?;
    c.await_alone(A)?;
    succeeds(c, A, "history", "has booted alone")?;
    ensure!(c.run(A, "podman-etcd doctor || true")?.contains("has been used"), "doctor does not say that it is spent");

    c.cut_power(&[A])?;
    waits_without_fencing(c, A, "has not heard its peer since")?;
    c.rejoin(B)?;

    c.until("the unit to end", || Ok(c.run(A, "systemctl is-active podman-etcd-boot-alone").is_err()))?;
    c.fail_over(B)?;
    c.cut_power(&[A])?;
    let since = now();
    c.boot(A)?;
    c.figure("boot_alone_s", c.await_write(Some(A), since)? - since);
    c.await_fencing(B, since)?;
    c.rejoin(B)
}

fn others_wait_at_boot(c: &Cluster) -> Result<()> {
    turn_on(c)?;
    c.fail_over(B)?;
    c.cut_power(&[A])?;
    waits_without_fencing(c, B, "was not the only voter")?;
    c.may_fail(&[B]);
    c.unblock_quorum(B)?;
    let warning = format!("keep {} off until", c.name(A));
    c.eventually("seed's warning", || succeeds(c, B, "seed --dry-run", &warning))?;
    c.rejoin(A)?;

    c.cut_power(&BOTH)?;
    waits_without_fencing(c, A, "was not the only voter")?;
    c.boot(B)
}
