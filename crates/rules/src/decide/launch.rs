//! The rules of an instance that has not launched etcd: who may start on what.

use std::time::Duration;

use super::dispute::{self, diverged, noting};
use super::rule::Rule;
use super::step::{Decision, Step, Until};
use super::{alarms, attributes, join, seeding, unfit, witness};
use crate::state::advice::{Advice, word};
use crate::state::attributes::Attribute;
use crate::state::data::{Data, Dispute, Ground, Holding};
use crate::state::etcd::Etcd;
use crate::state::facts::{Config, Facts, Presence, StartProblem};
use crate::state::log::{Log, Role};
use crate::state::orders::Orders;
use crate::state::report::{Active, Offer, Report};

/// A shell-agent peer that has not resumed by then has chosen to join.
const SHELL_RESUME: Duration = Duration::from_secs(15);

/// Wraps the choice in the handshake: withdraw the offer, look again, and only then commit. Of two nodes that do
/// this at once, at least one sees the other.
pub(super) fn decide(f: &Facts) -> Decision {
    let choice = witness::upkeep(f).unwrap_or_else(|| choose(f));
    // At once: the peer may show something else at the next look.
    if matches!(choice.step, Step::Dispute(_) | Step::Consult | Step::Witness(..)) {
        return choice;
    }
    let mine = f.here.holding();
    let active = |alone, outranks, orders| {
        Report::Active(Active {
            alone,
            outranks,
            orders,
            unproven: true,
            witness: f.here.stance(),
            ..Active::default()
        })
    };
    let report = match choice.step {
        Step::RecordSeed(Ground::Ordered) | Step::Rebuild => active(true, true, Orders::default()),
        Step::RecordSeed(_) => active(true, false, mine.orders),
        Step::Force | Step::Launch | Step::Bump(_) | Step::Adopt | Step::EndReplay(_) => {
            active(mine.alone, mine.outranks, mine.orders)
        }
        _ => f.here.offer(true),
    };
    if !f.cluster.is_absent() && f.here.published.as_ref() != Some(&report) {
        return Rule::Report.then(Step::Publish(report), format!("before: {choice}"));
    }
    let goes_alone = report.active().is_some_and(|active| active.alone);
    let begins_order = matches!(choice.step, Step::RecordSeed(Ground::Ordered) | Step::Rebuild);
    if let Some(changes) = attributes::before_launch(f, goes_alone, begins_order) {
        return changes;
    }
    if matches!(choice.step, Step::RecordSeed(_) | Step::Rebuild) && f.here.config != Config::Held {
        return Decision { step: Step::Halt, ..choice };
    }
    choice
}

/// The decision of the first rule that fits.
pub(super) fn choose(f: &Facts) -> Decision {
    if let Some(blocked) = blocked(f) {
        return blocked;
    }
    if let Some(record) = f.here.own_record().filter(|_| f.here.rebuilt) {
        return seeding::next_launch(f, record);
    }
    if let Some(note) = dispute::overruled(f) {
        return note;
    }
    if let Some(peer) = f.peer.etcd.serving() {
        return join::decide(f, peer);
    }
    if let Some(why) = f.unread() {
        return Rule::ClusterUnknown.wait(Until::Repair, format!("cannot ask Pacemaker: {why}"));
    }
    let mine = f.here.holding();
    let refusal = || conflict(f, &mine).or_else(|| dispute::outdated(f, &mine));
    let choice = orders(f).or_else(refusal).unwrap_or_else(|| on_own_data(f, &mine));
    let refusal = match choice.step {
        Step::RecordSeed(Ground::Agreed) => alarms::seed_refusal(f).or_else(|| witness::refusal(f)),
        Step::RecordSeed(_) if choice.rule != Rule::Ordered => alarms::seed_refusal(f),
        _ => None,
    };
    refusal.unwrap_or(choice)
}

fn blocked(f: &Facts) -> Option<Decision> {
    if let Some(start_problem) = &f.here.start_problem {
        let (rule, until) = match start_problem {
            StartProblem::Handover(_) => (Rule::Handover, Until::Planned),
            StartProblem::Certificate(_) => (Rule::Certificates, Until::Operator),
            StartProblem::Broken(_) => (Rule::HostNotReady, Until::Operator),
            StartProblem::Host(_) => (Rule::HostNotReady, Until::Planned),
        };
        return Some(rule.wait(until, &start_problem.problem().why).advising(start_problem.problem().cure.clone()));
    }
    Some(match (&f.here.etcd, &f.here.data) {
        (Etcd::Unknown(why), _) | (_, Data::Unknown(why)) => Rule::HostNotReady.wait(Until::Repair, why),
        (_, Data::InUse) => Rule::Handover.wait(Until::Planned, "another etcd runs on the data directory").advising(
            Advice::run("pkill -x etcd")
                .after("Unless that etcd is about to be handed over, end it. This ends every etcd here:"),
        ),
        (_, Data::Log(_) | Data::Empty | Data::Damaged(_)) => return None,
    })
}

