//! The devices with which Pacemaker would fence a node, level by level.

use super::allowance::Timing;
use super::command::command;
use super::delays::{self, Delays, Span};
use super::device::{Device, MATCHINGS, Matching};
use super::key::{Key, OFF_MS, Setting};
use super::power::Kind;
use super::readings::{Fencing, Target, TopologyLevel};

#[derive(Clone)]
pub struct Level<'a> {
    /// There is none without a topology, where each device stands alone.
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
    /// The node that is to be fenced.
    pub node: &'a str,
    pub peer: &'a str,
    /// The levels of which the peer can use every device.
    pub levels: Vec<Level<'a>>,
    /// The last index of its topology, if it has one.
    pub last_index: Option<i64>,
    /// Its levels name it by a pattern or an attribute.
    pub is_inherited: bool,
}

impl<'a> Fencing<'a> {
    /// There are no routes unless the pair has two nodes.
    pub fn routes(&self, pair: &[&'a str]) -> Option<[Route<'a>; 2]> {
        let [one, other] = *pair else { return None };
        Some([Route::of(self, one, other), Route::of(self, other, one)])
    }
}

impl<'a> Route<'a> {
    /// Gives [`Fencing::routes`] of anything that fencing can be read from.
    pub fn both(reading: impl Into<Fencing<'a>>, pair: &[&'a str]) -> Option<[Route<'a>; 2]> {
        reading.into().routes(pair)
    }

    fn of(fencing: &Fencing<'a>, node: &'a str, peer: &'a str) -> Route<'a> {
        let devices = fencing.devices_for(node);
        let listed = |level: &TopologyLevel| -> Option<Vec<Device>> {
            level.devices.as_ref()?.iter().map(|id| devices.iter().find(|device| device.id == *id).cloned()).collect()
        };
        let names_it = |it: &TopologyLevel| matches!(it.target, Target::Node(name) if name.eq_ignore_ascii_case(node));
        let takes_it_in = |level: &TopologyLevel| match &level.target {
            Target::Node(_) => false,
            Target::Attribute(nodes) => nodes.contains(&node),
            // A pattern is taken to match the nodes that its devices can fence.
            Target::Pattern => listed(level).is_some(),
        };
        let mut topology = Vec::from_iter(&fencing.topology);
        let has_own = topology.iter().any(|level| names_it(level));
        topology.retain(|level| if has_own { names_it(level) } else { takes_it_in(level) });
        topology.sort_by_key(|level| level.index);

        let mut levels: Vec<_> = match topology.is_empty() {
            true => devices.iter().map(|device| Level { index: None, devices: vec![device.clone()] }).collect(),
            false => topology.iter().filter_map(|it| Some(Level { index: it.index, devices: listed(it)? })).collect(),
        };
        levels.retain(|level| level.devices.iter().all(|device| device.start_problem(node, peer).is_none()));
        let last_index = topology.last().and_then(|level| level.index);
        Route { node, peer, levels, last_index, is_inherited: !has_own && !topology.is_empty() }
    }

    /// The route as it would be with these settings.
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

    /// The devices that Pacemaker may ask first: the one that its levels begin with, or else any.
    pub fn first_devices(&self) -> impl Iterator<Item = &Device<'a>> {
        self.devices().take(if self.last_index.is_some() { 1 } else { usize::MAX })
    }

    /// The first level that can switch the node off.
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

    /// The span holds in any version of Pacemaker. On OpenShift, it includes the delays that its operator may put back.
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
