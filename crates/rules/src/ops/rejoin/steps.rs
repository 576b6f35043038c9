//! The steps of `rejoin`. Where writes are given up, the peer is ordered to go on alone, which raises the revision.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::orders_peer;
use crate::health::{NodeState, Pair, are_two_voters};
use crate::ops::next::{self, Journal, Next, Wait};
use crate::state::advice::Advice;
use crate::state::etcd::{Etcd, Who};
use crate::state::log::Identity;

/// More than the advised timeouts of two stops.
const STOPPING: Duration = Duration::from_secs(200);
/// Longer than the pause when this node hands over leadership and leaves.
const PEER_LOST: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Goal {
    pub node: String,
    pub course: Course,
    /// The member whose data is given up.
    pub former: Option<Identity>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Course {
    /// No write is given up, so this node only sets its data aside.
    Renounce,
    OrderPeer,
    /// An order beside an etcd that serves would be dropped, so both instances are stopped for it.
    StopAndOrderPeer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// Tells this node's agent to give its data up. That lapses with the command.
    Renounce,
    Disable,
    /// Sets `force_new_cluster` on the peer.
    OrderPeer,
    Enable,
}

impl next::Step for Step {
    fn stage(&self) -> (u64, String) {
        let (percent, what) = match self {
            Step::Renounce => (4, "asking the agent to rejoin"),
            Step::Disable => (2, "stopping etcd"),
            Step::OrderPeer => (4, "ordering the peer to become the only voter"),
            Step::Enable => (5, "starting etcd"),
        };
        (percent, what.into())
    }
}

/// What the command sees on the node that rejoins.
pub struct Sight {
    pub here: Etcd,
    pub peer: Etcd,
    /// Pacemaker runs no instance on either node.
    pub is_stopped: bool,
    /// This node's agent has yet to carry `Renounce` out.
    pub is_renounced: bool,
    /// How many bytes of the peer's snapshot have arrived.
    pub copied: u64,
}

impl Goal {
    pub fn of(pair: &Pair) -> Goal {
        let course = match (orders_peer(pair), pair.serving()) {
            (false, _) => Course::Renounce,
            (true, None) => Course::OrderPeer,
            (true, Some(_)) => Course::StopAndOrderPeer,
        };
        Goal { node: pair.here.name.clone(), course, former: pair.facts.here.identity() }
    }
}

/// Whether a run that was cut short has left something to finish. If its order has lapsed unused, the pair is as it
/// was, and must pass every check again.
pub fn has_taken_hold(journal: &Journal<Goal, Step>, pair: &Pair, is_recent: bool) -> bool {
    let is_given_up = pair.facts.here.identity() != journal.goal.former;
    let is_paused = journal.may_have_done(&Step::Disable) && pair.here.place.state == NodeState::Disabled;
    // The order is still to give, which is right only while the pair stands as that run has left it.
    if journal.goal.course == Course::StopAndOrderPeer && !journal.has_done(&Step::OrderPeer) {
        return is_recent && is_paused && !is_given_up;
    }
    let is_ordered = pair.facts.peer_is_ordered() || (journal.may_have_done(&Step::OrderPeer) && !orders_peer(pair));
    is_given_up || (journal.goal.course != Course::Renounce && (is_paused || is_ordered))
}

pub fn next(journal: &Journal<Goal, Step>, sight: &Sight) -> Next<Step> {
    let Goal { node, course, former } = &journal.goal;
    let steps: &[Step] = match course {
        Course::Renounce => &[Step::Renounce],
        Course::OrderPeer => &[Step::OrderPeer],
        Course::StopAndOrderPeer => &[Step::Disable, Step::OrderPeer, Step::Enable],
    };
    // A run that goes on from a killed one has found that order standing or spent, unless both members are stopped for it.
    let is_given = journal.is_resumed && (*course != Course::StopAndOrderPeer || journal.has_done(&Step::OrderPeer));
    match journal.first_due(steps.iter().copied().filter(|step| !is_given || *step == Step::Enable)) {
        Some(Next::Do(Step::OrderPeer)) if *course == Course::StopAndOrderPeer && !sight.is_stopped => {
            return journal.wait_up_to(STOPPING, Wait::new(2, "stopping etcd"), Next::Do(Step::OrderPeer));
        }
        Some(step) => return step,
        None => {}
    }
    if sight.is_renounced && sight.peer.serving().is_none() {
        // This node's data may have become the only good copy.
        let lost = Next::fail("the peer has stopped serving", Advice::status());
        return journal.wait_up_to(PEER_LOST, Wait::new(5, "waiting for the peer to serve"), lost);
    }
    if sight.is_renounced {
        return Next::wait(5, "waiting for the agent to begin the rejoin");
    }
    if sight.here.status().is_some_and(|status| Some(status.identity) == *former) {
        return Next::fail("this node has kept its data", Advice::status());
    }
    if are_two_voters(&sight.here, &sight.peer) {
        return Next::done(format!("{node} has rejoined: both members vote."));
    }
    let (percent, what) = progress(sight);
    Next::wait(percent, what)
}

fn progress(Sight { here, peer, copied, .. }: &Sight) -> (u64, &'static str) {
    let share = |part: u64, whole: u64, points: u64| part.min(whole).saturating_mul(points) / whole.max(1);
    let Some(voter) = peer.serving() else { return (10, "waiting for the peer to serve") };
    match (voter.member(Who::Me), here.status()) {
        (Some(entry), _) if !entry.learner => (98, "promoted to voter"),
        (_, Some(learner)) => (80 + share(learner.applied, voter.index, 15), "catching up as a learner"),
        (_, None) => (10 + share(*copied, voter.size, 70), "copying the peer's data"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::testing::*;

    fn beside_server() -> Sight {
        Sight { here: Etcd::Waiting, peer: serving(2, &[2]), is_stopped: false, is_renounced: false, copied: 1 << 19 }
    }

    #[test]
    fn a_peer_that_serves_gets_its_order_only_once_both_have_stopped() {
        let mut pair = diverged();
        peer_serves(&mut pair, serving(2, &[2]));
        let mut journal = Journal::new(Goal::of(&pair));
        assert_eq!(next(&journal, &beside_server()), Next::Do(Step::Disable));
        journal.done.push(Step::Disable);
        assert!(matches!(next(&journal, &beside_server()), Next::Wait(_)));
        assert_eq!(next(&journal, &Sight { is_stopped: true, ..beside_server() }), Next::Do(Step::OrderPeer));
    }

    #[test]
    fn an_order_that_was_never_given_is_not_given_to_a_pair_that_has_moved_on() {
        let mut pair = diverged();
        peer_serves(&mut pair, serving(2, &[2]));
        let mut journal = Journal::new(Goal::of(&pair));
        journal.done.push(Step::Disable);
        assert!(!has_taken_hold(&journal, &pair, true));
        pair.here.place.state = NodeState::Disabled;
        assert!(has_taken_hold(&journal, &pair, true) && !has_taken_hold(&journal, &pair, false));
        journal.goal.former = None;
        assert!(!has_taken_hold(&journal, &pair, true));
    }

    #[test]
    fn progress_follows_the_bytes_copied() {
        assert_eq!(progress(&beside_server()), (45, "copying the peer's data"));
    }
}
