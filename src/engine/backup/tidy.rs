//! Deletes this node's own older backups.

use std::path::Path;

use jiff::Timestamp;
use rules::commands::backup::{Kept, Room, Term, sacrifices};

use super::descent;
use crate::config::backup::Settings;
use crate::engine::failure::Failure;
use crate::files::{self, FileError};
use crate::sys::host;
use crate::sys::store::backups::Backup;

pub fn expired<'a>(settings: &Settings, own: &'a [Backup]) -> Vec<&'a Backup> {
    settings.retention.expired(&kept(own), Timestamp::now().as_second()).into_iter().map(|at| &own[at]).collect()
}

/// Those that must go before their time, so that a new one fits on the disk of `folder`.
pub fn in_the_way<'a>(own: &'a [Backup], folder: &Path, Room { needed, .. }: Room) -> Result<Vec<&'a Backup>, Failure> {
    let free = host::free_bytes(folder).unwrap_or(needed);
    // One that is still in the former folder may be on another disk.
    let on_this_disk = |(it, backup): (Kept, &Backup)| {
        if files::folder_of(&backup.path) == folder { it } else { Kept { term: Term::Forever, ..it } }
    };
    let kept = Vec::from_iter(kept(own).into_iter().zip(own).map(on_this_disk));
    let chosen = sacrifices(&kept, needed.saturating_sub(free), Timestamp::now().as_second());
    let chosen = chosen.ok_or_else(|| Failure::DiskFull { folder: folder.into(), free, needed })?;
    Ok(chosen.into_iter().map(|at| &own[at]).collect())
}

fn kept(own: &[Backup]) -> Vec<Kept> {
    // One whose term will end cannot stand for its line, and a cluster that never took a write has nothing to lose.
    let can_end_line = |it: &&Backup| it.is_proven() && it.about.label.keep_until.is_none() && it.about.revision > 1;
    let able = Vec::from_iter(own.iter().filter(can_end_line));
    let ends = descent::described(own).newest_of_each_line(&Vec::from_iter(able.iter().map(|it| it.candidate())));
    own.iter().map(|it| it.kept(ends.iter().any(|at| able[*at].path == it.path))).collect()
}

pub fn delete(settings: &Settings, backup: &Backup) -> Result<(), FileError> {
    files::remove(&backup.path)?;
    if !is_off_site(settings, backup) {
        files::remove(&backup.description_path())?;
    }
    Ok(())
}

/// Stores a changed description, or removes it if nothing is left for it to describe.
pub fn save_or_forget(settings: &Settings, backup: &Backup) -> Result<(), FileError> {
    let is_gone = backup.path.try_exists().is_ok_and(|exists| !exists) && !is_off_site(settings, backup);
    if is_gone { files::remove(&backup.description_path()).map(drop) } else { backup.save() }
}

/// A description stays while a copy is at a remote in use, as only that shows whose the copy is.
fn is_off_site(settings: &Settings, backup: &Backup) -> bool {
    settings.to.iter().any(|remote| backup.about.off_site.contains(remote))
}
