//! The facts from the peer itself, and how long each thing about it has been so.

use std::time::Duration;

use crate::decide::{Step, decide, is_unheard};
use crate::memory::{Memory, Since};
use crate::state::attributes::Attribute;
use crate::state::etcd::Etcd;
use crate::state::fact::Fact;
use crate::state::facts::{Bundle, Facts, Presence};
use crate::state::log::Role;

/// How often the peer's Machine is asked about. The question costs a call to OpenShift's API.
const MACHINE_CHECK_EVERY: Duration = Duration::from_secs(20);

/// What was read about the peer. A field is `None` if it was not asked for.
#[derive(Default)]
pub struct PeerReadings {
    pub etcd: Option<Etcd>,
    /// Why this node's new CA bundle would cut it off from the peer.
    pub problem: Option<String>,
    pub being_deleted: Option<bool>,
}

fn could_admit(f: &Facts) -> bool {
    !f.here.single && !f.here.is_seeding() && f.here.etcd.serving().is_some_and(|status| status.role() == Role::Alone)
}

/// Whether to ask if OpenShift is deleting the peer's Machine.
pub fn machine_matters(f: &Facts, memory: &Memory, now: Duration) -> bool {
    could_admit(f) && memory.since.is_due(Since::MachineCheck, MACHINE_CHECK_EVERY, now)
}

/// Whether a rule asks for the witness, which is then the look's last reading.
pub fn needs_chain(f: &Facts) -> bool {
    f.here.witness.as_ref().is_some_and(|witness| witness.is_current()) && decide(f).step == Step::Consult
}

pub fn with_peer(mut f: Facts, readings: PeerReadings, memory: &mut Memory, now: Duration) -> Facts {
    f.peer.etcd = readings.etcd.unwrap_or(f.peer.etcd);
    f.here.bundle = readings.problem.map_or(f.here.bundle, Bundle::Unusable);
    if !could_admit(&f) {
        // An answer from before the peer was last a voter says nothing about why it is out now.
        memory.since.clear(Since::MachineCheck);
        memory.peer_being_deleted = false;
    } else if let Some(answer) = readings.being_deleted {
        memory.since.mark(Since::MachineCheck, now);
        memory.peer_being_deleted = answer;
    }
    f.peer.being_deleted = memory.peer_being_deleted;
    keep_time(&mut f, memory, now);
    f
}

fn keep_time(f: &mut Facts, memory: &mut Memory, now: Duration) {
    let serving = f.here.etcd.serving().map(|status| status.role());
    let peer_runs = serving == Some(Role::Paired) || f.peer.etcd.is_up();
    match f.peer.report {
        Fact::Known(_) => memory.peer_reported = true,
        // Not at the first look, in which the peer may have died between two questions.
        Fact::Absent if peer_runs && memory.since.runs(Since::PeerUnmarked) => memory.peer_reported = false,
        Fact::Absent | Fact::Unknown(_) => {}
    }
    f.peer.unheard_for = memory.since.track(Since::PeerUnheard, !f.here.launched && is_unheard(f), now);
    // Only a pair with a witness gets this timer, as a release without witnesses cannot read a memo that has it.
    let is_lost = f.here.witness.is_some() && f.presence() == Some(Presence::Doubtful) && serving.is_none();
    f.peer.lost_for = memory.since.track(Since::PeerLost, is_lost, now);
    let Some(attributes) = f.attributes.known() else { return };
    let is_flagged = attributes.here(Attribute::RestartNoLeave).is_some();
    let peer_is_flagged = attributes.peer(Attribute::RestartNoLeave).is_some();
    let peer_is_idle = matches!(f.presence(), Some(Presence::Stopped | Presence::Starting));
    let is_unmarked = peer_runs && !attributes.peer_is_marked();
    let mut track = |what, holds| memory.since.track(what, holds, now);
    f.peer.turn_for = track(Since::PeerTurn, f.peer_active().is_some_and(|active| active.turn));
    f.peer.restarting_for = track(Since::PeerRestarting, peer_is_flagged && peer_is_idle);
    f.peer.unmarked_for = track(Since::PeerUnmarked, is_unmarked);
    f.here.flag_idle_for = track(Since::FlagIdle, is_flagged && serving.is_some());
}
