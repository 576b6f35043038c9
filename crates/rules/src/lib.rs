//! What podman-etcd knows and decides. There is no I/O and no clock here, so the model check runs the code that ships.

pub mod actions;
pub mod audit;
pub mod decide;
pub mod effects;
pub mod fencing;
pub mod health;
pub mod memory;
pub mod observe;
pub mod ops;
pub mod state;
