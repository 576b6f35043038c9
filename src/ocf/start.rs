//! `start`: follows the rules until etcd works, and paces a start that cannot succeed yet.

use std::time::{Duration, Instant};

use super::call::Call;
use super::exit::{Code, Exit};
use super::{stop, validate};
use crate::deadline::{Deadline, millis, secs};
use crate::engine::act;
use crate::engine::agent::Agent;
use crate::engine::drive;
use crate::engine::failure::Failure;
use crate::engine::observe;
use crate::sys::pacemaker::attributes;
use crate::sys::pacemaker::plan::Plan;
use crate::sys::pacemaker::version::{self, OLDEST};
use crate::{files, log};
use rules::actions::Next;
use rules::actions::start::{PACE, REPAIR, Start, opening};
use rules::memory::{Order, Since, Stage};
use rules::state::attributes::Attribute;
use rules::state::facts::{Facts, Occasion};

/// How long something must be queued before this start makes way. The peer's start may only be waiting for what it is
/// ordered after.
const QUEUED: Duration = secs(1);

pub fn start(call: &Call) -> Exit {
    let mut agent = match call.params() {
        Ok(params) => call.agent(params),
        Err(error) => return Code::WrongEverywhere.because(error),
    };
    let checked = validate::check_host(&agent);
    if let Ok(Some(refusal)) = checked {
        return refusal;
    }
    if let Some(found) = version::too_old(agent.deadline) {
        return Code::NotInstalled.because(format!("Pacemaker {found} is too old; install {OLDEST} or later"));
    }
    stop::log_lists(call);
    if let Some(ignored) = agent.params.ignored_by_etcd() {
        log::warn(format_args!("{ignored}; use the parameter settings_file"));
    }
    let whole = agent.deadline;
    agent.deadline = whole.keeping((call.timeout / 20).min(secs(2)));
    let followed = checked.and_then(|_| begin(&mut agent, call.is_rescue())).and_then(|()| follow_rules(&mut agent));
    let outcome = followed.unwrap_or_else(|error| {
        // The memo that paces other failures may be just what is broken.
        agent.deadline.sleep(PACE);
        Err(format!("{error}; see: podman-etcd doctor"))
    });
    agent.deadline = whole;
    finish(&mut agent, outcome.is_ok());
    outcome.map_or_else(|reason| Code::Error.because(reason), |()| Code::Success.into())
}

fn begin(agent: &mut Agent, rescue: bool) -> Result<(), Failure> {
    agent.revision_is_due = true;
    agent.exclusively(|agent| {
        let runs = observe::process(agent).known().is_some();
        let [vital, rest @ ..] = opening(runs, &agent.store.record().into(), agent.memo.state.own_claim);
        act::carry_out(agent, &vital)?;
        files::remove(&agent.store.last_running)?;
        rest.iter().for_each(|effects| act::carry_out(agent, effects).unwrap_or_else(log::warn));
        (agent.memo.failure, agent.memo.said, agent.memo.notes.image) = (None, None, agent.params.image.clone());
        if rescue {
            agent.memo.order(Order::Seed);
        }
        Ok(())
    })?
}

fn finish(agent: &mut Agent, started: bool) {
    let noted = agent.exclusively(|agent| {
        agent.memo.failure = None;
        match started {
            true => agent.memo.state.since.clear(Since::StartFailed),
            false => agent.memo.mark(Since::StartFailed),
        }
        // Pacemaker counts the instance as started from now, and the wait for a launch with it.
        if agent.memo.state.stage == Stage::Pending {
            agent.memo.mark(Since::Pending);
        }
    });
    noted.unwrap_or_else(log::warn);
    if agent.memo.controller.is_some() {
        let clear = (Attribute::RestartNoLeave, None);
        attributes::write(&agent.resource, &agent.node.name, &clear, agent.deadline).unwrap_or_else(log::warn);
    }
}

/// Takes the start's rounds. The inner error is the reason that the rules give.
fn follow_rules(agent: &mut Agent) -> Result<Result<(), String>, Failure> {
    let (mut waiting, mut start) = (Waiting::default(), Start::default());
    loop {
        let round = drive::round(agent, Occasion::Start)?;
        let (turn, last_failed) = (round.turn(agent, waiting.since), agent.memo.age(Since::StartFailed));
        match start.after(turn, last_failed, || waiting.is_in_the_way(agent, &round.facts)) {
            Next::Again(pause) => agent.deadline.sleep(pause),
            Next::Succeed => return Ok(Ok(())),
            Next::MakeWay => {
                log::info(
                    "the start returns success early, so that Pacemaker can go on; monitors finish starting etcd",
                );
                return Ok(Ok(()));
            }
            Next::Fail | Next::FailLate => return Ok(Err(round.problem())),
        }
    }
}

struct Waiting {
    since: Instant,
    next_look: Deadline,
    queued_since: Option<Instant>,
}

impl Default for Waiting {
    fn default() -> Waiting {
        Waiting { since: Instant::now(), next_look: Deadline::after(secs(1)), queued_since: None }
    }
}

impl Waiting {
    /// Whether this start holds up something that Pacemaker has queued. Pacemaker begins nothing new, not even fencing,
    /// until this start ends. What it has queued may be the very thing that this start waits for.
    fn is_in_the_way(&mut self, agent: &Agent, facts: &Facts) -> bool {
        if agent.memo.controller.is_none() || agent.memo.state.order.is_seed() || !self.next_look.has_passed() {
            return false;
        }
        // The monitor would call this running, and something that the checks below do not see may be waiting.
        if facts.here.launched && self.since.elapsed() >= REPAIR {
            return true;
        }
        let needs_peer = !(facts.here.launched && facts.peer.etcd.serving().is_some());
        let queued = (needs_peer && agent.peer_is_held_up)
            || Plan::query(agent.deadline).is_ok_and(|plan| plan.fences_or_stops(&agent.resource));
        self.next_look = Deadline::after(if queued { millis(300) } else { secs(2) });
        self.queued_since = queued.then(|| self.queued_since.unwrap_or_else(Instant::now));
        self.queued_since.is_some_and(|since| since.elapsed() >= QUEUED)
    }
}
