//! Pacemaker, through its command-line tools.

pub mod attributes;
pub mod cib;
pub mod edit;
pub mod fence_history;
pub mod fencing;
pub mod gate;
pub mod key;
pub mod operations;
pub mod plan;
pub mod readings;
pub mod report;
pub mod settings;
pub mod status;
pub mod tuning;
pub mod version;
pub mod xml;

use std::time::Duration;

use crate::deadline::{Deadline, secs};
use crate::sys::host::program::{self, ProgramError};

/// Each of these tools normally answers within tens of milliseconds.
const PATIENCE: Duration = secs(5);

pub fn ask(tool: &'static str, arguments: &[&str], deadline: Deadline) -> Result<String, ProgramError> {
    program::run(tool, arguments, deadline.within(PATIENCE))?.checked()
}

pub fn node_name(deadline: Deadline) -> Result<String, ProgramError> {
    Ok(ask("crm_node", &["--name"], deadline)?.trim().to_owned())
}

/// `etcd` for the clone instance `etcd:1`.
pub fn resource_of(instance: &str) -> &str {
    instance.split(':').next().unwrap_or(instance)
}

/// A boolean in any of Pacemaker's spellings.
pub fn is_true(text: &str) -> bool {
    ["true", "on", "yes", "y", "1"].iter().any(|word| text.eq_ignore_ascii_case(word))
}
