//! Has Pacemaker stop both instances, puts the new data in force, and has them started again.

use std::time::{Duration, Instant};

use rules::commands::restore::{Next, next};
use rules::state::attributes::{Attribute, Change};
use rules::state::facts::Occasion;

use crate::cli::error::Error;
use crate::cli::order;
use crate::cli::progress::Progress;
use crate::cli::site::{PATIENCE, Site};
use crate::deadline::{Deadline, secs};
use crate::engine::act::{self, crash::crash_point};
use crate::engine::agent::Agent;
use crate::engine::failure::Failure;
use crate::engine::observe;
use crate::sys::host::program::ProgramError;
use crate::sys::pacemaker::cib::Cib;
use crate::sys::pacemaker::status::Status;
use crate::sys::pacemaker::{attributes, knob};

/// Longer than a fencing, or than Pacemaker takes to see what a stop has left.
const IN_VAIN: Duration = secs(30);

/// `recorded` is told once the new data is in force. After a failure the resource is left as it was found.
pub fn data(site: &Site, revision: u64, progress: &mut Progress, recorded: impl Fn(&Agent)) -> Result<(), Error> {
    let was_disabled = is_disabled(&site.resource.id)?;
    let replaced = disable(site).and_then(|()| {
        crash_point("restore-disabled");
        let mut stopping = Instant::now();
        let outcome = progress.wait(|progress| match attempt(site, revision, &recorded) {
            Ok(Some(why)) => {
                progress.show(20, &why);
                check_hope(site, &mut stopping).err().map(Err)
            }
            ended => Some(ended.map(drop)),
        });
        outcome.map_err(Failure::CutShort)?
    });
    if replaced.is_ok() {
        crash_point("restore-offered");
    }
    let enabled = if replaced.is_ok() || !was_disabled { enable(site) } else { Ok(()) };
    replaced.and(enabled)
}

/// What it still waits for, unless it is done.
fn attempt(site: &Site, revision: u64, recorded: &dyn Fn(&Agent)) -> Result<Option<String>, Error> {
    let decide = |agent: &mut Agent| next(&observe::facts(agent, Occasion::Notify), revision);
    match decide(&mut site.agent(Deadline::after(PATIENCE))) {
        Next::Wait(why) => Ok(Some(why)),
        Next::DropOrders(nodes) => {
            nodes.iter().try_for_each(|node| set(site, node, (Attribute::ForceNewCluster, None)))?;
            Ok(Some("taking back an order to go on alone".into()))
        }
        // Once more, now that no action can come between the look and the step.
        Next::Commit(_) => order::in_turn(site, |agent| {
            let Next::Commit(effects) = decide(agent) else { return Ok(Some("looking again".into())) };
            act::carry_out(agent, &effects)?;
            recorded(agent);
            Ok(None)
        }),
    }
}

/// Fails once no stop is to be expected. `stopping` is when Pacemaker last had an instance to stop.
fn check_hope(site: &Site, stopping: &mut Instant) -> Result<(), Error> {
    if is_disabled(&site.resource.id).is_ok_and(|is| !is) {
        return Err(Error::Unfinished("somebody has enabled the resource".into(), None));
    }
    if !active_nodes(site).is_ok_and(|nodes| nodes.is_empty()) {
        *stopping = Instant::now();
    }
    let why = "Pacemaker has stopped both instances, and yet an etcd may run: see `podman-etcd status`";
    if stopping.elapsed() < IN_VAIN { Ok(()) } else { Err(Error::Unfinished(why.into(), None)) }
}

fn active_nodes(site: &Site) -> Result<Vec<&str>, ProgramError> {
    let status = Status::query(Deadline::after(PATIENCE))?;
    Ok(site.pair().into_iter().filter(|node| status.instance_on(&site.resource.id, node).is_some()).collect())
}

fn set(site: &Site, node: &str, change: Change) -> Result<(), ProgramError> {
    attributes::write(&site.resource.id, node, &change, Deadline::after(PATIENCE))
}

fn is_disabled(id: &str) -> Result<bool, ProgramError> {
    Ok(Cib::query(Deadline::after(PATIENCE))?.is_disabled(id))
}

fn disable(site: &Site) -> Result<(), Error> {
    for node in active_nodes(site)? {
        set(site, node, (Attribute::QuickStop, Some("true".into()))).unwrap_or_else(crate::log::warn);
    }
    Ok(knob::set_disabled(&site.resource.id, true, Deadline::after(PATIENCE))?)
}

fn enable(site: &Site) -> Result<(), Error> {
    for id in [site.resource.outermost(), &site.resource.id] {
        if is_disabled(id)? {
            knob::set_disabled(id, false, Deadline::after(PATIENCE))?;
        }
    }
    Ok(())
}
