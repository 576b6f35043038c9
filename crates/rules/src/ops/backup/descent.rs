//! Lines of descent, and which backup holds the newest data.
//!
//! A restore or an order gives a cluster a new ID. A line is a first cluster and all that came from it in that way.

use std::collections::BTreeMap;

/// It also ends the walk through damaged notes that go in a circle.
const MOST_ANCESTORS: usize = 256;

/// The parent of each cluster that is known to have one, by their IDs.
#[derive(Clone, Debug, Default)]
pub struct Descent(BTreeMap<String, String>);

/// What a description says of its backup.
#[derive(Clone, Copy, Debug)]
pub struct Candidate<'a> {
    pub cluster: &'a str,
    pub revision: u64,
    /// In seconds since the epoch.
    pub taken: i64,
    pub proven: bool,
    /// Version 0.1.0 described it. That gave one ID to all first clusters with the same names and addresses.
    pub may_share_id: bool,
}

/// The numbers are places among the candidates.
#[derive(Debug, PartialEq, Eq)]
pub enum Latest {
    NoneProven,
    One(usize),
    /// The newest of each line.
    Unrelated(Vec<usize>),
    /// One and a later one with a lower revision, which may be of two clusters with one ID.
    Contradictory([usize; 2]),
}

impl Descent {
    /// The parent comes first among the `ancestors`.
    pub fn add(&mut self, cluster: &str, ancestors: &[String]) {
        let children = [cluster].into_iter().chain(ancestors.iter().map(String::as_str));
        for (child, parent) in children.zip(ancestors) {
            self.0.entry(child.into()).or_insert_with(|| parent.clone());
        }
    }

    /// The parent first.
    pub fn ancestors(&self, cluster: &str) -> Vec<String> {
        self.upwards(cluster).skip(1).map(str::to_owned).collect()
    }

    /// A line goes by the ID of its first cluster.
    pub fn line<'a>(&'a self, cluster: &'a str) -> &'a str {
        self.upwards(cluster).last().unwrap_or(cluster)
    }

    pub fn clusters(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flat_map(|(child, parent)| [child.as_str(), parent])
    }

    fn upwards<'a>(&'a self, cluster: &'a str) -> impl Iterator<Item = &'a str> {
        std::iter::successors(Some(cluster), |it| self.0.get(*it).map(String::as_str)).take(1 + MOST_ANCESTORS)
    }

    /// A proven one, for each line that has any. Of equals this takes the last.
    pub fn newest_of_each_line(&self, candidates: &[Candidate]) -> Vec<usize> {
        let mut best_of_cluster = BTreeMap::new();
        let rank = |at: usize| (candidates[at].proven, candidates[at].revision, candidates[at].taken, at);
        for (at, it) in candidates.iter().enumerate() {
            let best = best_of_cluster.entry(it.cluster).or_insert(at);
            *best = std::cmp::max_by_key(*best, at, |at| rank(*at));
        }
        let is_superseded = |cluster: &str| {
            let mut proven = best_of_cluster.iter().filter(|(_, at)| candidates[**at].proven);
            proven.any(|(other, _)| self.upwards(other).skip(1).any(|ancestor| ancestor == cluster))
        };
        let mut best_of_line = BTreeMap::new();
        for (cluster, &at) in &best_of_cluster {
            let best = best_of_line.entry(self.line(cluster)).or_insert(at);
            *best = std::cmp::max_by_key(*best, at, |at| (!is_superseded(candidates[*at].cluster), rank(*at)));
        }
        best_of_line.into_values().collect()
    }

    /// A line whose backups are all damaged counts too, as it may be the one that the operator is after.
    pub fn latest(&self, candidates: &[Candidate]) -> Latest {
        let newest = self.newest_of_each_line(candidates);
        match newest[..] {
            _ if newest.iter().all(|at| !candidates[*at].proven) => Latest::NoneProven,
            [at] => contradiction(candidates).map_or(Latest::One(at), Latest::Contradictory),
            _ => Latest::Unrelated(newest),
        }
    }
}

