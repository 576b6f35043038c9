//! Why a pair that serves would not outlive the loss of a node.

use super::alarms;
use super::cause::{Cause, Diagnosis};
use super::pair::{Pair, Side};
use crate::decide::{Decision, Rule, removal, settle_divergence};
use crate::ops::upgrade::version_gap;
use crate::state::advice::{Advice, Problem, word};
use crate::state::attributes::Attribute;
use crate::state::etcd::{Etcd, Status, Who};

/// Why two voters are not enough.
pub(super) fn redundancy_problem(pair: &Pair, status: &Status) -> Option<Diagnosis> {
    let gap = || version_gap(pair).map(|(why, next)| Diagnosis { cause: Cause::VersionGap, why, next });
    alarms::diagnosis(pair).or_else(|| frailty(pair, status)).or_else(gap)
}

/// Whether the pair is redundant, a lack of space apart. A full database takes no writes, but keeps no member from
/// coming back.
pub fn is_redundant_but_for_space(pair: &Pair) -> bool {
    pair.has_two_voters() && pair.serving().is_some_and(|status| frailty(pair, status).is_none())
}

fn frailty(pair: &Pair, status: &Status) -> Option<Diagnosis> {
    pair.sides()
        .find_map(|side| Diagnosis::of_place(&side.place))
        .or_else(|| Cause::Misconfigured.given(pair.misconfigured.clone()))
        .or_else(|| Cause::ExtraMember.given(stranger(pair, status)))
        .or_else(|| Cause::CannotRejoin.given(pair.any_note(|notes| &notes.rejoin_problem)))
        .or_else(|| Cause::StepFailed.given(pair.any_note(|notes| &notes.failed_step)))
        .or_else(|| passing(pair).map(|why| Cause::Recovering.passing(why)))
        .or_else(|| super::witness::unsettled(&pair.facts))
}

fn passing(pair: &Pair) -> Option<String> {
    let f = &pair.facts;
    if f.here.renounced {
        return Some(format!("{} is about to rejoin", f.here.name));
    }
    // The shell agent makes no report. Without `revision` it may as well be this agent, before its first monitor.
    let is_shell = f.peer_is_shell() && f.peer_attribute(Attribute::Revision).is_some();
    let peer_is_proven = f.peer_active().map_or(is_shell, |active| !active.unproven);
    let proofs = [f.here.holds_permit(), peer_is_proven];
    let orders = [f.is_ordered(), f.peer_attribute(Attribute::ForceNewCluster).is_some()];
    let unsettled = pair.sides().zip(proofs).zip(orders).find_map(
        |((Side { name, place, .. }, is_proven), is_ordered)| match place {
            _ if !place.is_started() => Some(format!("Pacemaker shows {name} as {}", place.state)),
            _ if !is_proven => Some(format!("{name} has yet to prove that its log is complete")),
            _ => is_ordered.then(|| format!("force_new_cluster has yet to be dropped on {name}")),
        },
    );
    // It would hold back a survivor that has yet to hear that its peer is no shell agent.
    unsettled.or_else(|| f.attribute(Attribute::StandaloneNode).map(|_| "standalone_node has yet to be cleared".into()))
}

/// Why the node beside `server` is no voter that serves.
pub(super) fn lagging(pair: &Pair, server: &Side, status: &Status, decision: &Decision) -> Diagnosis {
    let Some(other) = pair.sides().find(|side| side.name != server.name) else {
        let grow = format!("pcs resource update {} 'node_ip_map=NAME:ADDRESS;NAME:ADDRESS'", word(&pair.resource));
        let no_peer = Advice::run(grow).cures("node_ip_map names no other node");
        return alarms::diagnosis(pair).unwrap_or_else(|| Cause::NoPeer.of(no_peer));
    };
    let (name, is_here) = (other.name(), other.name == pair.here.name);
    let waits = || match is_here {
        true => Diagnosis::of_wait(decision),
        false => Cause::AgentWaits.given(pair.note(other, |notes| &notes.waiting)),
    };
    let lasting = alarms::diagnosis(pair)
        .or_else(|| Diagnosis::of_place(&other.place).or_else(|| Diagnosis::of_place(&server.place)))
        .or_else(|| Cause::Diverged.given(divergence(pair, server, other, status, decision)))
        .or_else(|| Cause::StepFailed.given(pair.any_note(|notes| &notes.failed_step)))
        .or_else(|| Cause::CannotRejoin.given(pair.any_note(|notes| &notes.rejoin_problem)))
        .or_else(waits)
        .or_else(|| Cause::ExtraMember.given(stranger(pair, status)))
        .or_else(|| Cause::Misconfigured.given(pair.misconfigured.clone()));
    match (lasting, &other.etcd) {
        (Some(diagnosis), _) => diagnosis,
        (_, Etcd::Answers(answer)) if answer.learner && answer.leader.is_some() => {
            Cause::Rejoining.passing(format!("{name} is rejoining"))
        }
        (_, Etcd::Answers(answer)) if answer.learner && status.entry_of(answer.identity).is_some() => {
            Cause::Unreachable.of(Advice::open_ports().cures(format!("the learner on {name} does not hear it")))
        }
        _ if is_here => Diagnosis::of_progress(decision),
        (_, etcd @ Etcd::Unknown(_)) if pair.facts.peer.report.known().is_some() => {
            Cause::Unreachable.of(Advice::open_ports().cures(format!("etcd on {name} {etcd}")))
        }
        (_, etcd) => {
            let retry = || Advice::retry(format!("If that lasts, mend what Pacemaker's log on {name} names."));
            let next = other.notes.is_none().then(retry);
            Diagnosis { cause: Cause::EtcdStopped, why: format!("etcd on {name} {etcd}"), next }
        }
    }
}

fn divergence(pair: &Pair, server: &Side, other: &Side, status: &Status, decision: &Decision) -> Option<Problem> {
    let (name, is_here) = (other.name(), other.name == pair.here.name);
    let cure = if is_here {
        decision.advice().filter(|_| decision.rule == Rule::Diverged)?.clone()
    } else {
        let (own, theirs) = (pair.facts.here.own_record(), other.holding.as_ref()?);
        let is_rival =
            theirs.data.log().is_some_and(|log| theirs.alone || log.identity.cluster != status.identity.cluster);
        if !is_rival || own.is_some_and(|record| record.outranks) {
            return None;
        }
        settle_divergence(name, &server.name, theirs.has_order_beyond(own.map(|it| it.orders).unwrap_or_default()))
    };
    Some(cure.cures(format!("the data on {name} has diverged")))
}

/// The problem of a member that is of neither node. A third voter takes the quorum of two away from a survivor, and a
/// learner holds the only place for one.
fn stranger(pair: &Pair, status: &Status) -> Option<Problem> {
    let member = status.member(Who::Stranger)?;
    Some(
        removal(&pair.facts.here, member)
            .cures(format!("member {} is listed too, and is no node of the pair", member.id)),
    )
}
