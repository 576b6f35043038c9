//! `backup delete`: deletes backups, here and at the site's remote.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rules::ops::{Plan, refuse};
use rules::state::advice::{Advice, word};

use super::contents;
use crate::config::backup::{Remote, Settings};
use crate::engine::agent::Agent;
use crate::engine::backup::{self, off_site, relocate, source, tidy};
use crate::engine::failure::Failure;
use crate::error::Error;
use crate::files::{self, name_of};
use crate::ops::{Earlier, JournalOf, Operation, Proposal, Run, Scope};
use crate::sys::store::backups::{Backup, Catalog};
use rules::ops::next::{Next, Only};

/// The copies of one backup that are to go.
struct Doomed {
    backup: Backup,
    /// Whether this node's copy goes too.
    here: bool,
    remote: Option<Remote>,
}

pub struct Delete {
    names: Vec<PathBuf>,
    doomed: Vec<Doomed>,
}

impl Delete {
    pub fn new(names: Vec<PathBuf>) -> Delete {
        Delete { names, doomed: Vec::new() }
    }
}

impl Operation for Delete {
    type Goal = ();
    type Step = Only;
    const NAME: &str = "backup delete";

    fn scope(&self) -> Scope {
        Scope::Backups
    }

    fn question(&self) -> Option<String> {
        Some("Delete for good?".into())
    }

    fn plan(&mut self, run: &mut Run, _: Option<&Earlier<Self>>) -> Result<Proposal<()>, Error> {
        let agent = run.agent()?;
        let settings = backup::settings(&agent)?;
        let catalog = backup::catalog(&settings, Catalog::PATIENCE)?.backups;
        self.doomed =
            self.names.iter().map(|name| find(&agent, &settings, &catalog, name)).collect::<Result<_, _>>()?;
        Ok(Proposal::Begin(describe(&self.doomed, &catalog), ()))
    }

    fn next(&mut self, _: &mut Run, journal: &JournalOf<Self>) -> Result<Next<Only>, Error> {
        let names = Vec::from_iter(self.doomed.iter().map(|it| it.backup.about.file()));
        Ok(journal.first_due([Only {}]).unwrap_or(Next::done(format!(
            "Deleted {}: {}.",
            names.len(),
            names.join(", ")
        ))))
    }

    fn act(&mut self, run: &mut Run, _: &(), _: &Only) -> Result<(), Error> {
        let agent = run.agent()?;
        let settings = backup::settings(&agent)?;
        for (it, outcome) in Vec::from_iter(self.doomed.iter().map(|it| (it, delete(&agent, &settings, it)))) {
            let name = it.remote.as_ref().map_or(it.backup.about.file(), |remote| remote.join(&it.backup.about.file()));
            let again =
                Advice::run(format!("podman-etcd backup delete {}", word(&name))).after("Once it may be deleted:");
            let is_known = it.remote.as_ref().is_none_or(|remote| it.backup.about.off_site.contains(remote));
            let state = if is_known { "is still there" } else { "may still be there" };
            outcome.map_err(|error| Error::Unfinished(format!("{name} {state}: {error}"), Some(again)))?;
        }
        Ok(relocate::run(&agent, &settings, run)?)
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

fn describe(doomed: &[Doomed], catalog: &[Backup]) -> Plan {
    let mut plan = Plan::default();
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
        plan.push(("Warning", "no backup that has passed a trial restore is left on this node".into()));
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
