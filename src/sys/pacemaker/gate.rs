//! The gate in the CIB: a fence device that stands first on each of the two nodes' fencing levels.

use quick_xml::escape::escape;
use rules::fencing::command::command;
use rules::fencing::device::Device;
use rules::fencing::gate::SILENCE;
use rules::fencing::route::Route;
use rules::state::advice::{Advice, Problem};

use super::cib::Cib;
use super::edit::{self, pairs};
use super::xml::Element;
use super::{ask, is_true};
use crate::deadline::Deadline;
use crate::sys::gate::AGENT;
use crate::sys::host::program::ProgramError;

/// Pacemaker has no higher fencing level.
const LAST_LEVEL: u8 = 9;

pub fn id(resource: &str) -> String {
    format!("{resource}-gate")
}

fn devices(level: &Element) -> Vec<&str> {
    level.get("devices").unwrap_or_default().split(',').map(str::trim).filter(|id| !id.is_empty()).collect()
}

impl Cib {
    pub fn is_gate(&self, id: &str) -> bool {
        self.lineage(id).first().is_some_and(|it| it.has("type", AGENT))
    }

    fn levels_of(&self, node: &str) -> Vec<&Element> {
        let levels = self.0.all("fencing-level").into_iter();
        levels.filter(|level| level.get("target").is_some_and(|it| it.eq_ignore_ascii_case(node))).collect()
    }

    /// Whether a real device follows the gate wherever Pacemaker would ask it to fence this node.
    pub fn is_gate_backed(&self, node: &str) -> bool {
        let levels = self.levels_of(node);
        !levels.is_empty() && levels.iter().all(|level| self.has_device(level))
    }

    fn has_device(&self, level: &Element) -> bool {
        devices(level).iter().any(|id| !self.is_gate(id))
    }

    /// In such a cluster Pacemaker uses a device only where a constraint allows it.
    pub fn is_opt_in(&self) -> bool {
        self.property("symmetric-cluster").is_some_and(|it| !is_true(it))
    }

    /// Why the gate fails every fencing of one of these nodes, if it does.
    pub fn gate_problem(&self, resource: &str, pair: &[&str]) -> Option<Problem> {
        let id = Some(id(resource)).filter(|id| self.is_gate(id))?;
        let is_allowed = |node| {
            let mut constraints = self.0.at("configuration/constraints/rsc_location").into_iter();
            !self.is_opt_in() || constraints.any(|it| it.has("rsc", &id) && it.has("node", node))
        };
        pair.iter().find_map(|node| {
            let bare = self.levels_of(node).into_iter().find(|level| !self.has_device(level));
            let (why, fix) = match (bare.and_then(|level| level.get("index")), self.ban(&id, node)) {
                (Some(index), _) => (
                    format!("has no device behind it on level {index} of {node}"),
                    command(["pcs", "stonith", "level", "delete", index, "target", node]),
                ),
                _ if self.is_disabled(&id) => ("is disabled".into(), command(["pcs", "stonith", "enable", &id])),
                (_, Some(ban)) => (format!("is banned from {node}"), command(["pcs", "constraint", "delete", ban])),
                _ if is_allowed(node) => return None,
                _ => (
                    format!("is not allowed on {node}"),
                    command(["pcs", "constraint", "location", &id, "prefers", &format!("{node}=0")]),
                ),
            };
            Some(Advice::run(fix).cures(format!("the gate {id} {why}, so fencing fails")))
        })
    }

    /// Whether the gate stands before every device of both nodes.
    pub fn has_gate(&self, resource: &str, pair: &[&str]) -> bool {
        let (id, hosts) = (id(resource), pair.join(" "));
        let is_gated =
            |node: &&str| self.is_gate_backed(node) && self.levels_of(node).iter().all(|it| devices(it)[0] == id);
        self.parameters(&id, None).get("pcmk_host_list") == Some(&hosts) && pair.iter().all(is_gated)
    }
}

