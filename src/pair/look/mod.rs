//! One look at both nodes, which every command but `inspect` and `history` starts from.

pub mod scheduler;

use std::net::SocketAddr;
use std::thread;

use rules::health::{Pair, Side};
use rules::state::etcd::Etcd;
use rules::state::facts::{Facts, Occasion};
use rules::state::notes::Notes;
use rules::state::witness::Chain;

use crate::config::params::{Node, PEER_PORT};
use crate::deadline::{Deadline, secs};
use crate::engine::agent::Agent;
use crate::engine::review::{self, Depth};
use crate::engine::{cure, observe, witness};
use crate::pair::audit::{self, DeviceHealth, Finding};
use crate::pair::instance::Instance;
use crate::sys::certs;
use crate::sys::etcd::client::knock;
use crate::sys::host::process::Process;
use crate::sys::pacemaker::cib::Cib;
use crate::sys::pacemaker::fence_history;
use crate::sys::pacemaker::operations::Claims;
use crate::sys::pacemaker::plan::Plan;
use crate::sys::pacemaker::status::Status;
use crate::threads::joined;
use rules::memory::Stage;

pub struct Look {
    pub pair: Pair,
    pub settings: Vec<Finding>,
    pub fence_devices: Vec<DeviceHealth>,
}

impl Look {
    /// The agent skips the questions that its next step does not need, so this asks them beside it.
    pub fn at(instance: &Instance, deadline: Deadline) -> Look {
        let agent = &instance.agent(deadline);
        let ask_pacemaker = || {
            let answer = Process::controller().map(|_| Ok((Cib::query(deadline)?, Status::query(deadline)?)));
            let status = answer.as_ref().and_then(|answer| answer.as_ref().ok()).map(|(_, status)| status);
            let plan = || Plan::query(deadline).ok();
            let fencing_fails = |node: &str| fence_history::last_failed(node, deadline).unwrap_or(true);
            let ask = scheduler::Questions { plan: &plan, fencing_fails: &fencing_fails };
            let place =
                |node: &Node| scheduler::place(answer.as_ref(), &instance.resource, &node.name, &instance.node, &ask);
            let devices =
                instance.cib.as_ref().zip(status).map(|(cib, status)| audit::health(cib, status, &instance.pair()));
            let findings = (audit::cluster(instance, status, deadline), devices.unwrap_or_default());
            (place(&agent.node), agent.peer.as_ref().map(place), findings)
        };
        let (
            (facts, peer_notes),
            [here, peer],
            (notes, claims),
            peer_expires,
            (place, peer_place, (settings, fence_devices)),
        ) = thread::scope(|scope| {
            let (members, pacemaker) = (scope.spawn(|| members(agent)), scope.spawn(ask_pacemaker));
            let expires = scope.spawn(|| shown_expiry(agent, agent.peer.as_ref()?));
            let notes = scope.spawn(|| {
                let claims = Process::controller().and_then(|_| Claims::query(deadline).ok());
                (own_notes(instance.agent(deadline)), claims)
            });
            (facts(instance, deadline), joined(members), joined(notes), joined(expires), joined(pacemaker))
        });
        let is_read = !facts.here.etcd.status().is_some_and(|status| status.serving || status.learner);
        let is_replaying = here == Etcd::Down && facts.here.is_seeding() && facts.here.etcd.is_up();
        let mut pair = Pair {
            here: Side {
                name: agent.node.name.clone(),
                ip: agent.node.ip,
                // Only the agent knows whether there is a process behind a port that says nothing.
                etcd: match here {
                    Etcd::Answers(_) => here,
                    _ if is_replaying => Etcd::Silent,
                    _ => facts.here.etcd.clone(),
                },
                holding: is_read.then(|| facts.here.holding()),
                place,
                notes: Some(notes),
                expires: own_expiry(agent),
            },
            peer: agent.peer.as_ref().zip(peer_place).map(|(node, place)| Side {
                name: node.name.clone(),
                ip: node.ip,
                etcd: peer,
                holding: facts.peer_offer().map(|offer| offer.holding.clone()),
                place,
                notes: peer_notes,
                expires: peer_expires,
            }),
            misconfigured: audit::first_fault(&settings),
            distrust: cure::distrust(agent),
            plain: instance.params.plain.is_some(),
            resource: instance.resource.id.clone(),
            operations: Default::default(),
            facts,
        };
        pair.operations = super::operations::read(instance, &pair, claims.as_ref());
        Look { pair, settings, fence_devices }
    }
}

/// What this node's next action would observe, with the witness's last record, and the peer's notes.
pub fn facts(instance: &Instance, deadline: Deadline) -> (Facts, Option<Notes>) {
    let mut agent = instance.agent(deadline);
    let here = observe::here(&mut agent, Occasion::Monitor);
    let occasion = if agent.memo.state.stage == Stage::Launched { Occasion::Monitor } else { Occasion::Start };
    let mut facts = observe::beyond(&mut agent, here, occasion);
    if facts.chain == Chain::NotAsked && facts.here.witness_chain().is_some() {
        facts.chain = witness::read(&agent, facts.here.stance());
    }
    (facts, agent.peer_notes)
}

/// As of now, where the peer has only those of this node's last review.
fn own_notes(mut agent: Agent) -> Notes {
    Notes { waiting: None, tried: None, answer: None, ..review::notes(&mut agent, Depth::Image) }
}

/// Asks this node's member and the peer's at once.
pub fn members(agent: &Agent) -> [Etcd; 2] {
    let ask = |node: Option<&Node>| match node.filter(|_| agent.is_in_map()) {
        Some(node) => observe::etcd::ask(agent, node, secs(2)),
        None => Etcd::Unknown("not in node_ip_map".into()),
    };
    thread::scope(|scope| {
        let peer = scope.spawn(|| ask(agent.peer.as_ref()));
        [ask(Some(&agent.node)), joined(peer)]
    })
}

fn own_expiry(agent: &Agent) -> Option<i64> {
    let serving = agent.container_setup().ok().map(|setup| setup.serving.cert);
    let files = [agent.client_files().cert].into_iter().chain(serving);
    let left = files.filter_map(|file| certs::expires_in(&file).ok()).min()?;
    Some(jiff::Timestamp::now().as_second().saturating_add(left))
}

fn shown_expiry(agent: &Agent, peer: &Node) -> Option<i64> {
    let address = SocketAddr::new(peer.ip, PEER_PORT);
    let chain = knock(&agent.credentials().ok()?, address, agent.deadline.within(secs(1))).ok()?;
    Some(certs::end(chain.first()?)?.as_second())
}
