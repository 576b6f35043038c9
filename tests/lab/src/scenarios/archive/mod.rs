//! The archive of etcd's log: undoing, the ends of a span, and a site that is rebuilt.

mod rebuild;
mod spans;
mod undo;

use super::backups::{FOLDER, afresh, take};
use super::commands::succeeds;
use super::prelude::*;
use super::restores;
use serde_json::Value;

pub use rebuild::use_s3;

pub fn scenarios() -> Vec<Scenario> {
    [undo::scenarios(), spans::scenarios(), rebuild::scenarios()].concat()
}

fn pieces() -> String {
    format!("{FOLDER}/archive/etcd")
}

/// Each node has one backup, and no timer runs.
pub fn begin(c: &Cluster, settings: &str) -> Result<()> {
    afresh(c, settings)?;
    c.on_both(|node| take(c, node).map(drop))
}

pub fn turn(c: &Cluster, node: Node) -> Result<()> {
    succeeds(c, node, "backup archive", "Archived")
}

fn json(c: &Cluster, node: Node, arguments: &str) -> Result<Value> {
    Ok(serde_json::from_str(&c.run(node, &format!("podman-etcd {arguments} --format json"))?)?)
}

/// A hash of every key with its value, revisions, version and lease.
fn keys_at(c: &Cluster, node: Node, revision: i64) -> Result<String> {
    c.run(node, &format!("set -o pipefail; ctl get '' --prefix --rev {revision} -w json | jq -c .kvs | sha256sum"))
}

/// Restores, and gives the hash of the keys as they were before any client wrote again. The audit goes on to check that
/// every write that was acknowledged before `saved` is there.
fn restore(c: &Cluster, node: Node, what: &str, saved: f64) -> Result<String> {
    let output = restores::restore(c, node, what, saved, c.revision(node)?)?;
    let first = output.rsplit_once("from revision ").context("it names no revision")?.1.trim_end_matches(['.', '\n']);
    keys_at(c, node, first.parse()?)
}
