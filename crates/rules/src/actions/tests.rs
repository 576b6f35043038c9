use std::time::Duration;

use super::monitor::Monitor;
use super::notify::Notify;
use super::promote::Promote;
use super::start::Start;
use super::{AT_ONCE, Next, Turn};
use crate::decide::{Decision, Rule, Step, Until};
use crate::health::testing::{alone_after_blackout, healthy};
use crate::state::etcd::Etcd;
use crate::state::facts::{Facts, Occasion};

const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn decision(rule: Rule, step: Step) -> Decision {
    rule.then(step, "")
}

fn turn<'a>(facts: &'a Facts, decision: &'a Decision) -> Turn<'a> {
    Turn { facts, decision, failed: false, spent: secs(0), left: secs(100), waited: secs(0) }
}

#[test]
fn a_start_fails_for_a_person_at_once_for_a_repair_later_and_never_twice_in_a_hurry() {
    let facts = alone_after_blackout().facts;
    let after = |until, spent, last_failed| {
        let wait = decision(Rule::PeerUnheard, Step::Wait(until));
        Start::default().after(Turn { spent: secs(spent), ..turn(&facts, &wait) }, last_failed, || false)
    };
    assert_eq!(after(Until::Operator, 0, None), Next::Fail);
    assert_eq!(after(Until::Operator, 10, Some(secs(14))), Next::Again(secs(1)));
    assert_eq!([59, 60].map(|spent| after(Until::Repair, spent, None)), [Next::Again(secs(1)), Next::Fail]);
    assert_eq!(after(Until::Planned, 90, None), Next::Again(secs(1)));
}

#[test]
fn a_waiting_start_makes_way_for_what_pacemaker_has_queued() {
    let (facts, wait) = (alone_after_blackout().facts, decision(Rule::NoQuorum, Step::Wait(Until::Soon)));
    assert_eq!(Start::default().after(turn(&facts, &wait), None, || true), Next::MakeWay);
}

#[test]
fn a_failing_step_fails_a_start_at_the_third_try_unless_etcd_works() {
    let (launch, mut start) = (decision(Rule::Resume, Step::Launch), Start::default());
    let mut after = |facts: &Facts| start.after(Turn { failed: true, ..turn(facts, &launch) }, None, || false);
    let stopped = alone_after_blackout().facts;
    assert_eq!([(); 3].map(|()| after(&stopped)), [Next::Again(secs(1)), Next::Again(secs(2)), Next::Fail]);
    assert_eq!(after(&healthy().facts), Next::Succeed);
}

#[test]
fn a_monitor_fails_late_for_an_instance_that_never_launched() {
    let facts = alone_after_blackout().facts;
    let after = |rule, pending_for: Option<u64>| {
        Monitor::default().after(turn(&facts, &decision(rule, Step::Wait(Until::Planned))), pending_for.map(secs))
    };
    assert_eq!(
        [None, Some(44), Some(45)].map(|age| after(Rule::NoData, age)),
        [Next::Succeed, Next::Succeed, Next::FailLate]
    );
    assert!(matches!(after(Rule::Seeding, None), Next::Again(_)));
}

#[test]
fn a_handover_shows_as_started_for_five_minutes_at_most() {
    let (facts, wait) = (alone_after_blackout().facts, decision(Rule::Handover, Step::Wait(Until::Planned)));
    let after = |(pending, waited)| {
        Monitor::default().after(Turn { waited: secs(waited), ..turn(&facts, &wait) }, Some(secs(pending)))
    };
    assert_eq!([(299, 299), (44, 300), (45, 300)].map(after), [Next::Succeed, Next::Succeed, Next::FailLate]);
}

#[test]
fn an_etcd_that_has_waited_five_minutes_for_quorum_fails_unless_it_has_the_permit() {
    let (mut facts, wait) = (healthy().facts, decision(Rule::NoQuorum, Step::Wait(Until::Soon)));
    (facts.here.etcd, facts.peer.etcd, facts.here.quorumless_for) = (Etcd::Waiting, Etcd::Waiting, secs(60));
    let ends = |facts: &Facts, waited| {
        let turn = Turn { waited: secs(waited), spent: secs(60), ..turn(facts, &wait) };
        [Monitor::default().after(turn, None), Start::default().after(turn, None, || true)]
    };
    assert_eq!(ends(&facts, 300), [Next::Succeed, Next::MakeWay]);
    facts.here.permit = None;
    assert_eq!(ends(&facts, 299), [Next::Succeed, Next::MakeWay]);
    assert_eq!(ends(&facts, 300), [Next::FailLate, Next::Fail]);
    let overdue = Turn { waited: secs(300), ..turn(&facts, &wait) };
    assert!(matches!(Start::default().after(overdue, Some(secs(14)), || true), Next::Again(_)), "it is not paced");
    assert!(matches!(Start::default().after(overdue, None, || false), Next::Again(_)), "nothing is queued");
    facts.here.etcd = Etcd::Silent;
    assert_eq!(ends(&facts, 300), [Next::Succeed, Next::MakeWay], "a large database is still loading");
}

#[test]
fn a_monitor_leaves_a_step_that_changes_nothing() {
    let (facts, settle, mut monitor) = (healthy().facts, decision(Rule::Settle, Step::Settle), Monitor::default());
    assert_eq!(
        [(); 4].map(|()| monitor.after(turn(&facts, &settle), None)),
        [AT_ONCE, AT_ONCE, AT_ONCE, Next::Succeed]
    );
}

#[test]
fn a_bump_that_takes_a_whole_monitor_is_left_to_a_start() {
    let facts = alone_after_blackout().facts;
    let (replay, bump) = (decision(Rule::Seeding, Step::Force), decision(Rule::Seeding, Step::Bump(1)));
    let after_replay_of = |seconds| {
        let mut monitor = Monitor::default();
        monitor.after(Turn { spent: secs(seconds), ..turn(&facts, &replay) }, None);
        monitor.after(Turn { failed: true, spent: secs(24), left: secs(1), ..turn(&facts, &bump) }, None)
    };
    assert_eq!([0, 20].map(after_replay_of), [Next::Fail, Next::Succeed]);
}

#[test]
fn the_notification_of_a_stop_waits_briefly_for_the_cib() {
    let facts = Facts { occasion: Occasion::PeerStopped, ..healthy().facts };
    let wait = decision(Rule::AwaitFencing, Step::Wait(Until::Repair));
    let after = |spent| Notify::default().after(Turn { spent: secs(spent), ..turn(&facts, &wait) });
    assert!(matches!([3, 4].map(after), [Next::Again(_), Next::Succeed]));
}

#[test]
fn a_promotion_succeeds_only_for_a_voter_that_runs() {
    let (rest, wait) = (decision(Rule::Healthy, Step::Rest), decision(Rule::Join, Step::Wait(Until::Soon)));
    assert_eq!(Promote::default().after(turn(&healthy().facts, &rest)), Next::Succeed);
    let stopped = alone_after_blackout().facts;
    let after = |left| Promote::default().after(Turn { left: secs(left), ..turn(&stopped, &wait) });
    assert!(matches!([10, 2].map(after), [Next::Again(_), Next::Fail]));
}
