//! The short-lived containers in which the agent runs a tool of the image.

use super::{QUICK, remove, run};
use crate::deadline::{Deadline, millis, secs};
use crate::log;
use crate::sys::host::program::ProgramError;

const LABEL: &str = "io.podman-etcd.helper";

/// A helper is known by its label alone. podman makes its name up, so it never takes that of another container.
pub struct Helper {
    label: String,
}

impl Helper {
    /// The helper for one job. `owner` is the name of etcd's own container.
    pub fn new(owner: &str, job: &str) -> Helper {
        Helper { label: format!("{LABEL}={owner}/{job}") }
    }

    /// The option that makes `podman run` start this helper.
    pub fn option(&self) -> String {
        format!("--label={}", self.label)
    }

    /// Removes this helper's container, and any that a killed agent has left running.
    pub fn end(&self, deadline: Deadline) -> Result<(), ProgramError> {
        let arguments = ["ps", "--all", "--quiet", "--no-trunc", &format!("--filter=label={}", self.label)];
        let listed = run(arguments, deadline.within(QUICK))?.checked()?;
        listed.split_whitespace().try_for_each(|id| remove(id, deadline))
    }

    /// Ends a container that is being run, which podman may make only after the first look for it.
    pub fn end_until(&self, deadline: Deadline, is_gone: impl Fn() -> bool) {
        deadline.poll(millis(10), || {
            self.end(Deadline::after(secs(3))).unwrap_or_else(log::debug);
            Deadline::after(secs(1)).poll(millis(5), &is_gone)
        });
    }
}
