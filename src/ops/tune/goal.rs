//! Takes the readings from which a profile's goal is worked out.

use rules::ops::tune::cluster::Cluster;
use rules::ops::tune::goal::{Goal, Readings, favoured_first, must_fit};
use rules::ops::tune::record::{self, Tuning};

use super::devices;
use crate::deadline::Deadline;
use crate::error::Error;
use crate::pair::audit;
use crate::sys::corosync::Runtime;
use crate::sys::pacemaker::cib::Cib;
use crate::sys::pacemaker::status::Status;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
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

    pub(super) fn recorded(self) -> record::Profile {
        if self == Profile::Fast { record::Profile::Fast } else { record::Profile::Steady }
    }
}

/// `gives_time` says that the record's `fence_ms` is from this very run.
pub fn read(
    cib: &Cib,
    cluster: &Cluster,
    tuning: &Tuning,
    gives_time: bool,
    deadline: Deadline,
) -> Result<Goal, Error> {
    let (runtime, status) = (Runtime::query(deadline)?, Status::query(deadline)?);
    must_fit(cluster, tuning, runtime.has_only_first_link())?;
    let fault = || audit::first_fault(&audit::foundation(cib, &status, &cluster.pair, deadline));
    let routes = favoured_first(cluster, || fault().map(|it| it.cure))?;
    let readings = Readings {
        to_split: devices::to_split(cluster, tuning, deadline)?,
        in_force: status.fencing_in_force(cib, &cluster.pair),
        timeouts: runtime.timeouts()?,
    };
    Ok(Goal::of(cluster, routes, tuning, gives_time, &readings)?)
}
