//! The rules of an instance that has launched etcd, while that etcd does not serve.

use super::rule::Rule;
use super::step::{Decision, Step, Until};
use super::{alarms, launch, reload, report, seeding, serving, survivor, unfit, witness};
use crate::state::advice::Advice;
use crate::state::alarm::Kind;
use crate::state::attributes::Attribute;
use crate::state::data::Data;
use crate::state::etcd::Etcd;
use crate::state::fact::Fact;
use crate::state::facts::{Config, Facts, Occasion, Presence, STRANDED};
use crate::state::log::Role;
use crate::state::report::{Active, Report};

pub(super) fn decide(f: &Facts) -> Decision {
    let decision = choose(f);
    let decision = if decision.rule == Rule::Unfit { decision.advising(unfit::way_out(f)) } else { decision };
    // A failure brings a stop, which costs the permit. With no peer to go on instead, nobody could serve again.
    let last_hope =
        f.peer_is_gone() && f.here.holds_permit() && f.here.role() == Some(Role::Paired) && !f.here.is_seeding();
    match decision.step {
        Step::Fail | Step::Yield if last_hope => Decision { step: Step::Wait(Until::Repair), ..decision },
        _ => decision,
    }
}

fn choose(f: &Facts) -> Decision {
    // An offer must be withdrawn. So must an invitation: a peer that joined during a seed would be forced out again.
    let hides_seed = |active: &Active| f.here.is_seeding() && !active.announces_seed();
    if !f.cluster.is_absent() && f.here.published_active().is_none_or(hides_seed) {
        return Rule::Report
            .then(Step::Publish(Report::Active(report::current(f))), "telling the peer that etcd runs here");
    }
    if let Some(decision) = alarms::decide(f) {
        return decision;
    }
    if let Some(record) = f.here.own_record().filter(|record| record.seed.is_some()) {
        return seeding::decide(f, record);
    }
    if let Some(decision) = witness::rival(f).or_else(|| witness::upkeep(f)) {
        return decision;
    }
    if let Some(status) = f.here.etcd.serving() {
        return serving::decide(f, status);
    }
    if let Etcd::Unknown(why) = &f.here.etcd {
        return Rule::HostNotReady.then(Step::Fail, why);
    }
    if f.cluster.known().is_some_and(|cluster| !cluster.managed) && !f.here.rescue {
        let step = if f.here.etcd == Etcd::Down { Step::Fail } else { Step::Wait(Until::Planned) };
        return Rule::Unmanaged.then(step, format!("etcd {}, and the resource is unmanaged", f.here.etcd));
    }
    if let Some(decision) = overruled(f) {
        return decision;
    }
    match f.here.etcd {
        Etcd::Down => down(f),
        _ if f.here.hung => revive(f, "etcd hangs"),
        _ => without_quorum(f),
    }
}

/// An order, or a peer that has gone on, outweighs whatever this etcd is doing.
fn overruled(f: &Facts) -> Option<Decision> {
    let peer = &f.peer.name;
    // With the permit and no quorum, this may have become the only good copy.
    if f.here.renounced && !f.here.holds_permit() {
        return Some(Rule::Rejoin.then(Step::StandDown, "`podman-etcd rejoin` was run on this node"));
    }
    if let Some(serving) = f.peer.etcd.serving() {
        if f.is_ordered() {
            return Some(
                Rule::OrderDropped.then(Step::DropOrder, format!("dropping force_new_cluster: {peer} serves")),
            );
        }
        let evicted = f.here.identity().is_some_and(|identity| serving.entry_of(identity).is_none());
        return evicted.then(|| Rule::Evicted.then(Step::StandDown, format!("{peer} serves without this member")));
    }
    let stuck = f.here.role() != Some(Role::Alone) && (f.here.etcd.is_leaderless() || f.here.etcd == Etcd::Down);
    let is_corrupt = f.here.etcd.status().is_some_and(|status| status.has_alarm(Kind::Corrupt));
    if (stuck || is_corrupt) && f.is_ordered() {
        return Some(Rule::Ordered.then(Step::StandDown, "this node is ordered to become the only voter"));
    }
    let peer_can_obey =
        f.peer_active().is_none() && f.peer_offer().is_none_or(|offer| offer.holding.data != Data::Empty);
    (stuck && f.peer_is_ordered() && peer_can_obey)
        .then(|| Rule::PeerOrdered.then(Step::StandDown, format!("{peer} has force_new_cluster set")))
}

fn down(f: &Facts) -> Decision {
    // A member whose etcd fell over by itself first shows that it can run, or it would block a peer that can.
    if f.here.config == Config::Held
        && !f.here.unfit
        && let Some(seed @ Decision { step: Step::RecordSeed(_) | Step::Publish(_) | Step::Consult, .. }) =
            survivor::decide(f)
    {
        return seed;
    }
    if f.here.single && f.occasion == Occasion::Monitor && f.attribute(Attribute::RestartNoLeave).is_none() {
        return Rule::Restart.then(Step::Fail, "etcd is not running");
    }
    revive(f, "etcd is not running")
}

