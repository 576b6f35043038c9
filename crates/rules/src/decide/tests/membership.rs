//! An etcd that works: its proof, its peer's entry and the attributes.

use super::given::*;
use crate::decide::all_is_well;

#[test]
fn a_healthy_pair_rests_and_needs_no_look_beyond_its_node() {
    assert!(all_is_well(&pair().here));
    pair().leads_to(Rule::Healthy, Step::Rest);
}

#[test]
fn work_that_is_due_is_not_skipped_by_a_quick_monitor() {
    let unproven = pair().with(|f| f.here.permit = None);
    let unsettled = pair().with(|f| f.here.config = Config::Unsettled);
    for facts in
        [unproven, unsettled, without_quorum(), sole_voter(&[]).announced(), sole_voter(&[learner(B)]).announced()]
    {
        assert!(!all_is_well(&facts.here), "{}", decide(&facts));
    }
}

#[test]
fn the_only_voter_takes_its_permit_at_once() {
    let facts = sole_voter(&[]).with(|f| f.here.permit = None);
    facts.leads_to(Rule::Permit, Step::Prove(Record { alone: true, ..complete(A) }));
}

#[test]
fn a_new_voter_takes_its_permit_only_once_the_peer_counts_it() {
    let facts = pair().with(|f| (f.here.permit, f.here.record) = (None, Fact::Absent));
    facts.clone().peer_serves(&[learner(A)]).leads_to(Rule::Healthy, Step::Rest);
    facts.leads_to(Rule::Permit, Step::Prove(complete(A)));
}

#[test]
fn no_learner_is_added_while_the_configuration_would_force_again() {
    sole_voter(&[]).with(|f| f.here.config = Config::Unsettled).leads_to(Rule::Settle, Step::Settle);
}

#[test]
fn the_only_voter_adds_its_peer_as_a_learner() {
    sole_voter(&[]).leads_to(Rule::Admit, Step::AddLearner);
}

#[test]
fn a_map_of_one_node_adds_nobody() {
    sole_voter(&[]).with(|f| f.here.single = true).leads_to(Rule::Healthy, Step::Rest);
}

#[test]
fn a_peer_whose_machine_is_being_deleted_is_not_added_and_is_removed() {
    sole_voter(&[]).with(|f| f.peer.being_deleted = true).leads_to(Rule::Healthy, Step::Rest);
    sole_voter(&[unstarted(B)]).with(|f| f.peer.being_deleted = true).leads_to(Rule::MachineDeleted, Step::Remove(B));
}

#[test]
fn a_learner_is_promoted_only_when_it_has_caught_up() {
    sole_voter(&[learner(B)]).with(|f| f.peer.etcd = learns(B, INDEX / 2)).waits(Rule::Learner, Until::Later);
    sole_voter(&[learner(B)]).with(|f| f.peer.etcd = learns(B, INDEX)).leads_to(Rule::Promote, Step::Promote(B));
}

#[test]
fn a_spent_order_is_dropped_before_a_promotion() {
    let voter = sole_voter(&[learner(B)]).with(|f| (f.peer.etcd, f.here.rescue) = (learns(B, INDEX), true));
    voter.leads_to(Rule::OrderDropped, Step::DropOrder);
}

#[test]
fn a_learner_that_is_gone_loses_its_entry() {
    sole_voter(&[learner(B)]).peer_is(Presence::Offline).leads_to(Rule::Admit, Step::Remove(B));
}

#[test]
fn a_promotable_clone_promotes_only_when_pacemaker_says_so() {
    let voter = sole_voter(&[learner(B)]).with(|f| (f.peer.etcd, f.here.promotable) = (learns(B, INDEX), true));
    voter.waits(Rule::Learner, Until::Later);
    let joiner =
        pair().peer_serves(&[learner(A)]).with(|f| (f.here.etcd, f.here.promotable) = (learns(A, INDEX), true));
    joiner.clone().waits(Rule::Learner, Until::Later);
    joiner.with(|f| f.occasion = Occasion::Promote).leads_to(Rule::Promote, Step::PromoteSelf(A));
}

#[test]
fn a_voter_that_is_not_the_peer_is_never_removed() {
    sole_voter(&[voter(MemberId(0xc))]).recorded(complete(A)).waits(Rule::Stranger, Until::Later);
}

#[test]
fn the_entry_of_a_replaced_node_is_removed_only_when_it_is_in_the_way() {
    let facts = sole_voter(&[unstarted(MemberId(0xc))]);
    facts.clone().waits(Rule::Stranger, Until::Later);
    facts.peer_is(Presence::Starting).leads_to(Rule::Stranger, Step::Remove(MemberId(0xc)));
}

#[test]
fn the_attributes_are_put_right() {
    let healed = pair().set(Attribute::StandaloneNode, "b").set(Attribute::LearnerNode, "a").announced();
    assert_eq!((healed.attribute(Attribute::StandaloneNode), healed.attribute(Attribute::LearnerNode)), (None, None));
    let alone = sole_voter(&[unstarted(B)]).announced();
    assert_eq!(
        (alone.attribute(Attribute::StandaloneNode), alone.attribute(Attribute::LearnerNode)),
        (Some("a"), Some("b"))
    );
}

#[test]
fn a_leftover_restart_flag_is_cleared_and_a_fresh_one_is_not() {
    let flagged = pair().set(Attribute::RestartNoLeave, "true").announced();
    assert_eq!(flagged.attribute(Attribute::RestartNoLeave), Some("true"));
    assert_eq!(flagged.with(|f| f.here.flag_idle_for = LONG).announced().attribute(Attribute::RestartNoLeave), None);
}

#[test]
fn the_only_voter_does_not_give_its_data_up() {
    sole_voter(&[]).with(|f| f.here.renounced = true).leads_to(Rule::Rejoin, Step::DropRenunciation);
    pair().with(|f| f.here.renounced = true).leads_to(Rule::Rejoin, Step::Leave);
}

#[test]
fn a_wrong_peer_url_is_mended_before_the_peer_is_admitted() {
    let facts = sole_voter(&[]).with(|f| f.here.etcd = serves(A, &[Member { misplaced: true, ..voter(A) }]));
    facts.leads_to(Rule::PeerUrl, Step::Readdress(A, Who::Me));
}