/// Puts the gate before each level of these routes. A node without levels gets one for each of its devices.
pub fn add(cib: &Cib, resource: &str, routes: &[Route; 2], deadline: Deadline) -> Result<(), ProgramError> {
    let (id, hosts) = (id(resource), format!("{} {}", routes[0].node, routes[1].node));
    let timeout = format!("{}s", SILENCE.as_secs() + 30);
    let values =
        [("resource", resource), ("pcmk_host_list", &hosts), ("pcmk_off_timeout", &timeout), ("pcmk_off_retries", "1")];
    let device = format!(
        r#"<primitive id="{id}" class="stonith" type="{AGENT}"><instance_attributes id="{id}-parameters">{}</instance_attributes></primitive>"#,
        pairs(&format!("{id}-parameters"), values)
    );
    ask("cibadmin", &["--modify", "--allow-create", "--scope", "resources", "--xml-text", &device], deadline)?;
    let mut levels = String::new();
    for route in routes {
        let mut add = |level: &str, index: &str, mut rest: Vec<&str>| {
            rest.retain(|device| *device != id);
            let (level, index, node, rest) = (escape(level), escape(index), escape(route.node), rest.join(","));
            levels += &format!(
                r#"<fencing-level id="{level}" index="{index}" target="{node}" devices="{id},{}"/>"#,
                escape(&rest)
            );
        };
        let (own, bare): (Vec<_>, Vec<_>) = cib.levels_of(route.node).into_iter().partition(|it| cib.has_device(it));
        bare.into_iter().try_for_each(|level| delete_level(level, deadline))?;
        own.iter().for_each(|it| add(it.get("id").unwrap_or_default(), it.get("index").unwrap_or("1"), devices(it)));
        // A device that is disabled now needs a level too, or it would never be asked again.
        let found: Vec<Vec<&str>> = match route.is_inherited {
            true => route.levels.iter().map(|level| level.devices.iter().map(|it| it.id).collect()).collect(),
            false => Device::all(cib, route.node).iter().map(|device| vec![device.id]).collect(),
        };
        for (devices, index) in found.into_iter().zip(1..=LAST_LEVEL).filter(|_| own.is_empty()) {
            let name = format!("{id}-level-{:.8}-{index}", crate::digest::digest(&[route.node.into()]));
            add(&name, &index.to_string(), devices);
        }
    }
    change_levels(&levels, deadline)
}

fn delete_level(level: &Element, deadline: Deadline) -> Result<(), ProgramError> {
    let xml = format!(r#"<fencing-level id="{}"/>"#, escape(level.get("id").unwrap_or_default()));
    ask("cibadmin", &["--delete", "--xml-text", &xml], deadline).map(drop)
}

fn change_levels(levels: &str, deadline: Deadline) -> Result<(), ProgramError> {
    let xml = format!("<configuration><fencing-topology>{levels}</fencing-topology></configuration>");
    ask("cibadmin", &["--modify", "--scope", "configuration", "--xml-text", &xml], deadline).map(drop)
}

/// Takes the gate out of each level, deletes the levels that were made for it, and then the gate.
pub fn remove(cib: &Cib, resource: &str, deadline: Deadline) -> Result<(), ProgramError> {
    let (id, all) = (id(resource), cib.0.all("fencing-level"));
    let is_ours = |level: &Element| level.get("id").is_some_and(|it| it.starts_with(&format!("{id}-level-")));
    for level in all.iter().filter(|level| devices(level).contains(&id.as_str())) {
        let name = escape(level.get("id").unwrap_or_default());
        let rest = Vec::from_iter(devices(level).into_iter().filter(|device| *device != id)).join(",");
        // Beside a level that somebody has added since, a device without a level would never be asked.
        let stands_alone = all.iter().all(|other| is_ours(other) || other.get("target") != level.get("target"));
        if rest.is_empty() || stands_alone {
            delete_level(level, deadline)?;
        } else {
            change_levels(&format!(r#"<fencing-level id="{name}" devices="{}"/>"#, escape(&rest)), deadline)?;
        }
    }
    if cib.is_gate(&id) { edit::delete("primitive", &id, deadline) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cib(levels: &str) -> Cib {
        Cib::parse(&format!(
            "<cib><configuration><nodes/><resources><primitive id='etcd-gate' class='stonith' type='{AGENT}'/>
             <primitive id='bmc' class='stonith' type='fence_redfish'/></resources>
             <fencing-topology>{levels}</fencing-topology></configuration></cib>"
        ))
        .unwrap()
    }

    #[test]
    fn the_gate_counts_as_backed_only_where_it_could_never_confirm_a_fencing_alone() {
        let level = |devices| format!("<fencing-level target='b' devices='{devices}'/>");
        assert!(cib(&level("etcd-gate,bmc")).is_gate_backed("b"));
        for levels in [String::new(), level("etcd-gate"), level("etcd-gate,bmc") + &level("etcd-gate")] {
            assert!(!cib(&levels).is_gate_backed("b"), "{levels}");
        }
    }

    #[test]
    fn a_level_that_has_lost_its_device_is_named_with_its_cure() {
        let level = |index, devices| format!("<fencing-level target='b' index='{index}' devices='{devices}'/>");
        let problem = |levels: &str| cib(levels).gate_problem("etcd", &["a", "b"]).map(|it| it.cure);
        assert_eq!(problem(&level(1, "etcd-gate,bmc")), None);
        let cure = Advice::run("pcs stonith level delete 2 target b");
        assert_eq!(problem(&(level(1, "etcd-gate,bmc") + &level(2, "etcd-gate"))), Some(cure));
    }
}
