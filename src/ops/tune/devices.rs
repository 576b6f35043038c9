//! What a profile sets on the fence devices.

use rules::fencing::key::{DELAY_BASE, OFF_MS, REBOOT_ACTION, Setting};
use rules::ops::refuse;
use rules::state::advice::Advice;

use crate::deadline::Deadline;
use crate::error::Error;
use crate::pair::audit::{Device, Route};
use crate::sys::pacemaker::cib::Cib;
use crate::sys::pacemaker::fencing;
use crate::sys::pacemaker::key::Key;
use crate::sys::pacemaker::tuning::Tuning;

/// A node's delay goes on each device that may be the first to be asked. Every other delay would add to it, and goes.
pub fn delay_settings(nodes: [(&Route, u64); 2]) -> Result<Vec<Setting>, Error> {
    if let Some((route, _)) = nodes.iter().find(|(route, _)| route.is_inherited) {
        let own = route.levels.iter().map(|level| level.add_as(level.index.unwrap_or(1), route.node));
        let why =
            format!("the fencing levels of {} name it by a pattern or an attribute, and not by its name", route.node);
        return refuse(why, Advice::run(Vec::from_iter(own).join(" && ")));
    }
    let (mut delays, mut removals) = (Vec::new(), Vec::new());
    for &Device { id, .. } in nodes.iter().flat_map(|(route, _)| route.devices()) {
        let is_first = |route: &Route| route.first_devices().any(|device| device.id == id);
        let served = nodes.iter().filter(|(route, _)| route.devices().any(|device| device.id == id));
        let mut served = Vec::from_iter(served.map(|(it, seconds)| (it.node, if is_first(it) { *seconds } else { 0 })));
        // The longer name goes first, where the shorter cannot be taken for it.
        served.sort_by_key(|(node, _)| std::cmp::Reverse(node.len()));
        let value = match served[..] {
            _ if !nodes.iter().any(|(route, _)| is_first(route)) => None,
            [(_, seconds)] => Some(format!("{seconds}s")),
            _ => Some(Vec::from_iter(served.iter().map(|(node, seconds)| format!("{node}:{seconds}s"))).join(";")),
        };
        let setting = (Key::parameter(id, DELAY_BASE), value);
        if !delays.contains(&setting) {
            delays.push(setting);
            removals.extend(["pcmk_delay_max", "delay"].map(|name| (Key::parameter(id, name), None)));
        }
    }
    Ok([delays, removals].concat())
}

/// Deletes the times of drills that are longer than the user now says that a device can take.
pub fn outdated_times(routes: &[Route; 2], given_ms: u64) -> Vec<Setting> {
    let mut settings = Vec::new();
    for route in routes {
        let limit = given_ms.saturating_mul(route.timing().in_turn);
        let slower = route.first_devices().filter(|device| device.drilled_ms > Some(limit));
        settings.extend(slower.map(|device| (Key::meta(device.id, OFF_MS), None)));
    }
    settings.dedup();
    settings
}

/// For each device whose reboot is an off and an on anyway.
pub fn split_reboots(cib: &Cib, nodes: &[&str], tuning: &Tuning, deadline: Deadline) -> Result<Vec<Setting>, Error> {
    let mut settings = Vec::new();
    for node in nodes {
        let [Device { id, agent, parameters, .. }] = &Device::all(cib, node)[..] else { continue };
        let is_free = !parameters.contains_key(REBOOT_ACTION) || tuning.splits_reboot_of(id, cib);
        let setting = (Key::parameter(id, REBOOT_ACTION), Some("off".into()));
        if is_free
            && !settings.contains(&setting)
            && fencing::reboots_in_halves(agent, parameters.get("method").map(String::as_str), deadline)?
        {
            settings.push(setting);
        }
    }
    Ok(settings)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pair::audit::testing::{cib, levels};

    const PAIR: [&str; 2] = ["n1", "n10"];

    /// The bases that are set. Each device has delays of its own before, and each node must end with exactly its own.
    fn bases(hosts: &[&str], topology: &str) -> Option<Vec<String>> {
        let devices = Vec::from_iter(hosts.iter().map(|it| format!("pcmk_host_list={it} pcmk_delay_base=7 delay=2")));
        let cib = cib("", &Vec::from_iter(devices.iter().map(String::as_str)), topology);
        let [one, other] = Route::both(&cib, &PAIR).unwrap();
        let settings = delay_settings([(&one, 0), (&other, 4)]).ok()?;
        let spans = [one, other].map(|route| route.with(&settings).span(false));
        assert_eq!(spans.map(|span| (span.least, span.most)), [(0, 0), (4, 4)]);
        let shown = |(key, value): Setting| Some(format!("{key}={}", value?).replace("pcmk_delay_base of ", ""));
        Some(settings.into_iter().filter_map(shown).collect())
    }

    #[test]
    fn each_node_gets_its_delay_once_whatever_its_devices() {
        assert_eq!(bases(&["n1", "n10"], "").unwrap(), ["f=0s", "g=4s"]);
        assert_eq!(bases(&["n1,n10"], "").unwrap(), ["f=n10:4s;n1:0s"]);
        assert_eq!(bases(&["n1", "n10", "n10"], "").unwrap(), ["f=0s", "g=4s", "h=4s"]);
        let topology = levels(&["n10 2 g", "n10 1 h,g"]);
        assert_eq!(bases(&["n1", "n10", "n10"], &topology).unwrap(), ["f=0s", "h=4s"]);
        assert_eq!(bases(&["n1", "n10", "n10"], &topology.replace("target", "target-pattern")), None);
    }

    #[test]
    fn a_device_that_is_first_for_one_node_and_second_for_the_other_delays_only_the_one() {
        let crossed = levels(&["n1 1 f,g", "n10 1 g,f"]);
        assert_eq!(bases(&["n1,n10", "n1,n10"], &crossed).unwrap(), ["f=n10:0s;n1:0s", "g=n10:4s;n1:0s"]);
    }

    #[test]
    fn a_given_time_replaces_only_the_drills_that_were_slower() {
        let cib =
            cib("", &["pcmk_host_list=n1 podman-etcd-off-ms=8000", "pcmk_host_list=n10 podman-etcd-off-ms=900"], "");
        assert_eq!(outdated_times(&Route::both(&cib, &PAIR).unwrap(), 2000), [(Key::meta("f", OFF_MS), None)]);
    }
}
