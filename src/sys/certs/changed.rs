//! When a path last came to mean other content.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{self, Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::files::folder_of;

/// The most symbolic links that one path may go through, as in the kernel.
const MAX_LINKS: usize = 40;

/// The latest status change of the file, of each link on the way to it, and of the folders that a swap would
/// replace: the one that the path names, those below that, and the one that holds the file.
///
/// The file's own times are not enough, since a swap puts in place what was written earlier. A change to a
/// neighbour in one of these folders counts too, so the answer can be late but not early.
pub fn changed_at(path: &Path) -> Option<SystemTime> {
    let path = path::absolute(path).ok()?;
    let own_folder = fs::canonicalize(folder_of(&path)).ok()?;
    let mut walk = Walk { own_folder, at: PathBuf::new(), links: 0, latest: SystemTime::UNIX_EPOCH };
    walk.follow(&path)?;
    let changed = |path| ctime(&fs::metadata(path).ok()?);
    Some(walk.latest.max(changed(walk.at.as_path())?).max(changed(folder_of(&walk.at))?))
}

struct Walk {
    own_folder: PathBuf,
    /// The path that the walk has reached, which is free of links.
    at: PathBuf,
    links: usize,
    latest: SystemTime,
}

impl Walk {
    fn follow(&mut self, path: &Path) -> Option<()> {
        for part in path.components() {
            match part {
                Component::ParentDir => _ = self.at.pop(),
                Component::CurDir | Component::Prefix(_) => {}
                Component::RootDir => self.at = "/".into(),
                Component::Normal(name) => self.enter(self.at.join(name))?,
            }
        }
        Some(())
    }

    fn enter(&mut self, next: PathBuf) -> Option<()> {
        let metadata = fs::symlink_metadata(&next).ok()?;
        if metadata.is_symlink() || next.starts_with(&self.own_folder) {
            self.latest = self.latest.max(ctime(&metadata)?);
        }
        if !metadata.is_symlink() {
            self.at = next;
            return Some(());
        }
        self.links += 1;
        if self.links > MAX_LINKS { None } else { self.follow(&fs::read_link(next).ok()?) }
    }
}

fn ctime(metadata: &Metadata) -> Option<SystemTime> {
    let since_epoch = Duration::new(metadata.ctime().try_into().ok()?, metadata.ctime_nsec().try_into().ok()?);
    SystemTime::UNIX_EPOCH.checked_add(since_epoch)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;
    use std::thread::sleep;

    use super::*;

    /// Whether `change` moves the time of `up/certs/ca.crt`, which resolves through `..data` to `v1`.
    fn notices(change: impl FnOnce(&Path)) -> bool {
        let root = tempfile::tempdir().unwrap();
        let up = root.path().join("up");
        for folder in [up.join("next"), up.join("certs")] {
            for version in ["v1", "v2"] {
                fs::create_dir_all(folder.join(version)).unwrap();
                fs::write(folder.join(version).join("ca.crt"), version).unwrap();
            }
            symlink("v1", folder.join("..data")).unwrap();
            symlink("v2", folder.join("..next")).unwrap();
            symlink("..data/ca.crt", folder.join("ca.crt")).unwrap();
        }
        symlink("up", root.path().join("link")).unwrap();
        let path = root.path().join("link/certs/ca.crt");
        let before = changed_at(&path).unwrap();
        // File times move in ticks of up to 10 ms.
        sleep(Duration::from_millis(30));
        change(&up);
        changed_at(&path).unwrap() > before
    }

    #[test]
    fn a_write_in_place_is_noticed() {
        assert!(notices(|up| fs::write(up.join("certs/ca.crt"), "new").unwrap()));
    }

    #[test]
    fn a_swap_of_the_data_link_to_an_older_file_is_noticed() {
        assert!(notices(|up| fs::rename(up.join("certs/..next"), up.join("certs/..data")).unwrap()));
    }

    #[test]
    fn a_swap_of_the_folder_for_an_older_one_is_noticed() {
        assert!(notices(|up| {
            fs::rename(up.join("certs"), up.join("old")).unwrap();
            fs::rename(up.join("next"), up.join("certs")).unwrap();
        }));
    }

    #[test]
    fn a_new_link_higher_up_is_noticed() {
        assert!(notices(|up| {
            fs::remove_file(up.with_file_name("link")).unwrap();
            symlink(up, up.with_file_name("link")).unwrap();
        }));
    }

    #[test]
    fn a_new_file_higher_up_is_no_change() {
        assert!(!notices(|up| fs::write(up.join("unrelated"), "").unwrap()));
    }

    #[test]
    fn a_missing_file_and_a_loop_of_links_have_no_time() {
        let folder = tempfile::tempdir().unwrap();
        symlink("loop", folder.path().join("loop")).unwrap();
        assert_eq!(["missing", "loop"].map(|name| changed_at(&folder.path().join(name))), [None, None]);
    }
}
