//! What OpenShift puts around etcd.

pub mod machine;
pub mod manifest;
pub mod revision;
pub mod static_pod;
