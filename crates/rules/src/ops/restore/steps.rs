//! The steps of `restore`. Once the new data is in force, no run stages or commits anything again.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Readiness, readiness};
use crate::health::{Health, Pair, Side, Verdict, are_two_voters};
use crate::ops::archive::Moment;
use crate::ops::next::{self, Journal, Next, Wait};
use crate::state::advice::{Advice, Problem};
use crate::state::alarm::Kind;
use crate::state::etcd::Etcd;
use crate::state::facts::Facts;
use crate::state::log::ClusterId;

/// Longer than a fencing, or than Pacemaker takes to see what a stop has left.
const IN_VAIN: Duration = Duration::from_secs(30);
/// Longer than an election.
const WRITE_WITHIN: Duration = Duration::from_secs(15);
/// Longer than the rest of the peer's start, once it votes.
const SETTLES_WITHIN: Duration = Duration::from_secs(10);
/// A member whose quota is too low raises the alarm again at once.
const MOST_CLEARINGS: usize = 3;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Goal {
    /// The snapshot, as `restore` takes it.
    pub name: String,
    /// The node whose data is replaced first.
    pub node: String,
    /// The revision that the restored data starts from.
    pub revision: u64,
    pub was_disabled: bool,
    /// How far the archive is replayed onto the snapshot. A time such as "an hour ago" must not move in a second run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moment: Option<Moment>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// Makes the new data beside the old.
    Stage,
    /// Stops both instances. It names the staged cluster, by which a later run knows whether that came into force.
    Disable(ClusterId),
    DropOrders(Vec<String>),
    Commit,
    Enable,
    ClearNoSpace,
}

impl next::Step for Step {
    fn stage(&self) -> (u64, String) {
        let (percent, what) = match self {
            Step::Stage => (0, "restoring the snapshot beside the old data"),
            Step::Disable(_) => (10, "stopping etcd"),
            Step::DropOrders(_) => (20, "taking back an earlier order (force_new_cluster)"),
            Step::Commit => (30, "switching to the restored data"),
            Step::Enable => (40, "starting etcd"),
            Step::ClearNoSpace => (70, "clearing the snapshot's NOSPACE alarm"),
        };
        (percent, what.into())
    }

    fn is_check(&self) -> bool {
        *self == Step::Stage
    }
}

/// Whether an earlier run has put its data in force. The data itself counts, as a power cut can undo the record's end.
pub fn is_committed(journal: &Journal<Goal, Step>, pair: &Pair) -> bool {
    journal.has_done(&Step::Commit) || pair.sides().any(|side| has_staged_cluster(journal, side))
}

/// Data that is in force only on a node that has gone cannot be finished without that node.
pub fn is_within_reach(journal: &Journal<Goal, Step>, pair: &Pair) -> bool {
    let has_it = |side: &Side| side.name == journal.goal.node || has_staged_cluster(journal, side);
    pair.sides().any(|side| side.place.is_present() && has_it(side))
        || pair.serving().is_some_and(|status| status.revision >= journal.goal.revision)
}

fn has_staged_cluster(journal: &Journal<Goal, Step>, side: &Side) -> bool {
    let identity = side.etcd.status().map(|it| it.identity).or_else(|| Some(side.data()?.log()?.identity));
    identity.is_some_and(|it| journal.may_have_done(&Step::Disable(it.cluster)))
}

/// What the command sees while it has both instances stopped.
pub struct Stopping<'a> {
    pub facts: &'a Facts,
    /// These two are asked only during a wait. The second says whether Pacemaker runs no instance on either node.
    pub is_disabled: &'a dyn Fn() -> bool,
    pub is_stopped: &'a dyn Fn() -> bool,
}

/// The step that follows `Disable`, up to the commit.
pub fn until_commit(journal: &Journal<Goal, Step>, sight: &Stopping) -> Next<Step> {
    match readiness(sight.facts, journal.goal.revision) {
        Readiness::Commit(_) => Next::Do(Step::Commit),
        Readiness::DropOrders(nodes) => Next::Do(Step::DropOrders(nodes)),
        Readiness::Wait(_) if !(sight.is_disabled)() => Next::stop("somebody has enabled the resource", None),
        Readiness::Wait(why) if !(sight.is_stopped)() => Next::wait(20, why),
        Readiness::Wait(why) => {
            let in_vain = "Pacemaker has stopped both instances, and yet an etcd may run";
            journal.wait_up_to(IN_VAIN, Wait::new(25, format!("still {why}")), Next::stop(in_vain, Advice::status()))
        }
    }
}

/// What the command sees once the new data is in force.
pub struct Starting<'a> {
    /// The etcd on the goal's node, and that on the other.
    pub members: [Etcd; 2],
    /// The last look at all that could be in the way, which costs too much for every round.
    pub pair: Option<&'a Pair>,
    /// Why a write has failed, if [`Starting::is_complete`] and one has.
    pub write_problem: Option<Problem>,
}

