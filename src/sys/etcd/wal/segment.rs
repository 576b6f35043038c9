//! The files that make up a log.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::error::{Damage, WalError};
use crate::files::{failed_to, paths_in};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Segment {
    pub sequence: u64,
    pub first_index: u64,
    pub path: PathBuf,
}

impl Segment {
    pub fn open(&self, options: &mut OpenOptions) -> io::Result<File> {
        // Opening a FIFO would block for ever.
        let file = options.read(true).custom_flags(libc::O_NONBLOCK).open(&self.path)?;
        if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("not a regular file")) }
    }
}

pub fn folder(data_dir: &Path) -> PathBuf {
    data_dir.join("member/wal")
}

/// The segments, oldest first. There are none only if there is certainly no log.
pub fn list(data_dir: &Path) -> Result<Vec<Segment>, WalError> {
    let folder = folder(data_dir);
    let (mut segments, mut stray) = (Vec::new(), None);
    for path in paths_in(&folder).map_err(failed_to("list", &folder))? {
        match numbers_in(&path, "wal") {
            Some((sequence, first_index)) => segments.push(Segment { sequence, first_index, path }),
            None if path.extension().is_some_and(|extension| extension == "wal") => stray = Some(path),
            None => {}
        }
    }
    segments.sort();
    match stray {
        // etcd passes over such a file, but takes it as a sign that the member has a log.
        Some(path) if segments.is_empty() => Err(Damage::BadName.at(&path, 0)),
        _ => Ok(segments),
    }
}

/// Where the last run of consecutive segments begins. etcd cannot use those before it.
pub fn oldest_usable(segments: &[Segment]) -> usize {
    segments.windows(2).rposition(|pair| pair[1].sequence - pair[0].sequence != 1).map_or(0, |before| before + 1)
}

/// The segment that etcd would start from, going by the names of its snapshot files. That is only a guess until the
/// segment is read.
pub fn likely_start(data_dir: &Path, segments: &[Segment]) -> Option<usize> {
    let snapshots = paths_in(&data_dir.join("member/snap")).ok()?;
    let (_term, index) = snapshots.iter().filter_map(|path| numbers_in(path, "snap")).max()?;
    segments.iter().rposition(|segment| segment.first_index <= index)
}

/// The two numbers in `<hex>-<hex>.<extension>`.
fn numbers_in(path: &Path, extension: &str) -> Option<(u64, u64)> {
    let stem = path.file_name()?.to_str()?.strip_suffix(extension)?.strip_suffix('.')?;
    let (first, second) = stem.split_once('-')?;
    let number = |digits: &str| u64::from_str_radix(digits, 16).ok().filter(|_| digits.len() == 16);
    Some((number(first)?, number(second)?))
}
