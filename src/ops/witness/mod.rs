//! `witness set` and `witness remove`. The CIB names the chain, and each node has a file with the way to it.

mod remove;
mod set;

use rules::ops::refuse;

use crate::config::witness::Setting;
use crate::deadline::{Deadline, secs};
use crate::engine::witness;
use crate::error::Error;
use crate::pair::instance::Instance;
use crate::sys::gate;
use crate::sys::pacemaker::key::Key;
pub use remove::Remove;
pub use set::Set;

fn requires(instance: &Instance) -> Key {
    Key::meta(&instance.resource.id, "requires")
}

/// Refuses unless this node reads the chain that the command has begun, and the store lets only one creation through.
pub fn try_here(setting: &Setting, node: &str) -> Result<(), Error> {
    if setting.has_gate && !gate::can_be_linked() {
        return refuse(format!("{} cannot be created", gate::PATH), None);
    }
    let chain = witness::chain(setting, node, Deadline::after(secs(60)));
    witness::end(chain, None)
        .and_then(|_| chain.race())
        .or_else(|why| refuse(format!("{} cannot be the witness: {why}", setting.place), None))
}

/// This node's part. `None` takes the witness away.
pub fn change_here(instance: &Instance, setting: Option<&Setting>) -> Result<(), Error> {
    let deadline = Deadline::after(secs(30));
    instance.in_turn(|agent| match setting {
        Some(setting) => {
            witness::install(&agent.store, setting, &instance.agent_path(), &instance.resource.id, deadline)
                .map(|()| witness::make_due(agent))
        }
        None => witness::uninstall(&agent.store, deadline),
    })
}
