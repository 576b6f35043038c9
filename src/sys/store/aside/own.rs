//! Tells the agent's copies from an administrator's, which can have the same names. What is in doubt is not its own.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::{DATABASE, FOLDER_PREFIX, STAMP, snapshot_at};
use crate::config::params::Params;
use crate::deadline::secs;
use crate::files::{self, FileError};
use crate::sys::store::versioned;

const MARK_FILE: &str = "set-aside.json";
/// The most time that lies between two steps of setting data aside.
const MOMENT: Duration = secs(10);

/// The mark of a copy that is the agent's own. It holds the stamp, so that a copy of the folder under another name is
/// not marked.
#[derive(Serialize, Deserialize)]
struct Mark {
    stamp: String,
}

pub struct OwnCopy {
    pub made: SystemTime,
    pub folder: PathBuf,
    pub snapshot: Option<PathBuf>,
}

pub fn mark(folder: &Path, stamp: &str) -> Result<(), FileError> {
    files::write_durably(&folder.join(MARK_FILE), versioned::encode(&Mark { stamp: stamp.into() }).as_bytes(), 0o600)
}

pub fn copies(params: &Params) -> Vec<OwnCopy> {
    let paths = files::paths_in(&params.data_dir).unwrap_or_default();
    paths.into_iter().filter_map(|folder| recognise(params, folder)).collect()
}

fn recognise(params: &Params, folder: PathBuf) -> Option<OwnCopy> {
    let stamp = folder.file_name()?.to_str()?.strip_prefix(FOLDER_PREFIX)?;
    let named_time = DateTime::strptime(STAMP, stamp).ok()?;
    let found = folder.symlink_metadata().ok().filter(Metadata::is_dir)?;
    let made = found.modified().ok()?;

    let snapshot = snapshot_at(params, stamp);
    let pair = folder.join(DATABASE).metadata().ok().zip(snapshot.symlink_metadata().ok());
    let is_linked = pair.as_ref().is_some_and(|(one, other)| (one.dev(), one.ino()) == (other.dev(), other.ino()));
    let is_copied = pair.is_some_and(|(database, copy)| {
        let began = copy.created().or_else(|_| copy.modified());
        copy.len() == database.len() && began.is_ok_and(|began| is_same_moment(began, made))
    });

    // Version 0.1.0 left no mark, and a full disk takes none.
    let is_own = is_marked(&folder, stamp) || is_linked || was_touched_at(&folder, &found, named_time) == Some(true);
    is_own.then(|| OwnCopy { made, folder, snapshot: (is_linked || is_copied).then_some(snapshot) })
}

fn is_marked(folder: &Path, stamp: &str) -> bool {
    let text = files::read(&folder.join(MARK_FILE), 1024).ok().flatten().unwrap_or_default();
    versioned::decode::<Mark>(&text).is_ok_and(|mark| mark.stamp == stamp)
}

/// Whether the folder's times show that the agent set it aside at `named_time`. The agent sets the time of a folder
/// that already exists to the time in its new name, and changes nothing in it. `mv` leaves an older time. A copy is
/// born after its name was chosen, and its content changes after it does.
fn was_touched_at(folder: &Path, found: &Metadata, named_time: DateTime) -> Option<bool> {
    let since_epoch = TimeZone::system().to_timestamp(named_time).ok()?.as_second().try_into().ok()?;
    let named_time = SystemTime::UNIX_EPOCH + secs(since_epoch);
    let is_older = |part: &str| {
        fs::symlink_metadata(folder.join(part))
            .is_ok_and(|part| (part.ctime(), part.ctime_nsec()) < (found.mtime(), found.mtime_nsec()))
    };
    let is_new = found.created().is_ok_and(|born| born >= named_time);
    Some(!is_new && is_same_moment(found.modified().ok()?, named_time) && is_older("snap") && is_older("wal"))
}

fn is_same_moment(one: SystemTime, other: SystemTime) -> bool {
    one.duration_since(other).unwrap_or_else(|earlier| earlier.duration()) <= MOMENT
}
