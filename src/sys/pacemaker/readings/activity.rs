//! What Pacemaker has seen of a fence device.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use rules::audit::devices::Activity;
use rules::fencing::duration::milliseconds;

use crate::sys::pacemaker::cib::Cib;
use crate::sys::pacemaker::is_true;
use crate::sys::pacemaker::status::Status;
use crate::sys::pacemaker::xml::Element;

impl Status {
    pub fn activity(&self, cib: &Cib, device: &str) -> Activity {
        let nodes = cib.node_names();
        let is_well = |it: &Element| it.has("role", "Started") && !it.has("failed", "true");
        let host = nodes.iter().find(|host| self.instance_on(device, host).is_some_and(is_well));
        let has_failed = nodes.iter().flat_map(|host| cib.fail_counts(device, host)).any(|(_, count)| count > 0);
        let number = |action: &Element, name| action.get(name)?.parse::<i64>().ok();
        // A start asks the device too. A probe and a stop do not.
        let answers = |host: &str| {
            let actions = cib.history(device, host).into_iter().map(|(_, action)| action);
            actions.filter(|it| it.has("rc-code", "0") && (it.has("operation", "start") || !it.has("interval", "0")))
        };
        let recorded = nodes.iter().flat_map(|host| answers(host)).filter_map(|it| number(it, "last-rc-change"));
        let recorded = recorded.filter_map(|second| Timestamp::from_second(second).ok()).max();
        let intervals = host.into_iter().flat_map(|host| answers(host)).filter_map(|it| number(it, "interval"));
        Activity {
            is_running: host.is_some(),
            has_failed,
            is_watched: cib.operations(device).iter().any(|op| is_recurring_monitor(cib, op)),
            recorded: recorded.and_then(|at| SystemTime::try_from(at).ok()),
            answers_every: intervals.filter(|millis| *millis > 0).min().map(|it| Duration::from_millis(it as u64)),
        }
    }
}

fn is_recurring_monitor(cib: &Cib, op: &Element) -> bool {
    let every = cib.operation_setting(Some(op), "interval").and_then(milliseconds);
    op.has("name", "monitor") && every.is_some_and(|every| every > 0) && op.get("enabled").is_none_or(is_true)
}
