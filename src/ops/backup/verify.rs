//! `backup verify`: proves a snapshot again.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rules::ops::{Plan, refuse};
use rules::state::advice::Advice;

use super::contents;
use crate::config::backup::{Remote, Settings};
use crate::engine::agent::Agent;
use crate::engine::backup::source::{self, Source};
use crate::engine::backup::{self, WorkDir, is_damage, off_site, relocate, take, tidy};
use crate::engine::failure::Failure;
use crate::error::Error;
use crate::log;
use crate::ops::{Earlier, History, JournalOf, Operation, Proposal, Run, Scope};
use crate::sys::store::backups::{Catalog, Description};
use rules::ops::next::{Next, Only};

pub struct Verify {
    name: Option<PathBuf>,
    /// The proven snapshot, in words.
    found: String,
}

impl Verify {
    pub fn new(name: Option<PathBuf>) -> Verify {
        Verify { name, found: String::new() }
    }

    fn chosen(&self, agent: &Agent, settings: &Settings) -> Result<PathBuf, Error> {
        let newest = || {
            let mut all = backup::catalog(settings, Catalog::PATIENCE).ok()?.backups;
            all.retain(|it| it.found_bytes.is_some());
            // The folder may be shared with the peer, or with another resource.
            all.into_iter().min_by_key(|it| (it.about.resource != agent.resource, it.about.node != agent.node.name))
        };
        let named = self.name.as_ref().map(|name| backup::locate(settings, name));
        let chosen = named.or_else(|| newest().map(|backup| backup.path));
        chosen.map_or_else(|| refuse("this node has no backup", Advice::run("podman-etcd backup")), Ok)
    }
}

fn unknown(failure: Failure) -> Error {
    Error::Unknown(format!("cannot verify: {failure}"))
}

impl Operation for Verify {
    type Goal = ();
    type Step = Only;
    const NAME: &str = "backup verify";
    const TAKES_A_GUESS: bool = true;

    fn scope(&self) -> Scope {
        Scope::Backups
    }

    fn question(&self) -> Option<String> {
        None
    }

    fn plan(&mut self, run: &mut Run, _: Option<&Earlier<Self>>) -> Result<Proposal<()>, Error> {
        let agent = run.agent()?;
        let name = self.chosen(&agent, &backup::settings(&agent).map_err(unknown)?)?;
        let proves = format!("{} by a trial restore, and puts the outcome in its description", name.display());
        Ok(Proposal::Begin(Plan::from([("Proves", proves)]), ()))
    }

    fn next(&mut self, _: &mut Run, journal: &JournalOf<Self>) -> Result<Next<Only>, Error> {
        Ok(journal.first_due([Only {}]).unwrap_or(Next::done(&self.found)))
    }

    fn act(&mut self, run: &mut Run, _: &(), _: &Only) -> Result<(), Error> {
        let agent = run.agent()?;
        let settings = backup::settings(&agent).map_err(unknown)?;
        relocate::run(&agent, &settings, run).map_err(unknown)?;
        let name = self.chosen(&agent, &settings)?;
        let found =
            verify(&agent, &settings, &name, run).map_err(|it| if is_damage(&it) { it.into() } else { unknown(it) })?;
        self.found = format!("{} is proven by a trial restore: {found}.", name.display());
        Ok(())
    }

    fn history(&self) -> History {
        History::Nothing
    }
}

fn verify(agent: &Agent, settings: &Settings, name: &Path, run: &mut Run) -> Result<String, Failure> {
    let mut work_dir = WorkDir::for_backup(agent, settings)?;
    work_dir.reserve = take::room(agent, settings, &settings.folder, 0).reserve;
    let source = Source::find(agent, &work_dir, name, run)?;
    let checked = source.check(run);
    let is_intact = checked.is_ok();
    let proven = checked.and_then(|database| backup::prove(agent, &work_dir, &source.path, run).map(|()| database));
    let is_conclusive = proven.as_ref().err().is_none_or(is_damage);
    if let Some(about) = source.about.as_ref().filter(|_| is_conclusive && source.path == source.found) {
        let finding = Finding { about, path: &source.path, is_sound: proven.is_ok(), is_intact };
        let remote = source::remote_in(name).map(|file| file.split().0);
        let recorded = finding.record(agent, settings, &work_dir, remote);
        // The damage is the news, whatever else has failed.
        if proven.is_ok() { recorded? } else { recorded.unwrap_or_else(log::warn) }
    }
    let database = proven?;
    let caveat = if database.has_hash { "" } else { ". It has no integrity hash, so a changed value would not show" };
    Ok(contents(database.revision, source.about.and_then(|about| about.keys)) + caveat)
}

/// What has been found out about one copy of a backup.
struct Finding<'a> {
    about: &'a Description,
    path: &'a Path,
    is_sound: bool,
    /// Every byte is as it was taken, so what holds for this copy holds for each other.
    is_intact: bool,
}

impl Finding<'_> {
    /// Puts it in the descriptions, here and off-site. `at` is the remote that the copy is from.
    fn record(
        &self,
        agent: &Agent,
        settings: &Settings,
        work_dir: &WorkDir,
        at: Option<Remote>,
    ) -> Result<(), Failure> {
        let (proven, all_fail) = (self.is_sound.then(Timestamp::now), self.is_intact && !self.is_sound);
        let mut remotes = Vec::from_iter(at.clone().filter(|_| self.about.proven.is_some() != self.is_sound));
        let catalog = backup::catalog(settings, Catalog::PATIENCE)?.backups;
        if let Some(mut local) = catalog.into_iter().find(|it| it.about.is_of_same_snapshot(self.about)) {
            let is_this_copy =
                local.path.canonicalize().is_ok_and(|it| self.path.canonicalize().is_ok_and(|own| own == it));
            // With no file here, the description speaks for the copy off-site.
            let speaks_for_it =
                local.found_bytes.is_none() && at.as_ref().is_some_and(|it| local.about.off_site.contains(it));
            if is_this_copy || all_fail || (speaks_for_it && self.is_sound) {
                local.about.proven = proven;
            }
            if all_fail {
                remotes.extend(local.about.off_site.drain(..).filter(|remote| Some(remote) != at.as_ref()));
            }
            // The next backup then sends it again.
            local.about.off_site.retain(|remote| self.is_sound || Some(remote) != at.as_ref());
            tidy::save_or_forget(settings, &local)?;
        }
        for remote in remotes {
            let about = Description { proven, ..self.about.clone() };
            off_site::describe(&remote, &about, work_dir, agent.deadline).unwrap_or_else(|error| {
                log::warn(format_args!("cannot record the outcome in the backup's description at {remote}: {error}"))
            });
        }
        Ok(())
    }
}
