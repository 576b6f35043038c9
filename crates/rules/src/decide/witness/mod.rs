//! The rules of a pair that has a witness.
//!
//! Only one creation of the next record can succeed, and a node may try it only after a record that names its member. So
//! a node that has halted its etcd and then created that record knows that a bound peer has not gone on, and cannot.

mod seeds;
mod upkeep;

pub(super) use seeds::{at_start, refusal, rival, takeover};
pub use seeds::{next_record, record_before};
pub(super) use upkeep::{is_settled, upkeep};

use crate::state::facts::{Facts, Here};
use crate::state::log::{MemberId, Role};
use crate::state::report::Report;
use crate::state::witness::Stance;

/// The other voter.
fn partner(here: &Here) -> Option<MemberId> {
    let me = here.identity()?.member;
    match (here.data.log(), here.etcd.status()) {
        (Some(log), _) => log.committed.voters.union(&log.latest.voters).copied().find(|id| *id != me),
        (None, Some(status)) => status.members.iter().find(|it| !it.learner && it.id != me).map(|it| it.id),
        (None, None) => None,
    }
}

fn is_alone(here: &Here) -> bool {
    here.role() == Some(Role::Alone) || here.is_seeding()
}

/// The stance, unless it is about another member or another partner.
fn own_stance(here: &Here) -> Option<&Stance> {
    let stance = &here.witness.as_ref()?.stance;
    (here.identity() == Some(stance.member) && (is_alone(here) || partner(here) == stance.partner)).then_some(stance)
}

fn peer_stance(f: &Facts) -> Option<&Stance> {
    f.peer.report.known().and_then(Report::stance)
}

/// Whether a record of this node's own is enough for it to go on alone.
pub fn relies(here: &Here) -> bool {
    here.witness.as_ref().is_some_and(|it| it.is_current()) && own_stance(here).is_some_and(|stance| stance.relies)
}

/// Whether the peer may rely on the witness, so that this node must not seed without a record.
pub fn is_bound(f: &Facts) -> bool {
    let is_released =
        |mine: &Stance| peer_stance(f).is_some_and(|it| mine.mirrors(it) && !it.asks() && it.asked > mine.granted);
    let has_promised = own_stance(&f.here).is_some_and(|mine| mine.has_promised() && !is_released(mine));
    !is_alone(&f.here) && (has_promised || f.here.witness.as_ref().is_some_and(|it| it.is_damaged))
}

/// Whether the peer's report shows that it does not run alone. The rules that compare the two nodes' data then decide.
fn is_peer_heard(f: &Facts) -> bool {
    f.peer.report.known().is_some_and(|report| report.active().is_none_or(|active| !active.alone))
}
