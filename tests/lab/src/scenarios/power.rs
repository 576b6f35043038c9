//! Nodes that lose power or each other.

use super::Skipped;
use super::prelude::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(leader_power_cut, "The follower serves once the leader is fenced, and takes it back").core(),
        scenario!(follower_power_cut, "The leader serves once the follower is fenced, and takes it back").core(),
        scenario!(partition, "Under heavy writing, the follower wins the fencing race and has every write").core(),
        scenario!(partition_reversed, "The same, with the nodes in each other's parts"),
        scenario!(fenced_by_hand, "A healthy node is fenced by an administrator"),
        scenario!(fencing_pending, "In a partition, nobody goes on alone while fencing hangs"),
        scenario!(fencing_fails, "Nobody goes on alone while fencing fails"),
        scenario!(fencing_off, "Nobody goes on alone without fencing"),
        scenario!(fencing_off_by_new_name, "The same when `fencing-enabled` turns it off"),
        scenario!(fencing_word_ignored, "Fencing is off if Pacemaker says so, whatever else the CIB holds")
            .spoils_cluster(),
        scenario!(both_power_cut, "Both lose power under heavy writing, return, and resume as the same members").core(),
        scenario!(both_power_cut_in_turn, "The stale node boots first, and follows the one that was the only voter"),
        scenario!(sole_voter_returns_alone, "The only voter serves once quorum is unblocked"),
        scenario!(
            stale_node_returns_alone,
            "A stale node waits for its peer, and names the command that overrides that"
        ),
        scenario!(voter_returns_alone, "One of two voters waits, and serves with every write once it is ordered to"),
        scenario!(voter_lost_during_rejoin, "A learner never goes on alone"),
        scenario!(silent_learner_is_heard, "A learner that cannot answer shows its data to the returning voter"),
        scenario!(learner_lost_during_rejoin, "The only voter does not notice its learner's death"),
        scenario!(voter_lost_after_rejoin, "A voter that has just rejoined takes over"),
    ]
}

fn cut_amid_writes(c: &Cluster, victim: Node) -> Result<()> {
    c.ledger().burst(c.leader()?, 2.0);
    pause(1.0);
    let cut = now();
    c.fail_over(victim)?;
    c.await_log(victim.peer(), c.began(), "going on alone")?;
    c.until("the call for an election", || Ok(!c.etcd_said(victim.peer(), cut, "received MsgTimeoutNow")?.is_empty()))?;
    c.await_value(Property("standalone_node"), Some(&c.name(victim.peer())))?;
    c.rejoin(victim)
}

fn leader_power_cut(c: &Cluster) -> Result<()> {
    c.make_leader(A)?;
    cut_amid_writes(c, A)
}

fn follower_power_cut(c: &Cluster) -> Result<()> {
    c.make_leader(A)?;
    cut_amid_writes(c, B)
}

fn partition(c: &Cluster) -> Result<()> {
    moves::partition(c, B)
}

fn partition_reversed(c: &Cluster) -> Result<()> {
    moves::partition(c, A)
}

fn fenced_by_hand(c: &Cluster) -> Result<()> {
    c.may_be_fenced(A);
    // A node that is back before corosync has missed it hears of its own fencing, and its Pacemaker stays down.
    c.rack.outlet(A).held_off = true;
    c.step(B, "pcs stonith fence $PEER")?;
    let fenced = c.await_fencing(A, c.began())?;
    c.figure("after_fence_s", c.await_write(Some(B), fenced)? - fenced);
    c.rejoin(A)
}

fn nobody_goes_on(c: &Cluster) -> Result<()> {
    c.stays_down(12.0)?;
    BOTH.into_iter().try_for_each(|node| c.never_seeded(node, c.began()))
}

fn fencing_pending(c: &Cluster) -> Result<()> {
    BOTH.into_iter().for_each(|node| c.set_fence_device(node, FenceDevice::Hangs));
    c.partition()?;
    c.until("both to ask for fencing", || Ok(BOTH.into_iter().all(|node| c.rack.outlet(node).refusals > 0)))?;
    nobody_goes_on(c)?;
    c.may_be_fenced(A);
    c.set_fence_device(A, FenceDevice::Works);
    c.await_alone(B)
}

fn fencing_fails(c: &Cluster) -> Result<()> {
    c.set(Property("stonith-max-attempts"), "1000")?;
    c.set_fence_device(B, FenceDevice::Fails);
    c.cut_power(&[B])?;
    c.until("fencing to fail", || Ok(c.rack.outlet(B).refusals > 0))?;
    nobody_goes_on(c)?;
    c.set_fence_device(B, FenceDevice::Works);
    c.await_alone(A)?;
    c.unset(Property("stonith-max-attempts"))?;
    c.rejoin(B)
}

fn knows_new_fencing_names(c: &Cluster) -> Result<bool> {
    Ok(c.run(A, "crm_mon --output-as=xml")?.contains("fencing-enabled="))
}

