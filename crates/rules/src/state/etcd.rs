//! What a running etcd says about itself.

use std::fmt;

use serde::{Serialize, Serializer};

use super::alarm::{Alarm, Kind};
use super::log::{Identity, MemberId, Role};

/// How far a learner may lag when it is promoted. etcd's own test, 90% of the index, can be millions of entries.
const CAUGHT_UP: u64 = 2000;

/// The reason that is given when etcd denies the agent's user. The last release sends it to its peer word for word.
pub const NO_ROLE: &str = "etcd's authentication is on, and this node's user lacks the root role";

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Etcd {
    /// There is no process, or the connection was refused.
    Down,
    Unknown(String),
    /// The process is there and neither port answers: it is loading its data, or hangs.
    Silent,
    /// Only the peer port answers, as after a start without quorum.
    Waiting,
    /// etcd is there, but a certificate was refused, or the user that it names.
    Untrusted(Distrust),
    Answers(Status),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Distrust {
    Certificate(String),
    /// etcd accepts the certificate, and denies the user that it names. A role mends that, and no certificate does.
    User,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Status {
    pub identity: Identity,
    pub learner: bool,
    pub leader: Option<MemberId>,
    pub index: u64,
    pub applied: u64,
    /// The revision of the keys, which clients see.
    pub revision: u64,
    pub size: u64,
    /// The size that a defragmentation would leave.
    pub size_in_use: u64,
    pub version: String,
    pub alarms: Vec<String>,
    /// A linearizable read succeeded, and no CORRUPT alarm stands.
    pub serving: bool,
    /// The members, as listed after that read. A learner lists nobody.
    pub members: Vec<Member>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Member {
    pub id: MemberId,
    pub who: Who,
    pub learner: bool,
    pub started: bool,
    /// The member is one of the two nodes, listed with another peer URL than that node's.
    pub misplaced: bool,
}

/// Whose member it is, as seen from the node that observes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Who {
    Me,
    Peer,
    Stranger,
}

impl Etcd {
    pub fn bad_certificate(why: impl Into<String>) -> Etcd {
        Etcd::Untrusted(Distrust::Certificate(why.into()))
    }

    pub fn status(&self) -> Option<&Status> {
        match self {
            Etcd::Answers(status) => Some(status),
            Etcd::Down | Etcd::Unknown(_) | Etcd::Silent | Etcd::Waiting | Etcd::Untrusted(_) => None,
        }
    }

    pub fn serving(&self) -> Option<&Status> {
        self.status().filter(|status| status.serving)
    }

    /// Whether etcd is known to be up, with or without quorum.
    pub fn is_up(&self) -> bool {
        matches!(self, Etcd::Waiting | Etcd::Untrusted(_) | Etcd::Answers(_))
    }

    /// Whether etcd says itself that it has no leader. A slow read is no such evidence.
    pub fn is_leaderless(&self) -> bool {
        *self == Etcd::Waiting || self.status().is_some_and(|status| status.leader.is_none())
    }
}

impl fmt::Display for Distrust {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Distrust::Certificate(why) => why,
            Distrust::User => NO_ROLE,
        })
    }
}

impl Serialize for Distrust {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl fmt::Display for Etcd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Etcd::Down => f.write_str("is not running"),
            Etcd::Unknown(why) => write!(f, "cannot be reached ({why})"),
            Etcd::Silent => f.write_str("does not answer"),
            Etcd::Waiting => f.write_str("waits for quorum"),
            Etcd::Untrusted(why @ Distrust::User) => write!(f, "refuses the agent ({why})"),
            Etcd::Untrusted(why) => write!(f, "has a certificate problem ({why})"),
            Etcd::Answers(status) if status.serving => f.write_str("serves"),
            Etcd::Answers(status) if status.leader.is_none() => f.write_str("has no leader"),
            Etcd::Answers(status) if status.has_alarm(Kind::Corrupt) => f.write_str("reports corruption"),
            Etcd::Answers(status) if status.learner => f.write_str("is a learner"),
            Etcd::Answers(_) => f.write_str("is slow to answer"),
        }
    }
}

impl Status {
    pub fn role(&self) -> Role {
        if self.learner { Role::Learner } else { Role::among(self.members.iter().filter(|m| !m.learner).count()) }
    }

    pub fn member(&self, who: Who) -> Option<&Member> {
        self.members.iter().find(|member| member.who == who)
    }

    pub fn entry_of(&self, identity: Identity) -> Option<&Member> {
        self.members.iter().find(|member| member.id == identity.member && self.identity.cluster == identity.cluster)
    }

    pub fn has_caught_up_with(&self, voter: &Status) -> bool {
        self.leader.is_some() && self.applied.saturating_add(CAUGHT_UP) >= voter.index
    }

    pub fn leads(&self) -> bool {
        self.leader == Some(self.identity.member)
    }

    pub fn raised(&self, kind: Kind) -> impl Iterator<Item = Alarm> {
        self.alarms.iter().filter_map(|text| Alarm::parse(text)).filter(move |alarm| alarm.kind == kind)
    }

    pub fn has_alarm(&self, kind: Kind) -> bool {
        self.raised(kind).next().is_some()
    }

    /// Whether a CORRUPT alarm names this member, or none.
    pub fn is_suspect(&self) -> bool {
        self.raised(Kind::Corrupt).any(|alarm| alarm.member.is_none_or(|id| id == self.identity.member))
    }
}
