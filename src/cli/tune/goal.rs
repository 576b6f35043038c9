//! The settings that a profile comes to on this pair, and the outage to expect from them.

use std::time::Duration;

use rules::commands::tune::{UNTIMED_DEVICE, delays};
use rules::commands::{Plan, refuse};
use rules::state::advice::Advice;

use crate::cli::audit::{self, Outage};
use crate::cli::error::Error;
use crate::cli::site::Site;
use crate::deadline::{Deadline, millis};
use crate::sys::corosync::{Runtime, Totem};
use crate::sys::pacemaker::cib::Cib;
use crate::sys::pacemaker::fencing;
use crate::sys::pacemaker::settings::rank;
use crate::sys::pacemaker::tuning::{Knob, REBOOT_ACTION, Setting, Tuning};

/// Pacemaker sleeps for a second if it finds updates of the CIB pending when it plans. By then they have been made.
const TRANSITION_DELAY: &str = "50ms";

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
    pub is_timed: bool,
}

impl Goal {
    /// `outages` are those of today, the favoured node's first.
    pub fn of(
        profile: Profile,
        fence_time: Option<Duration>,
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
        let timed = fence_time.or(outages.iter().filter_map(|it| it.device_ms).max().map(millis));
        let delays = delays(timed.unwrap_or(UNTIMED_DEVICE), millis(timeouts.token));
        let nodes = [(outages[1].node.as_str(), 0), (outages[0].node.as_str(), delays.favoured)];

        let mut settings = delay_settings(cib, nodes);
        let by_priority = Knob::Property { name: "priority-fencing-delay".into() };
        settings.push((by_priority, Some(format!("{}s", delays.only_voter))));
        let pause = Knob::Property { name: "transition-delay".into() };
        let has_pause = pause.value(cib).is_some_and(|it| audit::milliseconds(&it) != Some(0));
        settings.extend((!has_pause).then(|| (pause, Some(TRANSITION_DELAY.into()))));
        // Until the marker has started, a node on which etcd has stopped loses by this.
        let priority = Knob::meta(site.resource.outermost(), "priority");
        settings.extend((priority.value(cib).map_or(0, |it| rank(&it)) <= 0).then(|| (priority, Some("1".into()))));

        let mut split_reboots = Vec::new();
        for (node, _) in nodes {
            let [device] = audit::devices_of(cib, node)[..] else { continue };
            let (knob, agent) = (Knob::parameter(device, REBOOT_ACTION), audit::agent_of(cib, device));
            let is_free = knob.value(cib).is_none() || tuning.splits_reboot_of(device, cib);
            let setting = (knob, Some("off".into()));
            if is_free && !split_reboots.contains(&setting) && fencing::is_power_switch(agent, deadline)? {
                split_reboots.push(setting);
            }
        }

        let mut remarks = vec![("Device", device_time(fence_time, outages))];
        if profile == Profile::Fast {
            let stall = (timeouts.token + timeouts.consensus) as f32 / 1000.0;
            remarks.push(("Risk", format!("a node or its network that stalls for {stall} s is fenced")));
        }
        let outage = |(now, delay): (&Outage, u64)| Outage {
            timeouts,
            delay_ms: delay * 1000,
            device_ms: fence_time.map(|it| it.as_millis() as u64).or(now.device_ms),
            node: now.node.clone(),
        };
        let outages = outages.iter().zip([delays.favoured, 0]).map(outage).collect();
        Ok(Goal { settings, split_reboots, totem, outages, remarks, is_timed: timed.is_some() })
    }
}

/// A delay goes on each device that may be the first to be asked.
fn delay_settings(cib: &Cib, nodes: [(&str, u64); 2]) -> Vec<Setting> {
    let (mut delays, mut removals) = (Vec::new(), Vec::new());
    for device in nodes.iter().flat_map(|(node, _)| audit::first_devices_of(cib, node)) {
        let mut served =
            Vec::from_iter(nodes.iter().filter(|(node, _)| audit::first_devices_of(cib, node).contains(&device)));
        // The longer name goes first, where the shorter cannot be taken for it.
        served.sort_by_key(|(node, _)| std::cmp::Reverse(node.len()));
        let value = match served[..] {
            [(_, seconds)] => format!("{seconds}s"),
            _ => Vec::from_iter(served.iter().map(|(node, seconds)| format!("{node}:{seconds}s"))).join(";"),
        };
        let setting = (Knob::parameter(device, "pcmk_delay_base"), Some(value));
        if !delays.contains(&setting) {
            delays.push(setting);
            removals.extend(["pcmk_delay_max", "delay"].map(|name| (Knob::parameter(device, name), None)));
        }
    }
    [delays, removals].concat()
}

fn device_time(given: Option<Duration>, outages: &[Outage; 2]) -> String {
    let slowest = outages.iter().filter_map(|it| Some((it.device_ms?, &it.node))).max();
    match (given, slowest) {
        (Some(time), _) => format!("switches off within {:.1} s, as you say", time.as_secs_f32()),
        (None, Some((time, node))) => {
            let untimed = outages.iter().find(|it| it.device_ms.is_none());
            let rest = untimed.map(|it| format!("; that of {} is taken to be as quick", it.node)).unwrap_or_default();
            format!("switched {node} off within {:.1} s in a drill{rest}", time as f32 / 1000.0)
        }
        (None, None) => format!("has not been timed, so it is allowed {} s to switch off", UNTIMED_DEVICE.as_secs()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bases(devices: &[&str], topology: &str) -> Vec<String> {
        let device = |(id, hosts)| {
            format!(
                "<primitive id='{id}' class='stonith'><instance_attributes>
                 <nvpair name='pcmk_host_list' value='{hosts}'/></instance_attributes></primitive>"
            )
        };
        let devices: String = ["f", "g", "h"].into_iter().zip(devices).map(device).collect();
        let text =
            format!("<cib><configuration><nodes/><resources>{devices}</resources>{topology}</configuration></cib>");
        let settings = delay_settings(&Cib::parse(&text).unwrap(), [("n1", 0), ("n10", 4)]);
        settings
            .into_iter()
            .filter_map(|(knob, value)| Some(format!("{knob}={}", value?).replace("pcmk_delay_base of ", "")))
            .collect()
    }

    #[test]
    fn each_node_gets_its_delay_once_whatever_its_devices() {
        assert_eq!(bases(&["n1", "n10"], ""), ["f=0s", "g=4s"]);
        assert_eq!(bases(&["n1,n10"], ""), ["f=n10:4s;n1:0s"]);
        assert_eq!(bases(&["n1", "n10", "n10"], ""), ["f=0s", "g=4s", "h=4s"]);
        let levels = "<fencing-topology><fencing-level target='n10' index='2' devices='g'/>
            <fencing-level target='n10' index='1' devices='h,g'/></fencing-topology>";
        assert_eq!(bases(&["n1", "n10", "n10"], levels), ["f=0s", "h=4s"]);
    }
}
