//! The moment by which something must be over.

use std::thread;
use std::time::{Duration, Instant};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Deadline(Instant);

impl Deadline {
    pub fn after(limit: Duration) -> Deadline {
        Deadline(Instant::now() + limit)
    }

    /// The deadline `limit` from now, or this deadline if that is sooner.
    pub fn within(self, limit: Duration) -> Deadline {
        self.min(Deadline::after(limit))
    }

    /// An earlier deadline, which leaves `reserve` for what comes after.
    pub fn keeping(self, reserve: Duration) -> Deadline {
        Deadline::after(self.left().saturating_sub(reserve))
    }

    pub fn left(self) -> Duration {
        self.0.saturating_duration_since(Instant::now())
    }

    pub fn has_passed(self) -> bool {
        self.left().is_zero()
    }

    pub fn sleep(self, pause: Duration) {
        thread::sleep(pause.min(self.left()));
    }

    /// Asks every `pause` until `holds` does, and says whether it did in time.
    pub fn poll(self, pause: Duration, mut holds: impl FnMut() -> bool) -> bool {
        loop {
            if holds() {
                return true;
            }
            if self.has_passed() {
                return false;
            }
            self.sleep(pause);
        }
    }
}

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub const fn millis(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}
