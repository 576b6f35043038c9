//! The steps of `upgrade`, and when it goes back.
//!
//! Pacemaker restarts an instance whose own parameters change. So a rule gives the image to one node, the canary. The
//! common value then gives it to the other, and taking the rule away changes nothing.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{First, Images, Stage, check_back, check_outcome, first_member, has_settled, problem, stage};
use crate::health::{Pair, Side, Verdict};
use crate::ops::next::{self, Journal, Next};
use crate::ops::restart::must_be_calm;
use crate::ops::{Refusal, leads_voter};
use crate::state::version::EtcdVersion;

/// How long the canary may report a problem, in all, before the change counts as failed.
pub const FAILING: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Goal {
    pub image: String,
    pub canary: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// Pulls and tries the image on both nodes.
    TryOnBoth,
    Backup,
    HandOver(String),
    GiveCanary(String),
    Try {
        node: String,
        image: String,
    },
    GiveBoth,
    /// Puts on record why the image has failed, so that a later run goes back too.
    GiveUp(String),
    RemoveRule,
}

impl next::Step for Step {
    fn stage(&self) -> (u64, String) {
        match self {
            Step::TryOnBoth => (2, "pulling the image, and trying it on both nodes".into()),
            Step::Backup => (10, "taking a backup".into()),
            Step::HandOver(node) => (15, format!("moving leadership away from {node}")),
            Step::GiveCanary(node) => (20, format!("giving {node} the image")),
            Step::Try { node, image } => (55, format!("trying {image} on {node}")),
            Step::GiveBoth => (60, "giving the second node the image".into()),
            Step::GiveUp(why) => (60, format!("going back: {why}")),
            Step::RemoveRule => (65, "removing the first node's temporary override of the image".into()),
        }
    }

    fn is_check(&self) -> bool {
        matches!(self, Step::TryOnBoth | Step::Try { .. })
    }
}

pub struct Sight<'a> {
    pub pair: &'a Pair,
    pub images: Images<'a>,
    /// How long the canary has reported a problem, in all.
    pub failing_for: Duration,
    /// The first step that the canary has reported as failed. Later problems are mostly its consequences.
    pub failed_step: Option<&'a str>,
    pub is_timed_out: bool,
    /// The etcd that the last trial on one node has found.
    pub tried: Option<EtcdVersion>,
}

/// Why the image has been given up, if it has.
pub fn failure(journal: &Journal<Goal, Step>) -> Option<&str> {
    journal
        .done
        .iter()
        .chain(&journal.begun)
        .find_map(|step| if let Step::GiveUp(why) = step { Some(why.as_str()) } else { None })
}

pub fn next(journal: &Journal<Goal, Step>, sight: &Sight) -> Next<Step> {
    let (Goal { image, canary }, pair) = (&journal.goal, sight.pair);
    if let Some(why) = failure(journal) {
        return match going_back(journal, sight) {
            Some(Next::Stop(it)) => Next::fail(format!("{why}, and there is no going back: {}", it.why), it.next),
            Some(step) => step,
            None => Next::fail(format!("the image failed, and both members run the old one again: {why}"), None),
        };
    }
    let done = || Next::done(format!("Both members run {image}."));
    match stage(&sight.images, image) {
        Err(refusal) => Next::Stop(refusal),
        Ok(Stage::Begin) => journal.first_due([Step::TryOnBoth, Step::Backup]).unwrap_or_else(|| {
            // The backup may have taken minutes.
            match must_be_calm(pair, None) {
                Err(refusal) => Next::Stop(refusal),
                Ok(()) if leads_voter(pair, canary) => Next::Do(Step::HandOver(canary.clone())),
                Ok(()) => Next::Do(Step::GiveCanary(canary.clone())),
            }
        }),
        Ok(Stage::First(node)) => after_canary(journal, sight, &node),
        Ok(Stage::Second) => {
            until_both(pair, image, "replacing the second member").unwrap_or(Next::Do(Step::RemoveRule))
        }
        Ok(Stage::Back { .. } | Stage::Done) => going_back(journal, sight).unwrap_or_else(done),
    }
}

