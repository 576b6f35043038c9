//! corosync: its timeouts, in force and in its file, and its wait for the peer.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use rules::audit::quorum::{BadFile, COROSYNC_CONF, Quorum};
use rules::fencing::totem::NAMES;
pub use rules::fencing::totem::{Timeouts, Totem};

use crate::deadline::{Deadline, secs};
use crate::files::{self, FileError};
use crate::sys::host::program::{self, ProgramError, garbage};

pub const FILE: &str = COROSYNC_CONF;
const FILE_LIMIT: usize = 1 << 20;
const CMAPCTL: &str = "corosync-cmapctl";
const PATIENCE: Duration = secs(5);

/// Returns `None` if there is no such file.
pub fn read_file() -> Result<Option<Vec<u8>>, FileError> {
    files::read(Path::new(FILE), FILE_LIMIT)
}

pub fn quorum(file: &[u8]) -> Quorum {
    let is = |name, value: &str| values(file, ("quorum", name)).last().is_some_and(|it| it == value);
    let [names, addresses] = ["name", "ring0_addr"].map(|key| values(file, ("nodelist.node", key)));
    Quorum {
        nodes: addresses.len(),
        names: [names, addresses].concat(),
        has_device: !values(file, ("quorum.device", "model")).is_empty(),
        two_node: is("two_node", "1"),
        auto_tie_breaker: is("auto_tie_breaker", "1"),
        wait_for_all: !is("wait_for_all", "0"),
    }
}

