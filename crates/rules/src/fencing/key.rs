//! One setting in the CIB, and the names of those that decide a fencing race.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A device's meta attribute: the longest that it has taken in a drill to switch its node off.
pub const OFF_MS: &str = "podman-etcd-off-ms";
pub const REBOOT_ACTION: &str = "pcmk_reboot_action";
pub const DELAY_BASE: &str = "pcmk_delay_base";
pub const PRIORITY_DELAY: &str = "priority-fencing-delay";
pub const TRANSITION_DELAY: &str = "transition-delay";

/// A key and its value, which is `None` if it is not set.
pub type Setting = (Key, Option<String>);

/// One reading of the CIB, by key.
pub trait Values {
    fn value(&self, key: &Key) -> Option<String>;

    /// Whether the resource that the key belongs to exists.
    fn has_owner(&self, key: &Key) -> bool;
}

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
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Key::Parameter { of, name } | Key::Meta { of, name } => write!(f, "{name} of {of}"),
            Key::Property { name } => f.write_str(name),
        }
    }
}