fn orders(f: &Facts) -> Option<Decision> {
    let peer = &f.peer.name;
    let has_data = |data: &Data| *data != Data::Empty;
    let peer_ordered = f.peer_is_ordered() && f.peer_offer().is_none_or(|offer| has_data(&offer.holding.data));
    if !f.is_ordered() {
        return peer_ordered.then(|| match f.has_own_claim() {
            true => Rule::ShellPeer.then(Step::DropOrder, format!("{peer} has set force_new_cluster too")),
            false => Rule::PeerOrdered.wait(Until::Repair, format!("{peer} has force_new_cluster set; waiting for it")),
        });
    }
    if !has_data(&f.here.data) {
        return Some(Rule::OrderDropped.then(Step::DropOrder, "there is no data here to make a cluster from"));
    }
    if f.peer_active().is_some() || (f.peer_offer().is_none() && f.presence() == Some(Presence::Running)) {
        return Some(Rule::Ordered.wait(
            Until::Repair,
            format!("this node is ordered to become the only voter; waiting for {peer} to stop its etcd"),
        ));
    }
    if peer_ordered {
        let Some(offer) = f.peer_offer() else {
            let wait = Rule::PeerOrdered.wait(Until::Operator, format!("force_new_cluster is set on {peer} too"));
            let hint = format!(
                "Take one of the orders back. This one lets {} win, and loses what only {peer} has:",
                f.here.name
            );
            return Some(wait.advising(withdraw_order(peer).after(hint)));
        };
        let rank = |holding: &Holding| (holding.alone, holding.data.log().map(Log::position));
        if (rank(&offer.holding), !f.is_first()) > (rank(&f.here.holding()), f.is_first()) {
            return Some(
                Rule::OrderDropped
                    .then(Step::DropOrder, format!("dropping this node's order: {peer} has one too, and ranks first")),
            );
        }
    }
    let loss = given_up(f);
    Some(match f.here.data.role() {
        Some(Role::Alone | Role::Paired | Role::Crowded) => {
            Rule::Ordered.then(Step::RecordSeed(Ground::Ordered), format!("going on alone, as ordered{loss}"))
        }
        Some(Role::Learner | Role::Left) | None => Rule::Ordered
            .then(Step::Rebuild, format!("this node is {}: rebuilding from its database{loss}", f.here.data)),
    })
}

pub(super) fn withdraw_order(node: &str) -> Advice {
    Advice::run(format!("crm_attribute --node {} --lifetime reboot --name force_new_cluster --delete", word(node)))
}

/// What an order is known to cost, for the log.
fn given_up(f: &Facts) -> String {
    let (peer, mine) = (&f.peer.name, f.here.holding());
    let is_voter = matches!(mine.data.role(), Some(Role::Alone | Role::Paired | Role::Crowded));
    let is_proven = f.here.own_record().is_some_and(|record| record.complete);
    let is_apart = |log: &Log| f.here.identity().is_none_or(|identity| identity.cluster != log.identity.cluster);
    match f.peer_offer().map(|offer| &offer.holding) {
        Some(theirs) if theirs.alone || theirs.disproves(&mine) || theirs.data.log().is_some_and(is_apart) => {
            format!("; this gives up the writes that only {peer} has, which is {}", theirs.data)
        }
        None if !f.here.single && (!is_voter || !is_proven || f.standalone_names_peer()) => {
            format!("; this gives up any write that only {peer} has")
        }
        Some(_) | None => String::new(),
    }
}

