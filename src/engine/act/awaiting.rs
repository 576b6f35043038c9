//! Waits briefly for a launched etcd's first sign of life, which is cheaper than looking at every fact again and again.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use crate::config::params::PEER_PORT;
use crate::deadline::{Deadline, millis, secs};
use crate::engine::agent::Agent;
use crate::engine::observe;
use crate::sys::etcd::client::{EtcdError, knock};
use crate::sys::etcd::setup::Setup;
use crate::sys::etcd::snapshot;
use crate::sys::etcd::tls::{Credentials, DialError};
use rules::observe::Patience;

/// The CPU time that shows etcd to be busy: a tenth of a second, which is more than one that only waits uses in a few.
const BUSY_TICKS: u64 = 10;

/// Polls `is_up` for a while, and says whether the wait is over for good.
fn until(agent: &Agent, setup: &Setup, mut is_up: impl FnMut(Deadline) -> bool) -> bool {
    let Some(process) = agent.memo.etcd() else { return true };
    let deadline = agent.deadline.keeping(secs(2)).within(secs(2) + 2 * setup.election_timeout);
    deadline.poll(millis(50), || !process.is_alive() || is_up(deadline))
}

/// Waits for the status of a member that can reach quorum.
pub fn status(agent: &Agent, setup: &Setup) {
    if let Ok(credentials) = agent.credentials() {
        status_with(agent, setup, &credentials, Duration::ZERO);
    }
}

/// Waits for a status, and again while etcd is busy, as with a long log, until `replay` has passed.
pub fn status_with(agent: &Agent, setup: &Setup, credentials: &Credentials, replay: Duration) {
    let limit = agent.deadline.keeping(secs(6)).within(replay);
    let ticks = || agent.memo.etcd().and_then(|process| process.cpu_ticks()).unwrap_or(0);
    loop {
        let before = ticks();
        let is_over = until(agent, setup, |deadline| answers(agent, credentials, deadline.left().min(secs(1))));
        if is_over || limit.has_passed() || ticks() < before + BUSY_TICKS {
            return;
        }
    }
}

fn answers(agent: &Agent, credentials: &Credentials, patience: Duration) -> bool {
    observe::etcd::status_with(agent, credentials, &agent.node, Patience::of(patience)).is_ok()
}

/// Waits for a new learner, and says whether it is stuck behind its own snapshot.
///
/// etcd opens its client port once it has applied its first proposal. If the leader's snapshot already holds that
/// proposal, it never does, and proposes again only after 5 s and two election timeouts.
pub fn learner(agent: &Agent, setup: &Setup) -> bool {
    let Ok(credentials) = agent.credentials() else { return false };
    let (began, mut is_stuck) = (Instant::now(), false);
    until(agent, setup, |deadline| {
        if !snapshot::is_installed(&agent.params.data_dir) {
            return answers(agent, &credentials, Patience::BRIEF);
        }
        // Opening a database takes no longer than it took to arrive. The voter waits a second for an answer, and may
        // have promoted a learner that gives one.
        let patience = began.elapsed().max(secs(1));
        if patience < deadline.left() {
            let answer = observe::etcd::status_with(agent, &credentials, &agent.node, Patience::of(patience));
            is_stuck = matches!(answer, Err(EtcdError::Dial(_, DialError::TimedOut)));
        }
        true
    });
    is_stuck
}

/// Waits for the peer port of a member that cannot reach quorum, and so answers no client.
pub fn peer_port(agent: &Agent, setup: &Setup) {
    let Ok(credentials) = agent.credentials() else { return };
    let address = SocketAddr::new(agent.node.ip, PEER_PORT);
    until(agent, setup, |deadline| knock(&credentials, address, deadline.within(millis(500))).is_ok());
}
