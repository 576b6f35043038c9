//! The witness: a chain of numbered records in a third place, and what each node remembers about it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::log::{ClusterId, Identity, MemberId};

/// Each `witness set` begins a chain with a new random ID. etcd's cluster ID would not do, as an order changes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ChainId(pub u64);

impl fmt::Display for ChainId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// What one record says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    #[default]
    Begun,
    /// The member IDs are in ascending order.
    BothVote(ClusterId, [MemberId; 2]),
    Alone(Identity),
    /// An order has begun. It names nobody, as its data is not in force until it serves.
    Ordered,
}

impl Entry {
    /// The entry that describes a voter, and the other voter if there is one.
    pub fn of(voter: Identity, partner: Option<MemberId>) -> Entry {
        let both = |other: MemberId| Entry::BothVote(voter.cluster, [voter.member.min(other), voter.member.max(other)]);
        partner.map_or(Entry::Alone(voter), both)
    }

    pub fn names(self, identity: Identity) -> bool {
        match self {
            Entry::BothVote(cluster, members) => cluster == identity.cluster && members.contains(&identity.member),
            Entry::Alone(voter) => voter == identity,
            Entry::Begun | Entry::Ordered => false,
        }
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Entry::Begun => f.write_str("the chain has begun"),
            Entry::BothVote(_, [first, second]) => write!(f, "members {first} and {second} both vote"),
            Entry::Alone(voter) => write!(f, "member {} is alone", voter.member),
            Entry::Ordered => f.write_str("an order was given"),
        }
    }
}

/// One record in its place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Link {
    pub number: u32,
    /// A random number, which tells this record from one that took its place in a store that was rolled back.
    pub nonce: u32,
    pub entry: Entry,
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "record {}: {}", self.number, self.entry)
    }
}

/// The chain's last record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct End {
    pub link: Link,
    /// The highest index that has been stored under this record. A log that ends below it has gone back in time.
    pub index: u64,
    /// A random number that is stored with the index, and so changes for as long as a node sweeps.
    pub pulse: u32,
    /// A record that this node has seen has since been replaced.
    pub rewritten: bool,
}

/// What one look has read at the witness.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Chain {
    #[default]
    NotAsked,
    /// The store is out of reach, empty or rolled back.
    Unusable(String),
    Ends(End),
}

impl Chain {
    pub fn end(&self) -> Option<&End> {
        match self {
            Chain::Ends(end) => Some(end),
            Chain::NotAsked | Chain::Unusable(_) => None,
        }
    }
}

/// What a node keeps on disk about the witness, and tells its peer.
///
/// A node may *rely* on the witness, and go on alone by its record only, once the peer is *bound* never to seed without
/// a record. Each direction has a counter, so that an old report cannot undo a newer step. An odd `asked` asks the peer
/// for that promise, and the next even one releases the peer from it. `granted` is the peer's counter, as last accepted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stance {
    pub chain: ChainId,
    /// The counters hold for this member and this partner only.
    pub member: Identity,
    /// The other voter, or the last one that there was.
    pub partner: Option<MemberId>,
    pub asked: u32,
    pub granted: u32,
    pub relies: bool,
    /// The witness could be read and written when it was last tried.
    pub reaches: bool,
    /// The peer was last seen to have this chain too, and so would record an order.
    pub shared: bool,
    /// The last record that this node has seen.
    pub seen: Link,
    /// The records up to this number are older than this node's data, so none of them is a rival's.
    pub past: u32,
}

impl Stance {
    pub fn asks(&self) -> bool {
        self.asked % 2 == 1
    }

    pub fn has_promised(&self) -> bool {
        self.granted % 2 == 1
    }

    pub fn released(self) -> Stance {
        Stance { relies: false, asked: self.asked.next_multiple_of(2), ..self }
    }

    /// Whether `other` is the stance of this one's partner toward it.
    pub fn mirrors(&self, other: &Stance) -> bool {
        self.member.cluster == other.member.cluster
            && (self.partner, other.partner) == (Some(other.member.member), Some(self.member.member))
    }
}

/// The witness, as one node knows it. A node that has never had one has none of this.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Witness {
    /// The chain that `witness set` has given this node. After a removal, the stance stays for the peer's sake.
    pub chain: Option<ChainId>,
    pub stance: Stance,
    /// The stored stance cannot be read, so it may hold any promise.
    pub is_damaged: bool,
    /// In a split Pacemaker would switch this node off first, so it lets its peer reach the witness first.
    pub defers: bool,
    /// It is time to read the chain's end and to store the index.
    pub is_due: bool,
    /// Why the last write to the witness failed.
    pub write_fault: Option<String>,
}

impl Witness {
    /// Whether the stance is about the chain that is set.
    pub fn is_current(&self) -> bool {
        self.chain == Some(self.stance.chain)
    }

    /// The stance after an order, which outranks every record that this node has seen. `recorded` is the order's own.
    pub fn after_order(&self, recorded: Option<Link>) -> Stance {
        let known = if self.is_current() { self.stance.seen } else { Link::default() };
        let (chain, seen) = (self.chain.unwrap_or(self.stance.chain), recorded.unwrap_or(known));
        Stance { chain, seen, past: seen.number, ..self.stance.released() }
    }

    pub fn published(&self) -> Option<Stance> {
        (!self.is_damaged).then_some(self.stance)
    }
}
