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

/// The timeouts as the file gives them, if it does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totem {
    pub token: Option<u64>,
    pub consensus: Option<u64>,
    pub ping_interval: Option<u64>,
    pub ping_timeout: Option<u64>,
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

    pub fn has_only_first_link(&self) -> bool {
        let mut links = self.0.keys().filter_map(|key| key.strip_prefix("runtime.config.totem.interface."));
        links.all(|rest| rest.starts_with("0."))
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

const TOTEM: &str = "totem";
const LINK: &str = "totem.interface";
/// The section and key of each of [`Totem::values`].
const KEYS: [(&str, &str); 4] =
    [(TOTEM, "token"), (TOTEM, "consensus"), (LINK, "knet_ping_interval"), (LINK, "knet_ping_timeout")];

/// corosync reads its file by lines too.
struct Line {
    bytes: Vec<u8>,
    /// Empty for a comment.
    text: String,
    /// The one that it is in, or opens.
    section: String,
}

fn lines(file: &[u8]) -> Vec<Line> {
    let mut sections = Vec::new();
    let line = |bytes: &[u8]| {
        let text = Some(String::from_utf8_lossy(bytes).trim().to_owned()).filter(|text| !text.starts_with('#'));
        let text = text.unwrap_or_default();
        sections.extend(text.strip_suffix('{').map(|name| name.trim().to_owned()));
        let section = sections.join(".");
        sections.pop_if(|_| text == "}");
        Line { bytes: bytes.into(), text, section }
    };
    file.split_inclusive(|byte| *byte == b'\n').map(line).collect()
}

impl Line {
    fn value(&self, (section, key): (&str, &str)) -> Option<&str> {
        self.text
            .split_once(':')
            .filter(|(name, _)| self.section == section && name.trim() == key)
            .map(|it| it.1.trim())
    }

    fn opens(&self, section: &str) -> bool {
        self.section == section && self.text.ends_with('{')
    }

    /// A line with this one's ending, and its indent and some more.
    fn beside(&self, indent: &str, text: &str) -> Vec<u8> {
        let own = &self.bytes[..self.bytes.len() - self.bytes.trim_ascii_start().len()];
        let ending = if self.bytes.ends_with(b"\r\n") { "\r\n" } else { "\n" };
        [own, format!("{indent}{text}{ending}").as_bytes()].concat()
    }
}

/// Every value of a key in a section, such as `nodelist.node`.
pub fn values(file: &[u8], key: (&str, &str)) -> Vec<String> {
    lines(file).iter().filter_map(|line| line.value(key).map(str::to_owned)).collect()
}

/// Every other line stays as it is.
fn with_setting(file: &[u8], key: (&str, &str), value: Option<u64>) -> Vec<u8> {
    let lines = lines(file);
    let setting =
        |beside: &Line, indent| value.map(|it| beside.beside(indent, &format!("{}: {it}", key.1))).unwrap_or_default();
    let is_set = lines.iter().any(|line| line.value(key).is_some());
    let lacks_link = key.0 == LINK && value.is_some() && !lines.iter().any(|line| line.opens(LINK));
    let edit = |line: &Line| match line.value(key) {
        Some(_) => setting(line, ""),
        None if line.opens(key.0) && !is_set => [line.bytes.clone(), setting(line, "    ")].concat(),
        None if line.opens(TOTEM) && lacks_link => {
            let [opens, number, closes] =
                ["interface {", "    linknumber: 0", "}"].map(|text| line.beside("    ", text));
            [line.bytes.clone(), opens, number, setting(line, "        "), closes].concat()
        }
        None => line.bytes.clone(),
    };
    lines.iter().flat_map(edit).collect()
}

fn without_empty_link(file: &[u8]) -> Vec<u8> {
    let mut lines = lines(file);
    let is_empty = |it: &[Line]| it[0].opens(LINK) && it[1].value((LINK, "linknumber")).is_some() && it[2].text == "}";
    if let Some(at) = lines.windows(3).position(is_empty) {
        lines.drain(at..at + 3);
    }
    lines.into_iter().flat_map(|line| line.bytes).collect()
}

impl Totem {
    pub fn of(file: &[u8]) -> Totem {
        Totem::from_values(KEYS.map(|key| values(file, key).pop()?.parse().ok()))
    }

    fn from_values([token, consensus, ping_interval, ping_timeout]: [Option<u64>; 4]) -> Totem {
        Totem { token, consensus, ping_interval, ping_timeout }
    }

    /// With each value that differs between `old` and `new` as in `new`.
    pub fn with_changes(self, old: Totem, new: Totem) -> Totem {
        let [own, old, new] = [self, old, new].map(Totem::values);
        Totem::from_values(std::array::from_fn(|at| if old[at] == new[at] { own[at] } else { new[at] }))
    }

    fn values(self) -> [Option<u64>; 4] {
        [self.token, self.consensus, self.ping_interval, self.ping_timeout]
    }

    /// Each key, with its value here and in the other.
    pub fn differences(
        self,
        other: Totem,
    ) -> impl Iterator<Item = ((&'static str, &'static str), Option<u64>, Option<u64>)> {
        let all = KEYS.into_iter().zip(self.values()).zip(other.values());
        all.map(|((key, own), others)| (key, own, others)).filter(|(_, own, others)| own != others)
    }

    /// With corosync's defaults for two nodes.
    pub fn timeouts(self) -> Timeouts {
        let token = self.token.unwrap_or(DEFAULT_TOKEN_MS);
        Timeouts { token, consensus: self.consensus.unwrap_or(token.saturating_mul(12) / 10) }
    }

    /// The file with these settings. pcs would drop its comments.
    pub fn put_into(self, file: &[u8]) -> Vec<u8> {
        let changes = Totem::of(file).differences(self);
        without_empty_link(&changes.fold(file.into(), |file: Vec<u8>, (key, _, value)| with_setting(&file, key, value)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_timeouts_change_and_the_file_comes_back_as_it_was() {
        let fast =
            Totem { token: Some(1000), consensus: Some(300), ping_interval: Some(200), ping_timeout: Some(5000) };
        for link in ["", "\tinterface {\r\n\t\tlinknumber: 0\r\n\t\ttoken: 7\r\n\t}\r\n"] {
            let file =
                [b"# caf\xe9 token: 1\r\ntotem {\r\n\ttoken: 5000\r\n\t# consensus: 9\r\n", link.as_bytes(), b"}\r\n"]
                    .concat();
            let before = Totem::of(&file);
            assert_eq!(before.timeouts(), Timeouts { token: 5000, consensus: 6000 });
            let tuned = fast.put_into(&file);
            assert_eq!((Totem::of(&tuned), fast.put_into(&tuned)), (fast, tuned.clone()));
            assert_eq!(lines(&tuned).iter().filter(|line| line.opens(LINK)).count(), 1);
            assert_eq!(before.put_into(&tuned), file);
        }
    }

    #[test]
    fn a_peer_that_has_come_and_gone_was_heard() {
        let alone = "runtime.members.1.status (str) = joined\nruntime.votequorum.wait_for_all_status (u8) = 1\n";
        let runtime = Runtime::parse(alone);
        assert!(runtime.waits_for_all() && !runtime.has_heard_another() && runtime.timeouts().is_err());
        assert!(Runtime::parse(&format!("{alone}runtime.members.2.status (str) = left")).has_heard_another());
    }
}
