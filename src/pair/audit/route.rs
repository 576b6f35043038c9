//! The devices with which Pacemaker would fence a node, level by level.

use rules::fencing::allowance::Timing;
use rules::fencing::delays::{self, Delay, Delays, Span};
use rules::fencing::power::{Kind, Parameters};
use rules::state::advice::{Advice, Problem};

use super::finding::command;
use super::resource::milliseconds;
use crate::sys::pacemaker::cib::Cib;
use crate::sys::pacemaker::key::Key;
use crate::sys::pacemaker::settings::rank;
use crate::sys::pacemaker::xml::Element;
use rules::fencing::key::{DELAY_BASE, OFF_MS, Setting};

pub type Matching = fn(&str, &str) -> bool;
/// Before 3.0.2, Pacemaker gives `n10` the delay of an earlier entry for `n1`. A map must work either way.
pub const MATCHINGS: [Matching; 2] = [|node, name| node.starts_with(name), |node, name| node == name];

#[derive(Clone)]
pub struct Device<'a> {
    pub id: &'a str,
    pub agent: &'a str,
    pub parameters: Parameters,
    pub kind: Kind,
    /// Its longest time in a drill.
    pub drilled_ms: Option<u64>,
}

impl<'a> Device<'a> {
    /// Every device that can fence the node, in a level or not.
    pub fn all(cib: &'a Cib, node: &str) -> Vec<Device<'a>> {
        let primitives = cib.0.all("primitive").into_iter().filter(|it| cib.agent(it, "class") == Some("stonith"));
        let devices = primitives.filter_map(|primitive| {
            let (id, agent) = (primitive.get("id")?, cib.agent(primitive, "type").unwrap_or_default());
            let parameters = cib.parameters(id, None);
            let kind = Kind::of(agent, &parameters, cib.meta(id, "provides") == Some("unfencing"));
            let drilled_ms = cib.meta(id, OFF_MS).and_then(|text| text.parse().ok()).filter(|it| *it < 3_600_000);
            Some(Device { id, agent, parameters, kind, drilled_ms })
        });
        devices.filter(|device| device.agent != "fence_watchdog" && device.covers(node)).collect()
    }

    /// A device that lists no hosts is asked by Pacemaker, and may fence any.
    fn covers(&self, node: &str) -> bool {
        let lists =
            Vec::from_iter(["pcmk_host_list", "pcmk_host_map"].iter().filter_map(|it| self.parameters.get(*it)));
        let entries = lists.iter().flat_map(|list| list.split([' ', '\t', ',', ';']));
        let mut hosts = entries.filter_map(|entry| entry.split([':', '=']).next());
        let is_static = self.parameters.get("pcmk_host_check").map_or(!lists.is_empty(), |it| it == "static-list");
        !is_static || hosts.any(|host| host.eq_ignore_ascii_case(node))
    }

    /// What keeps `peer` from using it against `node`.
    pub fn start_problem(&self, cib: &Cib, node: &str, peer: &str) -> Option<Problem> {
        let (why, fix) = match cib.ban(self.id, peer) {
            _ if cib.is_disabled(self.id) => ("disabled".into(), command(["pcs", "stonith", "enable", self.id])),
            Some(ban) => (format!("banned from {peer}"), command(["pcs", "constraint", "delete", ban])),
            None => return None,
        };
        Some(Advice::run(fix).cures(format!("{}, the fence device for {node}, is {why}", self.id)))
    }

    /// Pacemaker takes the first entry of a map that `matches`.
    fn delay(&self, node: &str, matches: Matching) -> Delay {
        let text = |name: &str| self.parameters.get(name).map_or("", String::as_str);
        let seconds = |text| milliseconds(text).unwrap_or(0) / 1000;
        let mut entries = text(DELAY_BASE).split([' ', '\t', ';']).filter_map(|entry| entry.split_once(':'));
        let entry = entries.find(|(name, _)| matches(&node.to_ascii_lowercase(), &name.to_ascii_lowercase()));
        Delay {
            base: seconds(entry.map_or(text(DELAY_BASE), |(_, delay)| delay)),
            max: seconds(text("pcmk_delay_max")),
            own: seconds(text("delay")),
        }
    }
}

#[derive(Clone)]
pub struct Level<'a> {
    /// `None` without a topology, where each device stands alone.
    pub index: Option<i64>,
    pub devices: Vec<Device<'a>>,
}

impl Level<'_> {
    pub fn cuts_power(&self) -> bool {
        self.devices.iter().any(|device| device.kind == Kind::Power)
    }

    /// The command that gives the node these devices as a level of its own.
    pub fn add_as(&self, index: i64, node: &str) -> String {
        let index = index.to_string();
        command(["pcs", "stonith", "level", "add", &index, node].into_iter().chain(self.devices.iter().map(|it| it.id)))
    }
}

