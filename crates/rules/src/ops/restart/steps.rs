//! The steps of `restart`. Pacemaker's history shows which members have been restarted, so none is restarted twice.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::must_be_calm;
use crate::health::{Pair, Side};
use crate::ops::Refusal;
use crate::ops::activity::member_on;
use crate::ops::defrag::is_full;
use crate::ops::next::{self, Journal, Next, Wait};
use crate::state::advice::Advice;
use crate::state::log::MemberId;

/// How long `restart_no_leave` may take to reach the CIB.
const FLAG_SHOWS: Duration = Duration::from_secs(5);

/// The members in the order of their turns.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Goal(pub Vec<Turn>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Turn {
    pub node: String,
    member: Option<MemberId>,
    /// Pacemaker's record of the instance's last start.
    start: Option<String>,
    /// The digest of the file of etcd's settings.
    settings: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// Has these nodes try their next start. The first to restart is tried last.
    Try(Vec<String>),
    /// Sets `restart_no_leave`.
    Flag(String),
    Restart(String),
    /// Removes the flag, and the ban by which Pacemaker's tool stops an instance.
    Tidy(String),
    ClearNoSpace,
}

impl next::Step for Step {
    fn stage(&self) -> (u64, String) {
        match self {
            Step::Try(nodes) => (2, format!("trying the next start of {}", nodes.join(" and "))),
            Step::Flag(node) => (5, format!("keeping {node} in the member list")),
            Step::Restart(node) => (25, format!("restarting {node}")),
            Step::Tidy(node) => (50, format!("checking the pair after {node}")),
            Step::ClearNoSpace => (95, "clearing NOSPACE".into()),
        }
    }

    fn is_check(&self) -> bool {
        matches!(self, Step::Try(_))
    }
}

pub struct Sight<'a> {
    pub pair: &'a Pair,
    /// Gives Pacemaker's record of a node's last start.
    pub last_start: &'a dyn Fn(&str) -> Option<String>,
}

impl Goal {
    pub fn of(sight: &Sight) -> Goal {
        let turn = |side: &Side| Turn {
            node: side.name.clone(),
            member: member_on(sight.pair, side.name()),
            start: (sight.last_start)(side.name()),
            settings: settings_on(sight.pair, side.name()),
        };
        Goal(super::turns(sight.pair).into_iter().map(turn).collect())
    }

    /// The nodes that have yet to restart.
    pub fn left(&self, sight: &Sight) -> Vec<String> {
        self.0.iter().filter(|turn| !turn.is_over(sight)).map(|turn| turn.node.clone()).collect()
    }

    /// Whether a restart that has been made would now bring other settings, so that it does not count.
    pub fn is_outdated(&self, pair: &Pair) -> bool {
        self.0.iter().any(|turn| settings_on(pair, &turn.node).is_some_and(|now| Some(now) != turn.settings))
    }
}

fn settings_on(pair: &Pair, node: &str) -> Option<String> {
    pair.sides().find(|side| side.name == node)?.notes.as_ref()?.settings.clone()
}

impl Turn {
    fn is_over(&self, sight: &Sight) -> bool {
        (sight.last_start)(&self.node).is_some_and(|start| Some(start) != self.start)
    }
}

pub fn next(journal: &Journal<Goal, Step>, sight: &Sight) -> Next<Step> {
    let (pair, turns) = (sight.pair, &journal.goal.0);
    let flagged = |turn: &&Turn| journal.may_have_done(&Step::Flag(turn.node.clone()));
    let is_mid_turn = |turn: &&Turn| {
        journal.has_just_done(&Step::Flag(turn.node.clone()))
            && !journal.has_just_done(&Step::Restart(turn.node.clone()))
    };
    if let Some(Turn { node, .. }) = turns.iter().find(is_mid_turn) {
        return match must_be_calm(pair, Some(node)) {
            Ok(()) => Next::Do(Step::Restart(node.clone())),
            Err(refusal) => journal.wait_up_to(FLAG_SHOWS, Wait::new(5, &refusal.why), Next::Stop(refusal)),
        };
    }
    let is_untidy = |turn: &&Turn| {
        let last = |step: Step| journal.done.iter().rposition(|it| *it == step);
        last(Step::Tidy(turn.node.clone())) <= last(Step::Flag(turn.node.clone()))
    };
    if let Some(turn) = turns.iter().filter(flagged).find(is_untidy) {
        return Next::Do(Step::Tidy(turn.node.clone()));
    }
    if let Err(Refusal { why, next }) = must_be_calm(pair, None) {
        return Next::Wait(Wait { percent: 0, what: why, cure: next });
    }
    let is_new = |turn: &&Turn| member_on(pair, &turn.node) != turn.member;
    // A command that was killed may have left its node stopped for longer than the peer waits.
    if let (Some(Turn { node, .. }), false) = (turns.iter().find(is_new), journal.is_resumed) {
        let why = format!("{node} was away too long, and has rejoined as a new member");
        return Next::stop(why, Advice::see("podman-etcd history"));
    }
    let mut left = journal.goal.left(sight);
    left.retain(|node| !journal.has_just_done(&Step::Restart(node.clone())));
    if let Some(node) = left.first() {
        let trial = Step::Try(left.iter().rev().cloned().collect());
        return Next::Do(if journal.has_just_done(&trial) { Step::Flag(node.clone()) } else { trial });
    }
    if is_full(pair) && !journal.has_just_done(&Step::ClearNoSpace) {
        return Next::Do(Step::ClearNoSpace);
    }
    Next::done(if turns.iter().any(|it| is_new(&it)) { "Restarted." } else { "Restarted, with the same members." })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::testing::*;

    #[test]
    fn a_member_that_a_killed_run_has_restarted_is_not_restarted_again() {
        let pair = healthy();
        let mut journal = Journal::new(Goal::of(&Sight { pair: &pair, last_start: &|_| Some("1".into()) }));
        (journal.done, journal.begun) = (vec![Step::Flag("b".into())], Some(Step::Restart("b".into())));
        let mut journal = journal.resumed();
        let sight = Sight { pair: &pair, last_start: &|node| Some(if node == "b" { "2" } else { "1" }.into()) };
        for step in [Step::Tidy("b".into()), Step::Try(vec!["a".into()]), Step::Flag("a".into())] {
            assert_eq!(next(&journal, &sight), Next::Do(step.clone()));
            journal.done.push(step);
        }
    }
}
