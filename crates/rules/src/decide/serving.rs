//! The rules of an instance whose etcd works: prove it, and bring the membership back to two voters.

use std::time::Duration;

use super::rule::Rule;
use super::step::{Decision, Step, Until};
use super::{alarms, attributes, reload, report, witness};
use crate::state::advice::Advice;
use crate::state::data::Record;
use crate::state::etcd::{Etcd, Member, Status, Who};
use crate::state::facts::{Bundle, Config, Facts, Here, Occasion, Presence};
use crate::state::log::Role;
use crate::state::orders::Orders;
use crate::state::report::{Active, Report};

/// Two sweeps of a peer that runs this agent would have marked its `revision` within this time.
const UNMARKED: Duration = Duration::from_secs(100);

/// True if nothing that Pacemaker or the peer could say is urgent, so that a monitor need not ask them.
pub fn all_is_well(here: &Here) -> bool {
    let Some(status) = here.etcd.serving() else { return false };
    let alone = status.role() == Role::Alone;
    let is_current =
        |it: &Active| it.alone == alone && it.stranded.is_none() && !it.turn && !it.distrust && !it.unproven;
    let orders = here.own_record().map(|record| record.orders).unwrap_or_default();
    here.launched
        && here.config == Config::Steady
        && !(here.renounced || here.rescue || here.own_claim)
        && !matches!(here.bundle, Bundle::Changed { .. })
        && !status.members.iter().any(|member| member.misplaced || (member.learner && member.started))
        && (here.single || status.members.len() > 1)
        && (!here.can_hold_permit
            || (here.holds_permit() && here.record.known() == Some(&proven(here, status, orders))))
        && here.published_active().map_or(!here.can_hold_permit, is_current)
        && witness::is_settled(here)
}

pub(super) fn decide(f: &Facts, status: &Status) -> Decision {
    if let Some(proof) = prove(f, status) {
        return proof;
    }
    if f.here.config != Config::Steady {
        return settle();
    }
    if f.here.renounced {
        return match status.role() {
            Role::Alone => Rule::Rejoin.then(Step::DropRenunciation, "not rejoining: this is the only voter"),
            _ => Rule::Rejoin.then(Step::Leave, "`podman-etcd rejoin` was run on this node"),
        };
    }
    let waiting = match membership(f, status) {
        Some(wait @ Decision { step: Step::Wait(_), .. }) => Some(wait),
        Some(change) => return change,
        None => None,
    };
    let rest = || Rule::Healthy.then(Step::Rest, format!("serving as {}", status.role()));
    let waiting = reload::held_up(f).or(waiting).or_else(|| alarms::standing(status));
    reload::decide(f).or_else(|| upkeep(f)).or(waiting).unwrap_or_else(rest)
}

pub(super) fn settle() -> Decision {
    Rule::Settle.then(Step::Settle, "making config.yaml safe for a later restart")
}

fn proven(here: &Here, status: &Status, orders: Orders) -> Record {
    let alone = status.role() == Role::Alone;
    let outranks = alone && here.own_record().is_some_and(|record| record.outranks);
    Record { complete: true, alone, outranks, orders, ..Record::of(status.identity) }
}

/// The step that proves this log complete, if it is due. A promotion takes effect on the old voter first, and the new
/// one can be far behind. So the peer must already count this member as a voter before the read that shows it to have
/// caught up.
fn prove(f: &Facts, status: &Status) -> Option<Decision> {
    let counted = || f.peer.etcd.status()?.entry_of(status.identity).filter(|entry| !entry.learner);
    let provable = match status.role() {
        Role::Alone => true,
        Role::Paired => f.here.holds_permit() || counted().is_some(),
        Role::Crowded | Role::Learner | Role::Left => false,
    };
    // Only in a pair has this data taken in what the peer's orders made.
    let own = f.here.own_record().map(|record| record.orders).unwrap_or_default();
    let record = proven(&f.here, status, if status.role() == Role::Paired { f.orders() } else { own });
    let due = !f.here.holds_permit() || f.here.record.known() != Some(&record);
    (f.here.can_hold_permit && provable && due).then(|| {
        Rule::Permit.then(Step::Prove(record), format!("this node has every acknowledged write, as {}", status.role()))
    })
}

