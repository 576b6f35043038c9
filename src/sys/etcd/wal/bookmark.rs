//! Spares a process that reads the log again the segments that etcd has closed. A takeover reads it several times.

use std::cell::RefCell;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::replay::Replay;
use super::segment::Segment;

/// A file's times move in ticks, so a second change within one would not show.
pub const TICK: Duration = Duration::from_millis(50);

/// A file's path, inode, size and time of change. Any change to the file changes its stamp.
#[derive(PartialEq)]
pub struct Stamp(PathBuf, u64, u64, Duration);

/// The state at the end of a run of segments.
struct Bookmark {
    after: Vec<Stamp>,
    replay: Replay,
    crc: Option<u32>,
}

thread_local! {
    static LAST: RefCell<Option<Bookmark>> = const { RefCell::new(None) };
}

/// The stamps of the first segments that are closed and at rest. They must be taken before those are read.
pub fn stamps(segments: &[Segment]) -> Vec<Stamp> {
    let stamp = |segment: &Segment| {
        let file = segment.path.metadata().ok()?;
        let changed = Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec().try_into().ok()?);
        let is_at_rest = changed + TICK < SystemTime::now().duration_since(UNIX_EPOCH).ok()?;
        is_at_rest.then(|| Stamp(segment.path.clone(), file.ino(), file.len(), changed))
    };
    segments.split_last().map(|(_, closed)| closed.iter().map_while(stamp).collect()).unwrap_or_default()
}

/// How many of these segments have been read as they are, and the state after them.
pub fn find(stamps: &[Stamp]) -> Option<(usize, Replay, Option<u32>)> {
    LAST.with_borrow(|last| {
        last.as_ref().filter(|it| stamps.starts_with(&it.after)).map(|it| (it.after.len(), it.replay.clone(), it.crc))
    })
}

pub fn place(after: Vec<Stamp>, replay: Replay, crc: Option<u32>) {
    LAST.set(Some(Bookmark { after, replay, crc }));
}
