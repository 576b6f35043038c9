//! What only a fleet's monitoring needs: how often things have happened here, and what may drift.

use std::collections::BTreeMap;

use super::audit::{Finding, Level};
use super::instance::Instance;
use crate::deadline::Deadline;
use crate::engine::backup;
use crate::sys::host::free_bytes;
use crate::sys::pacemaker::fence_history;
use crate::sys::store::Store;
pub use crate::sys::store::tally::{Count, Tally};

/// What is not known is `None`.
#[derive(Default)]
pub struct Trends {
    pub tally: Option<Tally>,
    pub fencings: Count,
    /// The worst finding of each of `doctor`'s checks.
    pub findings: BTreeMap<String, Level>,
    pub profile: Option<String>,
    pub free_for_data: Option<u64>,
    pub free_for_backups: Option<u64>,
}

impl Trends {
    pub fn read(instance: &Instance, deadline: Deadline) -> Trends {
        let agent = instance.agent(deadline);
        let tuning = instance.cib.as_ref().and_then(|cib| cib.tuning(&instance.resource.id).ok());
        Trends {
            tally: agent.store.tally().ok(),
            fencings: agent.store.fencings().with(fence_history::successes(deadline).unwrap_or_default()),
            findings: BTreeMap::new(),
            profile: tuning.map(|tuning| tuning.as_ref().map_or("none", |it| it.profile.name()).into()),
            free_for_data: free_bytes(&agent.params.data_dir),
            free_for_backups: backup::settings(&agent).ok().and_then(|it| it.folder.ancestors().find_map(free_bytes)),
        }
    }

    pub fn with(mut self, findings: &[Finding]) -> Trends {
        for Finding { check, level, .. } in findings {
            self.findings.entry(check.to_string()).and_modify(|worst| *worst = *level.max(worst)).or_insert(*level);
        }
        self
    }

    /// Keeps the count of fencings beyond Pacemaker's memory. A full disk must not stop the metrics that tell of it.
    pub fn keep(&self, store: &Store) {
        if store.fencings() != self.fencings {
            store.save_fencings(self.fencings).unwrap_or_else(crate::log::warn);
        }
    }
}
