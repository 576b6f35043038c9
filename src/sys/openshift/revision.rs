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
    /// The highest raft index over all members that answered, so it says nothing of this node's own log.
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

/// Reads `revision.json`, or gives `None` if there is no such file. An empty file has neither value.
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

#[cfg(test)]
mod tests {
    use std::fs;

    use proptest::prelude::*;

    use super::*;
    use crate::input::testing::seeded;

    fn read_text(text: &str) -> Result<Option<Revision>, RevisionError> {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("revision.json"), text).unwrap();
        read(folder.path())
    }

    #[test]
    fn a_missing_file_differs_from_one_without_values() {
        assert_eq!(read(tempfile::tempdir().unwrap().path()).unwrap(), None);
        for text in ["", "\n", "{}", "null", r#"{"maxRaftIndex": null}"#] {
            assert_eq!(read_text(text).unwrap(), Some(Revision::default()), "{text}");
        }
    }

    #[test]
    fn a_damaged_file_is_refused_by_name() {
        for (text, cause) in [
            (r#"{"maxRaftIndex": 12"#, "bad JSON"),
            ("[1]", "not a JSON object"),
            (r#"{"maxRaftIndex": -1}"#, "maxRaftIndex is not"),
            (r#"{"clusterId": 1.8446744073709552e19}"#, "clusterId is not"),
            (&" ".repeat(MAX_BYTES + 1), "larger than the limit of 64 KiB"),
        ] {
            let message = read_text(text).unwrap_err().to_string();
            assert!(message.starts_with(&format!("revision.json: {cause}")), "{message}");
        }
    }

    #[test]
    fn the_bump_is_a_fifth_of_the_index_or_else_the_most() {
        assert_eq!([5, 1004, 4_999_999_999].map(Some).map(bump), [1, 200, 999_999_999]);
        assert_eq!([None, Some(0), Some(4), Some(u64::MAX)].map(bump), [MAX_BUMP; 4]);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn all_64_bits_are_kept_and_a_cut_is_noticed(id: u64, index: u64, quote in "\"?", cut: prop::sample::Index) {
            let text = format!("{{\"clusterId\": {quote}{id}{quote},\r\n\"new\": [], \"maxRaftIndex\": {index}}}");
            let whole = parse(format!("\u{feff}{text}").as_bytes()).unwrap();
            prop_assert_eq!(whole, Revision { cluster_id: Some(id), max_raft_index: Some(index) });
            let cut = &text.as_bytes()[..=cut.index(text.len() - 1)];
            prop_assert!(matches!(parse(cut), Err(Problem::Document(DocumentError::Json(_)))));
        }
    }
}
