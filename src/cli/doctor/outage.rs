//! The outage to expect when each node is lost, from the settings in force, and what `tune` would add.

use rules::state::advice::Advice;

use crate::cli::audit::{self, Finding, Level, Route, command, found};
use crate::cli::site::Site;
use crate::deadline::Deadline;
use crate::sys::boot_unit;
use crate::sys::corosync::{Runtime, Totem};
use crate::sys::pacemaker::cib::Cib;
use crate::sys::pacemaker::status::Status;
use crate::sys::pacemaker::tuning::{Tuning, marker};

pub fn forecast(site: &Site, deadline: Deadline) -> Option<Vec<Finding>> {
    let cib = site.live_cib().ok()?;
    let routes = Route::both(cib, &site.pair())?;
    let timeouts = Runtime::query(deadline).ok()?.timeouts().ok()?;
    let status = Status::query(deadline).ok().filter(Status::fencing_is_on)?;
    let tuning = audit::recorded(site, cib, Totem::here()).ok().flatten();
    let mut findings = Vec::new();
    for route in routes.iter().filter(|route| route.power_level().is_some()) {
        let mut outage = audit::outage(cib, &status, route, timeouts);
        let given = tuning.as_ref().and_then(|it| it.fence_ms).map(|it| it.saturating_mul(route.timing().in_turn));
        outage.device_ms = outage.device_ms.max(given);
        findings.push(found("outage", outage));
    }
    findings.push(match cure_for_race(site, cib, &status, &routes, tuning) {
        None => found("only-voter", "wins a fencing race"),
        Some(fix) => found("only-voter", "can lose a fencing race to its peer").but(
            Level::Note,
            "the node with the data to be spared",
            fix,
        ),
    });
    findings.extend(boot_alone(site, deadline));
    Some(findings)
}

/// What the only voter lacks to win a race.
fn cure_for_race(
    site: &Site,
    cib: &Cib,
    status: &Status,
    routes: &[Route; 2],
    tuning: Option<Tuning>,
) -> Option<String> {
    let marker = marker(&site.resource.id);
    if tuning.is_none() || audit::tuned(site, cib, status, Totem::here()).is_some() {
        return Some(audit::tune_again(site, &tuning.unwrap_or_default().arguments()).command);
    }
    if cib.is_disabled(&marker) {
        return Some(command(["pcs", "resource", "enable", &marker]));
    }
    // Pacemaker holds a fencing back by priority only on the level with the index 1.
    routes.iter().find_map(|route| {
        let level = route.levels.first().filter(|level| level.index.is_some_and(|index| index > 1))?;
        Some(level.add_as(1, route.node))
    })
}

fn boot_alone(site: &Site, deadline: Deadline) -> Vec<Finding> {
    if !boot_unit::is_on() {
        return vec![found("boot-alone", "off: after a power failure a node waits for its peer, or for your word")];
    }
    let risk = "on: a node that has missed an order or a restore, or an old disk image, can make a second cluster";
    let wanted = "off, unless starting unattended is worth lost writes";
    let mut findings = vec![found("boot-alone", risk).but(Level::Note, wanted, "podman-etcd tune --undo --boot-alone")];
    let peer = site.params.node_ip_map.peer_of(&site.node);
    if let (Some(peer), true) = (peer, site.agent(deadline).store.has_booted_alone()) {
        let spent = found("boot-alone", "has been used: after another power failure this node waits for its peer");
        let wanted = "the peer powered on, and back in the cluster";
        findings.push(spent.advise(Level::Warning, wanted, Advice::run("pcs cluster start").on(&peer.name)));
    }
    findings
}
