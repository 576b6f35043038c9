//! Spares a launched voter the wait for an election timeout. A call that is lost costs only that wait.

use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use super::awaiting;
use crate::deadline::{Deadline, millis};
use crate::engine::agent::Agent;
use crate::log;
use crate::sys::etcd::client::Connection;
use crate::sys::etcd::peer_port::{call_election, has_applied};
use crate::sys::etcd::setup::Setup;
use crate::sys::etcd::tls::Credentials;
use rules::state::log::Identity;

const PATIENCE: Duration = millis(500);
const RETRY: Duration = millis(40);
/// Some gigabytes of log take this long to replay. After that, etcd's own timer calls the election.
const LONG_REPLAY: Duration = millis(30_000);
/// The time that one election gets: long enough for a vote to be synced on both sides.
const BALLOT: Duration = millis(200);

/// Calls an election on the only voter. It repeats the call, as the member heeds it only once it has replayed its log.
pub fn of_sole_voter(agent: &Agent, setup: &Setup, identity: Identity) {
    while_awaiting(agent, setup, LONG_REPLAY, |caller| {
        while caller.goes_on() {
            caller.call(agent.node.ip, identity);
            caller.deadline.sleep(RETRY);
        }
    });
}

/// Calls an election between two voters. Only the longer log can win, so the two voters are called in turn: first the
/// launched one, as a peer that is campaigning already ignores the call. The calls are few, or on a slow disk each
/// would cut the last one short.
pub fn in_pair(agent: &Agent, setup: &Setup, mine: Identity, peers: Identity) {
    let Some(peer) = &agent.peer else { return };
    while_awaiting(agent, setup, Duration::ZERO, |caller| {
        let soon = || caller.deadline.within(PATIENCE);
        let Ok(mut witness) = Connection::open(&caller.credentials, agent.client_address(peer), soon()) else { return };
        // A call would depose a leader.
        let mut is_leaderless = || witness.status(soon()).is_ok_and(|status| status.leader() == 0);
        for (ip, identity) in [(agent.node.ip, mine), (peer.ip, peers)].repeat(2) {
            while caller.goes_on() && !(is_leaderless() && caller.call(ip, identity)) {
                caller.deadline.sleep(RETRY);
            }
            caller.deadline.within(BALLOT).poll(RETRY, || !caller.goes_on());
        }
    });
}

struct Caller {
    credentials: Credentials,
    deadline: Deadline,
    is_over: AtomicBool,
}

impl Caller {
    fn goes_on(&self) -> bool {
        !self.is_over.load(Relaxed) && !self.deadline.has_passed()
    }

    /// Waits until the member has applied its first entries. etcd 3.6 trims its log in memory a moment before raft
    /// learns that the first entries are applied. A call in that moment makes it panic.
    fn await_replay(&self, ip: IpAddr) {
        while self.goes_on() && !has_applied(&self.credentials, ip, self.deadline.within(PATIENCE)) {
            self.deadline.sleep(RETRY);
        }
        self.deadline.sleep(RETRY);
    }

    /// Tells a member to campaign, and says whether it took the message.
    fn call(&self, ip: IpAddr, identity: Identity) -> bool {
        call_election(&self.credentials, ip, identity, self.deadline.within(PATIENCE)).map_err(log::debug).is_ok()
    }
}

fn while_awaiting(agent: &Agent, setup: &Setup, replay: Duration, hasten: impl FnOnce(&Caller) + Send) {
    let Ok(credentials) = agent.credentials() else { return };
    let caller = Caller { credentials, deadline: agent.deadline, is_over: AtomicBool::new(false) };
    let trims_early = agent.store.etcd_version(&setup.image).is_none_or(|version| version.is_at_least(3, 6));
    thread::scope(|scope| {
        let _optional = thread::Builder::new().spawn_scoped(scope, || {
            if trims_early {
                caller.await_replay(agent.node.ip);
            }
            hasten(&caller)
        });
        awaiting::status_with(agent, setup, &caller.credentials, replay);
        caller.is_over.store(true, Relaxed);
    });
}
