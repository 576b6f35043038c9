//! Whether the witness is armed, and what it means for the verdict.

use serde::Serialize;

use super::cause::{Cause, Diagnosis};
use super::pair::Pair;
use super::{Activity, Await, NodeState};
use crate::decide::witness::{is_bound, relies};
use crate::decide::{Decision, Rule, Step, Until};
use crate::state::facts::Facts;
use crate::state::log::Role;
use crate::state::witness::Chain;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum WitnessState {
    None,
    Suspended,
    Armed,
}

impl WitnessState {
    pub fn of(f: &Facts) -> WitnessState {
        let is_alone = f.here.role() == Some(Role::Alone);
        let peer = f.peer_active().filter(|_| !is_alone).map(|active| active.witness.is_some_and(|it| it.relies));
        match f.here.witness_chain() {
            None => WitnessState::None,
            // A node that does not vote has no part in it, and shows the only voter's state.
            Some(_) if f.peer_active().is_some_and(|it| it.alone) && peer == Some(true) => WitnessState::Armed,
            Some(_) if relies(&f.here) && peer != Some(false) => WitnessState::Armed,
            Some(_) => WitnessState::Suspended,
        }
    }
}

/// Why the pair cannot use the witness now, as far as this node can tell.
pub fn witness_fault(f: &Facts) -> Option<String> {
    let witness = f.here.witness.as_ref().filter(|witness| witness.chain.is_some())?;
    let theirs = f.peer_active().map(|active| active.witness.filter(|it| Some(it.chain) == witness.chain));
    match (&f.chain, &witness.write_fault, theirs) {
        (Chain::Unusable(why), ..) => Some(why.clone()),
        (Chain::Ends(end), ..) if end.rewritten => Some("the store was rolled back, and written to since".into()),
        (_, Some(why), _) => Some(why.clone()),
        (.., Some(None)) => Some(format!("{} does not have it", f.peer.name)),
        (.., Some(Some(theirs))) if !theirs.reaches => Some(format!("{} has not reached it", f.peer.name)),
        _ => None,
    }
}

/// Why two voters that serve could not yet outlive the loss of a node as well as they soon will.
pub(super) fn unsettled(f: &Facts) -> Option<Diagnosis> {
    let (witness, theirs) = (f.here.witness.as_ref()?, f.peer_active()?.witness);
    let is_promised = is_bound(f) || theirs.is_some_and(|it| it.has_promised() && witness.stance.mirrors(&it));
    match witness_fault(f) {
        Some(why) => is_promised.then(|| Cause::Witness.passing(format!("the witness is being suspended: {why}"))),
        None if witness.chain.is_none() => is_promised.then(|| Cause::Witness.passing("the witness is being removed")),
        None => (WitnessState::of(f) != WitnessState::Armed && witness.stance.reaches)
            .then(|| Cause::Witness.passing("the witness is being armed")),
    }
}

/// Why no member serves, if the witness decides that. Pacemaker's quorum and fencing then do not.
pub(super) fn outage(pair: &Pair, decision: &Decision) -> Option<Diagnosis> {
    let may_run = match pair.here.place.state {
        NodeState::Waiting(Await::FailedFencing, Activity::Stopped) => false,
        NodeState::Waiting(..) | NodeState::Online(_) => true,
        _ => false,
    };
    let goes_on = matches!(decision.step, Step::Wait(Until::Soon) | Step::Halt | Step::RecordSeed(_) | Step::Launch);
    match decision.rule {
        _ if !may_run || pair.facts.here.witness.is_none() || pair.facts.peer_is_online() => None,
        Rule::AwaitWitness | Rule::WitnessWon | Rule::SoleVoter if goes_on && relies(&pair.facts.here) => {
            Some(Cause::Witness.passing(&decision.reason))
        }
        Rule::AwaitWitness | Rule::WitnessLost | Rule::OlderCopy => Diagnosis::of_wait(decision),
        _ => None,
    }
}
