//! A restart for a new CA bundle.

use super::given::*;

fn changed(facts: Facts) -> Facts {
    facts.with(|f| f.here.bundle = Bundle::Changed { stable_for: LONG })
}

fn with_turn() -> Active {
    Active { turn: true, ..Active::default() }
}

#[test]
fn the_turn_is_published_before_the_restart() {
    let facts = changed(pair());
    assert_eq!(decide(&facts).step, Step::Publish(Report::Active(with_turn())));
    facts.leads_to(Rule::Reload, Step::Reload);
}

#[test]
fn a_bundle_that_is_unusable_or_still_changing_restarts_nothing() {
    for bundle in [Bundle::Unusable("empty".into()), Bundle::Changed { stable_for: Default::default() }] {
        pair().with(|f| f.here.bundle = bundle).leads_to(Rule::Healthy, Step::Rest);
    }
}

#[test]
fn only_a_monitor_reloads() {
    changed(pair()).with(|f| f.occasion = Occasion::Notify).leads_to(Rule::Healthy, Step::Rest);
}

#[test]
fn a_node_waits_while_the_peer_has_the_turn() {
    changed(pair()).peer_says(with_turn()).waits(Rule::ReloadWaits, Until::Later);
}

#[test]
fn if_both_ask_at_once_neither_restarts_and_the_second_by_name_withdraws() {
    let both = changed(pair()).announced().peer_says(with_turn());
    both.clone().waits(Rule::ReloadWaits, Until::Later);
    let keeps_turn = |facts: Facts| facts.announced().here.published_active().unwrap().turn;
    assert!(keeps_turn(both.clone()));
    assert!(!keeps_turn(both.with(|f| f.here.name = "c".into())));
}

#[test]
fn an_abandoned_turn_is_taken_over() {
    changed(pair()).peer_says(with_turn()).with(|f| f.peer.turn_for = LONG).leads_to(Rule::Reload, Step::Reload);
}

#[test]
fn a_peer_that_is_out_or_a_learner_does_not_hold_the_reload_up() {
    changed(sole_voter(&[unstarted(B)])).peer_is(Presence::Offline).leads_to(Rule::Reload, Step::Reload);
    changed(sole_voter(&[learner(B)])).with(|f| f.peer.etcd = learns(B, 1)).leads_to(Rule::Reload, Step::Reload);
}

#[test]
fn a_voter_that_turns_unwell_after_the_turn_was_taken_holds_the_reload_up() {
    changed(pair()).announced().with(|f| f.peer.etcd = Etcd::Silent).waits(Rule::ReloadWaits, Until::Later);
}

#[test]
fn a_restart_by_openshift_on_either_node_holds_the_reload_up() {
    changed(pair()).set(Attribute::RestartNoLeave, "true").waits(Rule::ReloadWaits, Until::Later);
    changed(pair()).set_on_peer(Attribute::RestartNoLeave, "true").waits(Rule::ReloadWaits, Until::Later);
}

#[test]
fn an_unreadable_report_is_not_taken_for_a_free_turn() {
    changed(pair()).announced().with(|f| f.peer.report = failed()).waits(Rule::ReloadWaits, Until::Later);
}

#[test]
fn a_reload_goes_ahead_without_quorum_if_the_old_bundle_is_the_cause() {
    let facts = changed(without_quorum())
        .with(|f| (f.peer.etcd, f.here.quorumless_for) = (Etcd::bad_certificate("unknown CA"), LONG));
    facts.leads_to(Rule::Reload, Step::Reload);
}
