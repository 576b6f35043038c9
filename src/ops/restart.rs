//! `restart`: one member after the other, with the same member IDs.

use rules::ops::Plan;
use rules::ops::next::Next;
use rules::ops::restart::steps::{Goal, Sight, Step, next};
use rules::ops::restart::{check, check_next};
use rules::state::advice::Advice;
use rules::state::attributes::Attribute;
use rules::state::notes::Trial;

use super::members;
use super::peer::Trials;
use super::{Earlier, JournalOf, Operation, Proposal, Run};
use crate::deadline::{Deadline, secs};
use crate::error::Error;
use crate::pair::instance::{Instance, SLOW_NODE};
use crate::sys::host::program;
use crate::sys::pacemaker::{self, attributes};

#[derive(Default)]
pub struct Restart {
    trials: Trials,
}

fn observe<T>(run: &mut Run, decide: impl FnOnce(&Sight) -> T) -> Result<T, Error> {
    let (pair, instance) = (run.look()?, run.known()?);
    let cib = instance.live_cib()?;
    Ok(decide(&Sight { pair: &pair, last_start: &|node| cib.last_start(&instance.resource.id, node) }))
}

impl Operation for Restart {
    type Goal = Goal;
    type Step = Step;
    const NAME: &str = "restart";

    fn question(&self) -> Option<String> {
        Some("Restart etcd?".into())
    }

    fn plan(&mut self, run: &mut Run, earlier: Option<&Earlier<Self>>) -> Result<Proposal<Goal>, Error> {
        observe(run, |sight| match earlier.filter(|it| it.is_recent && !it.journal.goal.is_outdated(sight.pair)) {
            Some(earlier) => {
                // A restart that the killed run has set going may end at any moment.
                let mut plan = Plan::default();
                plan.push_with(
                    "Restarts",
                    (
                        "those that have not been restarted".into(),
                        format!(": {}", listed(earlier.journal.goal.left(sight))),
                    ),
                );
                Ok(Proposal::Finish(plan))
            }
            None => Ok(Proposal::Begin(check(sight.pair)?, Goal::of(sight))),
        })?
    }

    fn next(&mut self, run: &mut Run, journal: &JournalOf<Self>) -> Result<Next<Step>, Error> {
        observe(run, |sight| next(journal, sight))
    }

    fn act(&mut self, run: &mut Run, _: &Goal, step: &Step) -> Result<(), Error> {
        let instance = run.known()?;
        match step {
            Step::Try(nodes) => {
                let members = nodes.iter().map(|node| self.trials.run(node, &Trial::Launch, run));
                let members = members.collect::<Result<Vec<_>, _>>()?;
                Ok(check_next(&*run.look()?, &members)?)
            }
            Step::Flag(node) => set_flag(&instance, node, Some("true")),
            Step::Restart(node) => restart(&instance, node, run.deadline),
            Step::Tidy(node) => tidy(&instance, node),
            Step::ClearNoSpace => members::clear_no_space(run, false),
        }
    }

    fn back_out(&mut self, run: &mut Run, journal: &JournalOf<Self>) -> Result<Option<&'static str>, Error> {
        let (instance, nodes) = (run.known()?, journal.goal.0.iter().map(|turn| &turn.node));
        nodes
            .filter(|node| journal.may_have_done(&Step::Flag(node.to_string())))
            .try_for_each(|node| tidy(&instance, node))?;
        // Only NOSPACE is left then, and its cure is another restart.
        Ok(journal.may_have_done(&Step::ClearNoSpace).then_some("both members have restarted"))
    }
}

fn listed(nodes: Vec<String>) -> String {
    if nodes.is_empty() { "none".into() } else { nodes.join(", then ") }
}

fn selection(instance: &Instance, node: &str) -> [String; 2] {
    [format!("--resource={}", instance.resource.outermost()), format!("--node={node}")]
}

fn restart(instance: &Instance, node: &str, deadline: Deadline) -> Result<(), Error> {
    let ([resource, on_node], limit) = (selection(instance, node), deadline.left().as_secs().max(1));
    let arguments = ["--restart", &resource, &on_node, &format!("--timeout={limit}s")];
    let outcome =
        program::run("crm_resource", arguments, Deadline::after(secs(2 * limit + 10))).and_then(|it| it.checked());
    outcome
        .map(drop)
        .map_err(|error| Error::Unfinished(format!("cannot restart {node}: {error}"), Some(Advice::status())))
}

/// crm_resource stops an instance by banning it, and there was no ban before.
fn tidy(instance: &Instance, node: &str) -> Result<(), Error> {
    let [resource, on_node] = selection(instance, node);
    pacemaker::ask("crm_resource", &["--clear", &resource, &on_node], Deadline::after(SLOW_NODE))?;
    set_flag(instance, node, None)
}

fn set_flag(instance: &Instance, node: &str, value: Option<&str>) -> Result<(), Error> {
    let change = (Attribute::RestartNoLeave, value.map(str::to_owned));
    Ok(attributes::write(&instance.resource.id, node, &change, Deadline::after(secs(5)))?)
}
