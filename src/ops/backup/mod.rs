//! `backup`: takes a snapshot, proves it, prunes older ones and sends it off-site.

pub mod archive;
pub mod delete;
pub mod keygen;
pub mod proof;
pub mod verify;

use jiff::Timestamp;
use rules::ops::backup::steps::{Step, next, skipped};
use rules::ops::backup::{Term, Turn, turn};
use rules::ops::next::Next;
use rules::ops::{Lines, Plan, Refusal, refuse};
use rules::state::advice::{Advice, word};
use rules::state::etcd::Status;

use super::members::cured;
use super::{Earlier, JournalOf, Operation, Proposal, Run};
use super::{History, Scope};
use crate::config::backup::{Remote, Settings};
use crate::deadline::secs;
use crate::engine::agent::Agent;
use crate::engine::archive::site;
use crate::engine::backup::{self, WorkDir, off_site, relocate, take, tidy};
use crate::engine::failure::Failure;
use crate::engine::observe;
use crate::error::Error;
use crate::files::name_of;
use crate::format::{local_time, size};
use crate::log;
use crate::sys::store::backups::Label;

/// A description must stay small enough to be read.
const LONGEST_REASON: usize = 1000;

pub struct Backup {
    /// A remote beside that of the settings.
    to: Option<Remote>,
    keep_until: Option<Timestamp>,
    is_scheduled: bool,
    /// The member's status when the plan was made.
    status: Option<Status>,
    /// The backup in words, or why there is none.
    taken: Result<String, Refusal>,
    work_dir: Option<WorkDir>,
}

impl Backup {
    pub fn new(to: Option<Remote>, keep_until: Option<Timestamp>, is_scheduled: bool) -> Backup {
        Backup { to, keep_until, is_scheduled, status: None, taken: Ok(String::new()), work_dir: None }
    }

    fn read(&self, run: &mut Run) -> Result<(Agent, Settings, Label), Error> {
        let agent = run.agent()?;
        let mut settings = backup::settings(&agent)?;
        settings.to.extend(self.to.clone());
        settings.to.dedup();
        let reason = run.options.reason.as_ref().map(|reason| reason.chars().take(LONGEST_REASON).collect());
        Ok((agent, settings, Label { scheduled: Some(self.is_scheduled), reason, keep_until: self.keep_until }))
    }
}

impl Operation for Backup {
    type Goal = Vec<Step>;
    type Step = Step;
    const NAME: &str = "backup";

    fn scope(&self) -> Scope {
        Scope::Backups
    }

    fn question(&self) -> Option<String> {
        None
    }

    fn plan(&mut self, run: &mut Run, _: Option<&Earlier<Self>>) -> Result<Proposal<Vec<Step>>, Error> {
        let (agent, settings, label) = self.read(run)?;
        let former = settings.former.as_ref().filter(|former| former.exists());
        let moves =
            former.map(|it| ("Moves", format!("the backups in {} to {}", it.display(), settings.folder.display())));
        let (mut steps, mut plan) = (Vec::from_iter(former.map(|_| Step::Move)), Plan::from(moves));
        let etcd = observe::etcd::ask(&agent, &agent.node, secs(3));
        match turn(&agent.node.name, &etcd) {
            Ok(Turn::Take(status)) => {
                plan.extend(describe(&agent, &settings, status, &label, run.options.dry_run)?);
                steps.extend([Step::Take].into_iter().chain((!settings.to.is_empty()).then_some(Step::Send)));
                steps.extend((self.is_scheduled && proof::is_in_use(&agent, &settings)).then_some(Step::Prove));
                self.status = Some(status.clone());
            }
            Ok(Turn::Skip(refusal)) if steps.is_empty() && self.is_scheduled => {
                return Ok(Proposal::Nothing(skipped(&refusal)));
            }
            Ok(Turn::Skip(refusal)) | Err(refusal) if steps.is_empty() => return Err(refusal.into()),
            Ok(Turn::Skip(refusal)) => self.taken = Err(refusal),
            Err(refusal) => (self.taken, self.is_scheduled) = (Err(refusal), false),
        }
        Ok(Proposal::Begin(plan, steps))
    }

    fn next(&mut self, _: &mut Run, journal: &JournalOf<Self>) -> Result<Next<Step>, Error> {
        Ok(next(journal, &self.taken, self.is_scheduled))
    }

    fn act(&mut self, run: &mut Run, _: &Vec<Step>, step: &Step) -> Result<(), Error> {
        let (agent, settings, label) = self.read(run)?;
        match (step, &self.status, &mut self.work_dir) {
            (Step::Take, Some(status), _) => {
                let outcome = take_and_prune(&agent, &settings, status, label, run);
                let (work_dir, taken) = outcome.map_err(|failure| explained(&agent, &settings, failure))?;
                (self.work_dir, self.taken) = (Some(work_dir), Ok(taken));
                Ok(())
            }
            (Step::Send, _, Some(work_dir)) => send(&agent, &settings, work_dir, run).inspect_err(|_| {
                self.taken.iter().for_each(|taken| run.say(&format!("Took and proved {taken}.")));
            }),
            (Step::Prove, _, Some(work_dir)) => proof::after_backup(run, &settings, work_dir).map_err(|error| {
                Error::Unfinished(format!("the backup is taken, but {}", error.why()), error.advice().cloned())
            }),
            _ => Ok(relocate::run(&agent, &settings, run)?),
        }
    }

    fn history(&self) -> History {
        if self.is_scheduled { History::Failures } else { History::Changes }
    }
}

