//! A power failure that only one node comes back from, with nobody there.

use super::commands::{link, succeeds};
use super::prelude::*;
use super::setup::{on_new_pair, set_up};
use crate::host::{RELEASE, REPOSITORY};

const UNIT: &str = "podman-etcd-boot-alone.service";

pub fn scenarios() -> Vec<Scenario> {
    let all = [
        scenario!(
            only_voter_boots_alone,
            "It fences its peer and serves, waits for a dead device, and does so only once"
        ),
        scenario!(others_wait_at_boot, "One of two voters and a stale node wait, and seed warns of the other node"),
        on_new_pair(scenario!(no_boot_over_an_order, "With setup's defaults, a node that missed an order waits")),
        scenario!(unit_of_setup_goes, "The unit that the last release's setup wrote does nothing, and is removed"),
        scenario!(overruled_peer_stays_off, "Fencing does not switch on a node that has not heard of an order"),
        scenario!(order_is_kept, "Beside a node that booted over an order, both nodes advise keeping the order's data"),
    ];
    all.map(Scenario::spoils_cluster).into()
}

fn turn_on(c: &Cluster) -> Result<()> {
    c.on_both(|node| link(c, node))?;
    BOTH.into_iter().try_for_each(|node| succeeds(c, node, "tune --boot-alone --yes", "Done"))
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

/// A was the only voter and is off, and B has been ordered to go on without its writes.
fn order_over_only_voter(c: &Cluster) -> Result<()> {
    c.may_fail(&BOTH);
    let since = now();
    c.fail_over(B)?;
    c.cut_power(&[A])?;
    c.ledger().write_off_since(since);
    c.boot(B)?;
    c.unblock_quorum(B)?;
    c.follow(B, &c.await_advice(B, "may have newer data")?)?;
    c.etcd(B)?.put("chosen").map(drop)
}

fn order_has_held(c: &Cluster) -> Result<()> {
    c.heal()?;
    ensure!(c.etcd(A)?.has("chosen")?, "the order's data is gone");
    c.await_value(Property("podman_etcd_peer_kept_off"), None)?;
    c.await_value(Property("stonith-action"), None)
}

fn no_boot_over_an_order(c: &Cluster) -> Result<()> {
    set_up(c)?;
    order_over_only_voter(c)?;
    c.cut_power(&[B])?;
    c.boot(A)?;
    c.stays_down(45.0)?;
    c.boot(B)?;
    order_has_held(c)
}

fn unit_of_setup_goes(c: &Cluster) -> Result<()> {
    link(c, A)?;
    c.fail_over(B)?;
    let unit = std::fs::read(format!("{REPOSITORY}/tests/release/{RELEASE}/plain/{UNIT}"))?;
    // The agent is held meanwhile, or a sweep could remove the unit before the boot that tries it.
    c.step(A, "pkill -STOP -x 'pacemaker-execd|podman-etcd'")?;
    c.machine(A).write(&format!("/etc/systemd/system/{UNIT}"), unit, 0o644)?;
    c.step(A, &format!("systemctl enable {UNIT}"))?;
    c.cut_power(&[A])?;
    waits_without_fencing(c, A, "booting alone is off")?;
    c.rejoin(B)?;
    c.eventually("the unit to go", || c.run(A, &format!("test -z \"$(find /etc/systemd -name {UNIT})\"")))?;
    succeeds(c, A, "history", "turned booting alone off")?;
    succeeds(c, A, "tune --boot-alone --no-ssh --dry-run", UNIT)
}

fn overruled_peer_stays_off(c: &Cluster) -> Result<()> {
    turn_on(c)?;
    order_over_only_voter(c)?;
    c.cut_power(&[B])?;
    // It has been repaired, and would come on if its device were told so.
    c.rack.outlet(A).held_off = false;
    let since = now();
    c.boot(B)?;
    c.await_fencing(A, since)?;
    c.await_write(Some(B), since)?;
    c.throughout(6.0, || (!c.machine(A).is_on()).then_some(()).context("the overruled node was switched on"))?;
    c.boot(A)?;
    order_has_held(c)
}

fn order_is_kept(c: &Cluster) -> Result<()> {
    turn_on(c)?;
    order_over_only_voter(c)?;
    c.cut_power(&[B])?;
    c.ledger().history_forks();
    let since = now();
    c.boot(A)?;
    c.await_write(Some(A), since)?;
    c.boot(B)?;
    let [on_a, on_b] = [c.await_advice(A, "diverged")?, c.await_advice(B, "diverged")?];
    ensure!(on_a == on_b && on_a.command == format!("pcs node standby {}", c.name(A)), "{on_a:?} and {on_b:?}");
    c.follow(B, &on_b)?;
    c.await_stopped(A)?;
    c.ledger().write_off_since(since);
    c.ledger().restart_watchers();
    c.await_alone(B)?;
    c.follow(B, &c.await_advice(B, "standby")?)?;
    order_has_held(c)
}
