//! What a profile sets on the fence devices, and the time that it allows them.

use std::time::Duration;

use rules::commands::refuse;
use rules::commands::tune::UNTIMED_DEVICE;
use rules::state::advice::Advice;

use crate::cli::audit::{self, Outage};
use crate::cli::error::Error;
use crate::deadline::{Deadline, millis};
use crate::sys::pacemaker::cib::Cib;
use crate::sys::pacemaker::fencing;
use crate::sys::pacemaker::knob::Knob;
use crate::sys::pacemaker::tuning::{REBOOT_ACTION, Setting, Tuning};

/// The longest that either device is taken to need to switch off.
pub struct Allowance {
    pub time: Duration,
    pub why: String,
    /// A node whose drill would shorten it.
    pub untimed: Option<String>,
}

impl Allowance {
    pub fn of(cib: &Cib, given_ms: Option<u64>, [one, other]: &[Outage; 2]) -> Allowance {
        let agents = |it: &Outage| {
            Vec::from_iter(audit::first_devices_of(cib, &it.node).iter().map(|id| audit::agent_of(cib, id)))
        };
        let drilled = [one, other].into_iter().filter_map(|it| Some((it.device_ms?, &it.node))).max();
        let untimed = [other, one].into_iter().find(|it| it.device_ms.is_none()).map(|it| it.node.clone());
        let seconds = |millis: u64| millis as f32 / 1000.0;
        let (time, why, untimed) = match (given_ms, drilled) {
            (Some(given), _) if drilled.is_none_or(|(time, _)| time <= given) => {
                (given, format!("switches off within {:.1} s, as --fence-time says", seconds(given)), None)
            }
            (_, Some((time, node))) if untimed.is_none() || given_ms.is_some() || agents(one) == agents(other) => {
                let rest = untimed.map(|it| format!("; that of {it} is taken to be as quick")).unwrap_or_default();
                (time, format!("switched {node} off within {:.1} s in a drill{rest}", seconds(time)), None)
            }
            _ => {
                let time = drilled.map_or(0, |(time, _)| time).max(UNTIMED_DEVICE.as_millis() as u64);
                (time, format!("has not been timed, and is allowed {:.0} s to switch off", seconds(time)), untimed)
            }
        };
        Allowance { time: millis(time), why, untimed }
    }
}

/// A delay goes on each device that may be the first to be asked.
pub fn delay_settings(cib: &Cib, nodes: [(&str, u64); 2]) -> Result<Vec<Setting>, Error> {
    if cib.0.all("fencing-level").iter().any(|level| level.get("target").is_none()) {
        let why = "a fencing level names its nodes by a pattern or an attribute; give each node levels of its own";
        return refuse(why, Advice::run("pcs stonith level"));
    }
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
    Ok([delays, removals].concat())
}

/// For each device whose reboot is an off and an on anyway.
pub fn split_reboots(cib: &Cib, nodes: [&str; 2], tuning: &Tuning, deadline: Deadline) -> Result<Vec<Setting>, Error> {
    let mut settings = Vec::new();
    for node in nodes {
        let [device] = audit::devices_of(cib, node)[..] else { continue };
        let (knob, method) = (Knob::parameter(device, REBOOT_ACTION), Knob::parameter(device, "method").value(cib));
        let is_free = knob.value(cib).is_none() || tuning.splits_reboot_of(device, cib);
        let setting = (knob, Some("off".into()));
        if is_free
            && !settings.contains(&setting)
            && fencing::reboots_in_halves(audit::agent_of(cib, device), method.as_deref(), deadline)?
        {
            settings.push(setting);
        }
    }
    Ok(settings)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::corosync::Totem;

    /// Each device is its agent and its hosts.
    fn cib(devices: &[(&str, &str)], topology: &str) -> Cib {
        let device = |(id, (agent, hosts)): (&str, &(&str, &str))| {
            format!(
                "<primitive id='{id}' class='stonith' type='{agent}'><instance_attributes>
                 <nvpair name='pcmk_host_list' value='{hosts}'/></instance_attributes></primitive>"
            )
        };
        let devices: String = ["f", "g", "h"].into_iter().zip(devices).map(device).collect();
        let text =
            format!("<cib><configuration><nodes/><resources>{devices}</resources>{topology}</configuration></cib>");
        Cib::parse(&text).unwrap()
    }

    fn bases(hosts: &[&str], topology: &str) -> Option<Vec<String>> {
        let cib = cib(&Vec::from_iter(hosts.iter().map(|hosts| ("", *hosts))), topology);
        let shown = |(knob, value): Setting| Some(format!("{knob}={}", value?).replace("pcmk_delay_base of ", ""));
        Some(delay_settings(&cib, [("n1", 0), ("n10", 4)]).ok()?.into_iter().filter_map(shown).collect())
    }

    #[test]
    fn each_node_gets_its_delay_once_whatever_its_devices() {
        assert_eq!(bases(&["n1", "n10"], "").unwrap(), ["f=0s", "g=4s"]);
        assert_eq!(bases(&["n1,n10"], "").unwrap(), ["f=n10:4s;n1:0s"]);
        assert_eq!(bases(&["n1", "n10", "n10"], "").unwrap(), ["f=0s", "g=4s", "h=4s"]);
        let levels = "<fencing-topology><fencing-level target='n10' index='2' devices='g'/>
            <fencing-level target='n10' index='1' devices='h,g'/></fencing-topology>";
        assert_eq!(bases(&["n1", "n10", "n10"], levels).unwrap(), ["f=0s", "h=4s"]);
        assert_eq!(bases(&["n1", "n10", "n10"], &levels.replace("target", "target-pattern")), None);
    }

    #[test]
    fn the_longest_known_time_counts_and_a_drill_speaks_only_for_a_device_of_its_kind() {
        let allowed = |agent, given, drilled: Option<u64>| {
            let timeouts = Totem::default().timeouts();
            let outage = |node: &str, device_ms| Outage {
                node: node.into(),
                timeouts,
                pause_ms: 0,
                delay_ms: 0,
                priority_ms: None,
                device_ms,
            };
            let cib = cib(&[("bmc", "a"), (agent, "b")], "");
            Allowance::of(&cib, given, &[outage("a", drilled), outage("b", None)]).time.as_secs()
        };
        assert_eq!(
            [allowed("bmc", None, None), allowed("bmc", None, Some(2000)), allowed("pdu", None, Some(2000))],
            [9, 2, 9]
        );
        assert_eq!([allowed("pdu", Some(15_000), Some(2000)), allowed("pdu", Some(1000), Some(2000))], [15, 2]);
    }
}