/// Every remote is tried, whatever has become of the others.
fn send(agent: &Agent, settings: &Settings, work_dir: &WorkDir, run: &mut Run) -> Result<(), Error> {
    let sent = Vec::from_iter(settings.to.iter().map(|to| (to, off_site::send(agent, settings, work_dir, to, run))));
    for (to, outcome) in sent {
        let count = outcome.map_err(|error| {
            let why = format!("the backup is on this node, and the next one for {to} tries again: {error}");
            let again = Advice::run(format!("podman-etcd backup --scheduled --to {}", word(to)));
            Error::Unfinished(why, Some(again.after("Mend the remote, with `rclone config` if need be. Then:")))
        })?;
        run.say(&format!("Sent {count} to {to}."));
    }
    let Some(recipient) = &settings.recipient else { return Ok(()) };
    let Some(files) = site::gather(run.known()?.payload_for(&agent.node.name))? else { return Ok(()) };
    for to in &settings.to {
        if site::send(&files, recipient, to, agent.deadline)? {
            run.say(&format!("Sent the site's files to {to}."));
        }
    }
    Ok(())
}

/// A backup as a step of another command. It stays on this node, and until it is deleted unless it `is_pruned`.
pub fn take_one(run: &mut Run, reason: &str, is_pruned: bool) -> Result<(), Error> {
    run.hold_backups()?;
    let agent = run.agent()?;
    let (settings, etcd) = (backup::settings(&agent)?, observe::etcd::ask(&agent, &agent.node, secs(3)));
    let status = match turn(&agent.node.name, &etcd)? {
        Turn::Take(status) => status,
        Turn::Skip(refusal) => return Err(refusal.into()),
    };
    relocate::run(&agent, &settings, run)?;
    let label = Label { scheduled: Some(is_pruned), reason: Some(reason.into()), keep_until: None };
    let (_, taken) =
        take_and_prune(&agent, &settings, status, label, run).map_err(|it| explained(&agent, &settings, it))?;
    run.say(&format!("Took and proved {taken}."));
    Ok(())
}

fn describe(agent: &Agent, settings: &Settings, status: &Status, label: &Label, is_dry: bool) -> Result<Lines, Error> {
    let (own, folder) = (backup::own(agent, settings)?, &settings.folder);
    let disk = folder.ancestors().find(|path| path.exists()).unwrap_or(folder);
    let doomed = tidy::in_the_way(&own, disk, take::room(agent, settings, disk, status.size));
    // A real run looks at the room again once the backups have moved.
    let doomed = match doomed {
        Err(full) if is_dry => return refuse(full.to_string(), explained(agent, settings, full).advice().cloned()),
        doomed => doomed.unwrap_or_default(),
    };
    let (revision, retention) = (status.revision, settings.retention);
    let mut plan = vec![
        ("Takes", format!("a snapshot of {} at revision {revision}, into {}", size(status.size), folder.display())),
        ("Keeps", format!("it {}", term(label.scheduled, label.keep_until))),
        (
            "Prunes",
            format!(
                "the timer's backups, but for the last {} and one a day for {} days",
                retention.last, retention.daily
            ),
        ),
    ];
    plan.extend(doomed.iter().map(|it| ("Deletes", format!("{}, for room", name_of(&it.path)))));
    plan.extend(settings.to.iter().map(|to| ("Sends", format!("to {to}"))));
    Ok(plan)
}

fn take_and_prune(
    agent: &Agent,
    settings: &Settings,
    status: &Status,
    label: Label,
    run: &mut Run,
) -> Result<(WorkDir, String), Failure> {
    let mut work_dir = WorkDir::for_backup(agent, settings)?;
    let room = take::room(agent, settings, &settings.folder, status.size);
    for early in tidy::in_the_way(&backup::own(agent, settings)?, &settings.folder, room)? {
        log::warn(format_args!("deleting {} before its time, for room", early.path.display()));
        tidy::delete(settings, early)?;
    }
    work_dir.reserve = room.reserve;
    let taken = take::take(agent, settings, &work_dir, (status, label), run)?;
    work_dir.reserve = 0;
    proof::catch_up(agent, settings);
    for old in tidy::expired(settings, &backup::own(agent, settings)?) {
        tidy::delete(settings, old).unwrap_or_else(log::warn);
    }
    let (about, path) = (&taken.about, taken.path.display());
    Ok((work_dir, format!("{path}: {}, {}", contents(about.revision, about.keys), size(about.size_bytes))))
}

/// How long a backup stays, in words.
pub fn term(scheduled: Option<bool>, keep_until: Option<Timestamp>) -> String {
    let label = Label { scheduled, reason: None, keep_until };
    match keep_until {
        Some(end) => format!("until {}", local_time(end)),
        None if label.term() == Term::Rotating => "until pruned".into(),
        None => "until deleted".into(),
    }
}

/// The agent makes no room at the price of a backup that somebody took, so that is the operator's to decide.
fn explained(agent: &Agent, settings: &Settings, failure: Failure) -> Error {
    let is_in_the_way = |it: &crate::sys::store::backups::Backup| {
        it.is_here() && it.about.label.term() != Term::Rotating && it.path.starts_with(&settings.folder)
    };
    let older = || backup::own(agent, settings).ok()?.into_iter().skip(1).rfind(is_in_the_way);
    match matches!(failure, Failure::DiskFull { .. }).then(older).flatten() {
        Some(oldest) => {
            let delete = Advice::run(format!("podman-etcd backup delete {}", word(oldest.path.display())));
            Error::Unfinished(
                failure.to_string(),
                Some(delete.after("Make room on that disk. Or else, this deletes the oldest kept backup for good:")),
            )
        }
        None => cured(agent, failure),
    }
}

pub fn contents(revision: u64, keys: Option<u64>) -> String {
    format!("revision {revision}{}", keys.map(|keys| format!(", {keys} keys")).unwrap_or_default())
}
