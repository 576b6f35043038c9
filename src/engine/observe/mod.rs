//! Takes the readings that the rules turn into facts. It changes nothing but the memo in memory, so `explain` can run
//! it too.

mod certificates;
mod cluster;
pub mod etcd;
mod local;

pub use certificates::{check_leaves, culprit, loaded_by_adopted};
pub use cluster::beyond;
pub use local::{here, process, raft_index, setup, stopped, witness};

use crate::engine::agent::Agent;
use rules::state::facts::{Facts, Occasion};

pub fn facts(agent: &mut Agent, occasion: Occasion) -> Facts {
    let here = here(agent, occasion);
    beyond(agent, here, occasion)
}
