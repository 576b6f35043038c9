//! The cure of each of etcd's alarms.

use super::cause::{Cause, Diagnosis};
use super::pair::{Pair, Side};
use crate::decide::Rule;
use crate::state::advice::{Advice, Problem};
use crate::state::alarm::Kind;
use crate::state::etcd::Status;
use crate::state::log::Role;

pub fn alarm(pair: &Pair) -> Option<Problem> {
    corruption(pair).or_else(|| fullness(pair))
}

pub(super) fn diagnosis(pair: &Pair) -> Option<Diagnosis> {
    Cause::Corrupt.given(corruption(pair)).or_else(|| Cause::NoSpace.given(fullness(pair)))
}

fn fullness(pair: &Pair) -> Option<Problem> {
    let is_full = pair.sides().filter_map(|side| side.etcd.status()).any(|status| status.has_alarm(Kind::NoSpace));
    is_full.then(|| compaction().cures("etcd has raised its NOSPACE alarm"))
}

/// The cure of a full database. Only a compaction frees old revisions, and only a defragmentation then gives their
/// space back.
pub fn compaction() -> Advice {
    Rule::NoSpace.advice()
}

fn corruption(pair: &Pair) -> Option<Problem> {
    let answers = || pair.sides().filter_map(|side| Some((side, side.etcd.status()?)));
    let (_, status) = answers().find(|(_, status)| status.has_alarm(Kind::Corrupt))?;
    let is_clear = |(_, it): &(&Side, &Status)| it.has_alarm(Kind::Corrupt) && !it.is_suspect() && !it.learner;
    let seed = Advice::run("podman-etcd seed");
    let cure = match answers().find(is_clear) {
        // The agent clears that alarm itself.
        Some((_, sound)) if sound.role() == Role::Alone => return None,
        Some((side, _)) => {
            let seed = seed.after(format!("Go on from {}, which etcd has not flagged. The other's data is set aside.", side.name));
            if side.name == pair.here.name { seed } else { seed.on(&side.name) }
        }
        None if status.role() == Role::Alone => Advice::run("podman-etcd restore --latest")
            .after("No other member has the data. Go back to a backup, which loses every write since, or keep this data with `podman-etcd seed`."),
        None => seed.after(
            "etcd cannot tell which member is wrong. Run this on the node whose disk you trust, or restore a backup. \
             The other's data is set aside.",
        ),
    };
    Some(cure.cures("etcd has raised its CORRUPT alarm"))
}
