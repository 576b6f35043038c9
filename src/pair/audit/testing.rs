//! Small CIBs for the tests of fencing.

use super::Finding;
use crate::sys::pacemaker::cib::Cib;

/// The fixes that a list of findings asks for.
pub fn fixes(findings: Vec<Finding>) -> Vec<String> {
    findings.into_iter().filter_map(|finding| finding.fix).collect()
}

pub fn pairs(text: &str) -> String {
    let pairs = text.split_whitespace().filter_map(|pair| pair.split_once('='));
    pairs.map(|(name, value)| format!("<nvpair name='{name}' value='{value}'/>")).collect()
}

/// The devices are `f`, `g` and `h`. Their settings serve as parameters and as meta attributes, and `type` is the agent.
pub fn cib(properties: &str, devices: &[&str], more: &str) -> Cib {
    let device = |(id, settings): (&str, &&str)| {
        let agent = settings.split(' ').find_map(|it| it.strip_prefix("type=")).unwrap_or("fence_redfish");
        let sets = ["instance_attributes", "meta_attributes"].map(|set| format!("<{set}>{}</{set}>", pairs(settings)));
        let monitor = "<operations><op name='monitor' interval='60s'/></operations>";
        format!("<primitive id='{id}' class='stonith' type='{agent}'>{}{monitor}</primitive>", sets.concat())
    };
    let devices: String = ["f", "g", "h"].into_iter().zip(devices).map(device).collect();
    Cib::parse(&format!(
        "<cib><configuration><crm_config><cluster_property_set>{}</cluster_property_set></crm_config>
         <nodes><node uname='third'/></nodes><resources>{devices}</resources>{more}</configuration></cib>",
        pairs(properties)
    ))
    .unwrap()
}

/// Each is a node, an index and the devices.
pub fn levels(levels: &[&str]) -> String {
    let level = |text: &&str| {
        let [node, index, devices] = Vec::from_iter(text.split(' '))[..] else { panic!("{text} is no level") };
        format!("<fencing-level target='{node}' index='{index}' devices='{devices}'/>")
    };
    format!("<fencing-topology>{}</fencing-topology>", levels.iter().map(level).collect::<String>())
}
