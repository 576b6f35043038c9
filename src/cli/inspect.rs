//! `inspect`: what a data directory holds.

use std::fmt;
use std::path::PathBuf;

use super::options::Layout;
use super::output::show;
use crate::error::Outcome;
use crate::format::{list, local_time, or_dash, size, table};
use crate::pair::inspection::Inspection;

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

impl Inspect {
    pub fn run(self) -> Outcome {
        let inspection = Inspection::of(&self.dir)?;
        show(self.layout.format, &inspection);
        Ok(inspection.log.is_none().into())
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
