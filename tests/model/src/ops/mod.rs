//! Small models of what keeps two commands apart. They need one attribute and no etcd, so they stand beside the pair's.

mod attribute;
pub mod init;
pub mod lock;
