//! `tune` that is half done, killed or from the last release, and the way back from each.

use super::{delays, parameter, reset_delays};
use crate::scenarios::commands::{expect, link, refuses, succeeds};
use crate::scenarios::prelude::*;
use crate::scenarios::setup::allow_ssh;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(
            tune_and_undo,
            "Both profiles apply with no outage, also if killed or without ssh, and are taken back"
        ),
        scenario!(undo_after_meddling, "An undo works after the marker was deleted or corosync.conf was copied"),
        scenario!(tuned_by_last_release, "What that release has set is found unsafe, and is mended or undone")
            .needs(Needs::ReleasedAgent),
    ]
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

/// The part that a killed command has begun on the other node goes on, and until it has ended a repeat refuses.
fn kill_and_repeat(c: &Cluster, node: Node, arguments: &str, seconds: &[f64]) -> Result<()> {
    for limit in seconds {
        c.step(node, &format!("timeout -s KILL {limit} podman-etcd {arguments} --yes || true"))?;
        c.until("the other node's part to end", || {
            Ok(c.run(node.peer(), "pgrep -f 'podman-etcd [p]eer do'").is_err())
        })?;
        let [own, peers] = [node, node.peer()].map(|it| c.run(it, "cat /etc/corosync/corosync.conf").ok());
        for side in BOTH {
            ensure!(own == peers || c.health(side)?.verdict != "redundant", "two different files pass for REDUNDANT");
        }
    }
    // One of those runs may have had time to finish.
    c.step(node, &format!("podman-etcd {arguments} --yes"))?;
    succeeds(c, node, &format!("{arguments} --yes"), "nothing to change")
}

fn tune_and_undo(c: &Cluster) -> Result<()> {
    c.on_both(|node| link(c, node))?;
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
    expect(c, A, &format!("{fast} --yes"), 1, &format!("Next, on {}: podman-etcd {fast}", c.name(B)))?;
    ensure!(tokens(c)? == ["3000"; 2], "one node's file was enough");
    expect(c, B, "status", 1, "half done")?;
    c.follow(A, &c.await_advice(A, "half done")?)?;
    ensure!(tokens(c)?[0] != "3000" && tokens(c)?[0] == tokens(c)?[1], "the tokens are {:?}", tokens(c)?);
    ensure!(c.run(B, "podman-etcd doctor || true")?.contains("wins a fencing race"), "doctor does not see it");
    ensure!(c.run(B, "podman-etcd doctor || true")?.contains("device 2.0"), "doctor leaves --fence-time out");

    succeeds(c, A, "tune --boot-alone --dry-run", "makes a second cluster")?;
    allow_ssh(c)?;
    kill_and_repeat(c, B, "tune --profile steady --boot-alone", &[0.6, 0.9, 1.2, 1.6, 2.2])?;
    ensure!(tokens(c)? == ["3000"; 2], "steady has kept the short timeouts");
    c.check_status()?;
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

fn undo_after_meddling(c: &Cluster) -> Result<()> {
    c.on_both(|node| link(c, node))?;
    allow_ssh(c)?;
    let before = settings(c)?;
    let undo = |node| {
        succeeds(c, node, "tune --undo --yes", "Done")?;
        let after = settings(c)?;
        ensure!(after == before, "it was {before:?}, and is {after:?}");
        Ok(())
    };
    let copy = || c.step(A, "scp /etc/corosync/corosync.conf $PEER:/etc/corosync/");

    succeeds(c, A, "tune --profile fast --yes", "Done")?;
    c.step(A, "pcs resource delete etcd-only-voter")?;
    expect(c, B, "doctor", 1, "etcd-only-voter is gone")?;
    undo(B)?;

    for (node, earlier) in [(A, None), (B, Some("steady"))] {
        earlier.map_or(Ok(()), |profile| succeeds(c, A, &format!("tune --profile {profile} --yes"), "Done"))?;
        expect(c, A, "tune --profile fast --no-ssh --yes", 1, "only this node's part")?;
        copy()?;
        undo(node)?;
    }

    succeeds(c, A, "tune --profile fast --yes", "Done")?;
    expect(c, A, "tune --undo --no-ssh --yes", 1, "only this node's part")?;
    expect(c, B, "status", 1, "Next: podman-etcd tune --undo")?;
    copy()?;
    undo(B)
}

fn tuned_by_last_release(c: &Cluster) -> Result<()> {
    let released = c.settings.released_agent.as_deref().context("no released agent")?;
    let upgrade = |node: Node| c.install(node, &c.settings.agents[node as usize]);
    let tune_as_released = |profile: &str| {
        c.on_both(|node| c.install(node, released))?;
        succeeds(c, A, &format!("tune --profile {profile} --fence-time 1 --yes"), "Done")
    };
    c.on_both(|node| link(c, node))?;
    allow_ssh(c)?;
    reset_delays(c)?;
    let before = settings(c)?;
    let is_as_before = || {
        let after = settings(c)?;
        ensure!(after == before, "it was {before:?}, and is {after:?}");
        Ok(())
    };

    // The first node to be upgraded mends it, beside a peer that would split the reboot again.
    tune_as_released("fast")?;
    upgrade(A)?;
    c.follow(A, &c.await_advice(A, "split the reboot in two unasked")?)?;
    ensure!(delays(c)? == ["10s", "1s"], "the delays are {:?}", delays(c)?);
    ensure!(parameter(c, "fence-B", "pcmk_reboot_action")?.is_empty(), "the reboot is still split");
    expect(c, A, "status", 0, "REDUNDANT")?;
    refuses(c, A, "tune --profile steady --yes", "older release")?;
    succeeds(c, A, "tune --undo --yes", "Done")?;
    is_as_before()?;

    // The operator has put its delays back, and the only record has gone with the marker.
    tune_as_released("fast")?;
    reset_delays(c)?;
    c.step(A, "pcs resource delete etcd-only-voter")?;
    c.on_both(upgrade)?;
    expect(c, B, "status", 1, "split the reboot")?;
    succeeds(c, B, "tune --undo --yes", "Done")?;
    is_as_before()
}
