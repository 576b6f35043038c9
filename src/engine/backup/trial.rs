//! Restores a snapshot with the image's own `etcdutl`: on trial, for use, or for a replay.

use std::os::unix::fs::symlink;
use std::path::Path;

use rules::ops::backup::ROOM_FOR_LOG;
use tempfile::TempDir;

use super::work_dir::{Growing, Meter, WorkDir};
use crate::engine::act::{container, data};
use crate::engine::agent::Agent;
use crate::engine::failure::Failure;
use crate::files::{self, failed_to};
use crate::sys::etcd::database::{Database, Flaw};
use crate::sys::etcd::{replayer, snapshot, wal};
use crate::sys::host::program::{Problem, ProgramError};

/// Where the container sees the snapshot and the work dir.
const SNAPSHOT: &str = "/podman-etcd/snapshot.db";
pub const WORK_DIR: &str = "/podman-etcd/work";
pub const DATA: &str = "data";

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Trial,
    /// The revision is raised by this much.
    Use(u64),
    Replay,
}

pub fn prove(agent: &Agent, work_dir: &WorkDir, file: &Path, meter: &mut dyn Meter) -> Result<(), Failure> {
    let database = Database::read(file)?;
    let restored = restore(agent, work_dir, (file, &database), Purpose::Trial, meter)?;
    expect_revision(file, restored.revision, database.revision)?;
    Ok(files::remove_tree(&work_dir.folder.join(DATA))?)
}

/// Leaves a one-member cluster at `revision` in the work dir, safely on the disk.
pub fn stage(
    agent: &Agent,
    work_dir: &WorkDir,
    file: &Path,
    revision: u64,
    meter: &mut dyn Meter,
) -> Result<(), Failure> {
    let database = Database::read(file)?;
    let bump = revision.saturating_sub(database.last_key);
    let restored = restore(agent, work_dir, (file, &database), Purpose::Use(bump), meter)?;
    expect_revision(file, restored.revision, revision)?;
    Ok(files::sync_folder(&snapshot::database(&work_dir.folder.join(DATA)))?)
}

/// Leaves the data of the member that replays in the work dir.
pub fn restore_for_replay(
    agent: &Agent,
    work_dir: &WorkDir,
    file: &Path,
    meter: &mut dyn Meter,
) -> Result<Database, Failure> {
    let database = Database::read(file)?;
    files::remove_tree(&work_dir.folder.join(DATA))?;
    let restored = restore(agent, work_dir, (file, &database), Purpose::Replay, meter)?;
    expect_revision(file, restored.revision, database.revision).map(|()| restored)
}

fn expect_revision(file: &Path, found: u64, wanted: u64) -> Result<(), Failure> {
    let flaw = || Flaw::Damaged(format!("etcdutl restored it to revision {found}, and not {wanted}"));
    if found == wanted { Ok(()) } else { Err(flaw().of(file).into()) }
}

fn restore(
    agent: &Agent,
    work_dir: &WorkDir,
    (file, database): (&Path, &Database),
    purpose: Purpose,
    meter: &mut dyn Meter,
) -> Result<Database, Failure> {
    work_dir.check_room(database.size.saturating_add(ROOM_FOR_LOG))?;
    let (setup, data_dir) = (agent.container_setup()?, work_dir.folder.join(DATA));
    let volumes = Volumes::new(agent, &[(file, &format!("{SNAPSHOT}:ro")), (&work_dir.folder, WORK_DIR)])?;
    let options = ["--entrypoint=etcdutl", &work_dir.tool.option(), &volumes.options[0], &volumes.options[1]];
    let etcdutl = |arguments: &[String]| {
        let output = container::run_once(agent, &setup, &options, arguments.iter().map(String::as_str));
        output.map(drop).map_err(|error| blame(file, error))
    };
    let (bump, stage) = match purpose {
        Purpose::Trial => (None, "restoring it on trial"),
        Purpose::Use(bump) => (Some(bump), "making the new data, beside the old"),
        Purpose::Replay => (None, "copying the backup for a replay"),
    };
    let mut arguments = data::restoring(agent, SNAPSHOT.as_ref(), &Path::new(WORK_DIR).join(DATA), bump);
    arguments.extend((!database.has_hash).then(|| "--skip-hash-check".into()));
    arguments.extend(replayer::restore_flags().into_iter().filter(|_| purpose == Purpose::Replay));
    let made = snapshot::database(&data_dir);
    work_dir.watch(Growing { stage, folder: files::folder_of(&made), bytes: 0..database.size }, meter, |_| {
        // A restore reads few pages. With no hash to vouch for the others, this walks them all.
        if !database.has_hash {
            etcdutl(&["snapshot", "status", SNAPSHOT].map(String::from))?;
        }
        etcdutl(&arguments)
    })?;
    wal::read(&data_dir)?.ok_or(Failure::Changed("the restored data"))?;
    Ok(Database::read(&made)?)
}

/// The options that mount paths of the host. They go through links, as podman's option cannot hold a path with a colon.
pub struct Volumes {
    pub options: Vec<String>,
    _links: TempDir,
}

impl Volumes {
    /// Each mount is a path on the host, and the rest of podman's option.
    pub fn new(agent: &Agent, mounts: &[(&Path, &str)]) -> Result<Volumes, Failure> {
        let parent = agent.store.transient("volumes");
        files::make_private_folder(&parent)?;
        let links = tempfile::tempdir_in(&parent).map_err(failed_to("write to", &parent))?;
        let option = |(at, (host, inside)): (usize, &(&Path, &str))| {
            let link = links.path().join(at.to_string());
            host.canonicalize().and_then(|target| symlink(target, &link)).map_err(failed_to("link", host))?;
            Ok(format!("--volume={}:{inside}", link.display()))
        };
        let options = mounts.iter().enumerate().map(option).collect::<Result<_, Failure>>()?;
        Ok(Volumes { options, _links: links })
    }
}

/// Blames a failed restore on the snapshot, the image or podman. `etcdutl` exits 1 for an error and 2 for a panic.
/// Other codes are podman's, or a signal's.
fn blame(file: &Path, error: ProgramError) -> Failure {
    match &error.problem {
        _ if data::lacks_etcdutl(&error) => Failure::NoEtcdutl(error),
        Problem::Failed(status, words) if matches!(status.code(), Some(1 | 2)) && !words.contains(WORK_DIR) => {
            Flaw::Damaged(format!("etcdutl cannot restore it: {words}")).of(file).into()
        }
        _ => error.into(),
    }
}
