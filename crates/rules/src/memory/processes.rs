//! What is remembered only as long as a process lives.

use serde::{Deserialize, Serialize};

/// A process with its start time, so that a reused PID is not mistaken for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessId {
    pub pid: i32,
    pub started: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Followed {
    #[default]
    Nothing,
    Etcd {
        process: ProcessId,
        /// This etcd has answered a client, so its silence is no wait for quorum.
        answered: bool,
        /// Somebody else started this etcd, and the CA bundle that it loaded has yet to be noted.
        adopted: bool,
    },
}

impl Followed {
    pub fn process(self) -> Option<ProcessId> {
        if let Followed::Etcd { process, .. } = self { Some(process) } else { None }
    }

    pub fn has_answered(self) -> bool {
        matches!(self, Followed::Etcd { answered: true, .. })
    }

    pub fn is_adopted(self) -> bool {
        matches!(self, Followed::Etcd { adopted: true, .. })
    }

    pub fn take_as_own(&mut self) {
        if let Followed::Etcd { adopted, .. } = self {
            *adopted = false;
        }
    }
}

/// An order that shows in no attribute. It lapses with the process that gave it, so as not to fire later.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    #[default]
    None,
    Seed(ProcessId),
    Rejoin(ProcessId),
}

impl Order {
    pub fn giver(self) -> Option<ProcessId> {
        if let Order::Seed(giver) | Order::Rejoin(giver) = self { Some(giver) } else { None }
    }

    pub fn is_seed(self) -> bool {
        matches!(self, Order::Seed(_))
    }

    pub fn is_rejoin(self) -> bool {
        matches!(self, Order::Rejoin(_))
    }
}
