//! What a rule can ask for. Every step is safe to repeat, and is followed by a fresh look at the facts.

use std::fmt;

use serde::Serialize;

use super::rule::Rule;
use crate::state::advice::{Advice, Problem};
use crate::state::attributes::Change;
use crate::state::data::{Ground, Record};
use crate::state::etcd::{Distrust, Who};
use crate::state::log::MemberId;
use crate::state::report::Report;
use crate::state::witness::{Entry, Stance};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Decision {
    pub rule: Rule,
    pub step: Step,
    pub reason: String,
    #[serde(skip)]
    pub(super) cure: Advice,
    /// This is a wait for an etcd that denies the agent's user.
    #[serde(skip)]
    pub waits_for_role: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Rest,
    Wait(Until),
    /// Report a failure and touch nothing.
    Fail,

    Publish(Report),
    ForgetPeerReport,
    SetAttributes(Vec<Change>),
    /// Set `force_new_cluster` here as the agent's own, so that a shell-agent peer joins.
    Claim,
    /// Remove an order or a claim from this node.
    DropOrder,
    DropRenunciation,
    /// Read the witness, and decide again. A look does this itself, so no action ever takes this step.
    Consult,
    /// Store this stance, and then write to the witness.
    Witness(Stance, Option<Write>),

    /// Move `config.yaml` away, then kill etcd.
    Halt,
    /// Make a one-member log from the database, beside the data.
    Rebuild,
    /// Rebuild, with the revision raised by this much.
    Bump(u64),
    /// Put the rebuilt data in the place of the old.
    Adopt,
    /// Record the seed. This is the point of no return: from here on this data runs alone or not at all.
    RecordSeed(Ground),
    /// Commit the log's tail, then launch with `force-new-cluster`.
    Force,
    /// Stop the replayed etcd in good order, and record what follows.
    EndReplay(Record),
    /// Remove whoever outlived the forcing, unforce `config.yaml` and close the record's seed.
    FinishSeed,

    /// Launch etcd on the data that is here, or on none to join.
    Launch,
    /// Kill what is left of etcd, and launch the same container again.
    Restart,
    /// Hand over leadership, stop etcd and launch it again.
    Reload,
    /// Make `config.yaml` and the container fit for a later restart by anyone.
    Settle,
    /// Read linearizably, then take the permit and write the record.
    Prove(Record),
    /// Write down what the peer's data, or etcd's own check, has shown.
    Dispute(Record),
    /// Give up the permit, kill etcd and decide afresh, as at a start.
    StandDown,
    /// Stand down as unfit and with a failed monitor, so that the peer goes on.
    Yield,

    SetAside,
    /// Delete data that holds nothing of its own.
    Discard,
    /// Ask the serving peer to add this node as a learner.
    Enrol,
    /// Ask the serving peer to remove this node's old entry.
    Withdraw(MemberId),
    PromoteSelf(MemberId),
    Leave,
    AddLearner,
    Promote(MemberId),
    Remove(MemberId),
    /// Give a member its node's peer URL.
    Readdress(MemberId, Who),
    /// Clear the CORRUPT alarms.
    Disarm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Write {
    /// Creates a record, unless its number is taken.
    Record { number: u32, entry: Entry, index: u64 },
    /// Stores an index under a record.
    Index { number: u32, index: u64 },
}

/// What a wait is for, which sets how long each action stays with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Until {
    /// A step under way, here or on the peer, ends within seconds.
    Soon,
    /// etcd runs, and the rest, such as a learner's promotion, may follow after this action.
    Later,
    /// OpenShift hands etcd over, or the peer is started.
    Planned,
    /// A node, a link or a file comes back.
    Repair,
    /// Only an administrator can end the wait.
    Operator,
}

impl Rule {
    pub(crate) fn then(self, step: Step, reason: impl Into<String>) -> Decision {
        Decision { rule: self, step, reason: reason.into(), cure: self.advice(), waits_for_role: false }
    }

    pub(super) fn wait(self, until: Until, reason: impl Into<String>) -> Decision {
        self.then(Step::Wait(until), reason)
    }
}

impl Decision {
    /// The wait for an etcd that is untrusted, over a certificate or over the user that it names.
    pub(super) fn distrusting(distrust: &Distrust, reason: impl Into<String>) -> Decision {
        Decision { waits_for_role: *distrust == Distrust::User, ..Rule::Certificates.wait(Until::Repair, reason) }
    }

    /// What an operator runs next, if this is a wait, a refusal or a failure.
    pub fn advice(&self) -> Option<&Advice> {
        matches!(self.step, Step::Wait(_) | Step::Fail | Step::Yield).then_some(&self.cure)
    }

    /// The reason and the advice, where it takes a person and this rule knows what that person must do.
    pub fn problem(&self) -> Option<Problem> {
        let passes = matches!(self.step, Step::Wait(Until::Soon | Until::Later));
        Some(self.advice().filter(|advice| !passes && !advice.only_shows)?.clone().cures(&self.reason))
    }

    pub fn advising(self, cure: Advice) -> Decision {
        Decision { cure, ..self }
    }
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}] {}", self.rule, self.reason)?;
        // The way out for an unfit node may give writes up, and is safe only with the hint that `status` shows.
        let status = (self.rule == Rule::Unfit).then(Advice::status);
        status.as_ref().or(self.advice()).map_or(Ok(()), |advice| {
            write!(f, "; {}: {}", if advice.only_shows { "see" } else { "run" }, advice.line())
        })
    }
}
