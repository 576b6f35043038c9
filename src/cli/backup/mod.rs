//! `backup`: takes a snapshot, proves it, prunes older ones and sends it off-site.

mod delete;
mod list;
mod verify;

use std::time::Instant;

use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use rules::ops::backup::{Term, Turn, turn};
use rules::ops::{Plan, refuse};
use rules::state::advice::{Advice, word};
use rules::state::etcd::Status;

use super::options::{Consent, RemoteArgument, Target};
use super::order;
use super::output::say;
use super::progress::{Patience, Progress};
use crate::config::backup::{Remote, Settings};
use crate::deadline::{Deadline, secs};
use crate::engine::agent::Agent;
use crate::engine::backup::{self, WorkDir, off_site, relocate, take, tidy};
use crate::engine::failure::Failure;
use crate::engine::{cure, observe};
use crate::error::{Error, Outcome};
use crate::files::name_of;
use crate::format::{local_time, size};
use crate::log;
use crate::pair::instance::{Instance, PATIENCE};
use crate::sys::store::backups::Label;

const EXAMPLES: &str = "\
/etc/podman-etcd/backup.yaml sets the folder, the remote and how many of the timer's are kept. One that you take
stays until `backup delete`, or for as long as --keep says.

Examples:
  podman-etcd backup --reason 'before the upgrade'
  podman-etcd backup --keep 30d
  podman-etcd backup --to s3:bucket/site-12
  systemctl enable --now podman-etcd-backup.timer";

/// A description must stay small enough to be read.
const LONGEST_REASON: usize = 1000;

/// Take a snapshot, and prove it by a trial restore
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, args_conflicts_with_subcommands = true)]
pub struct Backup {
    #[command(subcommand)]
    command: Option<Command>,
    /// Also send it to this rclone remote, with the older ones that it lacks
    #[arg(long, value_name = "REMOTE:PATH", value_parser = RemoteArgument)]
    to: Option<Remote>,
    /// Delete it after this long, such as 12h, 30d or 6mo
    #[arg(long, value_name = "DURATION", value_parser = end_of)]
    keep: Option<Timestamp>,
    /// For a timer: prune it in its turn, exit 0 on a node that does not serve, and put only failures in the history
    #[arg(long)]
    scheduled: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Subcommand)]
enum Command {
    List(list::List),
    Verify(verify::Verify),
    Delete(delete::Delete),
}

/// When a duration that begins now ends.
fn end_of(text: &str) -> Result<Timestamp, &'static str> {
    let span = text.trim().to_ascii_lowercase().parse::<Span>().ok().filter(|span| span.is_positive());
    // systemd reads 6M as months, and as minutes the backup would be gone within the hour.
    if text.trim().strip_suffix('M').is_some_and(|number| number.trim().parse::<u32>().is_ok()) {
        return Err("write min for minutes, or mo for months");
    }
    let end = span.and_then(|span| Timestamp::now().to_zoned_datetime(TimeZone::UTC).checked_add(span).ok());
    end.map(|end| end.timestamp()).ok_or("it takes a number and a unit, such as 12h, 30d or 6mo")
}

impl Backup {
    pub fn run(self) -> Outcome {
        match self.command {
            Some(Command::List(list)) => return list.run(),
            Some(Command::Verify(verify)) => return verify.run(),
            Some(Command::Delete(delete)) => return delete.run(),
            None => {}
        }
        let instance = Instance::find_for_change(&self.target)?;
        let (mut agent, began) = (instance.agent(Deadline::after(secs(10))), Instant::now());
        let outcome = self.attempt(&mut agent);
        let event = match &outcome {
            Ok(taken) => taken.clone().filter(|_| !self.scheduled),
            Err(Error::Refused(_)) if !self.scheduled => None,
            Err(error) => Some(format!("failed: {error}")),
        };
        if let Some(event) = event.filter(|_| !self.consent.dry_run) {
            order::record(&instance.agent(Deadline::after(PATIENCE)), "backup", event, began.elapsed(), &self.consent);
        }
        outcome.map(|_| 0)
    }

    /// What was taken, in words.
    fn attempt(&self, agent: &mut Agent) -> Result<Option<String>, Error> {
        let mut settings = backup::settings(agent)?;
        settings.to.extend(self.to.clone());
        settings.to.dedup();
        let mut progress = Progress::begin(&self.patience)?;
        agent.deadline = progress.deadline;
        // A node whose etcd is down is where the data directory is about to be emptied.
        if !self.consent.dry_run {
            relocate::run(agent, &settings, &mut progress)?;
        }
        let reason = self.consent.note().map(|reason| reason.chars().take(LONGEST_REASON).collect());
        let label = Label { scheduled: Some(self.scheduled), reason, keep_until: self.keep };
        let etcd = observe::etcd::ask(agent, &agent.node, secs(3));
        let status = match turn(&agent.node.name, &etcd)? {
            Turn::Take(status) => status,
            Turn::Skip(refusal) if self.scheduled => {
                say(format_args!("Skipped this turn: {}.", refusal.why));
                return Ok(None);
            }
            Turn::Skip(refusal) => return Err(refusal.into()),
        };
        if self.consent.dry_run {
            say(crate::format::list(plan(agent, &settings, status, &label)?));
            return self.consent.is_given("").map(|_| None);
        }
        let (work_dir, taken) = take_and_prune(agent, &settings, status, label, &mut progress)
            .map_err(|it| explained(agent, &settings, it))?;
        let send = |to| (to, off_site::send(agent, &settings, &work_dir, to, &mut progress));
        let sent: Vec<_> = settings.to.iter().map(send).collect();
        drop(progress);
        say(format_args!("Took and proved {taken}."));
        for (to, outcome) in sent {
            let count = outcome.map_err(|error| {
                let why = format!("the backup is on this node, and the next one for {to} tries again: {error}");
                let again = Advice::run(format!("podman-etcd backup --scheduled --to {}", word(to)));
                Error::Unfinished(why, Some(again.after("Mend the remote, with `rclone config` if need be. Then:")))
            })?;
            say(format_args!("Sent {count} to {to}."));
        }
        Ok(Some(format!("took and proved {taken}")))
    }
}

