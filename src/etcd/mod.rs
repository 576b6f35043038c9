pub mod config;
pub mod wal;
