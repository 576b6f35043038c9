//! `backup list`. The JSON keys are a promise to scripts: add, but do not rename.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use serde::Serialize;

use super::term;
use crate::cli::options::{Layout, RemoteArgument, Target};
use crate::cli::output::show;
use crate::config::backup::Remote;
use crate::deadline::{Deadline, secs};
use crate::engine::backup::{self, off_site};
use crate::error::Outcome;
use crate::format::{age, local_time, or_dash, size, table};
use crate::log::one_line;
use crate::pair::instance::{Instance, PATIENCE};
use crate::sys::etcd::database::Database;
use crate::sys::store::aside;
use crate::sys::store::backups::{Backup, Catalog, Label};

const EXAMPLES: &str = "\
Examples:
  podman-etcd backup list
  podman-etcd backup list --from s3:bucket/site-12
  podman-etcd backup list --format json | jq -r '.backups[0].path'";

/// How long the remotes get to confirm what the descriptions say of them.
const CONFIRMING: Duration = secs(10);

/// List this node's backups and set-aside copies, or a remote's backups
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

#[derive(Serialize)]
struct Listing {
    version: u32,
    /// The newest first, as are the copies.
    backups: Vec<Entry>,
    set_aside: Vec<Entry>,
    warnings: Vec<String>,
}

#[derive(Default, Serialize)]
struct Entry {
    /// What `restore` and `backup verify` take.
    path: String,
    taken: Timestamp,
    age_seconds: i64,
    size_bytes: Option<u64>,
    revision: Option<u64>,
    keys: Option<u64>,
    proven: bool,
    off_site: bool,
    remotes: Vec<Remote>,
    node: Option<String>,
    cluster: Option<String>,
    etcd_version: Option<String>,
    sha256: Option<String>,
    scheduled: Option<bool>,
    reason: Option<String>,
    keep_until: Option<Timestamp>,
    ancestors: Option<Vec<String>>,
}

impl List {
    pub fn run(self) -> Outcome {
        let listing = match &self.from {
            Some(remote) => {
                let mut catalog = off_site::catalog(remote, Deadline::after(secs(120)))?;
                catalog.backups.retain(|backup| backup.found_bytes.is_some());
                Listing::of(catalog, Vec::new())
            }
            None => {
                let deadline = Deadline::after(PATIENCE);
                let agent = Instance::find(&self.target, deadline)?.agent(deadline);
                let mut catalog = backup::catalog(&backup::settings(&agent)?, Catalog::PATIENCE)?;
                let doubts = confirm(&mut catalog.backups);
                let mut listing = Listing::of(catalog, aside::databases(&agent.params));
                listing.warnings.extend(doubts);
                listing
            }
        };
        show(self.layout.format, &listing);
        Ok(0)
    }
}

/// Returns a warning for each remote that could not be asked.
fn confirm(backups: &mut [Backup]) -> Vec<String> {
    let mut remotes = Vec::new();
    for remote in backups.iter().flat_map(|it| &it.about.off_site) {
        if !remotes.contains(remote) {
            remotes.push(remote.clone());
        }
    }
    let deadline = Deadline::after(CONFIRMING);
    let doubt = |remote: &Remote| {
        let error = off_site::confirm(remote, backups, deadline).err()?;
        Some(format!("{remote} cannot be asked, so this shows what was sent there, and not what is there: {error}"))
    };
    remotes.iter().filter_map(doubt).collect()
}

impl Listing {
    fn of(catalog: Catalog, set_aside: Vec<(SystemTime, PathBuf)>) -> Listing {
        Listing {
            version: 1,
            backups: catalog.backups.into_iter().filter_map(Entry::of_backup).collect(),
            set_aside: set_aside.iter().map(|(made, path)| Entry::of_copy(*made, path)).collect(),
            warnings: catalog.unread.iter().map(ToString::to_string).collect(),
        }
    }
}

impl Entry {
    fn at(path: String, taken: Timestamp) -> Entry {
        Entry { path, taken, age_seconds: Timestamp::now().as_second() - taken.as_second(), ..Entry::default() }
    }

    /// `None` if nothing is left of it but its description.
    fn of_backup(backup: Backup) -> Option<Entry> {
        let (path, proven) = match (backup.found_bytes, &backup.about.off_site) {
            (Some(_), _) => (backup.path.display().to_string(), backup.is_proven()),
            (None, remotes) => (remotes.last()?.join(&backup.about.file()), backup.about.proven.is_some()),
        };
        let about = backup.about;
        Some(Entry {
            size_bytes: backup.found_bytes.or(Some(about.size_bytes)),
            revision: Some(about.revision),
            keys: about.keys,
            proven,
            off_site: !about.off_site.is_empty(),
            remotes: about.off_site,
            node: Some(about.node),
            cluster: Some(about.cluster),
            etcd_version: Some(about.etcd_version),
            sha256: Some(about.sha256),
            scheduled: about.label.scheduled,
            reason: about.label.reason,
            keep_until: about.label.keep_until,
            ancestors: about.ancestors,
            ..Entry::at(path, about.taken)
        })
    }

    fn of_copy(made: SystemTime, path: &Path) -> Entry {
        Entry {
            size_bytes: path.metadata().ok().map(|found| found.len()),
            revision: Database::read(path).ok().map(|database| database.revision),
            ..Entry::at(path.display().to_string(), made.try_into().unwrap_or_default())
        }
    }

    /// The columns that backups and set-aside copies share.
    fn basics(&self) -> [String; 4] {
        [local_time(self.taken), age(self.taken), or_dash(self.size_bytes.map(size)), or_dash(self.revision)]
    }

    fn backup_row(&self) -> [String; 10] {
        let yes = |is: bool| if is { "yes" } else { "no" }.to_owned();
        let kept = term(&Label { scheduled: self.scheduled, reason: None, keep_until: self.keep_until });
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
        if !self.set_aside.is_empty() {
            let heads = ["TAKEN", "AGE", "SIZE", "REVISION", "SET ASIDE"].map(String::from);
            write!(f, "\n{}", table([heads].into_iter().chain(self.set_aside.iter().map(Entry::copy_row))))?;
        }
        self.warnings.iter().try_for_each(|warning| write!(f, "\nwarning: {}", one_line(warning)))
    }
}
