//! The steps of `setup --undo`. The resource goes last, so that both nodes can read its parameters until then.

use serde::{Deserialize, Serialize};

use crate::health::{NodeState, Pair, Side};
use crate::ops::next::{self, Journal, Next};
use crate::ops::{Refusal, needs_actions, refuse};
use crate::state::advice::{Advice, word};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Goal {
    /// The nodes that may have something of `setup`'s.
    pub nodes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Disable,
    /// Removes the node's keys, timers and container.
    Clear(String),
    /// Removes the resource, its attributes and its cluster properties.
    Delete,
}

impl next::Step for Step {
    fn stage(&self) -> (u64, String) {
        match self {
            Step::Disable => (5, "stopping etcd".into()),
            Step::Clear(node) => (50, format!("clearing {node}")),
            Step::Delete => (90, "deleting the resource".into()),
        }
    }
}

/// `constraint` is one that names the resource.
pub fn check(pair: &Pair, is_tuned: bool, constraint: Option<&str>) -> Result<(), Refusal> {
    if is_tuned {
        return refuse(
            "the pair is tuned, and the tuning must be undone first",
            Advice::run("podman-etcd tune --undo"),
        );
    }
    if let Some(id) = constraint {
        let delete =
            Advice::run(format!("pcs constraint delete {}", word(id))).after("If nothing needs etcd any more:");
        return refuse(format!("the constraint {id} names the resource"), delete);
    }
    // Pacemaker must be able to stop both instances, and each node has its own files to remove.
    let is_stuck = |side: &&Side| {
        !side.place.is_present()
            || matches!(side.place.state, NodeState::Unmanaged | NodeState::Blocked | NodeState::Waiting(..))
    };
    pair.sides().filter(is_stuck).try_for_each(needs_actions)
}

pub struct Sight<'a> {
    pub here: &'a str,
    /// Why ssh does not reach the other node, if it does not.
    pub unreached: Option<&'a str>,
    /// There is a resource, and it is not disabled.
    pub is_enabled: bool,
    /// Pacemaker runs no instance on either node.
    pub is_stopped: bool,
    /// The command that goes on from here.
    pub again: Advice,
}

pub fn next(journal: &Journal<Goal, Step>, sight: &Sight) -> Next<Step> {
    if sight.is_enabled {
        return Next::Do(Step::Disable);
    }
    if !sight.is_stopped {
        return Next::wait(20, "stopping etcd");
    }
    let left = journal.goal.nodes.iter().filter(|node| !journal.has_done(&Step::Clear(node.to_string())));
    match (left.min_by_key(|node| *node != sight.here), sight.unreached) {
        (Some(node), Some(why)) if node != sight.here => {
            Next::stop(format!("{node} has yet to do its part, as {why}"), sight.again.clone().on(node))
        }
        (Some(node), _) => Next::Do(Step::Clear(node.clone())),
        (None, _) => journal.first_due([Step::Delete]).unwrap_or(Next::done("The set-up is undone.")),
    }
}
