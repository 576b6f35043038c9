//! Whether the fence devices answer. A password can expire months before a failover needs it.

use std::fmt::Display;
use std::time::{Duration, SystemTime};

use super::finding::{Check, Finding, Level, found};
use crate::fencing::command::command;
use crate::fencing::route::Route;
use crate::state::advice::Advice;

/// What Pacemaker has seen of one device.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Activity {
    pub is_running: bool,
    pub has_failed: bool,
    /// A recurring monitor is configured.
    pub is_watched: bool,
    /// The last answer on record. Pacemaker records only the monitors whose result changes.
    pub recorded: Option<SystemTime>,
    /// The interval of a monitor that succeeds where the device runs.
    pub answers_every: Option<Duration>,
}

impl Activity {
    pub fn is_failing(&self) -> bool {
        !self.is_running && self.has_failed
    }

    /// The device answered then or later.
    pub fn answered(&self, now: SystemTime) -> Option<SystemTime> {
        self.recorded.max(self.answers_every.and_then(|every| now.checked_sub(every)))
    }
}

/// The device that speaks for a node. All of a level must work, so one that fails speaks for it.
pub fn worst<'a>(route: &Route<'a>, activity: impl Fn(&str) -> Activity) -> Option<(&'a str, Activity)> {
    let devices = route.power_level().or(route.levels.first())?.devices.iter();
    devices.map(|device| (device.id, activity(device.id))).min_by_key(|(_, activity)| !activity.is_failing())
}

/// `shown` is the device's line in `status`.
pub fn audit(device: &str, activity: Activity, shown: impl Display) -> Finding {
    let finding = found(Check::FenceHealth, shown);
    if activity.is_failing() {
        let wanted = "a device that answers: mend its address or password. `pcs status` shows its last error";
        let retry = Advice::run(command(["pcs", "stonith", "cleanup", device]));
        let hint = "First mend the device, its address or its password. This has Pacemaker use it again:";
        return finding.advise(Level::Error, wanted, retry.after(hint));
    }
    let watch = command(["pcs", "stonith", "update", device, "op", "monitor", "interval=60s"]);
    finding.unless(activity.is_watched, Level::Warning, "a monitor, which shows a failure in time", watch)
}
