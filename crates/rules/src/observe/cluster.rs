//! The facts from Pacemaker.

use std::time::Duration;

use crate::decide::all_is_well;
use crate::memory::Memory;
use crate::state::attributes::Attributes;
use crate::state::etcd::Etcd;
use crate::state::fact::Fact;
use crate::state::facts::{Cluster, Facts, Here, Occasion, Peer, Presence};
use crate::state::report::Report;
use crate::state::witness::Chain;

/// What Pacemaker's tools said. All of it is absent where no Pacemaker runs.
pub struct Told {
    pub peer_name: String,
    pub status: Fact<Scheduled>,
    pub plan: Option<Planned>,
    pub attributes: Fact<Attributes>,
    /// This node's report, from the same query as the peer's.
    pub own_report: Fact<Report>,
    pub peer_report: Fact<Report>,
}

#[derive(Clone, Copy)]
pub struct Scheduled {
    pub fencing: bool,
    pub managed: bool,
    pub peer: Presence,
    pub peer_is_monitored: bool,
}

/// What the scheduler would do next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Planned {
    pub starts_peer: bool,
    pub stops_here: bool,
}

/// Whether this is a sweep beside a healthy etcd, which needs neither Pacemaker's status nor the peer's etcd.
pub fn is_routine(occasion: Occasion, here: &Here) -> bool {
    occasion == Occasion::Monitor && all_is_well(here)
}

pub fn needs_plan(occasion: Occasion, here: &Here, status: &Fact<Scheduled>) -> bool {
    let is_stopped = status.known().is_some_and(|status| status.peer == Presence::Stopped);
    is_stopped && here.etcd.serving().is_none() && occasion != Occasion::PeerStopped
}

/// Whether the peer's fencing, join, probe, start or first monitor is due, but cannot begin before this action ends.
pub fn holds_peer_up(told: &Told) -> bool {
    told.status.known().is_some_and(|status| match status.peer {
        Presence::Doubtful => true,
        Presence::Stopped => {
            told.plan.is_some_and(|plan| plan.starts_peer) || told.attributes.known().is_some_and(|it| !it.peer_probed)
        }
        Presence::Running => !status.peer_is_monitored,
        Presence::Offline | Presence::Starting => false,
    })
}

pub fn with_cluster(occasion: Occasion, mut here: Here, told: Told, memory: &mut Memory) -> Facts {
    let plan = told.plan.filter(|_| needs_plan(occasion, &here, &told.status)).unwrap_or_default();
    let cluster = match told.status {
        Fact::Absent => Fact::Absent,
        _ if is_routine(occasion, &here) => Fact::not_asked(),
        Fact::Unknown(why) => Fact::Unknown(why),
        Fact::Known(Scheduled { fencing, managed, peer, .. }) => {
            let peer = if plan.starts_peer { Presence::Starting } else { peer };
            Fact::Known(Cluster { fencing, managed, peer, stops_here: plan.stops_here })
        }
    };
    if !cluster.is_absent() && !matches!(told.own_report, Fact::Unknown(_)) {
        memory.published = told.own_report.known().cloned();
        here.published = memory.published.clone();
    }
    let peer = Peer {
        name: told.peer_name,
        report: told.peer_report,
        etcd: Etcd::Unknown("not asked".into()),
        reported_before: memory.peer_reported,
        being_deleted: false,
        restarting_for: Duration::ZERO,
        turn_for: Duration::ZERO,
        unheard_for: Duration::ZERO,
        lost_for: Duration::ZERO,
        unmarked_for: Duration::ZERO,
    };
    Facts { occasion, here, cluster, attributes: told.attributes, peer, chain: Chain::NotAsked }
}
