//! Stand-in for OpenShift's `etcd-rev` sidecar. It runs on a node, from a copy of this program.

use crate::client::{Etcd, credentials};
use crate::cluster::{BUNDLE, LEAVES};
use crate::pki::Pair;
use crate::shell::pause;
use anyhow::{Context, Result};
use openssl::{pkey::PKey, x509::X509};
use std::collections::BTreeMap;
use std::fs;
use std::net::{IpAddr, SocketAddr};

pub fn run() -> ! {
    loop {
        let _ = record();
        pause(10.0);
    }
}

/// Writes the raft index of every member that answers, the peer's included.
fn record() -> Result<()> {
    let leaf = format!("{LEAVES}/etcd-peer-{}", fs::read_to_string("/etc/hostname")?.trim());
    let certificate = X509::from_pem(&fs::read(format!("{leaf}.crt"))?)?;
    let key = PKey::private_key_from_pem(&fs::read(format!("{leaf}.key"))?)?;
    let tls = credentials(&Pair { certificate, key }, X509::stack_from_pem(&fs::read(BUNDLE)?)?)?;
    let hosts = fs::read_to_string("/etc/hosts")?;
    let addresses = hosts.split_whitespace().filter_map(|word| word.parse::<IpAddr>().ok());
    let (mut indexes, mut cluster_id) = (BTreeMap::new(), None);
    for ip in addresses.filter(|ip| !ip.is_loopback()) {
        if let Ok(status) = Etcd::connect(ip, &tls).and_then(|mut etcd| etcd.status()) {
            indexes.insert(format!("https://{}", SocketAddr::new(ip, 2379)), status.raft_index());
            cluster_id = status.header().map(|header| header.cluster_id());
        }
    }
    let highest = indexes.values().max().context("no member answers")?;
    let record = serde_json::json!({"clusterId": cluster_id, "raftIndex": indexes, "maxRaftIndex": highest});
    fs::write("/var/lib/etcd/revision.json.tmp", record.to_string())?;
    Ok(fs::rename("/var/lib/etcd/revision.json.tmp", "/var/lib/etcd/revision.json")?)
}
