//! Has Pacemaker stop both instances for a moment, and start them again.

use std::time::Duration;

use rules::state::attributes::Attribute;

use super::progress::Progress;
use crate::deadline::{Deadline, millis, secs};
use crate::error::Error;
use crate::pair::instance::{Instance, PATIENCE};
use crate::sys::host::program::ProgramError;
use crate::sys::pacemaker::cib::Cib;
use crate::sys::pacemaker::status::Status;
use crate::sys::pacemaker::{attributes, key};

/// More than the advised timeouts of two stops.
const STOPPING: Duration = secs(200);

/// Runs `work` once both have stopped, and enables the resource again however that ends. Neither Ctrl-C nor the
/// command's timeout skips `work`, as the two would then start by the ordinary rules, and the other's data could win.
pub fn during(
    instance: &Instance,
    progress: &mut Progress,
    work: impl FnOnce() -> Result<(), Error>,
) -> Result<(), Error> {
    progress.show(2, "stopping etcd");
    let done = disable(instance).and_then(|()| {
        Deadline::after(STOPPING).poll(millis(300), || active_nodes(instance).is_ok_and(|nodes| nodes.is_empty()));
        work()
    });
    done.and(enable(instance))
}

pub fn active_nodes(instance: &Instance) -> Result<Vec<&str>, ProgramError> {
    let status = Status::query(Deadline::after(PATIENCE))?;
    Ok(instance.pair().into_iter().filter(|node| status.instance_on(&instance.resource.id, node).is_some()).collect())
}

pub fn is_disabled(id: &str) -> Result<bool, ProgramError> {
    Ok(Cib::query(Deadline::after(PATIENCE))?.is_disabled(id))
}

pub fn disable(instance: &Instance) -> Result<(), Error> {
    let (id, quick) = (&instance.resource.id, (Attribute::QuickStop, Some("true".into())));
    for node in active_nodes(instance)? {
        attributes::write(id, node, &quick, Deadline::after(PATIENCE)).unwrap_or_else(crate::log::warn);
    }
    Ok(key::set_disabled(id, true, Deadline::after(PATIENCE))?)
}

pub fn enable(instance: &Instance) -> Result<(), Error> {
    for id in [instance.resource.outermost(), &instance.resource.id] {
        if is_disabled(id)? {
            key::set_disabled(id, false, Deadline::after(PATIENCE))?;
        }
    }
    Ok(())
}
