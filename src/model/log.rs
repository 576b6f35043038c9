//! What a member's write-ahead log says about that member.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

/// Shown in hex, as `etcdctl member list` does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct MemberId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ClusterId(pub u64);

impl fmt::Display for MemberId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}", self.0)
    }
}

impl fmt::Display for ClusterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}", self.0)
    }
}

/// One life of one member. Every rejoin gets a new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    pub cluster: ClusterId,
    pub member: MemberId,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Roster {
    pub voters: BTreeSet<MemberId>,
    pub learners: BTreeSet<MemberId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Log {
    pub identity: Identity,
    /// The stored commit index. It can lag behind what clients were told.
    pub commit: u64,
    pub last_term: u64,
    pub last_index: u64,
    /// The members as of `commit`.
    pub committed: Roster,
    /// The members as of `last_index`.
    pub latest: Roster,
    /// The log holds this member's own removal, committed or not.
    pub removed: bool,
}
