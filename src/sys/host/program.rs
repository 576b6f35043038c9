//! Runs an outside program with an argument list, a deadline and a limit on its output.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{AccessFlags, Pid, access};

use super::process::kill_descendants;
use crate::deadline::{Deadline, millis};

const OUTPUT_LIMIT: usize = 8 << 20;
/// A year of the archive's names.
const LISTING_LIMIT: usize = 160 << 20;

#[derive(Debug, thiserror::Error)]
#[error("{program} {problem}")]
pub struct ProgramError {
    pub program: &'static str,
    pub problem: Problem,
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("is not installed")]
    Missing,
    #[error("could not be run: {0}")]
    Io(#[from] io::Error),
    #[error("did not end within {:.1} s", .0.as_secs_f32())]
    TimedOut(Duration),
    #[error("was not run, as the action had used up its time")]
    NoTime,
    #[error("printed more than {} MiB", .0 >> 20)]
    Flooded(usize),
    #[error("failed ({0}): {1}")]
    Failed(ExitStatus, String),
    #[error("printed something unexpected: {0}")]
    Garbage(String),
}

impl ProgramError {
    /// Whether the program ran to its end and said no.
    pub fn is_refusal(&self) -> bool {
        matches!(self.problem, Problem::Failed(..))
    }
}

#[derive(Debug)]
pub struct Output {
    program: &'static str,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Standard output, if the program succeeded.
    pub fn checked(self) -> Result<String, ProgramError> {
        if self.status.success() { Ok(self.stdout) } else { Err(self.failure()) }
    }

    pub fn failure(&self) -> ProgramError {
        // podman follows the cause of a usage error with a pointer to its help.
        let tells = |line: &&str| !line.trim().is_empty() && !line.starts_with("See 'podman ");
        let last_words = self.stderr.lines().rfind(tells).unwrap_or("no message");
        ProgramError { program: self.program, problem: Problem::Failed(self.status, excerpt(last_words)) }
    }
}

pub fn garbage(program: &'static str, why: impl ToString) -> ProgramError {
    ProgramError { program, problem: Problem::Garbage(excerpt(&why.to_string())) }
}

fn excerpt(text: &str) -> String {
    text.trim().chars().take(300).collect()
}

pub fn is_installed(program: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
    std::env::split_paths(&path).any(|folder| access(&folder.join(program), AccessFlags::X_OK).is_ok())
}

pub fn run<A: AsRef<OsStr>>(
    program: &'static str,
    arguments: impl IntoIterator<Item = A>,
    deadline: Deadline,
) -> Result<Output, ProgramError> {
    run_on(program, arguments, (Stdio::null(), OUTPUT_LIMIT), deadline)
}

/// Runs a program that may print a long list.
pub fn run_listing<A: AsRef<OsStr>>(
    program: &'static str,
    arguments: impl IntoIterator<Item = A>,
    deadline: Deadline,
) -> Result<Output, ProgramError> {
    run_on(program, arguments, (Stdio::null(), LISTING_LIMIT), deadline)
}

/// Runs a program with this input, which comes from a file in memory, so that a program that does not read it holds
/// nothing up.
pub fn run_fed<A: AsRef<OsStr>>(
    program: &'static str,
    arguments: impl IntoIterator<Item = A>,
    input: &[u8],
    deadline: Deadline,
) -> Result<Output, ProgramError> {
    let fill = || {
        let file = File::from(memfd_create(c"input", MFdFlags::MFD_CLOEXEC)?);
        file.write_all_at(input, 0).map(|()| file)
    };
    let input = fill().map_err(|why| ProgramError { program, problem: why.into() })?;
    run_on(program, arguments, (input.into(), OUTPUT_LIMIT), deadline)
}

fn run_on<A: AsRef<OsStr>>(
    program: &'static str,
    arguments: impl IntoIterator<Item = A>,
    (input, limit): (Stdio, usize),
    deadline: Deadline,
) -> Result<Output, ProgramError> {
    let failed = |problem| ProgramError { program, problem };
    if deadline.has_passed() {
        return Err(failed(Problem::NoTime));
    }
    let mut command = Command::new(program);
    // podman would hand a service's notification socket to the container.
    command.args(arguments).env_remove("NOTIFY_SOCKET");
    // Enabling a unit would spend half a second on the links of its SysV script, which systemd does not use.
    command.env("SYSTEMCTL_SKIP_SYSV", "1");
    let spawned = command.stdin(input).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = spawned.map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => failed(Problem::Missing),
        _ => failed(error.into()),
    })?;
    let (status, [stdout, stderr]) = collect(&mut child, limit, deadline).map_err(|problem| {
        // Stopped first, or it could start a new child in between.
        if matches!(child.try_wait(), Ok(None)) {
            let _ = kill(Pid::from_raw(child.id() as i32), Signal::SIGSTOP);
            kill_descendants(child.id() as i32);
            let _ = child.kill();
        }
        // One that is stuck in the kernel cannot be reaped, and must not hold the action up.
        Deadline::after(millis(200)).poll(millis(2), || !matches!(child.try_wait(), Ok(None)));
        failed(problem)
    })?;
    let text = |bytes| String::from_utf8(bytes).unwrap_or_else(|bad| String::from_utf8_lossy(bad.as_bytes()).into());
    Ok(Output { program, status, stdout: text(stdout), stderr: text(stderr) })
}

