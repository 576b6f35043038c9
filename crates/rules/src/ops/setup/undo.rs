//! The steps of `setup --undo`. The resource goes last, so that both nodes can read its parameters until then.

use serde::{Deserialize, Serialize};

use crate::ops::next::{self, Journal, Next};
use crate::state::advice::Advice;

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
