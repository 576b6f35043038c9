//! What the agent asks of a member on its peer and metrics ports, which answer without quorum.

use std::net::{IpAddr, SocketAddr};

use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http1;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use prost::Message;
use prost::bytes::Bytes;
use tokio::time::timeout;

use super::client::runtime;
use super::config::{EtcdVersion, METRICS_PORT};
use super::tls::{Credentials, DialError, Handshake};
use crate::config::params::PEER_PORT;
use crate::deadline::Deadline;
use rules::state::log::Identity;

const TIMEOUT_NOW: i32 = 14;
const REPLY_LIMIT: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum PeerPortError {
    #[error(transparent)]
    Dial(#[from] DialError),
    #[error(transparent)]
    Request(#[from] hyper::http::Error),
    #[error(transparent)]
    Http(#[from] hyper::Error),
    #[error("the peer port answers {0}")]
    Refused(StatusCode),
}

/// A message of raft. It has no term, and so fits whichever term the member is in.
#[derive(Message)]
struct RaftMessage {
    #[prost(int32, tag = "1")]
    kind: i32,
    #[prost(uint64, tag = "2")]
    to: u64,
    #[prost(uint64, tag = "3")]
    from: u64,
}

/// Tells a voter to campaign now. After a start it would first wait out one to two election timeouts.
///
/// This is the message with which a leader hands over. Raft holds an election that begins so to the same rules as any
/// other, and ignores the message on a leader or while a change of members is unapplied.
pub fn call_election(
    credentials: &Credentials,
    ip: IpAddr,
    identity: Identity,
    deadline: Deadline,
) -> Result<(), PeerPortError> {
    let address = SocketAddr::new(ip, PEER_PORT);
    let message = RaftMessage { kind: TIMEOUT_NOW, to: identity.member.0, from: identity.member.0 };
    let request = Request::post("/raft")
        // etcd takes messages only from a sender whose versions overlap its own.
        .header("X-Server-Version", "3.6.0")
        .header("X-Min-Cluster-Version", "3.0.0")
        .header("Host", address.to_string())
        .header("X-Etcd-Cluster-ID", identity.cluster.to_string())
        .body(Full::new(Bytes::from(message.encode_to_vec())))?;
    exchange(credentials, address, request, deadline).map(drop)
}

/// The version of the cluster, below which no member can join it.
pub fn cluster_version(credentials: &Credentials, ip: IpAddr, deadline: Deadline) -> Option<EtcdVersion> {
    let reply = get(credentials, SocketAddr::new(ip, PEER_PORT), "/version", deadline)?;
    EtcdVersion::parse(serde_json::from_slice::<serde_json::Value>(reply.body()).ok()?["etcdcluster"].as_str()?)
}

/// The time by the member's clock, in whole seconds.
pub fn date(credentials: &Credentials, ip: IpAddr, deadline: Deadline) -> Option<Timestamp> {
    let reply = get(credentials, SocketAddr::new(ip, PEER_PORT), "/version", deadline)?;
    DateTimeParser::new().parse_timestamp(reply.headers().get(hyper::header::DATE)?.as_bytes()).ok()
}

/// Shows a member the certificate in `credentials`, and waits for its verdict.
pub fn present(credentials: &Credentials, ip: IpAddr, deadline: Deadline) -> Result<Handshake, DialError> {
    let handshake = credentials.present(SocketAddr::new(ip, PEER_PORT));
    runtime()?.block_on(async { timeout(deadline.left(), handshake).await }).map_err(|_| DialError::TimedOut)?
}

/// Whether a member that has just started is through with the first entries of its log.
pub fn has_applied(credentials: &Credentials, ip: IpAddr, deadline: Deadline) -> bool {
    let metrics = get(credentials, SocketAddr::new(ip, METRICS_PORT), "/metrics", deadline);
    metrics.is_some_and(|metrics| shows_applied(&String::from_utf8_lossy(metrics.body())))
}

fn get(credentials: &Credentials, address: SocketAddr, path: &str, deadline: Deadline) -> Option<Response<Bytes>> {
    let request = Request::get(path).header("Host", address.to_string()).body(Full::default()).ok()?;
    exchange(credentials, address, request, deadline).ok()
}

fn shows_applied(metrics: &str) -> bool {
    let index = metrics.lines().find_map(|line| line.strip_prefix("etcd_server_proposals_applied_total "));
    index.and_then(|index| index.parse::<f64>().ok()).is_some_and(|index| index > 0.0)
}

fn exchange(
    credentials: &Credentials,
    address: SocketAddr,
    request: Request<Full<Bytes>>,
    deadline: Deadline,
) -> Result<Response<Bytes>, PeerPortError> {
    let send = async {
        let stream = match address.port() {
            METRICS_PORT => credentials.dial_http1(address).await?,
            _ => credentials.dial(address).await?,
        };
        let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let reply = sender.send_request(request).await?;
        if !reply.status().is_success() {
            return Err(PeerPortError::Refused(reply.status()));
        }
        let (head, body) = reply.into_parts();
        let body = Limited::new(body, REPLY_LIMIT).collect().await;
        Ok(Response::from_parts(head, body.map_err(|why| DialError::Other(why.to_string()))?.to_bytes()))
    };
    let sent = runtime().map_err(DialError::from)?.block_on(async { timeout(deadline.left(), send).await });
    sent.map_err(|_| DialError::TimedOut)?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_applied_index_above_zero_counts() {
        let metrics = |index| {
            format!("# TYPE etcd_server_proposals_applied_total gauge\netcd_server_proposals_applied_total {index}\n")
        };
        assert_eq!(
            ["3392", "1.2e+07", "0", ""].map(|index| shows_applied(&metrics(index))),
            [true, true, false, false]
        );
    }
}
