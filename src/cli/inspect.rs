//! `inspect`: what a data directory holds, read without etcd.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::Serialize;

use super::options::Layout;
use super::output::show;
use crate::error::{Error, Outcome};
use crate::files::failed_to;
use crate::format::{list, local_time, or_dash, size, table};
use crate::sys::etcd::data_dir::{Contents, contents};
use crate::sys::etcd::snapshot;
use crate::sys::etcd::wal::{self, Examined};
use rules::state::log::{MemberId, Role, Roster};

const EXAMPLES: &str = "\
Exits 0 for a sound log, 1 for a damaged one or none, and 3 if DIR cannot be read.

Examples:
  podman-etcd inspect /var/lib/etcd
  podman-etcd inspect /var/lib/etcd/member-20260301-101500 --format json";

/// Read an etcd data directory offline: IDs, voters, indexes and damage
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Inspect {
    /// A data directory, its member folder, or one that was set aside
    dir: PathBuf,
    #[command(flatten)]
    layout: Layout,
}

#[derive(Serialize)]
pub struct Inspection {
    version: u32,
    path: String,
    /// `sound`, `damaged` or `empty`.
    state: &'static str,
    damage: Option<String>,
    in_use: Option<bool>,
    last_written: Option<Timestamp>,
    database_bytes: Option<u64>,
    log: Option<Log>,
}

#[derive(Serialize)]
struct Log {
    cluster_id: String,
    member_id: String,
    role: Role,
    last_term: u64,
    last_index: u64,
    committed_index: u64,
    snapshot_index: u64,
    torn_end: bool,
    members: Vec<Member>,
}

#[derive(Serialize)]
struct Member {
    id: String,
    name: Option<String>,
    peer_urls: Vec<String>,
    /// `voter`, `learner` or `absent`, as of the committed index and of the last.
    committed: &'static str,
    latest: &'static str,
}

impl Inspect {
    pub fn run(self) -> Outcome {
        let inspection = Inspection::of(&self.dir)?;
        show(self.layout.format, &inspection);
        Ok(inspection.log.is_none().into())
    }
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

impl fmt::Display for Inspection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let torn = self.log.as_ref().is_some_and(|log| log.torn_end);
        let remark = self.damage.as_deref().or(torn.then_some("its last write was cut short, and never acknowledged"));
        let mut rows = vec![
            ("Folder", self.path.clone()),
            ("Log", [self.state].into_iter().chain(remark).collect::<Vec<_>>().join(": ")),
            ("In use", or_dash(self.in_use.map(|locked| if locked { "yes" } else { "no" }))),
            ("Last written", or_dash(self.last_written.map(local_time))),
            ("Database", or_dash(self.database_bytes.map(size))),
        ];
        let Some(log) = &self.log else { return f.write_str(&list(rows)) };
        rows.extend([
            ("Cluster", log.cluster_id.clone()),
            ("Member", format!("{}, {}", log.member_id, log.role)),
            ("Last index", format!("{}, in term {}", log.last_index, log.last_term)),
            ("Committed", log.committed_index.to_string()),
            ("Snapshot", log.snapshot_index.to_string()),
        ]);
        let members = log.members.iter().map(|member| {
            let (name, urls) = (or_dash(member.name.as_ref()), member.peer_urls.join(","));
            [member.id.clone(), name, member.committed.into(), member.latest.into(), urls]
        });
        let heads = ["MEMBER", "NAME", "COMMITTED", "LATEST", "PEER URL"].map(String::from);
        write!(f, "{}\n{}", list(rows), table([heads].into_iter().chain(members)))
    }
}
