//! The snapshot that is to be restored: chosen, fetched, unpacked and checked once, however often the plan is made.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rules::ops::Refusal;
use rules::state::advice::{Advice, word};

use super::choice::Choice;
use crate::engine::agent::Agent;
use crate::engine::backup::source::Source;
use crate::engine::backup::{self, WorkDir};
use crate::engine::failure::Failure;
use crate::error::Error;
use crate::ops::Run;
use crate::ops::members::cured;
use crate::sys::etcd::database::Database;

pub struct Snapshot {
    pub choice: Choice,
    pub source: Source,
    pub database: Database,
    /// The file as it was when it was checked.
    checked: Option<Stamp>,
    _folder: WorkDir,
}

/// A file's inode, size and time of change.
type Stamp = (u64, u64, i64, i64);

fn stamp(path: &Path) -> Option<Stamp> {
    path.metadata().ok().map(|it| (it.ino(), it.len(), it.mtime(), it.mtime_nsec()))
}

impl Snapshot {
    pub fn read(run: &mut Run, choice: Choice, is_latest: bool) -> Result<Snapshot, Error> {
        let agent = run.agent()?;
        let refusal = |failure| refusal(&agent, is_latest.then_some(&choice.name), failure);
        let folder = WorkDir::for_reading(&agent)?;
        let source = Source::find(&agent, &folder, &choice.name, run).map_err(refusal)?;
        let (checked, database) = (stamp(&source.path), source.check(run).map_err(refusal)?);
        Ok(Snapshot { choice, source, database, checked, _folder: folder })
    }

    pub fn is_as_checked(&self) -> bool {
        stamp(&self.source.path) == self.checked
    }
}

/// For what goes wrong before anything has been stopped. `latest` is the backup that `--latest` chose.
pub fn refusal(agent: &Agent, latest: Option<&PathBuf>, failure: Failure) -> Error {
    let next = latest.filter(|_| backup::is_damage(&failure)).map(|name| {
        Advice::run(format!("podman-etcd backup verify {}", word(name.display())))
            .after("This marks it as damaged, so that --latest takes an older one:")
    });
    let error = cured(agent, failure);
    Error::Refused(Refusal { why: error.to_string(), next: error.advice().cloned().or(next) })
}
