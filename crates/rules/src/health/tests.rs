use super::testing::*;
use super::{Health, Pair, Verdict};
use crate::state::advice::Advice;
use crate::state::attributes::Attribute;
use crate::state::data::{Data, Record};
use crate::state::etcd::Distrust;
use crate::state::etcd::{Etcd, Member, Who};
use crate::state::fact::Fact;
use crate::state::log::MemberId;
use crate::state::notes::Notes;
use crate::state::orders::Orders;
use crate::state::report::{Active, Report};

const ORDER: Orders = Orders([7, 0, 0, 0]);

fn verdict(pair: &Pair) -> (Health, String) {
    let Verdict { health, next, .. } = Verdict::of(pair);
    let next = next.map(|next| next.command + &next.node.map(|node| format!(" @{node}")).unwrap_or_default());
    (health, next.unwrap_or_default())
}

#[test]
fn two_voters_are_redundant_only_while_something_would_take_over() {
    let mut pair = healthy();
    assert_eq!(verdict(&pair), (Health::Redundant, String::new()));
    pair.misconfigured = Some(Advice::run("pcs property set stonith-enabled=true").cures("fencing is off"));
    assert_eq!(verdict(&pair), (Health::Degraded, "pcs property set stonith-enabled=true".into()));
    hinder(&mut pair.here, NodeState::Down, "pcs cluster start");
    assert_eq!(verdict(&pair), (Health::Degraded, "pcs cluster start".into()));
}

#[test]
fn two_members_that_each_serve_alone_are_down_even_with_one_cluster_id() {
    let mut pair = healthy();
    (pair.here.etcd, peer(&mut pair).etcd) = (serving(1, &[1]), serving(2, &[2]));
    assert_eq!(verdict(&pair), (Health::Down, "pcs node standby NODE".into()));
}

#[test]
fn a_peer_in_standby_is_named_with_its_cure() {
    let mut pair = healthy();
    (pair.here.etcd, peer(&mut pair).etcd) = (serving(1, &[1]), Etcd::Down);
    hinder(peer(&mut pair), NodeState::Standby, "pcs node unstandby b");
    assert_eq!(verdict(&pair), (Health::Degraded, "pcs node unstandby b".into()));
}

#[test]
fn a_lone_voter_is_led_to_a_seed_with_or_without_quorum() {
    let mut pair = alone_after_blackout();
    assert_eq!(verdict(&pair), (Health::Down, "podman-etcd seed".into()));
    hinder(&mut pair.here, NodeState::Waiting(Await::Quorum, Activity::Stopped), "pcs quorum unblock");
    assert_eq!(verdict(&pair), (Health::Down, "podman-etcd seed".into()));
    let mut blank = stopped(Data::Empty, None);
    blank.here.place = pair.here.place;
    assert_eq!(verdict(&blank), (Health::Down, "pcs quorum unblock".into()));
}

#[test]
fn a_peer_that_only_needs_starting_is_never_seeded_over() {
    let mut pair = stopped(log(1, &[1, 2]), Some(log(2, &[2])));
    hinder(peer(&mut pair), NodeState::Standby, "pcs node unstandby b");
    assert_eq!(verdict(&pair), (Health::Down, "pcs node unstandby b".into()));
}

#[test]
fn diverged_data_needs_a_seed_or_beside_a_serving_node_a_rejoin() {
    let mut pair = diverged();
    assert_eq!(verdict(&pair), (Health::Down, "podman-etcd seed".into()));
    pair.here.etcd = serving(1, &[1]);
    assert_eq!(verdict(&pair), (Health::Degraded, "podman-etcd rejoin @b".into()));
    let mut pair = diverged();
    peer_serves(&mut pair, serving(2, &[2]));
    assert_eq!(verdict(&pair), (Health::Degraded, "podman-etcd rejoin".into()));
}

#[test]
fn a_refused_certificate_is_unknown_and_not_down() {
    let mut pair = alone_after_blackout();
    peer(&mut pair).etcd = Etcd::bad_certificate("expired");
    assert_eq!(verdict(&pair), (Health::Unknown, pair.distrust.command.clone()));
}

#[test]
fn init_is_offered_only_without_openshift() {
    let mut pair = stopped(Data::Empty, Some(Data::Empty));
    assert_eq!(verdict(&pair).1, "podman-etcd init");
    pair.plain = false;
    assert_eq!(verdict(&pair).1, "podman-etcd restore SNAPSHOT");
}

#[test]
fn a_pair_that_has_had_data_is_led_to_a_restore() {
    let mut pair = stopped(Data::Empty, Some(Data::Empty));
    let Fact::Known(attributes) = &mut pair.facts.attributes else { unreachable!() };
    attributes.peer.insert(Attribute::ClusterId, "193".into());
    assert_eq!(verdict(&pair).1, "podman-etcd restore SNAPSHOT");
}

