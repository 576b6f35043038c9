//! The options of the commands that set a pair up, and of those that install the agent.

use std::path::PathBuf;

use super::change::{Change, Reach};
use crate::error::Outcome;
use crate::ops;
use crate::ops::install::Install as Installation;
use crate::ops::setup::Wishes;
use crate::ops::setup::undo::Undo;

const SETUP: &str = "\
Run it on one node of a Pacemaker pair whose fencing works. If it is cut short, run it again.
On a pair that is set up, it changes what differs from what you ask for, one node at a time.

Examples:
  podman-etcd setup --image registry.example/etcd:v3.6.13
  podman-etcd setup --image registry.example/etcd:v3.6.13 --client-compacts --certificates /root/pki
  podman-etcd setup --join podman-etcd-node2.json
  podman-etcd setup --from s3:bucket/site-12 --recovery-key /mnt/usb/recovery.key
  podman-etcd setup --set election_timeout=2000
  podman-etcd setup --undo";

/// Set a pair up: certificates, the resource, the first cluster and the timers. Or change it, or undo it
#[derive(clap::Args)]
#[command(after_help = SETUP)]
pub struct Setup {
    /// The image of etcd to run. A new pair needs one
    #[arg(long)]
    image: Option<String>,
    /// Take in the file that `setup` or `replace` wrote on the other node, and delete it
    #[arg(long, value_name = "FILE", conflicts_with_all = ["image", "certificates", "client_compacts", "set", "witness"])]
    join: Option<PathBuf>,
    /// Take ca.crt, and NODE.crt and NODE.key for each node, from this folder, in place of making a CA
    #[arg(long, value_name = "DIR")]
    certificates: Option<PathBuf>,
    /// Leave compaction to the client, as Kubernetes' API server wants
    #[arg(long)]
    client_compacts: bool,
    /// Another parameter of the resource, or its default if VALUE is empty. May be repeated
    #[arg(long, value_name = "NAME=VALUE")]
    set: Vec<String>,
    /// Give the pair a witness, as `witness set` does: s3://BUCKET/PREFIX or file:///FOLDER
    #[arg(long, value_name = "PLACE", value_parser = super::options::PlaceArgument)]
    witness: Option<crate::config::witness::Place>,
    /// The file with the credentials of an S3 witness
    #[arg(long, value_name = "FILE", requires = "witness")]
    credentials: Option<PathBuf>,
    /// Rebuild a lost site from its rclone remote, with its data, CA, settings and parameters
    #[arg(long, value_name = "REMOTE:PATH", value_parser = super::options::RemoteArgument, requires = "recovery_key")]
    #[arg(conflicts_with_all = ["join", "undo", "client_compacts"])]
    from: Option<crate::config::backup::Remote>,
    /// With --from, the file that `backup keygen` made
    #[arg(long, value_name = "FILE", requires = "from")]
    recovery_key: Option<PathBuf>,
    /// Stop etcd, and remove the resource, the keys and the timers from both nodes
    #[arg(long, conflicts_with_all = ["image", "join", "certificates", "client_compacts", "set", "witness"])]
    undo: bool,
    /// With --undo, delete etcd's data too, and the copies of it that were set aside
    #[arg(long, requires = "undo")]
    delete_data: bool,
    /// With --undo, delete the backups on the nodes too. Those at a remote stay
    #[arg(long, requires = "undo")]
    delete_backups: bool,
    #[command(flatten)]
    reach: Reach,
    #[command(flatten)]
    change: Change,
}

impl Setup {
    pub fn run(self) -> Outcome {
        let Setup { image, certificates, client_compacts, set, witness, credentials, .. } = self;
        let wishes = Wishes {
            image,
            certificates,
            client_compacts,
            set,
            witness,
            credentials,
            from: self.from.zip(self.recovery_key),
        };
        let Setup { join, undo, delete_data, delete_backups, reach, change, .. } = self;
        match undo {
            true => change.run(Undo::new(delete_data, delete_backups), reach),
            false => change.run(ops::setup::Setup::new(wishes, join), reach),
        }
    }
}

const INIT: &str = "\
Run it once, on one node, after creating the resource. The other node then joins by itself.

Examples:
  podman-etcd init --dry-run
  podman-etcd init --yes";

/// Make the first, empty cluster on a pair without OpenShift
#[derive(clap::Args)]
#[command(after_help = INIT)]
pub struct Init {
    #[command(flatten)]
    reach: Reach,
    #[command(flatten)]
    change: Change,
}

impl Init {
    pub fn run(self) -> Outcome {
        self.change.run(ops::init::Init::default(), self.reach)
    }
}

/// Install this program as the agent ocf:tnf:podman-etcd, with its timers
#[derive(clap::Args)]
pub struct Install {
    /// Also answer as ocf:heartbeat:podman-etcd, and set aside the agent that has that name
    #[arg(long)]
    heartbeat: bool,
    #[command(flatten)]
    tree: Tree,
}

/// Undo install, and give the heartbeat name back
#[derive(clap::Args)]
pub struct Uninstall {
    /// Give the heartbeat name back, and keep ocf:tnf:podman-etcd
    #[arg(long)]
    heartbeat_only: bool,
    #[command(flatten)]
    tree: Tree,
}

#[derive(clap::Args)]
struct Tree {
    /// The root folder of the system to change
    #[arg(long, value_name = "DIR", default_value = "/")]
    root: PathBuf,
    /// Check and show what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    layout: super::options::Layout,
}

impl Install {
    pub fn run(self) -> Outcome {
        let Tree { root, dry_run, layout } = self.tree;
        Change::plain(dry_run, layout).run(Installation::<true>::new(root, self.heartbeat), Reach::default())
    }
}

impl Uninstall {
    pub fn run(self) -> Outcome {
        let Tree { root, dry_run, layout } = self.tree;
        Change::plain(dry_run, layout).run(Installation::<false>::new(root, self.heartbeat_only), Reach::default())
    }
}
