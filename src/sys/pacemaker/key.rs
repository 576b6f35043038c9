//! Reads, sets or deletes one setting in the CIB.

pub use rules::fencing::key::Key;
use rules::fencing::key::Values;

use super::ask;
use super::cib::Cib;
use crate::deadline::Deadline;
use crate::sys::host::program::ProgramError;

impl Values for Cib {
    fn value(&self, key: &Key) -> Option<String> {
        match key {
            Key::Parameter { of, name } => self.parameters(of, None).remove(name),
            Key::Meta { of, name } => self.meta(of, name).map(str::to_owned),
            Key::Property { name } => self.property(name).map(str::to_owned),
        }
    }

    fn has_owner(&self, key: &Key) -> bool {
        match key {
            Key::Parameter { of, .. } | Key::Meta { of, .. } => !self.lineage(of).is_empty(),
            Key::Property { .. } => true,
        }
    }
}

pub trait SetKey {
    /// `None` deletes the setting.
    fn set(&self, value: Option<&str>, deadline: Deadline) -> Result<(), ProgramError>;
}

impl SetKey for Key {
    fn set(&self, value: Option<&str>, deadline: Deadline) -> Result<(), ProgramError> {
        let (of, name, kind): (_, _, &[&str]) = match self {
            Key::Parameter { of, name } => (of, name, &[]),
            Key::Meta { of, name } => (of, name, &["--meta"]),
            Key::Property { name } => {
                let action = value.map_or("--delete".into(), |value| format!("--update={value}"));
                return ask("crm_attribute", &["--type", "crm_config", "--name", name, &action], deadline).map(drop);
            }
        };
        let change = match value {
            Some(value) => vec!["--set-parameter", name, "--parameter-value", value],
            None => vec!["--delete-parameter", name],
        };
        ask("crm_resource", &[&["--resource", of, "--force"], kind, &change].concat(), deadline).map(drop)
    }
}

/// Sets or deletes the `target-role` of this very resource or clone, as `pcs resource disable` and `enable` do.
pub fn set_disabled(id: &str, disabled: bool, deadline: Deadline) -> Result<(), ProgramError> {
    Key::meta(id, "target-role").set(disabled.then_some("Stopped"), deadline)
}
