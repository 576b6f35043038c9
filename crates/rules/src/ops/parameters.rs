//! How `setup` changes parameters on a pair that serves: one node at a time, by a rule for the first, as `upgrade` does.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::next::{self, Journal, Next};
use super::restart::{must_be_calm, must_be_steady};
use super::upgrade::problem;
use super::upgrade::steps::FAILING;
use super::{Refusal, leads_voter, refuse};
use crate::health::{Pair, Side, Verdict};
use crate::state::advice::Advice;

/// Parameters by name. An empty value stands for the default.
pub type Values = BTreeMap<String, String>;

/// These say where the data, the container and the peer are, so a restart with others would not find them.
const FIXED: [&str; 4] = ["node_ip_map", "data_dir", "config_location", "name"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// Has each node try its next start with the new values.
    TryOnBoth,
    HandOver(String),
    GiveCanary(String),
    GiveBoth,
    GiveUp(String),
    RemoveRule,
}

impl next::Step for Step {
    fn stage(&self) -> (u64, String) {
        match self {
            Step::TryOnBoth => (2, "trying the new parameters on both nodes".into()),
            Step::HandOver(node) => (10, format!("moving leadership away from {node}")),
            Step::GiveCanary(node) => (20, format!("giving {node} the new parameters")),
            Step::GiveBoth => (60, "giving the second node the new parameters".into()),
            Step::GiveUp(why) => (60, format!("going back: {why}")),
            Step::RemoveRule => (90, "removing the first node's temporary override of the parameters".into()),
        }
    }

    fn is_check(&self) -> bool {
        *self == Step::TryOnBoth
    }
}

/// Those of `wanted` that `present` lacks.
pub fn differences(present: &Values, wanted: &Values) -> Values {
    let differs = |(name, value): &(&String, &String)| present.get(*name).map_or("", String::as_str) != *value;
    wanted.iter().filter(differs).map(|(name, value)| (name.clone(), value.clone())).collect()
}

pub fn check(pair: &Pair, changes: &Values) -> Result<(), Refusal> {
    match changes.keys().find(|name| FIXED.contains(&name.as_str())).map(String::as_str) {
        Some("node_ip_map") => refuse(
            "node_ip_map is not that of this pair",
            Advice::run("podman-etcd replace NODE --address ADDRESS")
                .after("To put another machine in a dead node's place:"),
        ),
        Some(name) => refuse(format!("{name} cannot change on a pair that has data"), None),
        None if pair.peer.is_none() => refuse("no other node can serve meanwhile", None),
        None => must_be_calm(pair, None).and_then(|()| super::activity::respect_turn(pair)),
    }
}

pub struct Sight<'a> {
    pub pair: &'a Pair,
    pub wanted: &'a Values,
    /// The values that hold for both nodes.
    pub common: &'a Values,
    /// The node that has values of its own, and those values.
    pub canary: Option<(&'a str, &'a Values)>,
    /// Pacemaker plans no stop or restart of the resource. That was read before `pair`.
    pub is_at_rest: bool,
    pub failing_for: Duration,
    pub failed_step: Option<&'a str>,
    pub is_timed_out: bool,
}

pub fn next(journal: &Journal<(), Step>, sight: &Sight) -> Next<Step> {
    let pair = sight.pair;
    let is_settled = sight.is_at_rest && must_be_steady(pair, None).is_ok();
    let wait = || Next::wait(40, Verdict::of(pair).summary);
    let stopping =
        |node: &str, step| Next::Do(if leads_voter(pair, node) { Step::HandOver(node.into()) } else { step });
    let failure = journal.done.iter().find_map(|step| if let Step::GiveUp(why) = step { Some(why) } else { None });
    let Some((canary, given)) = sight.canary else {
        return match (failure, &pair.peer) {
            _ if !is_settled => wait(),
            (Some(why), _) => Next::fail(format!("the parameters failed, and both members run as before: {why}"), None),
            (None, Some(peer)) if !differences(sight.common, sight.wanted).is_empty() => journal
                .first_due([Step::TryOnBoth])
                .unwrap_or_else(|| stopping(peer.name(), Step::GiveCanary(peer.name.clone()))),
            (None, _) => Next::done("Both members run with the new parameters."),
        };
    };
    let serves = |side: &Side| side.etcd.serving().is_some();
    let second = pair.sides().find(|side| side.name != canary);
    // The canary goes back only beside a member that serves, as it may otherwise have the only current data.
    let is_away = second.is_some_and(serves) && !pair.sides().any(|side| side.name == canary && serves(side));
    let has_both = differences(sight.common, given).is_empty();
    match (second, problem(pair, canary)) {
        _ if failure.is_some() || (has_both && is_settled) => Next::Do(Step::RemoveRule),
        _ if has_both => wait(),
        (Some(second), _) if is_settled => stopping(second.name(), Step::GiveBoth),
        (_, Some(problem)) if is_away && sight.failing_for >= FAILING => {
            Next::Do(Step::GiveUp(sight.failed_step.map_or(problem.why, String::from)))
        }
        _ if is_away && sight.is_timed_out => Next::Do(Step::GiveUp(format!("timed out before {canary} had rejoined"))),
        _ => wait(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::testing::*;

    #[test]
    fn the_second_node_waits_for_the_restart_of_the_first_even_before_that_shows() {
        let (pair, wanted, none) = (healthy(), Values::from([("oom".into(), "1".into())]), Values::new());
        let at = |common, is_at_rest| {
            let canary = Some(("a", &wanted));
            let (failing_for, failed_step, is_timed_out) = Default::default();
            next(
                &Journal::new(()),
                &Sight {
                    pair: &pair,
                    wanted: &wanted,
                    common,
                    canary,
                    is_at_rest,
                    failing_for,
                    failed_step,
                    is_timed_out,
                },
            )
        };
        assert!(matches!((at(&none, false), at(&wanted, false)), (Next::Wait(_), Next::Wait(_))));
        assert_eq!([at(&none, true), at(&wanted, true)], [Step::GiveBoth, Step::RemoveRule].map(Next::Do));
    }

    #[test]
    fn an_empty_value_is_the_default() {
        let values = |value: &str| Values::from([("oom".into(), value.into())]);
        assert!(differences(&Values::new(), &values("")).is_empty());
        assert_eq!(differences(&values("1"), &values("")), values(""));
    }
}
