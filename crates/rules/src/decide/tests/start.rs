//! A start while no peer serves.

use super::given::*;

const SEED: Step = Step::RecordSeed(Ground::Agreed);

#[test]
fn a_start_waits_for_the_static_pod_and_says_so() {
    let facts =
        start_complete().with(|f| f.here.start_problem = Some(StartProblem::Handover(problem("the static pod runs"))));
    assert!(facts.waits(Rule::Handover, Until::Planned).contains("static pod"));
    start_on(Data::InUse).waits(Rule::Handover, Until::Planned);
}

#[test]
fn a_bad_certificate_stops_even_the_only_voter_from_launching() {
    let facts = start_on(Data::Log(alone(A)))
        .with(|f| f.here.start_problem = Some(StartProblem::Certificate(problem("expired"))));
    facts.waits(Rule::Certificates, Until::Operator);
}

#[test]
fn no_empty_cluster_is_ever_made() {
    start_on(Data::Empty).waits(Rule::NoData, Until::Planned);
    start_on(Data::Empty).peer_offers(offer(Data::Empty)).waits(Rule::NoData, Until::Operator);
    start_on(Data::Empty).with(|f| f.here.single = true).waits(Rule::NoData, Until::Operator);
}

#[test]
fn unreadable_data_is_not_taken_for_none() {
    start_on(Data::Unknown("I/O error".into())).peer_serves(&[unstarted(A)]).waits(Rule::HostNotReady, Until::Repair);
}

#[test]
fn a_start_waits_while_pacemaker_cannot_be_asked() {
    start_on(Data::Log(alone(A))).with(|f| f.peer.report = failed()).waits(Rule::ClusterUnknown, Until::Repair);
}

#[test]
fn the_only_voter_starts_without_its_peer() {
    start_on(Data::Log(alone(A))).leads_to(Rule::SoleVoter, Step::Launch);
}

#[test]
fn a_stale_standalone_node_does_not_hold_the_only_voter_back() {
    let facts = start_on(Data::Log(alone(A))).peer_runs_shell_agent().set(Attribute::StandaloneNode, "b");
    facts.leads_to(Rule::SoleVoter, Step::Launch);
}

#[test]
fn one_of_two_voters_that_returns_alone_waits_whatever_its_revision() {
    let facts = start_complete().with(|f| f.here.revision = Some(u64::MAX)).set(Attribute::StandaloneNode, "a");
    facts.waits(Rule::PeerUnheard, Until::Repair);
}

#[test]
fn a_promotion_beyond_the_stored_commit_counts_against_going_on_alone() {
    start_on(Data::Log(Log { latest: paired(A).latest, ..alone(A) })).waits(Rule::PeerUnheard, Until::Repair);
}

#[test]
fn two_voters_that_start_together_resume() {
    start_complete()
        .peer_offers(Offer { starting: true, ..offer(Data::Log(paired(B))) })
        .leads_to(Rule::Resume, Step::Launch);
}

#[test]
fn the_offer_is_withdrawn_before_any_launch() {
    let facts = start_on(Data::Log(alone(A))).with(|f| f.here.published = Some(f.here.offer(true)));
    assert_eq!(
        decide(&facts).step,
        Step::Publish(Report::Active(Active { alone: true, unproven: true, ..Active::default() }))
    );
}

#[test]
fn a_seed_is_given_up_if_the_second_look_shows_the_peer_active() {
    let decided = start_complete().peer_offers(offer(Data::Log(paired(B)))).halted().announced();
    decided.clone().leads_to(Rule::Agreed, SEED);
    decided.peer_says(Active { alone: true, ..Active::default() }).waits(Rule::PeerAlone, Until::Soon);
}

#[test]
fn the_configuration_is_moved_away_before_an_agreed_seed() {
    start_complete().peer_offers(offer(Data::Empty)).leads_to(Rule::Agreed, Step::Halt);
}

#[test]
fn a_complete_log_seeds_beside_a_peer_that_will_not_run() {
    let unfit = Offer { fit: false, starting: true, ..offer(Data::Log(paired(B))) };
    for offer in [offer(Data::Empty), offer(damaged()), offer(Data::Log(left(B))), unfit] {
        start_complete().peer_offers(offer).halted().leads_to(Rule::Agreed, SEED);
    }
}

#[test]
fn a_log_that_is_not_known_to_be_complete_does_not_seed() {
    start_on(Data::Log(paired(A))).peer_offers(offer(Data::Empty)).waits(Rule::Unproven, Until::Operator);
    let ahead = Log { last_index: INDEX + 1, ..paired(B) };
    start_on(Data::Log(paired(A))).peer_offers(offer(Data::Log(ahead))).waits(Rule::Unproven, Until::Planned);
}

#[test]
fn a_record_about_another_member_proves_nothing() {
    let facts = start_on(Data::Log(paired(A))).recorded(complete(MemberId(0x1a)));
    facts.peer_offers(offer(Data::Empty)).waits(Rule::Unproven, Until::Operator);
}

#[test]
fn a_log_as_long_as_its_partners_is_complete() {
    start_on(Data::Log(paired(A))).peer_offers(offer(Data::Log(paired(B)))).halted().leads_to(Rule::Agreed, SEED);
}

#[test]
fn a_node_follows_the_peer_that_was_the_only_voter() {
    for data in [paired(A), left(A), log(A, &[B])] {
        start_on(Data::Log(data)).peer_offers(offer(Data::Log(alone(B)))).waits(Rule::PeerAlone, Until::Planned);
    }
}

#[test]
fn the_damaged_log_of_an_only_voter_is_not_replaced_by_an_older_one() {
    let holding = Holding::new(damaged(), Some(&Record { alone: true, ..complete(B) }));
    start_complete().peer_offers(Offer { holding, ..offer(damaged()) }).waits(Rule::Unproven, Until::Operator);
}

#[test]
fn a_learner_or_a_removed_member_never_starts_alone() {
    for data in [left(A), log(A, &[B])] {
        start_on(Data::Log(data)).peer_offers(offer(Data::Empty)).waits(Rule::PeerAlone, Until::Planned);
    }
}

#[test]
fn a_learner_resumes_beside_a_peer_whose_removal_is_not_committed() {
    let leaving = Offer { starting: true, ..offer(Data::Log(Log { removed: true, ..paired(B) })) };
    start_on(Data::Log(log(A, &[B]))).peer_offers(leaving).leads_to(Rule::Resume, Step::Launch);
}

#[test]
fn two_histories_are_refused_and_both_are_shown() {
    let reason = start_on(Data::Log(alone(A)))
        .peer_offers(offer(Data::Log(Log { last_index: 77, ..alone(B) })))
        .waits(Rule::Diverged, Until::Operator);
    assert!(reason.contains("index 10000") && reason.contains("index 77"), "{reason}");
}

#[test]
fn data_from_different_clusters_is_refused() {
    let foreign = Log { identity: Identity { cluster: ClusterId(2), member: B }, ..paired(B) };
    start_complete().peer_offers(offer(Data::Log(foreign))).waits(Rule::Diverged, Until::Operator);
}

#[test]
fn a_map_of_one_node_shrinks_the_cluster_unless_the_other_went_on_alone() {
    let single = start_complete().halted().with(|f| f.here.single = true);
    single.clone().leads_to(Rule::Shrunk, Step::RecordSeed(Ground::Ordered));
    single.clone().recorded(Record { suspect: true, ..complete(A) }).waits(Rule::Corrupt, Until::Repair);
    single.set(Attribute::StandaloneNode, "b").waits(Rule::Unproven, Until::Operator);
}
