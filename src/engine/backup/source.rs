//! Finds the snapshot that an operator names, and checks every byte of it.

use std::io::Read;
use std::path::{Path, PathBuf};

use rules::ops::backup::ROOM_FOR_LOG;

use super::work_dir::{Meter, WorkDir};
use super::{off_site, unpack};
use crate::config::backup::Remote;
use crate::engine::agent::Agent;
use crate::engine::failure::Failure;
use crate::sys::etcd::database::{Checksum, Database, Flaw};
use crate::sys::store::backups::{Backup, Description};
use crate::{files, log};

pub struct Source {
    /// The snapshot's file on this node, unpacked.
    pub path: PathBuf,
    /// The file as it was found, which is another if it was packed.
    pub found: PathBuf,
    pub about: Option<Description>,
}

/// The remote that `name` stands for, if it names no file here and reads as `REMOTE:PATH`.
pub fn remote_in(name: &Path) -> Option<Remote> {
    name.to_str().filter(|_| name.symlink_metadata().is_err())?.parse().ok()
}

impl Source {
    pub fn of(backup: &Backup) -> Source {
        Source { path: backup.path.clone(), found: backup.path.clone(), about: Some(backup.about.clone()) }
    }

    pub fn find(agent: &Agent, work_dir: &WorkDir, name: &Path, meter: &mut dyn Meter) -> Result<Source, Failure> {
        let found = match remote_in(name) {
            Some(file) => off_site::fetch(agent, work_dir, &file, meter)?,
            None => snapshot_in(name).unwrap_or_else(|| name.into()),
        };
        // The snapshot has a hash of its own.
        let about =
            Description::beside(&unpack::plain_name(&found)).inspect_err(|error| log::warn(error)).ok().flatten();
        let unpacked = unpack::into(&work_dir.folder.join("unpacked"), &found, &mut |bytes| {
            let total = about.as_ref().map_or(u64::MAX, |about| about.size_bytes);
            meter.measure("unpacking the file", bytes, total).map_err(Failure::CutShort)?;
            // A restore of it takes as much again, so this ends long before the disk is full.
            work_dir.check_room(bytes.saturating_add(ROOM_FOR_LOG))
        })?;
        Ok(Source { path: unpacked.unwrap_or_else(|| found.clone()), found, about })
    }

    pub fn check(&self, meter: &mut dyn Meter) -> Result<Database, Failure> {
        let bad = |flaw: Flaw| Failure::from(flaw.of(&self.path));
        let database = Database::read(&self.path)?;
        let (mut file, _) = files::open_regular(&self.path).map_err(|error| bad(error.into()))?;
        let (mut checksum, mut piece, mut done) = (Checksum::default(), vec![0; 1 << 20], 0);
        while let length @ 1.. = file.read(&mut piece).map_err(|error| bad(error.into()))? {
            checksum.add(&piece[..length]);
            done += length as u64;
            meter.measure("checking the file", done, database.size).map_err(Failure::CutShort)?;
        }
        let sha256 = checksum.finish(database.has_hash).map_err(bad)?;
        match &self.about {
            Some(about) if about.sha256 != sha256 => {
                Err(bad(Flaw::Damaged("its checksum is not the one in its description".into())))
            }
            _ => Ok(database),
        }
    }
}

/// Whether OpenShift's `cluster-backup.sh` would give a snapshot this name. Later ones sort after earlier ones.
pub(super) fn is_openshifts(path: &Path) -> bool {
    files::name_of(path).to_string().starts_with("snapshot_") && path.extension().is_some_and(|it| it == "db")
}

/// The snapshot in a folder that OpenShift's `cluster-backup.sh` has filled, or in a member's that was set aside.
fn snapshot_in(folder: &Path) -> Option<PathBuf> {
    let newest =
        files::paths_in(folder).ok()?.into_iter().filter(|path| is_openshifts(&unpack::plain_name(path))).max();
    newest.or_else(|| Some(folder.join("snap/db")).filter(|path| path.exists()))
}
