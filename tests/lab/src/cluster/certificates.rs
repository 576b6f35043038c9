//! The cluster's certificate authorities and leaves, and how their files reach a node.

use super::{BOTH, Cluster, Node};
use crate::client::{Etcd, credentials};
use crate::ledger::Dialer;
use crate::pki::Pair;
use crate::power::Rack;
use crate::shell::{lock, now};
use anyhow::{Context, Result};
use nix::fcntl::{AT_FDCWD, RenameFlags, renameat2};
use openssl::ssl::SslConnector;
use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;

pub const CERTS: &str = "/etc/kubernetes/static-pod-resources/etcd-certs";
pub const BUNDLE: &str =
    "/etc/kubernetes/static-pod-resources/etcd-certs/configmaps/etcd-all-bundles/server-ca-bundle.crt";
pub const LEAVES: &str = "/etc/kubernetes/static-pod-resources/etcd-certs/secrets/etcd-all-certs";

type Files = BTreeMap<String, Vec<u8>>;

/// The two ways in which Kubernetes replaces a folder's files all at once.
#[derive(Clone, Copy, Debug)]
pub enum Delivery {
    /// The folder is exchanged for a new one, as the static pod's certificate syncer does.
    FolderSwap,
    /// The files are links through `..data`, which is pointed at a new folder, as in a projected volume.
    SymlinkSwap,
}

pub(super) struct Trust {
    /// Every authority so far, oldest first. The lab's clients trust them all.
    authorities: Vec<Pair>,
    /// How many of the oldest have left the bundle.
    retired: usize,
    leaves: Files,
    client: SslConnector,
}

impl Trust {
    pub(super) fn new(rack: &Rack) -> Result<Self> {
        let authorities = vec![Pair::authority()?];
        let mut trust = Self { client: client_of(&authorities)?, authorities, retired: 0, leaves: Files::new() };
        BOTH.into_iter().try_for_each(|node| trust.issue(rack, node, 365))?;
        Ok(trust)
    }

    fn issue(&mut self, rack: &Rack, node: Node, days: i64) -> Result<()> {
        let identity = rack.identity(node);
        for kind in ["peer", "serving"] {
            let name = format!("etcd-{kind}-{}", identity.name);
            let pair = self.authorities.last().context("no authority")?.issue(&name, Some(identity.ip), days)?;
            self.leaves.insert(format!("{name}.crt"), pair.certificate_pem()?);
            self.leaves.insert(format!("{name}.key"), pair.key_pem()?);
        }
        Ok(())
    }
}

/// A client whose certificate comes from the newest authority.
fn client_of(authorities: &[Pair]) -> Result<SslConnector> {
    let identity = authorities.last().context("no authority")?.issue("etcd-client", None, 365)?;
    credentials(&identity, authorities.iter().map(|authority| authority.certificate.clone()))
}

impl Cluster {
    pub fn dialer(&self) -> Dialer {
        let (rack, trust) = (self.rack.clone(), self.trust.clone());
        Arc::new(move |node| {
            let tls = lock(&trust).client.clone();
            Etcd::connect(rack.identity(node).ip, &tls)
        })
    }

    /// Adds an authority to the bundle, and returns a client that only it vouches for. Nothing is delivered yet.
    pub fn add_authority(&self) -> Result<SslConnector> {
        let mut authorities = lock(&self.trust).authorities.clone();
        authorities.push(Pair::authority()?);
        let client = client_of(&authorities)?;
        // The present client goes on with its certificate, and must trust the servers' next ones.
        let identity = self.client_identity()?;
        let mut trust = lock(&self.trust);
        trust.client = credentials(&identity, authorities.iter().map(|authority| authority.certificate.clone()))?;
        trust.authorities = authorities;
        Ok(client)
    }