/// Collects a program's output. It ends with the program, and not with its pipes: a daemon that it started may keep
/// those open.
fn collect(child: &mut Child, limit: usize, deadline: Deadline) -> Result<(ExitStatus, [Vec<u8>; 2]), Problem> {
    let allowed = deadline.left();
    let pipes = [child.stdout.take().map(OwnedFd::from), child.stderr.take().map(OwnedFd::from)];
    let mut pipes = pipes.map(|pipe| pipe.map(File::from));
    let mut output = [Vec::new(), Vec::new()];
    loop {
        let status = child.try_wait()?;
        let mut got_more = false;
        for (pipe, text) in pipes.iter_mut().zip(&mut output) {
            got_more |= read_some(pipe, text)?;
        }
        match status {
            _ if output.iter().map(Vec::len).sum::<usize>() > limit => return Err(Problem::Flooded(limit)),
            Some(status) if !got_more => return Ok((status, output)),
            _ if deadline.has_passed() => return Err(Problem::TimedOut(allowed)),
            _ if got_more => {}
            _ => {
                let open = pipes.iter().flatten().map(|pipe| PollFd::new(pipe.as_fd(), PollFlags::POLLIN));
                let mut open: Vec<_> = open.collect();
                let pause = if open.is_empty() { 1u8 } else { 20 };
                let _ = poll(&mut open, pause);
            }
        }
    }
}

fn read_some(pipe: &mut Option<File>, text: &mut Vec<u8>) -> io::Result<bool> {
    let Some(open) = pipe else { return Ok(false) };
    if !matches!(poll(&mut [PollFd::new(open.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO), Ok(1)) {
        return Ok(false);
    }
    let mut chunk = [0; 16 * 1024];
    let length = open.read(&mut chunk)?;
    text.extend_from_slice(&chunk[..length]);
    if length == 0 {
        *pipe = None;
    }
    Ok(length > 0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::deadline::secs;
    use crate::sys::host::process::Process;

    fn sh(script: &str, limit: Duration) -> Result<Output, ProgramError> {
        run("sh", ["-c", script], Deadline::after(limit))
    }

    #[test]
    fn a_failure_names_the_program_and_its_last_words() {
        let error = sh("echo first >&2; echo last >&2; exit 3", secs(20)).unwrap().checked().unwrap_err();
        assert_eq!(error.to_string(), "sh failed (exit status: 3): last");
    }

    #[test]
    fn a_hung_program_is_killed_with_its_children() {
        let folder = tempfile::tempdir().unwrap();
        let pid_file = folder.path().join("pid");
        let error = sh(&format!("sleep 600 & echo $! >{}; wait", pid_file.display()), secs(2)).unwrap_err();
        assert!(matches!(error.problem, Problem::TimedOut(_)), "{error}");
        let pid = std::fs::read_to_string(pid_file).unwrap().trim().parse().unwrap();
        assert!(Deadline::after(secs(20)).poll(millis(5), || Process::with_pid(pid).is_none()));
    }

    #[test]
    fn input_of_any_size_reaches_the_program() {
        let counted = run_fed("wc", ["-c"], &[0; 1 << 20], Deadline::after(secs(20))).unwrap();
        assert_eq!(counted.checked().unwrap().trim(), "1048576");
    }

    #[test]
    fn endless_output_is_cut_off() {
        assert!(matches!(sh("yes", secs(20)).unwrap_err().problem, Problem::Flooded(_)));
    }

    #[test]
    fn a_daemon_that_keeps_the_pipe_does_not_hold_the_call() {
        let pid = sh("sleep 600 & echo $!", secs(20)).unwrap().checked().unwrap();
        let daemon = Process::with_pid(pid.trim().parse().unwrap()).unwrap();
        assert!(daemon.end(nix::sys::signal::Signal::SIGKILL, Deadline::after(secs(20))));
    }

    #[test]
    fn a_missing_program_is_told_from_a_failing_one() {
        let error = run("podman-etcd-no-such-program", [""; 0], Deadline::after(secs(20))).unwrap_err();
        assert!(matches!(error.problem, Problem::Missing));
    }
}