#[test]
fn a_third_member_is_named_with_its_removal() {
    let mut pair = healthy();
    let Etcd::Answers(status) = &mut pair.here.etcd else { unreachable!() };
    status.members.push(Member { id: MemberId(0xf3), who: Who::Stranger, ..status.members[0].clone() });
    pair.facts.here.container = "my db".into();
    assert_eq!(verdict(&pair), (Health::Degraded, "podman exec 'my db' etcdctl member remove f3".into()));
}

#[test]
fn what_only_the_peer_can_see_shows_here_with_its_cure_there() {
    let problem = || Some(Advice::run("podman pull x").cures("no such image"));
    for notes in
        [Notes { rejoin_problem: problem(), ..Notes::default() }, Notes { failed_step: problem(), ..Notes::default() }]
    {
        let mut pair = healthy();
        peer(&mut pair).notes = Some(notes);
        assert_eq!(verdict(&pair), (Health::Degraded, "podman pull x @b".into()));
        assert!(Verdict::of(&pair).summary.ends_with("on b, no such image"));
    }
}

#[test]
fn a_voter_without_its_permit_could_not_take_over_yet() {
    let mut pair = healthy();
    pair.facts.here.permit = None;
    assert_eq!(verdict(&pair), (Health::Degraded, String::new()));
}

#[test]
fn each_alarm_has_its_cure() {
    let mut pair = healthy();
    let Etcd::Answers(status) = &mut pair.here.etcd else { unreachable!() };
    status.alarms.push("memberID:1 alarm:NOSPACE ".into());
    assert_eq!(verdict(&pair), (Health::Degraded, "podman-etcd defrag --compact".into()));
    for side in [&mut pair.here].into_iter().chain(&mut pair.peer) {
        let Etcd::Answers(status) = &mut side.etcd else { unreachable!() };
        (status.alarms, status.serving) = (vec!["memberID:1 alarm:CORRUPT ".into()], false);
    }
    let Verdict { health, next, .. } = Verdict::of(&pair);
    assert_eq!((health, next.unwrap().line()), (Health::Down, "podman-etcd seed # on b".into()));
}

/// This node's data is what an order chose.
fn with_order(mut pair: Pair) -> Pair {
    let record = Record::of(pair.facts.here.identity().unwrap());
    pair.facts.here.record = Fact::Known(Record { alone: true, outranks: true, orders: ORDER, ..record });
    pair
}

#[test]
fn data_that_an_order_chose_is_kept_by_the_advice_on_either_node() {
    let mut waits = with_order(diverged());
    peer_serves(&mut waits, serving(2, &[2]));
    assert_eq!(verdict(&waits), (Health::Degraded, "pcs node standby b".into()));
    waits.here.etcd = serving(1, &[1]);
    assert_eq!(verdict(&waits), (Health::Down, "pcs node standby b".into()));

    let mut serves = diverged();
    serves.here.etcd = serving(1, &[1]);
    let theirs = peer(&mut serves).holding.as_mut().unwrap();
    (theirs.outranks, theirs.orders) = (true, ORDER);
    assert_eq!(verdict(&serves), (Health::Degraded, "pcs node standby a".into()));
}

#[test]
fn an_order_that_the_serving_node_knows_is_spent() {
    let mut pair = with_order(diverged());
    peer_serves(&mut pair, serving(2, &[2]));
    pair.facts.peer.report = Fact::Known(Report::Active(Active { orders: ORDER, ..Active::default() }));
    assert_eq!(verdict(&pair), (Health::Degraded, "podman-etcd rejoin".into()));
}

#[test]
fn what_passes_by_itself_has_no_next_line() {
    let mut pair = alone_after_blackout();
    pair.here.place.problem = Some(Advice::see("pcs stonith history").cures("b is lost and not yet fenced"));
    assert_eq!(verdict(&pair), (Health::Down, String::new()));
}

#[test]
fn an_only_voter_that_cannot_run_is_led_to_the_best_other_copy() {
    let way = |mine, theirs| crate::decide::way_out(&stopped(mine, theirs).facts).line();
    assert_eq!(way(log(1, &[1]), Some(log(2, &[1, 2]))), "podman-etcd seed # on b");
    assert_eq!(way(log(1, &[1]), Some(Data::Empty)), "podman-etcd restore --latest");
    assert_eq!(way(log(1, &[1, 2]), Some(log(2, &[1, 2]))), "pcs resource cleanup");
    assert_eq!(crate::decide::way_out(&alone_after_blackout().facts).line(), "pcs cluster start # on b");
}

#[test]
fn a_node_that_waits_for_a_role_gives_the_cure() {
    for waits_for_role in [true, false] {
        let mut pair = alone_after_blackout();
        let waiting = Some(Advice::run("grant").cures("denied"));
        peer(&mut pair).etcd = Etcd::Untrusted(Distrust::User);
        peer(&mut pair).notes = Some(Notes { waiting, waits_for_role, ..Notes::default() });
        assert_eq!(verdict(&pair).1 == "grant @b", waits_for_role);
    }
}
