//! The plan and the steps of `certs rotate-ca`.

use serde::{Deserialize, Serialize};

use super::{Phase, Trust, phases};
use crate::health::{Pair, Side};
use crate::ops::activity::respect_turn;
use crate::ops::next::{self, Journal, Next};
use crate::ops::restart::must_be_calm;
use crate::ops::{Plan, Refusal, refuse};
use crate::state::advice::Advice;

const AGAIN: &str = "podman-etcd certs rotate-ca";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Goal {
    /// The name of the new CA. A run that goes on must have this very CA's key.
    pub ca: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// Gives a node its files for a phase.
    Give(Phase, String),
    /// Makes the new CA this node's only one.
    Retire,
}

impl next::Step for Step {
    fn stage(&self) -> (u64, String) {
        let Step::Give(phase, node) = self else { return (90, "deleting the old CA's key".into()) };
        let (percent, stage) = describe(*phase);
        (percent, format!("{stage}: {node}"))
    }
}

fn describe(phase: Phase) -> (u64, &'static str) {
    match phase {
        Phase::AddCa => (5, "having both members trust the new CA"),
        Phase::Reissue => (45, "giving both nodes certificates of the new CA"),
        Phase::DropCa => (55, "having both members drop the old CA"),
        Phase::Rescue => (5, "replacing the CA and the certificates together"),
    }
}

/// What this node's keys show.
#[derive(Clone, Copy)]
pub struct Keys {
    pub has_expired: bool,
    /// The new CA exists already.
    pub is_begun: bool,
    /// The new CA has become this node's current one.
    pub is_over: bool,
}

/// `old` is the name of the present CA.
pub fn check(pair: &Pair, keys: Keys, old: &str, pauses: bool) -> Result<Plan, Refusal> {
    if keys.has_expired && pauses {
        return refuse("the CA has expired, so no client has access to keep", Advice::run(AGAIN));
    }
    if !keys.has_expired && !keys.is_begun {
        must_be_calm(pair, None)?;
        respect_turn(pair)?;
        let bundle = |side: &Side| side.notes.as_ref()?.bundle.clone();
        if let Some(peer) =
            pair.peer.as_ref().filter(|peer| bundle(peer).is_some_and(|it| Some(it) != bundle(&pair.here)))
        {
            let hint = "If a rotation was cut short on the peer, finish it. Otherwise give both nodes the same bundle.";
            return refuse("the nodes have different CA bundles", Advice::run(AGAIN).on(peer.name()).after(hint));
        }
    }
    let (clients, restarts) = match (pauses, keys.has_expired) {
        (true, _) => ("none", "once"),
        (false, true) => ("every client, until it has new files", "once"),
        (false, false) => ("every client that has no files of the new CA; --pause spares them", "up to twice"),
    };
    Ok(Plan::from([
        match keys.is_begun {
            true => ("Finishes", "the rotation that has begun".into()),
            false => ("Makes", format!("a new CA in the place of {old}")),
        },
        ("Restarts", format!("each member {restarts}, in turn, with a short pause in writes")),
        ("Locks out", clients.into()),
    ]))
}

/// A pause ends the record, which is safe only while both members still have the old CA and its certificates.
pub fn must_be_able_to_pause(journal: &Journal<Goal, Step>, pauses: bool) -> Result<(), Refusal> {
    let is_past = journal.done.iter().chain(&journal.begun).any(|step| !matches!(step, Step::Give(Phase::AddCa, _)));
    if pauses && is_past {
        refuse("the rotation is past the point at which it can pause", Advice::run(AGAIN))
    } else {
        Ok(())
    }
}

pub struct Sight<'a> {
    pub keys: Keys,
    pub pauses: bool,
    /// The nodes, in the order in which they get their files.
    pub nodes: &'a [String],
    pub members: &'a [Trust],
}

/// `None` once all that is left is to wait for a redundant pair.
pub fn next(journal: &Journal<Goal, Step>, sight: &Sight) -> Option<Next<Step>> {
    if sight.keys.is_over {
        return journal.first_due([Step::Retire]);
    }
    // A member that restarts shows no trust at all, so a phase that has been begun is never left for an earlier one.
    let phase_of = |step: &Step| if let Step::Give(phase, _) = step { Some(*phase) } else { None };
    let reached = journal.done.iter().filter_map(phase_of).max();
    let due = match reached {
        Some(reached) if !sight.keys.has_expired => {
            [Phase::AddCa, Phase::Reissue, Phase::DropCa].into_iter().filter(|phase| *phase >= reached).collect()
        }
        _ => phases(sight.keys.has_expired, sight.members),
    };
    for phase in due.into_iter().take_while(|phase| !sight.pauses || *phase == Phase::AddCa) {
        let mut gifts = sight.nodes.iter().map(|node| Step::Give(phase, node.clone()));
        if let Some(step) = gifts.find(|step| !journal.has_just_done(step)) {
            return Some(Next::Do(step));
        }
        if !phase.is_done(sight.members) {
            let (percent, stage) = describe(phase);
            return Some(Next::wait(percent, stage));
        }
    }
    (!sight.pauses).then_some(Next::Do(Step::Retire))
}

pub fn outcome(pauses: bool) -> Next<Step> {
    let (summary, command) = match pauses {
        true => ("Both CAs are trusted. Give each client the files of `podman-etcd certs client NAME`.", AGAIN),
        false => (
            "The CA is replaced. A client that has no files of the new one is now refused.",
            "podman-etcd certs client NAME",
        ),
    };
    Next::Done(summary.into(), Some(Advice::run(command)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_that_restarts_does_not_bring_the_old_ca_back() {
        let (nodes, keys) = (["b".into(), "a".into()], Keys { has_expired: false, is_begun: true, is_over: false });
        let mut journal = Journal::new(Goal { ca: "new".into() });
        journal.done.extend(nodes.clone().map(|node| Step::Give(Phase::DropCa, node)));
        let sight = Sight { keys, pauses: false, nodes: &nodes, members: &[Trust::default(); 2] };
        assert!(matches!(next(&journal, &sight), Some(Next::Wait(_))));
        assert!(must_be_able_to_pause(&journal, true).is_err() && must_be_able_to_pause(&journal, false).is_ok());
        assert_eq!(next(&journal.resumed(), &sight), Some(Next::Do(Step::Give(Phase::DropCa, "b".into()))));
    }
}
