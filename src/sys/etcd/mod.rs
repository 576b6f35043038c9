//! etcd: its configuration, its API and its log on disk.

pub mod client;
pub mod config;
pub mod data_dir;
pub mod database;
pub mod peer_port;
pub mod replayer;
pub mod request;
pub mod scratch;
pub mod settings;
pub mod setup;
pub mod snapshot;
pub mod tls;
mod tuning;
pub mod wal;
pub mod writes;
