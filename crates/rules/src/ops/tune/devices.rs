//! What a profile sets on the fence devices.

use super::cluster::Cluster;
use super::record::Tuning;
use crate::fencing::device::Device;
use crate::fencing::key::{DELAY_BASE, Key, OFF_MS, REBOOT_ACTION, Setting};
use crate::fencing::route::Route;
use crate::ops::{Refusal, refuse};
use crate::state::advice::Advice;

/// A node's delay goes on each device that may be the first to be asked. Every other delay would add to it, and goes.
pub fn delay_settings(nodes: [(&Route, u64); 2]) -> Result<Vec<Setting>, Refusal> {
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

/// The devices whose reboot is to be split if it is an off and an on anyway, which only their fence agents can say.
pub fn splittable<'a>(cluster: &Cluster<'a>, tuning: &Tuning) -> Vec<Device<'a>> {
    let mut devices = Vec::new();
    for node in &cluster.pair {
        let [device] = &cluster.fencing.devices_for(node)[..] else { continue };
        let is_free =
            !device.parameters.contains_key(REBOOT_ACTION) || tuning.splits_reboot_of(device.id, cluster.values);
        if tuning.split_on_request && is_free {
            devices.push(device.clone());
        }
    }
    devices.dedup_by_key(|device| device.id);
    devices
}
