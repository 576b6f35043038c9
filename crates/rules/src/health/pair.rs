//! One look at both nodes.

use std::net::IpAddr;

use super::place::Place;
use crate::ops::activity::Operations;
use crate::state::advice::{Advice, Problem};
use crate::state::data::{Data, Holding};
use crate::state::etcd::{Etcd, Status};
use crate::state::facts::Facts;
use crate::state::log::Role;
use crate::state::notes::Notes;

pub struct Pair {
    pub here: Side,
    pub peer: Option<Side>,
    /// What the agent on this node would see.
    pub facts: Facts,
    /// The first of Pacemaker's settings that would defeat a takeover or a rejoin.
    pub misconfigured: Option<Problem>,
    /// For a refused certificate, where neither node finds a fault in its own files.
    pub distrust: Advice,
    /// Not on OpenShift, so the first cluster is made by `init`.
    pub plain: bool,
    pub resource: String,
    pub operations: Operations,
}

pub struct Side {
    pub name: String,
    pub ip: IpAddr,
    pub etcd: Etcd,
    /// Known of this node while etcd does not answer, and of a peer that offers it.
    pub holding: Option<Holding>,
    pub place: Place,
    /// A peer that runs another agent, or an earlier release, has none.
    pub notes: Option<Notes>,
    /// Of its certificate, in seconds since the epoch.
    pub expires: Option<i64>,
}

impl Pair {
    /// This node, then its peer.
    pub fn sides(&self) -> impl Iterator<Item = &Side> {
        [&self.here].into_iter().chain(&self.peer)
    }

    /// The leader's view, or else that of any member that serves.
    pub fn serving(&self) -> Option<&Status> {
        self.sides().filter_map(|side| side.etcd.serving()).max_by_key(|status| status.leads())
    }

    /// Both serve, and neither knows of the other.
    pub fn is_split(&self) -> bool {
        let both = self.here.etcd.serving().zip(self.peer.as_ref().and_then(|peer| peer.etcd.serving()));
        both.is_some_and(|(a, b)| a.entry_of(b.identity).is_none() && b.entry_of(a.identity).is_none())
    }

    pub fn has_two_voters(&self) -> bool {
        are_two_voters(&self.here.etcd, self.peer.as_ref().map_or(&Etcd::Down, |peer| &peer.etcd))
    }

    /// One of a node's notes, as `status` shows it on this node.
    pub fn note(&self, side: &Side, pick: fn(&Notes) -> &Option<Problem>) -> Option<Problem> {
        let Problem { why, mut cure } = pick(side.notes.as_ref()?).clone()?;
        cure.node = cure.node.or(Some(side.name.clone())).filter(|node| *node != self.here.name);
        Some(cure.cures(format!("on {}, {why}", side.name)))
    }

    /// The first such note of either node.
    pub fn any_note(&self, pick: fn(&Notes) -> &Option<Problem>) -> Option<Problem> {
        self.sides().find_map(|side| self.note(side, pick))
    }
}

impl Side {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn data(&self) -> Option<&Data> {
        self.holding.as_ref().map(|holding| &holding.data)
    }
}

pub fn are_two_voters(a: &Etcd, b: &Etcd) -> bool {
    let counts =
        |a: &Status, b: &Status| a.role() != Role::Alone && a.entry_of(b.identity).is_some_and(|entry| !entry.learner);
    a.serving().zip(b.serving()).is_some_and(|(a, b)| counts(a, b) && counts(b, a))
}
