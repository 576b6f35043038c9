//! `backup list`.

use std::fmt;

use crate::cli::options::{Layout, RemoteArgument, Target};
use crate::cli::output::show;
use crate::config::backup::Remote;
use crate::error::Outcome;
use crate::format::{age, local_time, or_dash, size, table};
use crate::log::one_line;
use crate::ops::backup::term;
use crate::pair::backups::{self, Entry, Listing};
use crate::pair::spans::SpanView;

const EXAMPLES: &str = "\
Examples:
  podman-etcd backup list
  podman-etcd backup list --from s3:bucket/site-12
  podman-etcd backup list --format json | jq -r '.backups[0].path'";

/// List the backups, the spans of the archive and the set-aside copies, on this node or at a remote
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct List {
    /// List this rclone remote instead
    #[arg(long, value_name = "REMOTE:PATH", value_parser = RemoteArgument)]
    from: Option<Remote>,
    #[command(flatten)]
    layout: Layout,
    #[command(flatten)]
    target: Target,
}

impl List {
    pub fn run(self) -> Outcome {
        show(self.layout.format, &backups::list(&self.target, self.from.as_ref())?);
        Ok(0)
    }
}

impl Entry {
    /// The columns that backups and set-aside copies share.
    fn basics(&self) -> [String; 4] {
        [local_time(self.taken), age(self.taken), or_dash(self.size_bytes.map(size)), or_dash(self.revision)]
    }

    fn backup_row(&self) -> [String; 10] {
        let yes = |is: bool| if is { "yes" } else { "no" }.to_owned();
        let kept = term(self.scheduled, self.keep_until);
        let taker = self.scheduled.map(|scheduled| if scheduled { "the timer" } else { "by hand" });
        let ([taken, age, size, revision], reason) = (self.basics(), or_dash(self.reason.as_deref().or(taker)));
        [
            taken,
            age,
            size,
            revision,
            or_dash(self.keys),
            yes(self.proven),
            yes(self.off_site),
            kept,
            reason,
            self.path.clone(),
        ]
    }

    fn copy_row(&self) -> [String; 5] {
        let [taken, age, size, revision] = self.basics();
        [taken, age, size, revision, self.path.clone()]
    }
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.backups.is_empty() {
            f.write_str("There is no backup.\n")?;
        } else {
            let heads = ["TAKEN", "AGE", "SIZE", "REVISION", "KEYS", "PROVEN", "OFF-SITE", "KEPT", "REASON", "BACKUP"];
            f.write_str(&table(
                [heads.map(String::from)].into_iter().chain(self.backups.iter().map(Entry::backup_row)),
            ))?;
        }
        if !self.spans.is_empty() {
            let heads = ["RESTORABLE FROM", "TO", "REVISIONS", "ENDS"].map(String::from);
            let row = |it: &SpanView| {
                [
                    local_time(it.from),
                    local_time(it.to),
                    format!("{} to {}", it.first_revision, it.last_revision),
                    it.why.clone(),
                ]
            };
            write!(f, "\n{}", table([heads].into_iter().chain(self.spans.iter().map(row))))?;
        }
        if !self.set_aside.is_empty() {
            let heads = ["TAKEN", "AGE", "SIZE", "REVISION", "SET ASIDE"].map(String::from);
            write!(f, "\n{}", table([heads].into_iter().chain(self.set_aside.iter().map(Entry::copy_row))))?;
        }
        self.warnings.iter().try_for_each(|warning| write!(f, "\nwarning: {}", one_line(warning)))
    }
}
