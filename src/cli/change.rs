//! The options that every command that changes things has.

use std::time::Duration;

use super::console::Terminal;
use super::options::{Layout, Target};
use crate::error::{Error, Outcome};
use crate::ops::runner::{self, Ending, Options};
use crate::ops::{Operation, peer};

const TIMEOUT: u32 = 600;

#[derive(clap::Args)]
pub struct Change {
    /// Check and show what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask. Needed without a terminal
    #[arg(long, short)]
    yes: bool,
    /// Your reason, for the history
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// How long to wait for the outcome
    #[arg(long, value_name = "SECONDS", default_value_t = TIMEOUT, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    /// Do not finish a run of this command that was cut short: drop its record, and change nothing else
    #[arg(long)]
    abandon: bool,
    /// The other node asks this one to finish the run that was begun at this time
    #[arg(long, hide = true)]
    finishes: Option<i64>,
    #[command(flatten)]
    pub layout: Layout,
    #[command(flatten)]
    target: Target,
}

#[derive(Clone, Default, clap::Args)]
pub struct Reach {
    /// How ssh reaches the other node, if not by its name. A user other than root needs sudo there
    #[arg(long, value_name = "DESTINATION")]
    ssh: Option<String>,
    /// Do not try ssh
    #[arg(long, conflicts_with = "ssh")]
    no_ssh: bool,
}

impl From<Reach> for peer::Reach {
    fn from(reach: Reach) -> peer::Reach {
        if reach.no_ssh { peer::Reach::NoSsh } else { reach.ssh.map_or(peer::Reach::ByName, peer::Reach::Ssh) }
    }
}

impl Change {
    /// For a command that has no cluster to work on, and no question.
    pub fn plain(dry_run: bool, layout: Layout) -> Change {
        Change {
            dry_run,
            yes: false,
            reason: None,
            timeout: TIMEOUT,
            abandon: false,
            finishes: None,
            layout,
            target: Target::default(),
        }
    }

    /// For a command that changes nothing.
    pub fn reading(target: Target, timeout: u32, layout: Layout) -> Options {
        Change { target, timeout, ..Change::plain(false, layout) }.options(Reach::default())
    }

    pub fn options(&self, reach: Reach) -> Options {
        Options {
            dry_run: self.dry_run,
            yes: self.yes,
            abandon: self.abandon,
            finishes: self.finishes,
            reason: self.reason.as_deref().map(crate::log::one_line),
            timeout: Duration::from_secs(self.timeout.into()),
            target: self.target.clone(),
            reach: reach.into(),
        }
    }

    pub fn console(&self) -> Terminal {
        Terminal::new(self.layout.format)
    }

    pub fn run<O: Operation>(self, operation: O, reach: Reach) -> Outcome {
        let mut console = self.console();
        let report = runner::run(operation, &self.options(reach), &mut console);
        console.conclude(O::NAME, report)
    }

    /// A timer answers no question, and a refusal only means that this is not the time.
    pub fn run_for_timer<O: Operation>(self, operation: O, reach: Reach) -> Outcome {
        let mut console = self.console();
        let mut report = runner::run(operation, &Options { yes: true, ..self.options(reach) }, &mut console);
        if let Err(Error::Refused(refusal)) = &report.outcome {
            report.outcome = Ok(Ending::Done(rules::ops::backup::steps::skipped(refusal), None));
        }
        console.conclude(O::NAME, report)
    }
}
