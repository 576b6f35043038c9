//! What an operation does next, given its goal, the steps that it has done and a fresh look.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Refusal;
use crate::health::{Health, Pair, Verdict};
use crate::state::advice::Advice;

/// Longer than a sweep takes to bring the peer's notes up to date.
const ADVICE_STANDS: Duration = Duration::from_secs(45);

/// One step of an operation. The command can be killed in any step, so each is safe to repeat.
pub trait Step: Clone + PartialEq {
    /// How far the operation has come, in percent, and what the step does.
    fn stage(&self) -> (u64, String);

    /// Whether the step only tries something. Until another has begun, a failure leaves everything as it was.
    fn is_check(&self) -> bool {
        false
    }
}

#[derive(Debug, PartialEq)]
pub enum Next<S> {
    Do(S),
    /// The step takes the operator's word, which `--yes` does not give.
    Vouch {
        question: String,
        otherwise: Refusal,
        step: S,
    },
    Wait(Wait),
    Done(String, Option<Advice>),
    /// The plan that was shown is done, and the job stays on record for the rest, which the advice names.
    Pause(String, Advice),
    /// The job cannot go on now, and stays on record.
    Stop(Refusal),
    /// The job has failed for good, and nothing of it is left to finish.
    Fail(Refusal),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Wait {
    pub percent: u64,
    pub what: String,
    /// The way out, if the wait turns out not to end by itself.
    pub cure: Option<Advice>,
}

/// How far an operation has come. It is on record for both nodes, but for what only one run can know.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(bound(deserialize = "G: Deserialize<'de>, S: Deserialize<'de>"))]
pub struct Journal<G, S> {
    /// What the plan has fixed, such as the order of the nodes.
    pub goal: G,
    pub done: Vec<S>,
    /// The step that was under way when the record was last written. It may have taken effect.
    pub begun: Option<S>,
    /// How many of `done` are from earlier runs.
    #[serde(skip)]
    pub inherited: usize,
    #[serde(skip)]
    pub is_resumed: bool,
    /// The last wait, and how long it has stood.
    #[serde(skip)]
    pub waiting: Option<(Wait, Duration)>,
}

impl Wait {
    pub fn new(percent: u64, what: impl Into<String>) -> Wait {
        Wait { percent, what: what.into(), cure: None }
    }

    /// A wait with a cure stays the same while that does, however its cause is worded.
    pub fn is_like(&self, other: &Wait) -> bool {
        self.cure == other.cure && (self.cure.is_some() || self.what == other.what)
    }
}

impl<S> Next<S> {
    pub fn wait(percent: u64, what: impl Into<String>) -> Next<S> {
        Next::Wait(Wait::new(percent, what))
    }

    pub fn done(summary: impl Into<String>) -> Next<S> {
        Next::Done(summary.into(), None)
    }

    pub fn stop(why: impl Into<String>, next: impl Into<Option<Advice>>) -> Next<S> {
        Next::Stop(Refusal { why: why.into(), next: next.into() })
    }

    pub fn fail(why: impl Into<String>, next: impl Into<Option<Advice>>) -> Next<S> {
        Next::Fail(Refusal { why: why.into(), next: next.into() })
    }
}

impl<G, S: Step> Journal<G, S> {
    pub fn new(goal: G) -> Journal<G, S> {
        Journal { goal, done: Vec::new(), begun: None, inherited: 0, is_resumed: false, waiting: None }
    }

    /// The journal of a run that goes on from this record.
    pub fn resumed(self) -> Journal<G, S> {
        Journal { inherited: self.done.len(), is_resumed: true, ..self }
    }

    pub fn has_done(&self, step: &S) -> bool {
        self.done.contains(step)
    }

    /// Whether this very run has done the step. An earlier run's check proves nothing now.
    pub fn has_just_done(&self, step: &S) -> bool {
        self.done.iter().skip(self.inherited).any(|it| it == step)
    }

    pub fn may_have_done(&self, step: &S) -> bool {
        self.has_done(step) || self.begun.as_ref() == Some(step)
    }

    /// The first of these steps that is still to do.
    pub fn first_due(&self, steps: impl IntoIterator<Item = S>) -> Option<Next<S>> {
        let is_done = |step: &S| if step.is_check() { self.has_just_done(step) } else { self.has_done(step) };
        steps.into_iter().find(|step| !is_done(step)).map(Next::Do)
    }

    /// Waits, and turns to `then` once the same wait has stood for `limit`.
    pub fn wait_up_to(&self, limit: Duration, wait: Wait, then: Next<S>) -> Next<S> {
        match &self.waiting {
            Some((last, stood)) if last.is_like(&wait) && *stood >= limit => then,
            _ => Next::Wait(wait),
        }
    }

    /// `None` once the pair is redundant. A `Next` line that stands ends the wait.
    pub fn until_redundant(&self, pair: &Pair) -> Option<Next<S>> {
        let Verdict { health, summary, next, .. } = Verdict::of(pair);
        if health == Health::Redundant || (pair.peer.is_none() && pair.here.etcd.serving().is_some()) {
            return None;
        }
        let wait = Wait { percent: if pair.has_two_voters() { 95 } else { 0 }, what: summary.clone(), cure: next };
        Some(match wait.cure.clone() {
            Some(cure) => self.wait_up_to(ADVICE_STANDS, wait, Next::stop(summary, cure)),
            None => Next::Wait(wait),
        })
    }
}

/// The step of an operation that has no other. It has braces, as JSON would store a bare name like no step at all.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Only {}

impl Step for Only {
    fn stage(&self) -> (u64, String) {
        (0, String::new())
    }
}
