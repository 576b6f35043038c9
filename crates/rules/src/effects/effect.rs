//! The smallest things that the agent does.

use crate::decide::Write;
use crate::state::attributes::{Attribute, Change};
use crate::state::data::Record;
use crate::state::etcd::Who;
use crate::state::log::{Identity, MemberId};
use crate::state::report::Report;
use crate::state::witness::Stance;

/// One part of a step. An effect that fails ends its step.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    Publish(Report),
    /// Publishes the offer of a stopped instance, for the data as it is now.
    Offer,
    ForgetReport(String),
    SetAttributes(Vec<Change>),
    /// Sets each of these attributes that exists to this value.
    Overwrite(Vec<Attribute>, String),
    Remember(Note),
    /// Names a point at which the lab can kill the agent.
    Passed(&'static str),

    SaveRecord(Record),
    RemoveRecord,
    TakePermit(Identity),
    DropPermit,

    SaveStance(Stance),
    /// Fails if the witness does, or if another node has created the record first.
    Contend(Write),
    /// A failure is only noted, and suspends the witness.
    WriteWitness(Write),
    /// Records an order after the chain's end, whatever that says. The order goes ahead even if the witness fails.
    RecordOrder,

    CommitTail,
    /// Raises raft's term in the log. A peer that is not fenced could otherwise take the entries that the forced start
    /// appends for its own, and acknowledge a write that this log lacks.
    RaiseTerm,
    /// Makes a one-member cluster from the database, beside the data, with the revision raised by this much.
    Restore(Option<u64>),
    /// Puts the data that `restore` has made from a snapshot where `Restore` would have.
    TakeStaged,
    /// Saves the record, with the identity of the restored data.
    RecordRestored(Record),
    MoveRestoredIn,
    MoveDataAside,
    MoveDataToBin,
    EmptyBin,
    /// With backups off, deletes the old data now that the new is proven.
    PruneProven,

    /// Fails unless the peer's port 2380 answers.
    CheckLink,
    /// Fails unless the image runs, and holds an etcd that the cluster takes.
    TryLaunch,
    /// Fails unless a database of this size fits.
    MakeRoom(u64),
    HoldConfig,
    WriteConfig(Launch),
    /// Takes `force-new-cluster` out of `config.yaml`.
    Unforce,
    /// Unforces, or writes this if there is no `config.yaml`, and does the container's follow-up work. The text is the
    /// version that the running etcd reports.
    Settle(Launch, Option<String>),
    RunEtcd,
    EndEtcd(Ending),
    Await(Awaited),
    /// Launches a new learner once more if it is stuck behind its own snapshot.
    AwaitLearner(Launch),

    /// Fails unless a linearizable read succeeds here.
    Read,
    /// Hands leadership to this member. It may fail, at the cost of an election.
    HandOver(MemberId),
    /// Goes on serving for [`CLIENTS_RETRY`](super::CLIENTS_RETRY).
    Linger,
    /// Adds the other node to the member list of the one that is asked.
    AddLearner(Via),
    Promote(Via, MemberId),
    Remove(Via, MemberId),
    Leave(MemberId),
    Readdress(MemberId, Who),
    /// Clears the CORRUPT alarms.
    Disarm,
}

/// What the next look must know.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Note {
    Claimed,
    /// An order here counts as the agent's own claim. One that cannot be deleted must not read as an order, and the
    /// next start tries again.
    Disowned,
    NotClaimed,
    NotOrdered,
    NotRenounced,
    SeedBegan,
    /// A sweep has read the witness.
    Consulted,
    Seeding,
    Joining,
    Reloading,
    Crashed,
    /// The data that etcd failed on is out of the picture.
    Forgiven,
    Yielded,
    StoodDown,
    Starting,
    Stopped,
}

/// Whose etcd is asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Via {
    Here,
    Peer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Launch {
    pub mode: Mode,
    pub bump: Option<Bump>,
    /// The launch applies the current manifest and parameters.
    pub renew: bool,
    /// etcd runs its initial corruption check, which dials every other member and waits long for one that is down.
    pub corruption_check: bool,
    /// etcd keeps the CA bundle that it loaded, as the one on disk is known to be unusable.
    pub keep_bundle: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Resumes from the data, or joins the listed members if there is none.
    Existing,
    /// Drops every other member, at each start with this file.
    Forced,
    /// As `Forced`, but on a client port that no client knows.
    Replay,
    /// Makes a new, empty cluster.
    Bootstrap,
}

/// How far OpenShift's etcd raises the revision at a forced start. Upstream's ignores it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bump {
    /// The revision rises as far as under the shell agent.
    Usual,
    By(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Kill,
    /// etcd gets a moment to close, and is then killed.
    Brief,
    /// etcd gets time to write its database out.
    Flush,
}

/// A launched etcd's first sign of life. Waiting for it is cheaper than looking at every fact again and again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Awaited {
    SoleVoter(Identity),
    /// The sign is awaited from two members: this one, and the peer's.
    Pair(Identity, Identity),
    Status,
    /// The sign is an answer on the peer port, as this etcd cannot reach quorum and so answers no client.
    PeerPort,
}

impl Effect {
    /// Whether a failure of this effect counts as a crash of etcd, so that a node on which none can run fails its
    /// monitor, and its peer takes over.
    pub fn is_vital(&self) -> bool {
        use Effect::*;
        matches!(
            self,
            CommitTail
                | RaiseTerm
                | Restore(Some(_))
                | WriteConfig(_)
                | RunEtcd
                | SaveRecord(Record { seed: Some(_), .. })
        )
    }
}
