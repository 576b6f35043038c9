//! An adapter for each outside system.

pub mod certs;
pub mod etcd;
pub mod host;
pub mod openshift;
pub mod pacemaker;
pub mod podman;
pub mod rclone;
pub mod ssh;
pub mod store;
