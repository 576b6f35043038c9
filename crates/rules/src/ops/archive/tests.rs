use super::super::backup::Term;
use super::upkeep::*;
use super::*;

fn history(cluster: &str) -> History {
    History { cluster: cluster.into(), etcd_version: "3.6.1".into() }
}

/// An entry comes every ten seconds, and every other one is a write.
fn mark(index: u64) -> Mark {
    Mark { index, at: 10 * index as i64, revision: index / 2 }
}

fn base(index: u64) -> Base {
    Base { history: history("a"), mark: mark(index), keeps_log: true }
}

fn pieces(bounds: &[(u64, u64)]) -> Vec<Piece> {
    let piece = |(after, last): &(u64, u64)| Piece { history: history("a"), after: mark(*after), last: mark(*last) };
    bounds.iter().map(piece).collect()
}

fn bounds(spans: &[Span]) -> Vec<(u64, u64)> {
    spans.iter().map(|span| (span.start().index, span.end().index)).collect()
}

#[test]
fn a_gap_ends_a_span_unless_the_other_node_has_the_entries() {
    let (bases, own) = ([base(10), base(50)], pieces(&[(8, 20), (20, 30), (40, 60)]));
    let split = spans(&bases, &own);
    assert_eq!(bounds(&split), [(10, 30), (50, 60)]);
    assert_eq!(
        [ending(&split[0], &split[1..], &own, &[]), ending(&split[1], &[], &own, &[])],
        [Ending::Gap, Ending::Open]
    );
    assert_eq!(ending(&split[0], &split[1..], &own, &pieces(&[(30, 40)])), Ending::Damage);
    assert!(!split.iter().any(|span| span.has(Moment::Time(450)) || span.has(Moment::Revision(22))));
    assert_eq!(bounds(&spans(&bases, &[own, pieces(&[(25, 45)])].concat())), [(10, 60)]);
}

#[test]
fn an_order_and_an_upgrade_end_a_span_though_the_indexes_go_on() {
    let upgraded = History { etcd_version: "3.7.0".into(), ..history("a") };
    for (history, why) in [(history("b"), Ending::Order), (upgraded, Ending::Upgrade)] {
        let mut all = pieces(&[(10, 20), (20, 30)]);
        all[1].history = history.clone();
        let found = spans(&[base(10), Base { history, ..base(20) }], &all);
        assert_eq!((bounds(&found), ending(&found[0], &found[1..], &all, &[])), (vec![(10, 20), (20, 30)], why));
    }
}

#[test]
fn a_cluster_that_has_gone_back_in_time_leaves_its_old_pieces_behind() {
    let later = Base { mark: Mark { at: 9000, ..mark(20) }, ..base(20) };
    let bases = [base(10), later];
    let found = spans(&bases, &pieces(&[(10, 40)]));
    assert_eq!(bounds(&found), [(10, 40), (20, 20)]);
    assert_eq!(current(&found, &bases, &history("a")), found.last());
}

#[test]
fn a_route_begins_at_the_last_backup_before_its_moment_and_never_passes_a_time() {
    let bases = [base(30), base(10)];
    let span = spans(&bases, &pieces(&[(10, 20), (20, 40), (40, 60)])).remove(0);
    let route = |moment| span.route(&bases, moment).map(|it| (it.base, it.sure.index, it.next.map(|it| it.index)));
    assert_eq!(route(Moment::Time(299)), Some((1, 20, Some(30))));
    assert_eq!(route(Moment::Time(599)), Some((0, 40, Some(60))));
    assert_eq!(route(Moment::Revision(14)), Some((1, 10, Some(30))));
    assert_eq!(route(Moment::Revision(30)), Some((0, 30, None)));
    assert_eq!(route(Moment::Latest), Some((0, 60, None)));
    assert_eq!([Moment::Time(99), Moment::Time(601), Moment::Revision(4), Moment::Revision(31)].map(route), [None; 4]);
    assert_eq!([span.around(11), span.around(15)], [(mark(20), mark(30)); 2]);
}

