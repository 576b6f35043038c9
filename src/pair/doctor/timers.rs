//! What systemd says of a timer, and the command that turns one on.

use crate::deadline::Deadline;
use crate::sys::host::program;

/// A paragraph for each unit. It is empty if systemd does not say.
pub fn states(units: &[&str], deadline: Deadline) -> String {
    let arguments = ["show", "--property=LoadState,ActiveState"].iter().chain(units);
    program::run("systemctl", arguments, deadline).and_then(|output| output.checked()).unwrap_or_default()
}

pub fn has(paragraph: &str, state: &str) -> bool {
    paragraph.lines().any(|line| line == state)
}

pub fn enabling(timer: &str, paragraph: &str) -> String {
    let install = if has(paragraph, "LoadState=not-found") { "podman-etcd install && " } else { "" };
    format!("{install}systemctl enable --now {timer}")
}
