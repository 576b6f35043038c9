//! `certs`: when each node's certificates expire.

use std::fmt;
use std::net::SocketAddr;

use jiff::Timestamp;
use openssl::x509::X509;
use rules::state::advice::Advice;
use serde::Serialize;

use crate::cli::options::Target;
use crate::cli::output::{Format, next_line, show};
use crate::config::params::{CLIENT_PORT, Node, PEER_PORT};
use crate::deadline::{Deadline, secs};
use crate::engine::agent::Agent;
use crate::engine::observe;
use crate::error::Outcome;
use crate::files::name_of;
use crate::format::table;
use crate::pair::instance::{Instance, PATIENCE};
use crate::pair::warnings::{EXPIRY_WARNING, trust_expiry};
use crate::sys::certs::{self, Bundle, CertError, Problem, pem};
use crate::sys::etcd::client::knock;

#[derive(Serialize)]
struct Listing {
    version: u32,
    certificates: Vec<Row>,
    next: Option<Advice>,
}

#[derive(Serialize)]
struct Row {
    node: String,
    /// A file's name on this node, and a port on the peer.
    source: String,
    subject: Option<String>,
    expires: Option<Timestamp>,
    error: Option<String>,
}

pub fn run(target: &Target, format: Format) -> Outcome {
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
    show(format, &Listing { version: 1, certificates, next });
    Ok((!is_sound).into())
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

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = |it: &Row| {
            let when = it.expires.map(|at| {
                let days = at.duration_since(Timestamp::now()).as_hours() / 24;
                let left = if at > Timestamp::now() { format!("in {days} days") } else { "expired".into() };
                let left = it.error.clone().unwrap_or(left);
                format!("{}, {left}", at.strftime("%Y-%m-%d"))
            });
            let when = when.unwrap_or_else(|| format!("unknown: {}", it.error.as_deref().unwrap_or_default()));
            [it.node.clone(), it.source.clone(), it.subject.clone().unwrap_or_else(|| "-".into()), when]
        };
        let head = ["NODE", "FROM", "SUBJECT", "EXPIRES"].map(String::from);
        let next = self.next.as_ref().map(next_line).unwrap_or_default();
        write!(f, "{}\n{next}", table([head].into_iter().chain(self.certificates.iter().map(row))))
    }
}
