//! Waits briefly for a launched etcd's first sign of life, which is cheaper than looking at every fact again and again.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use crate::agent::Agent;
use crate::deadline::{Deadline, millis, secs};
use crate::etcd::campaign::call_election;
use crate::etcd::client::knock;
use crate::etcd::setup::Setup;
use crate::model::log::Identity;
use crate::ocf::params::PEER_PORT;
use crate::{log, observe};

fn until(agent: &Agent, setup: &Setup, is_up: impl Fn(Deadline) -> bool) {
    let Some(process) = agent.memo.etcd else { return };
    let deadline = agent.deadline.keeping(secs(2)).within(secs(2) + 2 * setup.election_timeout);
    deadline.poll(millis(50), || !process.is_alive() || is_up(deadline));
}

/// For a member that can reach quorum.
pub fn status(agent: &Agent, setup: &Setup) {
    until(agent, setup, |deadline| {
        observe::etcd::ask(agent, &agent.node, deadline.left().min(secs(1))).status().is_some()
    });
}

/// For a member that cannot, and so answers no client.
pub fn peer_port(agent: &Agent, setup: &Setup) {
    let Ok(credentials) = agent.credentials() else { return };
    let address = SocketAddr::new(agent.node.ip, PEER_PORT);
    until(agent, setup, |deadline| knock(&credentials, address, deadline.within(millis(500))).is_ok());
}

/// Meanwhile calls an election, and repeats that, as the member heeds it only once it has replayed its log.
pub fn sole_voter(agent: &Agent, setup: &Setup, identity: Identity) {
    let Ok(credentials) = agent.credentials() else { return };
    let (ip, deadline, is_over) = (agent.node.ip, agent.deadline, AtomicBool::new(false));
    let hasten = || {
        deadline.poll(millis(40), || {
            is_over.load(Relaxed) || {
                call_election(&credentials, ip, identity, deadline.within(millis(500))).unwrap_or_else(log::debug);
                false
            }
        })
    };
    thread::scope(|scope| {
        let _optional = thread::Builder::new().spawn_scoped(scope, hasten);
        status(agent, setup);
        is_over.store(true, Relaxed);
    });
}
