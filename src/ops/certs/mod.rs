//! `certs`: replaces and issues the certificates of the CA that `setup` made.

pub mod client;
mod delivery;
pub mod install;
pub mod keyring;
pub mod renew;
pub mod rotate;

use crate::sys::certs::authority::LEAF_DAYS;

/// How long new certificates last, unless the operator says otherwise.
pub const DEFAULT_DAYS: u32 = LEAF_DAYS;

fn days_argument(days: u32) -> Option<String> {
    (days != DEFAULT_DAYS).then(|| format!("--days={days}"))
}
