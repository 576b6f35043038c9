//! From raw readings to facts, and to what the next look must remember.
//!
//! A look has three parts, in this order: this node, Pacemaker's view with the reports, and the peer's etcd. Each part
//! says what the next one need not read.

mod cluster;
mod local;
mod patience;
mod peer;
#[cfg(test)]
mod tests;

pub use cluster::{Planned, Scheduled, Told, holds_peer_up, is_routine, needs_plan, with_cluster};
pub use local::{ConfigFile, Files, Instance, Live, WitnessFiles, here, stopped, unread_data};
pub use patience::Patience;
pub use peer::{PeerReadings, machine_matters, needs_chain, with_peer};
