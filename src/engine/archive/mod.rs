//! The archive of etcd's log: cut into pieces, sent off-site, and replayed onto a backup. No action uses it.

pub mod cut;
pub mod proof;
pub mod replay;
pub mod send;
pub mod site;
mod trail;
pub mod turn;

use std::path::PathBuf;

use jiff::Timestamp;
use rules::ops::archive::upkeep::keeps_log;
use rules::ops::archive::{self, Base, Ending, History, Piece, Span};

use super::agent::Agent;
use super::backup;
use super::failure::Failure;
use crate::config::backup::{Remote, Settings};
use crate::deadline::Deadline;
use crate::sys::rclone;
use crate::sys::store::archive::{self as stored, Note, Place, Progress, Stored};
use crate::sys::store::backups::Backup;

/// Backups and pieces, wherever they are, and the spans that they make.
#[derive(Clone, Default)]
pub struct Archive {
    /// Those from which a replay can begin, in the order of `bases`.
    pub backups: Vec<Backup>,
    pub bases: Vec<Base>,
    pub pieces: Vec<Stored>,
    /// The sound pieces, and the stretches in which nothing was written.
    sound: Vec<Piece>,
    pub spans: Vec<Span>,
}

pub fn folder(settings: &Settings, resource: &str) -> PathBuf {
    settings.folder.join(stored::subfolder(resource))
}

pub fn base(backup: &Backup) -> Option<Base> {
    let about = &backup.about;
    let history = History { cluster: about.cluster.clone(), etcd_version: about.etcd_version.clone() };
    let keeps_log = keeps_log(about.label.term(), Timestamp::now().duration_since(about.taken).as_secs());
    Some(Base { history, mark: about.mark?, keeps_log }).filter(|_| backup.is_proven())
}

/// The pieces of a resource at a remote that has backups.
pub fn list_remote(remote: &Remote, resource: &str, deadline: Deadline) -> Result<Vec<Stored>, Failure> {
    let folder = remote.folder(&stored::subfolder(resource));
    let (mut pieces, place) = (Vec::new(), Place::Remote(folder.clone()));
    rclone::list_each(&folder, deadline, |name, bytes| pieces.extend(Stored::named(name, bytes, &place)))?;
    Ok(pieces)
}

impl Archive {
    /// Of two copies of a backup, the later in the list is used.
    pub fn of(backups: impl IntoIterator<Item = Backup>, pieces: Vec<Stored>, progress: Option<&Progress>) -> Archive {
        let (bases, backups) = backups.into_iter().filter_map(|it| Some((base(&it)?, it))).unzip();
        let sound = pieces.iter().filter(|it| !it.is_damaged).map(|it| it.about.clone());
        let sound = sound.chain(progress.and_then(Progress::standstill)).collect();
        Archive { backups, bases, pieces, sound, spans: Vec::new() }.with_spans()
    }

    /// What this node has written itself.
    pub fn own(agent: &Agent, settings: &Settings) -> Result<(Archive, Progress), Failure> {
        let (backups, folder) = (backup::own(agent, settings)?, folder(settings, &agent.resource));
        let mut pieces = stored::list(&folder)?;
        pieces.retain(|it| it.node == agent.node.name);
        let progress = Progress::load(&folder, &agent.node.name).unwrap_or_default();
        Ok((Archive::of(backups, pieces, Some(&progress)), progress))
    }

    /// With what etcd has applied since the last turn.
    pub fn with(mut self, cut: cut::Cut) -> Archive {
        self.sound.push(cut.about);
        self.pieces.extend(cut.stored);
        self.with_spans()
    }

    fn with_spans(self) -> Archive {
        Archive { spans: archive::spans(&self.bases, &self.sound), ..self }
    }

    /// Why the span in this place goes no further, and the damaged piece if that is why.
    pub fn ending(&self, at: usize) -> (Ending, Option<&Stored>) {
        let (span, damaged) = (&self.spans[at], || self.pieces.iter().filter(|it| it.is_damaged));
        let abouts = Vec::from_iter(damaged().map(|it| it.about.clone()));
        (archive::ending(span, &self.spans[at + 1..], &self.sound, &abouts), damaged().find(|it| span.lacks(&it.about)))
    }
}
