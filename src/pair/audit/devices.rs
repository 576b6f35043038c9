//! Whether the fence devices answer, as `status` shows it.

use std::time::SystemTime;

use jiff::Timestamp;
use rules::audit::Finding;
use rules::audit::devices::{self, Activity};
use rules::fencing::route::Route;
use serde::Serialize;

use crate::format::age;
use crate::sys::pacemaker::cib::Cib;
use crate::sys::pacemaker::status::Status;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct DeviceHealth {
    /// The node that it fences.
    pub node: String,
    pub device: String,
    /// It answered then or later. Pacemaker records only the monitors whose result changes.
    pub answered: Option<Timestamp>,
    pub failing: bool,
    #[serde(skip)]
    activity: Activity,
}

/// Gives one device for each node.
pub fn health(cib: &Cib, status: &Status, pair: &[&str]) -> Vec<DeviceHealth> {
    let worst = |route: Route| {
        let (device, activity) = devices::worst(&route, |device| status.activity(cib, device))?;
        Some(DeviceHealth::of(device, route.node, activity, SystemTime::now()))
    };
    Route::both(cib, pair).into_iter().flatten().filter_map(worst).collect()
}

impl DeviceHealth {
    fn of(device: &str, node: &str, activity: Activity, now: SystemTime) -> DeviceHealth {
        let answered = activity.answered(now).and_then(|at| at.try_into().ok());
        DeviceHealth { node: node.into(), device: device.into(), answered, failing: activity.is_failing(), activity }
    }

    pub(super) fn finding(&self) -> Finding {
        devices::audit(&self.device, self.activity, self)
    }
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
    use rules::audit::Level;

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
        let now = SystemTime::UNIX_EPOCH + crate::deadline::secs(9000);
        let activity = Status::parse(&status).unwrap().activity(&Cib::parse(&cib).unwrap(), "f");
        let health = DeviceHealth::of("f", "b", activity, now);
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
