//! What is sound in fencing, quorum and the resource, from typed readings.

pub mod devices;
pub mod fencing;
mod finding;
pub mod nodes;
pub mod power;
pub mod quorum;
pub mod resource;
pub mod tuned;

pub use finding::{Check, Finding, Level, first_fault, found};
