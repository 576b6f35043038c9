//! The checks and the steps of `witness set` and `witness remove`.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::next::{self, Journal, Next, Wait};
use super::{Lines, Refusal, refuse};
use crate::decide::witness::{is_bound, relies};
use crate::health::{Pair, WitnessState, witness_fault};
use crate::state::advice::Advice;
use crate::state::attributes::Attribute;
use crate::state::witness::{Chain, ChainId};

/// Longer than a sweep, in which the peer's report shows what its node has been given.
const SHOWS: Duration = Duration::from_secs(40);
/// Each node takes up to three sweeps to suspend one witness and to arm another.
const ARMS: Duration = Duration::from_secs(200);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Try,
    /// Names the chain in the CIB, or takes it out.
    Announce,
    Own,
    Peers,
    /// Changes the gate, and whether the resource needs quorum and fencing to start.
    Pacemaker,
}

impl next::Step for Step {
    fn stage(&self) -> (u64, String) {
        match self {
            Step::Try => (5, "trying the store".into()),
            Step::Announce => (20, "changing the pair's witness".into()),
            Step::Own => (30, "changing this node".into()),
            Step::Peers => (40, "changing the other node".into()),
            Step::Pacemaker => (60, "changing Pacemaker's settings".into()),
        }
    }

    fn is_check(&self) -> bool {
        *self == Step::Try
    }
}

/// The two nodes give their promises as voters, and only this agent can keep one.
pub fn check_set(pair: &Pair) -> Result<(), Refusal> {
    let Some(peer) = &pair.peer else { return refuse("node_ip_map names no other node", None) };
    if !pair.has_two_voters() {
        return refuse("both members must vote and serve", Advice::status());
    }
    let upgrade = |why: &str| {
        let hint = "Install this release there, in the way that the agent was installed, such as:";
        refuse(format!("{} {why}", peer.name), Advice::run("dnf upgrade podman-etcd").on(&peer.name).after(hint))
    };
    match &peer.notes {
        _ if pair.facts.peer_is_shell() => upgrade("runs the shell agent, which knows no witness"),
        Some(notes) if notes.knows_witness => Ok(()),
        _ => upgrade("runs an older release, which knows no witness, or has only just been upgraded"),
    }
}

/// What the operator must know before they agree.
pub fn risks(has_gate: bool, is_plain: bool) -> Lines {
    let mut lines = vec![
        ("Risk", "losing the peer and the witness within about half a minute takes `podman-etcd seed`".into()),
        (
            "Risk",
            "a disk image that is younger than the last sweep, or a rollback of the store, can lose writes".into(),
        ),
    ];
    if !has_gate {
        let what = "in a split the node that has won can still be fenced; etcd is then out until that node has booted";
        lines.push(("Risk", what.into()));
    }
    if !is_plain {
        lines.push(("Needs", "a fence device that answers, to boot alone, as etcd starts after the kubelet".into()));
    }
    lines
}

pub struct Sight<'a> {
    pub pair: &'a Pair,
    pub chain: ChainId,
    /// The chain was the pair's before this run, so the peer may have it.
    pub is_known: bool,
    pub reaches_peer: bool,
    /// The same command, on the peer.
    pub there: Advice,
}

pub fn next_to_set(journal: &Journal<ChainId, Step>, sight: Sight) -> Next<Step> {
    let (f, peer) = (&sight.pair.facts, &sight.pair.facts.peer.name);
    let own_steps = [Step::Try, Step::Announce, Step::Own];
    if let Some(step) = journal.first_due(own_steps.into_iter().chain(sight.reaches_peer.then_some(Step::Peers))) {
        return step;
    }
    let peer_has_it = f.peer_active().and_then(|active| active.witness).is_some_and(|it| it.chain == sight.chain);
    if !sight.reaches_peer && !peer_has_it {
        let stop = Next::stop(format!("only this node's part is done, and {peer} has yet to do its own"), sight.there);
        let wait = Wait::new(50, format!("waiting for {peer} to show the witness"));
        return if sight.is_known { journal.wait_up_to(SHOWS, wait, stop) } else { stop };
    }
    if let Some(step) = journal.first_due([Step::Pacemaker]) {
        return step;
    }
    if WitnessState::of(f) == WitnessState::Armed && peer_has_it {
        let key = format!(" If you have changed the key, run this on {peer} too, which has a copy of its own.");
        return Next::done(format!("The witness is armed.{}", if sight.reaches_peer { "" } else { &key }));
    }
    let why = witness_fault(f).map(|why| format!(": {why}")).unwrap_or_default();
    let stop =
        Next::stop(format!("the witness is set, and has not been armed{why}"), Advice::see("podman-etcd witness"));
    journal.wait_up_to(ARMS, Wait::new(80, "waiting for both nodes to arm the witness"), stop)
}

