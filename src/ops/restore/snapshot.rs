//! The snapshot that is to be restored: chosen, fetched, checked and replayed once, however often the plan is made.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rules::ops::archive::Moment;
use rules::ops::{Lines, Refusal};
use rules::state::advice::{Advice, word};

use super::choice::{Choice, Shelf};
use super::moment::{self, Way};
use crate::config::backup::Remote;
use crate::config::time::TypedTime;
use crate::engine::agent::Agent;
use crate::engine::backup::source::{self, Source};
use crate::engine::backup::{self, WorkDir};
use crate::engine::failure::Failure;
use crate::error::Error;
use crate::ops::Run;
use crate::ops::members::cured;
use crate::pair::operations::command_line;
use crate::sys::etcd::database::Database;

/// What the operator asks for. A file and `Latest` together mean that backup and all that follows it.
#[derive(Clone, Default)]
pub struct Wanted {
    pub file: Option<PathBuf>,
    pub from: Option<Remote>,
    pub moment: Option<Moment>,
    pub typed: Option<TypedTime>,
    /// The options that say which keys are meant.
    pub scope: Vec<String>,
}

pub struct Snapshot {
    pub choice: Choice,
    pub source: Source,
    pub database: Database,
    /// `None` if it is a backup or a file as it is.
    pub moment: Option<Moment>,
    /// What the plan says of the replay.
    pub lines: Lines,
    /// The file as it was when it was checked.
    checked: Option<Stamp>,
    _folder: WorkDir,
}

/// A file's inode, size and time of change.
type Stamp = (u64, u64, i64, i64);

fn stamp(path: &Path) -> Option<Stamp> {
    path.metadata().ok().map(|it| (it.ino(), it.len(), it.mtime(), it.mtime_nsec()))
}

/// A snapshot's name as it goes on record.
pub fn recorded(name: &Path) -> String {
    if source::remote_in(name).is_some() || !name.exists() {
        name.display().to_string()
    } else {
        crate::ops::absolute(name)
    }
}

impl Wanted {
    pub fn arguments(&self) -> Vec<String> {
        let what = match (self.moment, &self.typed) {
            (_, Some(typed)) => format!("--to={}", typed.text),
            (Some(Moment::Revision(revision)), _) => format!("--revision={revision}"),
            _ => self.file.as_deref().map_or("--latest".into(), recorded),
        };
        let from = self.from.iter().map(|remote| format!("--from={remote}"));
        [what].into_iter().chain(from).chain(self.scope.clone()).collect()
    }

    /// A way out that asks for no more keys than this command did.
    fn up_to(&self, revision: u64) -> Advice {
        let shorter = Wanted { moment: Some(Moment::Revision(revision)), typed: None, ..self.clone() };
        Advice::run(command_line(&[vec!["restore".into()], shorter.arguments()].concat()))
            .after("The other node may have the piece. Or else, go as far as this archive does:")
    }

    fn shelf(&self, run: &mut Run) -> Result<Shelf, Error> {
        let asked = self.from.clone().or_else(|| Some(source::remote_in(self.file.as_ref()?)?.split().0));
        Shelf::read(&*run.known()?, &run.agent()?, asked, self.from.is_some())
    }

    /// The file that is named, or else the latest backup.
    fn name_in(&self, shelf: &Shelf, run: &mut Run) -> Result<PathBuf, Error> {
        Ok(match &self.file {
            Some(file) => backup::locate(&backup::settings(&run.agent()?)?, file),
            None => shelf.latest(run)?.path.clone(),
        })
    }

    pub fn name(&self, run: &mut Run) -> Result<PathBuf, Error> {
        let shelf = self.shelf(run)?;
        self.name_in(&shelf, run)
    }

    fn choose(&self, run: &mut Run, work_dir: &WorkDir) -> Result<(Choice, Option<Way>), Error> {
        let (agent, shelf) = (run.agent()?, self.shelf(run)?);
        let (name, way) = match self.moment {
            None => (self.name_in(&shelf, run)?, None),
            Some(Moment::Latest) => {
                let archive = shelf.archive(Some((&agent.node.name, &backup::settings(&agent)?)), agent.deadline)?;
                match self.file.as_ref().map(|_| self.name_in(&shelf, run)).transpose()? {
                    Some(name) => (name.clone(), Way::after(archive, &name)),
                    None => shelf.newest_data(archive, run).map(|(backup, way)| (backup.path, way))?,
                }
            }
            Some(moment) => {
                let way = Way::to(moment::up_to_now(&agent, &shelf, work_dir)?, moment, &agent, &shelf)?;
                (way.backup().path.clone(), Some(way))
            }
        };
        let mut choice = shelf.choose(name);
        choice.highest = choice.highest.max(way.as_ref().map_or(0, Way::highest));
        Ok((choice, way))
    }
}

impl Snapshot {
    pub fn read(run: &mut Run, wanted: &Wanted) -> Result<Snapshot, Error> {
        let agent = run.agent()?;
        let mut folder = WorkDir::for_reading(&agent)?;
        let (choice, way) = wanted.choose(run, &folder)?;
        let refusal = |failure| match failure {
            Failure::ArchiveEnds { revision, .. } => {
                Refusal { why: failure.to_string(), next: Some(wanted.up_to(revision)) }.into()
            }
            _ => refusal(&agent, wanted.file.is_none().then_some(&choice.name), failure),
        };
        let mut source = Source::find(&agent, &folder, &choice.name, run).map_err(refusal)?;
        let (mut checked, mut database) = (stamp(&source.path), source.check(run).map_err(refusal)?);
        let (replayed, mut entries) = (way.as_ref().filter(|way| way.has_entries()), 0);
        if let Some(way) = replayed {
            folder.spare_etcd();
            (source, entries) = way.replay(&agent, &folder, source, run).map_err(refusal)?;
            (checked, database) = (stamp(&source.path), Database::read(&source.path).map_err(Failure::from)?);
        }
        let moment = wanted.moment.filter(|it| *it != Moment::Latest || replayed.is_some());
        let lines = way.map(|way| way.lines(Some(entries), wanted.typed.as_ref())).unwrap_or_default();
        Ok(Snapshot { choice, source, database, moment, lines, checked, _folder: folder })
    }

    pub fn is_as_checked(&self) -> bool {
        stamp(&self.source.path) == self.checked
    }
}

/// For what goes wrong before anything has been stopped. `chosen` is the backup that the command has chosen itself.
pub fn refusal(agent: &Agent, chosen: Option<&PathBuf>, failure: Failure) -> Error {
    let next = chosen.filter(|_| backup::is_damage(&failure)).map(|name| {
        Advice::run(format!("podman-etcd backup verify {}", word(name.display())))
            .after("This marks it as damaged, so that an older one is taken:")
    });
    let error = cured(agent, failure);
    Error::Refused(Refusal { why: error.to_string(), next: error.advice().cloned().or(next) })
}
