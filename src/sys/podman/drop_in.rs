//! Makes systemd stop Pacemaker before the container's scopes, so that etcd leaves in good order at a shutdown.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use crate::deadline::{Deadline, secs};
use crate::files::{self, FileError, failed_to};
use crate::log;
use crate::sys::host::program::{self, Problem, ProgramError};

const TRANSIENT_UNITS: &str = "/run/systemd/transient";
const SWITCHES: [&str; 2] = ["/etc/sysconfig/podman_drop_in", "/etc/default/podman_drop_in"];
/// A `systemctl` that had less time than this may not have reached systemd.
const TIME_TO_ASK: Duration = secs(2);

#[derive(Debug, thiserror::Error)]
pub enum DropInError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Program(#[from] ProgramError),
}

pub fn is_wanted(parameter: Option<bool>) -> bool {
    parameter.unwrap_or_else(|| SWITCHES.iter().any(|switch| Path::new(switch).exists()))
}

pub fn install(container_id: &str, deadline: Deadline) -> Result<(), DropInError> {
    for scope in ["libpod", "libpod-conmon"] {
        let folder = Path::new(TRANSIENT_UNITS).join(format!("{scope}-{container_id}.scope.d"));
        fs::create_dir_all(&folder)
            .and_then(|()| fs::set_permissions(&folder, Permissions::from_mode(0o755)))
            .map_err(failed_to("create", &folder))?;
        files::write(&folder.join("dep.conf"), b"[Unit]\nBefore=pacemaker.service\n", 0o644)?;
    }
    match program::run("systemctl", ["daemon-reload"], deadline.within(secs(5))) {
        // systemd finishes a reload without its client, and asking again would only keep a slow one busy.
        Err(error @ ProgramError { problem: Problem::TimedOut(waited), .. }) if waited >= TIME_TO_ASK => {
            log::warn(format_args!("{error}; leaving the daemon-reload to systemd"));
        }
        ended => _ = ended?.checked()?,
    }
    Ok(())
}