fn membership(f: &Facts, status: &Status) -> Option<Decision> {
    let peer = &f.peer.name;
    let entry = status.member(Who::Peer);
    if let Some(Member { id, who, .. }) = status.members.iter().find(|member| member.misplaced) {
        let reason = format!("member {id} has a wrong peer URL: setting it to its node's address");
        return Some(Rule::PeerUrl.then(Step::Readdress(*id, *who), reason));
    }
    if let Some(stranger) = status.member(Who::Stranger) {
        // After a node replacement OpenShift removes the old, unstarted entry itself, and fails if there is none.
        let in_the_way = f.here.single || (entry.is_none() && !stranger.started && f.peer_is_starting());
        if stranger.learner && in_the_way {
            return Some(
                Rule::Stranger.then(Step::Remove(stranger.id), format!("removing former learner {}", stranger.id)),
            );
        }
        let reason = format!("member {} is not in node_ip_map; waiting for its removal", stranger.id);
        return Some(Rule::Stranger.wait(Until::Later, reason).advising(removal(&f.here, stranger)));
    }
    match entry {
        None if f.here.single || f.peer.being_deleted => None,
        None => Some(Rule::Admit.then(Step::AddLearner, format!("adding {peer} as a learner"))),
        Some(member) if member.learner => peer_learner(f, status, member),
        Some(_) => None,
    }
}

pub fn removal(here: &Here, stranger: &Member) -> Advice {
    Advice::run(format!("{} member remove {}", here.etcdctl(), stranger.id))
        .after("Unless an installation or a node's replacement is about to remove that member:")
}

fn peer_learner(f: &Facts, status: &Status, member: &Member) -> Option<Decision> {
    let peer = &f.peer.name;
    if f.peer.being_deleted {
        return Some(
            Rule::MachineDeleted.then(Step::Remove(member.id), format!("the Machine of {peer} is being deleted")),
        );
    }
    if !member.started {
        return None;
    }
    // If the node is replaced, OpenShift expects an unstarted entry, and nobody else would remove this one.
    if f.presence() == Some(Presence::Offline) && !f.peer.etcd.is_up() {
        return Some(
            Rule::Admit
                .then(Step::Remove(member.id), format!("{peer} is gone: removing its learner, to add it afresh")),
        );
    }
    if f.occasion == Occasion::PeerStarting && f.peer_is_shell() && f.peer.etcd == Etcd::Down {
        return Some(Rule::ShellPeer.then(
            Step::Remove(member.id),
            format!("the shell agent on {peer} wipes its data: removing its learner, to add it afresh"),
        ));
    }
    let learner = f.peer.etcd.status().filter(|learner| learner.identity.member == member.id)?;
    let restarts = f.peer_active().is_some_and(|active| active.turn);
    // A spent order is dropped first. A moment without a leader after the promotion would have it carried out again.
    Some(if learner.has_caught_up_with(status) && !f.here.promotable && !restarts && !f.is_ordered() {
        Rule::Promote.then(Step::Promote(member.id), format!("{peer} has caught up: promoting it"))
    } else {
        Rule::Learner
            .wait(Until::Later, format!("{peer} is a learner at index {} of {}", learner.applied, status.index))
    })
}

pub(super) fn learner(f: &Facts, status: &Status) -> Decision {
    let voter = f.peer.etcd.serving();
    let entry = voter.and_then(|voter| voter.entry_of(status.identity));
    if entry.is_some_and(|entry| !entry.learner) {
        return Rule::Learner
            .wait(Until::Soon, "this learner has been promoted, and its etcd has yet to apply the change");
    }
    // The voter promotes too, but on a busy host Pacemaker may run none of its actions for a while.
    let invited = !f.here.promotable && f.peer_active().is_some_and(|active| active.admits && !active.turn);
    let is_due = (invited || f.occasion == Occasion::Promote) && !f.peer_is_ordered();
    if is_due && entry.is_some() && voter.is_some_and(|voter| status.has_caught_up_with(voter)) {
        return Rule::Promote.then(Step::PromoteSelf(status.identity.member), "caught up: promoting this learner");
    }
    reload::decide(f).or_else(|| upkeep(f)).unwrap_or_else(|| match voter {
        Some(voter) => Rule::Learner
            .wait(Until::Later, format!("this node is a learner at index {} of {}", status.applied, voter.index)),
        None => {
            Rule::Learner.wait(Until::Later, format!("this node is a learner; etcd on {} {}", f.peer.name, f.peer.etcd))
        }
    })
}

/// Keeps the report and the attributes true.
pub(super) fn upkeep(f: &Facts) -> Option<Decision> {
    let report = report::current(f);
    if !f.cluster.is_absent() && f.here.published_active() != Some(&report) {
        return Some(Rule::Report.then(Step::Publish(Report::Active(report)), format!("etcd {}", f.here.etcd)));
    }
    if f.peer.report.known().is_some() && f.peer.unmarked_for >= UNMARKED {
        return Some(Rule::ShellPeer.then(Step::ForgetPeerReport, format!("{} now runs the shell agent", f.peer.name)));
    }
    if let Some(changes) = attributes::while_running(f) {
        return Some(changes);
    }
    // Last, so that a shell-agent peer sees `learner_node` before the claim goes.
    (f.here.etcd.serving().is_some() && (f.is_ordered() || f.has_own_claim()))
        .then(|| Rule::OrderDropped.then(Step::DropOrder, "etcd serves here, so force_new_cluster is spent"))
}
