//! Has the image's own etcd replay archived entries onto a copy of a backup, in a work dir.

use std::fs::{self, File};
use std::io::{self, BufReader, Write};
use std::path::{Path, PathBuf};
use std::thread;

use openssl::hash::{Hasher, MessageDigest};
use prost::bytes::Bytes;
use rules::ops::archive::search::{Probe, Search};

use super::Archive;
use super::trail::{Cursor, Trail};
use crate::deadline::{Deadline, millis, secs};
use crate::engine::act::container;
use crate::engine::agent::Agent;
use crate::engine::backup::source::Source;
use crate::engine::backup::{self, Meter, WORK_DIR, WorkDir};
use crate::engine::failure::Failure;
use crate::files::{self, failed_to};
use crate::sys::etcd::database::Database;
use crate::sys::etcd::request::{self, Kind};
use crate::sys::etcd::setup::Setup;
use crate::sys::etcd::wal::{Blank, Entry};
use crate::sys::etcd::{replayer, snapshot};
use crate::sys::podman::{self, image::Image};
use crate::threads::joined;

/// etcd loads its whole log into memory, so one round has at most this many bytes of entries.
const ROUND_BYTES: usize = 128 << 20;
/// What etcd needs for an entry beside its data.
const ENTRY_BYTES: usize = 128;
/// Each round's log repeats the earlier indexes, until a fresh restore sets them back.
const MOST_REPEATED: u64 = 1_000_000;
const CONFIG: &str = "replay.json";

pub struct Replay<'a> {
    agent: &'a Agent,
    work_dir: &'a WorkDir,
    setup: Setup,
    /// The words between the image and etcd's arguments.
    program: Vec<String>,
    trail: Trail<'a>,
    blank: Blank,
    first_index: u64,
    cursor: Cursor,
    pub database: Database,
    /// Whether a compaction waits for the next round, so that each round's changes can be read after it.
    pub defers_compaction: bool,
    deferred: Option<Bytes>,
}

impl<'a> Replay<'a> {
    /// `source` is the file of the archive's backup in the place `base`, and has been checked.
    pub fn begin(
        agent: &'a Agent,
        work_dir: &'a WorkDir,
        (archive, base): (&'a Archive, usize),
        source: &Source,
        meter: &mut dyn Meter,
    ) -> Result<Replay<'a>, Failure> {
        let (setup, base) = (agent.container_setup()?, &archive.bases[base]);
        let config = replayer::config(&setup, &Path::new(WORK_DIR).join(backup::DATA));
        files::write(&work_dir.folder.join(CONFIG), config.as_bytes(), 0o600)?;
        let database = backup::restore_for_replay(agent, work_dir, &source.path, meter)?;
        Ok(Replay {
            program: container::program(agent, Image::inspect(&setup.image, agent.deadline)?.as_ref()),
            trail: Trail::new(archive, base, work_dir, agent.deadline),
            blank: Blank::read(&work_dir.folder.join(backup::DATA))?,
            first_index: base.mark.index,
            cursor: Cursor::at(base),
            defers_compaction: false,
            deferred: None,
            agent,
            work_dir,
            setup,
            database,
        })
    }

    /// The index in the archive up to which the entries have been applied.
    pub fn index(&self) -> u64 {
        self.cursor.index
    }

    pub fn entries(&self) -> u64 {
        self.cursor.index - self.first_index
    }

    pub fn file(&self) -> PathBuf {
        snapshot::database(&self.work_dir.folder.join(backup::DATA))
    }

    pub fn up_to(&mut self, last: u64, meter: &mut dyn Meter) -> Result<(), Failure> {
        while self.cursor.index < last {
            self.round(last, meter)?;
        }
        Ok(())
    }

    /// Goes on to the last entry before the write that follows this revision. The entries up to `last` have it.
    pub fn up_to_revision(&mut self, wanted: u64, last: u64, meter: &mut dyn Meter) -> Result<(), Failure> {
        let (mut writes, mut sure) = (Vec::new(), (self.cursor.index, self.database.revision));
        // Damage that comes after the revision is no obstacle.
        let (last, cut_short) = self.look_ahead(last, |entry, cursor| {
            writes.extend((request::kind(entry) == Kind::Write).then_some(entry.index));
            if cursor.revisions.1 <= wanted {
                sure = (entry.index, cursor.revisions.1);
            }
        })?;
        let first = Search::new(wanted, writes.clone(), last).next(sure.0, sure.1);
        self.up_to(if let Probe::Safe(index) = first { index } else { sure.0 }, meter)?;
        let mut search = Search::new(wanted, writes, last);
        loop {
            match search.next(self.cursor.index, self.database.revision) {
                Probe::Safe(index) => self.up_to(index, meter)?,
                Probe::Trial(index) if self.try_up_to(index, wanted, meter)? => {}
                Probe::Trial(index) => search.passed(index),
                Probe::Found if self.database.revision == wanted => return Ok(()),
                Probe::Found | Probe::Lacking => {
                    let why = format!("the replay does not come to revision {wanted}");
                    return Err(cut_short.unwrap_or(Failure::ArchiveEnds { revision: self.database.revision, why }));
                }
            }
        }
    }

    /// How far the pieces are sound, up to `last`, and why they go no further if they do not.
    pub fn reach(&mut self, last: u64) -> Result<(u64, Option<Failure>), Failure> {
        self.look_ahead(last, |_, _| {})
    }

