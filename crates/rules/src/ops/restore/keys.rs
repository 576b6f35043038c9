//! What becomes of each key when only some are put back, into a cluster that serves.

use crate::ops::Plan;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Same,
    Add,
    Overwrite,
    /// It has another value now, and that stays.
    Differs,
    /// Its lease has ended. Without one the key would stay for ever, and a lock would never be free.
    Expired,
}

/// `is_same` is `None` if the key does not exist now. `lease_lives` is `None` if it had no lease.
pub fn fate(is_same: Option<bool>, lease_lives: Option<bool>, overwrites: bool) -> Fate {
    match is_same {
        Some(true) => Fate::Same,
        _ if lease_lives == Some(false) => Fate::Expired,
        Some(false) if overwrites => Fate::Overwrite,
        Some(false) => Fate::Differs,
        None => Fate::Add,
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    by_fate: [usize; 5],
    /// Those that are put back with their lease.
    leased: usize,
}

impl Tally {
    pub fn add(&mut self, fate: Fate, is_leased: bool) {
        self.by_fate[fate as usize] += 1;
        self.leased += usize::from(is_leased && matches!(fate, Fate::Add | Fate::Overwrite));
    }

    pub fn of(&self, fate: Fate) -> usize {
        self.by_fate[fate as usize]
    }

    /// Clients go on writing, so the counts are figures, and may move after a yes.
    pub fn plan(&self, overwrites: bool) -> Plan {
        let mut plan = Plan::default();
        let mut push =
            |label, what: &str, count: usize| plan.push_with(label, (format!("{what}: "), count.to_string()));
        push("Adds", "keys that are gone now", self.of(Fate::Add));
        match overwrites {
            true => push("Overwrites", "keys that differ", self.of(Fate::Overwrite)),
            false => push("Leaves", "keys that differ, which only --overwrite puts back", self.of(Fate::Differs)),
        }
        push("Leaves", "keys that are the same", self.of(Fate::Same));
        push("Attaches", "keys to their leases, which are still alive", self.leased);
        push("Skips", "keys whose leases have ended", self.of(Fate::Expired));
        plan.push(("Deletes", "nothing, and etcd serves throughout".into()));
        plan
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_overwritten_only_if_asked_and_never_outlives_its_lease() {
        let now = [None, Some(true), Some(false)];
        assert_eq!(now.map(|it| fate(it, None, false)), [Fate::Add, Fate::Same, Fate::Differs]);
        assert_eq!(now.map(|it| fate(it, Some(true), true)), [Fate::Add, Fate::Same, Fate::Overwrite]);
        assert_eq!(now.map(|it| fate(it, Some(false), true)), [Fate::Expired, Fate::Same, Fate::Expired]);
    }
}
