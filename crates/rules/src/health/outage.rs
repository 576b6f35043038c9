//! Why no member serves.

use std::time::Duration;

use super::alarms;
use super::cause::{Cause, Diagnosis};
use super::pair::{Pair, Side};
use crate::decide::{Decision, Rule, Step};
use crate::state::advice::{Advice, Problem};
use crate::state::attributes::Attribute;
use crate::state::data::Data;
use crate::state::etcd::Etcd;
use crate::state::log::{Log, Role};

/// Within this time, two members that run have either met, or one has failed its monitor.
const UNMET: Duration = Duration::from_secs(30);

/// Why a member may be serving though it gives no answer.
pub(super) fn blindness(pair: &Pair) -> Option<Diagnosis> {
    let peer_runs_alone = pair.facts.peer_active().is_some_and(|active| active.alone);
    pair.sides().find_map(|side| {
        let (cause, cure) = match side.etcd {
            Etcd::Untrusted(_) => match pair.any_note(|notes| &notes.rejoin_problem).or_else(|| denial(pair)) {
                Some(culprit) => return Some(Cause::Certificates.of(culprit)),
                None => (Cause::Certificates, pair.distrust.clone()),
            },
            Etcd::Unknown(_) if side.name == pair.here.name => match &pair.misconfigured {
                Some(fault) => return Some(Cause::Misconfigured.of(fault.clone())),
                None => (Cause::HostNotReady, Rule::HostNotReady.advice()),
            },
            Etcd::Unknown(_) if peer_runs_alone => (Cause::Unreachable, Advice::open_ports()),
            _ => return None,
        };
        Some(cause.of(cure.cures(format!("etcd on {} {}", side.name, side.etcd))))
    })
}

/// The wait of a node whose user etcd denies. That node knows the cure.
fn denial(pair: &Pair) -> Option<Problem> {
    let first_wait = pair.sides().find_map(|side| Some((side.notes.as_ref()?, pair.note(side, |it| &it.waiting)?)));
    first_wait.and_then(|(notes, wait)| notes.waits_for_role.then_some(wait))
}

pub(super) fn diagnosis(pair: &Pair, decision: &Decision) -> Diagnosis {
    let (waits, place) = (matches!(decision.step, Step::Wait(_)), &pair.here.place);
    Cause::NoData
        .given(without_data(pair))
        .or_else(|| Cause::from(place.state).given(place.problem.clone()))
        .or_else(|| alarms::diagnosis(pair))
        .or_else(|| Cause::StepFailed.given(pair.note(&pair.here, |notes| &notes.failed_step)))
        .or_else(|| beside(pair, pair.peer.as_ref().filter(|_| waits)?, decision))
        .or_else(|| Diagnosis::of_wait(decision))
        .or_else(|| Cause::NotScheduled.given(place.unplanned.clone()))
        .or_else(|| pair.peer.is_none().then(|| Cause::NoVoterLog.given(only_by_order(pair, decision))).flatten())
        .unwrap_or_else(|| Diagnosis::of_progress(decision))
}

fn without_data(pair: &Pair) -> Option<Problem> {
    let f = &pair.facts;
    let attributes = f.attributes.known().filter(|_| pair.sides().all(|side| side.data() == Some(&Data::Empty)))?;
    let has_served = attributes.here(Attribute::ClusterId).or(attributes.peer(Attribute::ClusterId)).is_some();
    Some(match has_served || !pair.plain {
        true if pair.here.place.problem.is_some() => return None,
        true => Advice::run("podman-etcd restore SNAPSHOT")
            .after("If the data is on a disk that is not mounted, mount it. Otherwise choose from `podman-etcd backup list`:")
            .cures("no node has data"),
        false => Advice::run("podman-etcd init").cures("there is no data yet"),
    })
}

/// What this node's wait comes down to, given its peer.
fn beside(pair: &Pair, peer: &Side, decision: &Decision) -> Option<Diagnosis> {
    let (name, seed) = (peer.name(), Advice::run("podman-etcd seed"));
    let has_data = pair.here.data() != Some(&Data::Empty);
    match decision.rule {
        Rule::Handover | Rule::HostNotReady | Rule::Certificates | Rule::ClusterUnknown | Rule::Unmanaged => None,
        Rule::Diverged => {
            let hint = "Choose the data to keep, and go on from that node. The other's data is set aside.";
            Some(Cause::Diverged.of(seed.after(hint).cures("the data on the two nodes has diverged")))
        }
        Rule::OlderCopy
            if decision.problem().is_some_and(|problem| problem.cure.node.is_none()) && peer.holding.is_some() =>
        {
            None
        }
        Rule::PeerUnheard | Rule::PeerAlone | Rule::Unproven | Rule::FencingOff
            if has_data && !peer.place.is_present() =>
        {
            let hint = format!(
                "Bring {name} back, and nothing is lost. Only if that is impossible, go on without it, which loses every write that only {name} has."
            );
            Some(Cause::from(decision.rule).of(seed.after(hint).cures(&decision.reason)))
        }
        _ => {
            let absence =
                peer.place.start_problem().map(|it| it.cure.cures(format!("{}; {}", it.why, decision.reason)));
            let have_not_met = pair.facts.here.is_overdue(UNMET) && pair.facts.peer_active().is_some();
            Cause::from(peer.place.state)
                .given(absence)
                .or_else(|| Cause::StepFailed.given(pair.note(peer, |notes| &notes.failed_step)))
                .or_else(|| Cause::NoVoterLog.given(only_by_order(pair, decision)))
                .or_else(|| Diagnosis::of_wait(decision))
                .or_else(|| Cause::AgentWaits.given(pair.note(peer, |notes| &notes.waiting)))
                .or_else(|| have_not_met.then(|| Cause::Unreachable.of(Advice::open_ports().cures(&decision.reason))))
        }
    }
}

/// The advice to seed where no node has a voter's log, so that the best of what is left must be rebuilt.
fn only_by_order(pair: &Pair, decision: &Decision) -> Option<Problem> {
    let is_voter = |data: &Data| matches!(data.role(), Some(Role::Alone | Role::Paired | Role::Crowded));
    let holdings: Option<Vec<_>> = pair.sides().map(|side| Some((side, side.holding.as_ref()?))).collect();
    let holdings = holdings.filter(|all| !all.iter().any(|(_, holding)| is_voter(&holding.data)))?;
    let candidates = holdings.iter().filter(|(_, holding)| matches!(holding.data, Data::Log(_) | Data::Damaged(_)));
    let (best, _) = candidates.max_by_key(|(side, it)| (it.alone, it.data.log().map(Log::position), &side.name))?;
    let seed = Advice::run("podman-etcd seed").after(format!(
        "Go on from the database on {}, which loses every write that it lacks, or restore a snapshot.",
        best.name
    ));
    Some(if best.name == pair.here.name { seed } else { seed.on(&best.name) }.cures(&decision.reason))
}
