//! What a data directory holds, read without etcd.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;

use jiff::Timestamp;
use serde::Serialize;

use crate::error::Error;
use crate::files::failed_to;
use crate::sys::etcd::data_dir::{Contents, contents};
use crate::sys::etcd::snapshot;
use crate::sys::etcd::wal::{self, Examined};
use rules::state::log::{MemberId, Role, Roster};

#[derive(Serialize)]
pub struct Inspection {
    version: u32,
    pub path: String,
    /// `sound`, `damaged` or `empty`.
    pub state: &'static str,
    pub damage: Option<String>,
    pub in_use: Option<bool>,
    pub last_written: Option<Timestamp>,
    pub database_bytes: Option<u64>,
    pub log: Option<Log>,
}

#[derive(Serialize)]
pub struct Log {
    pub cluster_id: String,
    pub member_id: String,
    pub role: Role,
    pub last_term: u64,
    pub last_index: u64,
    pub committed_index: u64,
    pub snapshot_index: u64,
    pub torn_end: bool,
    pub members: Vec<Member>,
}

#[derive(Serialize)]
pub struct Member {
    pub id: String,
    pub name: Option<String>,
    pub peer_urls: Vec<String>,
    /// `voter`, `learner` or `absent`, as of the committed index and of the last.
    pub committed: &'static str,
    pub latest: &'static str,
}

impl Inspection {
    pub fn of(dir: &Path) -> Result<Inspection, Error> {
        let unknown = |error: &dyn fmt::Display| Error::Unknown(error.to_string());
        let dir =
            dir.read_dir().and_then(|_| dir.canonicalize()).map_err(|why| unknown(&failed_to("read", dir)(why)))?;
        // The reader wants a folder that holds `member`.
        let is_member = !dir.join("member").exists() && ["wal", "snap"].iter().any(|name| dir.join(name).is_dir());
        let stage =
            is_member.then(|| stage(&dir)).transpose().map_err(|why| unknown(&failed_to("link to", &dir)(why)))?;
        let data_dir = stage.as_ref().map_or(dir.as_path(), |stage| stage.path());
        let member = if is_member { dir.clone() } else { dir.join("member") };
        let retold =
            |text: String| text.replace(&*data_dir.join("member").to_string_lossy(), &member.to_string_lossy());

        let database_bytes = snapshot::database(data_dir).metadata().ok().map(|file| file.len());
        let (state, damage, log) = match contents(data_dir).map_err(|why| Error::Unknown(retold(why.to_string())))? {
            Contents::Log(examined) => ("sound", None, Some(Log::of(*examined))),
            Contents::Empty => ("empty", None, None),
            Contents::Damaged(why) => ("damaged", Some(retold(why)), None),
        };
        let (in_use, last_written) = (wal::in_use(data_dir).ok(), last_written(data_dir));
        let path = dir.display().to_string();
        Ok(Inspection { version: 1, path, state, damage, in_use, last_written, database_bytes, log })
    }
}

fn stage(member: &Path) -> std::io::Result<tempfile::TempDir> {
    let stage = tempfile::tempdir()?;
    std::os::unix::fs::symlink(member, stage.path().join("member"))?;
    Ok(stage)
}

/// By the files' own times, so it informs a person and proves nothing.
pub fn last_written(data_dir: &Path) -> Option<Timestamp> {
    let segments = data_dir.join("member/wal").read_dir().ok()?.flatten();
    let times = segments.filter_map(|segment| segment.metadata().ok()?.modified().ok());
    Timestamp::try_from(times.max()?).ok()
}

impl Log {
    fn of(Examined { log, snapshot_index, torn, mut members, .. }: Examined) -> Log {
        let standing = |roster: &Roster, id: &MemberId| match (roster.voters.contains(id), roster.learners.contains(id))
        {
            (true, _) => "voter",
            (false, true) => "learner",
            (false, false) => "absent",
        };
        let rosters = [&log.committed, &log.latest].into_iter();
        let ids: BTreeSet<_> = rosters.flat_map(|roster| roster.voters.union(&roster.learners)).collect();
        let member = |id: &MemberId| {
            let details = members.remove(id).unwrap_or_default();
            let (committed, latest) = (standing(&log.committed, id), standing(&log.latest, id));
            Member { id: id.to_string(), name: details.name, peer_urls: details.peer_urls, committed, latest }
        };
        Log {
            cluster_id: log.identity.cluster.to_string(),
            member_id: log.identity.member.to_string(),
            role: log.role(),
            last_term: log.last_term,
            last_index: log.last_index,
            committed_index: log.commit,
            snapshot_index,
            torn_end: torn,
            members: ids.into_iter().map(member).collect(),
        }
    }
}
