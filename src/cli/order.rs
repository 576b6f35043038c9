//! What the commands that change things share. They leave an order, and the agent's next action carries it out.

use std::time::{Duration, Instant};

use super::options::Consent;
use super::output::say;
use super::progress::Progress;
use crate::deadline::{Deadline, secs};
use crate::engine::agent::Agent;
use crate::engine::failure::Failure;
use crate::error::Error;
use crate::format::list;
use crate::pair::instance::{Instance, PATIENCE};
use crate::pair::look::Look;
use crate::sys::store::history::{self, Event};
use rules::health::{Health, Pair, Verdict};
use rules::ops::Plan;
use rules::state::advice::Advice;

/// Longer than any one step of a running action.
const TURN: Duration = secs(90);
/// Longer than a sweep takes to bring the peer's notes up to date.
const ADVICE_STANDS: Duration = secs(45);

pub fn look(instance: &Instance) -> Pair {
    Look::at(instance, Deadline::after(PATIENCE)).pair
}

/// Checks, shows the plan and asks. `None` for a dry run.
pub fn agree<E>(
    instance: &Instance,
    consent: &Consent,
    question: &str,
    check: impl Fn(&Pair) -> Result<Plan, E>,
) -> Result<Option<Pair>, Error>
where
    Error: From<E>,
{
    let mut pair = look(instance);
    say(list(check(&pair)?));
    if !consent.is_given(question)? {
        return Ok(None);
    }
    // The answer may have taken minutes.
    if !consent.yes {
        pair = look(instance);
        check(&pair)?;
    }
    Ok(Some(pair))
}

/// Runs `work` between two steps of whatever action is running.
pub fn in_turn<T>(instance: &Instance, work: impl FnOnce(&mut Agent) -> Result<T, Failure>) -> Result<T, Error> {
    Ok(instance.agent(Deadline::after(TURN)).exclusively(|agent| {
        agent.deadline = Deadline::after(TURN);
        work(agent)
    })??)
}

/// Adds what the agent's own rules would not to this node's history.
pub fn record(agent: &Agent, rule: &str, reason: String, took: Duration, consent: &Consent) {
    let event = Event { note: consent.note(), ..Event::now(&agent.node.name, rule, &reason, took) };
    history::append(&agent.store, &event).unwrap_or_else(crate::log::warn);
}

/// Waits for `REDUNDANT`. A `Next` line that stands ends the wait.
pub fn await_redundancy(instance: &Instance, progress: &mut Progress) -> Result<(), Error> {
    let mut advised = (None, Instant::now());
    let outcome = progress.wait(|progress| {
        let pair = look(&instance.afresh().ok()?);
        let Verdict { health, summary, next } = Verdict::of(&pair);
        progress.show(if pair.has_two_voters() { 95 } else { 0 }, &summary);
        if next != advised.0 {
            advised = (next.clone(), Instant::now());
        }
        let is_single = pair.peer.is_none() && pair.here.etcd.serving().is_some();
        let stands = next.is_some() && advised.1.elapsed() >= ADVICE_STANDS;
        (health == Health::Redundant || is_single).then_some(Ok(())).or(stands.then_some(Err((summary, next))))
    });
    match outcome {
        Ok(ended) => ended.map_err(|(why, next)| Error::Unfinished(why, next)),
        Err(why) => unfinished(format!("{why} before the pair was redundant"), "podman-etcd status"),
    }
}

/// The rule that the agent last said it waits on.
pub fn awaited(agent: &Agent) -> String {
    agent.memo.said.as_ref().map(|rule| format!(", which waits on [{rule}]")).unwrap_or_default()
}

/// `command` shows how things stand.
pub fn unfinished<T>(why: String, command: &str) -> Result<T, Error> {
    Err(Error::Unfinished(why, Some(Advice::see(command))))
}
