//! The steps of `backup`.

use serde::{Deserialize, Serialize};

use crate::ops::Refusal;
use crate::ops::next::{self, Journal, Next};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Step {
    /// Moves the backups out of the data directory. A node whose etcd is down is where that is about to be emptied.
    Move,
    Take,
    /// Sends what is due to each remote.
    Send,
    /// Checks the archive.
    Prove,
}

impl next::Step for Step {
    /// Each of these shows its own progress.
    fn stage(&self) -> (u64, String) {
        (0, String::new())
    }
}

/// The goal is the list of steps. `taken` describes the backup, or says why this node takes none.
pub fn next(journal: &Journal<Vec<Step>, Step>, taken: &Result<String, Refusal>, is_scheduled: bool) -> Next<Step> {
    journal.first_due(journal.goal.clone()).unwrap_or_else(|| match taken {
        Ok(taken) => Next::done(format!("Took and proved {taken}.")),
        Err(refusal) if is_scheduled => Next::done(skipped(refusal)),
        Err(refusal) => Next::Fail(refusal.clone()),
    })
}

pub fn skipped(refusal: &Refusal) -> String {
    format!("Skipped this turn: {}.", refusal.why)
}
