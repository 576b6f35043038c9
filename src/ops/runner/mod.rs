//! The one runner. It observes, plans, asks, takes the lock, observes again, and asks again if the plan has changed.
//! `steps` then carries the plan out.

mod run;
mod steps;

use std::time::{Duration, Instant};

use jiff::Timestamp;
use rules::ops::next::Journal;
use rules::ops::{Plan, refuse};
use rules::state::advice::Advice;
use serde::de::IgnoredAny;

use super::lock::{self, Lock};
use super::peer::Reach;
use super::{Earlier, History, JournalOf, Operation, Proposal, Scope};
use crate::deadline::Deadline;
use crate::digest::digest;
use crate::error::Error;
use crate::format::second;
use crate::pair::instance::{PATIENCE, SLOW_NODE, Target};
use crate::pair::operations::command_line;
use crate::sys::pacemaker::key::{Key, SetKey};
use crate::sys::pacemaker::operations::{Claims, Record, record_key};
pub use run::{Cluster, Run};
use steps::{Driver, Recorder};

const DAY: i64 = 86_400;

pub struct Options {
    pub dry_run: bool,
    pub yes: bool,
    /// Drop the record of a run that was cut short, and do nothing else.
    pub abandon: bool,
    /// The run is only there to finish the one that was begun at this time, for an operator on the other node.
    pub finishes: Option<i64>,
    pub reason: Option<String>,
    pub timeout: Duration,
    pub target: Target,
    pub reach: Reach,
}

/// The operator's terminal, or whatever stands in for it.
pub trait Console {
    fn plan(&mut self, plan: &Plan);
    /// Whether the answer is yes. `None` if there is nobody to ask.
    fn ask(&mut self, question: &str) -> Option<bool>;
    /// Shows the stage of the whole job, whose share never goes back.
    fn stage(&mut self, percent: u64, stage: &str);
    /// Shows how far one piece of long work has come.
    fn measure(&mut self, percent: u64, stage: &str);
    fn tick(&mut self);
    fn note(&mut self, text: &str);
    fn advise(&mut self, advice: &Advice);
}

pub struct Report {
    pub plan: Plan,
    pub changed: bool,
    pub outcome: Result<Ending, Error>,
}

pub enum Ending {
    DryRun,
    /// What has been done, or why there was nothing to do, and what the operator may want next.
    Done(String, Option<Advice>),
}

/// A plan, and what was read to make it.
struct Observed<O: Operation> {
    plan: Plan,
    proposal: Proposal<O::Goal>,
    record: Option<Record<JournalOf<O>>>,
    /// The key of the record, if Pacemaker answers.
    key: Option<Key>,
}

pub fn run<O: Operation>(mut operation: O, options: &Options, console: &mut dyn Console) -> Report {
    let mut run = match Run::new(options, console) {
        Ok(run) => run,
        Err(error) => return Report { plan: Plan::default(), changed: false, outcome: Err(error) },
    };
    run.takes_a_guess = O::TAKES_A_GUESS;
    let outcome = if options.abandon { abandon::<O>(&mut run) } else { carry_out(&mut operation, &mut run) };
    let event = match (operation.history(), &outcome) {
        _ if options.dry_run => None,
        (History::Changes, Ok(Ending::Done(summary, _))) if run.changed => Some(summary.clone()),
        (History::Changes, Err(error)) if run.changed => Some(format!("failed: {error}")),
        (History::Failures, Err(error)) => Some(format!("failed: {error}")),
        _ => None,
    };
    event.iter().for_each(|event| run.record(O::NAME, event));
    // The operation's work directories go while the locks that guard them are still held.
    drop(operation);
    Report { plan: run.plan.clone(), changed: run.changed, outcome }
}

/// Lends a run to a command that changes nothing, but works for long enough to show progress and to be interrupted.
pub fn read<T>(
    options: &Options,
    console: &mut dyn Console,
    work: impl FnOnce(&mut Run) -> Result<T, Error>,
) -> Result<T, Error> {
    let outcome = work(&mut Run::new(options, console)?);
    console.measure(0, "");
    outcome
}

