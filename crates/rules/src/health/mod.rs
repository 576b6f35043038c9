//! What `status` says of a pair, from the same facts as the rules. The model check holds it to three promises:
//! `REDUNDANT` means that either node can be lost, no advice means that it heals by itself, and advice cures.

mod alarms;
mod cause;
mod degraded;
mod forecast;
mod newer;
mod outage;
mod pair;
mod place;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
#[cfg(test)]
mod tests;
mod verdict;
mod witness;

pub use alarms::{alarm, compaction};
pub use cause::Cause;
pub use degraded::is_redundant_but_for_space;
pub use forecast::Forecast;
pub use newer::Newer;
pub use pair::{Pair, Side, are_two_voters};
pub use place::{Activity, Await, NodeState, Place};
pub use verdict::{Health, Verdict};
pub use witness::{WitnessState, witness_fault};
