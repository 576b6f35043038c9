//! Asks a member how it is.

use std::net::SocketAddr;
use std::time::Duration;

use crate::agent::Agent;
use crate::deadline::{Deadline, millis, secs};
use crate::etcd::client::{Connection, EtcdError, knock};
use crate::etcd::tls::{Credentials, DialError};
use crate::model::etcd::{Etcd, Member, Status, Who};
use crate::model::log::{ClusterId, Identity, MemberId};
use crate::ocf::params::{CLIENT_PORT, Node, PEER_PORT};

/// `patience` is for each call. `Down` means only that the client port refuses connections.
pub fn ask(agent: &Agent, node: &Node, patience: Duration) -> Etcd {
    ask_within(agent, node, patience, patience)
}

/// For an etcd that is likely to be waiting for quorum, which shows only in a handshake that never ends.
pub fn ask_new(agent: &Agent, node: &Node) -> Etcd {
    ask_within(agent, node, millis(250), secs(1))
}

fn ask_within(agent: &Agent, node: &Node, handshake: Duration, patience: Duration) -> Etcd {
    let credentials = match agent.credentials() {
        Ok(credentials) => credentials,
        Err(why) => return Etcd::Untrusted(why.to_string()),
    };
    let status = Connection::open(&credentials, node.ip, agent.deadline.within(handshake))
        .and_then(|mut connection| status(agent, &mut connection, patience));
    match status {
        Ok(status) => Etcd::Answers(status),
        Err(EtcdError::Dial(_, DialError::Refused)) => Etcd::Down,
        Err(EtcdError::Dial(_, DialError::Untrusted(why))) => Etcd::Untrusted(why),
        Err(error) => diagnose(&credentials, node, &error, agent.deadline),
    }
}

fn diagnose(credentials: &Credentials, node: &Node, error: &EtcdError, deadline: Deadline) -> Etcd {
    let unanswered = matches!(error, EtcdError::Dial(_, DialError::TimedOut));
    let port = if unanswered { PEER_PORT } else { CLIENT_PORT };
    match knock(credentials, SocketAddr::new(node.ip, port), deadline.within(millis(500))) {
        Ok(_) if unanswered => Etcd::Waiting,
        Err(DialError::Untrusted(why)) => Etcd::Untrusted(why),
        Ok(_) | Err(_) => Etcd::Unknown(error.to_string()),
    }
}

fn status(agent: &Agent, connection: &mut Connection, patience: Duration) -> Result<Status, EtcdError> {
    let soon = || agent.deadline.within(patience);
    let reply = connection.status(soon())?;
    let header = reply.header().ok_or(EtcdError::Refused("a status request", "no header".into()))?;
    let identity = Identity { cluster: ClusterId(header.cluster_id()), member: MemberId(header.member_id()) };
    let (learner, leader) = (reply.is_learner(), (reply.leader() != 0).then(|| MemberId(reply.leader())));
    let serving = !learner && leader.is_some() && connection.read_linearizably(soon()).is_ok();
    let members = if learner { Vec::new() } else { connection.members(soon())? };
    Ok(Status {
        identity,
        learner,
        leader,
        index: reply.raft_index(),
        applied: reply.raft_applied_index(),
        size: reply.db_size().unsigned_abs(),
        version: reply.version().into(),
        alarms: reply.errors().to_vec(),
        serving,
        members: members.iter().map(|listed| member(agent, listed)).collect(),
    })
}

/// A member that has not started has no name, so the address decides.
fn member(agent: &Agent, listed: &etcd_client::Member) -> Member {
    let is_at = |node: &Node| listed.peer_urls().iter().any(|url| node.has_peer_url(url));
    let who = match &agent.peer {
        _ if is_at(&agent.node) => Who::Me,
        Some(peer) if is_at(peer) => Who::Peer,
        _ => Who::Stranger,
    };
    Member { id: MemberId(listed.id()), who, learner: listed.is_learner(), started: !listed.name().is_empty() }
}
