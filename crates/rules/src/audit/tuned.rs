//! Whether what `tune` has set is whole, and still safe.

use std::time::Duration;

use super::finding::{Check, Finding, Level, found};
use crate::fencing::allowance::Allowance;
use crate::fencing::delays::Lead;
use crate::fencing::readings::InForce;
use crate::fencing::route::Route;
use crate::fencing::totem::Totem;
use crate::ops::tune::cluster::Cluster;
use crate::ops::tune::record::Tuning;
use crate::ops::tune::{Race, alert, marker};

/// The first thing that is wrong with a tuned pair. `totem` is that of this node's file.
pub fn audit(cluster: &Cluster, tuning: &Tuning, in_force: &InForce, totem: Totem) -> Option<Finding> {
    let Cluster { resource, values, is_openshift, has_marker, .. } = *cluster;
    let routes = cluster.fencing.routes(&cluster.pair)?;
    let again = cluster.again(tuning);
    let fault = |level, text: String, wanted: &str| Some(found(Check::Tune, text).advise(level, wanted, again.clone()));

    if let Some(nodes) = unfinished(tuning, &cluster.pair) {
        // An undo that has removed the marker has had both parts done.
        let again = match nodes.first() {
            Some(peer) if has_marker && !nodes.contains(&cluster.node) => again.on(peer),
            _ => again,
        };
        let rest =
            if nodes.is_empty() { String::new() } else { format!(", and has yet to run on {}", nodes.join(" and ")) };
        let wanted = "the same on both nodes";
        return Some(found(Check::Tune, format!("tune is half done{rest}")).advise(Level::Error, wanted, again));
    }
    let is_split = !tuning.whole_reboots(values).is_empty();
    if is_split && !tuning.split_on_request {
        let text = "tune has split the reboot in two unasked (off, then on), \
                    so a fenced node stays off if its peer fails next"
            .into();
        let flag = if is_openshift { "" } else { ", or else --split-reboot given on purpose" };
        return fault(Level::Error, text, &format!("a whole reboot{flag}"));
    }
    if is_split && !cluster.has_alert {
        let text = format!("a fenced node would stay off, as the alert {} is gone", alert(resource));
        return fault(Level::Error, text, "the alert that tune adds");
    }
    let changed = tuning.former_delays().find(|(key, former)| values.has_owner(key) && values.value(key) != *former);
    if let (true, Some((key, _))) = (is_openshift, changed) {
        let text = format!("tune has changed {key}, and OpenShift's operator puts its own delays back");
        return fault(Level::Error, text, "the operator's delays, and a priority-fencing-delay that fits them");
    }
    if !has_marker {
        let text = format!("the settings of tune are in force, but its resource {} is gone", marker(resource));
        return fault(Level::Warning, text, "that resource back, or else `tune --undo`");
    }
    if routes.iter().any(|route| route.power_level().is_none()) {
        return None;
    }

    let delays = routes.each_ref().map(|route| route.span(is_openshift));
    let race = Race { delays, only_voter: in_force.priority_delay_ms / 1000, is_openshift };
    let flaw = |off| race.flaw(Lead::of(off, Duration::from_millis(totem.timeouts().token)));
    let allowance = Allowance::of(tuning.fence_ms, &routes.each_ref().map(Route::timing));
    let wanted = "delays with which a split has one winner";
    if let Some(why) = flaw(tuning.allowed_ms.map_or(allowance.time, Duration::from_millis)) {
        return fault(Level::Error, format!("a split could switch the wrong node off, or both: {why}"), wanted);
    }
    // A drill that finds a device a little slower must not leave the pair degraded, as the delays have leeway.
    let why = flaw(allowance.time)?;
    fault(Level::Warning, format!("the fence device {}, so {why}", allowance.why), wanted)
}

/// The nodes that a run waits for. The release 0.1.0 kept no word of its runs, but its record shows each node's file.
fn unfinished<'a>(tuning: &'a Tuning, pair: &[&'a str]) -> Option<Vec<&'a str>> {
    let mut nodes = pair.to_vec();
    match &tuning.unfinished {
        Some(run) => nodes.retain(|node| run.nodes.iter().any(|it| it == node)),
        None if tuning.written.is_empty() => return None,
        None => nodes.retain(|node| tuning.written_on(node, pair) != Some(tuning.totem())),
    }
    (tuning.unfinished.is_some() || !nodes.is_empty()).then_some(nodes)
}
