//! How each trial of this boot ended, so that the monitors and `status` need not repeat it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::deadline::secs;
use crate::digest::digest;
use crate::engine::agent::Agent;
use crate::sys::store::versioned;
use crate::{files, log};

/// For this long an outcome counts as one of the present. A fault may lie in something that its key does not cover.
pub const FRESH: Duration = secs(60);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Passed,
    /// No trial was made, as etcd runs so already.
    Unchanged,
    BadSettings(String),
    BadImage(String),
}

#[derive(Serialize, Deserialize)]
struct Stored {
    outcome: Outcome,
}

/// The place for the outcome of one trial. It needs no lock, so a command that only reads can fill it too.
pub struct Slot(PathBuf);

impl Slot {
    /// The slot of one trial. `key` is all that its outcome depends on.
    pub fn of(agent: &Agent, key: &[String]) -> Slot {
        Slot(agent.store.transient("trials").join(digest(key) + ".json"))
    }

    /// The stored outcome, unless it is too old. A pass counts for `lasts`, and a failure for [`FRESH`].
    pub fn read(&self, lasts: Duration) -> Option<Outcome> {
        let Stored { outcome } = versioned::decode(&files::read(&self.0, 4096).ok()??).ok()?;
        let lasts = if matches!(outcome, Outcome::Passed | Outcome::Unchanged) { lasts } else { FRESH };
        (age(&self.0).unwrap_or(Duration::MAX) <= lasts).then_some(outcome)
    }

    pub fn write(&self, outcome: Outcome) {
        let text = versioned::encode(&Stored { outcome });
        let folder = files::make_private_folder(files::folder_of(&self.0));
        folder.and_then(|()| files::write(&self.0, text.as_bytes(), 0o600)).unwrap_or_else(log::debug);
    }
}

pub fn age(path: &Path) -> Option<Duration> {
    path.metadata().ok()?.modified().ok()?.elapsed().ok()
}
