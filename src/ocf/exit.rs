//! Exit codes and exit reasons. Pacemaker picks its recovery by the code.

use std::fmt::Display;
use std::io::Write;

use super::watchdog;
use crate::log;

/// Pacemaker cuts a reason after this many bytes, with no regard for UTF-8.
const REASON_LIMIT: usize = 128;
/// The words that lead a command that changes something, and one that only shows something.
const ADVICE: [&str; 2] = ["; run: ", "; see: "];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    Success = 0,
    /// Pacemaker tries again.
    Error = 1,
    /// Pacemaker bans this node.
    WrongHere = 2,
    Unimplemented = 3,
    /// Pacemaker bans this node.
    NotInstalled = 5,
    /// Pacemaker bans every node.
    WrongEverywhere = 6,
    NotRunning = 7,
    Promoted = 8,
    FailedPromoted = 9,
}

pub struct Exit {
    code: Code,
    reason: Option<String>,
}

impl Code {
    pub(super) fn because(self, reason: impl Display) -> Exit {
        Exit { code: self, reason: Some(reason.to_string()) }
    }
}

impl From<Code> for Exit {
    fn from(code: Code) -> Exit {
        Exit { code, reason: None }
    }
}

impl Exit {
    pub fn report(self) -> Code {
        if let Some(reason) = self.reason {
            let prefix = std::env::var("OCF_EXIT_REASON_PREFIX").unwrap_or_else(|_| "ocf-exit-reason:".into());
            let _ = writeln!(std::io::stderr(), "{prefix}{}", shorten(&log::one_line(&reason)));
            // Second, as the log file may be on the disk that hangs.
            log::error(&reason);
        }
        self.code
    }
}

/// Turns a panic into an exit with a reason. An abort would give Pacemaker no reason, and could leave a core dump with
/// a private key in it.
pub fn report_panics() {
    std::panic::set_hook(Box::new(|panic| {
        let bug = format!("a bug in podman-etcd: {panic}");
        if watchdog::is_goal_reached() {
            log::error(bug);
            std::process::exit(Code::Success as i32);
        }
        std::process::exit(Code::Error.because(bug).report() as i32);
    }));
}

/// Cuts the middle out of a long reason, so that the command to run survives. The log has the whole text.
fn shorten(reason: &str) -> String {
    if reason.len() <= REASON_LIMIT {
        return reason.into();
    }
    let at = ADVICE.iter().filter_map(|lead| reason.rfind(lead)).max();
    let advice = at.map(|at| &reason[at..]).filter(|advice| advice.len() < 64).unwrap_or_default();
    let room = REASON_LIMIT - advice.len() - "...".len();
    let end = (0..=room).rfind(|at| reason.is_char_boundary(*at)).unwrap_or_default();
    format!("{}...{advice}", &reason[..end])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The hook ends the process, so the test runs itself again as a child.
    #[test]
    fn a_panic_fails_an_action_unless_its_goal_is_reached() {
        const WHEN: &str = "PANIC_WHEN";
        if let Ok(when) = std::env::var(WHEN) {
            report_panics();
            (when == "after").then(watchdog::goal_reached);
            panic!("on purpose");
        }
        let name = std::thread::current().name().unwrap().to_owned();
        for (when, code) in [("before", 1), ("after", 0)] {
            let mut child = std::process::Command::new(std::env::current_exe().unwrap());
            let output = child.args(["--exact", &name]).env(WHEN, when).output().unwrap();
            let said = String::from_utf8_lossy(&output.stderr);
            assert_eq!(output.status.code(), Some(code), "{said}");
            assert!(said.contains("a bug in podman-etcd"), "{said}");
        }
    }

    #[test]
    fn a_long_reason_keeps_its_start_and_its_command_and_whole_characters() {
        for advice in ["; run: podman-etcd seed", "; see: podman-etcd status"] {
            let short = shorten(&format!("[rule] {}{advice}", "é".repeat(200)));
            assert!(short.starts_with("[rule] éé") && short.ends_with(&format!("é...{advice}")), "{short}");
            assert!((REASON_LIMIT - 1..=REASON_LIMIT).contains(&short.len()));
        }
    }
}
