//! A running voter that has lost its peer.

use super::given::*;

const SEED: Step = Step::RecordSeed(Ground::Survivor);

#[test]
fn a_survivor_halts_etcd_once_the_peer_is_fenced() {
    without_quorum().peer_is(Presence::Offline).leads_to(Rule::Survivor, Step::Halt);
}

#[test]
fn a_survivor_records_its_seed_only_after_the_halt() {
    without_quorum().peer_is(Presence::Offline).halted().leads_to(Rule::Survivor, SEED);
}

#[test]
fn a_halted_survivor_resumes_if_the_second_look_shows_the_peer_back() {
    without_quorum().halted().leads_to(Rule::Restart, Step::Restart);
}

#[test]
fn nobody_seeds_while_fencing_is_pending() {
    without_quorum().peer_is(Presence::Doubtful).waits(Rule::AwaitFencing, Until::Repair);
}

#[test]
fn nobody_seeds_while_fencing_is_off() {
    let cluster = Fact::Known(Cluster { fencing: false, managed: true, peer: Presence::Offline, stops_here: false });
    without_quorum().peer_is(Presence::Offline).with(|f| f.cluster = cluster).waits(Rule::FencingOff, Until::Operator);
}

#[test]
fn a_voter_without_a_permit_for_this_log_does_not_seed() {
    for permit in [None, Some(identity(MemberId(0x1a)))] {
        let facts = without_quorum().peer_is(Presence::Offline).with(|f| f.here.permit = permit);
        facts.waits(Rule::PeerUnheard, Until::Repair);
    }
}

#[test]
fn a_learner_never_seeds() {
    let facts = pair().peer_is(Presence::Offline).with(|f| f.here.etcd = learns(A, INDEX));
    facts.with(|f| f.here.permit = None).waits(Rule::Learner, Until::Later);
}

#[test]
fn a_proven_voter_that_takes_itself_for_a_learner_is_halted_and_then_judged_by_its_log() {
    let facts = pair().peer_is(Presence::Offline).with(|f| f.here.etcd = learns(A, INDEX));
    facts.clone().leads_to(Rule::Survivor, Step::Halt);
    let on = |log| facts.clone().halted().with(|f| f.here.data = Data::Log(log));
    on(paired(A)).leads_to(Rule::Survivor, Step::RecordSeed(Ground::Survivor));
    on(log(A, &[B])).leads_to(Rule::Restart, Step::Restart);
}

#[test]
fn one_of_three_voters_does_not_seed() {
    let three = [voter(A), voter(B), voter(MemberId(0xc))];
    let etcd = Etcd::Answers(Status { leader: None, serving: false, ..status(A, &three) });
    without_quorum().peer_is(Presence::Offline).with(|f| f.here.etcd = etcd).waits(Rule::NoQuorum, Until::Soon);
}

#[test]
fn a_log_that_holds_its_own_removal_does_not_seed() {
    let data = Data::Log(Log { removed: true, ..paired(A) });
    let facts = without_quorum().peer_is(Presence::Offline).halted().with(|f| f.here.data = data);
    facts.leads_to(Rule::Evicted, Step::StandDown);
}

#[test]
fn a_failed_query_is_no_ground_for_a_seed() {
    let stopped = || without_quorum().peer_offers(offer(Data::Log(paired(B))));
    stopped().with(|f| f.cluster = failed()).waits(Rule::NoQuorum, Until::Soon);
    stopped().with(|f| f.attributes = failed()).waits(Rule::NoQuorum, Until::Soon);
    stopped().with(|f| f.peer.report = failed()).waits(Rule::NoQuorum, Until::Soon);
}

#[test]
fn a_peer_that_stopped_without_leaving_is_outlived() {
    without_quorum().peer_offers(offer(Data::Log(paired(B)))).leads_to(Rule::Survivor, Step::Halt);
}

#[test]
fn a_seed_beside_an_online_peer_is_announced_before_it_is_recorded() {
    let facts = without_quorum().peer_offers(offer(Data::Log(paired(B)))).halted();
    assert!(matches!(decide(&facts).step, Step::Publish(Report::Active(Active { alone: true, .. }))));
    facts.leads_to(Rule::Survivor, SEED);
}

#[test]
fn a_reprobe_that_shows_a_running_peer_as_stopped_is_no_ground() {
    without_quorum().peer_is(Presence::Stopped).waits(Rule::NoQuorum, Until::Soon);
}

#[test]
fn the_notification_of_a_stop_is_ground_without_an_offer() {
    let facts = without_quorum().peer_is(Presence::Stopped).with(|f| f.occasion = Occasion::PeerStopped);
    facts.leads_to(Rule::Survivor, Step::Halt);
}

