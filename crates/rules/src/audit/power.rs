//! Whether each node has a device that its peer can use, and whose word proves the node off.

use super::finding::{Check, Finding, Level, found};
use super::quorum::Quorum;
use crate::fencing::command::command;
use crate::fencing::device::Device;
use crate::fencing::power::{BadSetting, Kind, bad_setting};
use crate::fencing::readings::Fencing;
use crate::fencing::route::{self, Route};
use crate::state::advice::{Advice, Problem};

const CHECK: Check = Check::FenceDevice;

pub fn audit(fencing: &Fencing, quorum: Option<&Quorum>, route: &Route) -> Finding {
    let node = route.node;
    let error = |wanted, Problem { why, cure }| found(CHECK, why).advise(Level::Error, wanted, cure);
    if let Some(problem) = false_confirmation(fencing, route) {
        return error("a device that switches the node's power off, on every level", problem);
    }
    let Some(level) = route.power_level() else {
        // A watchdog resets the side that loses quorum, and with two votes neither does.
        if fencing.has_watchdog && quorum.is_some_and(Quorum::has_third_vote) {
            return found(CHECK, format!("a watchdog for {node}"));
        }
        return error("a device with which each node can switch the other off", lack(fencing, route));
    };
    let bad = route.levels.iter().flat_map(|level| {
        let setting = |it: &Device| bad_setting(it.agent, &it.parameters, level.devices.len() == 1);
        level.devices.iter().filter(|it| it.kind == Kind::Power).filter_map(move |it| Some((it, setting(it)?)))
    });
    match bad.min_by_key(|(_, setting)| !setting.is_fatal) {
        Some((Device { id, parameters, .. }, BadSetting { name, better, why, is_fatal })) => {
            found(CHECK, format!("{id}, the fence device for {node}, has {name}={}, and {why}", parameters[name])).but(
                if is_fatal { Level::Error } else { Level::Warning },
                "a device that confirms only a node that is off",
                command(["pcs", "stonith", "update", id, &format!("{name}={better}")]),
            )
        }
        None => found(CHECK, format!("{} for {node}", Vec::from_iter(level.devices.iter().map(|it| it.id)).join(", "))),
    }
}

fn describe(device: &Device, node: &str) -> String {
    format!("{}, the fence device for {node}, is {}, which {}", device.id, device.agent, device.kind.describe())
}

/// A level that succeeds while etcd runs on is a fault even beside a sound one, as Pacemaker may come to use it.
fn false_confirmation(fencing: &Fencing, route: &Route) -> Option<Problem> {
    let misleads = |level: &&route::Level| level.devices.iter().all(|device| device.kind.misleads());
    let level = route.levels.iter().find(misleads)?;
    let delete = match level.index {
        Some(index) if !route.is_inherited => {
            Some(command(["pcs", "stonith", "level", "delete", &index.to_string(), "target", route.node]))
        }
        _ => None,
    };
    let cure = match (power_devices(fencing, route.node).into_iter().next(), delete) {
        (None, _) => create(fencing, route.node),
        (_, Some(delete)) if route.power_level().is_some() => Advice::run(delete),
        (Some(power), delete) => {
            let both = route::Level { index: None, devices: [vec![power], level.devices.clone()].concat() };
            let add = both.add_as(level.index.unwrap_or(1), route.node);
            Advice::run(Vec::from_iter(delete.into_iter().chain([add])).join(" && "))
        }
    };
    Some(cure.cures(describe(level.devices.first()?, route.node)))
}

/// Why no level can switch the node off.
fn lack(fencing: &Fencing, route: &Route) -> Problem {
    let (node, devices) = (route.node, power_devices(fencing, route.node));
    if let Some(problem) = fencing.devices_for(node).iter().find_map(|it| it.start_problem(node, route.peer)) {
        return problem;
    }
    if let Some(device) = devices.into_iter().next() {
        let why = format!("no fencing level of {node} can switch it off");
        let level = route::Level { index: None, devices: vec![device] };
        return Advice::run(level.add_as(route.last_index.unwrap_or(0) + 1, node)).cures(why);
    }
    create(fencing, node).cures(match route.devices().next() {
        Some(device) => describe(device, node),
        None if fencing.has_watchdog => {
            format!("{node} has only a watchdog, which cannot settle a split without a third vote")
        }
        None => format!("{node} has no fence device"),
    })
}

fn power_devices<'a>(fencing: &Fencing<'a>, node: &str) -> Vec<Device<'a>> {
    fencing.devices_for(node).into_iter().filter(|device| device.kind == Kind::Power).collect()
}

fn create(fencing: &Fencing, node: &str) -> Advice {
    let id = Some(format!("fence-{node}"))
        .filter(|id| !fencing.primitives.contains(&id.as_str()))
        .unwrap_or(format!("power-{node}"));
    Advice::run(command(["pcs", "stonith", "create", &id, "AGENT", &format!("pcmk_host_list={node}"), "OPTIONS"]))
        .after(format!("Fill in the fence agent that switches the power of {node}, and its options."))
}
