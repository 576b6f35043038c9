//! `backup delete`: deletes backups, here and at the site's remote.

use std::path::{Path, PathBuf};
use std::time::Instant;

use jiff::Timestamp;
use rules::ops::{Plan, refuse};
use rules::state::advice::{Advice, word};

use super::contents;
use crate::cli::options::{Consent, Target};
use crate::cli::order;
use crate::cli::output::say;
use crate::cli::progress::{Patience, Progress};
use crate::config::backup::{Remote, Settings};
use crate::deadline::Deadline;
use crate::engine::agent::Agent;
use crate::engine::backup::{self, off_site, relocate, source, tidy};
use crate::engine::failure::Failure;
use crate::error::{Error, Outcome};
use crate::files::{self, name_of};
use crate::format::list;
use crate::pair::instance::{Instance, PATIENCE};
use crate::sys::store::backups::{Backup, Catalog};


/// The copies of one backup that are to go.
struct Doomed {
    backup: Backup,
    /// Whether this node's copy goes too.
    here: bool,
    remote: Option<Remote>,
}

impl Delete {
    pub fn run(self) -> Outcome {
        let instance = Instance::find_for_change(&self.target)?;
        let mut progress = Progress::begin(&self.patience)?;
        let mut agent = instance.agent(progress.deadline);
        let settings = backup::settings(&agent)?;
        let catalog = backup::catalog(&settings, Catalog::PATIENCE)?.backups;
        let doomed = self.files.iter().map(|name| find(&agent, &settings, &catalog, name));
        let doomed = doomed.collect::<Result<Vec<_>, _>>()?;
        progress.release();
        say(list(plan(&doomed, &catalog)));
        if !self.consent.is_given("Delete for good?")? {
            return Ok(0);
        }

        let began = Instant::now();
        progress = Progress::begin(&self.patience)?;
        agent.deadline = progress.deadline;
        let lock = backup::lock(&agent, &mut progress)?;
        let outcomes = Vec::from_iter(doomed.iter().map(|it| (it, delete(&agent, &settings, it))));
        drop(lock);
        for (it, _) in outcomes.iter().filter(|(_, outcome)| outcome.is_ok()) {
            let event = format!("deleted {}", it.backup.about.file());
            order::record(&instance.agent(Deadline::after(PATIENCE)), "backup", event, began.elapsed(), &self.consent);
        }
        for (it, outcome) in outcomes {
            let name = it.remote.as_ref().map_or(it.backup.about.file(), |remote| remote.join(&it.backup.about.file()));
            let again =
                Advice::run(format!("podman-etcd backup delete {}", word(&name))).after("Once it may be deleted:");
            let is_known = it.remote.as_ref().is_none_or(|remote| it.backup.about.off_site.contains(remote));
            let state = if is_known { "is still there" } else { "may still be there" };
            outcome.map_err(|error| Error::Unfinished(format!("{name} {state}: {error}"), Some(again)))?;
        }
        relocate::run(&agent, &settings, &mut progress)?;
        Ok(progress.finish(&format!("Deleted {}.", doomed.len())))
    }
}

/// Only what has a description is the agent's to delete.
fn find(agent: &Agent, settings: &Settings, catalog: &[Backup], name: &Path) -> Result<Doomed, Error> {
    let namesake = |it: &&Backup| name_of(&it.path).to_string() == name_of(name).to_string();
    let doomed = match source::remote_in(name) {
        Some(file) => off_site::find(&file, agent.deadline)?.map(|backup| {
            let remote = file.split().0;
            // A copy that stayed here would be sent again.
            Doomed {
                here: settings.to.contains(&remote) && same_in(catalog, &backup).is_some(),
                remote: Some(remote),
                backup,
            }
        }),
        None => {
            let folder = files::folder_of(&backup::locate(settings, name)).canonicalize().ok();
            let is_bare = name.parent() == Some(Path::new(""));
            let is_named = |it: &&Backup| is_bare || files::folder_of(&it.path).canonicalize().ok() == folder;
            catalog.iter().filter(namesake).find(is_named).map(|backup| {
                // A copy that failed its trial, or whose upload was never noted, is there without being described so.
                Doomed { backup: backup.clone(), here: true, remote: settings.to.first().cloned() }
            })
        }
    };
    doomed.map_or_else(|| refuse(format!("{} is no backup that `backup list` shows", name.display()), None), Ok)
}

fn same_in<'a>(catalog: &'a [Backup], backup: &Backup) -> Option<&'a Backup> {
    catalog.iter().find(|it| it.about.is_of_same_snapshot(&backup.about))
}

fn plan(doomed: &[Doomed], catalog: &[Backup]) -> Plan {
    let mut plan = Plan::new();
    for Doomed { backup, here, remote } in doomed {
        let (about, local) = (&backup.about, same_in(catalog, backup).filter(|_| *here));
        let path = local.filter(|it| it.found_bytes.is_some()).map(|it| it.path.display().to_string());
        let reason = about.label.reason.as_ref().map(|reason| format!(", {reason}")).unwrap_or_default();
        let places = path.into_iter().chain(remote.as_ref().map(|remote| remote.join(&about.file())));
        plan.extend(
            places.map(|place| ("Deletes", format!("{place}: {}{reason}", contents(about.revision, about.keys)))),
        );
        let others = local.iter().flat_map(|it| &it.about.off_site).filter(|other| Some(*other) != remote.as_ref());
        plan.extend(others.map(|other| ("Leaves", other.join(&about.file()))));
    }
    let goes =
        |it: &Backup| doomed.iter().any(|doomed| doomed.here && doomed.backup.about.is_of_same_snapshot(&it.about));
    let mut proven = catalog.iter().filter(|it| it.is_proven()).peekable();
    if proven.peek().is_some() && proven.all(goes) {
        plan.push(("Warning", "no proven backup is left on this node".into()));
    }
    plan
}

/// This node's file goes first, as its disk may be too full for a changed description.
fn delete(agent: &Agent, settings: &Settings, Doomed { backup, here, remote }: &Doomed) -> Result<(), Failure> {
    let mut local = Vec::new();
    // A move may have come in between, or have been cut short with a copy in each folder.
    for folder in [&settings.folder].into_iter().chain(&settings.former) {
        local.extend(same_in(&Catalog::read(folder, Catalog::PATIENCE)?.backups, backup).cloned());
    }
    local.iter().filter(|_| *here).try_for_each(|it| files::remove(&it.path).map(drop))?;
    let outcome = remote.as_ref().map_or(Ok(()), |remote| off_site::delete(remote, &[backup], agent.deadline).1);
    for mut it in local {
        match outcome {
            Ok(()) => it.about.off_site.retain(|other| Some(other) != remote.as_ref()),
            // With its term at an end, each later backup tries again.
            Err(_) if *here => it.about.label.keep_until = Some(Timestamp::now()),
            Err(_) => {}
        }
        tidy::save_or_forget(settings, &it)?;
    }
    outcome
}
