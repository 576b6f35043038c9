//! Whether one order of all requests explains every answer. porcupine searches for it; this is the model of a key.

use super::Span;
use porcupine_rs::{CheckResult, Model, Operation, check_operations_timeout};
use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(20);

/// No value is written twice.
pub type Value = u64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Request {
    Get,
    Put(Value),
    /// A put under a lease of its own.
    Lease(Value),
    /// Ends the lease that this value was put under.
    Revoke(Value),
    Swap {
        from: Option<Value>,
        to: Value,
    },
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    /// What the key held just before the request took effect.
    Found(Option<Value>),
    Done,
    /// The request may take effect at any later time, or never.
    Missing,
}

#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub key: usize,
    pub request: Request,
    pub answer: Answer,
    pub span: Span,
}

#[derive(Clone, Debug)]
enum Step {
    Call(Request, Answer),
    /// Writes were given up, so the next answer says what the key holds.
    Forget,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum State {
    Holds(Option<Value>),
    Forgotten,
}

#[derive(Clone)]
struct Key;

impl Model for Key {
    type State = State;
    type Op = Step;
    type Metadata = ();

    fn init() -> State {
        State::Holds(None)
    }

    fn step(state: &State, step: &Step) -> (bool, State) {
        let &Step::Call(request, answer) = step else { return (true, State::Forgotten) };
        let before = if let Answer::Found(value) = answer { State::Holds(value) } else { *state };
        let after = match request {
            Request::Put(value) | Request::Lease(value) => State::Holds(Some(value)),
            Request::Swap { from, to } if before == State::Holds(from) => State::Holds(Some(to)),
            Request::Revoke(value) if before == State::Holds(Some(value)) => State::Holds(None),
            Request::Delete => State::Holds(None),
            Request::Get | Request::Swap { .. } | Request::Revoke(_) => before,
        };
        (before == *state || *state == State::Forgotten, after)
    }
}

/// A line for each key whose history is not shown to be linearizable.
pub fn faults(calls: &[Call], written_off: &[Span]) -> Vec<String> {
    let keys: BTreeSet<_> = calls.iter().map(|call| call.key).collect();
    let fault = |key| match check_operations_timeout(&history(key, calls, written_off), PATIENCE) {
        CheckResult::Ok => None,
        CheckResult::Illegal => Some(format!("the history of key {key} is not linearizable")),
        CheckResult::Unknown => Some(format!("the history of key {key} could not be decided in time")),
    };
    keys.into_iter().filter_map(fault).collect()
}

fn history(key: usize, calls: &[Call], written_off: &[Span]) -> Vec<Operation<Key>> {
    let calls = || calls.iter().filter(|call| call.key == key);
    let found = |call: &Call| if let Answer::Found(value) = call.answer { value } else { None };
    let seen: HashSet<_> = calls().filter_map(found).collect();
    let steps = calls().filter_map(|call| {
        let answer = match written_off.iter().filter(|gone| gone.meets(call.span)).collect::<Vec<_>>()[..] {
            [] => call.answer,
            ref met if call.answer != Answer::Missing && met.iter().any(|gone| gone.covers(call.span)) => return None,
            // It may belong to either history.
            _ => Answer::Missing,
        };
        // Each request without an answer doubles the search, so those that can explain nothing are left out.
        let is_idle = match call.request {
            Request::Get => true,
            Request::Put(value) | Request::Swap { to: value, .. } => !seen.contains(&value),
            Request::Lease(_) | Request::Revoke(_) | Request::Delete => false,
        };
        match answer {
            Answer::Missing if is_idle => None,
            Answer::Missing => Some(timed(Step::Call(call.request, answer), call.span.from, f64::INFINITY)),
            _ => Some(timed(Step::Call(call.request, answer), call.span.from, call.span.until)),
        }
    });
    steps.chain(written_off.iter().map(|gone| timed(Step::Forget, gone.until, gone.until))).collect()
}

fn timed(op: Step, from: f64, until: f64) -> Operation<Key> {
    let [call_time, return_time] = [from, until].map(|seconds| (seconds * 1e6) as i64);
    Operation { client_id: None, call_time, return_time, op, metadata: None }
}

#[cfg(test)]
mod tests {
    use super::Answer::{Done, Found, Missing};
    use super::Request::{Delete, Get, Lease, Put, Revoke, Swap};
    use super::*;

    /// The nth request runs from second n to n and a half.
    fn in_turn(steps: &[(Request, Answer)]) -> Vec<Call> {
        let span = |n: usize| Span { from: n as f64, until: n as f64 + 0.5 };
        steps
            .iter()
            .enumerate()
            .map(|(n, &(request, answer))| Call { key: 0, request, answer, span: span(n) })
            .collect()
    }

    fn is_sound(steps: &[(Request, Answer)]) -> bool {
        faults(&in_turn(steps), &[]).is_empty()
    }

    #[test]
    fn a_stale_read_is_caught_unless_it_overlaps_the_write() {
        let mut calls = in_turn(&[(Put(1), Found(None)), (Put(2), Found(Some(1))), (Get, Found(Some(1)))]);
        assert_eq!(faults(&calls, &[]), ["the history of key 0 is not linearizable"]);
        calls[2].span.from = 1.2;
        assert!(faults(&calls, &[]).is_empty());
    }

    #[test]
    fn only_one_of_two_swaps_from_a_value_wins() {
        let swap = |to| Swap { from: None, to };
        assert!(is_sound(&[(swap(1), Found(None)), (swap(2), Found(Some(1))), (Get, Found(Some(1)))]));
        assert!(!is_sound(&[(swap(1), Found(None)), (swap(2), Found(None))]));
    }

    #[test]
    fn a_deleted_key_stays_away() {
        assert!(!is_sound(&[(Put(1), Found(None)), (Delete, Found(Some(1))), (Get, Found(Some(1)))]));
    }

    #[test]
    fn a_key_ends_with_its_own_lease_and_not_before() {
        let leased = (Lease(1), Found(None));
        assert!(is_sound(&[leased, (Revoke(1), Done), (Get, Found(None))]));
        assert!(!is_sound(&[leased, (Revoke(1), Done), (Get, Found(Some(1)))]));
        assert!(!is_sound(&[leased, (Get, Found(None))]));
        assert!(!is_sound(&[leased, (Put(2), Found(Some(1))), (Revoke(1), Done), (Get, Found(None))]));
    }

    #[test]
    fn a_write_without_an_answer_lands_late_or_never_but_is_not_undone() {
        let (lost, absent, there) = ((Put(1), Missing), (Get, Found(None)), (Get, Found(Some(1))));
        assert!(is_sound(&[lost, absent]) && is_sound(&[lost, absent, there]));
        assert!(!is_sound(&[lost, there, absent]));
    }

    #[test]
    fn a_write_off_excuses_one_step_back_and_no_later_one() {
        let back = [(Put(1), Found(None)), (Put(2), Found(Some(1))), (Get, Found(Some(1))), (Get, Found(Some(2)))];
        let gone = [Span { from: 0.9, until: 1.9 }];
        assert!(faults(&in_turn(&back[..3]), &gone).is_empty());
        assert!(!faults(&in_turn(&back), &gone).is_empty());
    }
}
