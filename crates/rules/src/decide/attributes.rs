//! What the public attributes should say. They inform OpenShift and the shell agent; no rule here trusts them to
//! choose between two nodes that run this agent.

use std::time::Duration;

use super::keep_off;
use super::rule::Rule;
use super::seeding::{HIGHEST_CEILING, ceiling, ceiling_above};
use super::step::{Decision, Step};
use crate::state::attributes::{Attribute, Attributes, Change, NO_REVISION};
use crate::state::etcd::Who;
use crate::state::fact::Fact;
use crate::state::facts::{Facts, Here};
use crate::state::log::Role;

/// A shell-agent peer's `revision.json` copies this node's index, so a sole voter publishes one far above it.
const OUT_OF_REACH: u64 = 1_000_000_000;
/// No restart is coming for a `restart_no_leave` that has been set this long beside an etcd that serves.
const LEFTOVER: Duration = Duration::from_secs(45);
const PROMOTION_SCORE: &str = "100";

pub(super) fn before_launch(f: &Facts, goes_alone: bool, begins_order: bool) -> Option<Decision> {
    let current = f.attributes.known()?;
    let mut wanted = identifying(&f.here, current, goes_alone && f.peer_is_shell());
    // When two nodes meet after each has run alone, Pacemaker keeps the CIB of one, and the other's ceiling is gone.
    wanted.extend(f.here.stored_revision.and_then(|revision| raised_ceiling(current, revision)));
    wanted.extend(if begins_order { keep_off::begin(f) } else { Vec::new() });
    differences(current, wanted)
}

pub(super) fn while_running(f: &Facts) -> Option<Decision> {
    let (here, current) = (&f.here, f.attributes.known()?);
    let alone = here.role() == Some(Role::Alone);
    let mut wanted = identifying(here, current, alone && !here.single && f.peer_is_shell());
    if let Some(status) = here.etcd.serving() {
        let learner = status.member(Who::Peer).filter(|member| member.learner);
        wanted.extend([
            (Attribute::MemberId, Some(status.identity.member.to_string())),
            (Attribute::LearnerNode, learner.map(|_| f.peer.name.clone())),
            (Attribute::RemovalLock, None),
            (Attribute::OnlyVoter, (alone && !here.single).then(|| "true".into())),
        ]);
        wanted.extend(raised_ceiling(current, status.revision));
        let is_for_peer = f.peer_active().is_some_and(|active| active.outranks) && alone;
        if !is_for_peer && !matches!(f.peer.report, Fact::Unknown(_)) {
            wanted.extend(keep_off::while_unheard(f).unwrap_or_else(|| keep_off::end(current)));
        }
        // A shell-agent peer that has claimed sets `standalone_node` ahead of its seed.
        if alone || !(f.peer_is_shell() && f.peer_attribute(Attribute::ForceNewCluster).is_some()) {
            wanted.push((Attribute::StandaloneNode, alone.then(|| here.name.clone())));
        }
    }
    if here.flag_idle_for >= LEFTOVER {
        wanted.push((Attribute::RestartNoLeave, None));
    }
    let caught_up =
        here.etcd.status().zip(f.peer.etcd.serving()).is_some_and(|(me, voter)| me.has_caught_up_with(voter));
    if here.promotable && (here.etcd.serving().is_some() || caught_up) {
        wanted.push((Attribute::PromotionScore, Some(PROMOTION_SCORE.into())));
    }
    differences(current, wanted)
}

fn raised_ceiling(current: &Attributes, revision: u64) -> Option<Change> {
    let needed = ceiling_above(revision);
    let is_due = needed < HIGHEST_CEILING && ceiling(current.here(Attribute::RevisionCeiling)) < Some(needed);
    is_due.then(|| (Attribute::RevisionCeiling, Some(needed.to_string())))
}

/// The changes that a stop makes.
pub fn at_stop(here: &Here, current: &Attributes) -> Vec<Change> {
    let alone_beside_shell = here.holding().alone && !here.single && !current.peer_is_marked();
    let mut wanted = identifying(here, current, alone_beside_shell);
    wanted.extend([(Attribute::PromotionScore, None), (Attribute::QuickStop, None), (Attribute::OnlyVoter, None)]);
    // A shell-agent learner that is no longer named takes the loss of its voter for a reason to force.
    if !(alone_beside_shell && current.peer_probed) {
        wanted.push((Attribute::LearnerNode, None));
    }
    if current.here(Attribute::RestartNoLeave).is_none() {
        wanted.push((Attribute::MemberId, None));
    }
    wanted.retain(|change| differs(current, change));
    wanted
}

/// The attributes that say who this node is, and how far its data goes.
fn identifying(here: &Here, current: &Attributes, out_of_reach: bool) -> Vec<Change> {
    let published = current.here(Attribute::Revision);
    let index = here.revision.filter(|_| here.role() != Some(Role::Learner));
    let reachable = published.and_then(|text| text.parse::<u64>().ok()).is_none_or(|index| index < OUT_OF_REACH);
    let revision = match index {
        _ if out_of_reach && (index.is_some() || reachable) => Some(index.unwrap_or(0).saturating_add(OUT_OF_REACH)),
        index => index,
    };
    let revision = revision.map(|index| index.to_string()).or(published.map(str::to_owned));
    let mut wanted = vec![
        (Attribute::NodeIp, Some(here.ip.clone())),
        (Attribute::RevisionMark, Some(revision.clone().unwrap_or_else(|| NO_REVISION.into()))),
        (Attribute::Revision, revision),
    ];
    wanted.extend(here.identity().map(|identity| (Attribute::ClusterId, Some(identity.cluster.0.to_string()))));
    wanted
}

fn differs(current: &Attributes, (attribute, value): &Change) -> bool {
    current.here(*attribute) != value.as_deref()
}

fn differences(current: &Attributes, mut wanted: Vec<Change>) -> Option<Decision> {
    wanted.retain(|change| differs(current, change));
    (!wanted.is_empty()).then(|| Rule::Attributes.then(Step::SetAttributes(wanted), "updating attributes"))
}
