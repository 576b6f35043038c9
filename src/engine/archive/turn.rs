//! One turn of the archive on this node: old pieces go, and the new entries become a piece.

use std::fs::File;
use std::path::PathBuf;

use jiff::Timestamp;
use rules::ops::archive::upkeep::{Disk, expired, is_needed, may_ask};

use super::cut::{self, Target};
use super::{Archive, proof};
use crate::config::backup::Settings;
use crate::deadline::secs;
use crate::engine::act::data;
use crate::engine::agent::Agent;
use crate::engine::backup::{WorkDir, take};
use crate::engine::failure::Failure;
use crate::format::second;
use crate::sys::host::{self, program};
use crate::sys::store::archive::{Note, Progress, Stored};
use crate::{files, log};

/// It takes the backup, so that the turns go on meanwhile.
const BACKUP_SERVICE: &str = "podman-etcd-backup.service";

/// The most names that a turn notes. After a longer outage, the remote is asked what it lacks.
const MOST_UNSENT: usize = 100;

/// This node's own archive, which nothing else writes to while this value lives.
pub struct Turn<'a> {
    pub(super) agent: &'a Agent,
    pub(super) settings: &'a Settings,
    pub(super) folder: PathBuf,
    pub(super) archive: Archive,
    pub(super) progress: Progress,
    _lock: File,
}

pub enum Outcome {
    Archived(Stored),
    NothingNew,
    /// The log continues no span.
    Gap,
}

impl<'a> Turn<'a> {
    pub fn begin(agent: &'a Agent, settings: &'a Settings) -> Result<Turn<'a>, Failure> {
        let (_lock, folder) = (agent.store.lock_archive(agent.deadline)?, super::folder(settings, &agent.resource));
        let (mut archive, mut progress) = Archive::own(agent, settings)?;
        crate::engine::backup::must_have_disk(agent, settings)?;
        files::make_private_folder(&folder)?;
        let newest = archive.pieces.iter().rfind(|it| !it.is_damaged).cloned();
        let last_turn = progress.mark.map_or(0, |mark| mark.at);
        // The last turn was killed before it had noted its piece as unsent.
        if let Some(off_site) =
            progress.off_site.as_mut().filter(|_| newest.iter().any(|it| it.about.last.at > last_turn))
        {
            off_site.compared = None;
        }
        // The log still has what the last turn wrote, so a piece that did not reach the disk whole is cut again.
        if !proof::scrub(newest.iter().filter(|it| it.about.last.at >= last_turn))?.is_empty() {
            archive = Archive::own(agent, settings)?.0;
        }
        Ok(Turn { agent, settings, folder, archive, progress, _lock })
    }

    pub fn cut(&mut self) -> Result<Outcome, Failure> {
        let database = data::stored_bytes(self.agent);
        let room = take::room(self.agent, self.settings, &self.folder, database);
        self.prune(room.needed.saturating_add(database))?;
        let target = Target { folder: &self.folder, reserve: room.reserve };
        let Some(cut) = cut::cut(self.agent, &self.archive, self.progress.position, target)? else {
            return Ok(Outcome::Gap);
        };
        let (progress, stored) = (&mut self.progress, cut.stored.clone());
        (progress.history, progress.mark) = (cut.about.history.clone(), Some(cut.about.last));
        progress.position = Some(cut.position);
        progress.off_site.iter_mut().for_each(|it| it.unsent.extend(stored.iter().map(Stored::name)));
        self.archive = std::mem::take(&mut self.archive).with(cut);
        self.save()?;
        Ok(stored.map_or(Outcome::NothingNew, Outcome::Archived))
    }

    /// Has a backup begin a new span, unless one was asked for too lately. Says whether it has asked.
    pub fn ask_for_backup(&mut self) -> Result<bool, Failure> {
        let now = Timestamp::now().as_second();
        if !may_ask(&mut self.progress.asked, now) {
            return Ok(false);
        }
        self.progress.asked.push(now);
        self.save()?;
        let deadline = self.agent.deadline.within(secs(10));
        program::run("systemctl", ["start", "--no-block", BACKUP_SERVICE], deadline)?.checked()?;
        Ok(true)
    }

    pub(super) fn save(&mut self) -> Result<(), Failure> {
        if let Some(off_site) = self.progress.off_site.as_mut().filter(|it| it.unsent.len() > MOST_UNSENT) {
            (off_site.unsent, off_site.compared) = (Vec::new(), None);
        }
        Ok(self.progress.save(&self.folder, &self.agent.node.name)?)
    }

    fn prune(&mut self, wanted: u64) -> Result<(), Failure> {
        let (size, free) = (host::disk_bytes(&self.folder), host::free_bytes(&self.folder));
        // The room that a backup or a restore takes comes back by itself, and they may be reading the pieces.
        let free = free.filter(|_| !WorkDir::is_any_open(self.agent));
        let disk = Disk { size: size.unwrap_or(u64::MAX), free: free.unwrap_or(wanted), wanted };
        let sized = Vec::from_iter(self.archive.pieces.iter().map(|it| (&it.about, it.bytes)));
        let gone = expired(&sized, &self.archive.bases, &self.progress.history, &disk);
        if gone.is_empty() {
            return Ok(());
        }
        // A backup whose description cannot be read for a moment must not take its pieces with it.
        let catalog = crate::engine::backup::catalog(self.settings, secs(10))?;
        if !catalog.unread.is_empty() && disk.free >= wanted {
            return Ok(());
        }
        let early = gone.iter().map(|at| sized[*at].0).rfind(|piece| is_needed(piece, &self.archive.bases));
        if let Some(newest) = early {
            log::warn(format_args!("deleting the archive up to {} before its time, for room", second(newest.last.at)));
        }
        gone.iter().try_for_each(|at| files::remove(&self.archive.pieces[*at].path()).map(drop))?;
        self.archive = Archive::own(self.agent, self.settings)?.0;
        Ok(())
    }
}