#[test]
fn a_starting_peer_is_waited_for_unless_it_cannot_resume() {
    let starting = |offer| without_quorum().peer_offers(Offer { starting: true, ..offer });
    starting(offer(Data::Log(paired(B)))).waits(Rule::NoQuorum, Until::Soon);
    starting(Offer { fit: false, ..offer(Data::Log(paired(B))) }).leads_to(Rule::Survivor, Step::Halt);
    for data in [Data::Empty, damaged(), Data::Log(left(B))] {
        starting(offer(data)).leads_to(Rule::Survivor, Step::Halt);
    }
}

#[test]
fn a_peer_that_was_the_only_voter_voids_the_permit() {
    without_quorum().peer_offers(offer(Data::Log(alone(B)))).leads_to(Rule::StandDown, Step::StandDown);
}

#[test]
fn a_planned_restart_is_waited_for_but_not_for_ever() {
    let facts =
        without_quorum().peer_offers(offer(Data::Log(paired(B)))).set_on_peer(Attribute::RestartNoLeave, "true");
    facts.clone().waits(Rule::PlannedRestart, Until::Planned);
    facts.with(|f| f.peer.restarting_for = LONG).leads_to(Rule::Survivor, Step::Halt);
}

#[test]
fn a_peer_that_is_fenced_in_a_planned_restart_is_not_waited_for() {
    let facts = without_quorum().peer_is(Presence::Offline).set_on_peer(Attribute::RestartNoLeave, "true");
    facts.leads_to(Rule::Survivor, Step::Halt);
}

#[test]
fn nothing_is_done_to_an_unmanaged_resource() {
    let cluster = Fact::Known(Cluster { fencing: true, managed: false, peer: Presence::Offline, stops_here: false });
    without_quorum().with(|f| f.cluster = cluster).waits(Rule::Unmanaged, Until::Planned);
}

#[test]
fn a_recorded_seed_is_finished_whatever_the_peer_does() {
    let record = Record { alone: true, seed: Some(Seed::Forcing), ..complete(A) };
    without_quorum().halted().recorded(record).leads_to(Rule::Seeding, Step::Force);
    sole_voter(&[]).recorded(record).leads_to(Rule::Seeding, Step::FinishSeed);
    start_on(Data::Log(paired(A))).recorded(record).leads_to(Rule::Seeding, Step::Force);
}

#[test]
fn the_revision_is_bumped_only_after_the_replay() {
    let record = Record { alone: true, seed: Some(Seed::Replaying), ..complete(A) };
    sole_voter(&[]).recorded(record).with(|f| f.here.etcd = Etcd::Waiting).waits(Rule::Seeding, Until::Soon);
    sole_voter(&[])
        .recorded(record)
        .leads_to(Rule::Seeding, Step::EndReplay(Record { seed: Some(Seed::Bumping), ..record }));
}

#[test]
fn a_report_left_from_before_the_promotion_announces_no_seed() {
    let left_over = Report::Active(admitting());
    let facts = without_quorum().peer_offers(offer(Data::Empty)).halted().with(|f| f.here.published = Some(left_over));
    assert_eq!(decide(&facts).step, Step::Publish(Report::Active(Active { alone: true, ..Active::default() })));
}

#[test]
fn the_peer_is_not_admitted_while_a_seed_is_unfinished() {
    let record = Record { alone: true, seed: Some(Seed::Forcing), ..complete(A) };
    let inviting = without_quorum().with(|f| f.here.published = Some(Report::Active(admitting())));
    let facts = inviting.peer_is(Presence::Offline).halted().recorded(record).announced();
    assert!(!facts.here.published_active().unwrap().admits);
}

#[test]
fn a_proven_voter_seeds_though_its_stored_commit_lacks_the_promotion() {
    let lagging = || Data::Log(Log { latest: paired(A).latest, ..log(A, &[B]) });
    let survivor = |data| without_quorum().peer_is(Presence::Offline).halted().with(|f| f.here.data = data);
    survivor(lagging().with_proof(Some(identity(A)), None)).leads_to(Rule::Survivor, SEED);
    survivor(lagging().with_proof(None, Some(&complete(A)))).leads_to(Rule::Survivor, SEED);
    survivor(lagging().with_proof(None, Some(&complete(B)))).leads_to(Rule::Restart, Step::Restart);
}

#[test]
fn a_node_whose_own_stop_is_queued_waits_for_it_but_not_for_ever() {
    let mut facts = without_quorum().peer_offers(offer(Data::Log(paired(B))));
    facts.cluster = Fact::Known(Cluster { fencing: true, managed: true, peer: Presence::Stopped, stops_here: true });
    facts.clone().waits(Rule::StopQueued, Until::Planned);
    facts.with(|f| f.here.quorumless_for = LONG).leads_to(Rule::Survivor, Step::Halt);
}