#[derive(Clone)]
pub struct Route<'a> {
    /// The one to be fenced.
    pub node: &'a str,
    pub peer: &'a str,
    /// Those of which the peer can use every device.
    pub levels: Vec<Level<'a>>,
    /// The last index of its topology, if it has one.
    pub last_index: Option<i64>,
    /// Its levels name it by a pattern or an attribute.
    pub is_inherited: bool,
}

impl<'a> Route<'a> {
    /// `None` unless the pair has two nodes.
    pub fn both(cib: &'a Cib, pair: &[&'a str]) -> Option<[Route<'a>; 2]> {
        let [one, other] = *pair else { return None };
        Some([Route::of(cib, one, other), Route::of(cib, other, one)])
    }

    fn of(cib: &'a Cib, node: &'a str, peer: &'a str) -> Route<'a> {
        let devices = Device::all(cib, node);
        let listed = |level: &Element| -> Option<Vec<Device>> {
            let ids = level.get("devices")?.split(',');
            ids.map(|id| devices.iter().find(|device| device.id == id.trim()).cloned()).collect()
        };
        let names_it = |level: &Element| level.get("target").is_some_and(|name| name.eq_ignore_ascii_case(node));
        let takes_it_in = |level: &Element| match level.get("target-attribute") {
            Some(name) => {
                cib.node(node).and_then(|it| it.value("instance_attributes", name)) == level.get("target-value")
            }
            // A pattern is taken to match the nodes that its devices can fence.
            None => level.get("target-pattern").is_some() && listed(level).is_some(),
        };
        let mut topology = cib.0.all("fencing-level");
        let has_own = topology.iter().any(|level| names_it(level));
        topology.retain(|level| if has_own { names_it(level) } else { takes_it_in(level) });
        let index = |level: &Element| level.get("index").map(rank);
        topology.sort_by_key(|level| index(level));

        let mut levels: Vec<_> = match topology.is_empty() {
            true => devices.iter().map(|device| Level { index: None, devices: vec![device.clone()] }).collect(),
            false => topology.iter().filter_map(|it| Some(Level { index: index(it), devices: listed(it)? })).collect(),
        };
        levels.retain(|level| level.devices.iter().all(|device| device.start_problem(cib, node, peer).is_none()));
        let last_index = topology.last().and_then(|level| index(level));
        Route { node, peer, levels, last_index, is_inherited: !has_own && !topology.is_empty() }
    }

    /// As it would be with these settings.
    pub fn with(&self, settings: &[Setting]) -> Route<'a> {
        let mut route = self.clone();
        for device in route.levels.iter_mut().flat_map(|level| &mut level.devices) {
            for setting in settings {
                match setting {
                    (Key::Parameter { of, name }, value) if of == device.id => {
                        device.parameters.remove(name);
                        device.parameters.extend(value.clone().map(|value| (name.clone(), value)));
                    }
                    (Key::Meta { of, name }, None) if of == device.id && name == OFF_MS => device.drilled_ms = None,
                    _ => {}
                }
            }
        }
        route
    }

    pub fn devices(&self) -> impl Iterator<Item = &Device<'a>> {
        self.levels.iter().flat_map(|level| &level.devices)
    }

    /// Those that Pacemaker may ask first: the one that its levels begin with, or else any.
    pub fn first_devices(&self) -> impl Iterator<Item = &Device<'a>> {
        self.devices().take(if self.last_index.is_some() { 1 } else { usize::MAX })
    }

    /// The first that can switch the node off.
    pub fn power_level(&self) -> Option<&Level<'a>> {
        self.levels.iter().find(|level| level.cuts_power())
    }

    pub fn delays(&self, matches: Matching) -> Delays {
        let level = |level: &Level| delays::Level {
            delays: level.devices.iter().map(|device| device.delay(self.node, matches)).collect(),
            cuts_power: level.cuts_power(),
        };
        Delays { levels: self.levels.iter().map(level).collect(), is_ordered: self.last_index.is_some() }
    }

    /// In any version of Pacemaker. On OpenShift, that includes the delays that its operator may put back.
    pub fn span(&self, is_openshift: bool) -> Span {
        let span = |delays: Delays| if is_openshift { delays.span_on_openshift() } else { delays.span() };
        let [one, other] = MATCHINGS.map(|matches| span(self.delays(matches)));
        one.either(other)
    }

    pub fn timing(&self) -> Timing<'a> {
        let devices = self.power_level().map_or(&[][..], |level| &level.devices);
        Timing {
            node: self.node,
            agents: self.devices().map(|device| device.agent).collect(),
            in_turn: devices.iter().filter(|device| device.kind == Kind::Power).count() as u64,
            drilled_ms: self.first_devices().filter_map(|device| device.drilled_ms).max(),
        }
    }
}
