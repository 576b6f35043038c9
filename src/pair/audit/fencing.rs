//! Fencing, on which every promise rests.

use rules::fencing::delays::Span;

use super::devices::DeviceHealth;
use super::finding::{Check, Finding, Level, command, found};
use super::outage::Outage;
use super::power;
use super::quorum::Corosync;
use super::resource::milliseconds;
use super::route::{MATCHINGS, Route};
use crate::sys::corosync::Timeouts;
use crate::sys::pacemaker::cib::Cib;
use crate::sys::pacemaker::resource_of;
use crate::sys::pacemaker::settings::rank;
use crate::sys::pacemaker::status::Status;
use rules::fencing::key::TRANSITION_DELAY;

pub(super) fn audit(cib: &Cib, status: &Status, corosync: Option<&Corosync>, pair: &[&str]) -> Vec<Finding> {
    let is_on = status.fencing_is_on();
    let switch = found(Check::Fencing, if is_on { "on" } else { "off" });
    let turn_on = format!("pcs property set {}=true", status.fencing_option());
    let mut findings = vec![switch.unless(is_on, Level::Error, "on", turn_on)];
    let Some(routes) = Route::both(cib, pair) else { return findings };
    findings.extend(routes.iter().map(|route| power::audit(cib, corosync, route)));
    if routes.iter().all(|route| route.power_level().is_some()) {
        findings.push(delays(cib, status, routes));
    }
    findings.extend(health(cib, status, pair).iter().map(DeviceHealth::finding));
    findings
}

/// One device for each node. All of a level must work, so one that fails speaks for it.
pub fn health(cib: &Cib, status: &Status, pair: &[&str]) -> Vec<DeviceHealth> {
    let worst = |route: Route| {
        let devices = route.power_level().or(route.levels.first())?.devices.iter();
        let healths = devices.map(|it| DeviceHealth::of(cib, status, it.id, route.node, jiff::Timestamp::now()));
        healths.min_by_key(|health| !health.failing)
    };
    Route::both(cib, pair).into_iter().flatten().filter_map(worst).collect()
}

pub(super) fn priority_delay_ms(status: &Status) -> u64 {
    status.option("priority-fencing-delay-ms").and_then(|millis| millis.parse().ok()).unwrap_or(0)
}

/// With the longest that the fencing of the node can be held back.
pub fn outage(cib: &Cib, status: &Status, route: &Route, timeouts: Timeouts) -> Outage {
    let is_spared = priority(cib, status, route.node) > priority(cib, status, route.peer);
    Outage {
        node: route.node.into(),
        timeouts,
        pause_ms: cib.property(TRANSITION_DELAY).and_then(milliseconds).unwrap_or(0).min(3_600_000),
        delay_ms: route.span(false).most.saturating_mul(1000),
        priority_ms: is_spared.then(|| priority_delay_ms(status)),
        device_ms: route.timing().drilled_ms,
    }
}

