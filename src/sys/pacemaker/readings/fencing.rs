//! The fence devices, their levels, and the options that decide a race. The gate switches nothing, and is left out.

use rules::fencing::device::Device;
use rules::fencing::duration::milliseconds;
use rules::fencing::key::{OFF_MS, TRANSITION_DELAY};
use rules::fencing::power::Kind;
use rules::fencing::readings::{Fencing, InForce, Target, TopologyLevel};

use crate::sys::pacemaker::cib::Cib;
use crate::sys::pacemaker::resource_of;
use crate::sys::pacemaker::settings::rank;
use crate::sys::pacemaker::status::Status;
use crate::sys::pacemaker::xml::Element;

impl<'a> From<&'a Cib> for Fencing<'a> {
    fn from(cib: &'a Cib) -> Fencing<'a> {
        let primitives = cib.0.all("primitive");
        let watchdog = ["stonith-watchdog-timeout", "fencing-watchdog-timeout"].iter().find_map(|it| cib.property(it));
        Fencing {
            devices: primitives.iter().filter_map(|primitive| device(cib, primitive)).collect(),
            topology: cib.0.all("fencing-level").into_iter().filter_map(|it| level(cib, it)).collect(),
            has_watchdog: watchdog.is_some_and(|timeout| milliseconds(timeout) != Some(0)),
            pause_ms: cib.property(TRANSITION_DELAY).and_then(milliseconds).unwrap_or(0).min(3_600_000),
            primitives: primitives.iter().filter_map(|primitive| primitive.get("id")).collect(),
        }
    }
}

fn device<'a>(cib: &'a Cib, primitive: &'a Element) -> Option<Device<'a>> {
    let (id, agent) = (primitive.get("id")?, cib.agent(primitive, "type").unwrap_or_default());
    if cib.agent(primitive, "class") != Some("stonith") || agent == "fence_watchdog" || cib.is_gate(id) {
        return None;
    }
    let parameters = cib.parameters(id, None);
    let kind = Kind::of(agent, &parameters, cib.meta(id, "provides") == Some("unfencing"));
    let drilled_ms = cib.meta(id, OFF_MS).and_then(|text| text.parse().ok()).filter(|it| *it < 3_600_000);
    let placed = cib.0.at("configuration/constraints/rsc_location").into_iter().filter_map(|it| it.get("node"));
    let bans = placed.filter_map(|node| Some((node, cib.ban(id, node)?))).collect();
    Some(Device { id, agent, parameters, kind, drilled_ms, is_disabled: cib.is_disabled(id), bans })
}

fn level<'a>(cib: &'a Cib, level: &'a Element) -> Option<TopologyLevel<'a>> {
    let target = match (level.get("target"), level.get("target-attribute")) {
        (Some(node), _) => Target::Node(node),
        (None, Some(name)) => {
            let nodes = cib.0.at("configuration/nodes/node").into_iter();
            let nodes = nodes.filter(|node| node.value("instance_attributes", name) == level.get("target-value"));
            Target::Attribute(nodes.filter_map(|node| node.get("uname")).collect())
        }
        (None, None) => level.get("target-pattern").and(Some(Target::Pattern))?,
    };
    let ids = level.get("devices").map(|ids| ids.split(',').map(str::trim).filter(|id| !cib.is_gate(id)));
    let devices = ids.map(Vec::from_iter).filter(|ids| !ids.is_empty());
    Some(TopologyLevel { target, index: level.get("index").map(rank), devices })
}

impl Status {
    pub fn fencing_in_force<'a>(&self, cib: &Cib, pair: &[&'a str]) -> InForce<'a> {
        InForce {
            is_on: self.fencing_is_on(),
            option: self.fencing_option(),
            priority_delay_ms: self.option("priority-fencing-delay-ms").and_then(|it| it.parse().ok()).unwrap_or(0),
            priorities: pair.iter().map(|node| (*node, priority(cib, self, node))).collect(),
        }
    }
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
