//! One round of observe, decide and act, and its traces in the log and the history.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::deadline::secs;
use crate::engine::agent::Agent;
use crate::engine::failure::Failure;
use crate::engine::{act, cure, observe};
use crate::files::failed_to;
use crate::log;
use crate::sys::etcd::snapshot;
use crate::sys::host::uptime;
use crate::sys::pacemaker::fencing::Moments;
use crate::sys::store::history::{self, Event, Timeline};
use rules::actions::Turn;
use rules::decide::{Decision, Rule, Step, Until, Write, all_is_well, decide, way_out};
use rules::effects;
use rules::memory::Since;
use rules::state::advice::Problem;
use rules::state::alarm::Kind;
use rules::state::data::Ground;
use rules::state::etcd::Etcd;
use rules::state::facts::{Bundle, Facts, Here, Occasion};

const REPEAT_WAIT: Duration = secs(30);
const REPEAT_WARNING: Duration = secs(300);
/// A step that has not failed again within this time is no longer tried. The longest pause between two tries is 40 s.
const FAILED_STEP_LASTS: Duration = secs(60);

pub struct Round {
    pub facts: Facts,
    pub decision: Decision,
    pub result: Result<(), Problem>,
}

impl Round {
    /// This round, as the rules for an action that began its rounds at `began` take it.
    pub fn turn(&self, agent: &Agent, began: Instant) -> Turn<'_> {
        let (facts, decision, failed) = (&self.facts, &self.decision, self.result.is_err());
        let waited = agent.memo.age(Since::Waiting).unwrap_or_default();
        Turn { facts, decision, failed, spent: began.elapsed(), left: agent.deadline.left(), waited }
    }

    /// What went wrong or is awaited, and the command to run next.
    pub fn problem(&self) -> String {
        match &self.result {
            Err(Problem { why, cure }) => format!("[{}] {why}; run: {}", self.decision.rule, cure.line()),
            Ok(()) => self.decision.to_string(),
        }
    }
}

/// Takes a monitor's round, or gives `None` if all is well here and there is no need to ask further.
pub fn glance_or_round(agent: &mut Agent, must_ask: bool) -> Result<Option<Round>, Failure> {
    agent.exclusively(|agent| {
        let here = observe::here(agent, Occasion::Monitor);
        if must_ask || !all_is_well(&here) || agent.memo.failing.is_some() {
            let facts = observe::beyond(agent, here, Occasion::Monitor);
            return Some(take_step(agent, facts));
        }
        note_service(agent, &here);
        warn(agent, &here);
        None
    })
}

pub fn round(agent: &mut Agent, occasion: Occasion) -> Result<Round, Failure> {
    agent.exclusively(|agent| {
        let began = Instant::now();
        let facts = observe::facts(agent, occasion);
        log::debug(format_args!("observed in {} ms", began.elapsed().as_millis()));
        take_step(agent, facts)
    })
}

fn take_step(agent: &mut Agent, facts: Facts) -> Round {
    note_service(agent, &facts.here);
    warn(agent, &facts.here);
    let decision = with_own_cure(agent, &facts, decide(&facts));
    let is_retry = agent.memo.failing.as_ref().is_some_and(|(rule, ..)| *rule == key(&decision));
    // A sweep that finds the witness as it was is no news.
    let is_quiet = !witness_has_news(&facts, &decision.step);
    if !is_retry && !is_quiet {
        announce(agent, &decision);
    }
    let began = Instant::now();
    if decision.step == Step::Yield {
        agent.memo.failure = Some(decision.to_string());
    }
    let result = act::carry_out(agent, &effects::of(&decision.step, &facts)).map_err(|why| cure::of(agent, &why));
    let round = Round { facts, decision, result };
    match &round.result {
        Ok(()) if is_retry => announce(agent, &round.decision),
        Ok(()) => {}
        Err(failed_step) => note_failed_step(agent, &round, failed_step),
    }
    if round.result.is_ok() && !is_quiet {
        conclude(agent, &round.decision, began.elapsed());
        note_progress(agent, &round, is_retry);
    }
    if round.facts.peer_is_online() || round.facts.peer_active().is_some() {
        act::signals::show_notes(agent);
    }
    round
}