/// What the peer has that rules out a start here.
fn conflict(f: &Facts, mine: &Holding) -> Option<Decision> {
    let peer = &f.peer.name;
    let follow =
        |until| Rule::PeerAlone.wait(until, format!("{peer} has the current data, and its etcd {}", f.peer.etcd));
    if f.peer_active().is_some_and(|active| active.alone) {
        return Some(match &f.peer.etcd {
            Etcd::Untrusted(why) => Decision::distrusting(why, format!("cannot talk to {peer}: {why}")),
            Etcd::Unknown(_) => follow(Until::Repair).advising(Advice::open_ports()),
            Etcd::Down | Etcd::Silent | Etcd::Waiting | Etcd::Answers(_) => follow(Until::Soon),
        });
    }
    if mine.alone && f.peer_is_online() && f.peer_is_shell() && f.standalone_names_peer() {
        return Some(diverged(f, "the standalone_node"));
    }
    let theirs = &f.peer_offer()?.holding;
    let clusters = mine.data.log().zip(theirs.data.log()).map(|(a, b)| (a.identity.cluster, b.identity.cluster));
    let rivals = (mine.alone && theirs.alone) || clusters.is_some_and(|(mine, theirs)| mine != theirs);
    match (rivals, mine.overrules(theirs), theirs.overrules(mine)) {
        (true, true, false) => None,
        (true, false, true) => Some(follow(Until::Planned)),
        // It must not start just because the peer has gone away.
        (true, ..) if mine.alone && theirs.disproves(mine) => {
            Some(noting(f, Dispute::Behind, diverged(f, &theirs.data.to_string())))
        }
        (true, ..) => Some(diverged(f, &theirs.data.to_string())),
        (false, ..) if theirs.alone && mine.disproves(theirs) => {
            Some(noting(f, Dispute::Ahead, dispute::beside_older_copy(f, &theirs.data)))
        }
        (false, ..) if theirs.alone && theirs.data.log().is_none() => {
            Some(Rule::Unproven.wait(Until::Operator, format!("{peer} was the only voter, and is now {}", theirs.data)))
        }
        (false, ..) => theirs.alone.then(|| follow(Until::Planned)),
    }
}

fn on_own_data(f: &Facts, mine: &Holding) -> Decision {
    let peer = &f.peer.name;
    let Some(log) = mine.data.log() else {
        let peer_has_none = f.here.single || f.peer_offer().is_some_and(|offer| offer.holding.data.log().is_none());
        let until = if peer_has_none { Until::Operator } else { Until::Planned };
        return Rule::NoData.wait(until, format!("this node is {}, and no peer serves", mine.data));
    };
    if f.here.unfit && !mine.alone {
        return Rule::Unfit
            .wait(Until::Repair, "etcd has just failed here; pausing before the next try")
            .advising(unfit::way_out(f));
    }
    if mine.alone {
        let must_tell = f.peer_is_shell() && f.peer_is_starting() && !f.has_own_claim();
        let unfinished = f.here.own_record().filter(|record| record.seed.is_some());
        return witness::at_start(f).or_else(|| dispute::hearing(f)).unwrap_or_else(|| match (must_tell, unfinished) {
            (true, _) => Rule::ShellPeer
                .then(Step::Claim, format!("setting force_new_cluster, so that the shell agent on {peer} joins")),
            (false, Some(record)) => seeding::next_launch(f, record),
            (false, None) => Rule::SoleVoter.then(Step::Launch, "starting as the only voter"),
        });
    }
    // Raft keeps a resumed member safe, whatever the peer does.
    let peer_runs = f.peer_active().is_some() || f.peer.etcd.is_up();
    match log.role() {
        Role::Alone | Role::Crowded => resume(f),
        Role::Paired if peer_runs => resume(f),
        Role::Paired => paired(f, log, mine.complete),
        // The peer may count this member as a voter before its own log does, or after.
        Role::Learner if peer_runs || peer_is_leaving(f) => resume(f),
        Role::Left if peer_runs && log.may_vote() => resume(f),
        role @ (Role::Learner | Role::Left) => {
            let until = if f.peer_is_online() { Until::Planned } else { Until::Repair };
            Rule::PeerAlone.wait(until, format!("this node is {role}; waiting for {peer} to serve"))
        }
    }
}

/// Whether the peer's log holds its removal, which only the two together can commit or discard.
fn peer_is_leaving(f: &Facts) -> bool {
    let log = f.peer_offer().and_then(|offer| offer.holding.data.log());
    f.peer_is_starting() && log.is_some_and(|log| log.removed && log.may_vote())
}

fn resume(f: &Facts) -> Decision {
    Rule::Resume.then(Step::Launch, format!("resuming beside {}", f.peer.name))
}

