//! A start follows the rules until etcd works, and paces itself while it cannot succeed.

use std::time::Duration;

use super::{Next, Repeats, Turn, stop};
use crate::decide::{Step, Until};
use crate::effects::{self, Effect, Note};
use crate::state::data::Record;
use crate::state::fact::Fact;
use crate::state::facts::Facts;

/// The least time between two failed starts.
pub const PACE: Duration = Duration::from_secs(15);
/// How long a start waits for a repair before it fails, which puts the reason into Pacemaker's status.
pub const REPAIR: Duration = Duration::from_secs(60);
/// A round needs about this long to find anything out.
const LAST_ROUND: Duration = Duration::from_secs(2);
/// Most waits end within this, and are worth a close look.
const EARLY: Duration = Duration::from_secs(5);
const EARLY_PAUSE: Duration = Duration::from_millis(200);
const PAUSE: Duration = Duration::from_secs(1);
const MOST_FAILED_STEPS: u32 = 3;

/// The effects that come before a start's first round. Only the first list must succeed.
pub fn opening(etcd_runs: bool, record: &Fact<Record>, own_claim: bool) -> [Vec<Effect>; 3] {
    let notes = [Note::Starting].into_iter().chain((!etcd_runs).then_some(Note::StoodDown));
    [
        [Effect::DropPermit].into_iter().chain(notes.map(Effect::Remember)).collect(),
        if etcd_runs { Vec::new() } else { stop::unforcing(record) },
        if own_claim { effects::dropping_order(true) } else { Vec::new() },
    ]
}

#[derive(Default)]
pub struct Start {
    repeats: Repeats,
    failed_steps: u32,
}

impl Start {
    /// What the start does after this round. `is_in_the_way` costs a query, and so is asked only where it matters.
    pub fn after(&mut self, turn: Turn, last_failed: Option<Duration>, is_in_the_way: impl FnOnce() -> bool) -> Next {
        let (stuck, is_paced) = (self.repeats.is_stuck(turn), last_failed.is_none_or(|ago| ago >= PACE));
        let pause = match turn.decision.step {
            Step::Rest | Step::Wait(Until::Later) => return Next::Succeed,
            // The next monitor tries the upkeep again.
            _ if stuck && works(turn.facts) => return Next::Succeed,
            Step::Wait(until) => {
                let may_fail = until == Until::Operator || (until == Until::Repair && turn.spent >= REPAIR);
                if may_fail && is_paced {
                    return Next::Fail;
                }
                // A failure lets Pacemaker go on just as well, and does not show the instance as started.
                if !may_fail && (is_paced || !turn.is_overdue()) && is_in_the_way() {
                    return if turn.is_overdue() { Next::Fail } else { Next::MakeWay };
                }
                if turn.spent < EARLY { EARLY_PAUSE } else { PAUSE }
            }
            _ if stuck || matches!(turn.decision.step, Step::Fail | Step::Yield) => {
                self.failed_steps += 1;
                if self.failed_steps >= MOST_FAILED_STEPS && is_paced {
                    return Next::Fail;
                }
                PAUSE * self.failed_steps.min(MOST_FAILED_STEPS)
            }
            _ => Duration::ZERO,
        };
        match turn.left < LAST_ROUND + pause && (!pause.is_zero() || turn.left.is_zero()) {
            true if works(turn.facts) || turn.makes_progress() => Next::Succeed,
            true => Next::Fail,
            false => Next::Again(pause),
        }
    }
}

fn works(facts: &Facts) -> bool {
    facts.here.etcd.status().is_some_and(|status| status.serving || status.learner)
}
