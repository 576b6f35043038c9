//! When each node's certificates expire.

use std::net::SocketAddr;

use jiff::Timestamp;
use openssl::x509::X509;
use rules::state::advice::Advice;
use serde::Serialize;

use crate::config::params::{CLIENT_PORT, Node, PEER_PORT};
use crate::deadline::{Deadline, secs};
use crate::engine::agent::Agent;
use crate::engine::observe;
use crate::error::Error;
use crate::files::name_of;
use crate::pair::instance::Target;
use crate::pair::instance::{Instance, PATIENCE};
use crate::pair::warnings::{EXPIRY_WARNING, trust_expiry};
use crate::sys::certs::{self, Bundle, CertError, Problem, pem};
use crate::sys::etcd::client::knock;

#[derive(Serialize)]
pub struct Listing {
    version: u32,
    pub certificates: Vec<Row>,
    pub next: Option<Advice>,
}

#[derive(Serialize)]
pub struct Row {
    pub node: String,
    /// A file's name on this node, and a port on the peer.
    pub source: String,
    pub subject: Option<String>,
    pub expires: Option<Timestamp>,
    pub error: Option<String>,
}

/// Also says whether all are in date, and can be read.
pub fn list(target: &Target) -> Result<(Listing, bool), Error> {
    let deadline = Deadline::after(PATIENCE);
    let agent = Instance::find(target, deadline)?.agent(deadline);
    let is_near = |at: Timestamp| at.duration_since(Timestamp::now()) < EXPIRY_WARNING;
    let mut certificates = on_disk(&agent);
    let shown = agent.peer.as_ref().map(|peer| on_ports(&agent, peer)).unwrap_or_default();
    let own = trust_expiry(&agent);
    let peer_is_due = shown.iter().filter_map(|row| row.expires).any(is_near);
    let is_early = matches!(observe::culprit(&agent), Some(CertError { problem: Problem::NotYetValid(_), .. }));
    let cure = match own.as_ref().filter(|it| is_near(it.at)) {
        Some(it) => Some(certs::renew(&it.path, it.path == agent.client_files().ca)),
        None => (peer_is_due || is_early).then(|| certs::renew(&agent.client_files().cert, false)),
    };
    let is_sound =
        !is_early && own.is_some_and(|it| it.at > Timestamp::now()) && shown.iter().all(|row| row.error.is_none());
    certificates.extend(shown);
    // OpenShift renews its own.
    let next = cure.filter(|_| agent.params.plain.is_some()).map(Advice::run);
    Ok((Listing { version: 1, certificates, next }, is_sound))
}

fn rows(node: &Node, source: String, found: Result<Vec<X509>, String>) -> Vec<Row> {
    let row = || Row { node: node.name.clone(), source: source.clone(), subject: None, expires: None, error: None };
    let early =
        |it: &X509| certs::start(it).filter(|at| *at > Timestamp::now()).map(|at| format!("not valid until {at}"));
    let describe =
        |it: &X509| Row { subject: certs::common_name(it), expires: certs::end(it), error: early(it), ..row() };
    found.map_or_else(|why| vec![Row { error: Some(why), ..row() }], |all| all.iter().map(describe).collect())
}

fn on_disk(agent: &Agent) -> Vec<Row> {
    let files = agent.client_files();
    let mut leaves = vec![files.cert];
    leaves.extend(agent.container_setup().ok().map(|setup| setup.serving.cert));
    leaves.dedup();
    let leaves = leaves.iter().map(|path| (path, pem::read(path, pem::certificates)));
    let bundle = (&files.ca, Bundle::read(&files.ca).map(|bundle| bundle.certificates().to_vec()));
    let all = leaves
        .chain([bundle])
        .map(|(path, read)| (name_of(path).to_string(), read.map_err(|it| it.problem.to_string())));
    all.flat_map(|(name, found)| rows(&agent.node, name, found)).collect()
}

fn on_ports(agent: &Agent, peer: &Node) -> Vec<Row> {
    let ask = |port| {
        let credentials = agent.credentials().map_err(|why| why.to_string())?;
        let shown = knock(&credentials, SocketAddr::new(peer.ip, port), agent.deadline.within(secs(1)));
        shown.map(|chain| chain.into_iter().take(1).collect()).map_err(|why| why.to_string())
    };
    [PEER_PORT, CLIENT_PORT].into_iter().flat_map(|port| rows(peer, format!("port {port}"), ask(port))).collect()
}