/// The way back from an upgrade, which stays until somebody deletes it. Returns what was taken, in words.
pub fn take_one(instance: &Instance, progress: &mut Progress) -> Result<String, Error> {
    let agent = instance.agent(progress.deadline);
    let (settings, etcd) = (backup::settings(&agent)?, observe::etcd::ask(&agent, &agent.node, secs(3)));
    match turn(&agent.node.name, &etcd)? {
        Turn::Take(status) => {
            relocate::run(&agent, &settings, progress)?;
            let label = Label { scheduled: Some(false), reason: Some("before an upgrade".into()), keep_until: None };
            Ok(take_and_prune(&agent, &settings, status, label, progress)
                .map_err(|it| explained(&agent, &settings, it))?
                .1)
        }
        Turn::Skip(refusal) => Err(refusal.into()),
    }
}

fn plan(agent: &Agent, settings: &Settings, status: &Status, label: &Label) -> Result<Plan, Error> {
    let (own, folder) = (backup::own(agent, settings)?, &settings.folder);
    let disk = folder.ancestors().find(|path| path.exists()).unwrap_or(folder);
    let doomed = tidy::in_the_way(&own, disk, take::room(agent, settings, disk, status.size));
    let doomed = doomed
        .or_else(|full| refuse::<_, Error>(full.to_string(), explained(agent, settings, full).advice().cloned()))?;
    let (revision, retention) = (status.revision, settings.retention);
    let mut plan = vec![
        ("Takes", format!("a snapshot of {} at revision {revision}, into {}", size(status.size), folder.display())),
        ("Keeps", format!("it {}", term(label))),
        (
            "Prunes",
            format!(
                "the timer's backups, but for the last {} and one a day for {} days",
                retention.last, retention.daily
            ),
        ),
    ];
    let former = settings.former.iter().filter(|former| own.iter().any(|it| it.path.starts_with(former)));
    plan.extend(former.map(|former| ("Moves", format!("the backups in {} to that folder", former.display()))));
    plan.extend(doomed.iter().map(|it| ("Deletes", format!("{}, for room", name_of(&it.path)))));
    plan.extend(settings.to.iter().map(|to| ("Sends", format!("to {to}"))));
    Ok(plan)
}

fn take_and_prune(
    agent: &Agent,
    settings: &Settings,
    status: &Status,
    label: Label,
    progress: &mut Progress,
) -> Result<(WorkDir, String), Failure> {
    let mut work_dir = WorkDir::for_backup(agent, settings, progress)?;
    let room = take::room(agent, settings, &settings.folder, status.size);
    for early in tidy::in_the_way(&backup::own(agent, settings)?, &settings.folder, room)? {
        log::warn(format_args!("deleting {} before its time, for room", early.path.display()));
        tidy::delete(settings, early)?;
    }
    work_dir.reserve = room.reserve;
    let taken = take::take(agent, settings, &work_dir, (status, label), progress)?;
    work_dir.reserve = 0;
    for old in tidy::expired(settings, &backup::own(agent, settings)?) {
        tidy::delete(settings, old).unwrap_or_else(log::warn);
    }
    let (about, path) = (&taken.about, taken.path.display());
    Ok((work_dir, format!("{path}: {}, {}", contents(about.revision, about.keys), size(about.size_bytes))))
}

/// How long a backup stays, in words.
fn term(label: &Label) -> String {
    match label.keep_until {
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

/// With the command that mends it, where there is one.
pub fn cured(agent: &Agent, failure: Failure) -> Error {
    let cure = |failure: &Failure| Some(cure::of(agent, failure).cure);
    let next: Option<Advice> = match &failure {
        Failure::DiskFull { .. } | Failure::NoImage(..) | Failure::NoEtcdutl(_) => cure(&failure),
        Failure::Etcd(error) if error.is_denial() => cure(&failure),
        _ => None,
    };
    Error::Unfinished(failure.to_string(), next)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_is_read_as_people_type_it_and_never_guessed() {
        let minutes = |text| end_of(text).map(|end| (end.as_second() - Timestamp::now().as_second() + 30) / 60);
        for (text, wanted) in [("90min", 90), ("1h30m", 90), (" 2 Days ", 2880), ("1w", 10080), ("P1D", 1440)] {
            assert_eq!(minutes(text), Ok(wanted), "{text}");
        }
        assert!(minutes("6mo").unwrap() > 180 * 1440);
        for text in ["30", "0d", "-1d", "1d ago", "6M", "for ever", "19000y"] {
            assert!(minutes(text).is_err(), "{text}");
        }
    }
}
