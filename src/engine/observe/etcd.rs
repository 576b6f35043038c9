//! Asks a member how it is.

use std::net::SocketAddr;
use std::time::Duration;

use crate::config::params::{CLIENT_PORT, Node, PEER_PORT};
use crate::deadline::{Deadline, millis};
use crate::engine::agent::Agent;
use crate::sys::etcd::client::{Connection, EtcdError, knock};
use crate::sys::etcd::tls::{Credentials, DialError};
use rules::observe::Patience;
use rules::state::alarm::{Alarm, Kind};
use rules::state::etcd::{Distrust, Etcd, Member, Status, Who};
use rules::state::log::{ClusterId, Identity, MemberId};

/// Asks the member on `node` how it is. `limit` is for each call. `Down` means only that the client port refuses
/// connections.
pub fn ask(agent: &Agent, node: &Node, limit: Duration) -> Etcd {
    ask_with(agent, node, Patience::of(limit))
}

pub fn ask_with(agent: &Agent, node: &Node, patience: Patience) -> Etcd {
    let credentials = match agent.credentials() {
        Ok(credentials) => credentials,
        Err(why) => return Etcd::bad_certificate(why.to_string()),
    };
    match status_with(agent, &credentials, node, patience) {
        Ok(status) => Etcd::Answers(status),
        Err(EtcdError::Dial(_, DialError::Refused)) => Etcd::Down,
        Err(EtcdError::Dial(_, DialError::Untrusted(why))) => Etcd::bad_certificate(why),
        // From 3.6 even a status takes a user. An etcd that says no is neither down nor hung.
        Err(error) if error.is_denial() => Etcd::Untrusted(Distrust::User),
        Err(error) => diagnose(&credentials, node, &error, agent.deadline.within(2 * patience.handshake)),
    }
}

pub fn status_with(
    agent: &Agent,
    credentials: &Credentials,
    node: &Node,
    patience: Patience,
) -> Result<Status, EtcdError> {
    let mut connection =
        Connection::open(credentials, agent.client_address(node), agent.deadline.within(patience.handshake))?;
    status(agent, node, &mut connection, patience)
}

fn diagnose(credentials: &Credentials, node: &Node, error: &EtcdError, deadline: Deadline) -> Etcd {
    let unanswered = matches!(error, EtcdError::Dial(_, DialError::TimedOut));
    let port = if unanswered { PEER_PORT } else { CLIENT_PORT };
    match knock(credentials, SocketAddr::new(node.ip, port), deadline.within(millis(500))) {
        Ok(_) if unanswered => Etcd::Waiting,
        Err(DialError::Untrusted(why)) => Etcd::bad_certificate(why),
        Ok(_) | Err(_) => Etcd::Unknown(error.to_string()),
    }
}

fn status(agent: &Agent, node: &Node, connection: &mut Connection, patience: Patience) -> Result<Status, EtcdError> {
    let soon = || agent.deadline.within(patience.each_call);
    let reply = connection.status(soon())?;
    let header = reply.header().ok_or(EtcdError::Refused("a status request", "no header".into()))?;
    let identity = Identity { cluster: ClusterId(header.cluster_id()), member: MemberId(header.member_id()) };
    let (learner, leader) = (reply.is_learner(), (reply.leader() != 0).then(|| MemberId(reply.leader())));
    let list = |connection: &mut Connection| -> Result<Vec<Member>, EtcdError> {
        let listed = if learner { Vec::new() } else { connection.members(soon())? };
        Ok(members(agent, &listed, (node, identity.member)))
    };
    // A leader takes a second or two to notice that it lacks a vote, and would keep the read waiting.
    let early = if patience.without_vote_of.is_some() && leader.is_some() { Some(list(connection)?) } else { None };
    // From 3.6 a member still reads under this alarm, and nobody must copy its data or set their own aside for it.
    let is_corrupt = reply.errors().iter().filter_map(|it| Alarm::parse(it)).any(|it| it.kind == Kind::Corrupt);
    let may_serve = !learner && leader.is_some() && !is_corrupt;
    let (serving, members) = match early.filter(|listed| needs_vote(listed, patience.without_vote_of)) {
        Some(listed) => (false, listed),
        None => (may_serve && connection.read_linearizably(soon()).is_ok(), list(connection)?),
    };
    Ok(Status {
        identity,
        learner,
        leader,
        index: reply.raft_index(),
        applied: reply.raft_applied_index(),
        revision: header.revision().unsigned_abs(),
        size: reply.db_size().unsigned_abs(),
        size_in_use: reply.raft_used_db_size().unsigned_abs(),
        version: reply.version().into(),
        alarms: reply.errors().to_vec(),
        serving,
        members,
    })
}

fn needs_vote(members: &[Member], of: Option<Who>) -> bool {
    let voters = || members.iter().filter(|member| !member.learner);
    voters().count() == 2 && voters().any(|voter| Some(voter.who) == of)
}

/// Works out whose each listed member is. The member that answers is its node's, whatever its entry says. Of the
/// others, one that has not started has no name, so the address decides, and the name only where no entry has the
/// address.
fn members(agent: &Agent, listed: &[etcd_client::Member], answering: (&Node, MemberId)) -> Vec<Member> {
    let is_at = |entry: &etcd_client::Member, node: &Node| entry.peer_urls().iter().any(|url| node.has_peer_url(url));
    let id_of = |node: &Node| {
        let others = || listed.iter().filter(|entry| entry.id() != answering.1.0);
        let found =
            others().find(|entry| is_at(entry, node)).or_else(|| others().find(|entry| entry.name() == node.name));
        if node == answering.0 { Some(answering.1.0) } else { found.map(|entry| entry.id()) }
    };
    let nodes = [(Some(&agent.node), Who::Me), (agent.peer.as_ref(), Who::Peer)];
    let member = |entry: &etcd_client::Member| {
        let owner =
            nodes.into_iter().find_map(|(node, who)| Some((node.filter(|it| id_of(it) == Some(entry.id()))?, who)));
        Member {
            id: MemberId(entry.id()),
            who: owner.map_or(Who::Stranger, |(_, who)| who),
            learner: entry.is_learner(),
            started: !entry.name().is_empty(),
            misplaced: owner.is_some_and(|(node, _)| !is_at(entry, node) && agent.is_in_map()),
        }
    };
    listed.iter().map(member).collect()
}
