//! Watching an order being carried out.

use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

use super::output::say;
use crate::deadline::{Deadline, millis, secs};
use crate::engine::backup::Meter;
use crate::error::Error;
use crate::log::one_line;

const LOOK_EVERY: Duration = millis(300);
const BAR_WIDTH: usize = 30;
const HELD: [Signal; 4] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT];

#[derive(clap::Args)]
pub struct Patience {
    /// How long to wait for the outcome
    #[arg(long, value_name = "SECONDS", default_value_t = 600, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
}

/// A bar on a terminal, and elsewhere a line for each stage.
///
/// While it lives, Ctrl-C or a lost connection only ends the wait, so that the command can clear up. Programs
/// started meanwhile inherit that, so it must not be alive across the launch of etcd.
pub struct Progress {
    pub deadline: Deadline,
    signals: SignalFd,
    interrupted: bool,
    began: Instant,
    percent: u64,
    stage: String,
}

impl Progress {
    pub fn begin(patience: &Patience) -> Result<Progress, Error> {
        let held = SigSet::from_iter(HELD);
        let flags = SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC;
        let signals = SignalFd::with_flags(&held, flags).and_then(|signals| held.thread_block().map(|()| signals));
        Ok(Progress {
            deadline: Deadline::after(secs(patience.timeout.into())),
            signals: signals.map_err(|why| Error::Unknown(format!("cannot hold signals back: {why}")))?,
            interrupted: false,
            began: Instant::now(),
            percent: 0,
            stage: String::new(),
        })
    }

    pub fn show(&mut self, percent: u64, stage: &str) {
        let stage = one_line(stage);
        let seconds = self.began.elapsed().as_secs();
        self.percent = percent.clamp(self.percent, 100);
        if std::io::stdout().is_terminal() {
            let done = "=".repeat(self.percent as usize * BAR_WIDTH / 100);
            redraw(&format!("[{done:BAR_WIDTH$}] {:>3}% {seconds:>2}s {stage}", self.percent));
        } else if stage != self.stage {
            say(format_args!("{seconds:>3} s  {stage}"));
        }
        self.stage = stage;
    }

    /// Prints lines that stay above the bar.
    pub fn interject(&mut self, text: &str) {
        if std::io::stdout().is_terminal() {
            redraw("");
        }
        say(text);
    }

    /// Gives the next wait the whole timeout.
    pub fn renew(&mut self, patience: &Patience) {
        self.deadline = Deadline::after(secs(patience.timeout.into()));
    }

    /// Keeps the bar's clock going during one long call. Ctrl-C ends the command at once, with nothing to clear up.
    pub fn beside<T: Send>(&mut self, work: impl FnOnce(Deadline) -> T + Send) -> T {
        let deadline = self.deadline;
        std::thread::scope(|scope| {
            let worker = scope.spawn(move || {
                let _ = SigSet::from_iter(HELD).thread_unblock();
                work(deadline)
            });
            while !worker.is_finished() {
                self.show(self.percent, &self.stage.clone());
                std::thread::sleep(LOOK_EVERY / 6);
            }
            crate::pair::look::joined(worker)
        })
    }

    /// Why the wait is over, if it is.
    pub fn ended(&mut self) -> Option<&'static str> {
        self.interrupted |= matches!(self.signals.read_signal(), Ok(Some(_)));
        if self.interrupted { Some("interrupted") } else { self.deadline.has_passed().then_some("timed out") }
    }

    /// Looks until there is an outcome, or else says why the wait ended.
    pub fn wait<T>(&mut self, mut look: impl FnMut(&mut Progress) -> Option<T>) -> Result<T, &'static str> {
        loop {
            if let Some(outcome) = look(self) {
                return Ok(outcome);
            }
            self.ended().map_or(Ok(()), Err)?;
            self.deadline.sleep(LOOK_EVERY);
        }
    }

    /// Lets Ctrl-C end the command again, as it must at a question.
    pub fn release(self) {
        drop(self);
        let _ = SigSet::from_iter(HELD).thread_unblock();
    }

    pub fn finish(self, outcome: &str) -> u8 {
        drop(self);
        say(outcome);
        0
    }
}

/// Each stage has the whole bar to itself.
impl Meter for Progress {
    fn measure(&mut self, stage: &str, done: u64, total: u64) -> Result<(), &'static str> {
        self.show(done.saturating_mul(100) / total.max(1), stage);
        self.percent = 0;
        self.ended().map_or(Ok(()), Err)
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if std::io::stdout().is_terminal() {
            redraw("");
        }
    }
}

/// Replaces the terminal's last line, with wrapping off so that a long one stays one line. A crate for this would
/// make every monitor load the maths library.
fn redraw(line: &str) {
    let mut screen = std::io::stdout().lock();
    let _ = write!(screen, "\r\x1b[2K\x1b[?7l{line}\x1b[?7h").and_then(|()| screen.flush());
}