/// Runs an operation as one step of another, whose plan, lock and record cover it.
pub(super) fn within<O: Operation>(run: &mut Run, mut operation: O) -> Result<(), Error> {
    run.forget();
    let Proposal::Begin(_, goal) = operation.plan(run, None)? else { return Ok(()) };
    Driver::new(&mut operation, Journal::new(goal), None).drive(run).map(drop)
}

fn carry_out<O: Operation>(operation: &mut O, run: &mut Run) -> Result<Ending, Error> {
    if operation.scope() != Scope::Files {
        crate::pair::instance::must_be_root()?;
    }
    let began = Instant::now();
    let observed = loop {
        match agree(operation, run) {
            Ok(Ok(observed)) => break observed,
            Ok(Err(ending)) => return Ok(ending),
            Err(error) if began.elapsed() >= operation.patience() || run.interruption().is_some() => return Err(error),

            Err(error) => {
                release(run);
                run.show(0, &error.why());
                std::thread::sleep(run::LOOK_EVERY);
                run.forget();
            }
        }
    };
    run.renew();
    run.began = Instant::now();
    let Observed { proposal, record, key, .. } = observed;
    let key = key.filter(|_| matches!(operation.scope(), Scope::Pair | Scope::PairByFencing));
    let (journal, plan, began) = match (proposal, record) {
        (Proposal::Begin(plan, goal), record) => {
            (Journal::new(goal), digest(&plan.terms()), record.map(|_| Timestamp::now().as_second()))
        }
        (Proposal::Finish(_), Some(record)) => (record.journal.resumed(), record.plan, Some(record.began)),
        (Proposal::FinishThere, Some(record)) => return finish_there(run, &record),
        (Proposal::Nothing(summary), _) => {
            key.map_or(Ok(()), |key| key.set(None, Deadline::after(SLOW_NODE)))?;
            return Ok(Ending::Done(summary, None));
        }
        (Proposal::Finish(_) | Proposal::FinishThere, None) => return refuse("there is nothing to finish", None),
    };
    let words = words(operation, run);
    let recorder =
        key.map(|key| Ok::<_, Error>(Recorder::new(key, words, run.cluster()?.node, plan, began))).transpose()?;
    Driver::new(operation, journal, recorder).drive(run)
}

/// Returns with the lock held and a plan that the operator has agreed to, or else with the reason to end here.
fn agree<O: Operation>(operation: &mut O, run: &mut Run) -> Result<Result<Observed<O>, Ending>, Error> {
    loop {
        let may_collide = operation.scope() == Scope::Pair && !operation.may_be_a_part() && !run.options.dry_run;
        let cluster = if may_collide { run.cluster().ok() } else { None };
        let claims = cluster.map(|cluster| lock::must_be_free(run, &cluster.node)).transpose()?;
        // With no question there is no answer that could come late, so one look under the lock is enough.
        if operation.scope() == Scope::Backups && operation.question().is_none() && !run.options.dry_run {
            run.hold_backups()?;
        }
        let shown = observe(operation, run)?;
        if let (Proposal::Nothing(summary), true) = (&shown.proposal, shown.plan.is_empty()) {
            return Ok(Err(Ending::Done(summary.clone(), None)));
        }
        let question = operation.question();
        if question.is_some() || run.options.dry_run {
            run.console.plan(&shown.plan);
        }
        if run.options.dry_run {
            return Ok(Err(Ending::DryRun));
        }
        question.iter().try_for_each(|question| ask(run, question))?;
        if run.backups_lock.is_some() || operation.scope() == Scope::Files {
            return Ok(Ok(shown));
        }
        run.renew();
        run.forget();
        // The node that finishes takes the lock itself.
        if !matches!(shown.proposal, Proposal::FinishThere) {
            take_lock(operation, run)?;
        }
        run.forget();
        let now = observe(operation, run)?;
        let was_used = |earlier: &Claims| run.lock.as_ref().is_some_and(|lock| lock.found.was_held_since(earlier));
        let why = match &now.proposal {
            _ if question.is_none() => return Ok(Ok(now)),
            Proposal::Nothing(summary) if now.plan.is_empty() => return Ok(Err(Ending::Done(summary.clone(), None))),
            _ if !now.plan.is_same_as(&shown.plan) => "the plan has changed since it was shown",
            _ if claims.as_ref().is_some_and(was_used) => "another command has run since the plan was shown",
            _ => return Ok(Ok(now)),
        };
        release(run);
        // The same earlier command is finished, only no longer by its own node.
        let moves_here = matches!((&shown.proposal, &now.proposal), (Proposal::FinishThere, Proposal::Finish(_)));
        if run.options.yes && !moves_here {
            run.console.plan(&now.plan);
            return refuse(why, None);
        }
        run.say(&format!("Nothing has been done, as {why}."));
    }
}

