//! The rules of a node whose peer serves: it resumes, joins or waits, and never makes a cluster of its own.

use super::dispute::{diverged, noting, settle_divergence};
use super::rule::Rule;
use super::step::{Decision, Step, Until};
use crate::state::attributes::Attribute;
use crate::state::data::{Data, Dispute};
use crate::state::etcd::{Status, Who};
use crate::state::facts::Facts;
use crate::state::log::{Log, Role};

pub(super) fn decide(f: &Facts, serving: &Status) -> Decision {
    let peer = &f.peer.name;
    if f.is_ordered() || f.has_own_claim() {
        return Rule::OrderDropped.then(
            Step::DropOrder,
            format!("dropping force_new_cluster: {peer} serves, and there must not be two clusters"),
        );
    }
    let mine = f.here.holding();
    // The peer went on from an older copy. Its index will pass this log's, so that must be remembered.
    let is_ahead = f.here.dispute() == Some(Dispute::Ahead)
        || mine
            .data
            .log()
            .is_some_and(|log| log.identity.cluster == serving.identity.cluster && log.commit > serving.index);
    // An image of an unfinished order makes another cluster under the same number, and a learner vouches for nothing.
    let never_voted = mine.data.log().is_some_and(|log| log.role() == Role::Learner && !log.may_vote());
    let is_spent = |orders| mine.orders.know_newest_of(orders) && (is_ahead || !never_voted);
    let is_overruled = f.peer_active().is_some_and(|peer| peer.outranks && !is_spent(peer.orders));
    let is_sound = !mine.alone && !f.here.unfit && !is_ahead && f.here.dispute().is_none();
    let usable = mine.data.log().filter(|log| log.role() != Role::Left && is_sound);
    if usable.is_some_and(|log| serving.entry_of(log.identity).is_some()) {
        return Rule::Resume.then(Step::Launch, format!("{peer} serves and lists this member"));
    }
    if !is_overruled && !is_superseded(f, serving, is_ahead) {
        let is_chosen = f.peer_active().is_some_and(|peer| mine.has_order_beyond(peer.orders));
        let refusal = diverged(f, &format!("serving cluster {} at index {}", serving.identity.cluster, serving.index))
            .advising(settle_divergence(&f.here.name, peer, is_chosen).seen_from(&f.here.name));
        return if is_ahead { noting(f, Dispute::Ahead, refusal) } else { refusal };
    }
    let admits = f.peer_active().map(|active| active.admits);
    let not_admitted = || Rule::Join.wait(Until::Soon, format!("waiting for {peer} to add this node as a learner"));
    if admits == Some(false) {
        return not_admitted();
    }
    let Some(entry) = serving.member(Who::Me) else {
        return match (admits, serving.member(Who::Stranger)) {
            (Some(true), None) => Rule::Join.then(Step::Enrol, format!("asking {peer} to add this node as a learner")),
            _ => not_admitted(),
        };
    };
    // The leader remembers how far a member got, so an entry that has been used cannot start from nothing.
    if entry.started || f.here.identity().is_some_and(|mine| mine.member == entry.id) || f.here.unfit {
        return Rule::Join.then(Step::Withdraw(entry.id), format!("removing this node's former member {}", entry.id));
    }
    if f.peer_is_shell() && f.attribute(Attribute::LearnerNode) != Some(&f.here.name) {
        return not_admitted();
    }
    let is_saved = |record| f.here.record.known() == Some(&record);
    match f.here.data {
        Data::Empty if f.here.record.is_absent() || f.joining_record().is_some_and(is_saved) => {
            Rule::Join.then(Step::Launch, format!("joining {peer} as a learner"))
        }
        // Failed joins must not push real backups out.
        _ if is_own_learner(f, serving) => Rule::Join
            .then(Step::Discard, format!("{peer} serves: deleting this learner's data, all of which {peer} has too")),
        _ => Rule::Join.then(Step::SetAside, format!("{peer} serves: setting the old data aside ({})", f.here.data)),
    }
}

/// Whether this data is the peer's learner from a join in this boot. Since an earlier boot, the voter may have come
/// back from an image.
fn is_own_learner(f: &Facts, serving: &Status) -> bool {
    let is_learner = |log: &Log| log.role() == Role::Learner && log.identity.cluster == serving.identity.cluster;
    let is_disputed = f.here.own_record().is_some_and(|record| record.dispute.is_some());
    f.here.joined
        && !f.here.renounced
        && f.here.data.log().is_some_and(is_learner)
        && !is_disputed
        && f.peer_active().is_some_and(|peer| !peer.outranks)
}

/// Whether the peer has everything that this node's data holds.
fn is_superseded(f: &Facts, serving: &Status, is_ahead: bool) -> bool {
    let mine = f.here.holding();
    if mine.data == Data::Empty {
        return true;
    }
    if f.peer_is_shell() {
        return !mine.alone || f.standalone_names_peer();
    }
    !mine.alone && !is_ahead && f.here.identity().is_none_or(|identity| identity.cluster == serving.identity.cluster)
}
