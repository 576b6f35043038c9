pub mod config;
pub mod setup;
pub mod wal;
mod tuning;
