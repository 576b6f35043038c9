//! What follows from etcd's alarms. CORRUPT stops all service, and NOSPACE all writes.

use super::rule::Rule;
use super::step::{Decision, Step, Until};
use crate::state::alarm::Kind;
use crate::state::data::Record;
use crate::state::etcd::Status;
use crate::state::facts::Facts;
use crate::state::log::Role;

/// Clears a CORRUPT alarm that is about other data than this, and writes down one that is not.
pub(super) fn decide(f: &Facts) -> Option<Decision> {
    let status = f.here.etcd.status().filter(|status| status.has_alarm(Kind::Corrupt))?;
    let record = f.here.own_record().copied().unwrap_or(Record::of(status.identity));
    let is_chosen = record.outranks && record.seed.is_some();
    if status.role() == Role::Alone && (is_chosen || !status.is_suspect()) {
        let why = if is_chosen {
            "an order has chosen this data"
        } else {
            "the member flagged as corrupt is no longer a voter"
        };
        return status.leads().then(|| Rule::Corrupt.then(Step::Disarm, format!("clearing the alarm: {why}")));
    }
    let is_readable = f.here.record.known().is_some() || f.here.record.is_absent();
    (status.is_suspect() && is_readable && !record.suspect).then(|| {
        Rule::Corrupt.then(Step::Dispute(Record { suspect: true, ..record }), "etcd says that this data may be corrupt")
    })
}

/// The refusal that takes the place of any seed that nobody has ordered, if etcd has flagged this data.
pub(super) fn seed_refusal(f: &Facts) -> Option<Decision> {
    let is_suspect =
        f.here.etcd.status().is_some_and(Status::is_suspect) || f.here.own_record().is_some_and(|it| it.suspect);
    is_suspect.then(|| {
        let reason = "etcd has flagged this data as corrupt, so this node does not go on alone";
        let refusal = Rule::Corrupt.wait(Until::Repair, reason);
        let hint = format!(
            "Bring {} back, or restore a backup. To go on from this data all the same, with any damage in it:",
            f.peer.name
        );
        let cure = refusal.cure.clone().after(hint);
        refusal.advising(cure)
    })
}

/// The wait for an alarm that stands. etcd must stay up for the cure, so no action stays with this wait or fails over
/// it.
pub(super) fn standing(status: &Status) -> Option<Decision> {
    let corrupt = status.has_alarm(Kind::Corrupt).then(|| {
        let wait = Rule::Corrupt.wait(Until::Later, "etcd has raised its CORRUPT alarm, and serves nobody");
        wait.advising(crate::state::advice::Advice::status())
    });
    let full = || Rule::NoSpace.wait(Until::Later, "the database has reached its quota, and takes no writes");
    corrupt.or_else(|| status.has_alarm(Kind::NoSpace).then(full))
}
