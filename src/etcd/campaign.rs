//! Tells the only voter to elect itself now. After a start it would first wait out one to two election timeouts.
//!
//! This is the message with which a leader hands over, sent to the peer port. Raft holds an election that begins so to
//! the same rules as any other, and ignores the message on a leader or while a change of members is unapplied.

use std::error::Error;
use std::net::{IpAddr, SocketAddr};

use http_body_util::Full;
use hyper::Request;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use prost::Message;
use prost::bytes::Bytes;
use tokio::time::timeout;

use super::client::runtime;
use super::tls::Credentials;
use crate::deadline::Deadline;
use crate::model::log::Identity;
use crate::ocf::params::PEER_PORT;

const TIMEOUT_NOW: i32 = 14;
/// etcd takes messages only from a sender whose versions overlap its own.
const VERSIONS: [(&str, &str); 2] = [("X-Server-Version", "3.6.0"), ("X-Min-Cluster-Version", "3.0.0")];

/// It has no term, and so fits whichever term the member is in.
#[derive(Message)]
struct RaftMessage {
    #[prost(int32, tag = "1")]
    kind: i32,
    #[prost(uint64, tag = "2")]
    to: u64,
    #[prost(uint64, tag = "3")]
    from: u64,
}

/// A failure costs only the wait that this would have saved.
pub fn call_election(
    credentials: &Credentials,
    ip: IpAddr,
    identity: Identity,
    deadline: Deadline,
) -> Result<(), Box<dyn Error>> {
    let address = SocketAddr::new(ip, PEER_PORT);
    let message = RaftMessage { kind: TIMEOUT_NOW, to: identity.member.0, from: identity.member.0 };
    let request =
        VERSIONS.into_iter().fold(Request::post("/raft"), |request, (name, value)| request.header(name, value));
    let request = request
        .header("Host", address.to_string())
        .header("X-Etcd-Cluster-ID", identity.cluster.to_string())
        .body(Full::new(Bytes::from(message.encode_to_vec())))?;
    let send = async {
        let (mut sender, connection) = http1::handshake(TokioIo::new(credentials.dial(address).await?)).await?;
        tokio::spawn(connection);
        let status = sender.send_request(request).await?.status();
        if status.is_success() { Ok(()) } else { Err(format!("{address} answers {status}").into()) }
    };
    runtime()?.block_on(async { timeout(deadline.left(), send).await })?
}
