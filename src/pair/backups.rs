//! What `backup list` shows. The JSON keys are a promise to scripts: add, but do not rename.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use serde::Serialize;

use super::spans::{self, SpanView};
use crate::config::backup::Remote;
use crate::deadline::{Deadline, secs};
use crate::engine::archive::{self, Archive};
use crate::engine::backup::{self, off_site};
use crate::error::Error;
use crate::pair::instance::{Instance, PATIENCE, Target};
use crate::sys::etcd::database::Database;
use crate::sys::store::archive::{self as stored, Note, Progress};
use crate::sys::store::aside;
use crate::sys::store::backups::{Backup, Catalog};

/// How long the remotes get to confirm what the descriptions say of them.
const CONFIRMING: Duration = secs(10);

#[derive(Serialize)]
pub struct Listing {
    version: u32,
    /// The newest first, as are the copies.
    pub backups: Vec<Entry>,
    pub set_aside: Vec<Entry>,
    pub spans: Vec<SpanView>,
    pub warnings: Vec<String>,
}

#[derive(Default, Serialize)]
pub struct Entry {
    /// What `restore` and `backup verify` take.
    pub path: String,
    pub taken: Timestamp,
    age_seconds: i64,
    pub size_bytes: Option<u64>,
    pub revision: Option<u64>,
    pub keys: Option<u64>,
    pub proven: bool,
    pub off_site: bool,
    remotes: Vec<Remote>,
    node: Option<String>,
    cluster: Option<String>,
    etcd_version: Option<String>,
    sha256: Option<String>,
    pub scheduled: Option<bool>,
    pub reason: Option<String>,
    pub keep_until: Option<Timestamp>,
    ancestors: Option<Vec<String>>,
}

/// This node's backups and set-aside copies, or else those at the remote.
pub fn list(target: &Target, from: Option<&Remote>) -> Result<Listing, Error> {
    if let Some(remote) = from {
        let mut catalog = off_site::catalog(remote, Deadline::after(secs(120)))?;
        catalog.backups.retain(|backup| backup.found_bytes.is_some());
        let resources = BTreeSet::from_iter(catalog.backups.iter().map(|it| &it.about.resource));
        let pieces = resources.into_iter().map(|it| archive::list_remote(remote, it, Deadline::after(secs(120))));
        let archive = Archive::of(catalog.backups.clone(), pieces.collect::<Result<Vec<_>, _>>()?.concat(), None);
        return Ok(Listing::of(catalog, Vec::new(), &archive));
    }
    let deadline = Deadline::after(PATIENCE);
    let agent = Instance::find(target, deadline)?.agent(deadline);
    let settings = backup::settings(&agent)?;
    let (mut catalog, folder) =
        (backup::catalog(&settings, Catalog::PATIENCE)?, archive::folder(&settings, &agent.resource));
    let own = catalog.backups.iter().filter(|it| it.about.resource == agent.resource).cloned();
    let archive = Archive::of(own, stored::list(&folder)?, Progress::load(&folder, &agent.node.name).as_ref());
    let doubts = confirm(&mut catalog.backups);
    let mut listing = Listing::of(catalog, aside::databases(&agent.params), &archive);
    listing.warnings.extend(doubts);
    Ok(listing)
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
    fn of(catalog: Catalog, set_aside: Vec<(SystemTime, PathBuf)>, archive: &Archive) -> Listing {
        Listing {
            version: 1,
            spans: spans::list(archive),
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
}
