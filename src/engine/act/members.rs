//! The calls that change who is a member, or what the members say of each other.

use std::net::SocketAddr;
use std::time::Duration;

use etcd_client::Member;
use rules::effects::Via;
use rules::state::alarm::Kind;
use rules::state::etcd::Who;
use rules::state::log::MemberId;

use crate::config::params::{Node, PEER_PORT};
use crate::deadline::{Deadline, millis, secs};
use crate::engine::agent::Agent;
use crate::engine::failure::Failure;
use crate::sys::etcd::client::{Connection, EtcdError, knock};

/// The time for a change of members. A change is one entry in the log, and may have to wait out an election.
const CHANGE: Duration = secs(5);
/// The time for a list of members. A member answers from its own view, with no quorum.
const LISTING: Duration = secs(1);
/// A handover that takes longer is no quicker than the election that it would spare.
const HAND_OVER: Duration = secs(3);
/// The time for leaving the member list. etcd removes a voter only over a link that is 5 s old.
const LEAVE: Duration = secs(8);

/// The node that is asked, and the other.
fn nodes(agent: &Agent, via: Via) -> (Result<&Node, Failure>, Result<&Node, Failure>) {
    match via {
        Via::Here => (Ok(&agent.node), agent.peer()),
        Via::Peer => (agent.peer(), Ok(&agent.node)),
    }
}

pub fn read(agent: &Agent) -> Result<(), Failure> {
    Ok(agent.connect(&agent.node)?.read_linearizably(agent.deadline.within(CHANGE))?)
}

pub fn add_learner(agent: &Agent, via: Via) -> Result<(), Failure> {
    let (asked, learner) = nodes(agent, via);
    let url = learner?.peer_url();
    let is_made = |listed: &[Member]| listed.iter().any(|it| it.peer_urls().contains(&url));
    change(agent, asked?, is_made, |etcd, deadline| etcd.add_learner(&url, deadline))
}

pub fn promote(agent: &Agent, via: Via, member: MemberId) -> Result<(), Failure> {
    let is_made = |listed: &[Member]| listed.iter().any(|it| it.id() == member.0 && !it.is_learner());
    change(agent, nodes(agent, via).0?, is_made, |etcd, deadline| {
        retry_while("in sync with leader", deadline, || etcd.promote(member, deadline))
    })
}

pub fn remove(agent: &Agent, via: Via, member: MemberId) -> Result<(), Failure> {
    let is_made = |listed: &[Member]| listed.iter().all(|it| it.id() != member.0);
    change(agent, nodes(agent, via).0?, is_made, |etcd, deadline| etcd.remove(member, deadline))
}

pub fn readdress(agent: &Agent, member: MemberId, who: Who) -> Result<(), Failure> {
    let url = if who == Who::Me { &agent.node } else { agent.peer()? }.peer_url();
    let is_made = |listed: &[Member]| listed.iter().any(|it| it.id() == member.0 && it.peer_urls() == [url.as_str()]);
    change(agent, &agent.node, is_made, |etcd, deadline| etcd.readdress(member, url.clone(), deadline))
}

/// Asks for a change of members. Both nodes may ask for the same change at once. raft then drops the second, whose
/// caller never gets an answer.
fn change(
    agent: &Agent,
    asked: &Node,
    is_made: impl FnOnce(&[Member]) -> bool,
    ask: impl FnOnce(&mut Connection, Deadline) -> Result<(), EtcdError>,
) -> Result<(), Failure> {
    let mut etcd = agent.connect(asked)?;
    let Err(error) = ask(&mut etcd, agent.deadline.within(CHANGE)) else { return Ok(()) };
    let is_unanswered = matches!(error, EtcdError::TimedOut(_)) || error.says("request timed out");
    if is_unanswered && etcd.members(agent.deadline.within(LISTING)).is_ok_and(|listed| is_made(&listed)) {
        return Ok(());
    }
    Err(error.into())
}

pub fn disarm(agent: &Agent) -> Result<(), Failure> {
    Ok(agent.connect(&agent.node)?.disarm(Kind::Corrupt, agent.deadline.within(CHANGE))?)
}

pub fn hand_over(agent: &Agent, to: MemberId) -> Result<(), Failure> {
    Ok(agent.connect(&agent.node)?.move_leader(to, agent.deadline.within(HAND_OVER))?)
}

pub fn leave(agent: &Agent, member: MemberId) -> Result<(), Failure> {
    // Through the peer, as a member that applies its own removal may stop before it answers.
    let mut connection = agent.connect(agent.peer()?).or_else(|_| agent.connect(&agent.node))?;
    let deadline = agent.deadline.within(LEAVE);
    Ok(retry_while("unhealthy cluster", deadline, || connection.remove(member, deadline))?)
}

fn retry_while(
    words: &str,
    deadline: Deadline,
    mut call: impl FnMut() -> Result<(), EtcdError>,
) -> Result<(), EtcdError> {
    loop {
        match call() {
            Err(error) if error.says(words) && deadline.left() > millis(300) => deadline.sleep(millis(100)),
            outcome => return outcome,
        }
    }
}

pub fn check_link(agent: &Agent) -> Result<(), Failure> {
    let address = SocketAddr::new(agent.peer()?.ip, PEER_PORT);
    knock(&agent.credentials()?, address, agent.deadline.within(secs(2))).map(drop).map_err(Failure::PeerPort)
}
