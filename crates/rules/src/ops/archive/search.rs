//! Finds the entry at which the store had a revision. An entry does not say whether its write took effect, but it raises
//! the revision by one at most. So a replay can go on by as many writes as revisions are lacking, and never pass it.

/// How far the next replay goes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Probe {
    /// It cannot pass the revision.
    Safe(u64),
    /// It may pass the revision, and must then be undone.
    Trial(u64),
    Found,
    /// The entries end before the revision.
    Lacking,
}

pub struct Search {
    wanted: u64,
    /// The indexes of the entries that may write, in order.
    writes: Vec<u64>,
    /// The last index that is not known to be past the revision.
    end: u64,
    /// How many revisions were lacking before the last safe probe.
    lacked: Option<u64>,
}

impl Search {
    pub fn new(wanted: u64, writes: Vec<u64>, end: u64) -> Search {
        Search { wanted, writes, end, lacked: None }
    }

    /// Notes that the trial up to `index` has passed the revision.
    pub fn passed(&mut self, index: u64) {
        self.end = index.saturating_sub(1);
    }

    /// The replay stands at `index` with `revision`. Where most writes fail, safe probes creep, and the rest is halved.
    pub fn next(&mut self, index: u64, revision: u64) -> Probe {
        let (lacking, done) = (self.wanted.saturating_sub(revision), self.writes.partition_point(|it| *it <= index));
        let too_far = usize::try_from(lacking).ok().and_then(|more| self.writes.get(done.checked_add(more)?));
        let safe = too_far.map_or(self.end, |it| (it - 1).min(self.end));
        let middle = index + self.end.saturating_sub(index).div_ceil(2);
        let creeps = self.lacked.is_some_and(|lacked| lacking > lacked / 2);
        match safe > index {
            false if lacking == 0 => Probe::Found,
            false => Probe::Lacking,
            true if creeps && middle > safe => Probe::Trial(middle),
            true => {
                self.lacked = Some(lacking);
                Probe::Safe(safe)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every entry up to 60,000 may write, and one in `every` does. Gives where the search ends, and its replays.
    fn search(every: u64, wanted: u64) -> (Probe, u64, usize) {
        let (mut search, mut index) = (Search::new(wanted, Vec::from_iter(1..=60_000), 60_000), 0);
        for replays in 0.. {
            match search.next(index, index / every) {
                Probe::Trial(to) if to / every > wanted => search.passed(to),
                Probe::Safe(to) | Probe::Trial(to) => index = to,
                end => return (end, index / every, replays),
            }
        }
        unreachable!()
    }

    #[test]
    fn one_replay_does_where_every_write_takes_effect() {
        assert_eq!(search(1, 777), (Probe::Found, 777, 1));
    }

    #[test]
    fn few_replays_do_where_nearly_every_write_fails() {
        for (every, wanted) in [(2, 29_999), (3, 1), (100, 333), (10_000, 5), (60_000, 1)] {
            let (end, revision, replays) = search(every, wanted);
            assert!((end, revision) == (Probe::Found, wanted) && replays <= 34, "{every}: {revision} after {replays}");
        }
    }

    #[test]
    fn a_revision_beyond_the_entries_is_not_found() {
        assert_eq!(search(2, 30_001).0, Probe::Lacking);
    }

    #[test]
    fn what_changes_no_key_is_taken_along_up_to_the_next_write() {
        let mut search = Search::new(1, vec![1, 5], 9);
        assert_eq!([search.next(0, 0), search.next(4, 1)], [Probe::Safe(4), Probe::Found]);
    }
}
