//! `defrag`: gives a database's free pages back to the disk, one member at a time.

use std::time::{Duration, Instant};

use rules::health::Pair;
use rules::ops::Plan;
use rules::ops::defrag::steps::{Goal, Step, left, next};
use rules::ops::defrag::{Wish, check};
use rules::ops::next::Next;
use rules::state::notes::Trial;

use super::members::{self, cured};
use super::peer::Trials;
use super::{Earlier, JournalOf, Operation, Proposal, Run};
use crate::deadline::secs;
use crate::engine::failure::Failure;
use crate::error::Error;
use crate::format::{or_dash, size};

/// A compaction frees pages batch by batch, so one that has freed none for this long has ended.
const COMPACTION_RESTS: Duration = secs(1);

pub struct Defrag {
    wish: Wish,
    trials: Trials,
    /// The least that the members have had in use since the compaction, and when that was first seen.
    least: Option<(u64, Instant)>,
}

impl Defrag {
    pub fn new(wish: Wish) -> Defrag {
        Defrag { wish, trials: Trials::default(), least: None }
    }

    /// etcd waits only for the member that took the request. The other compacts by itself.
    fn is_compacting(&mut self, pair: &Pair) -> bool {
        let in_use = pair.sides().filter_map(|side| side.etcd.status()).map(|status| status.size_in_use).sum();
        let Some((least, fell)) = &mut self.least else { return false };
        if in_use < *least {
            (*least, *fell) = (in_use, Instant::now());
        }
        self.least.take_if(|(_, fell)| fell.elapsed() >= COMPACTION_RESTS).is_none()
    }
}

impl Operation for Defrag {
    type Goal = Goal;
    type Step = Step;
    const NAME: &str = "defrag";

    fn arguments(&self) -> Vec<String> {
        let Wish { if_needed, compact, scheduled } = self.wish;
        super::flags([(if_needed, "--if-needed"), (compact, "--compact"), (scheduled, "--scheduled")])
    }

    fn question(&self) -> Option<String> {
        Some("Defragment?".into())
    }

    fn plan(&mut self, run: &mut Run, earlier: Option<&Earlier<Self>>) -> Result<Proposal<Goal>, Error> {
        if let Some(earlier) = earlier.filter(|it| it.is_recent && it.has_same_arguments) {
            return Ok(Proposal::Finish(Plan::from(
                left(&earlier.journal).into_iter().map(|node| ("Defragments", node.clone())),
            )));
        }
        let pair = run.look()?;
        let plan = check(&pair, self.wish)?;
        Ok(match plan.is_empty() {
            true => Proposal::Nothing("No member needs it.".into()),
            false => Proposal::Begin(plan, Goal::of(&pair, self.wish)),
        })
    }

    fn next(&mut self, run: &mut Run, journal: &JournalOf<Self>) -> Result<Next<Step>, Error> {
        let pair = run.look()?;
        let outcome = |(node, before): &(String, u64)| {
            let after = pair.sides().find(|side| side.name == *node).and_then(|side| side.etcd.status());
            format!("{node} from {} to {}", size(*before), or_dash(after.map(|status| size(status.size))))
        };
        let what = if journal.goal.compacts.is_some() { "compacted and defragmented" } else { "defragmented" };
        let describe =
            || format!("Done: {what} {}.", Vec::from_iter(journal.goal.turns.iter().map(outcome)).join(", and "));
        Ok(next(journal, &pair, self.is_compacting(&pair), describe))
    }

    fn act(&mut self, run: &mut Run, goal: &Goal, step: &Step) -> Result<(), Error> {
        let agent = run.agent()?;
        let connect = |name: &str| agent.connect(agent.params.node_ip_map.get(name).ok_or(Failure::NoPeer)?);
        let asked: Result<(), Failure> = match step {
            Step::CheckRoom(node) => return self.trials.run(node, &Trial::Room, run).map(drop),
            Step::HandOver(node) => return members::hand_over(run, node),
            Step::ClearNoSpace => return members::clear_no_space(run, goal.compacts.is_some()),
            Step::Compact(revision) => {
                let first = goal.turns.first().map_or("", |(node, _)| node);
                self.least = Some((u64::MAX, Instant::now()));
                run.beside(|deadline| Ok(connect(first)?.compact(*revision, deadline)?))
            }
            Step::Defragment(node) => {
                self.trials.run(node, &Trial::Room, run)?;
                run.beside(|deadline| Ok(connect(node)?.defragment(deadline)?))
            }
        };
        asked.map_err(|failure| cured(&agent, failure))
    }

    /// With only NOSPACE left, the cure is another whole run.
    fn back_out(&mut self, _: &mut Run, journal: &JournalOf<Self>) -> Result<Option<&'static str>, Error> {
        Ok(left(journal).is_empty().then_some("every member has been defragmented"))
    }
}
