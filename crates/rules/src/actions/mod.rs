//! When each action ends, and how. All of them run the same rounds, and differ in how long they stay with a wait.

pub mod monitor;
pub mod notify;
pub mod probe;
pub mod promote;
pub mod start;
pub mod stop;
#[cfg(test)]
mod tests;

use std::time::Duration;

use crate::decide::{Decision, Step};
use crate::state::etcd::Etcd;
use crate::state::facts::Facts;

/// A round that is over.
#[derive(Clone, Copy)]
pub struct Turn<'a> {
    pub facts: &'a Facts,
    pub decision: &'a Decision,
    /// The step could not be carried out.
    pub failed: bool,
    /// The time since the action's first round. `left` is the time until its deadline.
    pub spent: Duration,
    pub left: Duration,
    /// How long etcd has not worked here, across the stops that followed a failed wait.
    pub waited: Duration,
}

/// OpenShift calls any started instance healthy, so one that has only waited for this long must fail.
const LONGEST_WAIT: Duration = Duration::from_secs(300);

impl Turn<'_> {
    /// An instance with a permit goes on waiting: a failure would cost it the right to take over.
    fn is_overdue(self) -> bool {
        let is_waiting = matches!(self.decision.step, Step::Wait(_)) && !self.facts.here.is_seeding();
        self.waited >= LONGEST_WAIT && is_waiting && !self.facts.here.holds_permit() && !self.makes_progress()
    }

    /// Whether etcd is on its way up. A large database takes as long as it takes, and a stop would only make it begin
    /// again.
    fn makes_progress(self) -> bool {
        let Facts { here, peer, .. } = self.facts;
        let loading = here.etcd == Etcd::Silent && !here.hung;
        let launched = !self.failed && matches!(self.decision.step, Step::Launch | Step::Force);
        launched || loading || (here.etcd == Etcd::Waiting && peer.etcd.serving().is_some())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// The action takes another round, after this pause.
    Again(Duration),
    Succeed,
    /// The action succeeds though it still waits, so as not to hold Pacemaker up.
    MakeWay,
    Fail,
    /// A monitor fails for a start whose etcd has not come to work.
    FailLate,
}

const AT_ONCE: Next = Next::Again(Duration::ZERO);
/// The time that a monitor or a promotion keeps for the rest of its work.
const RESERVE: Duration = Duration::from_secs(3);

/// Notices a step that fails, or does not change what it should.
#[derive(Default)]
struct Repeats {
    last: Option<Step>,
    count: u32,
}

impl Repeats {
    const MOST: u32 = 3;

    fn is_stuck(&mut self, turn: Turn) -> bool {
        turn.failed || self.goes_round(&turn.decision.step)
    }

    fn goes_round(&mut self, step: &Step) -> bool {
        self.count = if self.last.as_ref() == Some(step) { self.count + 1 } else { 0 };
        self.last = Some(step.clone());
        self.count >= Repeats::MOST && !matches!(step, Step::Wait(_))
    }
}
