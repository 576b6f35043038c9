//! The outage to expect when each node is lost, from the settings in force, and what `tune` would add.

use crate::cli::audit::{self, Finding, Level, found};
use crate::cli::site::Site;
use crate::deadline::Deadline;
use crate::sys::boot_unit;
use crate::sys::corosync::Runtime;
use crate::sys::pacemaker::status::Status;
use crate::sys::pacemaker::tuning::marker;

pub fn forecast(site: &Site, deadline: Deadline) -> Option<Vec<Finding>> {
    let cib = site.live_cib().ok().filter(|_| site.pair().len() == 2)?;
    let timeouts = Runtime::query(deadline).ok()?.timeouts().ok()?;
    let status = Status::query(deadline).ok().filter(Status::fencing_is_on)?;
    let tuning = cib.tuning(&site.resource.id).ok().flatten();
    let mut findings = Vec::new();
    for mut outage in audit::outages(cib, &status, &site.pair(), timeouts) {
        outage.device_ms = outage.device_ms.max(tuning.as_ref().and_then(|it| it.fence_ms));
        findings.push(found("outage", outage));
    }

    let tune = format!("podman-etcd tune --profile {}", tuning.as_ref().map_or("steady", |it| &it.profile));
    let is_marked = tuning.is_some() && !cib.is_disabled(&marker(&site.resource.id));
    let wins = is_marked && audit::priority_outweighs_delays(cib, &status, &site.pair());
    let race = found("only-voter", if wins { "wins a fencing race" } else { "can lose a fencing race to its peer" });
    findings.push(race.unless(wins, Level::Note, "the node with the data to be spared", &tune));
    if let Some(late) =
        tuning.and_then(|it| site.pair().into_iter().find(|node| it.written.get(*node) != it.written.get(&site.node)))
    {
        let half = found("tune", format!("has not left {late} and {} with the same settings", site.node));
        findings.push(half.but(Level::Warning, "the same on both nodes", format!("{tune} # on both nodes")));
    }

    let boots = boot_unit::is_on();
    let boot =
        found("boot-alone", if boots { "on" } else { "off: after a power failure the only voter waits for its peer" });
    findings.push(boot.unless(boots, Level::Note, "on, where nobody is at hand", "podman-etcd tune --boot-alone"));
    if boots && site.agent(deadline).store.has_booted_alone() {
        let spent = found("boot-alone", "has been used: after another power failure this node waits for its peer");
        findings.push(spent.but(Level::Warning, "the peer back in the cluster", "podman-etcd status"));
    }
    Some(findings)
}
