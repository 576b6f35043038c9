//! The agent's own source files, compiled here because its modules are private.
#![allow(dead_code)]

#[path = "../../../src/certs/mod.rs"]
pub mod certs;
#[path = "../../../src/deadline.rs"]
pub mod deadline;
#[path = "../../../src/files.rs"]
pub mod files;
#[path = "../../../src/host/mod.rs"]
pub mod host;
#[path = "../../../src/input/mod.rs"]
pub mod input;
#[path = "../../../src/model/mod.rs"]
pub mod model;
#[path = "../../../src/pacemaker/mod.rs"]
pub mod pacemaker;
#[path = "../../../src/etcd/wal/mod.rs"]
pub mod wal;

// `certs` keeps this one to itself, so it is compiled a second time.
use certs::{CertError, Problem};
#[path = "../../../src/certs/pem.rs"]
pub mod pem;

#[path = "../../../src/etcd"]
pub mod etcd {
    pub mod config;
    pub mod setup;
    pub mod tuning;
}

#[path = "../../../src/ocf"]
pub mod ocf {
    pub mod params;
}

#[path = "../../../src/openshift"]
pub mod openshift {
    pub mod manifest;
    pub mod revision;
}

#[path = "../../../src/store"]
pub mod store {
    pub mod memo;
    pub mod versioned;
}
