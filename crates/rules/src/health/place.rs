//! Where a node stands with Pacemaker.

use std::fmt;

use crate::state::advice::Problem;

#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    pub state: NodeState,
    /// What keeps Pacemaker from running the agent there.
    pub problem: Option<Problem>,
    /// Why no start is planned all the same.
    pub unplanned: Option<Problem>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum NodeState {
    /// Pacemaker does not answer, or has no controller in charge yet.
    Unknown,
    /// This is the node that looks, and Pacemaker does not run on it.
    Down,
    Offline,
    /// corosync has the node, and Pacemaker has yet to admit it.
    Joining,
    /// The node is lost, and not confirmed to be off.
    Unclean,
    Unmanaged,
    /// An action has failed, and Pacemaker does not recover it.
    Blocked,
    Standby,
    Banned,
    /// Nothing but its `target-role` keeps the resource off the node.
    Disabled,
    /// `stop-all-resources` is set.
    AllStopped,
    /// Pacemaker runs no action until this is there.
    Waiting(Await, Activity),
    Online(Activity),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Await {
    Quorum,
    Fencing,
    /// The last try to fence the peer has failed.
    FailedFencing,
}

/// What the resource's instance does on a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Activity {
    Stopped,
    Starting,
    Started,
    Promoted,
    Stopping,
    Failed,
}

impl NodeState {
    pub fn activity(self) -> Option<Activity> {
        match self {
            NodeState::Waiting(_, activity) | NodeState::Online(activity) => Some(activity),
            _ => None,
        }
    }

    /// The word that `status` shows, also in its JSON.
    pub fn word(self) -> &'static str {
        match self {
            NodeState::Unknown => "unknown",
            NodeState::Down => "down",
            NodeState::Offline | NodeState::Joining => "offline",
            NodeState::Unclean => "unclean",
            NodeState::Unmanaged => "unmanaged",
            NodeState::Blocked => "failed",
            NodeState::Standby => "standby",
            NodeState::Banned => "banned",
            NodeState::Disabled | NodeState::AllStopped => "disabled",
            NodeState::Waiting(_, activity) | NodeState::Online(activity) => match activity {
                Activity::Stopped => "stopped",
                Activity::Starting => "starting",
                Activity::Started => "started",
                Activity::Promoted => "promoted",
                Activity::Stopping => "stopping",
                Activity::Failed => "failed",
            },
        }
    }
}

impl fmt::Display for NodeState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.word())
    }
}

impl Place {
    pub fn of(state: NodeState) -> Place {
        Place { state, problem: None, unplanned: None }
    }

    pub fn hindered(state: NodeState, problem: Problem) -> Place {
        Place { problem: Some(problem), ..Place::of(state) }
    }

    /// Whether Pacemaker has the node as a member.
    pub fn is_present(&self) -> bool {
        use NodeState::*;
        !matches!(self.state, Offline | Joining | Unclean | Unknown | Down)
    }

    /// Whether the resource would be started there, once it is enabled.
    pub fn is_open(&self) -> bool {
        self.problem.is_none() || self.state == NodeState::Disabled
    }

    pub fn is_started(&self) -> bool {
        matches!(self.state.activity(), Some(Activity::Started | Activity::Promoted))
    }

    pub fn start_problem(&self) -> Option<Problem> {
        self.problem.clone().or_else(|| self.unplanned.clone())
    }
}