fn fencing_off(c: &Cluster) -> Result<()> {
    fencing_off_by(c, "stonith-enabled")
}

fn fencing_off_by_new_name(c: &Cluster) -> Result<()> {
    ensure!(knows_new_fencing_names(c)?, Skipped("it needs Pacemaker 3.0.2 or later"));
    fencing_off_by(c, "fencing-enabled")
}

fn fencing_off_by(c: &Cluster, name: &'static str) -> Result<()> {
    c.set(Property(name), "false")?;
    c.await_idle()?;
    c.cut_power(&[A])?;
    c.until("the loss to be noticed", || Ok(!c.is_online(B, A)))?;
    nobody_goes_on(c)?;
    c.rejoin(A)?;
    c.unset(Property(name))
}

fn fencing_word_ignored(c: &Cluster) -> Result<()> {
    ensure!(!knows_new_fencing_names(c)?, Skipped("this Pacemaker heeds the newer name"));
    c.may_fail(&BOTH);
    c.set(Property("stonith-enabled"), "false")?;
    c.set(Property("fencing-enabled"), "true")?;
    c.await_advice(A, "fencing is off")?;
    c.partition()?;
    BOTH.into_iter().try_for_each(|node| c.await_log(node, c.began(), "fencing"))?;
    c.stays_down(8.0)?;
    c.cut_power(&[B])?;
    c.set(Property("stonith-enabled"), "true")?;
    c.await_alone(A)?;
    c.boot(B)
}

fn both_power_cut(c: &Cluster) -> Result<()> {
    let members = c.member_ids()?;
    c.ledger().burst(A, 2.0);
    pause(1.0);
    c.cut_power(&BOTH)?;
    BOTH.into_iter().try_for_each(|node| c.boot(node))?;
    c.heal()?;
    c.same_members(&members)
}

/// Leaves both nodes off, and `voter` with writes that it took alone.
fn cut_in_turn(c: &Cluster, voter: Node) -> Result<()> {
    c.fail_over(voter.peer())?;
    pause(1.0);
    c.cut_power(&[voter])
}

fn both_power_cut_in_turn(c: &Cluster) -> Result<()> {
    cut_in_turn(c, B)?;
    c.boot(A)?;
    pause(4.0);
    c.boot(B)?;
    c.heal()?;
    c.never_seeded(A, c.began())
}

fn sole_voter_returns_alone(c: &Cluster) -> Result<()> {
    cut_in_turn(c, A)?;
    c.boot(A)?;
    c.unblock_quorum(A)?;
    c.await_alone(A)?;
    c.rejoin(B)
}

/// Boots a node alone, and checks that it waits and says what to run.
fn waits_alone(c: &Cluster, node: Node) -> Result<()> {
    let since = now();
    c.may_fail(&[node]);
    c.boot(node)?;
    c.unblock_quorum(node)?;
    c.await_log(node, since, "podman-etcd seed")?;
    c.stays_down(10.0)?;
    c.launched(node, since, 0)
}

fn stale_node_returns_alone(c: &Cluster) -> Result<()> {
    cut_in_turn(c, B)?;
    waits_alone(c, A)?;
    c.boot(B)
}

fn voter_returns_alone(c: &Cluster) -> Result<()> {
    c.make_leader(A)?;
    c.ledger().burst(A, 2.0);
    pause(1.0);
    c.cut_power(&BOTH)?;
    waits_alone(c, B)?;
    c.order_new_cluster(B)?;
    c.await_alone(B)?;
    c.rejoin(A)
}

fn voter_lost_during_rejoin(c: &Cluster) -> Result<()> {
    c.may_fail(&[A]);
    c.stall_as_learner(A)?;
    c.cut_power(&[B])?;
    c.unblock_ports(A)?;
    c.await_fencing(B, c.began())?;
    c.stays_down(12.0)?;
    c.rejoin(B)?;
    c.never_seeded(A, c.began())
}

fn silent_learner_is_heard(c: &Cluster) -> Result<()> {
    c.may_fail(&[A]);
    c.stall_as_learner(A)?;
    c.cut_power(&[B])?;
    c.unblock_ports(A)?;
    // Restarted with no leader, etcd does not open its client port.
    c.signal_etcd(A, "KILL")?;
    c.await_fencing(B, c.began())?;
    let since = now();
    c.rejoin(B)?;
    ensure!(c.logged(A, since, "waits to hear this node")?, "the learner did not stand down");
    c.never_seeded(A, c.began())
}

fn learner_lost_during_rejoin(c: &Cluster) -> Result<()> {
    c.stall_as_learner(B)?;
    c.cut_power(&[B])?;
    c.await_fencing(B, c.began())?;
    c.await_alone(A)?;
    c.rejoin(B)?;
    c.launched(A, c.began(), 0)
}

fn voter_lost_after_rejoin(c: &Cluster) -> Result<()> {
    c.standby(B)?;
    c.ledger().burst(A, 6.0);
    c.unstandby(B)?;
    c.heal()?;
    moves::power_cut(c, A)
}
