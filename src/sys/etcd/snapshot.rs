//! etcd's database file, and how far a new member has got with the leader's snapshot of it.

use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use crate::files::{self, name_of, paths_in};

/// The most that is read of a `*.snap` file. Without keys of the former API, a `*.snap` file holds only the list of
/// members.
const SNAP_LIMIT: usize = 4 << 20;

pub fn database(data_dir: &Path) -> PathBuf {
    data_dir.join("member/snap/db")
}

/// When etcd last wrote its database. etcd stores what it has applied within a tenth of a second, and leaves the file
/// alone otherwise.
pub fn last_write(data_dir: &Path) -> Option<jiff::Timestamp> {
    database(data_dir).metadata().ok()?.modified().ok()?.try_into().ok()
}

/// Whether the leader's snapshot is in place. etcd receives the database as `*.snap.db`, then writes `*.snap`, and last
/// renames the database into place.
pub fn is_installed(data_dir: &Path) -> bool {
    let paths = paths_in(&data_dir.join("member/snap")).unwrap_or_default();
    let has = |ending: &str| paths.iter().any(|path| path.as_os_str().as_encoded_bytes().ends_with(ending.as_bytes()));
    has(".snap") && !has(".snap.db")
}

/// When a defragmentation last wrote to its copy of the database, if there is one.
pub fn copied_at(data_dir: &Path) -> Option<u64> {
    let paths = paths_in(&data_dir.join("member/snap")).unwrap_or_default();
    let copies = paths.iter().filter(|path| name_of(path).to_string().starts_with("db.tmp"));
    let newest = copies.filter_map(|path| path.metadata().ok()?.modified().ok()).max()?;
    newest.duration_since(UNIX_EPOCH).ok()?.as_millis().try_into().ok()
}

/// Whether the newest `*.snap` file holds keys of etcd's former API, which its JSON has below the path `/1`.
pub fn has_v2_keys(data_dir: &Path) -> bool {
    let paths = paths_in(&data_dir.join("member/snap")).unwrap_or_default();
    let Some(newest) = paths.iter().filter(|path| path.extension().is_some_and(|it| it == "snap")).max() else {
        return false;
    };
    match files::read(newest, SNAP_LIMIT) {
        Ok(bytes) => String::from_utf8_lossy(&bytes.unwrap_or_default()).contains(r#""Path":"/1/"#),
        Err(_) => true,
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn only_the_newest_snapshot_tells_of_v2_keys() {
        let data = tempfile::tempdir().unwrap();
        let folder = data.path().join("member/snap");
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("01-0a.snap"), r#"{"Path":"/1","Children":{"k":{"Path":"/1/k"}}}"#).unwrap();
        assert!(has_v2_keys(data.path()));
        fs::write(folder.join("01-0b.snap"), r#"{"Path":"/0/members/1"},{"Path":"/1","Children":{}}"#).unwrap();
        assert!(!has_v2_keys(data.path()));
    }

    #[test]
    fn a_snapshot_counts_only_once_its_database_is_in_place() {
        let data = tempfile::tempdir().unwrap();
        let folder = data.path().join("member/snap");
        assert!(!is_installed(data.path()));
        fs::create_dir_all(&folder).unwrap();
        for name in ["db", "0b.snap.db", "01-0b.snap"] {
            fs::write(folder.join(name), "").unwrap();
            assert!(!is_installed(data.path()), "after {name}");
        }
        fs::rename(folder.join("0b.snap.db"), folder.join("db")).unwrap();
        assert!(is_installed(data.path()));
    }
}
