//! The gate's place on this node: a link to this program, among Pacemaker's fence agents.

use std::path::Path;

use nix::unistd::{AccessFlags, access};

use super::ssh::PROGRAM;
use crate::files::{self, FileError, failed_to, folder_of};

pub const AGENT: &str = "fence_podman_etcd";
/// Pacemaker looks for fence agents nowhere else.
pub const PATH: &str = "/usr/sbin/fence_podman_etcd";

pub fn is_linked() -> bool {
    access(PATH, AccessFlags::X_OK).is_ok()
}

pub fn can_be_linked() -> bool {
    is_linked() || access(folder_of(PATH.as_ref()), AccessFlags::W_OK).is_ok()
}

/// The link leads to the one name that is always this program, as the heartbeat name can go back to the shell agent.
pub fn link() -> Result<(), FileError> {
    let path = Path::new(PATH);
    if !is_linked() {
        files::remove(path)?;
        std::os::unix::fs::symlink(PROGRAM, path).map_err(failed_to("create", path))?;
    }
    files::sync_folder(folder_of(path))
}
