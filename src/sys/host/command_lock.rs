//! This node's half of the pair's lock. The kernel lets go of it however its holder ends.

use std::fs::{File, TryLockError};
use std::os::unix::fs::OpenOptionsExt;

use crate::deadline::{Deadline, millis};
use crate::files::{FileError, failed_to};

const FILE: &str = "/run/podman-etcd.lock";

/// `None` if another command still has the lock at the deadline.
pub fn take(deadline: Deadline) -> Result<Option<File>, FileError> {
    let mut file = Ok(None);
    deadline.poll(millis(20), || {
        file = try_take();
        !matches!(file, Ok(None))
    });
    file
}

/// `None` while another command has the lock.
pub fn try_take() -> Result<Option<File>, FileError> {
    let file = File::options().append(true).create(true).mode(0o600).open(FILE);
    let file = file.map_err(failed_to("open", FILE.as_ref()))?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(failed_to("lock", FILE.as_ref())(error)),
    }
}

/// In doubt it is held.
pub fn is_held() -> bool {
    match File::open(FILE) {
        Ok(file) => file.try_lock_shared().is_err(),
        Err(error) => error.kind() != std::io::ErrorKind::NotFound,
    }
}
