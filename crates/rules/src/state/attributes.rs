//! The Pacemaker attributes that OpenShift, administrators and the shell agent read and write.

use std::collections::BTreeMap;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Attribute {
    NodeIp,
    Revision,
    /// A copy of `revision` that only this agent keeps. Where the two differ, the shell agent wrote last.
    RevisionMark,
    /// A bound above every revision of a key that this node has seen. It outlasts the data, and shows while the node is
    /// off.
    RevisionCeiling,
    ClusterId,
    MemberId,
    RemovalLock,
    /// An administrator's order to go on alone, or an agent's claim toward the shell agent.
    ForceNewCluster,
    RestartNoLeave,
    /// A mark that is set beside the agent's own claim, and so tells it from an order.
    OwnClaim,
    /// `podman-etcd restart` asks a node to try its next launch.
    TrialRequest,
    /// `podman-etcd restore` is about to replace the data, so the next stop need not wait for clients.
    QuickStop,
    /// This node serves as the only voter. On a tuned pair, that wins it a fencing race.
    OnlyVoter,
    PromotionScore,
    StandaloneNode,
    LearnerNode,
    /// The agent has turned Pacemaker's fence action to `off`, until this node's peer has heard of an order.
    PeerKeptOff,
    /// Pacemaker's fence action under its old name. The next variant is its new one.
    StonithAction,
    FencingAction,
    /// The place and the chain that `witness set` has chosen for the pair.
    Witness,
}

/// The mark of a node that has no `revision`.
pub const NO_REVISION: &str = "none";

/// A new value, or a deletion, for this node or the cluster.
pub type Change = (Attribute, Option<String>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Attributes {
    /// This node's attributes, and the cluster's.
    pub here: BTreeMap<Attribute, String>,
    pub peer: BTreeMap<Attribute, String>,
    /// Pacemaker has run this resource's agent on the peer since the peer joined.
    pub peer_probed: bool,
}

impl Attributes {
    pub fn here(&self, attribute: Attribute) -> Option<&str> {
        self.here.get(&attribute).map(String::as_str)
    }

    pub fn peer(&self, attribute: Attribute) -> Option<&str> {
        self.peer.get(&attribute).map(String::as_str)
    }

    pub fn peer_is_marked(&self) -> bool {
        self.peer(Attribute::RevisionMark) == Some(self.peer(Attribute::Revision).unwrap_or(NO_REVISION))
    }
}
