//! What the model leaves out about the witness: time, damaged files, and its setting and removal.

use super::given::*;
use crate::decide::{Write, all_is_well};
use crate::effects::{self, Effect};
use crate::state::witness::{Chain, ChainId, End, Entry, Link, Stance, Witness};

const CHAIN: ChainId = ChainId(7);

fn both() -> Link {
    Link { number: 4, nonce: 1, entry: Entry::of(identity(A), Some(B)) }
}

fn armed(member: MemberId, partner: MemberId) -> Stance {
    let (member, partner, seen) = (identity(member), Some(partner), both());
    Stance {
        chain: CHAIN,
        member,
        partner,
        asked: 1,
        granted: 1,
        relies: true,
        reaches: true,
        shared: true,
        seen,
        past: 4,
    }
}

impl Facts {
    fn witnessed(self, change: impl FnOnce(&mut Witness)) -> Facts {
        let mut witness = Witness { chain: Some(CHAIN), stance: armed(A, B), ..Witness::default() };
        change(&mut witness);
        self.with(|f| f.here.witness = Some(witness))
    }

    fn reading(self, link: Link, index: u64) -> Facts {
        self.with(|f| f.chain = Chain::Ends(End { link, index, ..End::default() }))
    }
}

fn beside_armed_peer() -> Facts {
    pair().peer_says(Active { witness: Some(armed(B, A)), ..Active::default() })
}

fn beside_lost_peer() -> Facts {
    without_quorum().peer_is(Presence::Doubtful)
}

#[test]
fn a_monitor_between_two_sweeps_asks_nobody() {
    assert!(all_is_well(&beside_armed_peer().witnessed(|_| {}).announced().here));
    beside_armed_peer().witnessed(|it| it.is_due = true).leads_to(Rule::Witness, Step::Consult);
}

#[test]
fn lost_etcd_quorum_alone_is_no_reason_to_contend() {
    without_quorum().witnessed(|_| {}).reading(both(), 0).waits(Rule::NoQuorum, Until::Soon);
    beside_lost_peer().witnessed(|_| {}).reading(both(), 0).leads_to(Rule::WitnessWon, Step::Halt);
}

#[test]
fn a_seed_after_a_fencing_begins_with_its_record() {
    let f = without_quorum().peer_is(Presence::Offline).halted().witnessed(|_| {}).reading(both(), 0).announced();
    let record = Write::Record { number: 5, entry: Entry::Alone(identity(A)), index: INDEX };
    assert_eq!(effects::of(&decide(&f).step, &f)[0], Effect::Contend(record));
}

#[test]
fn the_node_that_fencing_does_not_favour_gives_its_peer_a_head_start() {
    let deferring = beside_lost_peer().witnessed(|it| it.defers = true).reading(both(), 0);
    deferring.clone().waits(Rule::AwaitWitness, Until::Soon);
    deferring.with(|f| f.peer.lost_for = LONG).leads_to(Rule::WitnessWon, Step::Halt);
}

#[test]
fn a_node_that_boots_alone_gives_its_peer_time_and_must_have_the_stored_index() {
    let booted = start_complete().peer_is(Presence::Doubtful).witnessed(|_| {});
    booted.clone().reading(both(), INDEX).waits(Rule::AwaitWitness, Until::Soon);
    let booted = booted.with(|f| f.peer.lost_for = LONG).halted();
    booted.clone().reading(both(), INDEX).leads_to(Rule::WitnessWon, Step::RecordSeed(Ground::Witness));
    let behind = Record { dispute: Some(Dispute::Behind), ..complete(A) };
    booted.reading(both(), INDEX + 1).leads_to(Rule::OlderCopy, Step::Dispute(behind));
}

#[test]
fn a_damaged_stance_or_a_removed_setting_keeps_the_promise() {
    let fenced = || without_quorum().peer_is(Presence::Offline);
    let damaged = |it: &mut Witness| (it.stance, it.is_damaged) = (Stance::default(), true);
    fenced().witnessed(damaged).waits(Rule::AwaitWitness, Until::Repair);
    fenced().witnessed(|it| (it.chain, it.stance.reaches) = (None, false)).waits(Rule::AwaitWitness, Until::Repair);
}

#[test]
fn a_node_whose_witness_is_removed_releases_its_peer_and_stays_bound() {
    let released = Stance { asked: 2, relies: false, reaches: false, ..armed(A, B) };
    beside_armed_peer().witnessed(|it| it.chain = None).leads_to(Rule::Witness, Step::Witness(released, None));
}

#[test]
fn an_only_voter_that_lacks_the_pairs_witness_does_not_start_without_quorum() {
    let booted = start_on(Data::Log(alone(A))).peer_is(Presence::Doubtful).with(|f| f.peer.unheard_for = LONG);
    booted.clone().leads_to(Rule::SoleVoter, Step::Launch);
    booted.set(Attribute::Witness, "1 7 s3://bucket").waits(Rule::PeerUnheard, Until::Repair);
}
