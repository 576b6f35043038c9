//! Fencing, on which every promise rests.

use super::finding::{Check, Finding, Level, found};
use super::power;
use super::quorum::Quorum;
use crate::fencing::command::command;
use crate::fencing::delays::Span;
use crate::fencing::device::MATCHINGS;
use crate::fencing::readings::{Fencing, InForce};
use crate::fencing::route::Route;

pub fn audit<'a>(fencing: &Fencing<'a>, in_force: &InForce, quorum: Option<&Quorum>, pair: &[&'a str]) -> Vec<Finding> {
    let is_on = in_force.is_on;
    let switch = found(Check::Fencing, if is_on { "on" } else { "off" });
    let turn_on = format!("pcs property set {}=true", in_force.option);
    let mut findings = vec![switch.unless(is_on, Level::Error, "on", turn_on)];
    let Some(routes) = fencing.routes(pair) else { return findings };
    findings.extend(routes.iter().map(|route| power::audit(fencing, quorum, route)));
    if routes.iter().all(|route| route.power_level().is_some()) {
        findings.push(delays(in_force, routes));
    }
    findings
}

/// In a split each node fences the other, and with equal delays both can succeed.
fn delays(in_force: &InForce, mut routes: [Route; 2]) -> Finding {
    let by_priority = in_force.priority_delay_ms > 0;
    let is_random = routes.iter().any(|route| MATCHINGS.iter().all(|it| route.delays(*it).is_random()));
    let priorities = routes.each_ref().map(|route| in_force.priority(route.node));
    if by_priority && priorities[0] != priorities[1] {
        let [spared, other] =
            if priorities[0] > priorities[1] { [0, 1] } else { [1, 0] }.map(|it| routes[it].span(false));
        let extra = in_force.priority_delay_ms / 1000;
        return found(Check::FenceDelay, "by priority").unless(
            is_random || spared.plus(Span { least: extra, most: extra }).gap(other) > 0,
            Level::Warning,
            format!("a priority-fencing-delay that makes the two nodes' total delays differ, which {extra} s does not"),
            format!("pcs property set priority-fencing-delay={}s", other.most.saturating_add(10)),
        );
    }
    if is_random {
        return found(Check::FenceDelay, "random");
    }
    let tie = MATCHINGS.into_iter().find_map(|it| routes[0].delays(it).tie(&routes[1].delays(it)));
    let spans = tie.unwrap_or_else(|| routes.each_ref().map(|route| route.span(false)));
    let shown = spans.iter().zip(&routes).map(|(Span { least, most }, Route { node, .. })| match least == most {
        true => format!("{least} s for {node}"),
        false => format!("{least} to {most} s for {node}"),
    });
    let idle = if by_priority { "; priority-fencing-delay has no effect between equal priorities" } else { "" };
    let finding = found(Check::FenceDelay, Vec::from_iter(shown).join(", ") + idle);
    // The longer name goes first, where the shorter cannot be taken for it.
    routes.sort_by_key(|route| std::cmp::Reverse(route.node.len()));
    let [first, second] = routes;
    let longer = second.span(false).most.saturating_add(10);
    let map = format!("pcmk_delay_base={}:{longer}s;{}:0s", first.node, second.node);
    let updates = first.first_devices().map(|device| {
        // Pacemaker cuts the base down to a maximum.
        let uncapped = device.parameters.get("pcmk_delay_max").map(|_| "pcmk_delay_max=");
        command(["pcs", "stonith", "update", device.id, &map].into_iter().chain(uncapped))
    });
    let wanted = "different delays, so that a split does not switch both nodes off";
    finding.unless(tie.is_none(), Level::Warning, wanted, Vec::from_iter(updates).join(" && "))
}
