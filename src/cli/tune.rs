//! The options of `tune`.

use std::time::Duration;

use clap::ArgGroup;

use super::change::{Change, Reach};
use crate::error::Outcome;
use crate::ops;
use crate::ops::tune::{Profile, Wish};

const EXAMPLES: &str = "\
Each node has a part to do. This one reaches the other over ssh, or else names the command to run there.
The fence delay comes from the time that `podman-etcd drill` has measured. On OpenShift the devices' delays stay.
Exits 1 until both nodes have done their part of a profile.

Examples:
  podman-etcd tune --profile fast --dry-run
  podman-etcd tune --profile steady --fence-time 6
  podman-etcd tune --undo";

/// Fit the fence delays and corosync's timeouts to this pair, and let the only voter win a split
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, group(ArgGroup::new("job").arg("abandon").required(true).multiple(true)))]
pub struct Tune {
    /// The settings to apply
    #[arg(long, value_enum, group = "job")]
    profile: Option<Profile>,
    /// The longest that a fence device takes to switch a node off. It is remembered, and replaces a longer time of earlier drills
    #[arg(long, value_name = "SECONDS", requires = "profile", value_parser = seconds)]
    fence_time: Option<Duration>,
    /// Let the survivor serve once its peer is off, and switch the peer on afterwards. A second failure leaves both off
    #[arg(long, requires = "profile")]
    split_reboot: bool,
    /// After a power failure, let the only voter fence a peer that stays away, and serve. This can lose writes
    #[arg(long, group = "job")]
    boot_alone: bool,
    /// Put back what was there before tune. With --boot-alone, only turn that off
    #[arg(long, group = "job", conflicts_with = "profile")]
    undo: bool,
    #[command(flatten)]
    reach: Reach,
    #[command(flatten)]
    change: Change,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let number = text.trim().trim_end_matches('s').parse().ok().filter(|it| (0.0..=600.0).contains(it));
    number.map(Duration::from_secs_f64).ok_or("must be a number from 0 to 600")
}

impl Tune {
    pub fn run(self) -> Outcome {
        let Tune { profile, fence_time, split_reboot, boot_alone, undo, reach, change } = self;
        change.run(ops::tune::Tune::new(Wish { profile, fence_time, split_reboot, boot_alone, undo }), reach)
    }
}
