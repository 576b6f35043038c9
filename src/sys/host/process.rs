//! A process, known by its PID and start time so that a reused PID is not mistaken for it.

use std::fs;
use std::time::{Duration, SystemTime};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rules::memory::ProcessId;
use serde::{Deserialize, Serialize};

use crate::deadline::{Deadline, millis};

/// The unit of times in `/proc`, on every architecture.
const TICK: Duration = millis(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub pid: i32,
    started: u64,
}

impl From<ProcessId> for Process {
    fn from(ProcessId { pid, started }: ProcessId) -> Process {
        Process { pid, started }
    }
}

impl From<Process> for ProcessId {
    fn from(Process { pid, started }: Process) -> ProcessId {
        ProcessId { pid, started }
    }
}

struct Stat {
    name: String,
    parent: i32,
    cpu: u64,
    started: u64,
}

/// A process's line in `/proc`, or `None` once every thread has ended. Until then the process keeps its ports and
/// locks.
fn stat(pid: i32) -> Option<Stat> {
    let text = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let text = String::from_utf8_lossy(&text);
    let (name, rest) = text.split_once('(')?.1.rsplit_once(')')?;
    let fields: Vec<&str> = rest.split_whitespace().collect();
    // Numbered as in proc_pid_stat(5).
    let number = |field: usize| fields.get(field - 3)?.parse::<u64>().ok();
    if matches!(*fields.first()?, "Z" | "X") && number(20)? <= 1 {
        return None;
    }
    let parent = i32::try_from(number(4)?).ok()?;
    Some(Stat { name: name.into(), parent, cpu: number(14)? + number(15)?, started: number(22)? })
}

fn all() -> impl Iterator<Item = (Process, Stat)> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        stat(pid).map(|stat| (Process { pid, started: stat.started }, stat))
    })
}

impl Process {
    pub fn with_pid(pid: i32) -> Option<Process> {
        stat(pid).filter(|_| pid > 0).map(|stat| Process { pid, started: stat.started })
    }

    pub fn own() -> Option<Process> {
        Process::with_pid(std::process::id() as i32)
    }

    /// Pacemaker's controller on this node, and not one in a container.
    pub fn controller() -> Option<Process> {
        // Unlike the namespace itself, its depth can be read for another user's process.
        let depth = |pid: &str| {
            let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
            Some(status.lines().find(|line| line.starts_with("NSpid:"))?.split_whitespace().count())
        };
        let is_here = |process: &Process| depth(&process.pid.to_string()) == depth("self");
        all().filter(|(_, stat)| stat.name == "pacemaker-contr").map(|(process, _)| process).find(is_here)
    }

    /// Finds etcd without podman, whose own command line has the same argument.
    pub fn with_argument(argument: &str) -> Option<Process> {
        let has_it = |process: &Process| {
            let line = fs::read(format!("/proc/{}/cmdline", process.pid)).unwrap_or_default();
            line.split(|byte| *byte == 0).any(|word| word == argument.as_bytes())
        };
        all().filter(|(_, stat)| stat.name != "podman").map(|(process, _)| process).find(has_it)
    }

    fn stat(self) -> Option<Stat> {
        stat(self.pid).filter(|stat| stat.started == self.started)
    }

    /// Whether one of the process's files in `/proc`, such as `cgroup`, holds the text.
    pub fn mentions(self, file: &str, text: &str) -> bool {
        fs::read(format!("/proc/{}/{file}", self.pid)).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(text))
    }

    pub fn is_alive(self) -> bool {
        self.stat().is_some()
    }

    pub fn cpu_ticks(self) -> Option<u64> {
        self.stat().map(|stat| stat.cpu)
    }

    pub fn started_at(self) -> SystemTime {
        let since_boot = TICK.mul_f64(self.started as f64);
        SystemTime::now() - super::uptime().saturating_sub(since_boot)
    }

    /// Sends the signal, and says whether the process has ended by the deadline.
    pub fn end(self, signal: Signal, deadline: Deadline) -> bool {
        self.signal(signal);
        deadline.poll(millis(5), || !self.is_alive())
    }

    fn signal(self, signal: Signal) {
        if self.is_alive() {
            // It may have ended just now, and callers look at the outcome.
            let _ = kill(Pid::from_raw(self.pid), signal);
        }
    }
}

/// Kills all that descends from `pid`. Children stay in the agent's process group, so that Pacemaker's kill reaches
/// them too; a container is no descendant, as conmon detaches.
pub fn kill_descendants(pid: i32) {
    let everyone: Vec<_> = all().collect();
    let mut parents = vec![pid];
    while let Some(parent) = parents.pop() {
        for (child, _) in everyone.iter().filter(|(_, stat)| stat.parent == parent) {
            child.signal(Signal::SIGKILL);
            parents.push(child.pid);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::deadline::secs;

    #[test]
    fn a_killed_process_is_gone_before_it_is_reaped() {
        let mut child = std::process::Command::new("sleep").arg("600").spawn().unwrap();
        let process = Process::with_pid(child.id() as i32).unwrap();
        assert!(process.is_alive());
        assert!(process.end(Signal::SIGKILL, Deadline::after(secs(20))));
        child.wait().unwrap();
    }

    #[test]
    fn a_reused_pid_is_another_process() {
        let me = Process::own().unwrap();
        assert!(!Process { started: me.started - 1, ..me }.is_alive());
    }
}
