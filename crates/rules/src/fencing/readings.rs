//! What has been read of fencing: how it is configured, and what Pacemaker has in force.

use std::collections::BTreeMap;

use super::device::Device;

#[derive(Clone, Default)]
pub struct Fencing<'a> {
    /// The watchdog is not among them.
    pub devices: Vec<Device<'a>>,
    pub topology: Vec<TopologyLevel<'a>>,
    pub has_watchdog: bool,
    /// `transition-delay`.
    pub pause_ms: u64,
    /// A new device cannot have one of these IDs.
    pub primitives: Vec<&'a str>,
}

/// A fencing level as it is configured, whether or not it can be used.
#[derive(Clone)]
pub struct TopologyLevel<'a> {
    pub target: Target<'a>,
    pub index: Option<i64>,
    pub devices: Option<Vec<&'a str>>,
}

#[derive(Clone)]
pub enum Target<'a> {
    Node(&'a str),
    /// These nodes have the attribute that the level names.
    Attribute(Vec<&'a str>),
    Pattern,
}

pub struct InForce<'a> {
    pub is_on: bool,
    /// The name under which this Pacemaker knows the switch.
    pub option: &'static str,
    pub priority_delay_ms: u64,
    /// For each node, the sum of the priorities of the resources that run there.
    pub priorities: BTreeMap<&'a str, i64>,
}

impl InForce<'_> {
    pub fn priority(&self, node: &str) -> i64 {
        self.priorities.get(node).copied().unwrap_or(0)
    }
}

impl<'a> Fencing<'a> {
    /// Every device that can fence the node, in a level or not.
    pub fn devices_for(&self, node: &str) -> Vec<Device<'a>> {
        self.devices.iter().filter(|device| device.covers(node)).cloned().collect()
    }
}

impl<'a> Device<'a> {
    /// Gives [`Fencing::devices_for`] of anything that fencing can be read from.
    pub fn all(reading: impl Into<Fencing<'a>>, node: &str) -> Vec<Device<'a>> {
        reading.into().devices_for(node)
    }
}
