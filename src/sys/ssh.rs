//! Runs this program on the other node, with the administrator's own ssh keys and configuration.

use jiff::Timestamp;
use rules::state::advice::word;

use super::host::program::{self, ProgramError};
use crate::deadline::Deadline;

/// Every way to install the agent puts it here, whatever a remote shell has in its PATH.
pub const PROGRAM: &str = "/usr/lib/ocf/resource.d/tnf/podman-etcd";

pub fn run(destination: &str, arguments: &[&str], input: &[u8], deadline: Deadline) -> Result<String, ProgramError> {
    shell(destination, &as_root(PROGRAM, arguments), input, deadline)
}

/// For what a peer with an older release of this program does not do by itself.
pub fn run_other(destination: &str, program: &str, arguments: &[&str], deadline: Deadline) -> Result<(), ProgramError> {
    shell(destination, &as_root(program, arguments), &[], deadline).map(drop)
}

/// Fails unless the program can be run there. Returns what it says of its version.
pub fn knock(destination: &str, deadline: Deadline) -> Result<String, ProgramError> {
    run(destination, &["--version"], &[], deadline)
}

/// The time there, in whole seconds. It is the last line, as a login script may print others.
pub fn date(destination: &str, deadline: Deadline) -> Option<Timestamp> {
    let said = shell(destination, "date +%s", &[], deadline).ok()?;
    Timestamp::from_second(said.lines().last()?.parse().ok()?).ok()
}

fn as_root(program: &str, arguments: &[&str]) -> String {
    let words: Vec<_> = arguments.iter().map(word).collect();
    format!(r#"$([ "$(id -u)" = 0 ] || echo sudo -n) {program} {}"#, words.join(" "))
}

/// Never asks for a password, and leaves host keys to the user's own rules.
fn shell(destination: &str, line: &str, input: &[u8], deadline: Deadline) -> Result<String, ProgramError> {
    let arguments = ["-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=5", "--", destination, line];
    program::run_fed("ssh", arguments, input, deadline)?.checked()
}
