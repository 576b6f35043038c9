//! The options of the commands that choose whose data goes on.

use std::path::PathBuf;

use rules::ops::archive::Moment;

use super::change::{Change, Reach};
use super::options::RemoteArgument;
use crate::config::backup::Remote;
use crate::config::time::TypedTime;
use crate::error::Outcome;
use crate::ops;
use crate::ops::restore::Wanted;
use crate::ops::restore::keys::RestoreKeys;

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
finishes it, and never restores a second time. With --prefix, etcd goes on serving, and only those keys are put back.

Examples:
  podman-etcd restore --to 14:06 --dry-run
  podman-etcd restore --revision 81234 --prefix /registry/secrets/shop/
  podman-etcd restore /root/snapshot.db --reason 'a namespace was deleted'
  podman-etcd restore --latest --from s3:bucket/site-12";

/// Replace both nodes' data with a snapshot or with that of an earlier moment, or put some keys back
#[derive(clap::Args)]
#[command(after_help = RESTORE)]
pub struct Restore {
    /// A backup, a file of `etcdctl snapshot save`, an OpenShift backup folder, a set-aside copy, or REMOTE:PATH/FILE.
    /// It may be gzipped or zipped
    #[arg(group = "what", conflicts_with = "from", required_unless_present_any = ["latest", "revision", "to"])]
    file: Option<PathBuf>,
    /// The newest data, on this node or at its remote: the newest proven backup, and the archive up to its end. This
    /// undoes no mistake. Refused if the backups are of unrelated clusters
    #[arg(long, group = "what")]
    latest: bool,
    /// The data as it was at this revision, as `changes` lists them
    #[arg(long, group = "what", value_name = "NUMBER")]
    revision: Option<u64>,
    /// The data as it was in the minute before this time, such as 14:06, 'yesterday 14:06' or '90 min ago'
    #[arg(long, group = "what", value_name = "TIME")]
    to: Option<TypedTime>,
    /// Take the backups and the archive from this rclone remote
    #[arg(long, value_name = "REMOTE:PATH", value_parser = RemoteArgument)]
    from: Option<Remote>,
    /// Put back only the missing keys that begin with this, while etcd serves. No key is deleted
    #[arg(long, value_name = "PREFIX", conflicts_with = "abandon")]
    prefix: Option<String>,
    /// With --prefix, also put back the keys that have another value now
    #[arg(long, requires = "prefix")]
    overwrite: bool,
    #[command(flatten)]
    reach: Reach,
    #[command(flatten)]
    change: Change,
}

impl Restore {
    pub fn run(self) -> Outcome {
        let time = self.to.as_ref().map(|typed| Moment::Time(typed.at.as_second()));
        let moment = self.revision.map(Moment::Revision).or(time).or(self.latest.then_some(Moment::Latest));
        let wanted = Wanted { file: self.file, from: self.from, moment, typed: self.to, scope: Vec::new() };
        match self.prefix {
            Some(prefix) => self.change.run(RestoreKeys::new(wanted, prefix, self.overwrite), self.reach),
            None => self.change.run(ops::restore::Restore::new(wanted), self.reach),
        }
    }
}
