//! Reads etcd's write-ahead log, commits its tail before a forced start, and writes the log of a replay.
//!
//! Memory does not grow with the log. The reader holds one record (at most 32 MiB) and the membership changes since
//! the last snapshot (at most 32 MiB, for at most 1,024 members). A log beyond these limits counts as damaged.

mod bookmark;
mod error;
mod follow;
mod hole;
mod lock;
mod members;
mod records;
mod replay;
mod scan;
mod script;
mod segment;
mod tail;
#[cfg(test)]
pub(super) mod tests;
mod wire;

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;

pub use self::error::WalError;
pub use self::follow::{Position, Stretch, find as find_stretch};
pub use self::script::Blank;
pub use self::wire::Entry;
use rules::state::log::{Log, MemberId};

/// Everything the log says, for a person to read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Examined {
    pub log: Log,
    /// The log's segments, oldest first.
    pub segments: Vec<SegmentSummary>,
    /// The newest snapshot that counts, or 0 before the first.
    pub snapshot_index: u64,
    /// The stored term. After a crash it can be below `log.last_term`.
    pub term: u64,
    /// The last write was cut short. It was never acknowledged, and etcd drops it at its next start.
    pub torn: bool,
    /// An item for each member in `log.committed` or `log.latest`.
    pub members: BTreeMap<MemberId, MemberDetails>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct SegmentSummary {
    pub name: String,
    pub first_index: u64,
    /// Whether the segment was read. A snapshot can make that needless.
    pub read: bool,
}

/// A member's name and peer URLs. Snapshots list IDs only, so either field is empty once the entry that set it is gone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct MemberDetails {
    pub name: Option<String>,
    pub peer_urls: Vec<String>,
}

/// What the log under `data_dir` says about its member, or `None` if there is certainly no log.
///
/// Takes no lock and writes nothing, so etcd may be running.
pub fn read(data_dir: &Path) -> Result<Option<Log>, WalError> {
    Ok(examine(data_dir)?.map(|examined| examined.log))
}

/// What [`read`] gives, with details.
pub fn examine(data_dir: &Path) -> Result<Option<Examined>, WalError> {
    Ok(scan::beside_etcd(data_dir)?.map(|scan| scan.examined))
}

/// Whether a process holds etcd's lock on the log.
pub fn in_use(data_dir: &Path) -> Result<bool, WalError> {
    lock::any_held(&segment::list(data_dir)?)
}

/// Marks every entry as committed, so that `force-new-cluster` keeps them all. Returns how many that saved.
///
/// Safe to repeat, also after a crash. Only a forced start may follow.
pub fn commit_tail(data_dir: &Path) -> Result<u64, WalError> {
    tail::commit(data_dir, 0)
}

/// Raises the stored term by one, so that the entries of a forced start cannot pass for the peer's. It must follow
/// [`commit_tail`].
pub fn raise_term(data_dir: &Path) -> Result<(), WalError> {
    tail::commit(data_dir, 1).map(drop)
}
