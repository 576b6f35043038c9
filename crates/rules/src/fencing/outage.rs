//! The outage to expect when a node is lost, term by term.

use std::fmt;

use super::readings::{Fencing, InForce};
use super::route::Route;
use super::totem::Timeouts;

/// The lab measured these with a small database. Without a `transition-delay`, Pacemaker mostly sleeps for a second.
const PACEMAKER_MS: u64 = 300;
const SLEEPY_PACEMAKER_MS: u64 = 1000;
const AGENT_MS: u64 = 700;
/// A monitor that has met the loss waits for its read until about then, and the takeover queues behind it.
const EARLIEST_TAKEOVER_MS: u64 = 2400;

pub struct Outage {
    /// The node that is lost.
    pub node: String,
    pub timeouts: Timeouts,
    /// `transition-delay`.
    pub pause_ms: u64,
    pub delay_ms: u64,
    /// The further delay of a node that has more priority than its peer.
    pub priority_ms: Option<u64>,
    /// The time that a drill has measured.
    pub device_ms: Option<u64>,
}

impl Outage {
    /// It counts the longest that the fencing of the node can be held back.
    pub fn of(fencing: &Fencing, in_force: &InForce, route: &Route, timeouts: Timeouts) -> Outage {
        let is_spared = in_force.priority(route.node) > in_force.priority(route.peer);
        Outage {
            node: route.node.into(),
            timeouts,
            pause_ms: fencing.pause_ms,
            delay_ms: route.span(false).most.saturating_mul(1000),
            priority_ms: is_spared.then_some(in_force.priority_delay_ms),
            device_ms: route.timing().drilled_ms,
        }
    }

    fn terms(&self) -> impl Iterator<Item = (&'static str, f64)> {
        let terms = [
            ("token", Some(self.timeouts.token)),
            ("consensus", Some(self.timeouts.consensus)),
            ("Pacemaker", Some(if self.pause_ms == 0 { SLEEPY_PACEMAKER_MS } else { PACEMAKER_MS + self.pause_ms })),
            ("fence delay", Some(self.delay_ms.saturating_add(self.priority_ms.unwrap_or(0)))),
            ("device", self.device_ms),
        ];
        let fenced = terms.iter().filter_map(|(_, millis)| *millis).fold(0, u64::saturating_add);
        let agent = ("agent", Some(AGENT_MS + EARLIEST_TAKEOVER_MS.saturating_sub(fenced)));
        terms.into_iter().chain([agent]).filter_map(|(name, millis)| Some((name, millis? as f64 / 1000.0)))
    }

    fn total(&self) -> String {
        let untimed = if self.device_ms.is_none() { " and the fence device's time" } else { "" };
        format!("about {:.0} s{untimed}", self.terms().map(|(_, seconds)| seconds).sum::<f64>())
    }

    pub fn against(&self, after: &Outage) -> String {
        let before = Outage { node: String::new(), device_ms: after.device_ms, ..*self };
        let seconds: f64 = before.terms().map(|(_, seconds)| seconds).sum();
        format!("if {} is lost: about {seconds:.0} s -> {}", self.node, after.total())
    }
}

impl fmt::Display for Outage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms = Vec::from_iter(self.terms().map(|(name, seconds)| format!("{name} {seconds:.1}")));
        write!(f, "{}, if {} is lost: {}", self.total(), self.node, terms.join(" + "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_terms_add_up() {
        let timeouts = Timeouts { token: 3000, consensus: 3600 };
        let outage = |delay_ms, device_ms| Outage {
            node: "a".into(),
            timeouts,
            pause_ms: 0,
            delay_ms,
            priority_ms: None,
            device_ms,
        };
        assert_eq!(
            outage(10_000, None).to_string(),
            "about 18 s and the fence device's time, if a is lost: \
             token 3.0 + consensus 3.6 + Pacemaker 1.0 + fence delay 10.0 + agent 0.7"
        );
        assert_eq!(outage(10_000, None).against(&outage(4000, Some(3000))), "if a is lost: about 21 s -> about 15 s");
        let fast = Outage { timeouts: Timeouts { token: 1000, consensus: 300 }, pause_ms: 50, ..outage(0, Some(50)) };
        assert!(fast.to_string().starts_with("about 3 s, ") && fast.to_string().ends_with("agent 1.4"));
    }
}
