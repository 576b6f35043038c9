//! What NOSPACE and CORRUPT change.

use crate::decide::{Rule, Step, Until, decide};
use crate::health::Forecast;
use crate::health::testing::*;
use crate::state::data::{Ground, Record, Seed};
use crate::state::etcd::Etcd;
use crate::state::fact::Fact;
use crate::state::facts::{Cluster, Config, Facts, Occasion, Presence};
use crate::state::report::{Active, Report};

/// This node's member, 1, among these voters.
fn alarmed(voters: &[u64], alarm: &str) -> Facts {
    let mut f = healthy().facts;
    let Etcd::Answers(mut status) = serving(1, voters) else { unreachable!() };
    (status.alarms, status.serving) = (vec![alarm.into()], !alarm.contains("CORRUPT"));
    f.here.record = Fact::Known(Record { complete: true, ..Record::of(status.identity) });
    (f.here.etcd, f.peer.etcd) = (Etcd::Answers(status), Etcd::Down);
    (f.occasion, f.here.config) = (Occasion::Monitor, Config::Steady);
    f.here.published = Some(Report::Active(Active::default()));
    f
}

fn change_record(f: &mut Facts, change: impl FnOnce(&mut Record)) {
    let Fact::Known(record) = &mut f.here.record else { unreachable!() };
    change(record);
}

fn fence_peer(f: &mut Facts) {
    f.cluster = Fact::Known(Cluster { fencing: true, managed: true, peer: Presence::Offline, stops_here: false });
    f.peer.report = Fact::Absent;
}

fn outcome(f: &Facts) -> (Rule, Step) {
    let decision = Forecast::of(f.clone()).decision;
    (decision.rule, decision.step)
}

#[test]
fn a_flagged_member_writes_that_down_and_does_not_outlive_its_peer() {
    for alarm in ["memberID:1 alarm:CORRUPT ", "alarm:CORRUPT "] {
        let mut f = alarmed(&[1, 2], alarm);
        fence_peer(&mut f);
        assert!(matches!(decide(&f).step, Step::Dispute(Record { suspect: true, complete: true, .. })));
        change_record(&mut f, |record| record.suspect = true);
        assert_eq!(outcome(&f), (Rule::Corrupt, Step::Wait(Until::Repair)));
        f.here.etcd = Etcd::Waiting;
        assert_eq!(outcome(&f), (Rule::Corrupt, Step::Wait(Until::Repair)));
    }
}

#[test]
fn a_flagged_member_does_not_seed_on_its_peers_offer_either() {
    let mut f = stopped(log(1, &[1, 2]), Some(crate::state::data::Data::Empty)).facts;
    f.here.record = Fact::Known(Record { complete: true, ..Record::of(f.here.identity().unwrap()) });
    f.here.config = Config::Held;
    assert_eq!(outcome(&f), (Rule::Agreed, Step::RecordSeed(Ground::Agreed)));
    change_record(&mut f, |record| record.suspect = true);
    assert_eq!(outcome(&f), (Rule::Corrupt, Step::Wait(Until::Repair)));
    f.here.rescue = true;
    assert_eq!(outcome(&f), (Rule::Ordered, Step::RecordSeed(Ground::Ordered)));
}

#[test]
fn the_other_member_outlives_a_flagged_one_and_clears_the_alarm() {
    let mut f = alarmed(&[1, 2], "memberID:2 alarm:CORRUPT ");
    assert_eq!(outcome(&f).0, Rule::Corrupt);
    fence_peer(&mut f);
    assert_eq!(outcome(&f), (Rule::Survivor, Step::Halt));
    assert_eq!(outcome(&alarmed(&[1], "memberID:2 alarm:CORRUPT ")), (Rule::Corrupt, Step::Disarm));
}

#[test]
fn only_an_order_clears_an_alarm_that_may_be_about_this_data() {
    for voters in [&[1][..], &[1, 2]] {
        let mut f = alarmed(voters, "alarm:CORRUPT ");
        change_record(&mut f, |record| record.suspect = true);
        assert_eq!(outcome(&f), (Rule::Corrupt, Step::Wait(Until::Later)));
        f.here.rescue = true;
        assert_eq!(outcome(&f), (Rule::Ordered, Step::StandDown));
    }
    let mut f = alarmed(&[1], "alarm:CORRUPT ");
    change_record(&mut f, |record| (record.outranks, record.seed) = (true, Some(Seed::Replaying)));
    assert_eq!(outcome(&f), (Rule::Corrupt, Step::Disarm));
}

#[test]
fn a_full_database_is_named_and_changes_nothing() {
    let decision = Forecast::of(alarmed(&[1, 2], "memberID:2 alarm:NOSPACE ")).decision;
    assert_eq!((decision.rule, &*decision.advice().unwrap().command), (Rule::NoSpace, "podman-etcd defrag --compact"));
}
