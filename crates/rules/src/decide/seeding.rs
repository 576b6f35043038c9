//! The rules of a seed that has been recorded, up to the start that serves clients.

use super::rule::Rule;
use super::step::{Decision, Step, Until};
use crate::state::attributes::Attribute;
use crate::state::data::{Raise, Record, Seed};
use crate::state::etcd::{Etcd, Status};
use crate::state::fact::Fact;
use crate::state::facts::Facts;

/// How far an order raises the revision: more than the peer can have written unseen. Kubernetes advises this amount for
/// a restore.
pub const ORDER_BUMP: u64 = 1_000_000_000;
/// etcd counts revisions in 63 bits, so a ceiling beyond this is a mistake.
pub const HIGHEST_CEILING: u64 = 1 << 60;
/// The ceiling's step is more than etcd can write between two sweeps, so that the ceiling stays above the revision and
/// seldom changes.
const CEILING_STEP: u64 = 1_000_000;

pub(super) fn decide(f: &Facts, record: &Record) -> Decision {
    let rule = Rule::Seeding;
    match &f.here.etcd {
        Etcd::Down if f.peer_active().is_some_and(|active| active.outranks) => {
            Rule::PeerOrdered.then(Step::StandDown, format!("{} goes on alone, as ordered", f.peer.name))
        }
        Etcd::Unknown(why) => Rule::HostNotReady.then(Step::Fail, why),
        Etcd::Down if f.here.unfit => Rule::Unfit.then(Step::Yield, "etcd keeps failing to start as the only voter"),
        Etcd::Down => next_launch(f, record),
        _ if f.here.hung => rule.then(Step::Halt, "etcd hangs"),
        etcd => match (etcd.serving(), record.seed) {
            (None, _) => rule.wait(Until::Soon, format!("etcd {etcd}")),
            (Some(status), Some(Seed::Replaying)) => replayed(f, record, status),
            (Some(_), _) => rule.then(Step::FinishSeed, "etcd serves alone"),
        },
    }
}

/// The next step while no etcd runs.
pub(super) fn next_launch(f: &Facts, record: &Record) -> Decision {
    match (record.seed, record.raise) {
        _ if f.here.rebuilt => Rule::Seeding.then(Step::Adopt, "moving the rebuilt data into place"),
        (Some(Seed::Bumping), Some(_)) if f.here.cannot_bump => unraised(record, "the image has no etcdutl that can"),
        (Some(Seed::Bumping), Some(Raise { to, by })) => {
            Rule::Seeding.then(Step::Bump(by), format!("raising the revision to {to}, so that watchers list again"))
        }
        // The first release left the bump to OpenShift's etcd.
        (Some(Seed::Bumping), None) if record.outranks => Rule::Seeding.then(
            Step::EndReplay(Record { seed: Some(Seed::Replaying), ..*record }),
            "starting again to raise the revision",
        ),
        (Some(Seed::Replaying), _) => Rule::Seeding.then(Step::Force, "replaying the log, out of clients' reach"),
        _ => Rule::Seeding.then(Step::Force, "starting etcd as the only voter"),
    }
}

/// The step after the replay. A bump comes before the replay of entries that the database lacks, and would change their
/// outcome or drop them.
fn replayed(f: &Facts, record: &Record, status: &Status) -> Decision {
    let next = |seed, raise, reason: String| {
        Rule::Seeding.then(Step::EndReplay(Record { seed: Some(seed), raise, ..*record }), reason)
    };
    let revision = status.revision;
    match (record.raise, &f.attributes) {
        _ if !record.outranks => next(Seed::Bumping, None, "the log is replayed".into()),
        (None, Fact::Unknown(why)) => Rule::ClusterUnknown.wait(Until::Repair, format!("cannot ask Pacemaker: {why}")),
        (None, _) => {
            let to = highest_ceiling(f).max(revision) + ORDER_BUMP;
            let raise = Raise { to, by: to - revision };
            next(Seed::Bumping, Some(raise), format!("the log is replayed, up to revision {revision}"))
        }
        (Some(Raise { to, .. }), _) if revision >= to => {
            next(Seed::Forcing, None, format!("the revision is {revision}"))
        }
        // etcdutl counts from the newest key that a compaction has left, which can be far below the revision.
        (Some(Raise { to, by }), _) if by < to => next(
            Seed::Bumping,
            Some(Raise { to, by: to }),
            format!("the revision is only {revision}: raising it again"),
        ),
        (Some(_), _) => unraised(record, "etcdutl did not"),
    }
}

/// Obeys the order though the revision cannot be raised. The record keeps its demand, which OpenShift's etcd meets at
/// the forced start.
fn unraised(record: &Record, why: &str) -> Decision {
    let reason =
        format!("{why} raise the revision: unless this is OpenShift's etcd, restart every client that watches");
    Rule::Revision.then(Step::EndReplay(Record { seed: Some(Seed::Forcing), ..*record }), reason)
}

pub fn ceiling_above(revision: u64) -> u64 {
    (revision / CEILING_STEP + 2) * CEILING_STEP
}

pub fn highest_ceiling(f: &Facts) -> u64 {
    let ceilings = [f.attribute(Attribute::RevisionCeiling), f.peer_attribute(Attribute::RevisionCeiling)];
    ceilings.into_iter().filter_map(ceiling).max().unwrap_or(0)
}

pub(super) fn ceiling(text: Option<&str>) -> Option<u64> {
    text?.parse().ok().filter(|ceiling| *ceiling < HIGHEST_CEILING)
}
