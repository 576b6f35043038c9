//! Takes, proves, sends and prunes backups, and makes a snapshot ready to be restored. An action only notes a descent.

pub mod descent;
pub mod off_site;
pub mod relocate;
pub mod source;
pub mod take;
pub mod tidy;
mod trial;
mod unpack;
mod work_dir;

use std::path::{Path, PathBuf};
use std::time::Duration;

pub use trial::{DATA, Volumes, WORK_DIR, prove, restore_for_replay, stage};
pub use work_dir::{Meter, WorkDir};

use super::agent::Agent;
use super::failure::Failure;
use crate::config::backup::{FILE, Settings};
use crate::files::{self, FileError};
use crate::sys::etcd::database::Flaw;
use crate::sys::store::backups::{Backup, Catalog};

pub fn settings(agent: &Agent) -> Result<Settings, Failure> {
    Ok(Settings::read(Path::new(FILE), &agent.params)?)
}

/// The absence of the data directory can mean a missing mount, so it must not come into being on the way to a folder.
pub fn must_have_disk(agent: &Agent, settings: &Settings) -> Result<(), FileError> {
    let data_dir = &agent.params.data_dir;
    if settings.folder.starts_with(data_dir) {
        data_dir.metadata().map_err(files::failed_to("find", data_dir))?;
    }
    Ok(())
}

/// All that is on this node, with what has yet to leave the former folder.
pub fn catalog(settings: &Settings, patience: Duration) -> Result<Catalog, FileError> {
    // In this order, a backup that moves in between is seen twice and never missed.
    let former = settings.former.as_ref().map(|folder| Catalog::read(folder, patience)).transpose();
    let former = former.unwrap_or_else(|error| Some(Catalog { backups: Vec::new(), unread: vec![error.into()] }));
    Ok(Catalog::read(&settings.folder, patience)?.with(former.unwrap_or_default()))
}

/// The newest first.
pub fn own(agent: &Agent, settings: &Settings) -> Result<Vec<Backup>, Failure> {
    Ok(catalog(settings, Catalog::PATIENCE)?.own(&agent.node.name, &agent.resource))
}

/// Where the file is that the operator means, by a backup's name alone or by its path from before the move.
pub fn locate(settings: &Settings, name: &Path) -> PathBuf {
    let may_be_elsewhere =
        name.parent() == Some(Path::new("")) || Some(files::folder_of(name)) == settings.former.as_deref();
    let folders = [&settings.folder].into_iter().chain(&settings.former).filter(|_| may_be_elsewhere);
    let mut places = [name.into()].into_iter().chain(folders.filter_map(|folder| Some(folder.join(name.file_name()?))));
    places.find(|path| path.symlink_metadata().is_ok()).unwrap_or_else(|| name.into())
}

/// A read that fails may succeed the next time.
pub fn is_damage(failure: &Failure) -> bool {
    matches!(failure, Failure::Snapshot(bad) if !matches!(bad.problem, Flaw::Unreadable(_)))
}

#[cfg(test)]
struct Unwatched;

#[cfg(test)]
impl Meter for Unwatched {
    fn measure(&mut self, _: &str, _: u64, _: u64) -> Result<(), &'static str> {
        Ok(())
    }
}
