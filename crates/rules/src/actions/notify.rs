//! A notification cannot fail. It stays only for what is about to happen, as a monitor finishes whatever it leaves.

use std::time::Duration;

use super::{AT_ONCE, Next, Repeats, Turn};
use crate::decide::{Rule, Step, Until};
use crate::state::facts::Occasion;
use crate::state::log::Role;

/// How long a notification stays, from its first round or from a launch. Pacemaker's next action waits as long.
const PATIENCE: Duration = Duration::from_secs(4);
const PAUSE: Duration = Duration::from_millis(50);
/// A round needs about this long to find anything out.
pub const LAST_ROUND: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Notify {
    repeats: Repeats,
    launched_at: Duration,
}

impl Notify {
    pub fn after(&mut self, turn: Turn) -> Next {
        let (step, is_patient) = (&turn.decision.step, turn.spent < self.launched_at + PATIENCE);
        match step {
            // One that fails for want of etcdutl is followed by another step.
            Step::Bump(_) if !self.repeats.goes_round(step) => AT_ONCE,
            _ if self.repeats.is_stuck(turn) => Next::Succeed,
            Step::Wait(until) if turn.decision.rule == Rule::Seeding || (is_patient && ends_soon(turn, *until)) => {
                Next::Again(PAUSE)
            }
            Step::Rest | Step::Wait(_) | Step::Fail | Step::Yield => Next::Succeed,
            Step::Launch => {
                self.launched_at = turn.spent;
                AT_ONCE
            }
            _ => AT_ONCE,
        }
    }
}

fn ends_soon(turn: Turn, until: Until) -> bool {
    let (here, rule) = (&turn.facts.here, turn.decision.rule);
    let is_early = (rule, until) == (Rule::AwaitWitness, Until::Soon);
    match (turn.facts.occasion, until) {
        // The CIB can lag behind the notification.
        (Occasion::PeerStopped, _) => {
            matches!(rule, Rule::AwaitFencing | Rule::NoQuorum | Rule::ClusterUnknown) || is_early
        }
        (Occasion::PeerStopping, _) => is_early,
        // No monitor runs before the last post-start has returned.
        (Occasion::Notify, Until::Soon) => here.data.role() != Some(Role::Learner),
        (Occasion::Notify, Until::Later) => rule == Rule::Learner && here.etcd.serving().is_some() && !here.promotable,
        _ => false,
    }
}
