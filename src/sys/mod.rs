//! An adapter for each outside system.

pub mod boot_unit;
pub mod certs;
pub mod corosync;
pub mod etcd;
pub mod gate;
pub mod host;
pub mod openshift;
pub mod pacemaker;
pub mod podman;
pub mod rclone;
pub mod recovery_key;
pub mod ssh;
pub mod store;
pub mod witness;
