//! The failures that a pair outlives only with a witness, and those of the witness itself.

use super::{armed, await_state, comes_back, dies_with_device, give, let_store_answer, settled, witnessed_pair};
use crate::scenarios::commands::{link, succeeds};
use crate::scenarios::older_copies::{put_image_back, take_image};
use crate::scenarios::prelude::*;
use crate::scenarios::setup::allow_ssh;
use crate::shell::lock;

pub fn plain() -> [Scenario; 9] {
    [
        scenario!(witness_blackout, "One node comes back alone, twice, and the stale one waits and says why"),
        scenario!(witness_dead_device, "The survivor serves beside a device that is dead or slow"),
        scenario!(witness_missed_order, "An only voter that missed an order waits when it boots alone"),
        scenario!(witness_old_image, "An old image of the only voter waits when it boots alone"),
        scenario!(witness_splits, "The winner is never switched off, and an unfenced loser stops its etcd"),
        scenario!(witness_outage, "Without its witness the pair suspends it, fails over, and arms it again"),
        scenario!(witness_lost_with_peer, "A node that loses both waits, and goes on once the witness is back"),
        scenario!(witness_clean_stops, "A leave is recorded, and a pair that was shut down comes back as one node"),
        scenario!(witness_voter_returns, "An only voter that boots while its peer waits at the gate is not held up"),
    ]
}

pub fn on_openshift() -> [Scenario; 1] {
    [scenario!(witness_on_openshift, "With no gate the favoured node wins, and a node boots alone by its live device")]
}

/// Both nodes lose power, and only `node` returns. Its peer's device is dead too. Records `boot_alone_s`.
pub fn lone_boot(c: &Cluster, node: Node) -> Result<()> {
    c.rack.outlet(node.peer()).dies_with_node = true;
    c.cut_power(&BOTH)?;
    let since = now();
    c.boot(node)?;
    c.figure("boot_alone_s", c.await_write(Some(node), since)? - since);
    Ok(())
}

/// Boots a node beside its dead peer, and holds it to waiting through the time in which it would go on.
fn waits_alone(c: &Cluster, node: Node, words: &str) -> Result<()> {
    let since = now();
    c.may_fail(&[node]);
    c.boot(node)?;
    c.await_boot(node)?;
    c.await_advice(node, words)?;
    c.stays_down((since + 42.0 - now()).max(2.0))?;
    c.run(node, "corosync-quorumtool -s | grep 'Quorate: *No'").context("it has quorum").map(drop)
}

fn witness_blackout(c: &Cluster) -> Result<()> {
    witnessed_pair(c)?;
    lone_boot(c, B)?;
    succeeds(c, B, "history", "witness-won")?;
    succeeds(c, B, "witness", "is alone")?;
    lone_boot(c, B)?;
    c.until("the unit to ask for the peer's fencing", || Ok(c.rack.outlet(A).refusals > 0))?;
    c.cut_power(&[B])?;
    waits_alone(c, A, "is alone")?;
    succeeds(c, A, "explain", "witness-lost")?;
    comes_back(c, B)
}

fn witness_dead_device(c: &Cluster) -> Result<()> {
    witnessed_pair(c)?;
    for victim in BOTH {
        c.make_leader(victim)?;
        dies_with_device(c, victim)?;
        comes_back(c, victim)?;
    }
    let since = now();
    c.rack.outlet(A).dies_with_node = false;
    c.slow_devices(10.0, 0.0);
    c.cut_power(&[A])?;
    let (serves, fenced) = (c.await_write(Some(B), now())?, c.await_fencing(A, since)?);
    ensure!(serves < fenced, "the survivor has waited for the fencing");
    comes_back(c, A)
}

fn witness_missed_order(c: &Cluster) -> Result<()> {
    witnessed_pair(c)?;
    c.may_fail(&BOTH);
    let since = now();
    c.fail_over(B)?;
    c.cut_power(&[A])?;
    c.ledger().write_off_since(since);
    c.boot(B)?;
    c.await_boot(B)?;
    let seed = c.await_advice(B, "may have newer data")?;
    succeeds(c, B, "seed --dry-run", "records the order")?;
    c.follow(B, &seed)?;
    c.etcd(B)?.put("chosen")?;
    await_state(c, &[B], "armed")?;
    c.cut_power(&[B])?;
    waits_alone(c, A, "may have newer data")?;
    comes_back(c, B)?;
    c.etcd(A)?.has("chosen")?.then_some(()).context("the order's data is gone")
}

