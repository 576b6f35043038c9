//! What the agent can know, as plain values. Nothing here does I/O.

pub mod advice;
pub mod alarm;
pub mod attributes;
pub mod data;
pub mod etcd;
pub mod fact;
pub mod facts;
pub mod log;
pub mod notes;
pub mod orders;
pub mod report;
pub mod version;
pub mod witness;