impl Starting<'_> {
    /// Whether every member that can start serves the restored data.
    pub fn is_complete(&self, goal: &Goal) -> bool {
        self.server(goal).is_some() && (self.has_two_voters() || self.absence(goal).is_some())
    }

    pub fn has_two_voters(&self) -> bool {
        are_two_voters(&self.members[0], &self.members[1])
    }

    /// The place in `members` of one that serves the restored data.
    pub fn server(&self, goal: &Goal) -> Option<usize> {
        self.members.iter().position(|etcd| etcd.serving().is_some_and(|status| status.revision >= goal.revision))
    }

    /// Whether `status` says what it will go on saying, so that a script's next command finds no start under way.
    fn is_settled(&self) -> bool {
        self.pair.map(Verdict::of).is_some_and(|it| it.health == Health::Redundant || it.next.is_some())
    }

    fn side(&self, goal: &Goal, place: usize) -> Option<&Side> {
        self.pair?.sides().find(|side| (side.name == goal.node) == (place == 0))
    }

    /// Why there will be no second voter for now.
    fn absence(&self, goal: &Goal) -> Option<String> {
        if self.pair?.peer.is_none() {
            return Some("node_ip_map names no peer.".into());
        }
        let other = self.side(goal, 1 - self.server(goal)?)?;
        let why = &other.place.problem.as_ref()?.why;
        Some(format!("{} sets its data aside and rejoins when it starts; for now {why}.", other.name))
    }
}

pub fn after_commit(journal: &Journal<Goal, Step>, sight: &Starting) -> Next<Step> {
    let (goal, revision) = (&journal.goal, journal.goal.revision);
    let in_force = |why: &str| format!("the restored data is in force, and the agent goes on with it; {why}");
    let server = sight.server(goal);
    // Clients need not wait for the peer.
    let is_full = server.and_then(|at| sight.members[at].serving()).is_some_and(|it| it.has_alarm(Kind::NoSpace));
    if is_full && journal.done.iter().filter(|step| **step == Step::ClearNoSpace).count() < MOST_CLEARINGS {
        return Next::Do(Step::ClearNoSpace);
    }
    if let Some(Problem { why, cure }) = &sight.write_problem {
        let wait = Wait { percent: 95, what: why.clone(), cure: Some(cure.clone()) };
        return journal.wait_up_to(WRITE_WITHIN, wait, Next::fail(in_force(why), cure.clone()));
    }
    if sight.is_complete(goal) {
        let alone = server.and_then(|at| sight.side(goal, at)).zip(sight.absence(goal));
        let done = Next::done(match alone {
            Some((side, why)) if !sight.has_two_voters() => {
                format!("Restored: {} serves alone, from revision {revision}. {why}", side.name)
            }
            _ => format!("Restored: both members vote, from revision {revision}."),
        });
        if sight.has_two_voters() && !sight.is_settled() {
            return journal.wait_up_to(SETTLES_WITHIN, Wait::new(95, "both members vote; the starts are ending"), done);
        }
        return done;
    }
    if let (None, Some(problem)) = (server, sight.side(goal, 0).and_then(|side| side.place.problem.as_ref())) {
        return Next::stop(in_force(&problem.why), problem.cure.clone());
    }
    let (percent, stage) =
        if server.is_some() { (70, "etcd serves; the peer is copying the data") } else { (50, "starting etcd") };
    let noted =
        |pair: &Pair| pair.any_note(|notes| &notes.failed_step).or_else(|| pair.any_note(|notes| &notes.waiting));
    match sight.pair.and_then(noted) {
        Some(Problem { why, cure }) => Next::Wait(Wait { percent, what: format!("{stage} ({why})"), cure: Some(cure) }),
        None => Next::wait(percent, stage),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::testing::*;

    #[test]
    fn data_that_is_in_force_is_known_by_its_cluster_whatever_the_record_has_missed() {
        let mut journal = Journal::new(Goal {
            name: "x.db".into(),
            node: "a".into(),
            revision: 9,
            was_disabled: false,
            moment: None,
        });
        journal.begun = Some(Step::Disable(ClusterId(0xc2)));
        assert!(!is_committed(&journal, &healthy()));
        journal.begun = Some(Step::Disable(ClusterId(0xc1)));
        assert!(is_committed(&journal, &healthy()) && is_committed(&journal, &diverged()));
        journal.goal.node = "gone".into();
        assert!(is_within_reach(&journal, &diverged()));
        journal.begun = Some(Step::Disable(ClusterId(0xc9)));
        assert!(!is_within_reach(&journal, &diverged()));
    }

    #[test]
    fn it_ends_once_the_pair_is_redundant_and_waits_for_that_only_briefly() {
        let mut journal = Journal::new(Goal {
            name: "x.db".into(),
            node: "a".into(),
            revision: 0,
            was_disabled: false,
            moment: None,
        });
        let next = |journal: &Journal<Goal, Step>, pair: &Pair| {
            let members = [serving(1, &[1, 2]), serving(2, &[1, 2])];
            after_commit(journal, &Starting { members, pair: Some(pair), write_problem: None })
        };
        let mut pair = healthy();
        assert!(matches!(next(&journal, &pair), Next::Done(..)));
        pair.facts.here.permit = None;
        let Next::Wait(wait) = next(&journal, &pair) else { panic!("it ended before the pair was redundant") };
        journal.waiting = Some((wait, SETTLES_WITHIN));
        assert!(matches!(next(&journal, &pair), Next::Done(..)));
    }
}
