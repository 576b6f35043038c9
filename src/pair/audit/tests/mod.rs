//! The readers and the rules together, from XML and `corosync.conf` to the fixes.

mod fencing;
mod nodes;
mod power;
mod quorum;
