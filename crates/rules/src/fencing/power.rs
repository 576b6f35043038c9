//! Whether a fence device's success means that the node is off. Any other fencing leaves two etcds that both serve.

use std::collections::BTreeMap;

/// They cut a node off from its disks or from one network.
const ISOLATING: [&str; 7] = ["scsi", "mpath", "brocade", "cisco_mds", "sanbox2", "ifmib", "aws_vpc_net"];
/// They wait for a word from the node, or log in on it.
const NEEDING_NODE: [&str; 4] = ["kdump", "ssh", "crosslink", "suicide"];
const INERT: [&str; 7] = ["heuristics_ping", "dummy", "null", "manual", "ack_manual", "compute", "evacuate"];
/// Actions that an agent answers with success while the node runs on.
const HARMLESS_ACTIONS: [&str; 8] =
    ["on", "status", "monitor", "list", "list-status", "metadata", "validate-all", "diag"];

pub type Parameters = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Power,
    NeedsNode,
    Isolates,
    Inert,
}

impl Kind {
    /// An agent that is not known is taken for a power switch, unless it `unfences`, as only an isolated node can be.
    pub fn of(agent: &str, parameters: &Parameters, unfences: bool) -> Kind {
        match short_name(agent) {
            name if NEEDING_NODE.contains(&name) => Kind::NeedsNode,
            name if INERT.contains(&name) => Kind::Inert,
            name if ISOLATING.contains(&name) || unfences || is_set(parameters, "network_fencing") => Kind::Isolates,
            _ => Kind::Power,
        }
    }

    /// Whether its success can be a false word that etcd has stopped on the node.
    pub fn misleads(self) -> bool {
        matches!(self, Kind::Isolates | Kind::Inert)
    }

    pub fn describe(self) -> &'static str {
        match self {
            Kind::Power => "switches the power",
            Kind::NeedsNode => "cannot confirm that a dead node is off",
            Kind::Isolates => "cuts the node off from storage or a network, and leaves etcd running",
            Kind::Inert => "reports success without switching anything",
        }
    }
}

/// A parameter with which a power switch does not prove its node off.
#[derive(Debug, PartialEq, Eq)]
pub struct BadSetting {
    pub name: &'static str,
    /// It is empty where the parameter is to be deleted.
    pub better: &'static str,
    pub why: &'static str,
    /// It spoils every fencing, and not only one in unusual circumstances.
    pub is_fatal: bool,
}

/// `is_alone` says that the device has its level to itself: Pacemaker turns the reboot of several devices into an off and an on.
pub fn bad_setting(agent: &str, parameters: &Parameters, is_alone: bool) -> Option<BadSetting> {
    let is = |name: &str, words: &[&str]| {
        parameters.get(name).is_some_and(|value| words.iter().any(|word| value.trim().eq_ignore_ascii_case(word)))
    };
    let bad = |name, better, why, is_fatal| Some(BadSetting { name, better, why, is_fatal });
    let actions = ["pcmk_reboot_action", "pcmk_off_action", "action"];
    if let Some(name) = actions.into_iter().find(|name| is(name, &HARMLESS_ACTIONS)) {
        return bad(name, "", "reports success without switching the node off", true);
    }
    // sbd calls its reset a cycle, and waits until the node's watchdog must have fired.
    let reboots = is_alone && !is("pcmk_reboot_action", &["off"]) && short_name(agent) != "sbd";
    if reboots && is("method", &["cycle"]) {
        return bad("method", "onoff", "can report success before the power is off", true);
    }
    if is_set(parameters, "missing_as_off") {
        return bad("missing_as_off", "", "reports a node that it cannot find as off", false);
    }
    if is("pcmk_off_action", &["reboot"]) {
        return bad("pcmk_off_action", "", "switches on a node that is to stay off", false);
    }
    None
}

/// `ssh` for both `fence_ssh` and `external/ssh`.
fn short_name(agent: &str) -> &str {
    let name = agent.rsplit('/').next().unwrap_or(agent);
    name.strip_prefix("fence_").unwrap_or(name)
}

fn is_set(parameters: &Parameters, flag: &str) -> bool {
    parameters.get(flag).is_some_and(|value| ["1", "yes", "on", "true"].iter().any(|it| value.eq_ignore_ascii_case(it)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parameters(text: &str) -> Parameters {
        text.split_whitespace().filter_map(|it| it.split_once('=')).map(|(k, v)| (k.into(), v.into())).collect()
    }

    #[test]
    fn only_a_power_switch_proves_a_node_off() {
        let kind = |agent, text| Kind::of(agent, &parameters(text), false);
        assert_eq!(["fence_redfish", "fence_ilo_ssh", "fence_sbd"].map(|it| kind(it, "")), [Kind::Power; 3]);
        assert_eq!(["fence_kdump", "external/ssh"].map(|it| kind(it, "")), [Kind::NeedsNode; 2]);
        assert_eq!([kind("fence_mpath", ""), kind("fence_azure_arm", "network_fencing=on")], [Kind::Isolates; 2]);
        assert_eq!(Kind::of("fence_new", &parameters(""), true), Kind::Isolates);
        assert_eq!(kind("fence_heuristics_ping", ""), Kind::Inert);
    }

    #[test]
    fn a_cycle_proves_nothing_where_a_reboot_is_asked_for() {
        let name = |agent, text, is_alone| bad_setting(agent, &parameters(text), is_alone).map(|it| it.name);
        assert_eq!(name("fence_ipmilan", "method=Cycle", true), Some("method"));
        assert_eq!(name("fence_ipmilan", "method=cycle", false), None);
        assert_eq!(name("fence_ipmilan", "method=cycle pcmk_reboot_action=off", true), None);
        assert_eq!(name("fence_sbd", "method=cycle", true), None);
        assert_eq!(name("fence_ipmilan", "pcmk_reboot_action=diag", true), Some("pcmk_reboot_action"));
        assert_eq!(name("fence_hpblade", "missing_as_off=1", true), Some("missing_as_off"));
    }
}
