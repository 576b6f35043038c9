//! `backup`: takes a snapshot, proves it, prunes older ones and sends it off-site.

mod list;
mod verify;

use std::time::Instant;

use rules::commands::backup::{Turn, turn};
use rules::commands::{Plan, refuse};
use rules::state::advice::{Advice, word};
use rules::state::etcd::Status;

use super::error::{Error, Outcome};
use super::options::{Consent, RemoteArgument, Target};
use super::order;
use super::output::{self, say, size};
use super::progress::{Patience, Progress};
use super::site::{PATIENCE, Site};
use crate::config::backup::{Remote, Settings};
use crate::deadline::{Deadline, secs};
use crate::engine::agent::Agent;
use crate::engine::backup::{self, Workshop, off_site, take, tidy};
use crate::engine::failure::Failure;
use crate::engine::{cure, observe};
use crate::files::name_of;
use crate::log;

const EXAMPLES: &str = "\
/etc/podman-etcd/backup.yaml sets the folder, the remote and how many are kept.

Examples:
  podman-etcd backup --reason 'before the upgrade'
  podman-etcd backup --to s3:bucket/site-12
  systemctl enable --now podman-etcd-backup.timer";

/// Take a snapshot, and prove it by a trial restore
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, args_conflicts_with_subcommands = true)]
pub struct Backup {
    #[command(subcommand)]
    command: Option<Command>,
    /// Also send it to this rclone remote, with the older ones that it lacks
    #[arg(long, value_name = "REMOTE:PATH", value_parser = RemoteArgument)]
    to: Option<Remote>,
    /// For a timer: exit 0 on a node that does not serve, and put only failures in the history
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
}

impl Backup {
    pub fn run(self) -> Outcome {
        match self.command {
            Some(Command::List(list)) => return list.run(),
            Some(Command::Verify(verify)) => return verify.run(),
            None => {}
        }
        let site = Site::find_for_change(&self.target)?;
        let (mut agent, began) = (site.agent(Deadline::after(secs(10))), Instant::now());
        let outcome = self.attempt(&mut agent);
        let event = match &outcome {
            Ok(taken) => taken.clone().filter(|_| !self.scheduled),
            Err(Error::Refused(_)) if !self.scheduled => None,
            Err(error) => Some(format!("failed: {error}")),
        };
        if let Some(event) = event.filter(|_| !self.consent.dry_run) {
            order::record(&site.agent(Deadline::after(PATIENCE)), "backup", event, began.elapsed(), &self.consent);
        }
        outcome.map(|_| 0)
    }

    /// What was taken, in words.
    fn attempt(&self, agent: &mut Agent) -> Result<Option<String>, Error> {
        let mut settings = backup::settings(agent)?;
        settings.to.extend(self.to.clone());
        settings.to.dedup();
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
            say(output::list(plan(agent, &settings, status)?));
            return self.consent.is_given("").map(|_| None);
        }
        let mut progress = Progress::begin(&self.patience)?;
        agent.deadline = progress.deadline;
        let (workshop, taken) =
            take_and_prune(agent, &settings, status, &mut progress).map_err(|it| cured(agent, it))?;
        let send = |to| (to, off_site::send(agent, &settings, &workshop, to, &mut progress));
        let sent: Vec<_> = settings.to.iter().map(send).collect();
        drop(progress);
        say(format_args!("Took and proved {taken}."));
        for (to, outcome) in sent {
            let count = outcome.or_else(|error| {
                let why = format!("the backup is on this node, and the next one for {to} tries again: {error}");
                order::unfinished(why, &format!("rclone lsf {}", word(to)))
            })?;
            say(format_args!("Sent {count} to {to}."));
        }
        Ok(Some(format!("took and proved {taken}")))
    }
}

/// For a command that is about to do something risky. Returns what was taken, in words.
pub fn take_one(site: &Site, progress: &mut Progress) -> Result<String, Error> {
    let agent = site.agent(progress.deadline);
    let (settings, etcd) = (backup::settings(&agent)?, observe::etcd::ask(&agent, &agent.node, secs(3)));
    match turn(&agent.node.name, &etcd)? {
        Turn::Take(status) => {
            Ok(take_and_prune(&agent, &settings, status, progress).map_err(|it| cured(&agent, it))?.1)
        }
        Turn::Skip(refusal) => Err(refusal.into()),
    }
}

fn plan(agent: &Agent, settings: &Settings, status: &Status) -> Result<Plan, Error> {
    let (own, folder) = (backup::own(agent, settings)?, &settings.folder);
    let disk = folder.ancestors().find(|path| path.exists()).unwrap_or(folder);
    let doomed = tidy::in_the_way(&own, disk, take::room(agent, settings, disk, status.size));
    let doomed = doomed.or_else(|full| refuse::<_, Error>(full.to_string(), cure::of(agent, &full).cure))?;
    let (revision, retention) = (status.revision, settings.retention);
    let mut plan = vec![
        ("Takes", format!("a snapshot of {} at revision {revision}, into {}", size(status.size), folder.display())),
        ("Keeps", format!("the last {}, and one a day for {} days", retention.last, retention.daily)),
    ];
    plan.extend(doomed.iter().map(|it| ("Deletes", format!("{}, for room", name_of(&it.path)))));
    plan.extend(settings.to.iter().map(|to| ("Sends", format!("to {to}"))));
    Ok(plan)
}

fn take_and_prune(
    agent: &Agent,
    settings: &Settings,
    status: &Status,
    progress: &mut Progress,
) -> Result<(Workshop, String), Failure> {
    let mut workshop = Workshop::for_backup(agent, settings, progress)?;
    let room = take::room(agent, settings, &settings.folder, status.size);
    for early in tidy::in_the_way(&backup::own(agent, settings)?, &settings.folder, room)? {
        log::warn(format_args!("deleting {} before its time, for room", early.path.display()));
        tidy::delete(settings, early)?;
    }
    workshop.reserve = room.reserve;
    let taken = take::take(agent, settings, &workshop, status, progress)?;
    workshop.reserve = 0;
    for old in tidy::expired(settings, &backup::own(agent, settings)?) {
        tidy::delete(settings, old).unwrap_or_else(log::warn);
    }
    let (about, path) = (&taken.about, taken.path.display());
    Ok((workshop, format!("{path}: {}, {}", contents(about.revision, about.keys), size(about.size_bytes))))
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
