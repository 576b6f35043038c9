//! Has Pacemaker stop both instances for a moment, and start them again.

use std::time::Duration;

use rules::state::attributes::Attribute;

use super::error::Error;
use super::progress::Progress;
use super::site::{PATIENCE, Site};
use crate::deadline::{Deadline, millis, secs};
use crate::sys::host::program::ProgramError;
use crate::sys::pacemaker::cib::Cib;
use crate::sys::pacemaker::status::Status;
use crate::sys::pacemaker::{attributes, knob};

/// More than the advised timeouts of two stops.
const STOPPING: Duration = secs(200);

/// Runs `work` once both have stopped, and enables the resource again however that ends. Neither Ctrl-C nor the
/// command's timeout skips `work`, as the two would then start by the ordinary rules, and the other's data could win.
pub fn during(site: &Site, progress: &mut Progress, work: impl FnOnce() -> Result<(), Error>) -> Result<(), Error> {
    progress.show(2, "stopping etcd");
    let done = disable(site).and_then(|()| {
        Deadline::after(STOPPING).poll(millis(300), || active_nodes(site).is_ok_and(|nodes| nodes.is_empty()));
        work()
    });
    done.and(enable(site))
}

pub fn active_nodes(site: &Site) -> Result<Vec<&str>, ProgramError> {
    let status = Status::query(Deadline::after(PATIENCE))?;
    Ok(site.pair().into_iter().filter(|node| status.instance_on(&site.resource.id, node).is_some()).collect())
}

pub fn is_disabled(id: &str) -> Result<bool, ProgramError> {
    Ok(Cib::query(Deadline::after(PATIENCE))?.is_disabled(id))
}

pub fn disable(site: &Site) -> Result<(), Error> {
    let (id, quick) = (&site.resource.id, (Attribute::QuickStop, Some("true".into())));
    for node in active_nodes(site)? {
        attributes::write(id, node, &quick, Deadline::after(PATIENCE)).unwrap_or_else(crate::log::warn);
    }
    Ok(knob::set_disabled(id, true, Deadline::after(PATIENCE))?)
}

pub fn enable(site: &Site) -> Result<(), Error> {
    for id in [site.resource.outermost(), &site.resource.id] {
        if is_disabled(id)? {
            knob::set_disabled(id, false, Deadline::after(PATIENCE))?;
        }
    }
    Ok(())
}
