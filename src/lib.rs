//! A Pacemaker resource agent that keeps a two-node etcd alive under podman.

mod cli;
#[cfg(not(feature = "fuzzing"))]
mod config;
#[cfg(feature = "fuzzing")]
pub mod config;
mod deadline;
mod digest;
mod engine;
mod error;
mod files;
mod format;
mod input;
mod log;
mod ocf;
mod ops;
mod pair;
#[cfg(not(feature = "fuzzing"))]
mod sys;
#[cfg(feature = "fuzzing")]
pub mod sys;
mod threads;
mod units;

use std::process::ExitCode;

/// Runs the OCF action or the command that the process's arguments name, or the gate or the alert that Pacemaker
/// calls with none.
pub fn main() -> ExitCode {
    if units::gate::is_called() {
        return units::gate::run().into();
    }
    if units::switch_on::is_called() {
        return units::switch_on::run().into();
    }
    let word = std::env::args_os().nth(1).unwrap_or_default();
    let word = word.to_string_lossy();
    let is_ocf = (ocf::is_action(&word) || ocf::is_caller()) && !matches!(&*word, "--version" | "-V");
    ExitCode::from(if is_ocf { ocf::run(&word) as u8 } else { cli::run() })
}
