//! When etcd may be restarted to load a new CA bundle. The two nodes take turns.

use std::time::Duration;

use super::rule::Rule;
use super::step::{Decision, Step, Until};
use crate::state::attributes::Attribute;
use crate::state::fact::Fact;
use crate::state::facts::{Bundle, Facts, Occasion, Presence, STRANDED};
use crate::state::log::Role;

/// How long a new bundle must stay the same. That lets a writer finish, and OpenShift's own watcher go first.
const STABLE: Duration = Duration::from_secs(8);
/// A turn that is held this long belongs to an agent that no longer runs. The health check still guards the restart.
const ABANDONED: Duration = Duration::from_secs(120);

/// The restart itself, once this node's turn is published and a later look shows no rival.
pub(super) fn decide(f: &Facts) -> Option<Decision> {
    let has_turn = f.cluster.is_absent() || holds_turn(f);
    (is_due(f) && reason_to_wait(f).is_none() && has_turn && !peer_has_turn(f))
        .then(|| Rule::Reload.then(Step::Reload, "the CA bundle has changed: restarting etcd in place"))
}

pub(super) fn wants_turn(f: &Facts) -> bool {
    if !is_due(f) {
        let coming_back = f.here.etcd.serving().is_none() && f.here.role() != Some(Role::Learner);
        return holds_turn(f) && coming_back && f.here.quorumless_for < STRANDED;
    }
    reason_to_wait(f).is_none() && (!peer_has_turn(f) || (holds_turn(f) && f.is_first()))
}

/// Says why a reload that is due does not happen.
pub(super) fn held_up(f: &Facts) -> Option<Decision> {
    let why =
        is_due(f).then(|| reason_to_wait(f).unwrap_or_else(|| format!("{} restarts its etcd first", f.peer.name)))?;
    Some(Rule::ReloadWaits.wait(Until::Later, format!("the CA bundle has changed, but {why}")))
}

fn is_due(f: &Facts) -> bool {
    f.occasion == Occasion::Monitor && matches!(f.here.bundle, Bundle::Changed { stable_for } if stable_for >= STABLE)
}

fn holds_turn(f: &Facts) -> bool {
    f.here.published_active().is_some_and(|active| active.turn)
}

fn peer_has_turn(f: &Facts) -> bool {
    f.peer_active().is_some_and(|active| active.turn) && f.peer.turn_for < ABANDONED
}

fn reason_to_wait(f: &Facts) -> Option<String> {
    let peer = &f.peer.name;
    if let Some(why) = f.unread() {
        return Some(format!("Pacemaker cannot be asked: {why}"));
    }
    if matches!(f.cluster, Fact::Known(cluster) if !cluster.managed) {
        return Some("the resource is unmanaged".into());
    }
    let voter = f.here.role() != Some(Role::Alone) && f.here.role() != Some(Role::Learner);
    let peer_flagged = voter && f.peer_is_online() && f.peer_attribute(Attribute::RestartNoLeave).is_some();
    if f.attribute(Attribute::RestartNoLeave).is_some() || peer_flagged {
        return Some("another restart is under way (restart_no_leave)".into());
    }
    let both_serve = f.here.etcd.serving().is_some() && f.peer.etcd.serving().is_some();
    // The old bundle may be the very reason why etcd does not serve.
    let peer_up_or_out = f.peer.etcd.is_up() || matches!(f.presence(), Some(Presence::Offline | Presence::Stopped));
    let is_the_cure = f.has_distrust() && f.here.quorumless_for >= STRANDED && peer_up_or_out;
    (voter && !both_serve && !is_the_cure).then(|| format!("etcd on {peer} {}", f.peer.etcd))
}
