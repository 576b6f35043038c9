//! Reads what `tune` has set, for its audit and for `tune` itself.

use rules::audit::{Finding, tuned};
use rules::ops::tune::cluster::{self, Cluster};
use rules::state::advice::Advice;

use crate::pair::instance::{Instance, Resource};
use crate::sys::corosync::Totem;
use crate::sys::pacemaker::cib::Cib;
use crate::sys::pacemaker::settings::rank;
use crate::sys::pacemaker::status::Status;
use crate::sys::pacemaker::tuning::{Tuning, alert, marker};
use crate::sys::store::versioned::FormatError;

/// The record, less the delays that have become the operator's again. `totem` is that of this node's file.
pub fn recorded(instance: &Instance, cib: &Cib, totem: Totem) -> Result<Option<Tuning>, FormatError> {
    let mut tuning = cib.tuning_or_traces(&instance.resource.id, totem)?;
    if let (Some(tuning), None, &[one, other]) = (&mut tuning, &instance.params.plain, &instance.pair()[..]) {
        tuning.leave_to_operator(cib, &cib.into(), [one, other]);
    }
    Ok(tuning)
}

pub fn as_tuned<'a>(instance: &'a Instance, cib: &'a Cib) -> Cluster<'a> {
    let resource = &instance.resource.id;
    Cluster {
        resource,
        outermost: instance.resource.outermost(),
        priority: cib.meta(instance.resource.outermost(), "priority").map_or(0, rank),
        has_others: has_others(instance),
        node: &instance.node,
        pair: instance.pair(),
        nodes: cib.node_names().len(),
        is_openshift: instance.params.plain.is_none(),
        has_marker: cib.has("primitive", &marker(resource)),
        has_alert: cib.has("alert", &alert(resource)),
        fencing: cib.into(),
        values: cib,
    }
}

fn has_others(instance: &Instance) -> bool {
    instance.cib.as_ref().is_some_and(|cib| Resource::all(cib).len() > 1)
}

/// `tune` with these arguments, for this very resource.
pub fn tune_again(instance: &Instance, arguments: &[String]) -> Advice {
    cluster::again(&instance.resource.id, has_others(instance), arguments)
}

/// The first thing that is wrong with a tuned pair.
pub fn audit(instance: &Instance, cib: &Cib, status: &Status, totem: Totem) -> Option<Finding> {
    let tuning = recorded(instance, cib, totem).ok()??;
    tuned::audit(&as_tuned(instance, cib), &tuning, &status.fencing_in_force(cib, &instance.pair()), totem)
}

#[cfg(test)]
mod tests {
    use rules::audit::Level;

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