/// A node that is bound could not go on without the witness, and only its peer can release it.
pub fn check_remove(pair: &Pair) -> Result<(), Refusal> {
    match is_bound(&pair.facts) && pair.facts.peer.report.known().is_none() {
        true => refuse("this node may need the witness to go on, and its peer is not heard", Advice::status()),
        false => Ok(()),
    }
}

/// Pacemaker's part comes first, as it lets a node start without quorum. A peer that ssh does not reach follows the CIB.
pub fn next_to_remove(journal: &Journal<(), Step>, pair: &Pair, reaches_peer: bool) -> Next<Step> {
    let (f, steps) = (&pair.facts, [Step::Pacemaker, Step::Announce, Step::Own]);
    if let Some(step) = journal.first_due(steps.into_iter().chain(reaches_peer.then_some(Step::Peers))) {
        return step;
    }
    let is_in_use = f.peer_active().and_then(|it| it.witness).is_some_and(|it| it.reaches || it.has_promised());
    if pair.has_two_voters() && (is_in_use || is_bound(f) || relies(&f.here)) {
        return Next::wait(80, "waiting for the nodes to release each other");
    }
    let later = (!reaches_peer && !pair.has_two_voters()).then_some(" The other node drops it once it votes again.");
    Next::done(format!("The witness is removed. Its files stay in the store.{}", later.unwrap_or_default()))
}

/// What becomes of an order at the witness, as a line of its plan.
pub(super) fn of_order(pair: &Pair) -> Option<(&'static str, String)> {
    let (f, peer) = (&pair.facts, &pair.facts.peer.name);
    if f.here.witness_chain().is_none() {
        f.attributes.known()?.here(Attribute::Witness)?;
        let what = format!("this node lacks the pair's witness, so {peer} could boot alone and make a second cluster");
        return Some(("Risk", what));
    }
    Some(match &f.chain {
        Chain::Ends(end) if !end.rewritten => ("Witness", format!("records the order, so {peer} does not boot alone")),
        _ => (
            "Risk",
            format!(
                "the witness cannot be used, so the order is recorded only once it can. Until then {peer} could boot \
                 alone and make a second cluster. If the witness then has a record that this node has not seen, etcd \
                 stops here until you choose again or the nodes meet"
            ),
        ),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::testing::*;
    use crate::ops::refusal;
    use crate::state::notes::Notes;

    #[test]
    fn refuses_beside_a_peer_that_could_not_keep_a_promise() {
        let mut pair = healthy();
        assert!(refusal(check_set(&pair)).contains("older release"));
        peer(&mut pair).notes = Some(Notes { knows_witness: true, ..Notes::default() });
        assert_eq!(check_set(&pair), Ok(()));
        assert!(refusal(check_set(&alone_after_blackout())).contains("must vote"));
    }

    #[test]
    fn pacemaker_is_changed_only_once_both_nodes_have_the_witness() {
        let (pair, mut journal) = (healthy(), Journal::new(ChainId(1)));
        journal.done = vec![Step::Try, Step::Announce, Step::Own];
        let there = Advice::run("podman-etcd witness set").on("b");
        let sight = |reaches_peer| Sight {
            pair: &pair,
            chain: ChainId(1),
            is_known: false,
            reaches_peer,
            there: there.clone(),
        };
        assert!(matches!(next_to_set(&journal, sight(false)), Next::Stop(it) if it.next.as_ref() == Some(&there)));
        assert_eq!(next_to_set(&journal, sight(true)), Next::Do(Step::Peers));
        journal.done.push(Step::Peers);
        assert_eq!(next_to_set(&journal, sight(true)), Next::Do(Step::Pacemaker));
    }
}
