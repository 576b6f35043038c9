//! When a path last came to mean other content.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{self, Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::files::folder_of;

/// As in the kernel.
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
    /// Free of links.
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
