//! Looks, asks the rules, and carries their answer out.

pub mod act;
pub mod agent;
pub mod archive;
pub mod backup;
pub mod cure;
pub mod drive;
pub mod failure;
pub mod observe;
pub mod payload;
pub mod review;
pub mod units;
pub mod verifiers;
pub mod witness;