    /// The certificate that the lab's clients use now.
    pub fn client_identity(&self) -> Result<Pair> {
        let trust = lock(&self.trust);
        let context = trust.client.context();
        let certificate = context.certificate().context("no certificate")?.to_owned();
        Ok(Pair { certificate, key: context.private_key().context("no key")?.to_owned() })
    }

    /// Takes all but the newest authority out of the bundle. Nothing is delivered yet.
    pub fn retire_old_authorities(&self) {
        let mut trust = lock(&self.trust);
        trust.retired = trust.authorities.len() - 1;
    }

    /// New leaves from the newest authority, which expire in `days`. Nothing is delivered yet.
    pub fn reissue_leaves(&self, node: Node, days: i64) -> Result<()> {
        lock(&self.trust).issue(&self.rack, node, days)
    }

    pub fn issue_for(&self, name: &str, ip: std::net::IpAddr) -> Result<Pair> {
        lock(&self.trust).authorities.last().context("no authority")?.issue(name, Some(ip), 365)
    }

    /// Makes the lab's clients use another certificate from their next connection on. Returns the one before.
    pub fn use_client(&self, client: SslConnector) -> SslConnector {
        std::mem::replace(&mut lock(&self.trust).client, client)
    }

    pub fn accepts(&self, node: Node, client: &SslConnector) -> bool {
        Etcd::connect(self.ip(node), client).and_then(|mut etcd| etcd.has("probe")).is_ok()
    }

    pub fn bundle(&self) -> Result<Vec<u8>> {
        let trust = lock(&self.trust);
        Ok(trust.authorities[trust.retired..].iter().map(Pair::certificate_pem).collect::<Result<Vec<_>>>()?.concat())
    }

    /// Gives a node the present bundle and leaves.
    pub fn deliver_certificates(&self, node: Node, how: Delivery) -> Result<()> {
        self.deliver_bundle(node, &self.bundle()?, how)?;
        let leaves = lock(&self.trust).leaves.clone();
        self.publish(node, LEAVES, &leaves, how)
    }

    /// Gives a node any bytes as its bundle.
    pub fn deliver_bundle(&self, node: Node, bundle: &[u8], how: Delivery) -> Result<()> {
        self.note(format!("{} gets certificates ({how:?})", self.name(node)));
        let (folder, name) = BUNDLE.rsplit_once('/').context("no folder")?;
        let metrics = lock(&self.trust).authorities[0].certificate_pem()?;
        let files = Files::from([(name.into(), bundle.into()), ("metrics-ca-bundle.crt".into(), metrics)]);
        self.publish(node, folder, &files, how)
    }

    fn publish(&self, node: Node, folder: &str, files: &Files, how: Delivery) -> Result<()> {
        let machine = self.machine(node);
        let (live, version) = (machine.path(folder), format!("..{:.6}", now()));
        let staging = match how {
            Delivery::FolderSwap => format!("{CERTS}/{version}"),
            Delivery::SymlinkSwap => format!("{folder}/{version}"),
        };
        fs::create_dir_all(&live)?;
        for (name, bytes) in files {
            machine.write(&format!("{staging}/{name}"), bytes, if name.ends_with(".key") { 0o600 } else { 0o644 })?;
        }
        let point = |name: &str, target: &str| -> Result<()> {
            std::os::unix::fs::symlink(target, live.join("..link"))?;
            Ok(fs::rename(live.join("..link"), live.join(name))?)
        };
        let outdated = match how {
            Delivery::FolderSwap => {
                renameat2(AT_FDCWD, &machine.path(&staging), AT_FDCWD, &live, RenameFlags::RENAME_EXCHANGE)?;
                Some(machine.path(&staging))
            }
            Delivery::SymlinkSwap => {
                let previous = fs::read_link(live.join("..data")).ok();
                point("..data", &version)?;
                files.keys().try_for_each(|name| point(name, &format!("..data/{name}")))?;
                previous.map(|name| live.join(name))
            }
        };
        Ok(outdated.map_or(Ok(()), fs::remove_dir_all)?)
    }
}
