//! The rules, from facts to the next step. Nothing here does I/O.
//!
//! With two voters, etcd acknowledges a write only when both have it. So either log is complete unless the other
//! node has since gone on alone, and a node may go on alone only when it can prove that its peer has not.

mod alarms;
mod attributes;
mod dispute;
mod join;
pub(crate) mod keep_off;
mod launch;
mod reload;
mod report;
mod rule;
mod running;
mod seeding;
mod serving;
mod step;
mod stop;
mod survivor;
#[cfg(test)]
mod tests;
mod unfit;
pub mod witness;

pub use attributes::at_stop;
pub use dispute::{is_unheard, keep_chosen, settle_divergence};
pub use rule::Rule;
pub use seeding::ORDER_BUMP;
pub(crate) use seeding::{HIGHEST_CEILING, ceiling_above, highest_ceiling};
pub use serving::{all_is_well, removal};
pub use step::{Decision, Step, Until, Write};
pub use stop::{Farewell, farewell};
pub use unfit::way_out;

use crate::state::facts::Facts;

/// Decides the one next step of a start, monitor, notification or promotion.
pub fn decide(facts: &Facts) -> Decision {
    if facts.here.launched { running::decide(facts) } else { launch::decide(facts) }
}