fn witness_old_image(c: &Cluster) -> Result<()> {
    witnessed_pair(c)?;
    c.fail_over(A)?;
    await_state(c, &[B], "armed")?;
    take_image(c)?;
    let stored =
        || c.run(B, "$AGENT explain --format json | jq .facts.chain.ends.index")?.parse::<u64>().context("no index");
    let applied = c.etcd(B)?.status()?.raft_applied_index();
    c.until("a sweep to store the index", || Ok(stored()? > applied))?;
    c.cut_power(&[B])?;
    let (data, newer) = (c.machine(B).path("/var/lib/etcd"), c.machine(B).path("/root/newer"));
    crate::shell::sh(r#"cp -a "$1" "$2""#, &[&data, &newer])?;
    put_image_back(c)?;
    waits_alone(c, B, "older copy")?;
    c.cut_power(&[B])?;
    std::fs::rename(newer, c.machine(B).path("/root/image"))?;
    put_image_back(c)?;
    lone_boot(c, B)?;
    comes_back(c, A)
}

fn await_winner(c: &Cluster, apart: f64) -> Result<Node> {
    c.eventually("a winner", || {
        BOTH.into_iter().find(|node| c.ledger().first_ack_after(apart, Some(*node)).is_some()).context("none serves")
    })
}

/// Lets the race run, and waits for two voters. Records `winner_off`, as 0 or 1.
pub fn split(c: &Cluster) -> Result<bool> {
    let since = now();
    BOTH.into_iter().for_each(|node| c.may_be_fenced(node));
    c.may_fail(&BOTH);
    c.partition()?;
    let apart = now();
    let winner = await_winner(c, apart)?;
    c.until("a fencing", || Ok(lock(&c.rack.fencings).iter().any(|it| it.at > since)))?;
    armed(c)?;
    let winner_off = lock(&c.rack.fencings).iter().any(|it| it.at > since && it.victim == winner);
    c.figure("winner_off", f64::from(u8::from(winner_off)));
    Ok(winner_off)
}

fn witness_splits(c: &Cluster) -> Result<()> {
    witnessed_pair(c)?;
    // Without the gate, these devices switch both nodes off.
    c.slow_devices(5.0, 0.0);
    for leader in BOTH {
        c.make_leader(leader)?;
        c.ledger().burst(leader, 2.0);
        ensure!(!split(c)?, "the winner was switched off");
    }
    BOTH.into_iter().for_each(|node| c.set_fence_device(node, FenceDevice::Fails));
    c.partition()?;
    let apart = now();
    let winner = await_winner(c, apart)?;
    c.await_log(winner.peer(), apart, "[witness-lost]")?;
    c.eventually("the loser's etcd to end", || c.run(winner.peer(), "! pgrep -x etcd"))?;
    c.mend_partition()?;
    BOTH.into_iter().for_each(|node| c.set_fence_device(node, FenceDevice::Works));
    armed(c)
}

fn witness_voter_returns(c: &Cluster) -> Result<()> {
    witnessed_pair(c)?;
    c.standby(B)?;
    c.await_alone(A)?;
    let since = now();
    c.cut_power(&[A])?;
    c.eventually("the gate to wait", || {
        c.run(B, "pgrep -f fence_podman_[e]tcd && sleep 2 && pgrep -f fence_podman_[e]tcd")
    })?;
    c.boot(A)?;
    c.await_write(Some(A), now())?;
    ensure!(lock(&c.rack.fencings).iter().all(|it| it.at < since), "the node that came back was fenced");
    c.unstandby(B)?;
    armed(c)
}

fn witness_outage(c: &Cluster) -> Result<()> {
    witnessed_pair(c)?;
    let_store_answer(c, false)?;
    settled(c, "suspended")?;
    ensure!(c.run(A, "podman-etcd doctor || true")?.contains("suspended"), "doctor does not say so");
    c.fail_over(A)?;
    c.cut_power(&[B])?;
    let_store_answer(c, true)?;
    // The chain still says that both vote, and A lacks what B took alone.
    waits_alone(c, A, "quorum")?;
    comes_back(c, B)?;
    dies_with_device(c, B)?;
    comes_back(c, B)
}

fn witness_lost_with_peer(c: &Cluster) -> Result<()> {
    witnessed_pair(c)?;
    let_store_answer(c, false)?;
    c.cut_power(&[A])?;
    c.await_advice(B, "witness cannot be used")?;
    succeeds(c, B, "seed --dry-run", "recorded only once it can").or_else(|why| {
        // Commands refuse beside a peer that is lost and not yet fenced, which the gate now holds up.
        c.run(B, "podman-etcd seed --dry-run 2>&1 | grep 'not yet fenced'").map(drop).context(why)
    })?;
    c.stays_down(5.0)?;
    let_store_answer(c, true)?;
    c.await_alone(B)?;
    comes_back(c, A)
}

fn witness_clean_stops(c: &Cluster) -> Result<()> {
    witnessed_pair(c)?;
    c.standby(A)?;
    c.eventually("the leave to be recorded", || c.run(B, "podman-etcd witness | grep 'is alone'"))?;
    c.unstandby(A)?;
    armed(c)?;
    // A stop releases the peer, which then needs no witness to take over.
    let_store_answer(c, false)?;
    c.set(Transient(A, "restart_no_leave"), "true")?;
    c.standby(A)?;
    c.await_alone(B)?;
    let_store_answer(c, true)?;
    c.unstandby(A)?;
    armed(c)?;
    c.disable()?;
    c.cut_power(&[B])?;
    c.enable()?;
    c.await_alone(A)?;
    comes_back(c, B)
}

fn witness_on_openshift(c: &Cluster) -> Result<()> {
    c.on_both(|node| link(c, node))?;
    allow_ssh(c)?;
    give(c)?;
    ensure!(!c.run(A, "cibadmin --query")?.contains("etcd-gate"), "OpenShift's operator would delete the gate");
    dies_with_device(c, A)?;
    comes_back(c, A)?;
    c.step(A, "crm_resource -r fence-A -p pcmk_delay_base -v 10s; crm_resource -r fence-B -p pcmk_delay_base -v 1s")?;
    c.slow_devices(5.0, 0.0);
    ensure!(!split(c)?, "the winner was switched off");
    c.slow_devices(0.0, 0.0);
    c.rack.outlet(A).dies_with_node = false;
    c.cut_power(&BOTH)?;
    let since = now();
    c.boot(B)?;
    c.await_fencing(A, since)?;
    c.await_write(Some(B), since)?;
    comes_back(c, A)
}
