//! The alert that `tune` installs. A tuned device's reboot only switches off, so that the survivor need not wait for the
//! power to come back, and this does the other half.

use super::audit;
use super::error::Error;
use super::site::{PATIENCE, Resource};
use crate::deadline::{Deadline, secs};
use crate::log;
use crate::sys::pacemaker::cib::Cib;
use crate::sys::pacemaker::fencing;
use crate::sys::pacemaker::tuning::SWITCH_ON_S;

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
    let attempt = || {
        let failed = |why: &Error| {
            log::warn(format_args!("cannot switch {node} on: {why}; run: stonith_admin --unfence {node}"))
        };
        finish_reboot(&node, deadline).inspect_err(failed).is_ok()
    };
    u8::from(!deadline.poll(secs(20), attempt))
}

fn finish_reboot(node: &str, deadline: Deadline) -> Result<(), Error> {
    let cib = Cib::query(deadline.within(PATIENCE))?;
    let tunings = Resource::all(&cib).into_iter().filter_map(|resource| cib.tuning(&resource.id).ok().flatten());
    let devices = audit::devices_of(&cib, node);
    if tunings.into_iter().any(|tuning| devices.iter().any(|device| tuning.splits_reboot_of(device, &cib))) {
        fencing::switch_on(node, deadline)?;
        log::info(format_args!("switched {node} on again"));
    }
    Ok(())
}