    fn look_ahead(
        &mut self,
        last: u64,
        mut see: impl FnMut(&Entry, &Cursor),
    ) -> Result<(u64, Option<Failure>), Failure> {
        let mut ahead = self.cursor.clone();
        let followed = self.trail.follow(&mut ahead, last, |entry, cursor| {
            see(entry, cursor);
            Ok(true)
        });
        match followed {
            Err(ends @ Failure::ArchiveEnds { .. }) => Ok((ahead.index, Some(ends))),
            other => other.map(|()| (ahead.index, None)),
        }
    }

    /// Goes back to where it was if this takes it past the revision.
    fn try_up_to(&mut self, index: u64, wanted: u64, meter: &mut dyn Meter) -> Result<bool, Failure> {
        let (before, copy) = ((self.cursor.clone(), self.database.clone()), self.work_dir.folder.join("before.db"));
        self.work_dir.check_room(self.database.size)?;
        fs::copy(self.file(), &copy).map_err(failed_to("write", &copy))?;
        self.up_to(index, meter)?;
        let holds = self.database.revision <= wanted;
        if !holds {
            fs::rename(&copy, self.file()).map_err(failed_to("move", &copy))?;
            (self.cursor, self.database) = before;
        }
        Ok(files::remove(&copy).map(|_| holds)?)
    }

    /// One start of etcd, which applies the entries up to `last`, or as many as one round takes.
    pub fn round(&mut self, last: u64, meter: &mut dyn Meter) -> Result<(), Failure> {
        if self.database.index > MOST_REPEATED {
            let earlier = self.finish()?;
            self.database = backup::restore_for_replay(self.agent, self.work_dir, &earlier, meter)?;
            files::remove(&earlier)?;
        }
        self.work_dir.check_room(ROUND_BYTES as u64)?;
        let (mut script, mut bytes, began) = (self.blank.script(self.database.index)?, 0, self.cursor.index);
        self.deferred.take().map_or(Ok(()), |compaction| script.add(compaction))?;
        self.trail.follow(&mut self.cursor, last, |entry, _| {
            match request::kind(entry) {
                Kind::Membership => {}
                Kind::Compaction if self.defers_compaction => self.deferred = Some(entry.data.clone()),
                Kind::Write | Kind::Compaction | Kind::Other => script.add(entry.data.clone())?,
            }
            bytes += entry.data.len() + ENTRY_BYTES;
            Ok(bytes < ROUND_BYTES)
        })?;
        let (committed, from) = (script.commit()?, self.database.index);
        let (before, total) = (began - self.first_index, last - self.first_index);
        self.apply(committed, &mut |index| {
            meter.measure("replaying the archive", before + index.saturating_sub(from), total)
        })?;
        self.database = Database::read(&self.file())?;
        let (Database { index, revision, .. }, (least, most)) = (&self.database, self.cursor.revisions);
        match *index == committed && (least..=most).contains(revision) {
            true => Ok(()),
            false => Err(Failure::Differs(format!(
                "it gives revision {revision} at index {}, where etcd had {least} to {most}",
                self.cursor.index
            ))),
        }
    }

    /// Runs etcd until its database has this index. etcd handles no SIGTERM before it serves, and so is killed.
    fn apply(&self, committed: u64, show: &mut dyn FnMut(u64) -> Result<(), &'static str>) -> Result<(), Failure> {
        let (agent, tool, file) = (self.agent, &self.work_dir.tool, self.file());
        let volumes = backup::Volumes::new(agent, &[(&self.work_dir.folder, WORK_DIR)])?;
        let limit = format!("--timeout={}", agent.deadline.left().as_secs() + 1);
        let own = ["--user=0".into(), "--log-driver=none".into(), limit, tool.option()];
        let options = [&container::users_options(agent)?[..], &volumes.options, &own].concat();
        let command = [&self.program[..], &[format!("--config-file={WORK_DIR}/{CONFIG}")]].concat();
        let arguments = container::once(agent, &self.setup.read_only(), &options, &command);
        thread::scope(|scope| {
            let etcd = scope.spawn(|| podman::run(arguments.iter().map(String::as_str), agent.deadline));
            let mut applied = 0;
            let watched = loop {
                // A read beside etcd's writing can fail, or be wrong. It is read again once etcd has gone.
                applied = Database::read(&file).map_or(applied, |it| it.index);
                match show(applied).map_err(Failure::CutShort).and_then(|()| self.work_dir.check_room(0)) {
                    Ok(()) if applied != committed && !etcd.is_finished() => thread::sleep(millis(20)),
                    outcome => break outcome,
                }
                // One large flush at the end would keep the real member's waiting.
                let _ = File::open(&file).and_then(|file| file.sync_data());
            };
            let has_ended = etcd.is_finished();
            tool.end_until(Deadline::after(secs(30)), || etcd.is_finished());
            let output = joined(etcd);
            match watched.map(|()| has_ended && applied != committed)? {
                true => {
                    let output = output?;
                    Err(Failure::Replay(container::last_error(&output.stderr).unwrap_or(output.failure().to_string())))
                }
                false => Ok(()),
            }
        })
    }

    /// Makes a snapshot of what has been replayed, with a hash at its end, and gives its path.
    pub fn finish(&mut self) -> Result<PathBuf, Failure> {
        let path = self.work_dir.folder.join("replayed.db");
        let seal = || {
            fs::rename(self.file(), &path)?;
            let mut file = File::options().read(true).append(true).open(&path)?;
            file.set_len(self.database.used_bytes)?;
            let mut hash = Hasher::new(MessageDigest::sha256())?;
            io::copy(&mut BufReader::with_capacity(1 << 20, &file), &mut hash)?;
            file.write_all(&hash.finish()?)
        };
        seal().map_err(failed_to("write", &path))?;
        files::remove_tree(&self.work_dir.folder.join(backup::DATA))?;
        Ok(path)
    }
}
