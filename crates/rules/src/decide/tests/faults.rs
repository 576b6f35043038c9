//! An etcd that dies, hangs or is cut off while both nodes stay up.

use super::given::*;
use crate::state::etcd::Distrust;

fn cut_off(peer_shows: Option<Proof>) -> Facts {
    without_quorum()
        .peer_says(Active { stranded: peer_shows, ..Active::default() })
        .with(|f| f.here.quorumless_for = LONG)
}

fn leaderless_learner() -> Etcd {
    Etcd::Answers(Status { learner: true, leader: None, serving: false, ..status(A, &[]) })
}

#[test]
fn a_dead_or_hung_etcd_is_restarted_in_place() {
    pair().with(|f| f.here.etcd = Etcd::Down).leads_to(Rule::Restart, Step::Restart);
    pair().with(|f| (f.here.etcd, f.here.hung) = (Etcd::Silent, true)).leads_to(Rule::Restart, Step::Restart);
}

#[test]
fn a_slow_etcd_is_left_alone() {
    pair().with(|f| f.here.etcd = Etcd::Silent).waits(Rule::NoQuorum, Until::Soon);
}

#[test]
fn a_node_gives_way_if_etcd_keeps_crashing_or_its_data_is_damaged() {
    let dead = || pair().with(|f| f.here.etcd = Etcd::Down);
    dead().with(|f| f.here.unfit = true).leads_to(Rule::Unfit, Step::Yield);
    dead().with(|f| f.here.data = damaged()).leads_to(Rule::Unfit, Step::Yield);
}

#[test]
fn the_log_of_an_unfit_node_leaves_the_way_out_to_status() {
    let facts = pair().peer_is(Presence::Offline).with(|f| (f.here.etcd, f.here.unfit) = (Etcd::Down, true));
    let decision = crate::decide::decide(&facts);
    assert_eq!(decision.rule, Rule::Unfit);
    assert!(decision.to_string().ends_with("; see: podman-etcd status"), "{decision}");
    assert!(decision.advice().is_some_and(|it| it.hint.is_some() && !it.only_shows));
}

#[test]
fn an_unreadable_record_forbids_a_restart_beside_the_peer() {
    pair().with(|f| (f.here.etcd, f.here.record) = (Etcd::Down, failed())).leads_to(Rule::Unfit, Step::Yield);
}

#[test]
fn the_permit_is_kept_while_no_peer_could_take_over() {
    let facts = pair().peer_is(Presence::Offline).with(|f| (f.here.etcd, f.here.unfit) = (Etcd::Down, true));
    facts.waits(Rule::Unfit, Until::Repair);
}

#[test]
fn an_etcd_that_fell_over_must_run_again_before_it_may_seed() {
    pair().peer_is(Presence::Offline).with(|f| f.here.etcd = Etcd::Down).leads_to(Rule::Restart, Step::Restart);
}

#[test]
fn an_unknown_process_is_not_taken_for_a_dead_one() {
    pair().with(|f| f.here.etcd = Etcd::Unknown("podman hangs".into())).leads_to(Rule::HostNotReady, Step::Fail);
}

#[test]
fn a_member_that_the_peer_no_longer_lists_stands_down() {
    without_quorum().peer_serves(&[]).leads_to(Rule::Evicted, Step::StandDown);
}

#[test]
fn on_a_cut_link_only_the_second_by_name_gives_way() {
    cut_off(Some(Proof::Permit)).waits(Rule::NoQuorum, Until::Soon);
    cut_off(Some(Proof::Permit)).with(|f| f.here.name = "c".into()).leads_to(Rule::LinkDown, Step::Yield);
}

#[test]
fn an_initial_corruption_check_is_not_taken_for_a_cut_link() {
    let facts = cut_off(Some(Proof::Permit)).with(|f| (f.here.name, f.here.may_be_checking) = ("c".into(), true));
    facts.waits(Rule::NoQuorum, Until::Soon);
}

#[test]
fn on_a_cut_link_the_weaker_proof_gives_way_whatever_its_name() {
    cut_off(Some(Proof::Permit)).with(|f| f.here.permit = None).leads_to(Rule::LinkDown, Step::Yield);
    cut_off(Some(Proof::Complete)).with(|f| f.here.name = "c".into()).waits(Rule::NoQuorum, Until::Soon);
}

#[test]
fn nobody_gives_way_before_the_peer_says_that_it_is_cut_off_too() {
    cut_off(None).with(|f| f.here.name = "c".into()).waits(Rule::NoQuorum, Until::Soon);
}

#[test]
fn a_learner_that_is_cut_off_from_its_promotion_gives_way() {
    let facts = cut_off(Some(Proof::Permit)).with(|f| (f.here.etcd, f.here.permit) = (leaderless_learner(), None));
    facts.leads_to(Rule::LinkDown, Step::Yield);
}

#[test]
fn a_learner_keeps_running_while_the_only_voter_is_stopped() {
    let facts = without_quorum().peer_offers(offer(Data::Log(alone(B)))).with(|f| {
        (f.here.etcd, f.here.data, f.here.permit) = (Etcd::Waiting, Data::Log(log(A, &[B])), None);
    });
    facts.waits(Rule::NoQuorum, Until::Soon);
}

#[test]
fn a_refused_certificate_is_not_taken_for_a_cut_link() {
    let facts = cut_off(Some(Proof::Permit))
        .with(|f| (f.here.name, f.peer.etcd) = ("c".into(), Etcd::bad_certificate("peer.crt has expired")));
    assert!(facts.waits(Rule::Certificates, Until::Repair).contains("peer.crt"));
}

#[test]
fn a_voter_without_a_permit_decides_afresh_when_the_peer_will_not_resume() {
    let facts = without_quorum().peer_offers(offer(Data::Empty)).with(|f| f.here.permit = None);
    facts.leads_to(Rule::StandDown, Step::StandDown);
}

#[test]
fn an_order_to_rejoin_does_not_cost_a_survivor_its_permit() {
    without_quorum().peer_is(Presence::Offline).with(|f| f.here.renounced = true).leads_to(Rule::Survivor, Step::Halt);
}

#[test]
fn a_denied_user_is_told_from_a_refused_certificate() {
    let beside = |etcd| cut_off(Some(Proof::Permit)).with(|f| (f.here.name, f.peer.etcd) = ("c".into(), etcd));
    assert!(decide(&beside(Etcd::Untrusted(Distrust::User)).announced()).waits_for_role);
    assert!(!decide(&beside(Etcd::bad_certificate("expired")).announced()).waits_for_role);
}
