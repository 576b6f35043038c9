//! `tune`, beside fence devices that take their time.

mod undoing;

use super::commands::{expect, link, refuses, succeeds};
use super::prelude::*;
use super::setup::{allow_ssh, on_new_pair, set_up};
use crate::shell::lock;

pub fn scenarios() -> Vec<Scenario> {
    let on_openshift = [scenario!(
        only_voter_wins,
        "On OpenShift the only voter wins against a standby and a learner, whatever the operator does to the delays"
    )];
    let elsewhere = [
        scenario!(split_with_slow_devices, "Crossing requests switch both nodes off, until tune has sized the delay"),
        scenario!(
            survivor_spared_power_on,
            "With --split-reboot the survivor serves while its peer is switched on, unless that is back already"
        ),
        scenario!(delays_add_up, "A drill leaves an agent's delay out, and tune clears a level's further delays"),
    ];
    let all = undoing::scenarios().into_iter().chain(on_openshift).chain(elsewhere.map(on_new_pair));
    all.map(Scenario::spoils_cluster).collect()
}

/// Empty if it is not set.
pub fn parameter(c: &Cluster, device: &str, name: &str) -> Result<String> {
    c.run(A, &format!("crm_resource -r {device} -g {name} 2>/dev/null || true"))
}

/// The longest time that the device of B has taken in a drill.
pub fn drilled_ms(c: &Cluster) -> Result<Option<u32>> {
    Ok(c.run(A, "crm_resource -r fence-B -m -g podman-etcd-off-ms 2>/dev/null || true")?.parse().ok())
}

pub fn delays(c: &Cluster) -> Result<[String; 2]> {
    Ok([parameter(c, "fence-A", "pcmk_delay_base")?, parameter(c, "fence-B", "pcmk_delay_base")?])
}

/// As OpenShift's operator does at each of its starts.
fn reset_delays(c: &Cluster) -> Result<()> {
    c.step(A, "crm_resource -r fence-A -p pcmk_delay_base -v 10s; crm_resource -r fence-B -p pcmk_delay_base -v 1s")
        .map(drop)
}

/// A pair as its operator would tune it: after a drill of `B`. The lab's untuned delays favour `A`.
pub fn drill_and_tune(c: &Cluster, arguments: &str) -> Result<()> {
    drill(c)?;
    succeeds(c, A, &format!("tune {arguments} --yes"), "in a drill")?;
    c.heal()
}

pub fn drill(c: &Cluster) -> Result<()> {
    c.on_both(|node| link(c, node))?;
    allow_ssh(c)?;
    beside_drill(c, || succeeds(c, A, &format!("drill {} --yes", c.name(B)), "REDUNDANT again"))
}

/// Looks after B's power while `drill` runs on A.
pub fn beside_drill(c: &Cluster, drill: impl Fn() -> Result<()> + Sync) -> Result<()> {
    c.may_be_fenced(B);
    // The lab's node could boot before corosync has missed it. It would hear of its own fencing, and stop.
    c.rack.outlet(B).held_off = true;
    c.on_both(|node| match node {
        A => drill(),
        B => c.until("a takeover", || Ok(c.members(A)?.iter().any(|it| it.is_learner()))).and_then(|()| c.boot(B)),
    })?;
    c.rack.outlet(B).may_be_fenced = false;
    c.eventually("ssh", || c.run(A, "ssh $PEER true")).map(drop)
}

fn only_voter_wins(c: &Cluster) -> Result<()> {
    c.on_both(|node| link(c, node))?;
    allow_ssh(c)?;
    c.slow_devices(1.2, 0.0);
    let before = delays(c)?;
    refuses(c, A, "tune --profile steady --split-reboot --yes", "not for OpenShift")?;
    succeeds(c, A, "tune --profile steady --fence-time 1 --yes", "Done")?;
    ensure!(delays(c)? == before, "the operator's delays were changed");
    ensure!(parameter(c, "fence-A", "pcmk_reboot_action")?.is_empty(), "the reboot was split");
    c.may_fail(&[A]);
    c.may_be_fenced(A);
    let wins = || {
        let since = now();
        c.partition()?;
        c.await_fencing(A, since)?;
        c.until("the node to return", || Ok(c.is_online(A, B) && c.is_online(B, A)))?;
        c.launched(B, since, 0)
    };
    c.standby(A)?;
    c.await_alone(B)?;
    wins()?;
    c.unstandby(A)?;
    c.heal()?;
    reset_delays(c)?;
    c.check_status()?;
    c.stall_as_learner(A)?;
    // A start stays with its learner for a while, and holds the fencing up.
    c.until("the learner to count as started", || Ok(c.status(B)?.started() == 2))?;
    wins()?;
    c.heal()?;
    c.until("the marker to stop", || {
        Ok(c.run(A, "crm_resource --locate -r etcd-only-voter 2>&1")?.contains("NOT running"))
    })
}

