//! The readings beyond this node: Pacemaker's view, the attributes, the peer and the witness.

use std::thread;
use std::time::Duration;

use super::certificates;
use super::etcd::ask_with;
use crate::deadline::secs;
use crate::engine::agent::Agent;
use crate::engine::witness;
use crate::sys::host::program::ProgramError;
use crate::sys::host::uptime;
use crate::sys::openshift::machine;
use crate::sys::pacemaker::cib::Cib;
use crate::sys::pacemaker::plan::Plan;
use crate::sys::pacemaker::report::Reports;
use crate::sys::pacemaker::status::Status;
use crate::threads::joined;
use rules::observe::{self, Patience, PeerReadings, Planned, Scheduled, Told};
use rules::state::fact::Fact;
use rules::state::facts::{Bundle, Facts, Here, Occasion};

/// The time that the CIB gets to answer. Without a controller Pacemaker's other tools are slow to give up, so one quick
/// question comes first.
const CIB_ANSWERS: Duration = secs(2);
/// The time that a slow API leaves for the step that follows.
const AFTER_MACHINE_CHECK: Duration = secs(5);

/// Adds the facts beyond this node. It must follow the look at this node, and never precede it.
pub fn beyond(agent: &mut Agent, here: Here, occasion: Occasion) -> Facts {
    let told = ask_pacemaker(agent, &here, occasion);
    if told.status.known().is_some() {
        agent.peer_is_held_up = observe::holds_peer_up(&told);
    }
    let facts = observe::with_cluster(occasion, here, told, &mut agent.memo.state);
    let readings = ask_peer(agent, &facts);
    let mut facts = observe::with_peer(facts, readings, &mut agent.memo.state, uptime());
    if observe::needs_chain(&facts) {
        facts.chain = witness::read(agent, facts.here.stance());
    }
    facts
}

fn ask_pacemaker(agent: &mut Agent, here: &Here, occasion: Occasion) -> Told {
    let (resource, me, deadline) = (&agent.resource, &agent.node.name, agent.deadline);
    let peer_name = agent.peer.as_ref().map(|peer| peer.name.clone());
    if !here.can_hold_permit && Cib::query(deadline.within(CIB_ANSWERS)).is_err() {
        let (status, attributes, own_report, peer_report) = (Fact::Absent, Fact::Absent, Fact::Absent, Fact::Absent);
        return Told {
            peer_name: peer_name.unwrap_or_default(),
            status,
            plan: None,
            attributes,
            own_report,
            peer_report,
        };
    }
    let (cib, reports, status) = thread::scope(|scope| {
        let status = (!observe::is_routine(occasion, here)).then(|| scope.spawn(|| Status::query(deadline)));
        let reports = scope.spawn(|| Reports::query(resource, deadline));
        (Cib::query(deadline), joined(reports), status.map(joined))
    });
    // A map that has shrunk to one entry may leave a former peer in the cluster.
    let former = || Some(cib.as_ref().ok()?.node_names().into_iter().find(|name| name != me)?.into());
    let peer = peer_name.or_else(former).unwrap_or_default();
    if let Ok(reports) = &reports {
        (agent.memo.shown, agent.peer_notes) = (reports.notes_of(me), reports.notes_of(&peer));
    }
    let status = match (&cib, &status) {
        (_, None) => Fact::not_asked(),
        (Err(error), _) | (_, Some(Err(error))) => unknown(error),
        (Ok(cib), Some(Ok(status))) => Fact::Known(Scheduled {
            fencing: status.fencing_is_on(),
            managed: status.is_managed(resource, me),
            peer: status.presence(cib, resource, &peer),
            peer_is_monitored: cib.is_monitored(resource, &peer),
        }),
    };
    let plan = observe::needs_plan(occasion, here, &status).then(|| Plan::query(deadline).ok()).flatten();
    let [own_report, peer_report] = [me, &peer].map(|node| reports.as_ref().map_or_else(unknown, |it| it.of(node)));
    Told {
        status,
        plan: plan
            .map(|plan| Planned { starts_peer: plan.starts(resource, &peer), stops_here: plan.stops(resource, me) }),
        attributes: cib.as_ref().map(|cib| Some(cib.attributes(resource, me, &peer))).into(),
        own_report,
        peer_report,
        peer_name: peer,
    }
}

fn ask_peer(agent: &Agent, facts: &Facts) -> PeerReadings {
    let (Some(peer), memory) = (&agent.peer, &agent.memo.state) else { return PeerReadings::default() };
    let etcd = Patience::for_peer(facts, memory, uptime()).map(|patience| ask_with(agent, peer, patience));
    let answers = etcd.as_ref().is_some_and(|etcd| etcd.status().is_some());
    let has_new_bundle = matches!(facts.here.bundle, Bundle::Changed { .. });
    let problem = (answers && has_new_bundle).then(|| certificates::problem_with_peer(agent, peer)).flatten();
    let being_deleted =
        (agent.params.plain.is_none() && observe::machine_matters(facts, memory, uptime())).then(|| {
            machine::is_being_deleted(&peer.name, &agent.params.kubeconfig, agent.deadline.keeping(AFTER_MACHINE_CHECK))
        });
    PeerReadings { etcd, problem, being_deleted }
}

fn unknown<T>(error: &ProgramError) -> Fact<T> {
    Fact::Unknown(error.to_string())
}
