//! Faults drawn from a seed, one after another on one cluster, with an audit after each.

use crate::cluster::{BOTH, Cluster, Delivery, FenceDevice, Node, Settings};
use crate::runner::{Runner, Tally};
use crate::scenarios::{Scenario, backups, moves, restores, witness};
use crate::shell::{now, pause};
use anyhow::{Result, ensure};
use std::hash::{DefaultHasher, Hash, Hasher};

/// One fault's random choices. They depend only on the seed and the fault's number.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Draw {
    kind: usize,
    node: Node,
    leader: Node,
    /// Seconds between the two halves of a fault.
    gap: f64,
    /// Seconds before the fault, so that it meets the monitors at any phase.
    phase: f64,
}

impl Draw {
    fn new(seed: u64, number: u32, kinds: usize) -> Self {
        let below = |limit: usize, purpose: &str| {
            let mut hasher = DefaultHasher::new();
            (seed, number, purpose).hash(&mut hasher);
            (hasher.finish() % limit as u64) as usize
        };
        Self {
            kind: below(kinds, "kind"),
            node: BOTH[below(2, "node")],
            leader: BOTH[below(2, "leader")],
            gap: below(6000, "gap") as f64 / 1000.0,
            phase: below(3000, "phase") as f64 / 1000.0,
        }
    }
}

type Fault = fn(&Cluster, Draw) -> Result<()>;

const FAULTS: [(&str, Fault); 17] = [
    ("power_cut", |c, draw| moves::power_cut(c, draw.node)),
    ("partition", |c, draw| c.partition_against(draw.node)),
    ("kill", |c, draw| c.signal_etcd(draw.node, "KILL")),
    ("freeze", |c, draw| c.signal_etcd(draw.node, "STOP")),
    ("standby", |c, draw| moves::standby(c, draw.node)),
    ("reboot", |c, draw| moves::graceful_reboot(c, draw.node)),
    ("restart_no_leave", |c, draw| moves::restart_no_leave(c, draw.node)),
    ("new_ca", |c, _| moves::add_authority(c, Delivery::SymlinkSwap).map(drop)),
    ("kill_both", |c, draw| {
        c.signal_etcd(draw.node, "KILL")?;
        pause(draw.gap / 3.0);
        c.signal_etcd(draw.node.peer(), "KILL")
    }),
    ("link_cut", |c, draw| {
        c.block_ports(draw.node, "2379, 2380")?;
        pause(4.0 * draw.gap);
        c.unblock_ports(draw.node)
    }),
    ("power_cut_both", |c, draw| {
        c.cut_power(&[draw.node])?;
        // Long enough to land before, during or after the peer's takeover.
        pause(2.5 * draw.gap);
        c.cut_power(&[draw.node.peer()])?;
        c.boot(draw.node)?;
        c.boot(draw.node.peer())
    }),
    ("kill_during_takeover", |c, draw| {
        c.cut_power(&[draw.node])?;
        c.await_fencing(draw.node, c.began())?;
        pause(draw.gap / 3.0);
        kill_if_running(c, draw.node.peer());
        c.await_alone(draw.node.peer())?;
        c.boot(draw.node)
    }),
    ("voter_power_cut_during_rejoin", |c, draw| during_rejoin(c, draw, || reset(c, draw.node.peer()))),
    ("joiner_power_cut_during_rejoin", |c, draw| during_rejoin(c, draw, || reset(c, draw.node))),
    ("power_cut_during_reload", |c, draw| {
        let client = c.add_authority()?;
        BOTH.into_iter().try_for_each(|node| c.deliver_certificates(node, Delivery::FolderSwap))?;
        pause(8.0 + 2.0 * draw.gap);
        reset(c, draw.node)?;
        BOTH.into_iter().try_for_each(|node| moves::await_trust(c, node, &client))
    }),
    ("power_cut_during_backup", |c, draw| {
        c.step(draw.node, "systemd-run --collect $AGENT backup")?;
        pause(draw.gap / 6.0);
        moves::power_cut(c, draw.node)?;
        c.heal()?;
        backups::take(c, draw.node).map(drop)
    }),
    ("restore", |c, draw| restores::round_trip(c, draw.node)),
];

