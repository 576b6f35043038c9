//! Why a step could not be carried out. Each of these may pass, so each is worth another try.

use std::path::PathBuf;

use crate::config::backup;
use crate::config::manifest::ManifestError;
use crate::files::FileError;
use crate::input::BadFile;
use crate::sys::certs::CertError;
use crate::sys::etcd::client::EtcdError;
use crate::sys::etcd::config::{ConfigError, EtcdVersion};
use crate::sys::etcd::database::Flaw;
use crate::sys::etcd::settings::SettingsError;
use crate::sys::etcd::setup::SetupError;
use crate::sys::etcd::tls::DialError;
use crate::sys::etcd::wal::WalError;
use crate::sys::host::program::ProgramError;
use crate::sys::recovery_key;
use crate::sys::store::StoreError;
use crate::sys::store::archive::piece;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Program(#[from] ProgramError),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Unit(#[from] crate::sys::boot_unit::UnitError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("at the witness, {0}")]
    Witness(#[from] crate::sys::witness::WitnessError),
    #[error(transparent)]
    Manifest(#[from] ManifestError),
    #[error(transparent)]
    Setup(#[from] SetupError),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Settings(#[from] SettingsError),
    #[error(transparent)]
    Certificate(#[from] CertError),
    #[error("OpenSSL failed: {0}")]
    OpenSsl(#[from] openssl::error::ErrorStack),
    #[error(transparent)]
    Etcd(#[from] EtcdError),
    #[error(transparent)]
    Log(#[from] WalError),
    #[error(transparent)]
    Snapshot(#[from] BadFile<Flaw>),
    #[error(transparent)]
    Piece(#[from] BadFile<piece::Flaw>),
    #[error("the archive breaks off after revision {revision}: {why}")]
    ArchiveEnds { revision: u64, why: String },
    #[error("etcd could not replay the archive: {0}")]
    Replay(String),
    #[error("the archive's replay differs from what etcd had: {0}")]
    Differs(String),
    #[error(transparent)]
    Encryption(#[from] BadFile<recovery_key::Problem>),
    #[error(transparent)]
    BackupSettings(#[from] BadFile<backup::Problem>),
    #[error("the image has no etcdutl that can do this, as etcd's has from 3.5.10: {0}")]
    NoEtcdutl(ProgramError),
    /// A trial has failed, and so nothing was installed.
    #[error("refused: {0}")]
    Refused(Box<Failure>),
    /// The work timed out, or was interrupted.
    #[error("{0}")]
    CutShort(&'static str),
    #[error("the peer's port 2380 cannot be reached: {0}")]
    PeerPort(DialError),
    #[error("not enough space in {}: {} MiB free, {} MiB needed", folder.display(), free >> 20, needed >> 20)]
    DiskFull { folder: PathBuf, free: u64, needed: u64 },
    #[error("the image {0} is not on this node{1}")]
    NoImage(String, String),
    #[error("etcd does not run from the image {0}; unless its entrypoint is etcd, run_cmd must name the program: {1}")]
    BadImage(String, ProgramError),
    #[error("etcd from the image {0} does not serve on trial: {1}")]
    NoService(String, String),
    #[error("a container that the agent did not make is named {0}: rename it, or set the parameter name")]
    NameTaken(String),
    #[error("run_opts: podman refuses them: {0}")]
    BadRunOptions(String),
    #[error("the image {image} holds etcd {held}, which cannot join a cluster of version {cluster}")]
    OldImage { image: String, held: EtcdVersion, cluster: EtcdVersion },
    #[error("etcd (PID {0}) is still there after SIGKILL")]
    Unkillable(i32),
    #[error("an attribute did not reach the CIB in time")]
    NotWritten,
    #[error("node_ip_map names no peer")]
    NoPeer,
    #[error("etcd did not stop cleanly, so its database may lack the end of the log")]
    NotFlushed,
    #[error("{0} changed during the step")]
    Changed(&'static str),
}
