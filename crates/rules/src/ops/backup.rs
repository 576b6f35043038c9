//! When a backup may be taken, how much room it needs, and which older ones go.

pub mod descent;
pub mod steps;

use std::collections::BTreeSet;

use super::{Refusal, refuse};
use crate::state::advice::Advice;
use crate::state::etcd::{Etcd, Status};

const DAY: i64 = 24 * 3600;
/// etcd allocates two log segments of 64 MB ahead.
pub const ROOM_FOR_LOG: u64 = 130_000_000;
/// The last proven backup stays while the next is taken, and the database may grow.
const ROOM_FOR_TURNS: u64 = 4;

pub enum Turn<'a> {
    Take(&'a Status),
    /// It is no fault of this node's, and `status` says why it does not serve.
    Skip(Refusal),
}

pub fn turn<'a>(node: &str, etcd: &'a Etcd) -> Result<Turn<'a>, Refusal> {
    let (why, status) = (format!("etcd on {node} {etcd}"), Advice::status());
    match etcd {
        // A copy of corrupt data would push a sound backup out.
        Etcd::Answers(it) if it.has_alarm(crate::state::alarm::Kind::Corrupt) => {
            refuse("etcd has raised its CORRUPT alarm", status)
        }
        Etcd::Answers(it) if it.serving => Ok(Turn::Take(it)),
        Etcd::Untrusted(_) | Etcd::Unknown(_) => refuse(why, status),
        Etcd::Answers(_) | Etcd::Down | Etcd::Silent | Etcd::Waiting => {
            Ok(Turn::Skip(Refusal { why, next: Some(status) }))
        }
    }
}

/// What must be free before a backup, and stay free throughout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Room {
    pub needed: u64,
    pub reserve: u64,
}

impl Room {
    /// For the snapshot and its trial restore. On its own disk, etcd must also be able to defragment, or to rejoin.
    pub fn for_backup(database: u64, is_on_etcds_disk: bool, kept_free: u64) -> Room {
        let one_copy = database.saturating_add(ROOM_FOR_LOG);
        let reserve = if is_on_etcds_disk { one_copy.max(kept_free) } else { kept_free };
        Room { needed: reserve.saturating_add(database).saturating_add(one_copy), reserve }
    }

    /// What backups that stay for ever must leave free, so that the timer can go on taking and pruning its own.
    pub fn for_timer(self, database: u64) -> u64 {
        self.needed.saturating_add(database.saturating_mul(ROOM_FOR_TURNS))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    pub last: usize,
    pub daily: usize,
}

/// How long a backup stays.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Term {
    /// The timer took it, and it stays for as long as [`Retention`] has a place for it.
    Rotating,
    /// In seconds since the epoch.
    Until(i64),
    /// Until somebody deletes it.
    Forever,
}

/// One of this node's own backups.
#[derive(Clone, Copy, Debug)]
pub struct Kept {
    /// In seconds since the epoch.
    pub taken: i64,
    pub proven: bool,
    /// On this disk: none if it is only off-site.
    pub bytes: u64,
    pub term: Term,
    /// It holds the newest data of its line of descent, for which no other line's backup is a substitute.
    pub ends_line: bool,
}

/// The places of those that the agent may delete by itself, the newest first. The last proven one is never among them.
fn dispensable(newest_first: &[Kept], now: i64) -> impl DoubleEndedIterator<Item = (usize, &Kept)> {
    let proven = || newest_first.iter().enumerate().filter(|(_, it)| it.proven && it.bytes > 0);
    let last_proven = proven().find(|(_, it)| it.taken <= now).or_else(|| proven().next()).map(|(at, _)| at);
    newest_first.iter().enumerate().filter(move |(at, it)| {
        let may_go = match it.term {
            Term::Rotating => !it.ends_line,
            Term::Until(end) => end <= now,
            Term::Forever => false,
        };
        may_go && Some(*at) != last_proven
    })
}

impl Retention {
    /// The places in `newest_first` of those that go. Only a proven backup of the timer's fills a place, and one that a
    /// wrong clock has put in the future neither fills one nor goes.
    pub fn expired(self, newest_first: &[Kept], now: i64) -> Vec<usize> {
        let counts = |it: &Kept| it.term == Term::Rotating && it.proven && it.taken <= now;
        let counted = newest_first.iter().enumerate().filter(|(_, it)| counts(it));
        let mut days = BTreeSet::new();
        let stays = |rank: usize, it: &Kept, days: &mut BTreeSet<i64>| {
            let is_daily = days.len() < self.daily && days.insert(it.taken.div_euclid(DAY));
            is_daily || rank < self.last.max(1)
        };
        let staying: BTreeSet<_> =
            counted.enumerate().filter(|(rank, (_, it))| stays(*rank, it, &mut days)).map(|(_, (at, _))| at).collect();
        let goes = |(at, it): &(usize, &Kept)| match it.proven {
            _ if it.term != Term::Rotating => true,
            true => it.taken <= now && !staying.contains(at),
            false => staying.last().is_some_and(|oldest| at > oldest),
        };
        dispensable(newest_first, now).filter(goes).map(|(at, _)| at).collect()
    }
}

