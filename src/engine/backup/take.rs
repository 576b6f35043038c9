//! Takes a snapshot from this node's member, and gives it its name once it is proven.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use jiff::Timestamp;
use rules::ops::archive::Mark;
use rules::ops::backup::Room;
use rules::state::etcd::Status;

use super::descent;
use super::work_dir::{Growing, Meter, WorkDir};
use crate::config::backup::Settings;
use crate::deadline::{millis, secs};
use crate::engine::act::crash::crash_point;
use crate::engine::agent::Agent;
use crate::engine::archive::cut::now_or_later;
use crate::engine::failure::Failure;
use crate::files::{self, failed_to};
use crate::sys::etcd::database::{Checksum, Database};
use crate::sys::host;
use crate::sys::store::backups::{Backup, Catalog, Description, Label};

/// The time allowed for one piece of the snapshot, or for the count of its keys.
const PATIENCE: Duration = secs(30);

/// What the backup of a database of this size takes on the disk of `folder`, which exists.
pub fn room(agent: &Agent, settings: &Settings, folder: &Path, database: u64) -> Room {
    let disk_of = |path: &Path| path.metadata().map(|found| found.dev()).ok();
    let (data_dir, size) = (&agent.params.data_dir, host::disk_bytes(folder));
    // Subvolumes and overlays on one disk are different devices of the same size.
    let is_shared = disk_of(folder) == disk_of(data_dir) || size == host::disk_bytes(data_dir);
    Room::for_backup(database, is_shared, size.unwrap_or(0) / 100 * settings.keep_free_percent)
}

pub fn take(
    agent: &Agent,
    settings: &Settings,
    work_dir: &WorkDir,
    (status, label): (&Status, Label),
    meter: &mut dyn Meter,
) -> Result<Backup, Failure> {
    let cluster = status.identity.cluster.to_string();
    let ancestors = descent::known(agent, &super::catalog(settings, Catalog::PATIENCE)?.backups).ancestors(&cluster);
    let mut about = Description {
        node: agent.node.name.clone(),
        resource: agent.resource.clone(),
        taken: Timestamp::now(),
        cluster,
        revision: 0,
        keys: None,
        etcd_version: status.version.clone(),
        size_bytes: 0,
        sha256: String::new(),
        proven: None,
        off_site: Vec::new(),
        label,
        ancestors: Some(ancestors),
        mark: None,
    };
    about.taken = Timestamp::from_second(about.taken.as_second()).unwrap_or(about.taken);
    await_free_name(agent, settings, &mut about)?;
    let draft = work_dir.folder.join("snapshot.db");
    let growing = Growing { stage: "taking a snapshot", folder: &work_dir.folder, bytes: 0..status.size };
    let (sha256, database, keys, at) = work_dir.watch(growing, meter, |must_end| {
        let (mut file, mut checksum) =
            (File::create(&draft).map_err(failed_to("create", &draft))?, Checksum::default());
        let mut connection = agent.connect(&agent.node)?;
        // So that the snapshot holds every write that was acknowledged before it.
        connection.read_linearizably(agent.deadline.within(PATIENCE))?;
        let mut at = None;
        connection.snapshot(PATIENCE, |piece| {
            at.get_or_insert_with(now_or_later);
            checksum.add(piece);
            file.write_all(piece).map_err(failed_to("write", &draft))?;
            if must_end.load(Relaxed) { Err(Failure::CutShort("ended")) } else { Ok(()) }
        })?;
        file.sync_all().map_err(failed_to("sync", &draft))?;
        let sha256 = checksum.finish(true).map_err(|flaw| flaw.of(&draft))?;
        let database = Database::read(&draft)?;
        let keys = connection.count_keys(database.revision, agent.deadline.within(PATIENCE)).ok();
        Ok((sha256, database, keys, at))
    })?;
    crash_point("backup-saved");
    super::prove(agent, work_dir, &draft, meter)?;

    let (revision, size_bytes, proven) = (database.revision, database.size, Some(Timestamp::now()));
    let mark = at.map(|at| Mark { index: database.index, at, revision });
    let mut about = Description { revision, keys, size_bytes, sha256, proven, mark, ..about };
    // Another resource on this node shares the folder, and not the lock.
    await_free_name(agent, settings, &mut about)?;
    about.save_in(&settings.folder)?;
    crash_point("backup-described");
    let path = settings.folder.join(about.file());
    fs::rename(&draft, &path).map_err(failed_to("name", &path))?;
    files::sync_folder(&settings.folder)?;
    Ok(Backup { about, path, found_bytes: Some(size_bytes) })
}

/// Waits until the backup's name is free. Names tell only seconds apart.
fn await_free_name(agent: &Agent, settings: &Settings, about: &mut Description) -> Result<(), Failure> {
    let is_free = |name: String| {
        [&settings.folder].into_iter().chain(&settings.former).all(|it| it.join(&name).symlink_metadata().is_err())
    };
    while !(is_free(about.file()) && is_free(about.own_file())) {
        if agent.deadline.has_passed() {
            return Err(Failure::CutShort("timed out"));
        }
        agent.deadline.sleep(millis(100));
        about.taken = Timestamp::from_second(Timestamp::now().as_second()).unwrap_or(about.taken);
    }
    Ok(())
}
