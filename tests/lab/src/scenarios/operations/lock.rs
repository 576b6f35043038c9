//! The pair's lock and its turn without ssh, and `seed` on a node that has no quorum.

use super::json;
use crate::scenarios::commands::{expect, link, on_terminal, refuses, succeeds};
use crate::scenarios::prelude::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(
            both_may_stop,
            "Of two nodes that run the patch line at once, the second is told yes once the first is back"
        ),
        scenario!(lock_without_ssh, "A command that runs keeps the peer's out, and one that was killed does not"),
        scenario!(lock_beside_lost_peer, "A peer that is lost is a refusal, until it is fenced"),
        scenario!(lock_beside_release, "The last release's commands and this one's keep each other out")
            .needs(Needs::ReleasedAgent),
        scenario!(seed_fences_peer, "After a power failure, seed alone has the peer switched off and serves"),
        scenario!(seed_takes_word, "If the device fails, only a typed answer or its own flag confirms the peer off"),
    ]
}

fn both_may_stop(c: &Cluster) -> Result<()> {
    c.on_both(|node| link(c, node))?;
    c.await_can_stop(A)?;
    c.on_both(|node| json(c, node, "can-stop --wait --timeout 5").map(drop))?;
    let told_yes = Vec::from_iter(BOTH.into_iter().filter(|node| c.run(*node, "podman-etcd can-stop").is_ok()));
    let [first] = told_yes[..] else { anyhow::bail!("{told_yes:?} may stop") };
    let second = first.peer();
    expect(c, second, "can-stop --wait --timeout 2", 1, "has the turn")?;
    refuses(c, second, "restart --yes", "has the turn")?;
    succeeds(c, first, "defrag --scheduled", "Skipped this turn")?;
    succeeds(c, second, "status", &format!("turn: {} may stop", c.name(first)))?;
    c.shut_down(&[first])?;
    expect(c, second, "can-stop --wait --timeout 2", 1, "must not stop")?;
    c.boot(first)?;
    succeeds(c, second, "can-stop --wait --hold 4", "It has the turn")?;
    expect(c, first, "can-stop", 1, "has the turn")?;
    succeeds(c, first, "can-stop --wait --timeout 20", "It has the turn")?;
    ensure!(!json(c, second, "can-stop --release")?.changed, "a node has ended the other's turn");
    ensure!(json(c, first, "can-stop --release")?.changed, "the turn was not given back");
    succeeds(c, second, "can-stop", "can stop")
}

/// Starts a restart that holds the lock while it waits for the peer's monitor.
fn hold_lock(c: &Cluster, node: Node) -> Result<()> {
    c.step(node, "systemd-run --collect --unit holder podman-etcd restart --no-ssh --yes")?;
    c.eventually("the command to hold the lock", || {
        c.run(node.peer(), "podman-etcd status | grep 'under way: restart'")
    })
    .map(drop)
}

fn lock_without_ssh(c: &Cluster) -> Result<()> {
    c.on_both(|node| link(c, node))?;
    c.be_patient(150.0);
    c.await_can_stop(A)?;
    hold_lock(c, A)?;
    for node in BOTH {
        refuses(c, node, "defrag --no-ssh --yes", &format!("restart is under way on {}", c.name(A)))?;
    }
    // A command that is held up for longer than its claim lasts must end when it goes on.
    c.step(A, "systemctl kill --kill-whom main --signal STOP holder")?;
    let since = now();
    succeeds(c, B, "restart --no-ssh --yes", "Restarted")?;
    c.step(A, "systemctl kill --kill-whom main --signal CONT holder")?;
    c.until("the ousted command to end", || Ok(c.run(A, "systemctl is-active holder").is_err()))?;
    ensure!(c.machine(A).journal(since, &["--unit=holder"])?.contains("lost the lock"), "it has not noticed");
    c.run(A, "podman-etcd restart --abandon --yes").map(drop)
}

fn lock_beside_lost_peer(c: &Cluster) -> Result<()> {
    c.on_both(|node| link(c, node))?;
    c.standby(B)?;
    c.await_alone(A)?;
    c.set_fence_device(B, FenceDevice::Hangs);
    c.cut_power(&[B])?;
    c.until("the peer to be lost", || Ok(c.run(A, "crm_mon -1")?.contains("UNCLEAN")))?;
    refuses(c, A, "defrag --yes", "neither in the cluster nor fenced")?;
    succeeds(c, A, "backup", "Took and proved")?;
    c.set_fence_device(B, FenceDevice::Works);
    c.step(A, "pcs stonith confirm $PEER --force")?;
    c.eventually("the fencing to count", || succeeds(c, A, "defrag --yes", "Done"))?;
    c.boot(B)?;
    c.unstandby(B)
}

fn lock_beside_release(c: &Cluster) -> Result<()> {
    c.on_both(|node| link(c, node))?;
    c.be_patient(150.0);
    c.install(B, c.settings.released_agent.as_deref().context("no released agent")?)?;
    // A claim from an earlier scenario would show the node as one that runs this release.
    c.run(B, "attrd_updater --private --name podman-etcd-lock --delete")?;
    for node in BOTH {
        c.await_can_stop(A)?;
        c.step(node, "systemd-run --collect --unit holder podman-etcd restart --yes")?;
        c.eventually("the note", || expect(c, node.peer(), "can-stop", 1, "restart is under way"))?;
        refuses(c, node.peer(), "defrag --yes", "restart is under way")?;
        c.until("the restart to end", || Ok(c.run(node, "systemctl is-active holder").is_err()))?;
    }
    Ok(())
}

/// Leaves A up without quorum, and B off.
fn blackout(c: &Cluster) -> Result<()> {
    c.on_both(|node| link(c, node))?;
    c.be_patient(150.0);
    c.may_fail(&[A]);
    c.cut_power(&BOTH)?;
    c.boot(A)?;
    c.await_boot(A)?;
    let next = c.eventually("the advice", || c.await_advice(A, "no quorum"))?;
    ensure!(next.command == "podman-etcd seed", "status advises {next:?}");
    succeeds(c, A, "seed --dry-run", "Fences")
}

fn seed_fences_peer(c: &Cluster) -> Result<()> {
    blackout(c)?;
    let since = now();
    succeeds(c, A, "seed --yes", "serves")?;
    c.await_fencing(B, since)?;
    let asked = c.rack.timeline.since(since);
    ensure!(
        !asked.iter().any(|(_, it)| it.contains("`reboot`") || it.contains("`on`")),
        "the peer was to be switched on"
    );
    ensure!(!json(c, A, "seed --yes")?.changed, "a second seed has done something");
    c.boot(B)
}

fn seed_takes_word(c: &Cluster) -> Result<()> {
    for is_typed in [true, false] {
        c.set_fence_device(B, FenceDevice::Fails);
        blackout(c)?;
        expect(c, A, "seed --yes", 1, "Next: podman-etcd seed --peer-is-off")?;
        ensure!(on_terminal(c, A, "podman-etcd seed --yes", "no")?.contains("off? Type yes"), "it did not ask");
        c.run(A, "corosync-quorumtool | grep 'Quorate: *No'")?;
        match is_typed {
            true => {
                ensure!(on_terminal(c, A, "podman-etcd seed --yes", "yes")?.contains("serves."), "it does not serve")
            }
            false => succeeds(c, A, "seed --yes --peer-is-off", "serves")?,
        }
        c.set_fence_device(B, FenceDevice::Works);
        c.rejoin(B)?;
    }
    Ok(())
}
