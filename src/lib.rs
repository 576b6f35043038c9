//! A Pacemaker resource agent that keeps a two-node etcd alive under podman.
#![allow(dead_code)]

mod certs;
mod decide;
mod etcd;
mod files;
mod input;
mod model;
mod ocf;
mod openshift;
