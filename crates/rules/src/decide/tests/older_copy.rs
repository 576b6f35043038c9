//! A data directory that has gone back in time, in each role that its image can have been taken in.

use super::given::*;
use crate::effects::{self, Effect};

fn later(log: Log) -> Log {
    Log { commit: 2 * INDEX, last_index: 2 * INDEX, ..log }
}

fn proven(log: Log, record: Record) -> Offer {
    Offer { holding: Holding::new(Data::Log(log), Some(&record)), starting: false, fit: true, witness: None }
}

/// Asserts that the finding is written down first, and returns the facts after that.
#[track_caller]
fn noted(facts: Facts, dispute: Dispute) -> Facts {
    let Step::Dispute(record) = decide(&facts.clone().announced()).step else {
        panic!("{}", decide(&facts.announced()))
    };
    assert_eq!(record.dispute, Some(dispute));
    facts.recorded(record)
}

fn ordered(member: MemberId, order: u32) -> Record {
    Record { alone: true, outranks: true, orders: Orders::default().with(order), ..complete(member) }
}

#[test]
fn a_voter_that_is_behind_its_peers_commit_neither_seeds_nor_resumes() {
    for starting in [false, true] {
        let facts = start_complete().peer_offers(Offer { starting, ..proven(later(paired(B)), complete(B)) });
        let facts = noted(facts, Dispute::Behind);
        assert!(!facts.here.offer(true).offer().unwrap().fit);
        facts.waits(Rule::OlderCopy, Until::Planned);
    }
}

#[test]
fn an_older_copy_does_not_seed_beside_a_peer_that_left_later() {
    let facts = noted(start_complete().peer_offers(offer(Data::Log(later(left(B))))), Dispute::Behind);
    assert_eq!(decide(&facts.announced()).advice().unwrap().line(), "podman-etcd seed # on b");
}

#[test]
fn the_complete_side_goes_on_beside_an_older_voter() {
    let facts = start_on(Data::Log(later(paired(A)))).recorded(complete(A)).halted();
    let facts = facts.peer_offers(Offer { starting: true, ..proven(paired(B), complete(B)) });
    facts.clone().leads_to(Rule::Agreed, Step::RecordSeed(Ground::Agreed));
    facts.set(Attribute::StandaloneNode, "b").waits(Rule::OlderCopy, Until::Operator);
}

#[test]
fn a_new_voter_that_is_still_catching_up_is_no_older_copy() {
    let facts = start_on(Data::Log(later(paired(A)))).recorded(complete(A));
    facts.peer_offers(Offer { starting: true, ..offer(Data::Log(paired(B))) }).leads_to(Rule::Resume, Step::Launch);
}

#[test]
fn an_older_only_voter_refuses_also_once_its_peer_has_gone() {
    let facts = start_on(Data::Log(alone(A))).peer_offers(proven(later(paired(B)), complete(B)));
    let facts = noted(facts, Dispute::Behind);
    facts.clone().peer_offers(offer(Data::Empty)).waits(Rule::OlderCopy, Until::Operator);
    facts.peer_is(Presence::Offline).waits(Rule::OlderCopy, Until::Operator);
}

#[test]
fn nobody_follows_an_older_only_voter() {
    let facts = start_on(Data::Log(later(paired(A)))).recorded(complete(A)).peer_offers(offer(Data::Log(alone(B))));
    let reason = noted(facts, Dispute::Ahead).waits(Rule::OlderCopy, Until::Operator);
    assert!(reason.contains("index 10000") && reason.contains("index 20000"), "{reason}");
}

#[test]
fn newer_data_is_kept_beside_an_older_copy_that_serves_however_far_that_gets() {
    let facts = start_on(Data::Log(later(paired(A)))).recorded(complete(A)).peer_serves(&[]);
    let overtaken = Etcd::Answers(Status { index: 3 * INDEX, ..status(B, &[voter(B)]) });
    noted(facts, Dispute::Ahead).with(|f| f.peer.etcd = overtaken).waits(Rule::Diverged, Until::Operator);
}

#[test]
fn the_only_voter_hears_an_online_peer_first_but_not_for_ever() {
    let facts = start_on(Data::Log(alone(A))).peer_says(Active::default());
    facts.clone().waits(Rule::SoleVoter, Until::Soon);
    facts.with(|f| f.peer.unheard_for = LONG).leads_to(Rule::SoleVoter, Step::Launch);
}

