//! etcd's locks on its segments: open-file-description locks, which `flock` does not see.

use std::fs::File;
use std::io;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};

use super::error::WalError;
use super::segment::Segment;
use crate::files::{failed_to, unless_missing};

/// A segment that is open for writing, and that etcd cannot open until this is dropped.
pub struct Locked(pub File);

impl Locked {
    pub fn take(segment: &Segment) -> Result<Self, WalError> {
        let file = segment.open(File::options().write(true)).map_err(failed_to("open", &segment.path))?;
        match fcntl(&file, FcntlArg::F_OFD_SETLK(&whole_file(libc::F_WRLCK))) {
            Ok(_) => Ok(Self(file)),
            Err(Errno::EAGAIN | Errno::EACCES) => Err(WalError::Locked { path: segment.path.clone() }),
            Err(errno) => Err(failed_to("lock", &segment.path)(errno.into()).into()),
        }
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        // Closing is not enough while a child that is being started shares the descriptor.
        let _ = fcntl(&self.0, FcntlArg::F_OFD_SETLK(&whole_file(libc::F_UNLCK)));
    }
}

/// Whether any segment is locked. It tries every one, because etcd lets go of a new one for a moment after naming it.
pub fn any_held(segments: &[Segment]) -> Result<bool, WalError> {
    for segment in segments.iter().rev() {
        if unless_missing(is_held(segment)).map_err(failed_to("test the lock on", &segment.path))? == Some(true) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn is_held(segment: &Segment) -> io::Result<bool> {
    let mut lock = whole_file(libc::F_WRLCK);
    fcntl(segment.open(&mut File::options())?, FcntlArg::F_OFD_GETLK(&mut lock))?;
    Ok(libc::c_int::from(lock.l_type) != libc::F_UNLCK)
}

fn whole_file(kind: libc::c_int) -> libc::flock {
    libc::flock { l_type: kind as _, l_whence: libc::SEEK_SET as _, l_start: 0, l_len: 0, l_pid: 0 }
}
