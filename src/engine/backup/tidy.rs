//! Deletes this node's own older backups.

use std::path::Path;

use jiff::Timestamp;
use rules::ops::backup::descent::Candidate;
use rules::ops::backup::{Kept, Room, Term, sacrifices};

use super::descent;
use crate::config::backup::Settings;
use crate::engine::failure::Failure;
use crate::files::{self, FileError};
use crate::sys::host;
use crate::sys::store::backups::Backup;

pub fn expired<'a>(settings: &Settings, own: &'a [Backup]) -> Vec<&'a Backup> {
    settings.retention.expired(&kept(own), Timestamp::now().as_second()).into_iter().map(|at| &own[at]).collect()
}

/// The backups that must go before their time, so that a new one fits on the disk of `folder`.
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
    let can_end_line = |it: &&Backup| it.about.label.keep_until.is_none() && it.about.revision > 1;
    let descent = descent::described(own);
    let ends_among = |counts: fn(&Backup) -> bool| {
        let able = Vec::from_iter(own.iter().filter(can_end_line).filter(|it| counts(it)));
        let candidates = Vec::from_iter(able.iter().map(|it| Candidate { proven: true, ..it.candidate() }));
        Vec::from_iter(descent.newest_of_each_line(&candidates).into_iter().map(|at| &able[at].path))
    };
    // A copy off-site may be sound whatever became of the file here, but it does not displace one that is known to be.
    let ends = [
        ends_among(Backup::is_proven),
        ends_among(|it| it.kept(false).proven),
        ends_among(|it| it.is_proven() || !it.about.off_site.is_empty()),
    ]
    .concat();
    own.iter().map(|it| it.kept(ends.contains(&&it.path))).collect()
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
    let is_gone = files::is_absent(&backup.path) && !is_off_site(settings, backup);
    if is_gone { files::remove(&backup.description_path()).map(drop) } else { backup.save() }
}

/// Whether a remote in use holds a copy. A description stays while a copy is at a remote in use, as only that shows
/// whose the copy is.
fn is_off_site(settings: &Settings, backup: &Backup) -> bool {
    settings.to.iter().any(|remote| backup.about.off_site.contains(remote))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::store::backups::tests::described;

    #[test]
    fn a_copy_off_site_ends_its_line_whatever_became_of_the_file_here() {
        let backup = |revision: u64, is_here: bool, is_proven: bool| {
            let mut it = described();
            (it.about.revision, it.path) = (revision, revision.to_string().into());
            it.found_bytes = it.found_bytes.filter(|_| is_here);
            it.about.proven = it.about.proven.filter(|_| is_proven);
            it
        };
        let ends = |own: &[Backup]| Vec::from_iter(kept(own).iter().map(|it| it.ends_line));
        let (mut rotten, removed) = (backup(9, true, false), backup(8, false, true));
        assert_eq!(ends(std::slice::from_ref(&rotten)), [true]);
        assert_eq!(ends(std::slice::from_ref(&removed)), [true]);
        let all = [rotten.clone(), removed, backup(7, true, true), backup(6, true, true)];
        assert_eq!(ends(&all), [true, true, true, false]);
        rotten.about.off_site.clear();
        assert_eq!(ends(&[rotten]), [false]);
    }
}
