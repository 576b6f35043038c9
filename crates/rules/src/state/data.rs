//! A node's data: etcd's log, and the agent's record of what the log cannot say.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::log::{Identity, Log, Role};
use super::orders::Orders;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Data {
    Log(Log),
    Empty,
    Damaged(String),
    /// An etcd that is not the agent's runs on the data, such as OpenShift's static pod.
    InUse,
    Unknown(String),
}

impl Data {
    pub fn log(&self) -> Option<&Log> {
        match self {
            Data::Log(log) => Some(log),
            Data::Empty | Data::Damaged(_) | Data::InUse | Data::Unknown(_) => None,
        }
    }

    /// Whether there is no data, or only the log of an etcd that ended before its first entry.
    pub fn is_blank(&self) -> bool {
        *self == Data::Empty || self.log().is_some_and(|log| log.last_index == 0)
    }

    pub fn role(&self) -> Option<Role> {
        self.log().map(Log::role)
    }

    /// This data, with a proven member counted as a voter. etcd stores a commit index only with the next entry, so a
    /// killed member's log can lack that of its promotion. A member that has been proven complete was a voter by then.
    pub fn with_proof(mut self, permit: Option<Identity>, record: Option<&Record>) -> Data {
        if let Data::Log(log) = &mut self {
            let recorded = record.is_some_and(|record| record.complete && record.identity == log.identity);
            let member = log.identity.member;
            if (recorded || permit == Some(log.identity)) && log.latest.voters.contains(&member) {
                log.committed.learners.remove(&member);
                log.committed.voters.insert(member);
            }
        }
        self
    }
}

impl fmt::Display for Data {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Data::Log(log) => log.fmt(f),
            Data::Empty => f.write_str("without data"),
            Data::Damaged(why) => write!(f, "damaged ({why})"),
            Data::InUse => f.write_str("in use by another etcd"),
            Data::Unknown(why) => write!(f, "unreadable ({why})"),
        }
    }
}

/// Why a node may go on alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ground {
    /// The node held its permit when the peer was fenced or stopped.
    Survivor,
    /// Both instances are stopped, and the peer has shown that it has not gone on alone.
    Agreed,
    /// The peer is gone, and the node is the first to create the witness's next record.
    Witness,
    Ordered,
}

/// How far a seed has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Seed {
    /// One forced start finishes the seed.
    Forcing,
    /// A forced start that no client can reach brings the database up to the log, and shows the revision.
    Replaying,
    /// The log is replayed, and the revision is to be raised.
    Bumping,
}

/// An order's demand on the revision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Raise {
    pub to: u64,
    pub by: u64,
}

/// What the peer's data has shown about this data. It is written down, as the peer may be gone at the next look.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dispute {
    /// The peer has writes that this data lacks.
    Behind,
    /// The peer went on from data that lacks writes of this one.
    Ahead,
}

/// What is known about the data and cannot be read from its log. It is kept beside the data, and written before the
/// step that it describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Record {
    pub identity: Identity,
    /// This member has been shown to hold every acknowledged write.
    pub complete: bool,
    /// This member was last the only voter. That speaks for a log that can no longer be read.
    pub alone: bool,
    /// An order chose this data over whatever the peer has.
    pub outranks: bool,
    pub seed: Option<Seed>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub raise: Option<Raise>,
    #[serde(default, skip_serializing_if = "Orders::is_empty")]
    pub orders: Orders,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dispute: Option<Dispute>,
    /// etcd has flagged this data as corrupt, and it has not served since.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub suspect: bool,
}

impl Record {
    /// A record that claims nothing.
    pub fn of(identity: Identity) -> Record {
        let (seed, raise, orders, dispute, suspect) = Default::default();
        Record { identity, complete: false, alone: false, outranks: false, seed, raise, orders, dispute, suspect }
    }
}

/// The log and the record, read together.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Holding {
    pub data: Data,
    /// This data may hold writes that the other node lacks.
    pub alone: bool,
    pub complete: bool,
    pub outranks: bool,
    #[serde(default, skip_serializing_if = "Orders::is_empty")]
    pub orders: Orders,
}

impl Holding {
    pub fn new(data: Data, record: Option<&Record>) -> Holding {
        let record = record.filter(|record| data.log().is_none_or(|log| log.identity == record.identity));
        let alone = match data.role() {
            Some(role) => role == Role::Alone || record.is_some_and(|record| record.seed.is_some()),
            None => record.is_some_and(|record| record.alone),
        };
        let readable = data.log().is_some();
        Holding {
            complete: readable && (alone || record.is_some_and(|record| record.complete)),
            outranks: readable && alone && record.is_some_and(|record| record.outranks),
            orders: record.map(|record| record.orders).unwrap_or_default(),
            alone,
            data,
        }
    }

    /// Whether an order chose this data, and is not among those that the other node knows.
    pub fn has_order_beyond(&self, known: Orders) -> bool {
        self.outranks && !known.know_newest_of(self.orders)
    }

    /// Whether an order chose this data, and the other data is not what came of that order.
    pub fn overrules(&self, other: &Holding) -> bool {
        let was_admitted =
            |(mine, its): (&Log, &Log)| mine.latest.learners.contains(&its.identity.member) && its.is_beyond(mine);
        self.has_order_beyond(other.orders) && !self.data.log().zip(other.data.log()).is_some_and(was_admitted)
    }

    /// Whether this log has committed entries that the other would hold, had it not gone back in time.
    pub fn disproves(&self, other: &Holding) -> bool {
        self.data.log().zip(other.data.log()).is_some_and(|(mine, its)| {
            let catches_up = !other.complete && mine.lists_voter(its.identity) && its.lists_voter(mine.identity);
            mine.is_beyond(its) && !catches_up && !other.overrules(self)
        })
    }
}
