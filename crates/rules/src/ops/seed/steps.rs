//! The steps of `seed`: a peer that is lost is switched off, the wait for quorum is ended, and the order is given.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::health::{Await, NodeState, Pair};
use crate::ops::Refusal;
use crate::ops::next::{self, Journal, Next, Wait};
use crate::state::advice::Advice;

/// How long etcd may be slow to answer after an order that is gone, or Pacemaker to act on a fencing.
const SETTLES: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Goal {
    /// The peer, if it has to be switched off first.
    pub fences: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Fence(String),
    /// Tells Pacemaker that the node is off, on the operator's word.
    Confirm(String),
    EndWaitForQuorum,
    Order,
}

impl next::Step for Step {
    fn stage(&self) -> (u64, String) {
        match self {
            Step::Fence(peer) => (2, format!("switching {peer} off")),
            Step::Confirm(peer) => (4, format!("confirming that {peer} is off")),
            Step::EndWaitForQuorum => (6, "ending the wait for quorum".into()),
            Step::Order => (8, "giving the order".into()),
        }
    }
}

pub struct Sight<'a> {
    pub pair: &'a Pair,
    /// Why the device has not switched the peer off in this run.
    pub fencing_failure: Option<&'a str>,
    /// The operator has given `--peer-is-off`.
    pub is_vouched_for: bool,
}

/// Whether this node's agent has the order, or is carrying it out.
pub fn is_under_way(pair: &Pair) -> bool {
    pair.facts.is_ordered() || pair.facts.here.is_seeding()
}

pub fn next(journal: &Journal<Goal, Step>, sight: &Sight) -> Next<Step> {
    let (pair, name) = (sight.pair, &sight.pair.here.name);
    if pair.facts.here.is_seeding() {
        return Next::wait(50, "starting etcd as the only voter");
    }
    if pair.here.etcd.serving().is_some() {
        return Next::done(format!("{name} serves. Its peer rejoins by itself when it starts."));
    }
    if let Some(step) = journal.goal.fences.as_ref().and_then(|peer| without_peer(journal, sight, peer)) {
        return step;
    }
    if pair.facts.is_ordered() {
        return Next::wait(10, "waiting for the agent to carry out the order");
    }
    if journal.has_done(&Step::Order) {
        let dropped = Next::fail("the agent dropped the order", Advice::see("podman-etcd history"));
        return journal.wait_up_to(SETTLES, Wait::new(90, "waiting for etcd to serve"), dropped);
    }
    // A survivor needs no order once its peer is fenced, and its watchers are then spared a raised revision.
    if journal.goal.fences.is_some() && pair.facts.here.holds_permit() {
        return journal.wait_up_to(SETTLES, Wait::new(8, "the agent takes over"), Next::Do(Step::Order));
    }
    Next::Do(Step::Order)
}

/// `None` once the peer is off and Pacemaker runs actions here.
fn without_peer(journal: &Journal<Goal, Step>, sight: &Sight, peer: &str) -> Option<Next<Step>> {
    let (fence, confirm) = (Step::Fence(peer.into()), Step::Confirm(peer.into()));
    if !journal.has_just_done(&fence) {
        return Some(Next::Do(fence));
    }
    if let (Some(failure), false) = (sight.fencing_failure, journal.has_just_done(&confirm)) {
        let risk = "a node that still runs makes a second cluster";
        let hint = format!("Mend the device, or switch {peer} off by hand and confirm that it is off, as {risk}:");
        let again = Advice::run("podman-etcd seed --peer-is-off").after(hint);
        let otherwise = Refusal { why: format!("{peer} could not be fenced: {failure}"), next: Some(again) };
        let question = format!("{}. Switch it off by hand, as {risk}. Is {peer} off?", otherwise.why);
        return Some(if sight.is_vouched_for {
            Next::Do(confirm)
        } else {
            Next::Vouch { question, otherwise, step: confirm }
        });
    }
    let place = &sight.pair.here.place;
    match (place.state, &place.problem) {
        (NodeState::Waiting(Await::Quorum, _), _) if !journal.has_just_done(&Step::EndWaitForQuorum) => {
            Some(Next::Do(Step::EndWaitForQuorum))
        }
        (_, Some(problem)) => {
            let stop = Next::stop(&problem.why, problem.cure.clone());
            Some(journal.wait_up_to(2 * SETTLES, Wait::new(7, &problem.why), stop))
        }
        (_, None) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::testing::*;

    fn steps(fencing_failure: Option<&str>, is_vouched_for: bool) -> Vec<Next<Step>> {
        let (mut pair, mut seen) = (alone_after_blackout(), Vec::new());
        hinder(&mut pair.here, NodeState::Waiting(Await::Quorum, Activity::Stopped), "pcs quorum unblock");
        let mut journal = Journal::new(Goal { fences: Some("b".into()) });
        while let Next::Do(step) = next(&journal, &Sight { pair: &pair, fencing_failure, is_vouched_for }) {
            if step == Step::EndWaitForQuorum {
                pair = alone_after_blackout();
            }
            journal.done.push(step.clone());
            seen.push(Next::Do(step));
        }
        seen.push(next(&journal, &Sight { pair: &pair, fencing_failure, is_vouched_for }));
        seen
    }

    #[test]
    fn the_device_is_always_asked_first_and_a_word_only_when_it_fails() {
        let (fence, confirm) = (|| Step::Fence("b".into()), Step::Confirm("b".into()));
        assert_eq!(steps(None, true)[..3], [fence(), Step::EndWaitForQuorum, Step::Order].map(Next::Do));
        assert!(matches!(steps(Some("no answer"), false)[..], [Next::Do(Step::Fence(_)), Next::Vouch { .. }]));
        assert_eq!(steps(Some("no answer"), true)[..3], [fence(), confirm, Step::EndWaitForQuorum].map(Next::Do));
    }
}
