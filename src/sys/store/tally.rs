//! How often things have happened on this node, for the metrics. The history cannot say, as it forgets.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Store, StoreError, load, versioned};
use crate::files::{self, FileError};

/// Actions and `restore` write this one, and never at the same time.
const TALLY: &str = "tally.json";
/// The metrics' timer writes this one.
const FENCINGS: &str = "fencings.json";

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Count {
    pub total: u64,
    pub last: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    pub takeovers: Count,
    pub orders: Count,
    pub restores: Count,
    /// How long the last takeover from a lost peer left etcd out.
    pub last_outage_ms: Option<u64>,
}

impl Count {
    pub fn add(&mut self) {
        *self = Count { total: self.total.saturating_add(1), last: Some(Timestamp::now()) };
    }

    /// This count with those of `times` that are after its last. A time in the future waits, or it would hide all
    /// that come before it.
    pub fn with(self, times: impl IntoIterator<Item = Timestamp>) -> Count {
        let new = times.into_iter().filter(|at| Some(*at) > self.last && *at <= Timestamp::now());
        new.fold(self, |count, at| Count { total: count.total.saturating_add(1), last: count.last.max(Some(at)) })
    }
}

impl Store {
    pub fn tally(&self) -> Result<Tally, StoreError> {
        load(&self.durable(TALLY)).map(Option::unwrap_or_default)
    }

    /// No step fails for a count. A damaged file begins again at zero, which Prometheus takes for a reset.
    pub fn count(&self, change: impl FnOnce(&mut Tally)) {
        let mut tally = self.tally().unwrap_or_default();
        change(&mut tally);
        self.save_count(TALLY, &tally).unwrap_or_else(crate::log::warn);
    }

    pub fn fencings(&self) -> Count {
        load(&self.durable(FENCINGS)).ok().flatten().unwrap_or_default()
    }

    pub fn save_fencings(&self, count: Count) -> Result<(), FileError> {
        self.save_count(FENCINGS, &count)
    }

    /// It is not synced, as a takeover would wait for that.
    fn save_count(&self, name: &str, content: &impl Serialize) -> Result<(), FileError> {
        self.make_durable_folder()?;
        files::write(&self.durable(name), versioned::encode(content).as_bytes(), 0o600)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::params::Params;

    #[test]
    fn version_1_opens_and_a_damaged_file_is_unknown_until_the_next_count() {
        let folder = tempfile::tempdir().unwrap();
        let params = Params::lenient(&|name| (name == "data_dir").then(|| folder.path().display().to_string()));
        let store = Store::new(&params, folder.path());
        store.make_durable_folder().unwrap();
        let text = r#"{"version":1,"takeovers":{"total":4,"last":"2027-01-02T03:04:05Z"},"last_outage_ms":3200}"#;
        std::fs::write(store.durable(TALLY), text).unwrap();
        store.count(|tally| tally.takeovers.add());
        assert_eq!(store.tally().map(|it| (it.takeovers.total, it.last_outage_ms)).unwrap(), (5, Some(3200)));
        std::fs::write(store.durable(FENCINGS), r#"{"version":1,"total":2,"last":"2027-01-02T03:04:05Z"}"#).unwrap();
        assert_eq!(store.fencings().total, 2);

        std::fs::write(store.durable(TALLY), "").unwrap();
        assert!(store.tally().is_err());
        store.count(|tally| tally.orders.add());
        assert_eq!(store.tally().unwrap().orders.total, 1);
    }

    #[test]
    fn a_fencing_counts_once_however_often_pacemaker_forgets_and_recalls_it() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let count = Count::default().with([at(20), at(10)]).with([]).with([at(10), at(20), at(30), Timestamp::MAX]);
        assert_eq!(count, Count { total: 3, last: Some(at(30)) });
    }
}
