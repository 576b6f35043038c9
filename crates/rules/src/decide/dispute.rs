//! When the two nodes' data cannot both be what they claim. A disk that was restored from an image has a record as
//! stale as its log, so only the peer can show that it has gone back in time.

use std::time::Duration;

use super::rule::Rule;
use super::step::{Decision, Step, Until};
use crate::state::advice::{Advice, word};
use crate::state::data::{Data, Dispute, Holding, Record};
use crate::state::etcd::Etcd;
use crate::state::facts::{Facts, Presence};
use crate::state::log::Role;
use crate::state::report::Report;

/// How long the only voter waits to hear its peer: one monitor there, at the shell agent's interval of 30 s.
const HEARING: Duration = Duration::from_secs(35);

pub(super) fn diverged(f: &Facts, theirs: &str) -> Decision {
    let (here, peer) = (&f.here, &f.peer.name);
    let both = format!("{} is {}; {peer} is {theirs}", here.name, here.data);
    Rule::Diverged
        .wait(Until::Operator, format!("data diverged, so each node may have writes that the other lacks: {both}"))
}

/// The `refusal`, or first the step that writes its finding down.
pub(super) fn noting(f: &Facts, dispute: Dispute, refusal: Decision) -> Decision {
    let Some(identity) = f.here.identity().filter(|_| f.here.dispute() != Some(dispute)) else { return refusal };
    let record = f.here.own_record().copied().unwrap_or(Record::of(identity));
    Decision { step: Step::Dispute(Record { dispute: Some(dispute), ..record }), ..refusal }
}

/// Writes down that this data is behind the peer's. An only voter that an order on its peer has overruled must not
/// start just because that peer has gone away.
pub(super) fn overruled(f: &Facts) -> Option<Decision> {
    let (mine, report) = (f.here.holding(), f.peer.report.known()?);
    let (outranks, orders) = match report {
        Report::Offer(offer) => (offer.holding.overrules(&mine), offer.holding.orders),
        Report::Active(active) => (active.outranks, active.orders),
    };
    // An order has no number until it is recorded, and until then may yet be dropped.
    let is_in_force = outranks && !orders.is_empty() && !mine.orders.know_newest_of(orders);
    let has_rival_order = f.is_ordered() || (mine.outranks && !orders.know_newest_of(mine.orders));
    let is_news = mine.alone && mine.data.log().is_some() && f.here.dispute().is_none();
    (is_in_force && is_news && !has_rival_order).then(|| {
        let reason = format!("an order has chosen the data on {}", f.peer.name);
        noting(f, Dispute::Behind, Rule::PeerOrdered.wait(Until::Planned, reason))
    })
}

/// The refusal of a node whose claim to be complete the peer disproves, or has disproved.
pub(super) fn outdated(f: &Facts, mine: &Holding) -> Option<Decision> {
    let (peer, offered) = (&f.peer.name, f.peer_offer().map(|offer| &offer.holding));
    let (theirs, is_disproved) = match (offered, f.peer.etcd.status(), mine.data.log()) {
        (Some(theirs), ..) => (theirs.data.to_string(), theirs.disproves(mine)),
        (None, Some(status), Some(log)) if f.here.etcd == Etcd::Down => {
            let needs_this_log = mine.alone || status.role() == Role::Paired;
            let is_overruled =
                mine.outranks && !f.peer_active().is_some_and(|it| it.orders.know_newest_of(mine.orders));
            let is_beyond = log.lacks(status.identity, status.index);
            (format!("at index {}", status.index), is_beyond && needs_this_log && !is_overruled)
        }
        _ => ("not heard now".into(), false),
    };
    if !(mine.complete && is_disproved) && f.here.dispute() != Some(Dispute::Behind) {
        return None;
    }
    // A voter that has never been alone has no writes of its own, so a complete peer goes on by itself.
    let can_go_on = |theirs: &Holding| theirs.complete && theirs.data.role() == Some(Role::Paired);
    let passes = !mine.alone && offered.map_or(f.peer_active().is_some(), can_go_on);
    let refusal = Rule::OlderCopy.wait(
        if passes { Until::Planned } else { Until::Operator },
        format!("{} has an older copy: it is {}; {peer} is {theirs}", f.here.name, f.here.data),
    );
    let cure = match offered {
        _ if passes => Advice::status(),
        Some(_) if is_disproved => keep_newer(peer).on(peer),
        _ => refusal
            .cure
            .clone()
            .after(format!("Only if the data on {peer} is lost for good, go on without its newer writes.")),
    };
    Some(noting(f, Dispute::Behind, refusal.advising(cure)))
}

/// The refusal of a node that disproves its peer, and cannot prove that the peer has no writes of its own.
pub(super) fn beside_older_copy(f: &Facts, theirs: &Data) -> Decision {
    let (here, peer) = (&f.here, &f.peer.name);
    let reason = format!("{peer} has an older copy: it is {theirs}; {} is {}", here.name, here.data);
    Rule::OlderCopy.wait(Until::Operator, reason).advising(keep_newer(&here.name))
}

/// The cure of data on `node` that has diverged from that of `server`, which serves. `is_chosen`: an order chose the
/// data on `node`, and the server has not heard of it.
pub fn settle_divergence(node: &str, server: &str, is_chosen: bool) -> Advice {
    if is_chosen {
        return keep_chosen(node, server);
    }
    let hint = format!(
        "This gives up the writes that only {node} has. To keep those instead, put {server} in standby and run \
         `podman-etcd seed` on {node}."
    );
    Advice::run("podman-etcd rejoin").on(node).after(hint)
}

/// The advice that keeps the data on `chosen`. Once the other node has stopped, the order holds by the ordinary rules.
pub fn keep_chosen(chosen: &str, other: &str) -> Advice {
    Advice::run(format!("pcs node standby {}", word(other))).after(format!(
        "An order chose the data on {chosen}, and {other} went on without hearing of it. This gives up the writes \
         that only {other} has, and its data is set aside."
    ))
}

fn keep_newer(node: &str) -> Advice {
    let hint = format!("Go on from {node}. That gives up any write that only the older copy took; it is set aside.");
    Rule::OlderCopy.advice().after(hint)
}

/// Whether the peer is there, and has not shown its data. One of two voters shows it once it has stood down.
pub fn is_unheard(f: &Facts) -> bool {
    let is_there = f.presence().is_some_and(|presence| presence != Presence::Offline);
    let is_learner = f.peer.etcd.status().is_some_and(|status| status.learner);
    is_there && !f.here.single && f.peer_offer().is_none() && !is_learner && !f.peer_is_shell()
}

/// The only voter's wait for what might disprove it.
pub(super) fn hearing(f: &Facts) -> Option<Decision> {
    // Beside a lost peer, the witness has been asked instead.
    let is_vouched = f.presence() == Some(Presence::Doubtful) && super::witness::relies(&f.here);
    (is_unheard(f) && f.peer.unheard_for < HEARING && !is_vouched)
        .then(|| Rule::SoleVoter.wait(Until::Soon, format!("waiting to hear what data {} has", f.peer.name)))
}