fn revive(f: &Facts, what: &str) -> Decision {
    match (f.here.holding().data.role(), &f.here.record) {
        (_, Fact::Unknown(why)) if f.here.role() != Some(Role::Alone) => Rule::Unfit.then(Step::Yield, why),
        (None, _) => Rule::Unfit.then(Step::Yield, format!("{what}, and this node is {}", f.here.data)),
        (Some(Role::Left), _) => Rule::Evicted.then(Step::StandDown, "this member has been removed"),
        // The peer has just left, or the data has been exchanged for an older copy.
        (Some(Role::Alone), _) if f.here.published_active().is_some_and(|active| !active.alone) => {
            Rule::StandDown.then(Step::StandDown, format!("{what}, and its log now names no other voter"))
        }
        _ if f.here.unfit => Rule::Unfit.then(Step::Yield, format!("{what}, and restarting it has not helped")),
        _ => Rule::Restart.then(Step::Restart, format!("{what}: restarting it in place")),
    }
}

fn without_quorum(f: &Facts) -> Decision {
    let etcd = &f.here.etcd;
    // A seed that cannot be seen to serve cannot be finished, and the permit keeps.
    let outlived = if matches!(etcd, Etcd::Untrusted(_)) { None } else { survivor::decide(f) };
    if let Some(halt @ Decision { step: Step::Halt | Step::Consult | Step::Dispute(_), .. }) = outlived {
        return halt;
    }
    if f.here.config != Config::Steady && etcd.is_up() {
        return serving::settle();
    }
    if let Some(decision) = give_way(f) {
        return decision;
    }
    if let Some(status) = etcd.status().filter(|status| status.learner) {
        return serving::learner(f, status);
    }
    if let Some(decision) = reload::decide(f).or_else(|| serving::upkeep(f)).or(outlived) {
        return decision;
    }
    if let Some(alarm) = etcd.status().filter(|status| status.has_alarm(Kind::Corrupt)).and_then(alarms::standing) {
        return alarm;
    }
    match (etcd, &f.peer.etcd) {
        (Etcd::Untrusted(why), _) | (_, Etcd::Untrusted(why)) => Decision::distrusting(why, why.to_string()),
        _ if f.here.role() == Some(Role::Paired) && f.presence() == Some(Presence::Offline) => {
            Rule::PeerUnheard.wait(Until::Repair, format!("{} may have newer data: start it", f.peer.name))
        }
        (_, peer) => Rule::NoQuorum.wait(Until::Soon, format!("etcd here {etcd}; etcd on {} {peer}", f.peer.name)),
    }
}

/// Ends a stalemate, in which waiting for quorum would be for ever.
fn give_way(f: &Facts) -> Option<Decision> {
    let peer = &f.peer.name;
    if !f.here.etcd.is_leaderless() {
        return None;
    }
    if let Some((mine, theirs)) = report::stranded(f).zip(f.peer_active().and_then(|active| active.stranded))
        && (theirs, !f.is_first()) > (mine, f.is_first())
    {
        return Some(
            Rule::LinkDown
                .then(Step::Yield, format!("etcd cannot reach {peer}: failing here, so that {peer} takes over"))
                .advising(Advice::open_ports()),
        );
    }
    if f.here.role() != Some(Role::Paired) {
        return showing_learner(f);
    }
    let shell = f.peer_is_shell() && f.peer_is_online();
    if f.here.holds_permit() && !survivor::offer_objects(f) {
        // The shell agent reports its own dead etcd only once it sees a claim.
        let prod = shell && f.peer.etcd == Etcd::Down && f.here.quorumless_for >= STRANDED && !f.has_own_claim();
        // Beside its own `standalone_node`, a claim would make it wait to join a node that may not seed.
        return (prod && !f.standalone_names_peer())
            .then(|| Rule::ShellPeer.then(Step::Claim, format!("etcd on {peer} is not running")));
    }
    if f.unread().is_some() || f.here.data.log().is_none() || !(shell || f.peer_offer().is_some()) {
        return None;
    }
    let afresh = launch::choose(f);
    (afresh.step != Step::Launch).then(|| {
        Rule::StandDown.then(Step::StandDown, format!("{peer} will not come back as the second voter of this cluster"))
    })
}

/// A learner shows its data by an offer, and so only once it has stood down.
fn showing_learner(f: &Facts) -> Option<Decision> {
    let offer = f.peer_offer().filter(|_| f.here.role() == Some(Role::Learner) && !f.here.holds_permit())?;
    let why = match offer.holding.data {
        Data::Empty | Data::Damaged(_) => "was the voter, and has lost its data",
        // A learner that answers is heard as it runs.
        _ if offer.holding.alone && offer.starting && f.here.etcd == Etcd::Waiting => {
            "waits to hear this node say what data it has"
        }
        _ => return None,
    };
    Some(Rule::StandDown.then(Step::StandDown, format!("{} {why}", f.peer.name)))
}
