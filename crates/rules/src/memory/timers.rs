//! How long things have been so. Times are since boot, so a clock that jumps has no effect.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Since {
    Pending,
    QuorumLost,
    /// etcd has not worked here. Unlike the timer before, this outlasts the stop that follows a failed wait.
    Waiting,
    Silent,
    Stalled,
    Blocked,
    Yielded,
    StartFailed,
    SeedBegan,
    BundleChanged,
    FlagIdle,
    Sweep,
    MachineCheck,
    PeerRestarting,
    PeerTurn,
    PeerUnmarked,
    PeerUnheard,
    PeerLost,
    Consulted,
    Said,
    Warned,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timers(BTreeMap<Since, Duration>);

impl Timers {
    /// How long `holds` has been true at every look.
    pub fn track(&mut self, what: Since, holds: bool, now: Duration) -> Duration {
        if !holds {
            self.clear(what);
            return Duration::ZERO;
        }
        now.saturating_sub(*self.0.entry(what).or_insert(now))
    }

    pub fn mark(&mut self, what: Since, now: Duration) {
        self.0.insert(what, now);
    }

    pub fn clear(&mut self, what: Since) {
        self.0.remove(&what);
    }

    pub fn keep_only(&mut self, kept: &[Since]) {
        self.0.retain(|what, _| kept.contains(what));
    }

    pub fn runs(&self, what: Since) -> bool {
        self.0.contains_key(&what)
    }

    pub fn age(&self, what: Since, now: Duration) -> Option<Duration> {
        self.0.get(&what).map(|then| now.saturating_sub(*then))
    }

    pub fn is_due(&self, what: Since, every: Duration, now: Duration) -> bool {
        self.age(what, now).is_none_or(|age| age >= every)
    }
}
