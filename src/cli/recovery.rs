//! The options of the commands that choose whose data goes on.

use std::path::PathBuf;

use super::change::{Change, Reach};
use super::options::RemoteArgument;
use crate::config::backup::Remote;
use crate::error::Outcome;
use crate::ops;

const SEED: &str = "\
Writes that only the peer has are lost to the cluster. Its data is set aside when it rejoins.
Without Pacemaker quorum, the command first has the peer switched off by its fence device.

Examples:
  podman-etcd seed --dry-run
  podman-etcd seed --reason 'master-1 is beyond repair'";

/// Order this node to become the only voter, with the data that it has
#[derive(clap::Args)]
#[command(after_help = SEED)]
pub struct Seed {
    /// Confirm that the peer is switched off. This counts only if its fence device fails. --yes does not imply it
    #[arg(long)]
    peer_is_off: bool,
    #[command(flatten)]
    reach: Reach,
    #[command(flatten)]
    change: Change,
}

impl Seed {
    pub fn run(self) -> Outcome {
        self.change.run(ops::seed::Seed::new(self.peer_is_off), self.reach)
    }
}

const REJOIN: &str = "\
The old data stays in the data directory, as member-<time>.

Examples:
  podman-etcd rejoin --dry-run
  podman-etcd rejoin --reason 'the disk was reporting errors'";

/// Set this node's data aside, and copy the peer's
#[derive(clap::Args)]
#[command(after_help = REJOIN)]
pub struct Rejoin {
    #[command(flatten)]
    reach: Reach,
    #[command(flatten)]
    change: Change,
}

impl Rejoin {
    pub fn run(self) -> Outcome {
        self.change.run(ops::rejoin::Rejoin::default(), self.reach)
    }
}

const RESTORE: &str = "\
Run it on one node. etcd stops on both, and their old data is set aside. If it is cut short, run it again: that
finishes it, and never restores a second time.

Examples:
  podman-etcd restore --latest --dry-run
  podman-etcd restore /root/snapshot.db --reason 'a namespace was deleted'
  podman-etcd restore --latest --from s3:bucket/site-12";

/// Replace both nodes' data with a snapshot
#[derive(clap::Args)]
#[command(after_help = RESTORE)]
pub struct Restore {
    /// A backup, a file of `etcdctl snapshot save`, an OpenShift backup folder, a set-aside copy, or REMOTE:PATH/FILE.
    /// It may be gzipped or zipped
    #[arg(required_unless_present = "latest", conflicts_with_all = ["latest", "from"])]
    file: Option<PathBuf>,
    /// The backup with the newest data that has passed a trial restore, on this node or at its remote. Refused if the
    /// backups are of unrelated clusters
    #[arg(long)]
    latest: bool,
    /// Take the newest from this rclone remote
    #[arg(long, value_name = "REMOTE:PATH", value_parser = RemoteArgument)]
    from: Option<Remote>,
    #[command(flatten)]
    reach: Reach,
    #[command(flatten)]
    change: Change,
}

impl Restore {
    pub fn run(self) -> Outcome {
        self.change.run(ops::restore::Restore::new(self.file, self.from), self.reach)
    }
}
