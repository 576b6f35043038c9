//! A Pacemaker resource agent that keeps a two-node etcd alive under podman.

mod act;
mod agent;
mod certs;
mod cli;
mod deadline;
mod decide;
mod drive;
mod etcd;
mod failure;
mod files;
mod host;
mod input;
mod log;
mod model;
mod observe;
mod ocf;
mod openshift;
mod pacemaker;
mod podman;
mod store;

use std::process::ExitCode;

/// Runs the OCF action or the command that the process's arguments name.
pub fn main() -> ExitCode {
    let word = std::env::args_os().nth(1).unwrap_or_default();
    let word = word.to_string_lossy();
    let is_ocf = (ocf::is_action(&word) || ocf::is_caller()) && !matches!(&*word, "--version" | "-V");
    ExitCode::from(if is_ocf { ocf::run(&word) as u8 } else { cli::run() })
}
