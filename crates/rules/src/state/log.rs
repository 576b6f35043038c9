//! What a member's write-ahead log says about that member.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

/// A member's ID. It is shown in hex, as `etcdctl member list` does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct MemberId(pub u64);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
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

/// What a member can do with its data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// The member is the only voter.
    Alone,
    /// The member is one of two voters.
    Paired,
    /// The member is one of three or more voters, so a write can be acknowledged without it.
    Crowded,
    Learner,
    Left,
}

impl Role {
    pub fn among(voters: usize) -> Role {
        match voters {
            0 | 1 => Role::Alone,
            2 => Role::Paired,
            _ => Role::Crowded,
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Role::Alone => "the only voter",
            Role::Paired => "one of two voters",
            Role::Crowded => "one of more than two voters",
            Role::Learner => "a learner",
            Role::Left => "a removed member",
        })
    }
}

impl Log {
    /// The role of this log's member. A change beyond the stored commit may or may not have taken effect, so the weaker
    /// reading counts.
    pub fn role(&self) -> Role {
        if self.removed {
            Role::Left
        } else if self.committed.voters.contains(&self.identity.member) {
            Role::among(self.committed.voters.union(&self.latest.voters).count())
        } else {
            Role::Learner
        }
    }

    pub fn lists_voter(&self, other: Identity) -> bool {
        self.identity.cluster == other.cluster
            && (self.committed.voters.contains(&other.member) || self.latest.voters.contains(&other.member))
    }

    /// Whether this log's own member votes by either reading, where `role` takes the weaker.
    pub fn may_vote(&self) -> bool {
        self.lists_voter(self.identity)
    }

    pub fn is_beyond(&self, other: &Log) -> bool {
        other.lacks(self.identity, self.commit)
    }

    /// Whether this log ends before what a member of its cluster has committed.
    pub fn lacks(&self, member: Identity, commit: u64) -> bool {
        self.identity.cluster == member.cluster && self.last_index < commit
    }

    /// The last term and index, in the order in which raft compares logs.
    pub fn position(&self) -> (u64, u64) {
        (self.last_term, self.last_index)
    }
}

impl fmt::Display for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of cluster {} at index {}", self.role(), self.identity.cluster, self.last_index)
    }
}
