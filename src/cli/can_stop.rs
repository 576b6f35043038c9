//! `can-stop`: the question that a reboot manager asks.

use std::time::Duration;

use rules::ops::Plan;

use super::change::{Change, Reach};
use crate::error::Outcome;
use crate::ops::can_stop;
use crate::ops::runner::{Ending, Report};

const EXAMPLES: &str = "\
Exits 0 only if etcd would go on serving with all its data, and otherwise 1.
Without --wait it only asks. With --wait it reserves the turn to stop, so that of two nodes only one is told yes.
The turn ends when that node is back and both members vote, at --release, or after --hold.

Examples:
  podman-etcd can-stop
  podman-etcd can-stop --wait && dnf -y upgrade && systemctl reboot
  podman-etcd can-stop node2 --wait --timeout 900
  podman-etcd can-stop --release";

/// Say whether a node can be stopped or rebooted now, or reserve the turn to stop
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct CanStop {
    /// This node, unless given
    node: Option<String>,
    /// Wait until the node can stop, and reserve the turn to stop
    #[arg(long)]
    wait: bool,
    /// How long the turn lasts if the node does not come back
    #[arg(long, value_name = "SECONDS", default_value_t = 3600, requires = "wait", value_parser = clap::value_parser!(u32).range(1..))]
    hold: u32,
    /// Give the node's turn back
    #[arg(long, conflicts_with = "wait")]
    release: bool,
    #[command(flatten)]
    change: Change,
}

impl CanStop {
    pub fn run(self) -> Outcome {
        let (options, mut console) = (self.change.options(Reach::default()), self.change.console());
        let report = if self.wait || self.release {
            let hold = self.wait.then(|| Duration::from_secs(self.hold.into()));
            crate::ops::runner::run(can_stop::CanStop::new(self.node, hold, options.timeout), &options, &mut console)
        } else {
            let outcome = can_stop::ask(&options.target, self.node.as_deref()).map(|answer| Ending::Done(answer, None));
            Report { plan: Plan::default(), changed: false, outcome }
        };
        console.answer("can-stop", report)
    }
}
