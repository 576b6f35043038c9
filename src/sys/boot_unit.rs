//! The systemd unit that lets the only voter boot alone. It is in `/etc`, as `/usr` may be read-only.

use std::path::Path;

use crate::deadline::Deadline;
use crate::files::{self, FileError};
use crate::sys::host::program::{self, ProgramError};

pub const NAME: &str = "podman-etcd-boot-alone.service";
/// The unit and the link that enables it, as paths from the root.
pub const FILES: [&str; 2] = [
    "etc/systemd/system/podman-etcd-boot-alone.service",
    "etc/systemd/system/corosync.service.wants/podman-etcd-boot-alone.service",
];

/// The command in the heading of a unit that goes with the witness.
pub const BY_WITNESS: &str = "witness set";

#[derive(Debug, thiserror::Error)]
pub enum UnitError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Program(#[from] ProgramError),
}

fn heading(command: &str) -> String {
    format!("# Written by `podman-etcd {command}`.\n")
}

/// Whether booting alone is on, be it by `tune` or for a witness.
pub fn is_enabled() -> bool {
    FILES.iter().all(|file| Path::new("/").join(file).exists()) && !is_unasked()
}

/// Whether `tune` has turned booting alone on.
pub fn is_on() -> bool {
    is_enabled() && !is_from(BY_WITNESS)
}

/// Whether the unit is one that the `setup` of 0.1.0 wrote on every pair. Such a unit does nothing, and the agent
/// removes it.
pub fn is_unasked() -> bool {
    is_from("setup")
}

pub fn is_from(command: &str) -> bool {
    let text = files::read(&Path::new("/").join(FILES[0]), 64 << 10).ok().flatten();
    text.is_some_and(|text| text.starts_with(heading(command).as_bytes()))
}

/// Writes the unit and enables it. `agent` is this program's path, and `command` the one that is running.
pub fn turn_on(agent: &str, resource: &str, command: &str, deadline: Deadline) -> Result<(), UnitError> {
    let text = format!(
        "{}[Unit]
Description=Let a node of podman-etcd boot without its peer
Documentation=man:podman-etcd-tune(8)
After=corosync.service pacemaker.service
PartOf=corosync.service
ConditionFileIsExecutable={agent}

[Service]
ExecStart={agent} boot-alone --resource {resource}
Restart=on-abnormal

[Install]
WantedBy=corosync.service
",
        heading(command)
    );
    files::write_durably(&Path::new("/").join(FILES[0]), text.as_bytes(), 0o644)?;
    program::run("systemctl", ["enable", "--now", NAME], deadline)?.checked()?;
    // systemd does not sync its link, and the unit is for the boot after a power cut.
    let link = Path::new("/").join(FILES[1]);
    Ok(link.ancestors().skip(1).take(2).try_for_each(files::sync_folder)?)
}

pub fn turn_off(deadline: Deadline) -> Result<(), UnitError> {
    program::run("systemctl", ["disable", "--now", NAME], deadline)?.checked()?;
    files::remove(&Path::new("/").join(FILES[0]))?;
    Ok(())
}
