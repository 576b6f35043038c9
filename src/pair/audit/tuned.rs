//! Whether what `tune` has set is whole, and still safe.

use rules::fencing::allowance::Allowance;
use rules::fencing::delays::Lead;
use rules::fencing::key::Values;
use rules::ops::tune::Race;
use rules::state::advice::Advice;

use super::fencing::priority_delay_ms;
use super::finding::{Check, Finding, Level, command, found};
use super::route::{Device, Route};
use crate::deadline::millis;
use crate::pair::instance::{Instance, Resource};
use crate::sys::corosync::Totem;
use crate::sys::pacemaker::cib::Cib;
use crate::sys::pacemaker::status::Status;
use crate::sys::pacemaker::tuning::{Tuning, alert, marker};
use crate::sys::store::versioned::FormatError;

/// The record, less the delays that have become the operator's again. `totem` is that of this node's file.
pub fn recorded(instance: &Instance, cib: &Cib, totem: Totem) -> Result<Option<Tuning>, FormatError> {
    let (mut tuning, mut pair) = (cib.tuning_or_traces(&instance.resource.id, totem)?, instance.pair());
    pair.sort();
    if let (Some(tuning), None, [first, second]) = (&mut tuning, &instance.params.plain, pair.as_slice()) {
        let devices = [first, second].map(|node| Device::all(cib, node).iter().map(|device| device.id).collect());
        tuning.leave_to_operator(cib, devices);
    }
    Ok(tuning)
}

/// `tune` with these arguments, for this very resource.
pub fn tune_again(instance: &Instance, arguments: &[String]) -> Advice {
    let has_others = instance.cib.as_ref().is_some_and(|cib| Resource::all(cib).len() > 1);
    let target = has_others.then_some(["--resource", instance.resource.id.as_str()]);
    let arguments = arguments.iter().map(String::as_str).chain(target.into_iter().flatten());
    Advice::run(command(["podman-etcd", "tune"].into_iter().chain(arguments)))
}

