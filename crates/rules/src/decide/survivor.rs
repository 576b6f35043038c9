//! When a running member may go on without its peer.

use std::time::Duration;

use super::rule::Rule;
use super::step::{Decision, Step, Until};
use super::{alarms, witness};
use crate::state::attributes::Attribute;
use crate::state::data::{Data, Ground};
use crate::state::etcd::Etcd;
use crate::state::fact::Fact;
use crate::state::facts::{Config, Facts, Occasion, Presence};
use crate::state::log::{Identity, Log, Role};
use crate::state::report::{Active, Offer, Report};

/// How long a peer with `restart_no_leave` may stay stopped, or this node's own stop may be queued.
const PLANNED_RESTART: Duration = Duration::from_secs(20);

/// The seed's next step, or the wait for a peer that is out; `None` if the peer is not out or nothing is proven.
///
/// The ground is checked twice. Between the two, etcd is halted: the peer can only get a permit of its own through this
/// etcd, so what the second look shows stays true.
pub(super) fn decide(f: &Facts) -> Option<Decision> {
    if f.unread().is_some() || peer_may_be_alone(f) {
        return None;
    }
    let usual = by_permit(f);
    let goes_on = usual.as_ref().is_some_and(|it| it.rule == Rule::Survivor);
    if goes_on { usual } else { by_witness(f).or(usual) }
}

/// The record is created after the halt, in the step that records the seed.
fn by_witness(f: &Facts) -> Option<Decision> {
    let is_halted = f.here.etcd == Etcd::Down && f.here.config == Config::Held;
    Some(match witness::takeover(f)? {
        Ok(why) => alarms::seed_refusal(f).unwrap_or_else(|| match is_halted {
            true => Rule::WitnessWon.then(Step::RecordSeed(Ground::Witness), format!("going on alone: {why}")),
            false => Rule::WitnessWon.then(Step::Halt, format!("preparing to take over: {why}")),
        }),
        Err(other) => *other,
    })
}

fn by_permit(f: &Facts) -> Option<Decision> {
    let peer = &f.peer.name;
    // A restarted etcd can take itself for a learner until it hears of its promotion again. Its log knows better.
    let is_voter = f.here.role() == Some(Role::Paired) || f.here.etcd.status().is_some_and(|status| status.learner);
    let identity = f.here.identity().filter(|_| f.here.holds_permit() && is_voter)?;
    let cluster = f.cluster.known()?;
    let why = match cluster.peer {
        Presence::Offline if cluster.fencing => "is fenced or shut down",
        Presence::Offline => {
            return Some(Rule::FencingOff.wait(Until::Operator, format!("{peer} is gone, but fencing is off")));
        }
        Presence::Doubtful => return Some(Rule::AwaitFencing.wait(Until::Repair, format!("{peer} is not yet fenced"))),
        _ if f.peer_offer().is_some_and(|offer| !can_resume(offer, identity)) => "cannot start again as a member",
        _ if f.peer_offer().is_some_and(|offer| f.here.holding().disproves(&offer.holding)) => "has an older copy",
        _ if !is_stopped(f) => return None,
        // Under load Pacemaker stops the two in turn, and they can then resume as they are.
        _ if cluster.stops_here && f.here.quorumless_for < PLANNED_RESTART => {
            return Some(
                Rule::StopQueued
                    .wait(Until::Planned, format!("{peer} has stopped, and Pacemaker stops this node next")),
            );
        }
        _ if is_restarting(f) => {
            return Some(
                Rule::PlannedRestart.wait(Until::Planned, format!("{peer} is restarting with restart_no_leave")),
            );
        }
        _ => "has stopped",
    };
    if let Some(refusal) = alarms::seed_refusal(f).or_else(|| witness::refusal(f)) {
        return Some(refusal);
    }
    // An offer may have been withdrawn already. It counts only when read beside this node's own announcement.
    let announced = cluster.peer == Presence::Offline || f.here.published_active().is_some_and(Active::announces_seed);
    let step = match (&f.here.etcd, f.here.config) {
        (Etcd::Down, Config::Held) if !announced => Step::Publish(Report::Active(Active {
            witness: f.here.stance(),
            ..Active::seeding(f.here.holding().orders)
        })),
        (Etcd::Down, Config::Held) => Step::RecordSeed(Ground::Survivor),
        _ => Step::Halt,
    };
    let doing = if matches!(step, Step::RecordSeed(_)) { "going on alone" } else { "preparing to take over" };
    Some(Rule::Survivor.then(step, format!("{doing}: {peer} {why}")))
}

fn peer_may_be_alone(f: &Facts) -> bool {
    // The shell agent forces without proof, and says so in attributes only.
    let shell_forced = f.peer_is_shell() && f.standalone_names_peer();
    let is_in_use = f.peer_offer().is_some_and(|offer| offer.holding.data == Data::InUse);
    shell_forced || is_in_use || offer_objects(f) || f.peer_is_ordered()
}

/// Whether the peer's data may hold writes that this log lacks, whatever the permit says.
pub(super) fn offer_objects(f: &Facts) -> bool {
    f.peer_offer().is_some_and(|offer| offer.holding.alone || offer.holding.disproves(&f.here.holding()))
}

fn can_resume(offer: &Offer, with: Identity) -> bool {
    let in_pair = |log: &Log| match log.role() {
        Role::Paired | Role::Crowded => log.lists_voter(with),
        Role::Learner => log.identity.cluster == with.cluster,
        Role::Alone | Role::Left => false,
    };
    offer.fit && offer.holding.data.log().is_some_and(in_pair)
}

/// Whether the peer's instance is stopped. Pacemaker also shows an instance as stopped while it is being probed again,
/// so its word needs a second witness.
fn is_stopped(f: &Facts) -> bool {
    let idle = f.presence() == Some(Presence::Stopped);
    match &f.peer.report {
        _ if f.occasion == Occasion::PeerStopped => idle || f.presence() == Some(Presence::Starting),
        Fact::Known(Report::Offer(offer)) => idle && !offer.starting,
        Fact::Known(Report::Active(_)) | Fact::Unknown(_) => false,
        Fact::Absent => f.peer_is_shell() && (idle || (f.has_own_claim() && f.presence() == Some(Presence::Starting))),
    }
}

fn is_restarting(f: &Facts) -> bool {
    f.peer_attribute(Attribute::RestartNoLeave).is_some() && f.peer.restarting_for < PLANNED_RESTART
}
