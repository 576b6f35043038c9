//! `witness`, and the options of `witness set` and `witness remove`.

use std::fmt;
use std::path::PathBuf;

use rules::health::WitnessState;
use serde::Serialize;

use super::change::{Change, Reach};
use super::options::{Layout, PlaceArgument, Target};
use super::output::show;
use crate::config::witness::Place;
use crate::deadline::Deadline;
use crate::error::Outcome;
use crate::format::table;
use crate::log::one_line;
use crate::ops;
use crate::pair::instance::{Instance, PATIENCE};
use crate::pair::look;
use crate::pair::witness::WitnessView;

const EXAMPLES: &str = "\
A witness is a third place that remembers which node is current. With it a node goes on beside a dead
fence device, and boots alone. Without a subcommand, this shows whether it is armed, suspended or none.

Examples:
  podman-etcd witness set s3://bucket/site-12 --credentials /root/s3.env
  podman-etcd witness set file:///mnt/nas/site-12
  podman-etcd witness --format json
  podman-etcd witness remove";

/// Show, set or remove the witness, with which a site comes back by itself
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, args_conflicts_with_subcommands = true)]
pub struct Witness {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    layout: Layout,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Subcommand)]
enum Command {
    Set(Set),
    Remove(Remove),
}

const SET: &str = "\
Each node has a part to do. This one reaches the other over ssh, or else names the command to run there.
Run it again to change the credentials, or to mend a witness that was lost.

Examples:
  podman-etcd witness set s3://bucket/site-12 --credentials /root/s3.env --dry-run
  podman-etcd witness set file:///mnt/nas/site-12";

/// Give the pair a witness, and turn booting alone on
#[derive(clap::Args)]
#[command(after_help = SET)]
struct Set {
    /// s3://BUCKET/PREFIX, or file:///FOLDER on a share that both nodes mount
    #[arg(value_parser = PlaceArgument)]
    place: Place,
    /// For S3, a file with lines of AWS_ACCESS_KEY_ID=, AWS_SECRET_ACCESS_KEY= and AWS_ENDPOINT_URL=
    #[arg(long, value_name = "FILE")]
    credentials: Option<PathBuf>,
    #[command(flatten)]
    reach: Reach,
    #[command(flatten)]
    change: Change,
}

/// Take the witness away, and turn booting alone off unless `tune` has set it
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  podman-etcd witness remove --dry-run")]
struct Remove {
    #[command(flatten)]
    reach: Reach,
    #[command(flatten)]
    change: Change,
}

#[derive(Serialize)]
struct Shown {
    version: u32,
    #[serde(flatten)]
    witness: WitnessView,
}

impl Witness {
    pub fn run(self) -> Outcome {
        match self.command {
            Some(Command::Set(it)) => it.change.run(ops::witness::Set::new(it.place, it.credentials), it.reach),
            Some(Command::Remove(it)) => it.change.run(ops::witness::Remove, it.reach),
            None => {
                let instance = Instance::find(&self.target, Deadline::after(PATIENCE))?;
                let (facts, _) = look::facts(&instance, Deadline::after(2 * PATIENCE));
                show(self.layout.format, &Shown { version: 1, witness: WitnessView::of(&instance, &facts) });
                Ok(0)
            }
        }
    }
}

impl fmt::Display for Shown {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let WitnessView { state, place, last_record, problem, .. } = &self.witness;
        let state = match state {
            WitnessState::None => "none",
            WitnessState::Suspended => "suspended: the pair works as without a witness, and no node boots alone",
            WitnessState::Armed => "armed",
        };
        let rows = [
            ("State", Some(state.into())),
            ("Place", place.as_ref().map(ToString::to_string)),
            ("Last record", last_record.as_ref().map(|it| format!("{}: {}", it.number, it.text))),
            ("Problem", problem.clone()),
        ];
        f.write_str(&table(rows.into_iter().filter_map(|(label, text)| Some([label.into(), one_line(&text?)]))))
    }
}
