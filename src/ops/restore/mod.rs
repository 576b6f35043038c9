//! `restore`: puts a snapshot in the place of both nodes' data.

pub mod changes;
mod choice;
pub mod keys;
mod moment;
mod origin;
mod outcome;
mod plan;
mod snapshot;

use rules::health::Pair;
use rules::ops::archive::Moment;
use rules::ops::next::Next;
use rules::ops::restore::steps::{Goal, Step, Stopping, is_committed, is_within_reach, until_commit};
use rules::ops::restore::{self, Readiness, readiness};
use rules::ops::{Plan, refuse};
use rules::state::advice::Advice;
use rules::state::attributes::Attribute;
use rules::state::facts::{Facts, Occasion};
use rules::state::log::ClusterId;

use super::members;
use super::{Earlier, JournalOf, Operation, Proposal, Run};
use crate::deadline::Deadline;
use crate::engine::act::{self, crash::crash_point, data};
use crate::engine::backup::{self, WorkDir, descent};
use crate::engine::failure::Failure;
use crate::engine::observe;
use crate::error::Error;
use crate::pair::instance::{Instance, PATIENCE, SLOW_NODE};
use crate::pair::look::Look;
use crate::sys::etcd::wal;
use crate::sys::pacemaker::attributes;
use crate::threads::joined;
pub use choice::Shelf;
pub use moment::Way;
pub use snapshot::Wanted;
use snapshot::{Snapshot, recorded};

#[derive(Default)]
pub struct Restore {
    wanted: Wanted,
    snapshot: Option<Snapshot>,
    /// The clusters that the restored one descends from.
    ancestors: Vec<String>,
    staged: Option<(WorkDir, ClusterId)>,
    /// An earlier run has put its data in force.
    was_committed: bool,
    watch: outcome::Watch,
}

/// With all that Pacemaker knows of the peer, which a healthy node's monitor does not ask.
fn facts(instance: &Instance) -> Facts {
    observe::facts(&mut instance.agent(Deadline::after(SLOW_NODE)), Occasion::Notify)
}

fn look(instance: &Instance) -> Pair {
    std::thread::scope(|scope| {
        let facts = scope.spawn(|| facts(instance));
        let pair = Look::at(instance, Deadline::after(SLOW_NODE)).pair;
        Pair { facts: joined(facts), ..pair }
    })
}

impl Restore {
    pub fn new(wanted: Wanted) -> Restore {
        Restore { wanted, ..Restore::default() }
    }

    /// Whether this command asks for the data of the earlier run, in the same words or in others.
    fn is_same(&self, run: &mut Run, earlier: &Earlier<Self>) -> bool {
        let goal = &earlier.journal.goal;
        earlier.has_same_arguments
            || match (self.wanted.moment, goal.moment) {
                (None | Some(Moment::Latest), None) | (Some(Moment::Latest), Some(Moment::Latest)) => {
                    self.wanted.name(run).is_ok_and(|name| recorded(&name) == goal.name)
                }
                (asked, on_record) => asked == on_record,
            }
    }

    fn stage(&mut self, run: &mut Run, goal: &Goal) -> Result<(), Error> {
        run.hold_backups()?;
        let (instance, agent) = (run.known()?, run.agent()?);
        let Snapshot { choice, source, .. } = self.snapshot.as_ref().ok_or(Failure::Changed("the snapshot"))?;
        let work_dir = WorkDir::for_restore(&agent)?;
        // Once etcd has stopped, no turn can archive its last entries, which a second run may need.
        if let Ok(settings) = backup::settings(&agent) {
            super::backup::proof::catch_up(&instance.agent(run.deadline.within(6 * PATIENCE)), &settings);
        }
        if agent.store.rebuilt().exists() {
            instance.in_turn(|agent| data::remove_unrecorded(agent))?;
        }
        backup::stage(&agent, &work_dir, &source.path, goal.revision, run).map_err(|failure| {
            snapshot::refusal(&agent, self.wanted.file.is_none().then_some(&choice.name), failure)
        })?;
        descent::note(&agent, &agent.store.staged(), &self.ancestors);
        let log = wal::read(&agent.store.staged()).map_err(Failure::from)?.ok_or(Failure::Changed("the new data"))?;
        self.staged = Some((work_dir, log.identity.cluster));
        crash_point("restore-staged");
        Ok(())
    }

    fn commit(&mut self, run: &mut Run, goal: &Goal) -> Result<(), Error> {
        // The rule is asked once more, now that no action can come between the look and the step.
        let is_done =
            run.known()?.in_turn(|agent| match readiness(&observe::facts(agent, Occasion::Notify), goal.revision) {
                Readiness::Commit(effects) => act::carry_out(agent, &effects).map(|()| true),
                Readiness::Wait(_) | Readiness::DropOrders(_) => Ok(false),
            })?;
        if !is_done {
            return Err(Error::LookAgain);
        }
        let from = self.snapshot.take().map(|it| it.database.revision).unwrap_or_default();
        run.record(Self::NAME, &format!("restored {}, from revision {from} to {}", goal.name, goal.revision));
        run.agent()?.store.count(|it| it.restores.add());
        self.staged = None;
        crash_point("restore-offered");
        Ok(())
    }
}

impl Operation for Restore {
    type Goal = Goal;
    type Step = Step;
    const NAME: &str = "restore";
    const STOPS_ETCD: bool = true;

    fn arguments(&self) -> Vec<String> {
        self.wanted.arguments()
    }

    fn question(&self) -> Option<String> {
        Some(if self.was_committed { "Finish it?" } else { "Replace the data on both nodes?" }.into())
    }

