//! Has Pacemaker stop both instances, puts the new data in force, and has them started again.

use std::time::{Duration, Instant};

use rules::ops::restore::{Next, next};
use rules::state::attributes::Attribute;
use rules::state::facts::Occasion;

use crate::cli::order;
use crate::cli::pause::{active_nodes, disable, enable, is_disabled};
use crate::cli::progress::Progress;
use crate::deadline::{Deadline, secs};
use crate::engine::act::{self, crash::crash_point};
use crate::engine::agent::Agent;
use crate::engine::failure::Failure;
use crate::engine::observe;
use crate::error::Error;
use crate::pair::instance::{Instance, PATIENCE};
use crate::sys::pacemaker::attributes;

/// Longer than a fencing, or than Pacemaker takes to see what a stop has left.
const IN_VAIN: Duration = secs(30);

/// `recorded` is told once the new data is in force. After a failure the resource is left as it was found.
pub fn data(
    instance: &Instance,
    revision: u64,
    progress: &mut Progress,
    recorded: impl Fn(&Agent),
) -> Result<(), Error> {
    let was_disabled = is_disabled(&instance.resource.id)?;
    let replaced = disable(instance).and_then(|()| {
        crash_point("restore-disabled");
        let mut stopping = Instant::now();
        let outcome = progress.wait(|progress| match attempt(instance, revision, &recorded) {
            Ok(Some(why)) => {
                progress.show(20, &why);
                check_hope(instance, &mut stopping).err().map(Err)
            }
            ended => Some(ended.map(drop)),
        });
        outcome.map_err(Failure::CutShort)?
    });
    if replaced.is_ok() {
        crash_point("restore-offered");
    }
    let enabled = if replaced.is_ok() || !was_disabled { enable(instance) } else { Ok(()) };
    replaced.and(enabled)
}

/// What it still waits for, unless it is done.
fn attempt(instance: &Instance, revision: u64, recorded: &dyn Fn(&Agent)) -> Result<Option<String>, Error> {
    let decide = |agent: &mut Agent| next(&observe::facts(agent, Occasion::Notify), revision);
    match decide(&mut instance.agent(Deadline::after(PATIENCE))) {
        Next::Wait(why) => Ok(Some(why)),
        Next::DropOrders(nodes) => {
            let (id, no_order) = (&instance.resource.id, (Attribute::ForceNewCluster, None));
            nodes.iter().try_for_each(|node| attributes::write(id, node, &no_order, Deadline::after(PATIENCE)))?;
            Ok(Some("taking back an order to go on alone".into()))
        }
        // Once more, now that no action can come between the look and the step.
        Next::Commit(_) => order::in_turn(instance, |agent| {
            let Next::Commit(effects) = decide(agent) else { return Ok(Some("looking again".into())) };
            act::carry_out(agent, &effects)?;
            recorded(agent);
            Ok(None)
        }),
    }
}

/// Fails once no stop is to be expected. `stopping` is when Pacemaker last had an instance to stop.
fn check_hope(instance: &Instance, stopping: &mut Instant) -> Result<(), Error> {
    if is_disabled(&instance.resource.id).is_ok_and(|is| !is) {
        return Err(Error::Unfinished("somebody has enabled the resource".into(), None));
    }
    if !active_nodes(instance).is_ok_and(|nodes| nodes.is_empty()) {
        *stopping = Instant::now();
    }
    let why = "Pacemaker has stopped both instances, and yet an etcd may run: see `podman-etcd status`";
    if stopping.elapsed() < IN_VAIN { Ok(()) } else { Err(Error::Unfinished(why.into(), None)) }
}
