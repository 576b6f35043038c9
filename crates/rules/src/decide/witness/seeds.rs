//! When the witness lets a node go on alone, and when it forbids that.

use std::time::Duration;

use super::{is_alone, is_bound, is_peer_heard, relies};
use crate::decide::dispute::noting;
use crate::decide::rule::Rule;
use crate::decide::step::{Decision, Step, Until, Write};
use crate::state::advice::Advice;
use crate::state::attributes::Attribute;
use crate::state::data::{Dispute, Ground};
use crate::state::facts::{Facts, Here, Presence};
use crate::state::log::{Identity, Log, Role};
use crate::state::witness::{Chain, End, Entry, Stance};

/// How long a start waits for a peer whose power came back at the same time. Pacemaker has already waited 20 s.
const PEER_BOOTS: Duration = Duration::from_secs(15);
/// The head start of the node that fencing favours. It covers the second by which one node notices a split sooner.
const HEAD_START: Duration = Duration::from_millis(2500);

pub(super) fn consult() -> Decision {
    Rule::Witness.then(Step::Consult, "reading the witness's last record")
}

/// The end of the chain, if this node may create the record after it. Otherwise the error is the decision to take.
fn may_follow(f: &Facts) -> Result<(&End, &Log), Box<Decision>> {
    let wait = |why: String| Rule::AwaitWitness.wait(Until::Repair, why);
    let is_current = f.here.witness.as_ref().is_some_and(|it| it.is_current());
    Err(Box::new(match &f.chain {
        _ if !is_current => wait(format!("the witness was removed here, and {} may still rely on it", f.peer.name)),
        Chain::NotAsked => consult(),
        Chain::Unusable(why) => wait(format!("the witness cannot be used: {why}")),
        Chain::Ends(end) if end.rewritten => wait("the witness was rolled back, and written to since".into()),
        Chain::Ends(end) => match f.here.data.log().filter(|log| end.link.entry.names(log.identity)) {
            None => lost(f, end.link),
            Some(log) if log.last_index >= end.index => return Ok((end, log)),
            Some(log) => {
                let reason =
                    format!("this node has an older copy: it is {log}; the witness has seen index {}", end.index);
                noting(f, Dispute::Behind, Rule::OlderCopy.wait(Until::Operator, reason))
            }
        },
    }))
}

fn lost(f: &Facts, link: impl std::fmt::Display) -> Decision {
    let peer = &f.peer.name;
    Rule::WitnessLost.wait(Until::Repair, format!("{peer} may have newer data, as the witness has {link}")).advising(
        Advice::run("podman-etcd seed").after(format!(
            "Bring {peer} back, and nothing is lost. Only if that is impossible, go on without it, which loses every \
             write that only {peer} has."
        )),
    )
}

/// What takes the place of a seed on the grounds of fencing, a stop or an offer, if a promise stands against it.
pub fn refusal(f: &Facts) -> Option<Decision> {
    is_bound(f).then(|| may_follow(f).err().map(|refusal| *refusal))?
}

/// For one of two voters whose peer is gone. `None` if it does not rely on the witness, and else the reason to seed or
/// the decision to take instead.
pub fn takeover(f: &Facts) -> Option<Result<String, Box<Decision>>> {
    let is_complete = f.here.own_record().is_some_and(|record| record.complete && record.dispute.is_none());
    if !(relies(&f.here) && is_complete && f.peer_is_gone() && f.here.data.role() == Some(Role::Paired)) {
        return None;
    }
    Some(
        patience(f)
            .and_then(|()| may_follow(f))
            .map(|(end, _)| format!("{} is lost, and the witness has {}", f.peer.name, end.link)),
    )
}

fn patience(f: &Facts) -> Result<(), Box<Decision>> {
    let defers = f.here.witness.as_ref().is_some_and(|it| it.defers);
    let (limit, what) = match f.here.launched {
        true => (if defers { HEAD_START } else { Duration::ZERO }, "reach the witness first"),
        false => (PEER_BOOTS, "boot"),
    };
    if f.presence() == Some(Presence::Doubtful) && f.peer.lost_for < limit {
        return Err(Rule::AwaitWitness
            .wait(Until::Soon, format!("giving {} time to {what}", f.peer.name))
            .advising(Advice::status())
            .into());
    }
    Ok(())
}

