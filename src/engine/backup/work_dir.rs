//! A folder for work in progress, held by one command at a time, and the watch over long work in it.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use nix::sys::stat::{Mode, umask};

use crate::config::backup::Settings;
use crate::deadline::{Deadline, millis, secs};
use crate::engine::agent::Agent;
use crate::engine::failure::Failure;
use crate::files::{self, failed_to};
use crate::log;
use crate::sys::host;
use crate::sys::host::process::Process;
use crate::sys::podman::helper::Helper;
use crate::threads::joined;

const READING: &str = ".podman-etcd-reading-";
const GLANCE: Duration = millis(20);

/// Shows how far long work has come.
pub trait Meter {
    /// The error says why the work must end.
    fn measure(&mut self, stage: &str, done: u64, total: u64) -> Result<(), &'static str>;
}

pub struct WorkDir {
    pub folder: PathBuf,
    /// The container in which `etcdutl` or a replay runs.
    pub tool: Helper,
    /// What must stay free on the folder's disk.
    pub reserve: u64,
}

/// Long work, which has done what is in its folder.
pub(super) struct Growing<'a> {
    pub stage: &'a str,
    pub folder: &'a Path,
    /// What was done before it began, and all that there is to do.
    pub bytes: Range<u64>,
}

impl WorkDir {
    /// On the disk of the backups, whose folder the nodes may share.
    pub fn for_backup(agent: &Agent, settings: &Settings) -> Result<WorkDir, Failure> {
        let (params, node) = (&agent.params, &agent.node.name);
        super::must_have_disk(agent, settings)?;
        WorkDir::open(agent, &settings.folder.join(format!(".podman-etcd-{node}-{}", params.name)))
    }

    /// On the disk of the data.
    pub fn for_restore(agent: &Agent) -> Result<WorkDir, Failure> {
        agent.store.make_durable_folder()?;
        WorkDir::open(agent, &agent.store.restoring())
    }

    /// For reading a snapshot before anything is agreed to. It takes no lock, and touches no running command's files.
    pub fn for_reading(agent: &Agent) -> Result<WorkDir, Failure> {
        umask(Mode::S_IRWXG | Mode::S_IRWXO);
        let data_dir = &agent.params.data_dir;
        data_dir.metadata().map_err(failed_to("find", data_dir))?;
        clear_readings(agent)?;
        let folder = data_dir.join(format!("{READING}{}", std::process::id()));
        files::make_private_folder(&folder)?;
        Ok(WorkDir { folder, tool: reader(agent, std::process::id()), reserve: 0 })
    }

    /// The caller must hold the lock on this node's backups.
    fn open(agent: &Agent, folder: &Path) -> Result<WorkDir, Failure> {
        // For what rclone writes too.
        umask(Mode::S_IRWXG | Mode::S_IRWXO);

        let tool = Helper::new(&agent.params.name, "backup");
        let work_dir = WorkDir { folder: folder.into(), tool, reserve: 0 };
        // A command that was killed has left its folder, and perhaps a tool that still writes there.
        for left in [folder, &agent.store.restoring()].into_iter().filter(|folder| folder.exists()) {
            work_dir.end_tool();
            files::remove_tree(left)?;
        }
        clear_readings(agent)?;
        files::make_private_folder(folder)?;
        Ok(work_dir)
    }

    /// Whether a backup or a restore on this node may have a work dir.
    pub fn is_any_open(agent: &Agent) -> bool {
        agent.store.lock_backups(Deadline::after(Duration::ZERO)).is_err()
            || readings(agent).any(|(_, is_live, _)| is_live)
    }

    /// Leaves etcd, whose disk this is, the room for its log.
    pub fn spare_etcd(&mut self) {
        self.reserve = rules::ops::backup::ROOM_FOR_LOG;
    }

    pub fn check_room(&self, bytes: u64) -> Result<(), Failure> {
        let needed = bytes.saturating_add(self.reserve);
        match host::free_bytes(&self.folder).filter(|free| *free < needed) {
            Some(free) => Err(Failure::DiskFull { folder: files::folder_of(&self.folder).into(), free, needed }),
            None => Ok(()),
        }
    }

    /// Runs `work` beside the meter, and tells it when to give up. Files are flushed as they grow: one large flush
    /// at the end would keep etcd's own waiting.
    pub(super) fn watch<T: Send>(
        &self,
        Growing { stage, folder, bytes }: Growing,
        meter: &mut dyn Meter,
        work: impl FnOnce(&AtomicBool) -> Result<T, Failure> + Send,
    ) -> Result<T, Failure> {
        let (must_end, mut watched) = (AtomicBool::new(false), Ok(()));
        let done = thread::scope(|scope| {
            let worker = scope.spawn(|| work(&must_end));
            while !worker.is_finished() && watched.is_ok() {
                let shown = meter.measure(stage, bytes.start + flush(folder), bytes.end).map_err(Failure::CutShort);
                watched = shown.and_then(|()| self.check_room(0));
                thread::sleep(GLANCE);
            }
            if watched.is_err() {
                must_end.store(true, Relaxed);
                self.end_tool();
            }
            joined(worker)
        });
        // Ctrl-C reaches the programs too, and is then the cause of their failure.
        let interrupted = if done.is_err() { meter.measure(stage, 0, bytes.end) } else { Ok(()) };
        watched.and(interrupted.map_err(Failure::CutShort)).and(done)
    }

    fn end_tool(&self) {
        self.tool.end(Deadline::after(secs(10))).unwrap_or_else(log::warn);
    }
}

fn reader(agent: &Agent, pid: impl std::fmt::Display) -> Helper {
    Helper::new(&agent.params.name, &format!("reading-{pid}"))
}

/// The folders for reading, each with whether its command still runs, and that command's PID.
fn readings(agent: &Agent) -> impl Iterator<Item = (PathBuf, bool, i32)> {
    files::paths_in(&agent.params.data_dir).unwrap_or_default().into_iter().filter_map(|path| {
        let pid = files::name_of(&path).to_string().strip_prefix(READING)?.parse().ok()?;
        Some((path, Process::with_pid(pid).is_some(), pid))
    })
}

/// Removes what commands that were killed while they read have left, and ends their containers.
fn clear_readings(agent: &Agent) -> Result<(), Failure> {
    for (path, _, pid) in readings(agent).filter(|(_, is_live, _)| !is_live) {
        reader(agent, pid).end(Deadline::after(secs(10))).unwrap_or_else(log::warn);
        files::remove_tree(&path)?;
    }
    Ok(())
}

impl Drop for WorkDir {
    fn drop(&mut self) {
        files::remove_tree(&self.folder).unwrap_or_else(log::warn);
    }
}

/// Returns the size of the files in it.
fn flush(folder: &Path) -> u64 {
    let flush =
        |path: PathBuf| files::open_regular(&path).and_then(|(file, size)| file.sync_data().map(|()| size)).ok();
    files::paths_in(folder).unwrap_or_default().into_iter().filter_map(flush).sum()
}
