//! etcd's database file, and how far a new member has got with the leader's snapshot of it.

use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use crate::files::{name_of, paths_in};

pub fn database(data_dir: &Path) -> PathBuf {
    data_dir.join("member/snap/db")
}

/// etcd stores what it has applied within a tenth of a second, and leaves the file alone otherwise.
pub fn last_write(data_dir: &Path) -> Option<jiff::Timestamp> {
    database(data_dir).metadata().ok()?.modified().ok()?.try_into().ok()
}

/// etcd receives the database as `*.snap.db`, then writes `*.snap`, and last renames the database into place.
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

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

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
