//! The steps of `defrag`: one member after the other, and none while it leads.

use serde::{Deserialize, Serialize};

use super::{Wish, is_full, must_be_fit, turns};
use crate::health::Pair;
use crate::ops::leads_voter;
use crate::ops::next::{self, Journal, Next};
use crate::state::advice::Advice;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Goal {
    /// The members in the order of their turns, each with its size before.
    pub turns: Vec<(String, u64)>,
    /// The revision before which the history goes.
    pub compacts: Option<u64>,
    pub scheduled: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    CheckRoom(String),
    Compact(u64),
    HandOver(String),
    /// Checks the node's room once more, and defragments its member.
    Defragment(String),
    ClearNoSpace,
}

impl next::Step for Step {
    fn stage(&self) -> (u64, String) {
        match self {
            Step::CheckRoom(node) => (2, format!("checking the room on {node}")),
            Step::Compact(_) => (5, "compacting".into()),
            Step::HandOver(node) => (10, format!("moving leadership away from {node}")),
            Step::Defragment(node) => (50, format!("defragmenting {node}")),
            Step::ClearNoSpace => (95, "clearing NOSPACE".into()),
        }
    }

    fn is_check(&self) -> bool {
        matches!(self, Step::CheckRoom(_))
    }
}

impl Goal {
    pub fn of(pair: &Pair, wish: Wish) -> Goal {
        Goal {
            turns: turns(pair, wish).into_iter().map(|(side, status)| (side.name.clone(), status.size)).collect(),
            compacts: if wish.compact { pair.serving().map(|status| status.revision) } else { None },
            scheduled: wish.scheduled,
        }
    }
}

/// The members that have yet to be defragmented.
pub fn left(journal: &Journal<Goal, Step>) -> Vec<&String> {
    let nodes = journal.goal.turns.iter().map(|(node, _)| node);
    nodes.filter(|node| !journal.has_done(&Step::Defragment(node.to_string()))).collect()
}

/// `is_compacting` holds while a member still frees pages. `describe` says what has become of the members.
pub fn next(
    journal: &Journal<Goal, Step>,
    pair: &Pair,
    is_compacting: bool,
    describe: impl Fn() -> String,
) -> Next<Step> {
    let (goal, left) = (&journal.goal, left(journal));
    // Nothing is changed unless each has room. The first is asked right before its turn in any case.
    let checks = left.iter().skip(usize::from(goal.compacts.is_none())).map(|node| Step::CheckRoom(node.to_string()));
    if let Some(step) = journal.first_due(checks.chain(goal.compacts.map(Step::Compact))) {
        return step;
    }
    if is_compacting {
        return Next::wait(8, "compacting");
    }
    // A member that has been defragmented must first apply what came in meanwhile.
    let lags = |side: &&crate::health::Side| side.etcd.serving().is_none() && side.etcd.is_up();
    if let Some(side) = pair.sides().filter(lags).find(|it| journal.may_have_done(&Step::Defragment(it.name.clone()))) {
        return Next::wait(50, format!("waiting for {} to catch up", side.name));
    }
    let Some(node) = left.first() else {
        let clears = is_full(pair) && !journal.has_just_done(&Step::ClearNoSpace);
        return if clears { Next::Do(Step::ClearNoSpace) } else { Next::done(describe()) };
    };
    match must_be_fit(pair) {
        Err(refusal) => Next::Stop(refusal),
        Ok(()) if goal.scheduled && !pair.has_two_voters() => {
            Next::fail("there is now only one voter", Advice::status())
        }
        Ok(()) if leads_voter(pair, node) => Next::Do(Step::HandOver(node.to_string())),
        Ok(()) => Next::Do(Step::Defragment(node.to_string())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::testing::*;

    #[test]
    fn the_leader_hands_over_before_its_turn() {
        let mut journal = Journal::new(Goal::of(&healthy(), Wish::default()));
        for step in [Step::CheckRoom("a".into()), Step::Defragment("b".into()), Step::HandOver("a".into())] {
            assert_eq!(next(&journal, &healthy(), false, String::new), Next::Do(step.clone()));
            journal.done.push(step);
        }
    }
}
