//! What a stop consists of. A failed stop fences the node, so only two of its phases must succeed.

use std::time::Duration;

use crate::decide::{Farewell, Rule, farewell};
use crate::effects::{self, Effect, Note};
use crate::memory::RECENT_FAILURE;
use crate::state::attributes::{Attribute, Attributes};
use crate::state::data::Record;
use crate::state::etcd::Etcd;
use crate::state::fact::Fact;
use crate::state::witness::Stance;

/// How long an etcd that answers gets to stop. etcd takes no new request once it is asked to end, but waits for open
/// watches: 7 s, or 27 s in OpenShift's build. It may then wait as long again for a peer that has stopped to take the
/// lead. It is safe to kill meanwhile.
const FULL_GRACE: Duration = Duration::from_secs(10);
/// How long a silent etcd gets to stop. An etcd that does not answer is unlikely to end by itself.
const SILENT_GRACE: Duration = Duration::from_secs(3);
/// The grace of a quick stop: time for the database to catch up with the log. Open watches would hold the rest of a
/// graceful stop up for 7 s and more.
const QUICK_GRACE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Gives the permit up. This phase must succeed.
    DropPermit,
    TakeLeave,
    /// Ends etcd. This phase must succeed.
    EndEtcd,
    Unforce,
    /// Carries [`CLOSING`] out, and offers the data to the peer.
    Offer,
    Tidy,
}

pub const PHASES: [Phase; 6] =
    [Phase::DropPermit, Phase::TakeLeave, Phase::EndEtcd, Phase::Unforce, Phase::Offer, Phase::Tidy];

pub struct Parting {
    pub rule: Rule,
    pub reason: &'static str,
    pub leaves: bool,
    /// The stop sets the removal lock. Newer shell agents read the removal lock as "that node has left".
    pub sets_lock: bool,
    pub effects: Vec<Effect>,
}

pub fn parting(etcd: &Etcd, peer_stays: bool, attributes: Option<&Attributes>) -> Parting {
    // Staying is right either way: without the flag, the peer goes on alone once this stop has ended.
    let is_flagged = attributes.is_none_or(|known| known.here(Attribute::RestartNoLeave).is_some());
    let (rule, farewell, reason) = farewell(etcd, peer_stays, is_flagged);
    let effects = match (farewell, etcd.serving()) {
        (Farewell::Leave, Some(status)) => effects::leaving(status),
        (Farewell::HandOver, Some(status)) => effects::handing_over(status),
        _ => Vec::new(),
    };
    let leaves = farewell == Farewell::Leave;
    Parting { rule, reason, leaves, sets_lock: leaves && attributes.is_some_and(|it| !it.peer_is_marked()), effects }
}

/// How long etcd may take to stop by itself. Clients of a member that is of no more use only wait in vain.
pub fn grace(etcd: &Etcd, has_left: bool, force_kill: bool, attributes: Option<&Attributes>) -> Duration {
    match etcd {
        _ if force_kill || has_left || etcd.is_leaderless() => Duration::ZERO,
        _ if attributes.is_some_and(|known| known.here(Attribute::QuickStop).is_some()) => QUICK_GRACE,
        Etcd::Answers(_) | Etcd::Untrusted(_) => FULL_GRACE,
        _ => SILENT_GRACE,
    }
}

/// The effects that release the peer from its promise to the witness, as this node can no longer suspend it later.
/// Two nodes that stop together keep their promises, so that either can come back alone.
pub fn releasing(stance: Option<Stance>, record: &Fact<Record>, peer_stays: bool) -> Vec<Effect> {
    let is_alone = record.known().is_some_and(|record| record.alone);
    let stance = stance.filter(|it| peer_stays && it.asks() && !is_alone);
    Vec::from_iter(stance.map(|stance| Effect::SaveStance(stance.released())))
}

/// The effects that close a stop, once etcd is down. Each is tried, whether or not the one before it failed.
pub const CLOSING: [Effect; 2] = [Effect::DropPermit, Effect::Remember(Note::Stopped)];

/// The effects that unforce `config.yaml` while etcd is down. Only a seed that is under way may leave it forced.
pub fn unforcing(record: &Fact<Record>) -> Vec<Effect> {
    let is_spent = record.is_absent() || record.known().is_some_and(|record| record.seed.is_none());
    is_spent.then_some(Effect::Unforce).into_iter().collect()
}

/// The effects that drop a spent order or claim. An order on a waiting instance is for its next start. One left on an
/// instance that ran must never fire.
pub fn dropping_orders(was_launched: bool, own_claim: bool, attributes: &Fact<Attributes>) -> Vec<Effect> {
    let is_set = |attribute| attributes.known().map(|known| known.here(attribute).is_some());
    let is_spent = (was_launched || own_claim) && is_set(Attribute::ForceNewCluster) != Some(false);
    let rest = match (attributes, is_set(Attribute::OwnClaim) == Some(true)) {
        (Fact::Absent, _) => Vec::new(),
        (_, false) if !is_spent => vec![Effect::Remember(Note::NotClaimed)],
        (Fact::Unknown(_), _) => effects::dropping_order(true),
        (_, is_marked) => [vec![Effect::Remember(Note::Disowned)], effects::dropping_order(is_marked)].concat(),
    };
    was_launched.then_some(Effect::Remember(Note::NotOrdered)).into_iter().chain(rest).collect()
}

/// Whether the stop must keep failed starts from banning this node. A start that waits for a known cause must still be
/// tried when that cause has gone.
pub fn averts_ban(start_failed: Option<Duration>, fail_count: u64, threshold: u64) -> bool {
    start_failed.is_some_and(|ago| ago < RECENT_FAILURE) && fail_count > 0 && fail_count >= threshold / 2
}