/// In a split each node fences the other, and with equal delays both can succeed.
fn delays(cib: &Cib, status: &Status, mut routes: [Route; 2]) -> Finding {
    let by_priority = priority_delay_ms(status) > 0;
    let is_random = routes.iter().any(|route| MATCHINGS.iter().all(|it| route.delays(*it).is_random()));
    let priorities = routes.each_ref().map(|route| priority(cib, status, route.node));
    if by_priority && priorities[0] != priorities[1] {
        let [spared, other] =
            if priorities[0] > priorities[1] { [0, 1] } else { [1, 0] }.map(|it| routes[it].span(false));
        let extra = priority_delay_ms(status) / 1000;
        return found(Check::FenceDelay, "by priority").unless(
            is_random || spared.plus(Span { least: extra, most: extra }).gap(other) > 0,
            Level::Warning,
            format!("a priority-fencing-delay that does not add up to the other node's delay, as {extra} s does"),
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

/// The sum over the resources that run on the node, in which a promoted one counts one more.
fn priority(cib: &Cib, status: &Status, node: &str) -> i64 {
    let all = status.0.at("resources").into_iter().flat_map(|section| section.all("resource"));
    let here = all.filter(|it| !it.has("failed", "true") && it.at("node").iter().any(|on| on.has("name", node)));
    let priorities = here.filter_map(|it| {
        let priority = rank(cib.meta(resource_of(it.get("id")?), "priority")?);
        (priority != 0).then(|| priority.saturating_add(it.has("role", "Promoted").into()))
    });
    priorities.fold(0, i64::saturating_add)
}

#[cfg(test)]
mod tests {
    use super::super::finding::fixes;
    use super::super::testing::{cib, levels};
    use super::*;

    const CREATE: &str = "pcs stonith create fence-n1 AGENT 'pcmk_host_list=n1' OPTIONS";
    const STAGGER: &str = "pcs stonith update f 'pcmk_delay_base=n10:10s;n1:0s'";

    fn asked(cib: &Cib, options: &str, corosync: &str) -> Vec<String> {
        let status = Status::parse(&format!(
            "<pacemaker-result><summary><cluster_options {options}/></summary><nodes><node/></nodes>
             <resources><resource id='f'><node name='n1'/></resource></resources></pacemaker-result>"
        ));
        fixes(audit(cib, &status.unwrap(), Some(&Corosync(corosync.into())), &["n1", "n10"]))
    }

    fn asked_of(devices: &[&str]) -> Vec<String> {
        asked(&cib("", devices, ""), "stonith-enabled='true'", "")
    }

    #[test]
    fn fencing_is_as_pacemaker_says_and_each_node_needs_a_device_of_its_own_name() {
        let cib = cib("fencing-enabled=true", &["pcmk_host_map=n10:1,2"], "");
        assert_eq!(asked(&cib, "stonith-enabled='false'", ""), ["pcs property set stonith-enabled=true", CREATE]);
    }

    #[test]
    fn a_watchdog_is_enough_only_with_a_third_vote() {
        let cib = cib("stonith-watchdog-timeout=10", &["pcmk_host_list=n10"], "");
        assert_eq!(asked(&cib, "stonith-enabled='true'", "quorum {\ntwo_node: 1\n}"), [CREATE]);
        assert!(asked(&cib, "stonith-enabled='true'", "quorum {\ndevice {\nmodel: net\n}\n}").is_empty());
    }

    #[test]
    fn delays_must_differ_in_any_of_their_forms() {
        assert_eq!(asked_of(&["pcmk_delay_base=1"]), ["pcs stonith update f 'pcmk_delay_base=n10:11s;n1:0s'"]);
        assert!(asked_of(&["pcmk_delay_base=N10:11s;n1:0s"]).is_empty());
        assert!(asked_of(&["pcmk_host_list=n1 delay=5", "pcmk_host_list=n10"]).is_empty());
        assert!(asked_of(&["pcmk_delay_max=15s"]).is_empty());
        assert!(asked_of(&["pcmk_delay_max=5 pcmk_delay_base=5"])[0].ends_with(" 'pcmk_delay_max='"));
    }

    #[test]
    fn delays_that_add_up_to_the_peers_are_a_tie() {
        let devices =
            ["pcmk_host_list=n10 pcmk_delay_base=5", "pcmk_host_list=n1", "pcmk_host_list=n1 pcmk_delay_base=5"];
        for topology in [&["n1 1 g,h"][..], &["n1 1 g", "n1 2 h"]] {
            let fixes = asked(&cib("", &devices, &levels(topology)), "stonith-enabled='true'", "");
            assert_eq!(fixes, ["pcs stonith update f 'pcmk_delay_base=n10:15s;n1:0s'"]);
        }
    }

    #[test]
    fn a_name_in_a_delay_map_must_not_be_taken_for_a_longer_one() {
        assert_eq!(asked_of(&["pcmk_delay_base=n1:0s;n10:9s"]), [STAGGER]);
    }

    #[test]
    fn a_delay_by_priority_needs_a_node_with_more_of_it() {
        let asked =
            |device| asked(&cib("", &[device], ""), "stonith-enabled='true' priority-fencing-delay-ms='9000'", "");
        assert_eq!(asked(""), [STAGGER]);
        assert!(asked("priority=1").is_empty());
        assert_eq!(asked("priority=1 pcmk_delay_base=n10:10s;n1:1s"), ["pcs property set priority-fencing-delay=20s"]);
    }
}
