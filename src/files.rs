//! Reading with a size limit, and writing that survives a power cut.

use std::fmt::Display;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
#[error("cannot {verb} {}: {source}", path.display())]
pub struct FileError {
    verb: &'static str,
    path: PathBuf,
    source: io::Error,
}

/// Names the file in an I/O error: `fs::rename(a, b).map_err(failed_to("rename", a))`.
pub fn failed_to(verb: &'static str, path: &Path) -> impl FnOnce(io::Error) -> FileError {
    move |source| FileError { verb, path: path.to_owned(), source }
}

/// The content of a regular file of at most `limit` bytes, or `None` if there is no such file.
pub fn read(path: &Path, limit: usize) -> Result<Option<Vec<u8>>, FileError> {
    let read = || {
        let (file, size) = open_regular(path)?;
        let mut content = Vec::with_capacity(size.min(limit as u64) as usize + 1);
        if file.take(limit as u64 + 1).read_to_end(&mut content)? > limit {
            return Err(io::Error::other(format!("larger than the limit of {} KiB", limit / 1024)));
        }
        Ok(content)
    };
    unless_missing(read()).map_err(failed_to("read", path))
}

/// Opens a regular file, and gives it with its size.
pub fn open_regular(path: &Path) -> io::Result<(File, u64)> {
    // Opening a FIFO would block for ever.
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    let metadata = file.metadata()?;
    if metadata.is_file() { Ok((file, metadata.len())) } else { Err(io::Error::other("not a regular file")) }
}

/// The paths in a folder. There are none only if it is empty, or certainly does not exist.
pub fn paths_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    match unless_missing(fs::read_dir(folder))? {
        Some(entries) => entries.map(|entry| Ok(entry?.path())).collect(),
        // It may be on a disk that is not mounted.
        None if folder.ancestors().any(|path| path.is_symlink() && !path.exists()) => {
            Err(io::Error::other("the path goes through a broken symbolic link"))
        }
        None => Ok(Vec::new()),
    }
}

/// Whether something is mounted at `path`. The kernel's table tells, as the mount itself may never answer.
pub fn is_mount_point(path: &Path) -> bool {
    let escaped = path.to_string_lossy().replace('\\', "\\134").replace(' ', "\\040");
    let table = fs::read("/proc/self/mounts").unwrap_or_default();
    String::from_utf8_lossy(&table).lines().any(|line| line.split(' ').nth(1) == Some(&escaped))
}

/// Replaces a file in one step, then syncs it and its folder.
pub fn write_durably(path: &Path, content: &[u8], mode: u32) -> Result<(), FileError> {
    // Shows that the lab's power cuts find a missing sync.
    #[cfg(feature = "crash-points")]
    if Path::new("/run/podman-etcd-no-sync").exists() {
        return write(path, content, mode).and_then(|()| sync_folder(folder_of(path)));
    }
    replace(path, content, mode, File::sync_all)?;
    sync_folder(folder_of(path))
}

/// Replaces a file in one step, for files that need not outlive the boot.
pub fn write(path: &Path, content: &[u8], mode: u32) -> Result<(), FileError> {
    replace(path, content, mode, |_| Ok(()))
}

/// Removes a file if it is there, and says whether it was.
pub fn remove(path: &Path) -> Result<bool, FileError> {
    unless_missing(fs::remove_file(path)).map(|removed| removed.is_some()).map_err(failed_to("remove", path))
}

pub fn remove_tree(path: &Path) -> Result<(), FileError> {
    unless_missing(fs::remove_dir_all(path)).map(drop).map_err(failed_to("remove", path))
}

/// Makes a folder and its parents, for root alone.
pub fn make_private_folder(folder: &Path) -> Result<(), FileError> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(failed_to("create", folder))
}

pub fn sync_folder(folder: &Path) -> Result<(), FileError> {
    File::open(folder).and_then(|folder| folder.sync_all()).map_err(failed_to("sync", folder))
}

pub fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Whether `path` certainly does not exist. A path that cannot be looked up is unknown, and so not absent.
pub fn is_absent(path: &Path) -> bool {
    path.try_exists().is_ok_and(|exists| !exists)
}

pub fn name_of(path: &Path) -> impl Display {
    path.file_name().unwrap_or_default().display()
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn replace(path: &Path, content: &[u8], mode: u32, sync: fn(&File) -> io::Result<()>) -> Result<(), FileError> {
    let replace = || {
        let mut staged = tempfile::Builder::new().prefix(".podman-etcd-").tempfile_in(folder_of(path))?;
        staged.write_all(content)?;
        staged.as_file().set_permissions(Permissions::from_mode(mode))?;
        sync(staged.as_file())?;
        staged.persist(path).map(drop).map_err(|failure| failure.error)
    };
    replace().map_err(failed_to("write", path))
}
