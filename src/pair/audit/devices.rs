//! Whether the fence devices answer. A password can expire months before a failover needs it.

use jiff::{SignedDuration, Timestamp};
use rules::state::advice::Advice;
use serde::Serialize;

use super::finding::{Check, Finding, Level, command, found};
use crate::format::age;
use crate::sys::pacemaker::cib::Cib;
use crate::sys::pacemaker::is_true;
use crate::sys::pacemaker::status::Status;
use crate::sys::pacemaker::xml::Element;

const CHECK: Check = Check::FenceHealth;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct DeviceHealth {
    /// The node that it fences.
    pub node: String,
    pub device: String,
    /// It answered then or later. Pacemaker records only the monitors whose result changes.
    pub answered: Option<Timestamp>,
    pub failing: bool,
    #[serde(skip)]
    is_unwatched: bool,
}

impl DeviceHealth {
    pub(super) fn of(cib: &Cib, status: &Status, device: &str, node: &str, now: Timestamp) -> DeviceHealth {
        let nodes = cib.node_names();
        let is_well = |it: &Element| it.has("role", "Started") && !it.has("failed", "true");
        let host = nodes.iter().find(|host| status.instance_on(device, host).is_some_and(is_well));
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
        let every = intervals.filter(|millis| *millis > 0).min().map(SignedDuration::from_millis);
        DeviceHealth {
            node: node.into(),
            device: device.into(),
            answered: recorded.max(every.and_then(|every| now.checked_sub(every).ok())),
            failing: host.is_none() && has_failed,
            is_unwatched: !cib.operations(device).iter().any(|op| is_recurring_monitor(cib, op)),
        }
    }

    pub(super) fn finding(&self) -> Finding {
        let finding = found(CHECK, self);
        if self.failing {
            let wanted = "a device that answers: mend its address or password. `pcs status` has its last words";
            let retry = Advice::run(command(["pcs", "stonith", "cleanup", &self.device]));
            let hint = "First mend the device, its address or its password. This has Pacemaker use it again:";
            return finding.advise(Level::Error, wanted, retry.after(hint));
        }
        let watch = command(["pcs", "stonith", "update", &self.device, "op", "monitor", "interval=60s"]);
        finding.unless(!self.is_unwatched, Level::Warning, "a monitor, which shows a failure in time", watch)
    }
}

fn is_recurring_monitor(cib: &Cib, op: &Element) -> bool {
    let every = cib.operation_setting(Some(op), "interval").and_then(super::resource::milliseconds);
    op.has("name", "monitor") && every.is_some_and(|every| every > 0) && op.get("enabled").is_none_or(is_true)
}

impl std::fmt::Display for DeviceHealth {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}, the fence device for {}, ", self.device, self.node)?;
        match self.answered {
            _ if self.failing => f.write_str("fails"),
            Some(at) => write!(f, "has answered in the last {}", age(at)),
            None => f.write_str("has not been asked yet"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: &str = "<lrm_rsc_op call-id='1' operation='start' interval='0' rc-code='0' last-rc-change='100'/>";
    const MONITOR: &str =
        "<lrm_rsc_op call-id='2' operation='monitor' interval='60000' rc-code='0' last-rc-change='101'/>";

    fn health(operations: &str, history: &str, fail_count: u32, role: &str) -> (Option<i64>, Level) {
        let cib = format!(
            "<cib><configuration><nodes><node uname='a'/></nodes><resources><primitive id='f'>
             <operations>{operations}</operations></primitive></resources></configuration>
             <status><node_state uname='a'><transient_attributes><instance_attributes>
             <nvpair name='fail-count-f#start_0' value='{fail_count}'/></instance_attributes></transient_attributes>
             <lrm_resource id='f'>{history}</lrm_resource></node_state></status></cib>"
        );
        let status = format!(
            "<pacemaker-result><summary><cluster_options stonith-enabled='true'/></summary><nodes><node/></nodes>
             <resources><resource id='f' role='{role}'><node name='a'/></resource></resources></pacemaker-result>"
        );
        let now = Timestamp::from_second(9000).unwrap();
        let health = DeviceHealth::of(&Cib::parse(&cib).unwrap(), &Status::parse(&status).unwrap(), "f", "b", now);
        (health.answered.map(|at| at.as_second()), health.finding().level)
    }

    #[test]
    fn a_device_is_as_fresh_as_its_monitor_and_fails_only_until_it_has_started_again() {
        let (watched, both) = ("<op name='monitor' interval='60s'/>", format!("{START}{MONITOR}"));
        assert_eq!(health(watched, &both, 3, "Started"), (Some(8940), Level::Ok));
        assert_eq!(health("", START, 0, "Started"), (Some(100), Level::Warning));
        assert_eq!(health(watched, &both, 1, "Starting"), (Some(101), Level::Error));
        assert_eq!(health(watched, "", 0, "Starting"), (None, Level::Ok));
    }
}
