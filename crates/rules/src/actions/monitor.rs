//! A monitor takes every step that is due, and stays with no wait but a seed's.

use std::time::Duration;

use super::{AT_ONCE, Next, RESERVE, Repeats, Turn};
use crate::decide::{Rule, Step, Until, all_is_well};

/// How long an instance that has made way gets for what it waits for, before its monitor may fail.
const PENDING: Duration = Duration::from_secs(45);
const SEED_PAUSE: Duration = Duration::from_millis(100);
const RETRY_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Monitor {
    repeats: Repeats,
    spent_before_bump: Duration,
}

/// Whether the next round must ask Pacemaker too. A look at this node alone cannot see what is left to do in the
/// cluster. The attributes come last, but for dropping an order.
pub fn must_ask_again(turn: Turn) -> bool {
    !matches!(turn.decision.step, Step::SetAttributes(_)) || turn.facts.is_ordered()
}

impl Monitor {
    /// What the monitor does after this round. `pending_for` is how long the instance has counted as started, if it has
    /// yet to launch etcd.
    pub fn after(&mut self, turn: Turn, pending_for: Option<Duration>) -> Next {
        let (stuck, step) = (self.repeats.is_stuck(turn), &turn.decision.step);
        let is_overdue = match pending_for {
            // OpenShift takes minutes to remove its static pod.
            Some(age) if turn.decision.rule == Rule::Handover => age >= PENDING && turn.is_overdue(),
            Some(age) => age >= PENDING || *step == Step::Wait(Until::Operator),
            None => turn.facts.here.quorumless_for >= PENDING && turn.is_overdue(),
        };
        let end = if is_overdue { Next::FailLate } else { Next::Succeed };
        if !matches!(step, Step::Bump(_)) {
            self.spent_before_bump = turn.spent;
        }
        match step {
            Step::Fail | Step::Yield => Next::Fail,
            // A restore begins afresh each time. One that a whole monitor cannot hold needs a start's timeout.
            Step::Bump(_) if turn.failed && turn.left < RESERVE && self.spent_before_bump < RESERVE => Next::Fail,
            _ if !must_ask_again(turn) && all_is_well(&turn.facts.here) => Next::Succeed,
            _ if turn.left < RESERVE => end,
            // Nothing that Pacemaker could have queued is more urgent than a seed, or than a dead etcd.
            Step::Wait(_) if turn.decision.rule == Rule::Seeding => Next::Again(SEED_PAUSE),
            Step::Restart | Step::Force | Step::Bump(_) if turn.failed => Next::Again(RETRY_PAUSE),
            Step::Restart | Step::Force => AT_ONCE,
            Step::Rest | Step::Wait(_) => end,
            _ if stuck => end,
            _ => AT_ONCE,
        }
    }
}