#[test]
fn a_wrong_clock_neither_lets_later_writes_in_nor_vouches_for_the_future() {
    let (bases, mut all) = ([base(10)], pieces(&[(10, 20), (20, 30), (30, 40), (40, 50)]));
    (all[2].last.at, all[3].after.at, all[3].last.at) = (150, 150, 9000);
    let found = spans(&bases, &all);
    assert_eq!(found[0].route(&bases, Moment::Time(250)).unwrap().sure, mark(20));
    assert_eq!(complete(&found, &history("a"), 600), Some(300));
}

#[test]
fn the_newest_data_need_not_follow_the_newest_backup() {
    let tried = Base { history: History { etcd_version: "3.7.0".into(), ..history("a") }, ..base(20) };
    let found = spans(&[base(10), tried], &pieces(&[(10, 40)]));
    assert_eq!(furthest(&found, "a").map(|at| found[at].end()), Some(mark(40)));
}

#[test]
fn pieces_go_with_their_backups_and_for_room_but_never_those_after_the_newest() {
    let all = pieces(&[(0, 10), (10, 20), (20, 30), (30, 40)]);
    let sized = Vec::from_iter(all.iter().map(|piece| (piece, 100)));
    let gone = |bases: &[Base], size, free| expired(&sized, bases, &history("a"), &Disk { size, free, wanted: 500 });
    let bases = [Base { keeps_log: false, ..base(0) }, base(10), base(30)];
    assert_eq!(gone(&bases, 9000, 5000), [0]);
    assert_eq!(gone(&bases, 9000, 350), [0, 1]);
    assert_eq!(gone(&bases, 2000, 1500), [0, 1]);
    assert_eq!(gone(&bases, 9000, 200), [0, 1, 2]);
    assert_eq!(gone(&bases, 9000, 0), [0], "the archive is given up for nothing");
    assert_eq!(gone(&bases[..1], 9000, 5000), [0; 0]);
}

#[test]
fn a_gap_gets_its_backup_at_once_and_endless_gaps_get_few() {
    let mut asked = Vec::new();
    let mut times = Vec::new();
    for now in (0..24 * 3600).step_by(60) {
        if may_ask(&mut asked, now) {
            asked.push(now);
            times.push(now / 60);
        }
    }
    assert_eq!(times, [0, 1, 3, 7, 15, 31, 63, 127, 255, 511, 1023]);
}

#[test]
fn a_turn_goes_on_from_its_last_piece_though_a_backup_has_come_since() {
    let (bases, all) = ([base(2), base(10), base(50)], pieces(&[(10, 40)]));
    assert_eq!(ends_to_try(&spans(&bases, &all), &bases, &all, &history("a")), [mark(40), mark(50)]);
    assert_eq!(ends_to_try(&spans(&bases, &all), &bases, &all, &history("b")), []);
}

#[test]
fn a_raised_revision_and_a_shorter_log_are_no_continuation() {
    assert!(follows(mark(10), mark(10)) && follows(mark(10), mark(99)));
    assert!(!follows(mark(10), mark(8)) && !follows(mark(10), Mark { revision: 1_000_000_000, ..mark(12) }));
}

#[test]
fn a_proof_needs_entries_between_two_backups() {
    let (bases, all) = ([base(10), base(20), base(20)], pieces(&[(10, 20)]));
    assert_eq!(to_prove(&spans(&bases, &all), &bases), Some([0, 2]));
    assert_eq!(to_prove(&spans(&bases, &[]), &bases), None);
}

#[test]
fn a_backup_by_hand_keeps_the_log_for_a_week() {
    let week = 7 * 24 * 3600;
    let kept = [(Term::Rotating, 2 * week), (Term::Forever, week - 1), (Term::Forever, week)];
    assert_eq!(kept.map(|(term, age)| keeps_log(term, age)), [true, true, false]);
}