/// What keeps the only voter from starting while its peer is not heard.
pub fn at_start(f: &Facts) -> Option<Decision> {
    let witness = f.here.witness.as_ref().filter(|it| it.is_current());
    if is_peer_heard(f) || f.here.single || (witness.is_none() && f.attribute(Attribute::Witness).is_none()) {
        return None;
    }
    // Pacemaker starts a resource that has a witness without quorum or fencing, so its start proves nothing.
    if f.presence() == Some(Presence::Doubtful) && relies(&f.here) {
        return patience(f).and_then(|()| may_follow(f)).err().map(|refusal| *refusal);
    }
    let stance = &witness.map(|it| it.stance).unwrap_or_default();
    match &f.chain {
        Chain::NotAsked if witness.is_some() => Some(consult()),
        _ if has_rival(&f.here, stance) => Some(lost(f, stance.seen)),
        _ if f.presence() == Some(Presence::Doubtful) => {
            Some(Rule::PeerUnheard.wait(
                Until::Repair,
                format!("the witness is not armed, and {} is neither heard nor fenced", f.peer.name),
            ))
        }
        Chain::Ends(_) => may_follow(f).err().map(|refusal| *refusal).filter(|it| it.rule == Rule::OlderCopy),
        Chain::NotAsked | Chain::Unusable(_) => None,
    }
}

/// Whether the last record that this node has seen shows that another went on without its data.
pub(super) fn has_rival(here: &Here, stance: &Stance) -> bool {
    let Some(identity) = here.identity() else { return false };
    // A partner that this node has outlived may have left a record behind, and could not use it.
    let outlived = stance.partner.filter(|_| stance.member == identity && is_alone(here));
    let is_outlived = outlived.is_some_and(|member| stance.seen.entry.names(Identity { member, ..identity }));
    stance.seen.number > stance.past && !stance.seen.entry.names(identity) && !is_outlived
}

/// Stops an etcd whose node has lost. It would go on serving old reads, or a second cluster.
pub fn rival(f: &Facts) -> Option<Decision> {
    let stance = &f.here.witness.as_ref().filter(|it| it.is_current())?.stance;
    let is_apart = match f.here.role()? {
        Role::Alone => !is_peer_heard(f) && (f.peer.report.known().is_some() || f.peer.report.is_absent()),
        Role::Paired => f.peer_is_gone() && f.here.etcd.serving().is_none() && (relies(&f.here) || is_bound(f)),
        Role::Crowded | Role::Learner | Role::Left => false,
    };
    if !(is_apart && has_rival(&f.here, stance)) {
        return None;
    }
    // This node may have written over that record since.
    if f.chain == Chain::NotAsked {
        return Some(consult());
    }
    let is_named = f.chain.end().is_some_and(|end| !end.rewritten && end.link.entry.names(stance.member));
    (!is_named).then(|| {
        let reason = format!("stopping etcd: {} may have gone on, as the witness has {}", f.peer.name, stance.seen);
        Rule::WitnessLost.then(Step::StandDown, reason)
    })
}

/// The record that must be created before this step, with etcd down.
///
/// A win is never kept for later. The peer may write over it as soon as this node's etcd runs beside it again.
pub fn record_before(step: &Step, f: &Facts) -> Option<Write> {
    let is_needed = match step {
        Step::RecordSeed(Ground::Witness) => true,
        Step::RecordSeed(Ground::Survivor | Ground::Agreed) => is_bound(f),
        Step::Launch | Step::Force => {
            let is_unvouched = f.presence() == Some(Presence::Doubtful) && !is_peer_heard(f);
            !f.here.launched && is_alone(&f.here) && is_unvouched && relies(&f.here)
        }
        _ => false,
    };
    is_needed.then(|| next_record(f).ok())?
}

/// The record that says that this node is alone, if it may create that.
pub fn next_record(f: &Facts) -> Result<Write, Box<Decision>> {
    let (end, log) = may_follow(f)?;
    Ok(Write::Record {
        number: end.link.number + 1,
        entry: Entry::Alone(log.identity),
        index: log.commit.max(end.index),
    })
}
