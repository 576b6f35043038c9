//! The options of the commands that look after a pair that serves.

use std::net::IpAddr;
use std::path::PathBuf;

use rules::ops::defrag::Wish;

use super::change::{Change, Reach};
use crate::error::Outcome;
use crate::ops;

const RESTART: &str = "\
Each start applies the current manifest and settings_file, which each node first tries on a throwaway etcd.
Writes pause while either member is down.

Examples:
  podman-etcd restart --dry-run
  podman-etcd restart --yes --reason 'new image'";

/// Restart both members in turn, the leader last
#[derive(clap::Args)]
#[command(after_help = RESTART)]
pub struct Restart {
    #[command(flatten)]
    reach: Reach,
    #[command(flatten)]
    change: Change,
}

impl Restart {
    pub fn run(self) -> Outcome {
        self.change.run(ops::restart::Restart::default(), self.reach)
    }
}

const DEFRAG: &str = "\
While a member is defragmented it answers none of its own clients, and the other member serves.

Examples:
  podman-etcd defrag
  podman-etcd defrag --compact --reason 'NOSPACE'
  systemctl enable --now podman-etcd-defrag.timer";

/// Give the database's free space back, one member at a time
#[derive(clap::Args)]
#[command(after_help = DEFRAG)]
pub struct Defrag {
    /// Defragment only a member whose database has at least 100 MiB, of which at least 45% is free
    #[arg(long)]
    if_needed: bool,
    /// First drop the history of all keys
    #[arg(long, conflicts_with = "if_needed")]
    compact: bool,
    /// For a timer: do not ask, never pause an only voter, and exit 0 on a refusal
    #[arg(long)]
    scheduled: bool,
    #[command(flatten)]
    reach: Reach,
    #[command(flatten)]
    change: Change,
}

impl Defrag {
    pub fn run(self) -> Outcome {
        let wish = Wish { if_needed: self.if_needed, compact: self.compact, scheduled: self.scheduled };
        let defrag = ops::defrag::Defrag::new(wish);
        if self.scheduled { self.change.run_for_timer(defrag, self.reach) } else { self.change.run(defrag, self.reach) }
    }
}

const UPGRADE: &str = "\
If it is cut short, run it again. Until the second member has begun, upgrading to the old image undoes it.

Examples:
  podman-etcd upgrade registry.example/etcd:v3.6.13 --dry-run
  podman-etcd upgrade registry.example/etcd:v3.6.13 --yes --reason 'CVE fix'";

/// Change etcd's image one member at a time, while the other serves
#[derive(clap::Args)]
#[command(after_help = UPGRADE)]
pub struct Upgrade {
    /// The new image, under another name or tag than the present one
    image: String,
    #[command(flatten)]
    reach: Reach,
    #[command(flatten)]
    change: Change,
}

impl Upgrade {
    pub fn run(self) -> Outcome {
        self.change.run(ops::upgrade::Upgrade::new(&self.image), self.reach)
    }
}

const REPLACE: &str = "\
Run it on the node that serves. It does what it can, and names what is yours to do; then run it again.

Examples:
  podman-etcd replace node2
  podman-etcd replace node2 --name node3 --address 192.0.2.3";

/// Put a new machine in the place of a dead node
#[derive(clap::Args)]
#[command(after_help = REPLACE)]
pub struct Replace {
    /// The dead node
    node: String,
    /// The new machine's name in Pacemaker, if it is another
    #[arg(long)]
    name: Option<String>,
    /// Its address, if it is another
    #[arg(long)]
    address: Option<IpAddr>,
    /// With a CA of your own: the folder with ca.crt, and NAME.crt and NAME.key for the new machine
    #[arg(long, value_name = "DIR")]
    certificates: Option<PathBuf>,
    #[command(flatten)]
    reach: Reach,
    #[command(flatten)]
    change: Change,
}

impl Replace {
    pub fn run(self) -> Outcome {
        let Replace { node, name, address, certificates, reach, change } = self;
        change.run(ops::replace::Replace { node, name, address, certificates, is_joining: false }, reach)
    }
}

const DRILL: &str = "\
Run it on the node that stays. The device is asked without Pacemaker's delays, so a real outage is longer by those.

Examples:
  podman-etcd drill node2 --dry-run
  podman-etcd drill node2 --reason 'quarterly test'";

/// Really fence the other node, and time the takeover and the rejoin
#[derive(clap::Args)]
#[command(after_help = DRILL)]
pub struct Drill {
    /// The node to fence
    node: String,
    #[command(flatten)]
    change: Change,
}

impl Drill {
    pub fn run(self) -> Outcome {
        self.change.run(ops::drill::Drill::new(self.node), Reach::default())
    }
}