#[test]
fn a_learner_that_cannot_answer_stands_down_to_be_heard_and_then_waits() {
    let (data, starting) = (Data::Log(log(A, &[B])), Offer { starting: true, ..offer(Data::Log(alone(B))) });
    let learner = without_quorum().with(|f| {
        (f.here.etcd, f.here.data, f.here.permit, f.here.record) = (Etcd::Waiting, data.clone(), None, Fact::Absent);
    });
    learner.clone().peer_offers(starting.clone()).leads_to(Rule::StandDown, Step::StandDown);
    learner.peer_offers(Offer { starting: false, ..starting.clone() }).waits(Rule::NoQuorum, Until::Soon);
    start_on(data).peer_offers(starting).waits(Rule::PeerAlone, Until::Planned);
}

#[test]
fn a_running_learner_disproves_its_voters_older_copy() {
    let ahead = Etcd::Answers(Status { learner: true, serving: false, index: 2 * INDEX, ..status(B, &[]) });
    let facts = start_on(Data::Log(alone(A))).peer_says(Active::default());
    facts.clone().with(|f| f.peer.etcd = learns(B, INDEX)).leads_to(Rule::SoleVoter, Step::Launch);
    noted(facts.with(|f| f.peer.etcd = ahead), Dispute::Behind).waits(Rule::OlderCopy, Until::Operator);
}

#[test]
fn an_order_in_an_image_is_spent_if_the_peer_descends_from_it() {
    let beside = |order| {
        let theirs = Record { orders: Orders::default().with(order), ..complete(B) };
        start_on(Data::Log(alone(A))).recorded(ordered(A, 5)).peer_offers(proven(later(paired(B)), theirs))
    };
    beside(4).leads_to(Rule::SoleVoter, Step::Launch);
    noted(beside(5), Dispute::Behind).waits(Rule::OlderCopy, Until::Operator);
}

#[test]
fn a_peer_that_was_promoted_and_never_proven_shows_an_order_to_be_spent() {
    let orders = Orders::default().with(5);
    let joining = start_on(Data::Empty).peer_serves(&[unstarted(A)]).peer_says(Active { orders, ..admitting() });
    let effects = effects::of(&Step::Launch, &joining);
    let mut before_the_run = effects.iter().take_while(|effect| **effect != Effect::RunEtcd);
    let saved = Record { orders, ..Record::of(identity(A)) };
    assert!(before_the_run.any(|effect| *effect == Effect::SaveRecord(saved)), "{effects:?}");
    joining.recorded(saved).leads_to(Rule::Join, Step::Launch);

    let theirs = proven(later(paired(B)), Record { identity: identity(B), ..saved });
    let image = start_on(Data::Log(alone(A))).recorded(ordered(A, 5)).peer_offers(theirs);
    noted(image, Dispute::Behind).waits(Rule::OlderCopy, Until::Operator);
}

#[test]
fn a_learner_gives_way_to_another_cluster_of_the_same_order_and_a_voter_does_not() {
    let (orders, identity) = (Orders::default().with(5), Identity { cluster: ClusterId(7), member: MemberId(0xc) });
    let beside_order = |voters: &[MemberId]| {
        start_on(Data::Log(Log { identity, ..log(identity.member, voters) }))
            .recorded(Record { orders, ..Record::of(identity) })
            .peer_serves(&[unstarted(A)])
            .peer_says(Active { orders, outranks: true, ..admitting() })
    };
    beside_order(&[B]).leads_to(Rule::Join, Step::SetAside);
    beside_order(&[identity.member, B]).waits(Rule::Diverged, Until::Operator);
}

#[test]
fn a_new_order_wins_over_newer_data_and_says_what_it_gives_up() {
    let facts = start_complete().halted().set(Attribute::ForceNewCluster, "a");
    let facts = facts.peer_offers(proven(later(paired(B)), complete(B)));
    let reason = facts.leads_to(Rule::Ordered, Step::RecordSeed(Ground::Ordered));
    assert!(reason.contains("gives up") && reason.contains("index 20000"), "{reason}");
}
