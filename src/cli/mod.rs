//! The operator's commands: a file for each, and what they share.

mod error;
mod generate;
mod install;
mod options;

use std::io::Write;

use clap::{CommandFactory, Parser, Subcommand};

use error::Error;
use options::Target;

/// Also OCF's "unimplemented". Clap's own 2 would make Pacemaker ban the node, and reads as "down" from `status`.
const UNKNOWN: u8 = 3;

/// The exit code of a command that ran, or why it could not.
type Outcome = Result<u8, Error>;

const EXAMPLES: &str = "\
Examples:
  podman-etcd status             Is etcd redundant? If not, what is the next command?
  podman-etcd explain            Why does this node wait?
  podman-etcd seed --dry-run     What would be lost if this node went on alone?

Pacemaker calls the same program with an OCF action; `podman-etcd usage` lists those.";

/// Keeps a two-node etcd alive under Pacemaker and podman
#[derive(Parser)]
#[command(name = "podman-etcd", version, arg_required_else_help = true, after_help = EXAMPLES, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Status(Target),
    Install(install::Install),
    Uninstall(install::Uninstall),
    #[command(hide = true)]
    Generate(generate::Generate),
}

impl Command {
    fn run(self) -> Outcome {
        match self {
            Command::Status(_) => Ok(UNKNOWN),
            Command::Install(install) => install.run(),
            Command::Uninstall(uninstall) => uninstall.run(),
            Command::Generate(generate) => generate.run(),
        }
    }
}

/// The definition behind the help, the manual pages and the completions.
pub fn command() -> clap::Command {
    Cli::command()
}

pub fn run() -> u8 {
    match Cli::try_parse() {
        Ok(cli) => cli.command.run().unwrap_or_else(|error| {
            let _ = writeln!(std::io::stderr(), "podman-etcd: {error}");
            error.code()
        }),
        Err(usage) => {
            let _ = usage.print();
            if usage.use_stderr() { UNKNOWN } else { 0 }
        }
    }
}