fn observe<O: Operation>(operation: &mut O, run: &mut Run) -> Result<Observed<O>, Error> {
    let cluster = if matches!(operation.scope(), Scope::Files | Scope::Backups) { None } else { run.cluster().ok() };
    let key = cluster.as_ref().map(|cluster| record_key(&cluster.resource, O::NAME));
    let record = cluster.as_ref().zip(key.as_ref()).map(|(cluster, key)| cluster.cib.record::<JournalOf<O>>(key));
    let record = record.transpose().map(Option::flatten).or_else(|why| {
        let again = Advice::run(format!("podman-etcd {command} --abandon", command = O::NAME));
        let again = again.after("Finish it with the release that began it, or else drop the record:");
        refuse::<_, Error>(format!("the record of an unfinished {} {why}", O::NAME), again)
    })?;
    let words = words(operation, run);
    let earlier = record.as_ref().map(|record| Earlier::<O> {
        journal: record.journal.clone(),
        node: record.node.clone(),
        is_here: cluster.as_ref().is_some_and(|cluster| cluster.node == record.node),
        has_same_arguments: without_resource(&record.words) == without_resource(&words),
        is_recent: (Timestamp::now().as_second() - record.began).abs() < DAY,
    });
    let proposal = operation.plan(run, earlier.as_ref())?;
    if let Some(began) = run.options.finishes {
        let asked = record.as_ref().filter(|record| record.began == began).zip(earlier.as_ref());
        must_be_agreed(&proposal, asked)?;
    }
    let has_same_arguments = earlier.is_some_and(|it| it.has_same_arguments);
    let (label, own) = match &proposal {
        Proposal::Begin(plan, _) => (Some(if has_same_arguments { "Follows" } else { "Drops" }), plan.clone()),
        Proposal::Finish(plan) => (Some("Finishes"), plan.clone()),
        Proposal::FinishThere => (Some("Finishes"), Plan::from([("Runs", "the rest on that node, over ssh".into())])),
        Proposal::Nothing(_) => (has_same_arguments.then_some("Finishes"), Plan::default()),
    };
    let mut plan = Plan::from(label.zip(record.as_ref().map(describe)));
    plan.append(own);
    if let (Proposal::FinishThere, Some(record)) = (&proposal, &record)
        && let Err(why) = &run.peer(&record.node)?.route
    {
        let there = Advice::run(command_line(&record.words)).on(&record.node);
        return refuse(
            format!("only {} can finish what it has begun, and ssh does not reach it: {why}", record.node),
            there,
        );
    }
    run.plan = plan.clone();
    Ok(Observed { plan, proposal, record, key })
}

/// The operator on the other node has not seen this plan, and has agreed only to the end of the run that is on record.
fn must_be_agreed<O: Operation>(
    proposal: &Proposal<O::Goal>,
    asked: Option<(&Record<JournalOf<O>>, &Earlier<O>)>,
) -> Result<(), Error> {
    let Some((record, earlier)) = asked else { return refuse("the unfinished run is no longer on record", None) };
    let is_agreed = match proposal {
        Proposal::Finish(_) | Proposal::Nothing(_) => true,
        Proposal::Begin(plan, _) => {
            earlier.is_recent && (!O::IS_ABOUT_ITS_NODE || digest(&plan.terms()) == record.plan)
        }
        Proposal::FinishThere => false,
    };
    let why = "the unfinished run would have to begin anew, and its plan no longer holds; \
               run it on that node to see the new one, or drop its record with --abandon";
    if is_agreed { Ok(()) } else { refuse(why, None) }
}

