//! `tune`, beside fence devices that take their time.

use super::commands::{expect, link, refuses, succeeds};
use super::prelude::*;
use super::setup::allow_ssh;
use crate::shell::lock;

pub fn scenarios() -> Vec<Scenario> {
    let all = [
        scenario!(
            tune_and_undo,
            "Both profiles apply with no outage, also if killed or without ssh, and are taken back"
        ),
        scenario!(only_voter_wins, "The only voter has the shorter delay, and wins against a standby and a learner"),
        scenario!(split_with_slow_devices, "Crossing requests switch both nodes off, until tune has sized the delay"),
        scenario!(
            survivor_spared_power_on,
            "The survivor serves while its peer is being switched on, and history has the times"
        ),
    ];
    all.map(Scenario::spoils_cluster).into()
}

/// What `tune` may change, less the sets that Pacemaker's tools leave behind empty.
fn settings(c: &Cluster) -> Result<Vec<String>> {
    let script = r#"cat /etc/corosync/corosync.conf; corosync-cmapctl runtime.config.totem.token runtime.config.totem.consensus
        for part in crm_config resources constraints alerts; do cibadmin --query --scope $part 2>/dev/null || true; done |
          grep -E '<(nvpair|primitive|rsc_|alert )' | grep -v last-lrm-refresh | sort
        ls /etc/systemd/system /etc/systemd/system/corosync.service.wants 2>&1 | grep podman-etcd || true"#;
    BOTH.into_iter().map(|node| c.run(node, script)).collect()
}

fn tokens(c: &Cluster) -> Result<Vec<String>> {
    BOTH.into_iter().map(|node| c.run(node, "corosync-cmapctl -g runtime.config.totem.token | cut -d' ' -f4")).collect()
}

/// A pair as its operator would tune it: after a drill of `B`. The lab's untuned delays favour `A`.
pub fn drill_and_tune(c: &Cluster, profile: &str) -> Result<()> {
    c.on_both(|node| link(c, node))?;
    allow_ssh(c)?;
    c.may_be_fenced(B);
    // The lab's node could boot before corosync has missed it. It would hear of its own fencing, and stop.
    c.rack.outlet(B).held_off = true;
    c.on_both(|node| match node {
        A => succeeds(c, A, &format!("drill {} --yes", c.name(B)), "REDUNDANT again"),
        B => c.until("a takeover", || Ok(c.members(A)?.iter().any(|it| it.is_learner()))).and_then(|()| c.boot(B)),
    })?;
    c.rack.outlet(B).may_be_fenced = false;
    c.eventually("ssh", || c.run(A, "ssh $PEER true"))?;
    succeeds(c, A, &format!("tune --profile {profile} --yes"), "in a drill")?;
    c.heal()
}

/// The part that a killed command has begun on the other node goes on, and until it has ended a repeat refuses.
fn kill_and_repeat(c: &Cluster, node: Node, arguments: &str, seconds: &[f64]) -> Result<()> {
    for limit in seconds {
        c.step(node, &format!("timeout -s KILL {limit} podman-etcd {arguments} --yes || true"))?;
    }
    c.until("the other node's part to end", || Ok(c.run(node.peer(), "pgrep -f 'podman-etcd [t]une'").is_err()))?;
    succeeds(c, node, &format!("{arguments} --yes"), "Done")
}

fn tune_and_undo(c: &Cluster) -> Result<()> {
    c.on_both(|node| link(c, node))?;
    c.step(A, "pcs stonith update fence-B pcmk_delay_max=1; crm_resource --wait")?;
    let (before, since) = (settings(c)?, now());
    expect(c, A, "doctor", 0, "can lose a fencing race")
        .or_else(|_| expect(c, A, "doctor", 1, "can lose a fencing race"))?;
    for risk in ["is fenced", "has not been timed"] {
        succeeds(c, A, "tune --profile fast --dry-run", risk)?;
    }
    refuses(c, A, "tune --profile fast", "add --yes")?;
    c.step(A, "cp /etc/corosync/corosync.conf /tmp; sed -i '/^totem/a join: 900' /etc/corosync/corosync.conf")?;
    refuses(c, A, "tune --profile fast --yes", "would not work")?;
    c.step(A, "cp /tmp/corosync.conf /etc/corosync")?;
    ensure!(settings(c)? == before, "something has changed unasked");

    let fast = "tune --profile fast --fence-time 2";
    succeeds(c, A, &format!("{fast} --yes"), &format!("Next, on {}: podman-etcd {fast}", c.name(B)))?;
    ensure!(tokens(c)? == ["3000"; 2], "one node's file was enough");
    expect(c, A, "doctor", 1, "the same on both nodes")?;
    succeeds(c, B, &format!("{fast} --yes"), "Done")?;
    ensure!(tokens(c)?[0] != "3000" && tokens(c)?[0] == tokens(c)?[1], "the tokens are {:?}", tokens(c)?);
    ensure!(c.run(B, "podman-etcd doctor || true")?.contains("wins a fencing race"), "doctor does not see it");
    ensure!(c.run(B, "podman-etcd doctor || true")?.contains("device 2.0"), "doctor leaves --fence-time out");

    c.step(A, "pcs alert delete etcd-switch-on")?;
    c.await_advice(A, "would stay off")?;
    allow_ssh(c)?;
    kill_and_repeat(c, B, "tune --profile steady --boot-alone", &[0.6, 0.9, 1.2, 1.6, 2.2])?;
    ensure!(tokens(c)? == ["3000"; 2], "steady has kept the short timeouts");
    c.check_screens()?;
    c.on_both(|node| c.run(node, "systemctl is-enabled podman-etcd-boot-alone").map(drop))?;
    succeeds(c, A, "tune --profile fast --yes", "within 2.0 s, as --fence-time says")?;
    kill_and_repeat(c, A, "tune --undo", &[0.3, 0.6, 0.9, 1.3])?;
    let after = settings(c)?;
    ensure!(after == before, "it was {before:?}, and is {after:?}");
    succeeds(c, A, "tune --undo --yes", "nothing to change")?;
    succeeds(c, A, "tune --profile steady --yes", "podman-etcd drill")?;
    succeeds(c, A, "tune --undo --yes", "Done")?;
    for node in BOTH {
        let log = c.machine(node).journal(since, &["--identifier=corosync"])?;
        ensure!(!log.contains("is down") && !log.contains("new membership"), "corosync was disturbed: {log}");
    }
    c.figure("tune_pause_s", c.ledger().outage_since(since));
    BOTH.into_iter().try_for_each(|node| c.launched(node, since, 0))
}

fn only_voter_wins(c: &Cluster) -> Result<()> {
    c.on_both(|node| link(c, node))?;
    succeeds(c, A, "tune --profile steady --fence-time 1 --yes", "Next")?;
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
    // Longer than the delay and the two seconds that an untuned Pacemaker may sleep on one node alone.
    c.slow_devices(5.0, 0.0);
    ensure!(split(c)?, "a delay of 1 s has settled a race of devices that take 5 s");
    drill_and_tune(c, "fast")?;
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
    drill_and_tune(c, "fast")?;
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

    c.slow_devices(0.0, 0.0);
    c.step(A, "pcs stonith fence $PEER --off")?;
    c.throughout(8.0, || {
        ensure!(!c.machine(B).is_on(), "a node that was switched off by hand is on again");
        Ok(())
    })?;
    c.boot(B)
}