/// Any pair counts, as a rebuilt cluster may since have overtaken the revision of the one whose ID it got.
fn contradiction(candidates: &[Candidate]) -> Option<[usize; 2]> {
    let pairs = candidates.iter().enumerate().filter(|(_, it)| it.may_share_id).filter_map(|(at, earlier)| {
        let is_later_but_lower = |it: &Candidate| {
            it.cluster == earlier.cluster && it.taken > earlier.taken && it.revision < earlier.revision
        };
        let later = candidates.iter().enumerate().filter(|(_, it)| is_later_but_lower(it));
        later.max_by_key(|(_, it)| it.taken).map(|(other, _)| [at, other])
    });
    pairs.max_by_key(|[at, _]| (candidates[*at].proven, candidates[*at].revision))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn descent(chains: &[&[&str]]) -> Descent {
        let mut descent = Descent::default();
        chains.iter().for_each(|it| descent.add(it[0], &Vec::from_iter(it[1..].iter().map(|id| id.to_string()))));
        descent
    }

    fn backup(cluster: &str, revision: u64, taken: i64) -> Candidate<'_> {
        Candidate { cluster, revision, taken, proven: true, may_share_id: false }
    }

    fn damaged(candidate: Candidate) -> Candidate {
        Candidate { proven: false, ..candidate }
    }

    #[test]
    fn what_each_node_knows_adds_up_to_one_line() {
        let descent = descent(&[&["d", "c"], &["c", "b", "a"], &["e", "a"]]);
        assert_eq!(descent.ancestors("d"), ["c", "b", "a"]);
        assert_eq!(["d", "e", "a", "x"].map(|it| descent.line(it)), ["a", "a", "a", "x"]);
    }

    #[test]
    fn the_revision_counts_and_not_the_clock() {
        assert_eq!(descent(&[]).latest(&[backup("a", 9, 1), backup("a", 5, 2)]), Latest::One(0));
    }

    #[test]
    fn a_restored_cluster_is_newer_than_its_ancestors_whatever_their_revision() {
        let descent = descent(&[&["c", "b", "a"]]);
        assert_eq!(descent.latest(&[backup("c", 5, 1), backup("a", 9, 2)]), Latest::One(0));
        assert_eq!(descent.latest(&[damaged(backup("c", 5, 1)), backup("a", 9, 2)]), Latest::One(1));
    }

    #[test]
    fn of_two_branches_the_higher_revision_wins() {
        let descent = descent(&[&["c", "b", "a"], &["d", "a"]]);
        assert_eq!(descent.latest(&[backup("a", 99, 3), backup("d", 20, 1), backup("c", 10, 2)]), Latest::One(1));
    }

    #[test]
    fn unrelated_lines_are_never_chosen_among() {
        let (old, new) = (backup("a", 500, 1), backup("x", 1, 2));
        assert_eq!(descent(&[]).latest(&[backup("a", 400, 0), old, new]), Latest::Unrelated(vec![1, 2]));
        assert_eq!(descent(&[]).latest(&[damaged(old), new]), Latest::Unrelated(vec![0, 1]));
        assert_eq!(descent(&[]).latest(&[damaged(old), damaged(new)]), Latest::NoneProven);
        assert_eq!(descent(&[]).latest(&[]), Latest::NoneProven);
    }

    #[test]
    fn an_id_that_may_be_shared_holds_only_while_clock_and_revision_agree() {
        let old = Candidate { may_share_id: true, ..backup("a", 500, 5) };
        assert_eq!(descent(&[]).latest(&[old, backup("a", 400, 4)]), Latest::One(0));
        assert_eq!(descent(&[]).latest(&[old, backup("a", 2, 6)]), Latest::Contradictory([0, 1]));
        let overtaken = [backup("a", 600, 7), backup("a", 2, 6), old];
        assert_eq!(descent(&[]).latest(&overtaken), Latest::Contradictory([2, 1]));
        assert_eq!(descent(&[]).latest(&[backup("a", 600, 7), old]), Latest::One(0));
    }

    #[test]
    fn notes_that_go_in_a_circle_end() {
        assert_eq!(descent(&[&["a", "b", "a"]]).ancestors("a").len(), MOST_ANCESTORS);
    }
}
