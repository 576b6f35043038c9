//! The alert that `tune --split-reboot` installs. Such a device's reboot only switches off, so that the survivor need not
//! wait for the power to come back, and this does the other half.

use std::time::{Duration, Instant};

use rules::fencing::switch_on::{Sight, Step, Watch};
use rules::state::attributes::Attribute;

use crate::deadline::{Deadline, secs};
use crate::error::Error;
use crate::log;
use crate::pair::audit::Device;
use crate::pair::instance::{PATIENCE, Resource};
use crate::sys::corosync::Totem;
use crate::sys::host::process::Process;
use crate::sys::pacemaker::attributes::name_and_scope;
use crate::sys::pacemaker::cib::Cib;
use crate::sys::pacemaker::tuning::SWITCH_ON_S;
use crate::sys::pacemaker::{fence_history, fencing};

const LOOK_EVERY: Duration = secs(1);

fn variable(name: &str) -> String {
    std::env::var(format!("CRM_alert_{name}")).unwrap_or_default()
}

pub fn is_called() -> bool {
    std::env::args_os().len() == 1 && !variable("kind").is_empty()
}

/// A node that somebody has switched off, or has confirmed to be off, stays so.
pub fn run() -> u8 {
    if !(variable("kind") == "fencing" && variable("rc") == "0" && variable("desc").starts_with("Operation reboot ")) {
        return 0;
    }
    log::open_syslog("switch-on");
    let (node, deadline) = (variable("node"), Deadline::after(secs(SWITCH_ON_S)));
    let (mut watch, began) = (Watch::default(), Instant::now());
    let has_ended = || {
        // Pacemaker's shutdown waits for its alerts, and its controller is the first to go.
        let is_last = Process::controller().is_none();
        let outcome = take_step(&node, &mut watch, began, deadline).inspect_err(|why| {
            log::warn(format_args!("cannot switch {node} on: {why}; run: stonith_admin --unfence {node}"))
        });
        is_last || outcome.unwrap_or(false)
    };
    u8::from(!deadline.poll(LOOK_EVERY, has_ended))
}

/// Returns whether there is no more to do.
fn take_step(node: &str, watch: &mut Watch, began: Instant, deadline: Deadline) -> Result<bool, Error> {
    let cib = Cib::query(deadline.within(PATIENCE))?;
    let resources = Resource::all(&cib).into_iter();
    let mut tunings =
        resources.filter_map(|resource| cib.tuning_or_traces(&resource.id, Totem::default()).ok().flatten());
    let devices = Device::all(&cib, node);
    if !tunings.any(|tuning| devices.iter().any(|device| tuning.splits_reboot_of(device.id, &cib))) {
        return Ok(true);
    }
    let kept_off = name_and_scope(Attribute::PeerKeptOff, "").0;
    let rebooted = jiff::Timestamp::now() - began.elapsed();
    let switched_off = fence_history::last_off(node, deadline.within(PATIENCE))?;
    let sight = Sight {
        is_member: cib.is_member(node),
        is_kept_off: cib.property(&kept_off).is_some(),
        switched_off: switched_off.map(|at| rebooted.duration_since(at).try_into().unwrap_or_default()),
    };
    match watch.next(sight, began.elapsed()) {
        Step::Wait => return Ok(false),
        Step::Leave(why) => log::info(format_args!("not switching {node} on: {why}")),
        Step::SwitchOn => {
            fencing::switch_on(node, deadline)?;
            log::info(format_args!("switched {node} on again"));
        }
    }
    Ok(true)
}