/// The decision for one of two voters, while the other runs no etcd.
fn paired(f: &Facts, log: &Log, complete: bool) -> Decision {
    let peer = &f.peer.name;
    if let Some(offer) = f.peer_offer() {
        return against_offer(f, log, complete, offer);
    }
    if f.here.single && f.presence() == Some(Presence::Offline) && complete {
        let other = f.attribute(Attribute::StandaloneNode).filter(|name| *name != f.here.name);
        return match other {
            Some(name) => {
                Rule::Unproven.wait(Until::Operator, format!("standalone_node says that {name} went on alone"))
            }
            // The other node may have gone on alone, so this gives writes up as any order can.
            None => {
                Rule::Shrunk.then(Step::RecordSeed(Ground::Ordered), "going on alone: node_ip_map names no other node")
            }
        };
    }
    if f.peer_is_shell() && f.peer_is_online() {
        return against_shell(f, log, complete);
    }
    match witness::takeover(f) {
        Some(Ok(why)) => Rule::WitnessWon.then(Step::RecordSeed(Ground::Witness), format!("going on alone: {why}")),
        Some(Err(other)) => *other,
        None => {
            Rule::PeerUnheard.wait(Until::Repair, format!("{peer} may have newer data: start it, or accept the loss"))
        }
    }
}

fn against_offer(f: &Facts, log: &Log, complete: bool, offer: &Offer) -> Decision {
    let peer = &f.peer.name;
    let theirs = &offer.holding.data;
    let comes = offer.fit && f.peer_is_starting();
    let seed = |why: &str| Rule::Agreed.then(Step::RecordSeed(Ground::Agreed), format!("going on alone: {peer} {why}"));
    let unproven =
        |until| Rule::Unproven.wait(until, format!("this node's data may lack writes, and {peer} is {theirs}"));
    let other = match theirs {
        Data::InUse => return resume(f),
        Data::Unknown(_) => return Rule::PeerUnheard.wait(Until::Repair, format!("the data on {peer} is {theirs}")),
        Data::Empty | Data::Damaged(_) if complete && !f.standalone_names_peer() => {
            return seed(&format!("is {theirs}"));
        }
        Data::Empty | Data::Damaged(_) => return unproven(Until::Operator),
        // It is worth as little as no data: the peer may have gone on alone since, as only that attribute tells.
        Data::Log(_) if f.here.holding().disproves(&offer.holding) => match complete && !f.standalone_names_peer() {
            true => return seed(&format!("has an older copy ({theirs})")),
            false => return dispute::beside_older_copy(f, theirs),
        },
        Data::Log(other) => other,
    };
    let partners = log.lists_voter(other.identity);
    let complete = complete || (partners && log.position() >= other.position());
    match (partners, other.role()) {
        (false, _) if !other.lists_voter(log.identity) => diverged(f, &other.to_string()),
        (false, _) if complete => seed("has the data of a former member"),
        (false, _) => unproven(Until::Operator),
        (true, Role::Paired) if !other.lists_voter(log.identity) => {
            Rule::PeerAlone.wait(Until::Planned, format!("{peer} has the current data"))
        }
        (true, Role::Left) if complete => seed("has left"),
        (true, _) if comes => resume(f),
        (true, _) if complete => seed(if offer.fit { "is not starting" } else { "cannot run etcd" }),
        (true, _) => unproven(Until::Planned),
    }
}

/// The decision beside the shell agent, which makes no offer. Its attributes are all that it shows.
fn against_shell(f: &Facts, log: &Log, complete: bool) -> Decision {
    let peer = &f.peer.name;
    let behind = f.peer_attribute(Attribute::Revision).and_then(|text| text.parse::<u64>().ok());
    let may_seed = complete && !f.standalone_names_peer() && behind.is_some_and(|index| index <= log.last_index);
    let comes = f.presence() != Some(Presence::Stopped) || f.peer_is_starting();
    match (may_seed, comes && !(may_seed && f.here.quorumless_for >= SHELL_RESUME)) {
        (_, true) => resume(f),
        (false, false) => Rule::PeerUnheard.wait(Until::Planned, format!("{peer} may have newer data: start it")),
        (true, false) if f.attribute(Attribute::ForceNewCluster).is_none() => Rule::ShellPeer
            .then(Step::Claim, format!("setting force_new_cluster, so that the shell agent on {peer} joins")),
        (true, false) => {
            Rule::ShellPeer.then(Step::RecordSeed(Ground::Agreed), format!("going on alone: {peer} has no newer data"))
        }
    }
}
