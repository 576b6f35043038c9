//! Watching an order being carried out.

use std::io::IsTerminal;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

use super::Error;
use super::output::say;
use crate::deadline::{Deadline, millis, secs};
use crate::log::one_line;

const LOOK_EVERY: Duration = millis(300);

#[derive(clap::Args)]
pub struct Patience {
    /// How long to wait for the outcome
    #[arg(long, value_name = "SECONDS", default_value_t = 600, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
}

/// A bar on a terminal, and elsewhere a line for each stage.
///
/// While it lives, Ctrl-C or a lost connection only ends the wait, so that the command can clear up. Programs
/// started meanwhile inherit that, so it must not be alive across the launch of a container.
pub struct Progress {
    pub deadline: Deadline,
    signals: SignalFd,
    interrupted: bool,
    bar: ProgressBar,
    stage: String,
}

impl Progress {
    pub fn begin(patience: &Patience) -> Result<Progress, Error> {
        let held = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT]);
        let flags = SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC;
        let signals = SignalFd::with_flags(&held, flags).and_then(|signals| held.thread_block().map(|()| signals));
        let screen =
            if std::io::stdout().is_terminal() { ProgressDrawTarget::stdout() } else { ProgressDrawTarget::hidden() };
        let style = ProgressStyle::with_template("[{bar:30}] {percent:>3}% {elapsed:>3} {wide_msg}");
        let style = style.expect("the template is a constant").progress_chars("=> ");
        Ok(Progress {
            deadline: Deadline::after(secs(patience.timeout.into())),
            signals: signals.map_err(|why| Error::Unknown(format!("cannot hold signals back: {why}")))?,
            interrupted: false,
            bar: ProgressBar::with_draw_target(Some(100), screen)
                .with_style(style)
                .with_finish(ProgressFinish::AndClear),
            stage: String::new(),
        })
    }

    pub fn show(&mut self, percent: u64, stage: &str) {
        let stage = one_line(stage);
        if self.bar.is_hidden() && stage != self.stage {
            say(format_args!("{:>3} s  {stage}", self.bar.elapsed().as_secs()));
        }
        self.bar.set_position(percent.max(self.bar.position()));
        self.bar.set_message(stage.clone());
        self.stage = stage;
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

    pub fn finish(self, outcome: &str) -> u8 {
        self.bar.finish_and_clear();
        say(outcome);
        0
    }
}
