//! All that it takes to run etcd on this node, from the manifest or from the parameters alone.

#[cfg(test)]
mod tests;

use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use rules::state::notes::Tls;

use super::settings::Settings;
use super::tuning::{BadVariable, Tuning};
use crate::config::manifest::Manifest;
use crate::config::params::{Node, Params, is_image};
use crate::files::folder_of;
use crate::input::{BadFile, quote};
use crate::sys::certs::TlsFiles;

/// Where OpenShift's containers see `etcd_certs_dir`.
const POD_CERTS: &str = "/etc/kubernetes/static-pod-certs";
const BUNDLE: &str = "configmaps/etcd-all-bundles/server-ca-bundle.crt";
const LEAVES: &str = "secrets/etcd-all-certs";
const DEFAULT_QUOTA: i64 = 2 << 30;
const DEFAULT_ELECTION_TIMEOUT: Duration = Duration::from_millis(1000);
const DEFAULT_HEARTBEAT_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mount {
    pub host: PathBuf,
    pub container: PathBuf,
    pub read_only: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Setup {
    pub image: String,
    /// The variables to add to the container, so that `etcdctl` works in it with no flags.
    pub env: Vec<(String, String)>,
    pub mounts: Vec<Mount>,
    /// Host paths of the bundle and of the peer certificate, which the agent dials with.
    pub client: TlsFiles,
    /// Host paths of the bundle and of the certificate that etcd shows to clients.
    pub serving: TlsFiles,
    pub election_timeout: Duration,
    /// The user's own settings, which win over the manifest's. They are empty until the caller fills them in.
    pub settings: Settings,
    pub(super) heartbeat_interval: Duration,
    pub(super) node: Node,
    pub(super) data_dir: PathBuf,
    pub(super) peer_in_container: TlsFiles,
    pub(super) serving_in_container: TlsFiles,
    pub(super) tuning: Tuning,
    pub(super) openshift: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error(transparent)]
    Manifest(#[from] BadFile<Problem>),
    #[error("image: must be set when ca_file is")]
    NoImage,
    #[error("{culprit}: the election timeout ({election:?}) must be at least 5 times the heartbeat ({heartbeat:?})")]
    Timing { culprit: &'static str, election: Duration, heartbeat: Duration },
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("does not exist")]
    Missing,
    #[error("the etcd container has no {0}")]
    Lacks(&'static str),
    #[error(transparent)]
    Variable(#[from] BadVariable),
    #[error("ETCD_DATA_DIR is {}, but data_dir is {}", quote(found), wanted.display())]
    OtherDataDir { found: String, wanted: PathBuf },
}

impl Setup {
    /// Works out the setup of `node`. The manifest is not looked at when the parameters name the certificates.
    pub fn new(params: &Params, node: &Node, manifest: Option<&Manifest>) -> Result<Self, SetupError> {
        let mut setup = match (&params.plain, manifest) {
            (Some(files), _) => Self::plain(params, node, files)?,
            (None, Some(manifest)) => {
                Self::from_manifest(params, node, manifest).map_err(|problem| BadFile::new(&manifest.path, problem))?
            }
            (None, None) => return Err(BadFile::new(&params.pod_manifest, Problem::Missing).into()),
        };
        setup.settle_timing(params)?;
        Ok(setup)
    }

    /// The size at which the database takes no more writes. etcd reads a negative quota as none.
    pub fn quota(&self) -> Option<u64> {
        self.settings
            .quota()
            .or(self.tuning.quota_backend_bytes)
            .filter(|bytes| *bytes != 0)
            .unwrap_or(DEFAULT_QUOTA)
            .try_into()
            .ok()
    }

    /// What etcd speaks with its peer, given the kind of its key. The user's settings win, as in `config.yaml`.
    pub fn tls(&self, rsa: bool) -> Tls {
        let setting = |name| self.settings.values.get(name);
        let version = |name| setting(name).and_then(|it| it.as_str());
        let ciphers = setting("cipher-suites").and_then(|list| serde_json::from_value(list.clone()).ok());
        Tls {
            v1_2: version("tls-min-version").or(self.tuning.tls_min_version) != Some("TLS1.3"),
            v1_3: version("tls-max-version") != Some("TLS1.2"),
            ciphers: ciphers.unwrap_or_else(|| self.tuning.cipher_suites.clone()),
            rsa,
        }
    }

    /// This setup with etcd's defaults in place of the manifest's settings and the user's.
    pub fn untuned(&self) -> Setup {
        Setup { settings: Settings::default(), tuning: Tuning::default(), ..self.clone() }
    }

    pub fn is_tuned_as(&self, other: &Setup) -> bool {
        self.settings.values == other.settings.values && self.tuning == other.tuning
    }

    /// This setup with read-only mounts, for a trial, which must change nothing, and may come before the folders are
    /// made.
    pub fn read_only(&self) -> Setup {
        let there = self.mounts.iter().filter(|mount| mount.host.exists());
        Setup { mounts: there.map(|mount| Mount { read_only: true, ..mount.clone() }).collect(), ..self.clone() }
    }

    /// The files to dial with when no manifest can be read.
    pub fn default_client(params: &Params, node: &Node) -> TlsFiles {
        params.plain.clone().unwrap_or_else(|| usual_files(&params.etcd_certs_dir, "peer", node))
    }

    fn plain(params: &Params, node: &Node, files: &TlsFiles) -> Result<Self, SetupError> {
        let mut env = etcdctl_env(files);
        // etcdctl would dial 127.0.0.1, which the certificate need not name.
        env.push(("ETCDCTL_ENDPOINTS".into(), node.client_url()));
        let folders = [&files.ca, &files.cert, &files.key].map(|file| folder_of(file));
        Ok(Self {
            image: params.image.clone().ok_or(SetupError::NoImage)?,
            env,
            mounts: mounts(params, &folders.map(|folder| (folder, folder))),
            client: files.clone(),
            serving: files.clone(),
            election_timeout: DEFAULT_ELECTION_TIMEOUT,
            heartbeat_interval: DEFAULT_HEARTBEAT_INTERVAL,
            node: node.clone(),
            data_dir: params.data_dir.clone(),
            peer_in_container: files.clone(),
            serving_in_container: files.clone(),
            tuning: Tuning::default(),
            settings: Settings::default(),
            openshift: false,
        })
    }

    fn from_manifest(params: &Params, node: &Node, manifest: &Manifest) -> Result<Self, Problem> {
        if let Some(found) = manifest.env("ETCD_DATA_DIR").filter(|found| Path::new(found) != params.data_dir) {
            return Err(Problem::OtherDataDir { found: found.into(), wanted: params.data_dir.clone() });
        }
        let image = params.image.as_deref().or(manifest.image()).ok_or(Problem::Lacks("image"))?;
        if !is_image(image) {
            return Err(BadVariable { name: "image", found: image.into(), wanted: "an image reference" }.into());
        }
        let peer = TlsFiles {
            ca: within_certs(manifest, "ETCDCTL_CACERT")?,
            cert: within_certs(manifest, "ETCDCTL_CERT")?,
            key: within_certs(manifest, "ETCDCTL_KEY")?,
        };
        let serving = TlsFiles { ca: peer.ca.clone(), ..usual_files(Path::new(""), "serving", node) };
        let peer_in_container = peer.under(Path::new(POD_CERTS));
        let mut env = etcdctl_env(&peer_in_container);
        // The one variable that etcd reads even when it has a configuration file.
        env.extend(manifest.env("ETCD_UNSUPPORTED_ARCH").map(|arch| ("ETCD_UNSUPPORTED_ARCH".into(), arch.into())));
        let tuning = Tuning::of(manifest)?;
        Ok(Self {
            image: image.into(),
            env,
            mounts: mounts(params, &[(&params.etcd_certs_dir, Path::new(POD_CERTS))]),
            client: peer.under(&params.etcd_certs_dir),
            serving: serving.under(&params.etcd_certs_dir),
            election_timeout: tuning.election_timeout.unwrap_or(DEFAULT_ELECTION_TIMEOUT),
            heartbeat_interval: tuning.heartbeat_interval.unwrap_or(DEFAULT_HEARTBEAT_INTERVAL),
            node: node.clone(),
            data_dir: params.data_dir.clone(),
            peer_in_container,
            serving_in_container: serving.under(Path::new(POD_CERTS)),
            tuning,
            settings: Settings::default(),
            openshift: true,
        })
    }

    /// Lets the parameters override the timing, and refuses what etcd would.
    fn settle_timing(&mut self, params: &Params) -> Result<(), SetupError> {
        let election = params.election_timeout.map_or(self.election_timeout, Duration::from_millis);
        let heartbeat = params.heartbeat_interval.map_or(self.heartbeat_interval, Duration::from_millis);
        if election < 5 * heartbeat {
            let culprit = match (params.election_timeout, params.heartbeat_interval) {
                (Some(_), _) => "election_timeout",
                (None, Some(_)) => "heartbeat_interval",
                (None, None) => "pod_manifest",
            };
            return Err(SetupError::Timing { culprit, election, heartbeat });
        }
        (self.election_timeout, self.heartbeat_interval) = (election, heartbeat);
        Ok(())
    }
}

fn usual_files(certs: &Path, purpose: &str, node: &Node) -> TlsFiles {
    let leaf = |extension| certs.join(LEAVES).join(format!("etcd-{purpose}-{}.{extension}", node.name));
    TlsFiles { ca: certs.join(BUNDLE), cert: leaf("crt"), key: leaf("key") }
}

/// The path that a variable gives, relative to the mounted certificate folder.
fn within_certs(manifest: &Manifest, name: &'static str) -> Result<PathBuf, Problem> {
    let found = manifest.env(name).ok_or(Problem::Lacks(name))?;
    let stays_inside = |path: &&Path| path.components().all(|part| matches!(part, Component::Normal(_)));
    match Path::new(found).strip_prefix(POD_CERTS).ok().filter(stays_inside) {
        Some(path) if path.file_name().is_some() && !found.contains(char::is_control) => Ok(path.to_owned()),
        _ => Err(BadVariable { name, found: found.into(), wanted: "a file in the certificate folder" }.into()),
    }
}

fn etcdctl_env(files: &TlsFiles) -> Vec<(String, String)> {
    let variables = [("ETCDCTL_CACERT", &files.ca), ("ETCDCTL_CERT", &files.cert), ("ETCDCTL_KEY", &files.key)];
    variables.map(|(name, path)| (name.to_owned(), path.display().to_string())).into()
}

/// The container's mounts. Folders are mounted, never files: a mounted file would not follow a replacement.
fn mounts(params: &Params, certificate_folders: &[(&Path, &Path)]) -> Vec<Mount> {
    let mut mounts =
        vec![Mount { host: params.data_dir.clone(), container: params.data_dir.clone(), read_only: false }];
    let config = (params.config_location.as_path(), params.config_location.as_path());
    for &(host, container) in certificate_folders.iter().chain([&config]) {
        let in_data_dir = host == container && host.starts_with(&params.data_dir);
        if !in_data_dir && mounts.iter().all(|mount| mount.container != container) {
            mounts.push(Mount { host: host.into(), container: container.into(), read_only: true });
        }
    }
    mounts
}
