//! The outage to expect when each node is lost, from the settings in force, and what `tune` would add.

use rules::state::advice::Advice;

use crate::deadline::Deadline;
use crate::pair::audit::{self, Check, Finding, Level, Route, command, found};
use crate::pair::instance::Instance;
use crate::sys::boot_unit;
use crate::sys::corosync::{Runtime, Totem, TotemFile};
use crate::sys::pacemaker::cib::Cib;
use crate::sys::pacemaker::status::Status;
use crate::sys::pacemaker::tuning::{Tuning, marker};

pub fn forecast(instance: &Instance, deadline: Deadline) -> Option<Vec<Finding>> {
    let cib = instance.live_cib().ok()?;
    let routes = Route::both(cib, &instance.pair())?;
    let timeouts = Runtime::query(deadline).ok()?.timeouts().ok()?;
    let status = Status::query(deadline).ok().filter(Status::fencing_is_on)?;
    let tuning = audit::recorded(instance, cib, Totem::here()).ok().flatten();
    let (mut findings, has_witness) = (Vec::new(), crate::pair::witness::choice(instance).is_some());
    for route in routes.iter().filter(|route| route.power_level().is_some()) {
        let mut outage = audit::outage(cib, &status, route, timeouts);
        let given = tuning.as_ref().and_then(|it| it.fence_ms).map(|it| it.saturating_mul(route.timing().in_turn));
        outage.device_ms = outage.device_ms.max(given);
        let note = if has_witness { "; an armed witness spares the fence delay and the device" } else { "" };
        findings.push(found(Check::Outage, format!("{outage}{note}")));
    }
    findings.push(match cure_for_race(instance, cib, &status, &routes, tuning) {
        None => found(Check::OnlyVoter, "wins a fencing race"),
        Some(fix) => found(Check::OnlyVoter, "can lose a fencing race to its peer").but(
            Level::Note,
            "fence delays that spare the only voter, as it has the current data",
            fix,
        ),
    });
    findings.extend(boot_alone(instance, deadline));
    Some(findings)
}

/// What the only voter lacks to win a race.
fn cure_for_race(
    instance: &Instance,
    cib: &Cib,
    status: &Status,
    routes: &[Route; 2],
    tuning: Option<Tuning>,
) -> Option<String> {
    let marker = marker(&instance.resource.id);
    if tuning.is_none() || audit::tuned(instance, cib, status, Totem::here()).is_some() {
        return Some(audit::tune_again(instance, &tuning.unwrap_or_default().arguments()).command);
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

fn boot_alone(instance: &Instance, deadline: Deadline) -> Vec<Finding> {
    let has_witness = matches!(instance.agent(deadline).store.witness(), Ok(Some(_)));
    if has_witness && boot_unit::is_enabled() {
        return vec![found(Check::BootAlone, "on, for a node that the armed witness shows to be current")];
    }
    if !boot_unit::is_on() {
        return vec![found(
            Check::BootAlone,
            "off: after a power failure a node waits for its peer, or for `podman-etcd seed`",
        )];
    }
    let risk = "on: a node that has missed an order or a restore, or an old disk image, can make a second cluster";
    let wanted = "off, unless starting unattended is worth lost writes";
    let mut findings =
        vec![found(Check::BootAlone, risk).but(Level::Note, wanted, "podman-etcd tune --undo --boot-alone")];
    let peer = instance.params.node_ip_map.peer_of(&instance.node);
    if let (Some(peer), true) = (peer, instance.agent(deadline).store.has_booted_alone()) {
        let spent = found(Check::BootAlone, "has been used: after another power failure this node waits for its peer");
        let wanted = "the peer powered on, and back in the cluster";
        findings.push(spent.advise(Level::Warning, wanted, Advice::run("pcs cluster start").on(&peer.name)));
    }
    findings
}
