//! One fence device: the nodes that it can fence, and what holds it back.

use std::collections::BTreeMap;

use super::command::command;
use super::delays::Delay;
use super::duration::milliseconds;
use super::key::DELAY_BASE;
use super::power::{Kind, Parameters};
use crate::state::advice::{Advice, Problem};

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
    pub is_disabled: bool,
    /// For each node that the device is kept off, the constraint that does so.
    pub bans: BTreeMap<&'a str, &'a str>,
}

impl Device<'_> {
    /// A device that lists no hosts is asked by Pacemaker, and may fence any.
    pub(super) fn covers(&self, node: &str) -> bool {
        let lists =
            Vec::from_iter(["pcmk_host_list", "pcmk_host_map"].iter().filter_map(|it| self.parameters.get(*it)));
        let entries = lists.iter().flat_map(|list| list.split([' ', '\t', ',', ';']));
        let mut hosts = entries.filter_map(|entry| entry.split([':', '=']).next());
        let is_static = self.parameters.get("pcmk_host_check").map_or(!lists.is_empty(), |it| it == "static-list");
        !is_static || hosts.any(|host| host.eq_ignore_ascii_case(node))
    }

    /// What keeps `peer` from using it against `node`.
    pub fn start_problem(&self, node: &str, peer: &str) -> Option<Problem> {
        let (why, fix) = match self.bans.get(peer) {
            _ if self.is_disabled => ("disabled".into(), command(["pcs", "stonith", "enable", self.id])),
            Some(ban) => (format!("banned from {peer}"), command(["pcs", "constraint", "delete", ban])),
            None => return None,
        };
        Some(Advice::run(fix).cures(format!("{}, the fence device for {node}, is {why}", self.id)))
    }

    /// Pacemaker takes the first entry of a map that `matches`.
    pub(super) fn delay(&self, node: &str, matches: Matching) -> Delay {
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
