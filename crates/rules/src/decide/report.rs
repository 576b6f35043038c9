//! What an instance that runs etcd tells its peer.

use super::reload;
use crate::state::facts::{Config, Facts, STRANDED};
use crate::state::log::Role;
use crate::state::report::{Active, Proof};

/// What this member can show for its log, if it has long been cut off. Refused certificates look like a cut link, but
/// going on alone would not cure them.
pub(super) fn stranded(f: &Facts) -> Option<Proof> {
    let here = &f.here;
    let cut_off = here.etcd.is_leaderless() && here.is_overdue(STRANDED) && !f.has_distrust();
    // The peer may count a learner as a voter before the learner has heard of its promotion.
    (cut_off && matches!(here.role(), Some(Role::Paired | Role::Learner))).then(|| match here.own_record() {
        _ if here.holds_permit() => Proof::Permit,
        Some(record) if record.complete => Proof::Complete,
        _ => Proof::Nothing,
    })
}

/// What this instance has to tell its peer now.
pub(super) fn current(f: &Facts) -> Active {
    let here = &f.here;
    let alone = here.role() == Some(Role::Alone) || here.is_seeding();
    let settled = here.config == Config::Steady && !here.is_seeding();
    Active {
        alone,
        outranks: alone && here.own_record().is_some_and(|record| record.outranks),
        admits: alone && settled && !here.single && !f.peer.being_deleted,
        stranded: stranded(f),
        distrust: here.etcd.serving().is_none() && f.sees_distrust(),
        turn: reload::wants_turn(f),
        unproven: !here.holds_permit(),
        orders: here.own_record().map(|record| record.orders).unwrap_or_default(),
        witness: here.stance(),
    }
}
