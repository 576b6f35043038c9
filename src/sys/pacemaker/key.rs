//! One setting in the CIB, to read, set or delete.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::ask;
use super::cib::Cib;
use crate::deadline::Deadline;
use crate::sys::host::program::ProgramError;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Key {
    Parameter { of: String, name: String },
    Meta { of: String, name: String },
    Property { name: String },
}

impl Key {
    pub fn parameter(of: &str, name: &str) -> Key {
        Key::Parameter { of: of.into(), name: name.into() }
    }

    pub fn meta(of: &str, name: &str) -> Key {
        Key::Meta { of: of.into(), name: name.into() }
    }

    pub fn property(name: &str) -> Key {
        Key::Property { name: name.into() }
    }

    pub fn value(&self, cib: &Cib) -> Option<String> {
        match self {
            Key::Parameter { of, name } => cib.parameters(of, None).remove(name),
            Key::Meta { of, name } => cib.meta(of, name).map(str::to_owned),
            Key::Property { name } => cib.property(name).map(str::to_owned),
        }
    }

    pub fn exists(&self, cib: &Cib) -> bool {
        match self {
            Key::Parameter { of, .. } | Key::Meta { of, .. } => !cib.lineage(of).is_empty(),
            Key::Property { .. } => true,
        }
    }

    pub fn set(&self, value: Option<&str>, deadline: Deadline) -> Result<(), ProgramError> {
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

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Key::Parameter { of, name } | Key::Meta { of, name } => write!(f, "{name} of {of}"),
            Key::Property { name } => f.write_str(name),
        }
    }
}

/// Sets or deletes the `target-role` of this very resource or clone, as `pcs resource disable` and `enable` do.
pub fn set_disabled(id: &str, disabled: bool, deadline: Deadline) -> Result<(), ProgramError> {
    Key::meta(id, "target-role").set(disabled.then_some("Stopped"), deadline)
}