fn witness_has_news(facts: &Facts, step: &Step) -> bool {
    match (step, facts.here.stance()) {
        (Step::Witness(new, write), Some(old)) => {
            let is_lost = old.reaches && !new.reaches;
            // A store that takes no writes is tried again in every sweep.
            let is_retry = facts.here.witness.as_ref().is_some_and(|it| it.write_fault.is_some());
            (matches!(write, Some(Write::Record { .. })) && !is_retry) || old.relies != new.relies || is_lost
        }
        _ => true,
    }
}

/// Gives a wait over certificates the cure that fits. The rules know only that a handshake with this node's etcd fails.
/// The file to blame has a cure of its own.
fn with_own_cure(agent: &Agent, facts: &Facts, decision: Decision) -> Decision {
    let distrusts_own_etcd = decision.rule == Rule::Certificates && matches!(facts.here.etcd, Etcd::Untrusted(_));
    match distrusts_own_etcd.then(|| observe::culprit(agent)).flatten() {
        Some(error) => decision.advising(cure::certificate(&error).cure),
        None if decision.waits_for_role => decision.advising(cure::grant_root(agent)),
        None if decision.rule == Rule::Certificates && facts.here.start_problem.is_none() => {
            decision.advising(cure::distrust(agent))
        }
        None => decision,
    }
}

/// A key that tells one step from another, whatever its details.
fn key(decision: &Decision) -> String {
    format!("{} {:?}", decision.rule, std::mem::discriminant(&decision.step))
}

fn note_failed_step(agent: &mut Agent, round: &Round, failed_step: &Problem) {
    let (memo, key, now) = (&mut agent.memo, key(&round.decision), uptime());
    let is_news = memo.notes.failed_step.as_ref().is_none_or(|known| known.cure != failed_step.cure);
    let logged = memo.failing.take().filter(|(last, at, _)| *last == key && now - *at < REPEAT_WAIT && !is_news);
    if logged.is_none() {
        log::warn(round.problem());
    }
    memo.failing = Some((key, logged.map_or(now, |(_, at, _)| at), now));
    memo.notes.failed_step = Some(failed_step.clone());
}

fn note_progress(agent: &mut Agent, Round { facts, decision, .. }: &Round, was_retry: bool) {
    let is_over = agent.memo.failing.as_ref().is_some_and(|(.., at)| uptime() - *at >= FAILED_STEP_LASTS);
    if was_retry || is_over || decision.step == Step::Rest {
        (agent.memo.failing, agent.memo.notes.failed_step) = (None, None);
    }
    if decision.rule == Rule::Unfit && decision.step == Step::Yield {
        let words = act::container::last_words(agent);
        words.iter().for_each(|words| log::warn(format_args!("[{}] etcd's last words: {words}", decision.rule)));
        // No data is given up for a fault of the host that is plain to see.
        let cure = host_fault(agent).map_or_else(|| way_out(facts), |fault| cure::of(agent, &fault).cure);
        let why = format!("etcd keeps ending: {}", words.as_ref().unwrap_or(&decision.reason));
        agent.memo.notes.failed_step = Some(cure.cures(why));
        agent.memo.failing = Some((String::new(), uptime(), uptime()));
    }
    // A report and the attributes come before a wait, and do not end it.
    if !matches!(decision.step, Step::Publish(_) | Step::SetAttributes(_) | Step::Witness(..)) {
        agent.memo.notes.set_waiting(decision.problem());
    }
}

fn host_fault(agent: &Agent) -> Option<Failure> {
    let folder = &agent.params.data_dir;
    let writable = tempfile::tempfile_in(folder).map_err(failed_to("write in", folder));
    act::data::check_room(agent, 0).and_then(|()| Ok(writable?)).err()
}

fn announce(agent: &mut Agent, decision: &Decision) {
    let memo = &mut agent.memo;
    match decision.step {
        Step::Publish(_) | Step::SetAttributes(_) | Step::Settle => {
            log::debug(format_args!("{decision}: {:?}", decision.step))
        }
        Step::Rest if memo.said.take().is_some() => log::info(decision),
        Step::Rest => {}
        Step::Wait(until) => {
            if memo.said.as_deref() != Some(decision.rule.name()) || memo.is_due(Since::Said, REPEAT_WAIT) {
                memo.said = Some(decision.rule.name().into());
                memo.mark(Since::Said);
                let expected = matches!(until, Until::Soon | Until::Later | Until::Planned);
                if expected { log::info(decision) } else { log::warn(decision) }
            }
        }
        Step::Halt => log::info(format_args!("[{}] halting etcd, to look again before a seed", decision.rule)),
        _ if decision.rule == Rule::Revision => log::warn(decision),
        Step::Rebuild | Step::Dispute(_) => log::warn(decision),
        Step::Fail | Step::Yield | Step::StandDown | Step::Restart | Step::RecordSeed(_) => log::warn(decision),
        _ => log::info(decision),
    }
}

