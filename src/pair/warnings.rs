//! What is not wrong yet. None of it changes the verdict.

use jiff::{SignedDuration, Timestamp};
use rules::health::{Pair, Side, compaction};
use rules::state::advice::Problem;

use crate::engine::agent::Agent;
use crate::files::name_of;
use crate::format::size;
use crate::sys::certs::{self, Expiry};

/// The share of the quota, in percent, from which there is a warning.
const NEARLY_FULL: u64 = 80;
pub const EXPIRY_WARNING: SignedDuration = SignedDuration::from_hours(30 * 24);

pub fn all(agent: &Agent, pair: &Pair) -> Vec<String> {
    let differ = |pick: fn(&Side) -> Option<&String>| {
        pick(&pair.here).zip(pair.peer.as_ref().and_then(pick)).is_some_and(|(a, b)| a != b)
    };
    let versions = || pair.sides().filter_map(|side| Some(format!("{} on {}", side.etcd.status()?.version, side.name)));
    let builds_differ = differ(|side| Some(&side.etcd.status()?.version))
        || differ(|side| side.etcd.status().and(side.notes.as_ref())?.build.as_ref());
    let expiry = trust_expiry(agent).filter(|it| it.at.duration_since(Timestamp::now()) < EXPIRY_WARNING);
    let all = [
        quota(agent, pair).map(|Problem { why, .. }| format!("{why}: `podman-etcd doctor` has the cure")),
        expiry.map(|it| format!("a certificate in {} expires on {}", name_of(&it.path), it.at.strftime("%Y-%m-%d"))),
        differ(|side| side.notes.as_ref()?.bundle.as_ref()).then(|| "the nodes have different CA bundles".into()),
        differ(|side| side.notes.as_ref()?.settings.as_ref())
            .then(|| "the nodes' files of etcd settings differ".into()),
        agent.params.ignored_by_etcd().map(|ignored| format!("{ignored}: use the parameter settings_file")),
        builds_differ
            .then(|| format!("the nodes run different builds of etcd: {}", versions().collect::<Vec<_>>().join(", "))),
    ];
    all.into_iter().flatten().collect()
}

/// Only this node's is known.
pub fn quota_bytes(agent: &Agent) -> Option<u64> {
    agent.container_setup().ok()?.quota()
}

pub fn quota(agent: &Agent, pair: &Pair) -> Option<Problem> {
    let (status, quota) =
        (pair.sides().filter_map(|side| side.etcd.serving()).max_by_key(|it| it.size)?, quota_bytes(agent)?);
    let percent = status.size.saturating_mul(100) / quota;
    let why = format!("the database takes {percent}% of its quota of {}", size(quota));
    (percent >= NEARLY_FULL).then(|| compaction().cures(why))
}

pub fn trust_expiry(agent: &Agent) -> Option<Expiry> {
    let serving = agent.container_setup().ok().map(|setup| setup.serving);
    [agent.client_files()].into_iter().chain(serving).filter_map(|files| certs::expiry(&files).ok()).min()
}
