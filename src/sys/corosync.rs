//! corosync: its timeouts, in force and in its file, and its wait for the peer.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::deadline::{Deadline, secs};
use crate::sys::host::program::{self, ProgramError, garbage};

pub const FILE: &str = "/etc/corosync/corosync.conf";
pub const FILE_LIMIT: usize = 1 << 20;
const CMAPCTL: &str = "corosync-cmapctl";
const PATIENCE: Duration = secs(5);
const DEFAULT_TOKEN_MS: u64 = 3000;

/// In milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timeouts {
    pub token: u64,
    pub consensus: u64,
}

/// The two timeouts as the file gives them, if it does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totem {
    pub token: Option<u64>,
    pub consensus: Option<u64>,
}

/// The running corosync's state.
pub struct Runtime(BTreeMap<String, String>);

impl Runtime {
    pub fn query(deadline: Deadline) -> Result<Runtime, ProgramError> {
        Ok(Runtime::parse(&program::run(CMAPCTL, ["runtime."], deadline.within(PATIENCE))?.checked()?))
    }

    fn parse(text: &str) -> Runtime {
        let entry = |line: &str| Some((line.split_once(' ')?.0.into(), line.split_once(" = ")?.1.trim().into()));
        Runtime(text.lines().filter_map(entry).collect())
    }

    fn number(&self, key: &str) -> Option<u64> {
        self.0.get(&format!("runtime.{key}"))?.parse().ok()
    }

    pub fn timeouts(&self) -> Result<Timeouts, ProgramError> {
        let totem = |name| self.number(&format!("config.totem.{name}")).ok_or_else(|| garbage(CMAPCTL, "no timeouts"));
        Ok(Timeouts { token: totem("token")?, consensus: totem("consensus")? })
    }

    pub fn lacks_two_node(&self) -> bool {
        self.number("votequorum.two_node") == Some(0)
    }

    pub fn waits_for_all(&self) -> bool {
        self.number("votequorum.wait_for_all_status") == Some(1)
    }

    /// A member stays listed after it has left.
    pub fn has_heard_another(&self) -> bool {
        self.0.keys().filter(|key| key.starts_with("runtime.members.") && key.ends_with(".status")).count() > 1
    }
}

/// Unlike `pcs quorum unblock`, this does not tell Pacemaker that the absent node is off.
pub fn cancel_wait_for_all(deadline: Deadline) -> Result<(), ProgramError> {
    let arguments = ["-s", "quorum.cancel_wait_for_all", "u8", "1"];
    program::run(CMAPCTL, arguments, deadline.within(PATIENCE))?.checked().map(drop)
}

/// Has every node read its own file again.
pub fn reload(deadline: Deadline) -> Result<(), ProgramError> {
    program::run("corosync-cfgtool", ["-R"], deadline.within(2 * PATIENCE))?.checked().map(drop)
}

/// Fails if corosync would not start with this file.
pub fn try_file(path: &Path, deadline: Deadline) -> Result<(), ProgramError> {
    let arguments = [OsStr::new("-t"), OsStr::new("-f"), OsStr::new("-c"), path.as_os_str()];
    program::run("corosync", arguments, deadline.within(2 * PATIENCE))?.checked().map(drop)
}

/// What a line of the file is. corosync reads it by lines too.
#[derive(PartialEq)]
enum Line {
    OpensTotem,
    Token(Option<u64>),
    Consensus(Option<u64>),
    Other,
}

fn lines(file: &[u8]) -> impl Iterator<Item = (&[u8], Line)> {
    let mut sections = Vec::new();
    file.split_inclusive(|byte| *byte == b'\n').map(move |bytes| {
        let text = String::from_utf8_lossy(bytes);
        let text = Some(text.trim()).filter(|text| !text.starts_with('#')).unwrap_or_default();
        if let Some(name) = text.strip_suffix('{') {
            sections.push(name.trim().to_owned());
        } else if text == "}" {
            sections.pop();
        }
        let kind = match text.split_once(':').map(|(key, value)| (key.trim(), value.trim().parse().ok())) {
            _ if sections != ["totem"] => Line::Other,
            Some(("token", value)) => Line::Token(value),
            Some(("consensus", value)) => Line::Consensus(value),
            None if text.ends_with('{') => Line::OpensTotem,
            _ => Line::Other,
        };
        (bytes, kind)
    })
}

impl Totem {
    pub fn of(file: &[u8]) -> Totem {
        lines(file).fold(Totem::default(), |totem, (_, line)| match line {
            Line::Token(token) => Totem { token, ..totem },
            Line::Consensus(consensus) => Totem { consensus, ..totem },
            Line::OpensTotem | Line::Other => totem,
        })
    }

    /// With corosync's defaults for two nodes.
    pub fn timeouts(self) -> Timeouts {
        let token = self.token.unwrap_or(DEFAULT_TOKEN_MS);
        Timeouts { token, consensus: self.consensus.unwrap_or(token.saturating_mul(12) / 10) }
    }

    /// The file with these timeouts. Every other line stays as it is, which pcs would not do for comments.
    pub fn put_into(self, file: &[u8]) -> Vec<u8> {
        let (present, mut edited) = (Totem::of(file), Vec::new());
        for (bytes, line) in lines(file) {
            let ending = if bytes.ends_with(b"\r\n") { "\r\n" } else { "\n" };
            let indent = String::from_utf8_lossy(&bytes[..bytes.len() - bytes.trim_ascii_start().len()]);
            let setting = |indent: &str, name, value: Option<u64>| {
                value.map(|value| format!("{indent}{name}: {value}{ending}")).unwrap_or_default().into_bytes()
            };
            match line {
                Line::Token(_) => edited.extend(setting(&indent, "token", self.token)),
                Line::Consensus(_) => edited.extend(setting(&indent, "consensus", self.consensus)),
                Line::Other => edited.extend(bytes),
                Line::OpensTotem => {
                    edited.extend(bytes);
                    edited.extend(setting("    ", "token", self.token.filter(|_| present.token.is_none())));
                    edited.extend(setting("    ", "consensus", self.consensus.filter(|_| present.consensus.is_none())));
                }
            }
        }
        edited
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_two_timeouts_change_and_the_file_comes_back_as_it_was() {
        let file = b"# caf\xe9 token: 1\r\ntotem {\r\n\ttoken: 5000\r\n\t# consensus: 9\r\n\tinterface {\r\n\t\ttoken: 7\r\n\t}\r\n}\r\n";
        let (before, fast) = (Totem::of(file), Totem { token: Some(1000), consensus: Some(300) });
        assert_eq!(before.timeouts(), Timeouts { token: 5000, consensus: 6000 });
        let tuned = fast.put_into(file);
        assert_eq!((Totem::of(&tuned), fast.put_into(&tuned)), (fast, tuned.clone()));
        assert_eq!(before.put_into(&tuned), file);
    }

    #[test]
    fn a_peer_that_has_come_and_gone_was_heard() {
        let alone = "runtime.members.1.status (str) = joined\nruntime.votequorum.wait_for_all_status (u8) = 1\n";
        let runtime = Runtime::parse(alone);
        assert!(runtime.waits_for_all() && !runtime.has_heard_another() && runtime.timeouts().is_err());
        assert!(Runtime::parse(&format!("{alone}runtime.members.2.status (str) = left")).has_heard_another());
    }
}