fn after_canary(journal: &Journal<Goal, Step>, sight: &Sight, canary: &str) -> Next<Step> {
    let (pair, image) = (sight.pair, &journal.goal.image);
    let second = pair.sides().map(Side::name).find(|node| *node != canary);
    match (first_member(pair, canary, image), second, problem(pair, canary)) {
        (First::OnlyVoter, ..) | (First::Settled, None, _) => Next::Do(Step::GiveBoth),
        (First::Settled, Some(second), _) => before_stop(journal, pair, second, image).unwrap_or_else(|| {
            Next::Do(check_outcome(pair, canary, sight.tried).map_or_else(Step::GiveUp, |()| Step::GiveBoth))
        }),
        (First::Away, _, Some(problem)) if sight.failing_for >= FAILING => {
            Next::Do(Step::GiveUp(sight.failed_step.map_or(problem.why, String::from)))
        }
        (First::Away, ..) if sight.is_timed_out => {
            Next::Do(Step::GiveUp(format!("timed out before {canary} had rejoined")))
        }
        _ => Next::wait(30, format!("replacing {canary}: {}", Verdict::of(pair).summary)),
    }
}

/// `None` once both members run the common image, and no rule is left.
fn going_back(journal: &Journal<Goal, Step>, sight: &Sight) -> Option<Next<Step>> {
    let (pair, Images { common, canary }) = (sight.pair, &sight.images);
    let Some((node, given)) = canary else { return until_both(pair, common, "waiting for both members") };
    if let Err::<(), Refusal>(refusal) = check_back(pair, node, given) {
        return Some(Next::Stop(refusal));
    }
    // A member that does not serve is not stopped by this, and tries the image before it touches its data.
    let serves = pair.sides().any(|side| side.name == *node && side.etcd.serving().is_some());
    let before = if serves { before_stop(journal, pair, node, common) } else { None };
    Some(before.unwrap_or(Next::Do(Step::RemoveRule)))
}

/// What is due before a member that serves is given an image.
fn before_stop(journal: &Journal<Goal, Step>, pair: &Pair, node: &str, image: &str) -> Option<Next<Step>> {
    if leads_voter(pair, node) {
        return Some(Next::Do(Step::HandOver(node.into())));
    }
    journal.first_due([Step::Try { node: node.into(), image: image.into() }])
}

fn until_both(pair: &Pair, image: &str, stage: &str) -> Option<Next<Step>> {
    let is_settled = has_settled(pair, &Vec::from_iter(pair.sides().map(Side::name)), image);
    (!is_settled).then(|| Next::wait(65, format!("{stage}: {}", Verdict::of(pair).summary)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::testing::*;
    use crate::state::advice::Advice;
    use crate::state::etcd::Etcd;

    #[test]
    fn a_canary_that_keeps_failing_goes_back_and_is_not_given_the_image_again() {
        let mut pair = healthy();
        (pair.here.etcd, peer(&mut pair).etcd) = (serving(1, &[1]), Etcd::Down);
        peer(&mut pair).notes.as_mut().unwrap().failed_step = Some(Advice::status().cures("panic"));
        let mut journal = Journal::new(Goal { image: "new".into(), canary: "b".into() });
        let at = |journal: &_, canary, failing_for| {
            let images = Images { common: "old", canary };
            next(
                journal,
                &Sight { pair: &pair, images, failing_for, failed_step: None, is_timed_out: false, tried: None },
            )
        };
        let give_up = Step::GiveUp("on b, panic".into());
        assert!(matches!(at(&journal, Some(("b", "new")), FAILING / 2), Next::Wait(_)));
        assert_eq!(at(&journal, Some(("b", "new")), FAILING), Next::Do(give_up.clone()));
        journal.done.push(give_up);
        assert_eq!(at(&journal, Some(("b", "new")), Duration::ZERO), Next::Do(Step::RemoveRule));
        assert!(matches!(at(&journal, None, Duration::ZERO), Next::Wait(_)));
    }
}