/// The faults for a pair with a witness. Each begins with the witness armed.
const WITNESS_FAULTS: [(&str, Fault); 14] = [
    ("power_cut", |c, draw| moves::power_cut(c, draw.node)),
    ("split", |c, draw| {
        c.slow_devices(draw.gap, 0.0);
        ensure!(!witness::split(c)?, "the winner was switched off");
        Ok(())
    }),
    ("dead_device", |c, draw| witness::dies_with_device(c, draw.node).and_then(|()| witness::comes_back(c, draw.node))),
    ("lone_boot", |c, draw| witness::lone_boot(c, draw.node).and_then(|()| witness::comes_back(c, draw.node.peer()))),
    ("split_without_fencing", |c, draw| {
        BOTH.into_iter().for_each(|node| c.set_fence_device(node, FenceDevice::Fails));
        BOTH.into_iter().for_each(|node| c.may_be_fenced(node));
        c.partition()?;
        // Long enough to heal before, during or after the takeover.
        pause(3.0 + 1.5 * draw.gap);
        c.mend_partition()?;
        BOTH.into_iter().for_each(|node| c.set_fence_device(node, FenceDevice::Works));
        Ok(())
    }),
    ("split_beside_silent_witness", |c, draw| {
        BOTH.into_iter().for_each(|node| c.may_be_fenced(node));
        c.partition()?;
        pause(5.0 + draw.gap / 2.0);
        while_silent(c, || {
            pause(draw.gap);
            Ok(())
        })
    }),
    ("dead_device_and_silent_witness", |c, draw| {
        c.rack.outlet(draw.node).dies_with_node = true;
        while_silent(c, || c.cut_power(&[draw.node]).map(|()| pause(4.0 + 2.0 * draw.gap)))?;
        c.await_write(Some(draw.node.peer()), now())?;
        witness::comes_back(c, draw.node)
    }),
    ("power_cut_while_suspended", |c, draw| {
        while_silent(c, || witness::settled(c, "suspended").and_then(|()| c.fail_over(draw.node)))?;
        c.boot(draw.node)
    }),
    ("standby_beside_silent_witness", |c, draw| while_silent(c, || moves::standby(c, draw.node))),
    ("winner_loses_power", |c, draw| {
        c.rack.outlet(draw.node).dies_with_node = true;
        c.cut_power(&[draw.node])?;
        pause(5.0 + draw.gap);
        c.cut_power(&[draw.node.peer()])?;
        BOTH.into_iter().try_for_each(|node| c.boot(node))
    }),
    ("kill", |c, draw| c.signal_etcd(draw.node, "KILL")),
    ("reboot", |c, draw| moves::graceful_reboot(c, draw.node)),
    ("voter_power_cut_during_rejoin", |c, draw| {
        during_rejoin(c, draw, || c.cut_power(&[draw.node.peer()]))?;
        pause(8.0);
        c.may_be_fenced(draw.node.peer());
        c.boot(draw.node.peer())
    }),
    ("restore", |c, draw| restores::round_trip(c, draw.node)),
];

fn while_silent(c: &Cluster, work: impl FnOnce() -> Result<()>) -> Result<()> {
    witness::let_store_answer(c, false)?;
    work()?;
    witness::let_store_answer(c, true)
}

fn kill_if_running(c: &Cluster, node: Node) {
    if c.signal_etcd(node, "KILL").is_err() {
        c.note("no etcd was running");
    }
}

/// Cuts a node's power, and boots it once it has been fenced.
fn reset(c: &Cluster, node: Node) -> Result<()> {
    c.cut_power(&[node])?;
    c.await_fencing(node, c.began())?;
    c.boot(node)
}

fn during_rejoin(c: &Cluster, draw: Draw, second_fault: impl FnOnce() -> Result<()>) -> Result<()> {
    c.standby(draw.node)?;
    c.unstandby(draw.node)?;
    pause(draw.gap / 2.0);
    second_fault()
}

/// Runs the faults that have these numbers in the seed's sequence.
pub fn run(
    settings: Settings,
    seed: u64,
    numbers: std::ops::Range<u32>,
    has_witness: bool,
    fail_fast: bool,
) -> Result<bool> {
    let (mut runner, mut tally) = (Runner::new(settings), Tally::default());
    let faults: &[(&str, Fault)] = if has_witness { &WITNESS_FAULTS } else { &FAULTS };
    runner.witness = has_witness;
    for number in numbers {
        let draw = Draw::new(seed, number, faults.len());
        let (kind, fault) = faults[draw.kind];
        let name = format!("soak-{seed}-{number}-{kind}");
        tally.add(&runner.run_as(&name, &Scenario::plain(), draw.phase, |c| {
            c.note(format!("{draw:?}"));
            c.may_fail(&BOTH);
            c.make_leader(draw.leader)?;
            c.ledger().burst(draw.node, 2.0);
            pause(1.0);
            fault(c, draw)?;
            if has_witness { witness::armed(c) } else { Ok(()) }
        }))?;
        if fail_fast && tally.failed() {
            break;
        }
    }
    Ok(tally.close())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_draws_every_kind_of_fault_on_either_node() {
        let draws: Vec<_> = (0..500).map(|number| Draw::new(1, number, FAULTS.len())).collect();
        for kind in 0..FAULTS.len() {
            assert!(BOTH.iter().all(|node| draws.iter().any(|draw| draw.kind == kind && draw.node == *node)));
        }
        assert_ne!(draws[0], Draw::new(2, 0, FAULTS.len()));
    }
}