fn describe<J>(record: &Record<J>) -> String {
    let began = second(record.began);
    format!("`{}`, begun at {began} and cut short on {}", command_line(&record.words), record.node)
}

fn words<O: Operation>(operation: &O, run: &Run) -> Vec<String> {
    let resource = run.options.target.resource.iter().map(|id| format!("--resource={id}"));
    O::NAME.split(' ').map(String::from).chain(operation.arguments()).chain(resource).collect()
}

impl Run<'_> {
    /// The advice to run this operation with the same arguments.
    pub fn again<O: Operation>(&self, operation: &O) -> Advice {
        Advice::run(command_line(&words(operation, self)))
    }
}

fn without_resource(words: &[String]) -> Vec<&String> {
    words.iter().filter(|word| !word.starts_with("--resource=")).collect()
}

fn ask(run: &mut Run, question: &str) -> Result<(), Error> {
    if let Some(why) = run.interruption() {
        return refuse(why, None);
    }
    match if run.options.yes { Some(true) } else { run.unguarded(|run| run.console.ask(question)) } {
        Some(true) => Ok(()),
        Some(false) => refuse("not confirmed", None),
        None => refuse("there is no terminal to ask on; to go ahead, add --yes", None),
    }
}

fn take_lock<O: Operation>(operation: &O, run: &mut Run) -> Result<(), Error> {
    match operation.scope() {
        scope @ (Scope::Pair | Scope::PairByFencing) => {
            let cluster = run.cluster()?;
            run.lock = Some(Lock::take(run, &cluster, O::NAME, scope == Scope::PairByFencing)?);
        }
        Scope::Node => run.node_lock = Some(lock::take_here(run)?),
        Scope::Backups => run.hold_backups()?,
        Scope::Files => {}
    }
    Ok(())
}

fn release(run: &mut Run) {
    (run.lock, run.node_lock, run.backups_lock) = (None, None, None);
}

fn finish_there<J>(run: &mut Run, record: &Record<J>) -> Result<Ending, Error> {
    let (peer, options) = (run.peer(&record.node)?, run.options);
    let mut words = record.words.clone();
    words.extend([
        "--yes".into(),
        format!("--finishes={}", record.began),
        format!("--timeout={}", options.timeout.as_secs()),
    ]);
    words.extend(options.reason.iter().map(|reason| format!("--reason={reason}")));
    run.show(10, &format!("finishing on {}", peer.node));
    let outcome = run.beside(|deadline| peer.command(&words, Deadline::after(deadline.left() + 15 * PATIENCE)));
    run.changed = !matches!(outcome, Err(Error::Refused(_)));
    run.say(&outcome?);
    Ok(Ending::Done(format!("Finished on {}.", peer.node), None))
}

fn abandon<O: Operation>(run: &mut Run) -> Result<Ending, Error> {
    crate::pair::instance::must_be_root()?;
    let cluster = run.cluster()?;
    let key = record_key(&cluster.resource, O::NAME);
    let record = match cluster.cib.record::<IgnoredAny>(&key) {
        Ok(None) => return Ok(Ending::Done(format!("No {} is unfinished.", O::NAME), None)),
        Ok(Some(record)) => describe(&record),
        Err(why) => format!("a record that {why}"),
    };
    let claims = lock::must_be_free(run, &cluster.node)?;
    run.plan = Plan::from([("Drops", record), ("Leaves", "the pair as it is now".into())]);
    run.console.plan(&run.plan);
    if run.options.dry_run {
        return Ok(Ending::DryRun);
    }
    ask(run, "Give it up?")?;
    let lock = Lock::take(run, &cluster, O::NAME, false)?;
    if lock.found.was_held_since(&claims) {
        return refuse("another command has run since the plan was shown", None);
    }
    key.set(None, Deadline::after(SLOW_NODE))?;
    run.changed = true;
    Ok(Ending::Done(format!("The unfinished {} is given up.", O::NAME), Some(Advice::status())))
}
