//! Which cluster a snapshot is of, and whether that is the line that runs here.

use rules::health::Pair;
use rules::state::log::{Identity, MemberId};

use super::choice::Choice;
use crate::engine::agent::Agent;
use crate::engine::backup::source::Source;
use crate::sys::etcd::database::Database;
use crate::sys::etcd::snapshot;

pub struct Origin {
    /// Those of the cluster that the restore makes, so the snapshot's own comes first. Empty if that is unknown.
    pub ancestors: Vec<String>,
    /// False where the pair has no data to compare with.
    is_foreign: bool,
}

impl Origin {
    pub fn of(agent: &Agent, pair: &Pair, choice: &Choice, source: &Source, file: &Database) -> Origin {
        let identities = Vec::from_iter(pair.sides().filter_map(|side| {
            side.etcd.status().map(|status| status.identity).or_else(|| Some(side.data()?.log()?.identity))
        }));
        let (current, mut descent) =
            (Vec::from_iter(identities.iter().map(|it| it.cluster.to_string())), choice.descent.clone());
        let cluster = match &source.about {
            Some(about) => {
                descent.add(&about.cluster, about.ancestors.as_deref().unwrap_or_default());
                Some(about.cluster.clone())
            }
            None => {
                let is_known = |id: &String| {
                    current.contains(id) || choice.clusters.contains(id) || descent.clusters().any(|it| it == id)
                };
                let founded = file.possible_clusters().iter().map(ToString::to_string).find(is_known);
                founded.or_else(|| with_same_member(agent, &identities, file))
            }
        };
        let is_related = |id: &String| cluster.as_ref().is_some_and(|it| descent.line(it) == descent.line(id));
        let is_foreign = !current.is_empty() && !current.iter().any(is_related);
        let older = cluster.as_ref().map(|it| descent.ancestors(it)).unwrap_or_default();
        Origin { ancestors: cluster.into_iter().chain(older).collect(), is_foreign }
    }

    pub fn warning(&self) -> Option<(&'static str, String)> {
        self.is_foreign
            .then(|| ("Warning", "it is from another cluster, which is not known to be related to this one".into()))
    }
}

/// The cluster that runs here, if it has ever had a member that the snapshot names.
fn with_same_member(agent: &Agent, identities: &[Identity], file: &Database) -> Option<String> {
    let own = Database::read(&snapshot::database(&agent.params.data_dir)).map(|it| it.members).unwrap_or_default();
    let is_shared = |identity: &&Identity| {
        let is_own =
            |member: &MemberId| own.contains(member) && identities.iter().all(|it| it.cluster == identity.cluster);
        file.members.contains(&identity.member) || file.members.iter().any(is_own)
    };
    identities.iter().find(is_shared).map(|it| it.cluster.to_string())
}
