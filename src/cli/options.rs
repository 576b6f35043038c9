//! Options that several commands share.

use std::ffi::OsStr;
use std::io::{IsTerminal, Write};

use clap::builder::TypedValueParser;

use super::output::{Format, say};
use crate::config::backup::Remote;
use crate::error::Error;
pub use crate::pair::instance::Target;
use crate::sys::certs::authority::LEAF_DAYS;
use rules::ops::refuse;

#[derive(clap::Args)]
pub struct Layout {
    /// The form of the output
    #[arg(long, value_enum, default_value = "text")]
    pub format: Format,
}

#[derive(clap::Args)]
pub struct Lifetime {
    /// How long the new certificates last
    #[arg(long, default_value_t = LEAF_DAYS, value_parser = clap::value_parser!(u32).range(1..=3650))]
    pub days: u32,
}

/// clap's own error would repeat the value, which may hold a secret.
#[derive(Clone)]
pub struct RemoteArgument;

impl TypedValueParser for RemoteArgument {
    type Value = Remote;

    fn parse_ref(&self, _: &clap::Command, flag: Option<&clap::Arg>, value: &OsStr) -> Result<Remote, clap::Error> {
        let flag = flag.and_then(clap::Arg::get_long).unwrap_or_default();
        let refuse = |why| clap::Error::raw(clap::error::ErrorKind::InvalidValue, format!("--{flag} {why}\n"));
        value.to_str().unwrap_or_default().parse().map_err(refuse)
    }
}

#[derive(clap::Args)]
pub struct Consent {
    /// Check and show what would be done, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Do not ask. Needed without a terminal
    #[arg(long, short)]
    pub yes: bool,
    /// Your reason, for the history
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

impl Consent {
    pub fn note(&self) -> Option<String> {
        self.reason.as_deref().map(crate::log::one_line)
    }

    /// False for a dry run, and an error unless the operator agrees.
    pub fn is_given(&self, question: &str) -> Result<bool, Error> {
        if self.dry_run {
            say("Dry run: nothing was changed.");
            return Ok(false);
        }
        if self.yes {
            return Ok(true);
        }
        if !(std::io::stdin().is_terminal() && std::io::stdout().is_terminal()) {
            return refuse("there is no terminal to ask on; to go ahead, add --yes", None);
        }
        let (mut screen, mut answer) = (std::io::stdout(), String::new());
        let asked = write!(screen, "{question} Type yes to go ahead: ").and_then(|()| screen.flush());
        let answered = asked.and_then(|()| std::io::stdin().read_line(&mut answer)).is_ok();
        if answered && answer.trim().eq_ignore_ascii_case("yes") { Ok(true) } else { refuse("not confirmed", None) }
    }
}
