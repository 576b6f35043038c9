pub mod config;
pub mod setup;
mod tuning;
pub mod wal;
