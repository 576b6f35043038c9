//! A Pacemaker resource agent that keeps a two-node etcd alive under podman.
#![allow(dead_code)]

mod act;
mod agent;
mod certs;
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
    ExitCode::from(ocf::run(&word.to_string_lossy()) as u8)
}