fn conclude(agent: &mut Agent, decision: &Decision, mut took: Duration) {
    match decision.step {
        Step::Rest => {
            agent.memo.state.since.clear(Since::SeedBegan);
            return;
        }
        Step::Wait(_) => {
            // The launch had not seen etcd serve after all.
            return agent.memo.takeover.iter_mut().for_each(|it| it.serving = Timestamp::default());
        }
        Step::Fail | Step::Publish(_) | Step::SetAttributes(_) | Step::Settle => return,
        Step::RecordSeed(ground) => {
            let last_write = snapshot::last_write(&agent.params.data_dir)
                .filter(|_| matches!(ground, Ground::Survivor | Ground::Witness));
            agent.memo.takeover = last_write.map(|last_write| Timeline { last_write, ..Timeline::default() });
            agent.store.count(|it| if ground == Ground::Ordered { it.orders.add() } else { it.takeovers.add() });
        }
        Step::Rebuild => agent.store.count(|it| it.orders.add()),
        Step::Force => agent.memo.takeover.iter_mut().for_each(|it| it.serving = Timestamp::now()),
        Step::FinishSeed => took = agent.memo.age(Since::SeedBegan).unwrap_or(took),
        _ => {}
    }
    log::info(format_args!("[{}] took {} ms", decision.rule, took.as_millis()));
    if !matches!(decision.step, Step::Halt | Step::Force | Step::Prove(_) | Step::Adopt | Step::EndReplay(_))
        || decision.rule == Rule::Revision
    {
        let timeline = if decision.step == Step::FinishSeed { timeline(agent) } else { None };
        remember(agent, decision.rule, &decision.reason, took, timeline);
    }
}

fn note_service(agent: &mut Agent, here: &Here) {
    if here.etcd.serving().is_some() && !here.is_seeding() {
        agent.memo.served_at = Some(Timestamp::now());
    }
}

fn timeline(agent: &mut Agent) -> Option<Timeline> {
    let Timeline { last_write, serving, .. } = agent.memo.takeover.take()?;
    let serving = if serving > last_write { serving } else { Timestamp::now() };
    let outage = serving.duration_since(agent.memo.served_at.map_or(last_write, |seen| seen.max(last_write)));
    agent.store.count(|it| it.last_outage_ms = outage.as_millis().try_into().ok());
    let moments =
        Moments::of(&agent.peer.as_ref()?.name, last_write, agent.deadline).inspect_err(|why| log::debug(why));
    let Moments { lost, asked, confirmed } = moments.unwrap_or_default();
    Some(Timeline { last_write, node_lost: lost, fencing_asked: asked, fencing_confirmed: confirmed, serving })
}

pub fn remember(agent: &mut Agent, rule: Rule, reason: &str, took: Duration, timeline: Option<Timeline>) {
    let ordered = matches!(rule, Rule::Ordered | Rule::OrderDropped | Rule::Rejoin);
    let note = if ordered { agent.memo.note.take() } else { None };
    let event = Event { note, timeline, ..Event::now(&agent.node.name, rule.name(), reason, took) };
    history::append(&agent.store, &event).unwrap_or_else(log::debug);
}

/// Logs what needs an operator's eye, though no rule acts on it.
fn warn(agent: &mut Agent, here: &Here) {
    let alarms = [(Kind::Corrupt, Rule::Corrupt, "CORRUPT"), (Kind::NoSpace, Rule::NoSpace, "NOSPACE")];
    let alarm = alarms.into_iter().find(|(kind, ..)| here.etcd.status().is_some_and(|status| status.has_alarm(*kind)));
    let warning = match &here.bundle {
        Bundle::Unusable(why) => Some(format!("[certificates] not reloading: {why}; see: podman-etcd doctor")),
        _ => alarm.map(|(_, rule, name)| format!("[{rule}] etcd has raised its {name} alarm; see: podman-etcd status")),
    };
    let memo = &mut agent.memo;
    let is_due = memo.warned != warning || memo.is_due(Since::Warned, REPEAT_WARNING);
    if let Some(text) = warning.as_ref().filter(|_| is_due) {
        log::warn(text);
        memo.mark(Since::Warned);
    }
    memo.warned = warning;
}
