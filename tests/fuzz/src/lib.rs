//! The agent's own source files, compiled here because its modules are private.

#[path = "../../../src/files.rs"]
pub mod files;
#[path = "../../../src/etcd/wal/mod.rs"]
pub mod wal;

#[path = "../../../src/model"]
pub mod model {
    pub mod log;
}
