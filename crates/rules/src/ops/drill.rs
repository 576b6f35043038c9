//! When a node may be fenced for practice.

use serde::{Deserialize, Serialize};

use super::activity::{member_on, respect_turn};
use super::next::{self, Journal, Next, Wait};
use super::restart::must_be_calm;
use super::{Plan, Refusal, refuse};
use crate::health::{Pair, Side, alarm};
use crate::state::advice::{Advice, word};
use crate::state::log::MemberId;

pub fn check(pair: &Pair, node: &str) -> Result<Plan, Refusal> {
    let Some(peer) = &pair.peer else { return refuse("this is the only node", None) };
    if node.eq_ignore_ascii_case(&pair.here.name) {
        let there = Advice::run(format!("podman-etcd drill {}", word(node))).on(&peer.name);
        return refuse("a node cannot watch its own drill", there);
    }
    if !node.eq_ignore_ascii_case(&peer.name) {
        return refuse(format!("the peer is {}", peer.name), None);
    }
    respect_turn(pair)?;
    alarm(pair).map_or(Ok(()), |it| refuse::<_, Refusal>(it.why, it.cure))?;
    must_be_calm(pair, None)?;
    Ok(Plan::from([
        ("Fences", format!("{}: its power is cut, with everything that runs there", peer.name)),
        ("Costs", "an outage of some seconds, and one voter until it has booted and rejoined".into()),
    ]))
}

/// The node that is fenced, and its member before that.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Goal {
    node: String,
    member: Option<MemberId>,
}

impl Goal {
    pub fn of(pair: &Pair) -> Goal {
        let node = pair.peer.as_ref().map(|peer| peer.name.clone()).unwrap_or_default();
        Goal { member: member_on(pair, &node), node }
    }

    /// A fenced node comes back as a new member, if at all.
    pub fn is_reached(&self, pair: &Pair) -> bool {
        member_on(pair, &self.node) != self.member
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// Fences the peer, and times the takeover.
    Fence,
}

impl next::Step for Step {
    fn stage(&self) -> (u64, String) {
        (5, "fencing the peer".into())
    }
}

/// `timed` says what the fencing has shown.
pub fn next(journal: &Journal<Goal, Step>, pair: &Pair, timed: Option<String>) -> Next<Step> {
    let lost = || {
        journal.is_resumed.then(|| "REDUNDANT again. The drill's times are in `history`, if it got that far.".into())
    };
    let Some(timed) = timed.or_else(lost) else { return Next::Do(Step::Fence) };
    match &pair.peer {
        Some(Side { name, place, .. }) if !place.is_present() => {
            let start = Advice::run("pcs cluster start").on(name).after(format!("Power {name} on, if it is off."));
            Next::Wait(Wait { percent: 40, what: format!("waiting for {name} to boot"), cure: Some(start) })
        }
        _ => journal.until_redundant(pair).unwrap_or(Next::done(timed)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::testing::*;
    use crate::ops::refusal;

    #[test]
    fn a_drill_that_goes_on_from_a_record_fences_nobody() {
        let journal = Journal::new(Goal::of(&healthy()));
        assert!(!journal.goal.is_reached(&healthy()) && journal.goal.is_reached(&diverged()));
        assert_eq!(next(&journal, &healthy(), None), Next::Do(Step::Fence));
        assert!(matches!(next(&journal.resumed(), &healthy(), None), Next::Done(..)));
    }

    #[test]
    fn only_the_peer_of_a_redundant_pair_is_fenced() {
        assert!(check(&healthy(), "B").is_ok());
        assert!(refusal(check(&healthy(), "a")).ends_with("-> podman-etcd drill a"));
        assert!(refusal(check(&healthy(), "c")).contains("the peer is b"));
        let mut unproven = healthy();
        unproven.facts.here.permit = None;
        assert!(refusal(check(&unproven, "b")).contains("yet to prove"));
    }
}
