//! Another clock, compared with this node's. Each node judges a certificate's dates by its own.

use std::fmt;
use std::ops::RangeInclusive;

use crate::state::advice::Advice;

/// In seconds. Clocks that are kept by NTP stay far closer.
pub const TOLERANCE: u64 = 5;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Clock {
    pub node: String,
    /// In seconds, and negative for a clock that is behind.
    pub ahead_by: i64,
}

impl Clock {
    /// `told` is what the other clock said at some moment in `during`. A slow answer never counts as a difference.
    pub fn read(node: &str, told: i64, during: RangeInclusive<i64>) -> Clock {
        Clock { node: node.into(), ahead_by: told - told.max(*during.start()).min(*during.end()) }
    }

    pub fn disagrees(&self) -> bool {
        self.ahead_by.unsigned_abs() > TOLERANCE
    }
}

impl fmt::Display for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (node, seconds) = (&self.node, self.ahead_by.unsigned_abs());
        if !self.disagrees() {
            return write!(f, "the clock of {node} agrees with this one");
        }
        let units = [("days", 86_400), ("hours", 3600), ("minutes", 60)];
        let (unit, length) = units.into_iter().find(|(_, length)| seconds >= 2 * length).unwrap_or(("seconds", 1));
        let side = if self.ahead_by > 0 { "ahead of" } else { "behind" };
        write!(f, "the clock of {node} is {} {unit} {side} this one", (seconds + length / 2) / length)
    }
}

pub fn set_clock() -> Advice {
    Advice::run("timedatectl set-ntp yes")
        .after("Have both nodes take the time from NTP, or set the wrong clock by hand.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_that_an_answer_takes_is_no_difference() {
        let ahead_by = [90, 100, 120, 130, 140].map(|told| Clock::read("b", told, 100..=130).ahead_by);
        assert_eq!(ahead_by, [-10, 0, 0, 0, 10]);
    }

    #[test]
    fn a_difference_is_told_with_its_size_and_side() {
        let said = |ahead_by| Clock { node: "b".into(), ahead_by }.to_string();
        assert_eq!(said(-5), "the clock of b agrees with this one");
        assert_eq!(said(6), "the clock of b is 6 seconds ahead of this one");
        assert_eq!(said(1 - 3 * 86_400), "the clock of b is 3 days behind this one");
    }
}
