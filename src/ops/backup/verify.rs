//! `backup verify`: proves a snapshot again.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rules::ops::refuse;
use rules::state::advice::Advice;

use super::contents;
use crate::cli::options::Target;
use crate::cli::progress::{Patience, Progress};
use crate::config::backup::{Remote, Settings};
use crate::deadline::Deadline;
use crate::engine::agent::Agent;
use crate::engine::backup::source::{self, Source};
use crate::engine::backup::{self, WorkDir, is_damage, off_site, relocate, take, tidy};
use crate::engine::failure::Failure;
use crate::error::{Error, Outcome};
use crate::log;
use crate::pair::instance::{Instance, PATIENCE};
use crate::sys::store::backups::{Catalog, Description};

const EXAMPLES: &str = "\
Exits 0 if it is sound, 1 if it is damaged, and 3 if that could not be found out.

Examples:
  podman-etcd backup verify
  podman-etcd backup verify s3:bucket/site-12/backup-20260102T030405Z-node-a.db";

/// Check a snapshot, and restore it on trial
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Verify {
    /// Whatever `restore` takes. By default, this node's newest backup
    file: Option<PathBuf>,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    target: Target,
}

impl Verify {
    pub fn run(self) -> Outcome {
        let instance = Instance::find(&self.target, Deadline::after(PATIENCE))?;
        let mut progress = Progress::begin(&self.patience)?;
        let agent = &instance.agent(progress.deadline);
        let unknown = |failure: Failure| Error::Unknown(format!("cannot verify: {failure}"));
        let settings = backup::settings(agent).map_err(unknown)?;
        relocate::run(agent, &settings, &mut progress).map_err(unknown)?;
        let newest = || {
            let mut all = backup::catalog(&settings, Catalog::PATIENCE).ok()?.backups;
            all.retain(|it| it.found_bytes.is_some());
            // The folder may be shared with the peer, or with another resource.
            all.into_iter().min_by_key(|it| (it.about.resource != agent.resource, it.about.node != agent.node.name))
        };
        let named = self.file.map(|name| backup::locate(&settings, &name));
        let Some(name) = named.or_else(|| newest().map(|backup| backup.path)) else {
            return refuse("this node has no backup", Advice::run("podman-etcd backup"));
        };
        match verify(agent, &settings, &name, &mut progress) {
            Ok(found) => Ok(progress.finish(&format!("{} is proven: {found}.", name.display()))),
            Err(damage) if is_damage(&damage) => Err(damage.into()),
            Err(failure) => Err(unknown(failure)),
        }
    }
}

fn verify(agent: &Agent, settings: &Settings, name: &Path, progress: &mut Progress) -> Result<String, Failure> {
    let mut work_dir = WorkDir::for_backup(agent, settings, progress)?;
    work_dir.reserve = take::room(agent, settings, &settings.folder, 0).reserve;
    let source = Source::find(agent, &work_dir, name, progress)?;
    let checked = source.check(progress);
    let is_intact = checked.is_ok();
    let proven =
        checked.and_then(|database| backup::prove(agent, &work_dir, &source.path, progress).map(|()| database));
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
                log::warn(format_args!("the description at {remote} does not say so, as it cannot be changed: {error}"))
            });
        }
        Ok(())
    }
}
