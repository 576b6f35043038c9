//! The operator's commands: their options, and their text, JSON and metrics.

mod backup;
mod can_stop;
mod certs;
mod change;
mod changes;
mod console;
mod doctor;
mod explain;
mod generate;
mod history;
mod inspect;
mod options;
mod output;
mod peer;
mod recovery;
mod report;
mod setup;
mod status;
mod tune;
mod upkeep;
mod witness;

use std::io::Write;

use clap::{CommandFactory, Parser, Subcommand};

use crate::error::{Outcome, UNKNOWN};

const EXAMPLES: &str = "\
Examples:
  podman-etcd status             Is etcd redundant? If not, what is the next command?
  podman-etcd explain            Why does this node wait?
  podman-etcd seed --dry-run     What would be lost if this node became the only voter?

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
    Status(status::Status),
    Explain(explain::Explain),
    History(history::History),
    Doctor(doctor::Doctor),
    Inspect(inspect::Inspect),
    CanStop(can_stop::CanStop),
    Setup(setup::Setup),
    Certs(certs::Certs),
    Defrag(upkeep::Defrag),
    Upgrade(upkeep::Upgrade),
    Replace(upkeep::Replace),
    Drill(upkeep::Drill),
    Tune(tune::Tune),
    Witness(witness::Witness),
    Seed(recovery::Seed),
    Rejoin(recovery::Rejoin),
    Restart(upkeep::Restart),
    Backup(backup::Backup),
    Changes(changes::Changes),
    Restore(recovery::Restore),
    Report(report::Report),
    Init(setup::Init),
    Install(setup::Install),
    Uninstall(setup::Uninstall),
    #[command(hide = true)]
    Generate(generate::Generate),
    #[command(hide = true)]
    BootAlone(options::Target),
    #[command(hide = true, subcommand)]
    Peer(peer::Peer),
}

impl Command {
    fn run(self) -> Outcome {
        match self {
            Command::Status(status) => status.run(),
            Command::Explain(explain) => explain.run(),
            Command::History(history) => history.run(),
            Command::Doctor(doctor) => doctor.run(),
            Command::Inspect(inspect) => inspect.run(),
            Command::CanStop(can_stop) => can_stop.run(),
            Command::Setup(setup) => setup.run(),
            Command::Certs(certs) => certs.run(),
            Command::Defrag(defrag) => defrag.run(),
            Command::Upgrade(upgrade) => upgrade.run(),
            Command::Replace(replace) => replace.run(),
            Command::Peer(peer) => peer.run(),
            Command::Drill(drill) => drill.run(),
            Command::Tune(tune) => tune.run(),
            Command::BootAlone(target) => crate::units::boot_alone::run(&target),
            Command::Witness(witness) => witness.run(),
            Command::Seed(seed) => seed.run(),
            Command::Rejoin(rejoin) => rejoin.run(),
            Command::Restart(restart) => restart.run(),
            Command::Backup(backup) => backup.run(),
            Command::Changes(changes) => changes.run(),
            Command::Restore(restore) => restore.run(),
            Command::Report(report) => report.run(),
            Command::Init(init) => init.run(),
            Command::Install(install) => install.run(),
            Command::Uninstall(uninstall) => uninstall.run(),
            Command::Generate(generate) => generate.run(Cli::command()),
        }
    }
}

pub fn run() -> u8 {
    match Cli::try_parse() {
        Ok(cli) => cli.command.run().unwrap_or_else(|error| {
            let next = error.advice().map(output::next_line).unwrap_or_default();
            let _ = write!(anstream::stderr(), "podman-etcd: {}\n{next}", crate::log::one_line(&error.to_string()));
            error.code()
        }),
        Err(usage) => {
            let _ = usage.print();
            if usage.use_stderr() { UNKNOWN } else { 0 }
        }
    }
}