/// The oldest backups that together free `lacking` bytes, or `None` if that would take one that must stay.
pub fn sacrifices(newest_first: &[Kept], mut lacking: u64, now: i64) -> Option<Vec<usize>> {
    let mut chosen = Vec::new();
    for (at, it) in dispensable(newest_first, now).rev() {
        if lacking > 0 && it.bytes > 0 {
            lacking = lacking.saturating_sub(it.bytes);
            chosen.push(at);
        }
    }
    (lacking == 0).then_some(chosen)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::testing::serving;
    use crate::ops::refusal;

    const HOUR: i64 = 3600;
    const USUAL: Retention = Retention { last: 24, daily: 7 };

    fn proven(taken: i64) -> Kept {
        Kept { taken, proven: true, bytes: 10, term: Term::Rotating, ends_line: false }
    }

    #[test]
    fn only_a_sound_voter_that_serves_takes_its_turn() {
        let Etcd::Answers(voter) = serving(1, &[1, 2]) else { unreachable!() };
        assert!(matches!(turn("a", &Etcd::Answers(voter.clone())), Ok(Turn::Take(_))));
        let learner = Etcd::Answers(Status { learner: true, serving: false, ..voter.clone() });
        for (etcd, words) in [(learner, "etcd on a is a learner"), (Etcd::Down, "etcd on a is not running")] {
            assert!(matches!(turn("a", &etcd), Ok(Turn::Skip(refusal)) if refusal.why == words));
        }
        let corrupt = Etcd::Answers(Status { alarms: vec!["alarm:CORRUPT".into()], ..voter });
        assert!(refusal(turn("a", &corrupt)).contains("CORRUPT"));
    }

    #[test]
    fn a_month_of_hourly_backups_leaves_the_last_day_and_one_a_day_for_a_week() {
        let (mut catalog, end) = (Vec::new(), 30 * 24 + 11);
        for hour in 0..=end {
            catalog.insert(0, proven(hour * HOUR));
            USUAL.expired(&catalog, hour * HOUR).into_iter().rev().for_each(|at| _ = catalog.remove(at));
        }
        let ages: Vec<_> = catalog.iter().map(|it| end - it.taken / HOUR).collect();
        assert_eq!(ages, Vec::from_iter((0..24).chain([36, 60, 84, 108, 132])));
    }

    #[test]
    fn the_last_proven_one_outlasts_damaged_ones_a_wrong_clock_and_any_setting() {
        let damaged = |taken| Kept { proven: false, ..proven(taken) };
        let catalog = [proven(99 * DAY), damaged(4), proven(3), proven(2), damaged(1)];
        assert_eq!(Retention { last: 0, daily: 0 }.expired(&catalog, 5), [3, 4]);
        assert_eq!(USUAL.expired(&[damaged(1)], 5), [0; 0]);
    }

    #[test]
    fn room_is_made_from_the_oldest_and_only_if_that_is_enough() {
        let catalog = [Kept { proven: false, ..proven(4) }, proven(3), proven(2), Kept { bytes: 0, ..proven(1) }];
        assert_eq!([0, 10, 20].map(|lacking| sacrifices(&catalog, lacking, 5).unwrap()), [vec![], vec![2], vec![2, 0]]);
        assert_eq!(sacrifices(&catalog, 21, 5), None);
    }

    #[test]
    fn one_that_is_kept_neither_goes_nor_takes_a_place_of_the_timers() {
        let kept = |term, taken| Kept { term, ..proven(taken) };
        let damaged = Kept { proven: false, ..kept(Term::Forever, 1) };
        let catalog =
            [kept(Term::Forever, 6), proven(5), proven(4), kept(Term::Until(20), 3), kept(Term::Forever, 2), damaged];
        let one = Retention { last: 1, daily: 0 };
        assert_eq!([19, 20].map(|now| one.expired(&catalog, now)), [vec![2], vec![2, 3]]);
        assert_eq!([20, 21].map(|lacking| sacrifices(&catalog, lacking, 19)), [Some(vec![2, 1]), None]);
        assert_eq!(sacrifices(&catalog, 10, 20), Some(vec![3]));
    }

    #[test]
    fn the_last_proven_one_outlasts_its_term() {
        assert_eq!(USUAL.expired(&[Kept { term: Term::Until(2), ..proven(1) }], 9), [0; 0]);
    }

    #[test]
    fn a_new_clusters_backups_do_not_push_out_the_last_of_another_line() {
        let catalog = [proven(4), proven(3), Kept { ends_line: true, ..proven(2) }, proven(1)];
        assert_eq!(Retention { last: 1, daily: 0 }.expired(&catalog, 5), [1, 3]);
        assert_eq!([20, 21].map(|lacking| sacrifices(&catalog, lacking, 5)), [Some(vec![3, 1]), None]);
    }

    #[test]
    fn any_disk_keeps_its_share_free_and_etcds_own_has_room_for_one_more_copy() {
        assert_eq!(Room::for_backup(5, false, 7), Room { needed: 17 + ROOM_FOR_LOG, reserve: 7 });
        assert_eq!(Room::for_backup(5, true, 0).reserve, 5 + ROOM_FOR_LOG);
        assert_eq!(Room::for_backup(5, true, 1 << 40).needed, (1 << 40) + 10 + ROOM_FOR_LOG);
    }

    #[test]
    fn the_room_for_the_timer_lasts_beyond_its_first_turn() {
        let room = Room::for_backup(10, false, 0);
        let (mut free, mut catalog) = (room.for_timer(10), Vec::new());
        for hour in 0..30 {
            for at in sacrifices(&catalog, room.needed.saturating_sub(free), hour).unwrap() {
                free += catalog.remove(at).bytes;
            }
            catalog.insert(0, proven(hour));
            free -= 10;
        }
        assert_eq!(catalog.len(), 5);
    }
}
