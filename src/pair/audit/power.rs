//! Whether each node has a device that its peer can use, and whose word proves the node off.

use rules::fencing::power::{BadSetting, Kind, bad_setting};
use rules::state::advice::{Advice, Problem};

use super::finding::{Check, Finding, Level, command, found};
use super::quorum::Corosync;
use super::resource::milliseconds;
use super::route::{self, Device, Route};
use crate::sys::pacemaker::cib::Cib;

const CHECK: Check = Check::FenceDevice;

pub(super) fn audit(cib: &Cib, corosync: Option<&Corosync>, route: &Route) -> Finding {
    let node = route.node;
    let error = |wanted, Problem { why, cure }| found(CHECK, why).advise(Level::Error, wanted, cure);
    if let Some(problem) = false_confirmation(cib, route) {
        return error("a device that switches the node's power off, on every level", problem);
    }
    let Some(level) = route.power_level() else {
        // A watchdog resets the side that loses quorum, and with two votes neither does.
        if has_watchdog(cib) && corosync.is_some_and(Corosync::has_third_vote) {
            return found(CHECK, format!("a watchdog for {node}"));
        }
        return error("a device with which each node can switch the other off", lack(cib, route));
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
fn false_confirmation(cib: &Cib, route: &Route) -> Option<Problem> {
    let misleads = |level: &&route::Level| level.devices.iter().all(|device| device.kind.misleads());
    let level = route.levels.iter().find(misleads)?;
    let delete = match level.index {
        Some(index) if !route.is_inherited => {
            Some(command(["pcs", "stonith", "level", "delete", &index.to_string(), "target", route.node]))
        }
        _ => None,
    };
    let cure = match (power_devices(cib, route.node).into_iter().next(), delete) {
        (None, _) => create(cib, route.node),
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
fn lack(cib: &Cib, route: &Route) -> Problem {
    let (node, devices) = (route.node, power_devices(cib, route.node));
    if let Some(start_problem) = Device::all(cib, node).iter().find_map(|it| it.start_problem(cib, node, route.peer)) {
        return start_problem;
    }
    if let Some(device) = devices.into_iter().next() {
        let why = format!("no fencing level of {node} can switch it off");
        let level = route::Level { index: None, devices: vec![device] };
        return Advice::run(level.add_as(route.last_index.unwrap_or(0) + 1, node)).cures(why);
    }
    create(cib, node).cures(match route.devices().next() {
        Some(device) => describe(device, node),
        None if has_watchdog(cib) => {
            format!("{node} has only a watchdog, which cannot settle a split without a third vote")
        }
        None => format!("{node} has no fence device"),
    })
}

fn power_devices<'a>(cib: &'a Cib, node: &str) -> Vec<Device<'a>> {
    Device::all(cib, node).into_iter().filter(|device| device.kind == Kind::Power).collect()
}

fn create(cib: &Cib, node: &str) -> Advice {
    let id = Some(format!("fence-{node}")).filter(|id| !cib.has("primitive", id)).unwrap_or(format!("power-{node}"));
    Advice::run(command(["pcs", "stonith", "create", &id, "AGENT", &format!("pcmk_host_list={node}"), "OPTIONS"]))
        .after(format!("Fill in the fence agent that switches the power of {node}, and its options."))
}

fn has_watchdog(cib: &Cib) -> bool {
    let timeout = ["stonith-watchdog-timeout", "fencing-watchdog-timeout"].iter().find_map(|name| cib.property(name));
    timeout.is_some_and(|timeout| milliseconds(timeout) != Some(0))
}

#[cfg(test)]
mod tests {
    use super::super::testing::{cib, levels};
    use super::*;

    const CREATE: &str = "pcs stonith create fence-n1 AGENT 'pcmk_host_list=n1' OPTIONS";

    fn fix(devices: &[&str], more: &str) -> Option<String> {
        let cib = cib("", devices, more);
        audit(&cib, None, &Route::both(&cib, &["n1", "n10"]).unwrap()[0]).fix
    }

    #[test]
    fn a_device_that_the_peer_cannot_use_is_put_right_and_not_created_again() {
        assert_eq!(fix(&["target-role=Stopped"], "").unwrap(), "pcs stonith enable f");
        let ban =
            |node| format!("<constraints><rsc_location id='b' rsc='f' node='{node}' score='-INFINITY'/></constraints>");
        assert_eq!(["n1", "n10"].map(|node| fix(&[""], &ban(node))), [None, Some("pcs constraint delete b".into())]);
        assert_eq!(fix(&["", "target-role=Stopped"], &levels(&["n1 1 f,g"])).unwrap(), "pcs stonith enable g");
    }

    #[test]
    fn a_node_needs_a_device_that_switches_its_power() {
        for agent in ["type=fence_kdump", "type=fence_scsi", "type=fence_heuristics_ping", "provides=unfencing"] {
            assert_eq!(fix(&[agent], "").unwrap(), CREATE);
        }
        assert_eq!(fix(&["type=fence_ipmilan method=cycle"], "").unwrap(), "pcs stonith update f 'method=onoff'");
        assert_eq!(fix(&["type=fence_kdump", ""], &levels(&["n1 1 f"])).unwrap(), "pcs stonith level add 2 n1 g");
        assert_eq!(fix(&["type=fence_kdump", ""], &levels(&["n1 1 f", "n1 2 g"])), None);
    }

    #[test]
    fn no_level_may_succeed_while_the_node_runs_on() {
        let fix = |topology: &[&str]| fix(&["type=fence_scsi", ""], &levels(topology));
        assert_eq!(fix(&[]).unwrap(), "pcs stonith level add 1 n1 g f");
        assert_eq!(fix(&["n1 1 g", "n1 2 f"]).unwrap(), "pcs stonith level delete 2 target n1");
        assert!(fix(&["n1 1 f"]).unwrap().ends_with("target n1 && pcs stonith level add 1 n1 g f"));
        assert_eq!([fix(&["n1 1 g,f"]), fix(&["N1 1 g"])], [None, None]);
    }
}
