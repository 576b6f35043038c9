//! Keeps fencing from switching on a peer that has not heard of an order. Once it has booted, it might go on alone with
//! the data that the order gave up.

use crate::state::attributes::{Attribute, Attributes, Change};
use crate::state::etcd::Who;
use crate::state::facts::Facts;

const OFF: &str = "off";
/// Pacemaker's default fence action, and so the only value that is ever taken away.
const REBOOT: &str = "reboot";
/// The fence action's two names. Every Pacemaker knows the first. From 3.0.2 the second wins, where it is set.
const ACTIONS: [(Attribute, &str); 2] =
    [(Attribute::StonithAction, "stonith-action"), (Attribute::FencingAction, "fencing-action")];

/// The changes that this node's order calls for, until the peer has heard of it.
pub fn while_unheard(f: &Facts) -> Option<Vec<Change>> {
    let orders = f.here.own_record().filter(|record| record.outranks && !f.here.single)?.orders;
    // A learner writes the order down before it runs.
    let has_joined = f.here.etcd.status().and_then(|status| status.member(Who::Peer)).is_some_and(|it| it.started);
    let knows = f.peer.report.known().is_some_and(|report| report.orders().know_newest_of(orders));
    (!has_joined && !knows).then(|| begin(f))
}

/// The changes that keep the peer off. The mark comes first. It names the peer, and each property that was set to
/// `reboot` and must be so again.
pub fn begin(f: &Facts) -> Vec<Change> {
    let Some(current) = f.attributes.known().filter(|_| !f.here.single) else { return Vec::new() };
    let reboots =
        |(action, _): &(Attribute, &str)| current.here(*action).is_some_and(|it| it.eq_ignore_ascii_case(REBOOT));
    let (mut actions, names): (Vec<_>, Vec<_>) = ACTIONS.into_iter().filter(reboots).unzip();
    actions.extend(current.here(Attribute::StonithAction).is_none().then_some(Attribute::StonithAction));
    if actions.is_empty() {
        return Vec::new();
    }
    let mut mark = Vec::from_iter(current.here(Attribute::PeerKeptOff).unwrap_or(&f.peer.name).split(' '));
    mark.extend(Vec::from_iter(names.into_iter().filter(|name| !mark.contains(name))));
    let changes = actions.into_iter().map(|action| (action, Some(OFF.into())));
    [(Attribute::PeerKeptOff, Some(mark.join(" ")))].into_iter().chain(changes).collect()
}

/// The changes that put the fence action back. The mark goes last.
pub(super) fn end(current: &Attributes) -> Vec<Change> {
    let Some(mark) = current.here(Attribute::PeerKeptOff) else { return Vec::new() };
    let former = |(action, name): (Attribute, &str)| match mark.split(' ').skip(1).any(|word| word == name) {
        _ if current.here(action) != Some(OFF) => None,
        true => Some((action, Some(REBOOT.into()))),
        false => (action == Attribute::StonithAction).then_some((action, None)),
    };
    ACTIONS.into_iter().filter_map(former).chain([(Attribute::PeerKeptOff, None)]).collect()
}