/// The first thing that is wrong with a tuned pair.
pub fn audit(instance: &Instance, cib: &Cib, status: &Status, totem: Totem) -> Option<Finding> {
    let (tuning, pair) = (recorded(instance, cib, totem).ok()??, instance.pair());
    let routes = Route::both(cib, &pair)?;
    let is_openshift = instance.params.plain.is_none();
    let again = tune_again(instance, &tuning.arguments());
    let fault = |level, text: String, wanted: &str| Some(found(Check::Tune, text).advise(level, wanted, again.clone()));

    if let Some(nodes) = unfinished(&tuning, &pair) {
        // An undo that has removed the marker has had both parts done.
        let is_marked = cib.has("primitive", &marker(&instance.resource.id));
        let again = match nodes.first() {
            Some(peer) if is_marked && !nodes.contains(&instance.node.as_str()) => again.on(peer),
            _ => again,
        };
        let rest =
            if nodes.is_empty() { String::new() } else { format!(", and has yet to run on {}", nodes.join(" and ")) };
        let wanted = "the same on both nodes";
        return Some(found(Check::Tune, format!("tune is half done{rest}")).advise(Level::Error, wanted, again));
    }
    let is_split = !tuning.whole_reboots(cib).is_empty();
    if is_split && !tuning.split_on_request {
        let text = "tune has split the reboot in two unasked, so a fenced node stays off if its peer fails next".into();
        let flag = if is_openshift { "" } else { ", or else --split-reboot given on purpose" };
        return fault(Level::Error, text, &format!("a whole reboot{flag}"));
    }
    if is_split && !cib.has("alert", &alert(&instance.resource.id)) {
        let text = format!("a fenced node would stay off, as the alert {} is gone", alert(&instance.resource.id));
        return fault(Level::Error, text, "the alert that tune adds");
    }
    let changed = tuning.former_delays().find(|(key, former)| cib.has_owner(key) && cib.value(key) != *former);
    if let (true, Some((key, _))) = (is_openshift, changed) {
        let text = format!("tune has changed {key}, and OpenShift's operator puts its own delays back");
        return fault(Level::Error, text, "the operator's delays, and a priority-fencing-delay that fits them");
    }
    if !cib.has("primitive", &marker(&instance.resource.id)) {
        let text =
            format!("the settings of tune are in force, but its resource {} is gone", marker(&instance.resource.id));
        return fault(Level::Warning, text, "that resource back, or else `tune --undo`");
    }
    if routes.iter().any(|route| route.power_level().is_none()) {
        return None;
    }

    let delays = routes.each_ref().map(|route| route.span(is_openshift));
    let race = Race { delays, only_voter: priority_delay_ms(status) / 1000, is_openshift };
    let flaw = |off| race.flaw(Lead::of(off, millis(totem.timeouts().token)));
    let allowance = Allowance::of(tuning.fence_ms, &routes.each_ref().map(Route::timing));
    let wanted = "delays with which a split has one winner";
    if let Some(why) = flaw(tuning.allowed_ms.map_or(allowance.time, millis)) {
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

#[cfg(test)]
mod tests {
    use super::super::testing::cib;
    use super::*;
    use crate::config::params::Params;
    use crate::pair::instance::Source;

    /// As the release 0.1.0 wrote it, after `tune --profile steady --fence-time 1` on both nodes.
    const RELEASED: &str = r#"{"version":1,"profile":"steady","fence_ms":1000,"former":[
        [{"parameter":{"of":"g","name":"pcmk_delay_base"}},"1s"],[{"parameter":{"of":"f","name":"pcmk_delay_base"}},"10s"],
        [{"property":{"name":"priority-fencing-delay"}},null],[{"parameter":{"of":"f","name":"pcmk_reboot_action"}},null]],
        "former_totem":{"token":null,"consensus":null,"ping_interval":null,"ping_timeout":null},"written":{
        "a":{"token":null,"consensus":null,"ping_interval":null,"ping_timeout":null},
        "b":{"token":null,"consensus":null,"ping_interval":null,"ping_timeout":null}},"writing":null}"#;
    const AGAIN: &str = "podman-etcd tune --profile steady";

    /// What node `a` finds, with these settings on the two devices.
    fn finding(is_plain: bool, record: &str, [f, g]: [&str; 2], priority_delay: u64) -> Option<Finding> {
        let marker = format!(
            "<resources><primitive id='e'/><primitive id='e-only-voter'><meta_attributes>
             <nvpair name='podman-etcd-tuning' value='{record}'/></meta_attributes></primitive></resources>
             <alerts><alert id='e-switch-on'/></alerts>"
        );
        let cib = cib("", &[&format!("pcmk_host_list=a {f}"), &format!("pcmk_host_list=b {g}")], &marker);
        let status = Status::parse(&format!(
            "<pacemaker-result><summary><cluster_options stonith-enabled='true'
             priority-fencing-delay-ms='{priority_delay}000'/></summary><nodes><node/></nodes></pacemaker-result>"
        ));
        let params = Params::lenient(&|name| match name {
            "node_ip_map" => Some("a:192.0.2.1;b:192.0.2.2".into()),
            _ => (is_plain && name.ends_with("_file")).then(|| "/etc/pki/file".into()),
        });
        let resource = Resource { id: "e".into(), clone: None, promotable: false, values: Default::default() };
        let instance = Instance { source: Source::Cib, cib: None, resource, params, node: "a".into() };
        audit(&instance, &cib, &status.unwrap(), Totem::default())
    }

    fn assert_error(finding: Option<Finding>, words: &str, fix: &str) {
        let finding = finding.unwrap();
        assert!(finding.level == Level::Error && finding.found.contains(words), "{finding:?}");
        assert_eq!(finding.fix.unwrap(), fix);
    }

    const TUNED: [&str; 2] = ["pcmk_delay_base=4s", "pcmk_delay_base=0s"];
    const OPERATORS: [&str; 2] = ["pcmk_delay_base=10s", "pcmk_delay_base=1s"];

    #[test]
    fn a_reboot_that_was_split_unasked_is_an_error() {
        let split = ["pcmk_delay_base=4s pcmk_reboot_action=off", TUNED[1]];
        assert!(finding(true, RELEASED, TUNED, 9).is_none());
        assert_error(finding(true, RELEASED, split, 9), "unasked", AGAIN);
        assert!(
            finding(true, &RELEASED.replace(r#""writing""#, r#""split_on_request":true,"writing""#), split, 9)
                .is_none()
        );
    }

    #[test]
    fn on_openshift_the_last_releases_delays_are_an_error_before_and_after_the_operator_resets_them() {
        assert_error(finding(false, RELEASED, TUNED, 9), "has changed pcmk_delay_base of f", AGAIN);
        assert_error(finding(false, RELEASED, [OPERATORS[0], TUNED[1]], 20), "pcmk_delay_base of g", AGAIN);
        assert_error(finding(false, RELEASED, OPERATORS, 9), "needs 14 s", AGAIN);
        assert!(finding(false, RELEASED, OPERATORS, 14).is_none());
    }

    #[test]
    fn a_half_done_run_names_the_node_that_finishes_it() {
        let with = |run: &str| RELEASED.replace(r#""writing""#, &format!(r#""unfinished":{{{run}}},"writing""#));
        let undo = with(r#""undo":true,"boot_alone":false,"gives_time":false,"nodes":["b"]"#);
        assert_error(finding(true, &undo, TUNED, 9), "half done", "podman-etcd tune --undo # on b");
        let killed = with(r#""undo":false,"boot_alone":true,"gives_time":true,"nodes":[]"#);
        assert_error(finding(true, &killed, TUNED, 9), "half done", &format!("{AGAIN} --fence-time 1 --boot-alone"));
        let released = RELEASED.replace(r#""b":{"token":null"#, r#""b":{"token":1000"#);
        assert_error(finding(true, &released, TUNED, 9), "half done", &format!("{AGAIN} # on b"));
    }

    #[test]
    fn a_slower_drill_is_a_warning_and_a_changed_delay_an_error() {
        let record = RELEASED.replace(r#""writing""#, r#""allowed_ms":1000,"writing""#);
        let slower = ["pcmk_delay_base=4s podman-etcd-off-ms=2500", TUNED[1]];
        assert_eq!(finding(true, &record, slower, 9).unwrap().level, Level::Warning);
        assert_error(finding(true, &record, [TUNED[0], "delay=2"], 9), "differ by 1 s", AGAIN);
    }
}