/// Lets the race run, and waits for two voters. Records `both_off`, as 0 or 1.
pub fn split(c: &Cluster) -> Result<bool> {
    let since = now();
    BOTH.into_iter().for_each(|node| c.may_be_fenced(node));
    c.partition()?;
    let victims = || lock(&c.rack.fencings).iter().filter(|fencing| fencing.at > since).count();
    c.until("a fencing", || Ok(victims() > 0))?;
    c.heal()?;
    c.figure("both_off", f64::from(u8::from(victims() > 1)));
    Ok(victims() > 1)
}

fn split_with_slow_devices(c: &Cluster) -> Result<()> {
    set_up(c)?;
    // Longer than the delay and the two seconds that an untuned Pacemaker may sleep on one node alone.
    c.slow_devices(5.0, 0.0);
    ensure!(split(c)?, "a delay of 1 s has settled a race of devices that take 5 s");
    drill_and_tune(c, "--profile fast")?;
    ensure!(parameter(c, "fence-A", "pcmk_reboot_action")?.is_empty(), "the reboot was split unasked");
    ensure!(!split(c)?, "both nodes were switched off");
    Ok(())
}

/// The five moments of the last takeover in a node's history.
pub fn last_timeline(c: &Cluster, node: Node) -> Result<Vec<f64>> {
    let moments = "[.last_write, .node_lost, .fencing_asked, .fencing_confirmed, .serving][]";
    let filter = format!(".events | map(.timeline // empty)[-1] | {moments}");
    let times = c.run(node, &format!("$AGENT history --format json | jq -r '{filter}' | date -f - +%s.%N"))?;
    Ok(times.lines().map(str::parse).collect::<Result<_, _>>()?)
}

fn survivor_spared_power_on(c: &Cluster) -> Result<()> {
    set_up(c)?;
    drill_and_tune(c, "--profile fast --split-reboot")?;
    c.slow_devices(0.5, 20.0);
    c.may_be_fenced(B);
    let since = now();
    c.machine(B).unplug();
    let off = c.await_fencing(B, since)?;
    let serves = c.await_write(Some(A), off)?;
    ensure!(!c.machine(B).is_on(), "the survivor has waited for its peer's power");
    c.heal()?;

    let times = last_timeline(c, A)?;
    let agrees =
        times.len() == 5 && [(0, since), (3, off), (4, serves)].iter().all(|(it, at)| (times[*it] - at).abs() < 1.0);
    ensure!(agrees && times.is_sorted(), "history has {times:?}, and the lab {since}, {off} and {serves}");
    succeeds(c, A, "history", "fencing is confirmed")?;

    c.step(A, "pcs alert delete etcd-switch-on")?;
    c.follow(A, &c.await_advice(A, "would stay off")?)?;
    left_alone_once_back(c)?;

    c.slow_devices(0.0, 0.0);
    c.step(A, "pcs stonith fence $PEER --off")?;
    c.throughout(8.0, || {
        ensure!(!c.machine(B).is_on(), "a node that was switched off by hand is on again");
        Ok(())
    })?;
    c.boot(B)
}

/// The device fails between the two halves, and somebody presses the node's button.
fn left_alone_once_back(c: &Cluster) -> Result<()> {
    let asked =
        |since, action: &str| c.rack.timeline.since(since).iter().any(|(_, it)| it.contains(&format!("`{action}`")));
    c.slow_devices(3.0, 0.0);
    let since = now();
    c.cut_power(&[B])?;
    c.until("the device to be asked", || Ok(asked(since, "off")))?;
    c.set_fence_device(B, FenceDevice::Fails);
    c.await_log(A, since, "cannot switch")?;
    c.boot(B)?;
    c.await_log(A, since, "it is back in the cluster")?;
    c.set_fence_device(B, FenceDevice::Works);
    c.heal()?;
    ensure!(!asked(since, "on"), "a node that was back has been switched on");
    Ok(())
}

fn delays_add_up(c: &Cluster) -> Result<()> {
    set_up(c)?;
    c.slow_devices(2.0, 0.0);
    c.step(A, "pcs stonith update fence-B delay=4; crm_resource --wait")?;
    drill(c)?;
    let millis = drilled_ms(c)?.context("the drill has left no time")?;
    ensure!((1700..3500).contains(&millis), "a device of 2 s was timed at {millis} ms");
    succeeds(c, A, "tune --profile steady --fence-time 1 --yes", "within 1.0 s, as --fence-time says")?;
    ensure!(drilled_ms(c)?.is_none(), "the drill's longer time stands");

    // B is the favoured node by now, and a second outlet for A takes its head start away.
    c.step(
        A,
        "pcs stonith create second fence_lab pcmk_host_list=$NODE pcmk_delay_base=3s
         pcs stonith level add 1 $NODE fence-A second",
    )?;
    c.follow(A, &c.await_advice(A, "differ by 1 s")?)?;
    ensure!(parameter(c, "second", "pcmk_delay_base")?.is_empty(), "the second device still waits");
    ensure!(delays(c)? == ["0s", "5s"], "two devices in turn have the delays {:?}", delays(c)?);
    expect(c, B, "status", 0, "REDUNDANT")?;
    succeeds(c, B, "tune --undo --yes", "Done")?;
    ensure!(parameter(c, "second", "pcmk_delay_base")? == "3s" && parameter(c, "fence-B", "delay")? == "4", "no undo");
    Ok(())
}