    fn plan(&mut self, run: &mut Run, earlier: Option<&Earlier<Self>>) -> Result<Proposal<Goal>, Error> {
        let instance = run.instance()?;
        let mut agent = run.agent()?;
        let same = earlier.filter(|earlier| self.is_same(run, earlier));
        if let Some(earlier) = same {
            let (pair, name) = (look(&instance), &earlier.journal.goal.name);
            self.was_committed = is_committed(&earlier.journal, &pair) && is_within_reach(&earlier.journal, &pair);
            // Whoever runs this a day later on a pair that is enabled may well want another restore.
            if self.was_committed && !earlier.is_recent && !instance.live_cib()?.is_disabled(&instance.resource.id) {
                let why = format!("a restore of {name} was cut short over a day ago, with its data in force");
                return refuse(
                    why,
                    Advice::run("podman-etcd restore --abandon").after("Nothing is left of it but its record:"),
                );
            }
            if self.was_committed {
                let keeps =
                    format!("the data from {name} that is in force, and every write since; nothing is restored again");
                return Ok(Proposal::Finish(Plan::from([("Keeps", keeps)])));
            }
            // Only that node is sure to have the snapshot, and to know whether its commit came about.
            if earlier.is_left_there(&pair) {
                return Ok(Proposal::FinishThere);
            }
        }
        if let Err(problem) = observe::setup(&agent) {
            return refuse(&problem.problem().why, problem.problem().cure.clone());
        }
        let snapshot = match self.snapshot.take().filter(Snapshot::is_as_checked) {
            Some(snapshot) => snapshot,
            None => {
                let mut wanted = self.wanted.clone();
                if let Some(earlier) = same.filter(|it| it.is_recent) {
                    let Goal { name, moment, .. } = &earlier.journal.goal;
                    match moment {
                        Some(Moment::Revision(_) | Moment::Time(_)) => wanted.moment = *moment,
                        _ if earlier.is_here => (wanted.file, wanted.moment) = (Some(name.into()), *moment),
                        _ => {}
                    }
                }
                Snapshot::read(run, &wanted)?
            }
        };
        let (pair, Snapshot { choice, source, database, moment, lines, .. }) =
            (look(&instance), &*self.snapshot.insert(snapshot));
        let origin = origin::Origin::of(&agent, &pair, choice, source, database);
        let mut plan = plan::of_source(&mut agent, &pair, &choice.name, source, database)?;
        plan.extend(lines.iter().cloned().chain(origin.warning()));
        plan.append(restore::check(&pair, database.revision, instance.params.max_backup_snapshots)?);
        plan.extend(restore::side_effects(database.has_auth, &database.alarms));
        self.ancestors = origin.ancestors;
        let known = [choice.highest, database.revision].into_iter().chain(plan::old_revisions(&agent, &pair));
        let was_disabled = instance.live_cib()?.is_disabled(&instance.resource.id)
            && earlier.is_none_or(|it| it.journal.goal.was_disabled);
        let (name, node) = (recorded(&choice.name), instance.node.clone());
        Ok(Proposal::Begin(
            plan,
            Goal { name, node, revision: restore::revision(&pair, known), was_disabled, moment: *moment },
        ))
    }

    fn next(&mut self, run: &mut Run, journal: &JournalOf<Self>) -> Result<Next<Step>, Error> {
        if self.was_committed || journal.has_done(&Step::Commit) {
            return match journal.has_just_done(&Step::Enable) {
                true => self.watch.next(run, journal),
                false => Ok(Next::Do(Step::Enable)),
            };
        }
        let Some((_, cluster)) = &self.staged else { return Ok(Next::Do(Step::Stage)) };
        if let Some(step) = journal.first_due([Step::Disable(*cluster)]) {
            return Ok(step);
        }
        let instance = run.known()?;
        let is_disabled = || !members::is_disabled(&instance.resource.id).is_ok_and(|is| !is);
        Ok(until_commit(
            journal,
            &Stopping {
                facts: &facts(&instance),
                is_disabled: &is_disabled,
                is_stopped: &|| members::are_stopped(&instance),
            },
        ))
    }

    fn act(&mut self, run: &mut Run, goal: &Goal, step: &Step) -> Result<(), Error> {
        let instance = run.known()?;
        match step {
            Step::Stage => self.stage(run, goal)?,
            Step::Disable(_) => {
                members::disable(&instance)?;
                crash_point("restore-disabled");
            }
            Step::DropOrders(nodes) => {
                let (id, no_order) = (&instance.resource.id, (Attribute::ForceNewCluster, None));
                nodes.iter().try_for_each(|node| attributes::write(id, node, &no_order, Deadline::after(SLOW_NODE)))?;
            }
            Step::Commit => self.commit(run, goal)?,
            Step::Enable => members::enable(&instance)?,
            Step::ClearNoSpace => outcome::clear_no_space(&instance.agent(Deadline::after(2 * PATIENCE)), goal),
        }
        Ok(())
    }

    /// Data that is in force must be started.
    fn may_stop(&self, journal: &JournalOf<Self>) -> bool {
        !journal.has_done(&Step::Commit) || journal.has_done(&Step::Enable)
    }

    /// The resource is left as it was found.
    fn back_out(&mut self, run: &mut Run, journal: &JournalOf<Self>) -> Result<Option<&'static str>, Error> {
        if !journal.goal.was_disabled {
            members::enable(&*run.known()?)?;
        }
        Ok((!self.was_committed && !journal.may_have_done(&Step::Commit)).then_some("nothing has been restored"))
    }
}
