//! A stable code for why the verdict is what it is. Alerts and scripts go by these: add, but do not rename.

use serde::{Serialize, Serializer};

use super::{Await, NodeState, Place};
use crate::decide::{Decision, Rule};
use crate::state::advice::{Advice, Problem};

macro_rules! causes {
    ($($cause:ident $code:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Cause {
            $($cause,)*
        }

        impl Cause {
            #[cfg(test)]
            const ALL: &[Cause] = &[$(Cause::$cause,)*];

            pub fn code(self) -> &'static str {
                match self {
                    $(Cause::$cause => $code,)*
                }
            }
        }
    };
}

causes! {
    None "none",
    Split "split",
    Corrupt "corrupt",
    NoSpace "no-space",
    Diverged "diverged",
    OlderCopy "older-copy",
    NoData "no-data",
    PeerMayBeNewer "peer-may-be-newer",
    NoVoterLog "no-voter-log",
    NodeOffline "node-offline",
    PacemakerDown "pacemaker-down",
    NoQuorum "no-quorum",
    FencingPending "fencing-pending",
    FencingFailed "fencing-failed",
    FencingOff "fencing-off",
    Standby "standby",
    Maintenance "maintenance",
    Banned "banned",
    Disabled "disabled",
    NotScheduled "not-scheduled",
    Misconfigured "misconfigured",
    Certificates "certificates",
    HostNotReady "host-not-ready",
    StepFailed "step-failed",
    CannotRejoin "cannot-rejoin",
    AgentWaits "agent-waits",
    Unreachable "unreachable",
    EtcdStopped "etcd-stopped",
    ExtraMember "extra-member",
    NoPeer "no-peer",
    VersionGap "version-gap",
    Unfinished "unfinished-command",
    Witness "witness",
    Rejoining "rejoining",
    Recovering "recovering",
}

/// A cause, its words, and the way out of it unless it passes by itself.
pub(super) struct Diagnosis {
    pub cause: Cause,
    pub why: String,
    pub next: Option<Advice>,
}

impl Cause {
    pub(super) fn of(self, Problem { why, cure }: Problem) -> Diagnosis {
        Diagnosis { cause: self, why, next: Some(cure).filter(|cure| !cure.only_shows) }
    }

    pub(super) fn given(self, problem: Option<Problem>) -> Option<Diagnosis> {
        problem.map(|problem| self.of(problem))
    }

    pub(super) fn passing(self, why: impl Into<String>) -> Diagnosis {
        Diagnosis { cause: self, why: why.into(), next: None }
    }
}

impl Diagnosis {
    /// What keeps Pacemaker from starting the resource on a node.
    pub fn of_place(place: &Place) -> Option<Diagnosis> {
        Cause::from(place.state).given(place.start_problem())
    }

    /// The agent's wait, if it takes a person to end.
    pub fn of_wait(decision: &Decision) -> Option<Diagnosis> {
        Cause::from(decision.rule).given(decision.problem())
    }

    /// What the agent is doing about it.
    pub fn of_progress(decision: &Decision) -> Diagnosis {
        Cause::from(decision.rule).passing(&decision.reason)
    }
}

impl From<NodeState> for Cause {
    fn from(state: NodeState) -> Cause {
        match state {
            NodeState::Unknown | NodeState::Down => Cause::PacemakerDown,
            NodeState::Offline | NodeState::Joining | NodeState::Unclean => Cause::NodeOffline,
            NodeState::Unmanaged => Cause::Maintenance,
            NodeState::Standby => Cause::Standby,
            NodeState::Banned => Cause::Banned,
            NodeState::Disabled | NodeState::AllStopped => Cause::Disabled,
            NodeState::Waiting(Await::Quorum, _) => Cause::NoQuorum,
            NodeState::Waiting(Await::Fencing, _) => Cause::FencingPending,
            NodeState::Waiting(Await::FailedFencing, _) => Cause::FencingFailed,
            NodeState::Blocked | NodeState::Online(_) => Cause::NotScheduled,
        }
    }
}

impl From<Rule> for Cause {
    fn from(rule: Rule) -> Cause {
        match rule {
            Rule::Certificates => Cause::Certificates,
            Rule::HostNotReady => Cause::HostNotReady,
            Rule::ClusterUnknown => Cause::PacemakerDown,
            Rule::Unmanaged => Cause::Maintenance,
            Rule::PeerAlone | Rule::PeerUnheard | Rule::Unproven | Rule::WitnessLost => Cause::PeerMayBeNewer,
            Rule::Diverged => Cause::Diverged,
            Rule::OlderCopy => Cause::OlderCopy,
            Rule::NoData => Cause::NoData,
            Rule::Unfit => Cause::StepFailed,
            Rule::Corrupt => Cause::Corrupt,
            Rule::NoSpace => Cause::NoSpace,
            Rule::AwaitFencing => Cause::FencingPending,
            Rule::FencingOff => Cause::FencingOff,
            Rule::LinkDown => Cause::Unreachable,
            Rule::AwaitWitness => Cause::Witness,
            Rule::Stranger => Cause::ExtraMember,
            Rule::Join | Rule::Rejoin | Rule::Learner | Rule::Admit | Rule::Promote => Cause::Rejoining,
            _ => Cause::Recovering,
        }
    }
}

impl Serialize for Cause {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.code())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_every_code_and_no_other() {
        let page = include_str!("../../../../docs/monitoring.md");
        let table = page.split("\n## ").find(|section| section.starts_with("Causes")).unwrap();
        let listed = Vec::from_iter(table.lines().filter_map(|row| row.strip_prefix("| `")?.split('`').next()));
        assert_eq!(listed, Vec::from_iter(Cause::ALL.iter().map(|cause| cause.code())));
    }
}
