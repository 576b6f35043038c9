//! Turns the CIB and `crm_mon`'s status into the typed readings that the audit and `tune` decide on.

mod activity;
mod fencing;
mod quorum;
mod resource;