/// Tries this node's file. Nothing is said of one that is sound, or that cannot be read.
pub fn try_file(deadline: Deadline) -> Option<BadFile> {
    let Some(file) = read_file().ok()? else { return Some(BadFile::Missing) };
    match problem_with(&file, deadline) {
        Ok(problem) => problem.map(BadFile::Refused),
        Err(error) => Some(BadFile::Untried(error.to_string())),
    }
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

/// Whether this node counts the quorum device's vote.
pub fn has_device_vote(deadline: Deadline) -> Result<bool, ProgramError> {
    let listing = program::run("corosync-quorumtool", ["-l"], deadline.within(PATIENCE))?.checked()?;
    Ok(lists_device_vote(&listing))
}

fn lists_device_vote(listing: &str) -> bool {
    listing.lines().any(|line| match Vec::from_iter(line.split_whitespace())[..] {
        ["0" | "0x00000000", votes, "Qdevice", ..] => votes != "0",
        _ => false,
    })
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

/// Why corosync would not start with this file, if it would not.
pub fn problem_with(file: &[u8], deadline: Deadline) -> Result<Option<String>, ProgramError> {
    // The trial would otherwise write into corosync's own log that corosync has exited.
    let quiet = b"\nlogging {\nto_syslog: no\nto_logfile: no\nto_stderr: yes\ntimestamp: off\n}\n";
    let arguments = ["-t", "-f", "-c", "/dev/stdin"];
    let trial = program::run_fed("corosync", arguments, &[file, quiet].concat(), deadline.within(2 * PATIENCE))?;
    match trial.status.code() {
        Some(0) => Ok(later_problem(file)),
        Some(_) => Ok(Some(complaint(&trial.stderr).replace("/dev/stdin", FILE))),
        None => Err(trial.failure()),
    }
}

/// corosync's last line only says that it exits.
fn complaint(stderr: &str) -> String {
    let line = stderr.lines().rfind(|line| !line.trim().is_empty() && !line.contains("Cluster Engine exiting"));
    let line = line.unwrap_or("it gives no reason");
    line.split_once("] ").map_or(line, |(_, text)| text).trim().chars().take(200).collect()
}

/// What a real start meets, and the trial does not.
fn later_problem(file: &[u8]) -> Option<String> {
    let last = |section, key| values(file, (section, key)).pop();
    if let Some(provider) = last("quorum", "provider").filter(|name| name != "corosync_votequorum") {
        return Some(format!("there is no quorum provider {provider}"));
    }
    if last("quorum", "two_node").is_some_and(|it| it == "1") && last("quorum.device", "model").is_some() {
        return Some("two_node and a quorum device exclude each other".into());
    }
    if last("logging", "to_logfile")? != "yes" {
        return None;
    }
    let log = last("logging", "logfile")?;
    let folder = Path::new(&log).parent().filter(|folder| folder.is_absolute())?;
    (!folder.exists()).then(|| format!("the folder of its log, {}, does not exist", folder.display()))
}

const TOTEM: &str = "totem";
const LINK: &str = "totem.interface";

/// The section and key of one of [`NAMES`].
fn key_of(name: &str) -> (&str, &str) {
    (if name.starts_with("knet_") { LINK } else { TOTEM }, name)
}

/// corosync reads its file by lines too.
struct Line {
    bytes: Vec<u8>,
    /// It is empty for a comment.
    text: String,
    /// The section that the line is in, or opens.
    section: String,
}

fn lines(file: &[u8]) -> Vec<Line> {
    let mut sections = Vec::new();
    let line = |bytes: &[u8]| {
        let text = Some(String::from_utf8_lossy(bytes).trim().to_owned()).filter(|text| !text.starts_with('#'));
        let text = text.unwrap_or_default();
        sections.extend(text.strip_suffix('{').map(|name| name.trim().to_owned()));
        let section = sections.join(".");
        if text == "}" {
            sections.pop();
        }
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

/// Reads and edits the timeouts in `corosync.conf`.
pub trait TotemFile {
    fn of(file: &[u8]) -> Totem;

    /// Reads this node's file. A file that cannot be read gives no timeouts.
    fn here() -> Totem {
        Totem::of(&read_file().ok().flatten().unwrap_or_default())
    }

    /// Returns the file with these settings. pcs would drop its comments.
    fn put_into(self, file: &[u8]) -> Vec<u8>;
}

impl TotemFile for Totem {
    fn of(file: &[u8]) -> Totem {
        Totem::from_values(NAMES.map(|name| values(file, key_of(name)).pop()?.parse().ok()))
    }

    fn put_into(self, file: &[u8]) -> Vec<u8> {
        let changes = Totem::of(file).differences(self);
        without_empty_link(
            &changes.fold(file.into(), |file: Vec<u8>, (name, _, value)| with_setting(&file, key_of(name), value)),
        )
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
    fn a_file_can_pass_the_trial_and_still_fail_a_start() {
        let objects = |text: &str| later_problem(text.as_bytes()).is_some();
        assert!(!objects("quorum {\nprovider: corosync_votequorum\ntwo_node: 1\n}"));
        assert!(objects("quorum {\nprovider: corosync_votequorom\n}"));
        assert!(objects("quorum {\ntwo_node: 1\ndevice {\nmodel: net\n}\n}"));
        let log = |switch| format!("logging {{\nto_logfile: {switch}\nlogfile: /no/such/folder/corosync.log\n}}");
        assert!(objects(&log("yes")) && !objects(&log("no")));
    }

    #[test]
    fn only_the_device_s_own_line_gives_its_vote() {
        let nodes = "    Nodeid      Votes    Qdevice Name\n         1          1    A,V,NMW a (local)\n";
        assert!(lists_device_vote(&format!("{nodes}         0          1            Qdevice\n")));
        assert!(!lists_device_vote(&format!("{nodes}         0          0            Qdevice (votes 1)\n")));
        assert!(!lists_device_vote(nodes));
    }

    #[test]
    fn a_peer_that_has_come_and_gone_was_heard() {
        let alone = "runtime.members.1.status (str) = joined\nruntime.votequorum.wait_for_all_status (u8) = 1\n";
        let runtime = Runtime::parse(alone);
        assert!(runtime.waits_for_all() && !runtime.has_heard_another() && runtime.timeouts().is_err());
        assert!(Runtime::parse(&format!("{alone}runtime.members.2.status (str) = left")).has_heard_another());
    }
}
