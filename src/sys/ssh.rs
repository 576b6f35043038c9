//! Runs this program on the other node, with the administrator's own ssh keys and configuration.

use rules::state::advice::word;

use super::host::program::{self, ProgramError};
use crate::deadline::Deadline;

/// Every way to install the agent puts it here, whatever a remote shell has in its PATH.
pub const PROGRAM: &str = "/usr/lib/ocf/resource.d/tnf/podman-etcd";

/// Never asks for a password, and leaves host keys to the user's own rules.
pub fn run(destination: &str, arguments: &[&str], input: &[u8], deadline: Deadline) -> Result<String, ProgramError> {
    let words: Vec<_> = arguments.iter().map(word).collect();
    let line = format!(r#"$([ "$(id -u)" = 0 ] || echo sudo -n) {PROGRAM} {}"#, words.join(" "));
    let arguments = ["-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=5", "--", destination, &line];
    program::run_fed("ssh", arguments, input, deadline)?.checked()
}

/// Fails unless the program can be run there.
pub fn knock(destination: &str, deadline: Deadline) -> Result<(), ProgramError> {
    run(destination, &["--version"], &[], deadline).map(drop)
}
