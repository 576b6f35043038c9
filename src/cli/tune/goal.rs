//! The settings that a profile comes to on this pair, and the outage to expect from them.

use rules::commands::tune::delays;
use rules::commands::{Plan, refuse};
use rules::state::advice::Advice;

use super::devices::{self, Allowance};
use crate::cli::audit::Outage;
use crate::cli::error::Error;
use crate::cli::site::Site;
use crate::deadline::{Deadline, millis};
use crate::sys::corosync::{Runtime, Totem};
use crate::sys::pacemaker::knob::Knob;
use crate::sys::pacemaker::settings::rank;
use crate::sys::pacemaker::tuning::{Setting, Tuning};

/// Pacemaker sleeps for a second if it finds updates of the CIB pending when it plans. By then they have been made.
const TRANSITION_DELAY_MS: u64 = 50;

/// knet would take its timers from the token, and drop the link over one late ping, or in the reload itself.
fn fast(former: Totem) -> Totem {
    Totem {
        token: Some(1000),
        consensus: Some(300),
        ping_interval: former.ping_interval.or(Some(200)),
        ping_timeout: former.ping_timeout.or(Some(former.timeouts().token.max(1000))),
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Profile {
    /// Fence delays that fit the devices, and the only voter wins a split
    Steady,
    /// The same, with short timeouts in corosync
    Fast,
}

impl Profile {
    pub fn name(self) -> &'static str {
        if self == Profile::Fast { "fast" } else { "steady" }
    }
}

pub struct Goal {
    /// In an order in which no two delays are equal on the way.
    pub settings: Vec<Setting>,
    /// For once both nodes are known to have the agent that switches a node on again.
    pub split_reboots: Vec<Setting>,
    pub totem: Totem,
    pub outages: Vec<Outage>,
    pub remarks: Plan,
    pub untimed: Option<String>,
}

impl Goal {
    /// `outages` are those of today, the favoured node's first.
    pub fn of(
        profile: Profile,
        site: &Site,
        tuning: &Tuning,
        outages: &[Outage; 2],
        deadline: Deadline,
    ) -> Result<Goal, Error> {
        let cib = site.live_cib()?;
        let steady = Advice::run("podman-etcd tune --profile steady");
        if profile == Profile::Fast && cib.node_names().len() > 2 {
            return refuse("corosync's short consensus is safe only with two nodes", steady);
        }
        if profile == Profile::Fast && !Runtime::query(deadline)?.has_only_first_link() {
            return refuse("fast is for corosync on one link, number 0: a second could not take over in time", steady);
        }
        let totem = if profile == Profile::Fast { fast(tuning.former_totem) } else { tuning.former_totem };
        let timeouts = totem.timeouts();
        let allowance = Allowance::of(cib, tuning.fence_ms, outages);
        let delays = delays(allowance.time, millis(timeouts.token));
        let nodes = [(outages[1].node.as_str(), 0), (outages[0].node.as_str(), delays.favoured)];

        let mut settings = devices::delay_settings(cib, nodes)?;
        let by_priority = Knob::Property { name: "priority-fencing-delay".into() };
        settings.push((by_priority, Some(format!("{}s", delays.only_voter))));
        let pause = Knob::Property { name: "transition-delay".into() };
        settings.extend((outages[0].pause_ms == 0).then(|| (pause, Some(format!("{TRANSITION_DELAY_MS}ms")))));
        // Until the marker has started, a node on which etcd has stopped loses by this.
        let priority = Knob::meta(site.resource.outermost(), "priority");
        settings.extend((priority.value(cib).map_or(0, |it| rank(&it)) <= 0).then(|| (priority, Some("1".into()))));

        let split_reboots = devices::split_reboots(cib, nodes.map(|(node, _)| node), tuning, deadline)?;
        let mut remarks = vec![("Device", allowance.why)];
        if !split_reboots.is_empty() {
            remarks.push(("Risk", "a fenced node stays off if its peer fails before switching it on".into()));
        }
        if profile == Profile::Fast {
            let stall = (timeouts.token + timeouts.consensus) as f32 / 1000.0;
            remarks.push(("Risk", format!("a node or its network that stalls for {stall} s is fenced")));
        }
        let outage = |(now, delay): (&Outage, u64)| Outage {
            timeouts,
            pause_ms: if now.pause_ms == 0 { TRANSITION_DELAY_MS } else { now.pause_ms },
            delay_ms: delay * 1000,
            priority_ms: now.priority_ms.map(|_| delays.only_voter * 1000),
            device_ms: allowance.untimed.is_none().then_some(allowance.time.as_millis() as u64),
            node: now.node.clone(),
        };
        let outages = outages.iter().zip([delays.favoured, 0]).map(outage).collect();
        Ok(Goal { settings, split_reboots, totem, outages, remarks, untimed: allowance.untimed })
    }
}
