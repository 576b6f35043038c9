//! `revision.json`, which OpenShift's `etcd-rev` container keeps beside the data.

use std::path::Path;

use serde_json::Value;

use crate::input::document::{self, DocumentError};
use crate::input::{self, BadFile, Unreadable};

const MAX_BYTES: usize = 64 * 1024;
const MAX_BUMP: u64 = 1_000_000_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Revision {
    pub cluster_id: Option<u64>,
    /// The highest over all members that answered, so it says nothing of this node's own log.
    pub max_raft_index: Option<u64>,
}

pub type RevisionError = BadFile<Problem>;

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
    #[error(transparent)]
    Document(#[from] DocumentError),
    #[error("not a JSON object")]
    NotAnObject,
    #[error("{0} is not an unsigned 64-bit number")]
    NotANumber(&'static str),
}

/// `None` if there is no file. An empty file has neither value.
pub fn read(data_dir: &Path) -> Result<Option<Revision>, RevisionError> {
    let path = data_dir.join("revision.json");
    let text = input::read(&path, MAX_BYTES).map_err(|problem| BadFile::new(&path, problem))?;
    text.as_deref().map(parse).transpose().map_err(|problem| BadFile::new(&path, problem))
}

/// How far a forced start raises the revision: a fifth of the index, or the most when that is no use.
pub fn bump(max_raft_index: Option<u64>) -> u64 {
    max_raft_index.map(|index| index / 5).filter(|bump| (1..=MAX_BUMP).contains(bump)).unwrap_or(MAX_BUMP)
}

pub fn parse(text: &[u8]) -> Result<Revision, Problem> {
    let document = document::json(text)?;
    if !document.is_object() && !document.is_null() {
        return Err(Problem::NotAnObject);
    }
    let number = |key| match &document[key] {
        Value::Null => Ok(None),
        // Tools whose numbers are doubles quote 64-bit ones.
        Value::String(digits) => digits.trim().parse().map(Some).or(Err(Problem::NotANumber(key))),
        other => other.as_u64().map(Some).ok_or(Problem::NotANumber(key)),
    };
    Ok(Revision { cluster_id: number("clusterId")?, max_raft_index: number("maxRaftIndex")? })
}
