//! Which node has the newer data, for an operator who must choose. Indexes alone do not say: a restore begins them anew,
//! and two only voters each count their own.

use std::cmp::Ordering;

use serde::Serialize;

use super::pair::Pair;
use crate::state::data::{Data, Holding};

#[derive(Debug, PartialEq, Serialize)]
pub struct Newer {
    /// `None` if the data is the same, if neither contains the other, or if that cannot be known.
    pub node: Option<String>,
    pub why: String,
}

type Named<'a> = (&'a str, &'a Holding);

impl Newer {
    /// `None` while a member serves, as that one's data is the cluster's, and where there is nothing to compare.
    pub fn of(pair: &Pair) -> Option<Newer> {
        let peer = pair.peer.as_ref().filter(|_| pair.serving().is_none())?;
        let (name, mine) = (pair.here.name(), pair.here.holding.as_ref()?);
        match &peer.holding {
            Some(theirs) => Newer::between((name, mine), (peer.name(), theirs)),
            None => Some(unheard((name, mine), peer.name(), pair.facts.peer_active().is_some_and(|it| it.alone))),
        }
    }

    pub fn between(one: Named, other: Named) -> Option<Newer> {
        let tests: [fn(Named, Named) -> Option<Newer>; 4] = [by_order, by_readability, by_rivalry, by_position];
        tests.into_iter().find_map(|test| test(one, other).or_else(|| test(other, one)))
    }
}

fn is(node: &str, why: String) -> Option<Newer> {
    Some(Newer { node: Some(node.into()), why })
}

fn neither(why: String) -> Option<Newer> {
    Some(Newer { node: None, why })
}

fn unheard((name, mine): Named, peer: &str, peer_is_alone: bool) -> Newer {
    let (node, why) = match (mine.alone, peer_is_alone) {
        (true, true) => (None, both_alone(name, peer)),
        (false, true) => (Some(peer), format!("{peer} has the newer data: it is the only voter, and {name} is not")),
        (true, false) => {
            let unless = format!("unless `seed` or `restore` has run on {peer} since, or this disk is an older image");
            (Some(name), format!("{name} was the only voter, so it has the newer data, {unless}"))
        }
        (false, false) => (None, format!("{peer} has not said what data it has, and may have newer data than {name}")),
    };
    Newer { node: node.map(String::from), why }
}

fn both_alone(a: &str, b: &str) -> String {
    format!(
        "{a} and {b} have each been the only voter, so each may have writes that the other lacks, whatever the indexes"
    )
}

fn by_order((a, mine): Named, (b, theirs): Named) -> Option<Newer> {
    (mine.overrules(theirs) && !theirs.overrules(mine)).then_some(())?;
    is(a, format!("`seed` or `restore` chose the data on {a}, so it counts as the newer, whatever {b} has written"))
}

fn by_readability((a, mine): Named, (b, theirs): Named) -> Option<Newer> {
    mine.data.log()?;
    match &theirs.data {
        Data::Log(_) => None,
        Data::Empty => is(a, format!("only {a} has data")),
        _ if theirs.alone && mine.alone => neither(both_alone(a, b)),
        _ if theirs.alone => {
            is(b, format!("{b} was the only voter, so it has the newer data, but its log cannot be read"))
        }
        _ if mine.alone => is(a, format!("{a} has the newer data: it was the only voter, and {b} was not")),
        _ => neither(format!("the log on {b} cannot be read, and may have had writes that {a} lacks")),
    }
}

fn by_rivalry((a, mine): Named, (b, theirs): Named) -> Option<Newer> {
    let (my_log, their_log) = (mine.data.log()?, theirs.data.log()?);
    if my_log.identity.cluster != their_log.identity.cluster {
        return neither(format!(
            "{a} and {b} have data of two different clusters, so their indexes cannot be compared"
        ));
    }
    match (mine.alone, theirs.alone) {
        (true, true) => neither(both_alone(a, b)),
        (true, false) if theirs.disproves(mine) => {
            is(b, format!("{b} has the newer data: {a} lacks writes that it once had, so its disk is an older copy"))
        }
        (true, false) => is(a, format!("{a} has the newer data: it was the only voter, and {b} was not")),
        (false, _) => None,
    }
}

fn by_position((a, mine): Named, (b, theirs): Named) -> Option<Newer> {
    match mine.data.log()?.position().cmp(&theirs.data.log()?.position()) {
        Ordering::Greater => is(a, format!("{a} has the newer data: its log goes further than that of {b}")),
        Ordering::Equal => neither(format!("{a} and {b} have the same data")),
        Ordering::Less => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::testing::*;
    use crate::state::log::ClusterId;
    use crate::state::orders::Orders;

    fn holding(member: u64, voters: &[u64], index: u64) -> Holding {
        let mut data = log(member, voters);
        if let Data::Log(log) = &mut data {
            (log.last_index, log.commit) = (index, index);
        }
        Holding::new(data, None)
    }

    /// The node that is named, which must be the same from either side.
    fn newer(a: &Holding, b: &Holding) -> Option<String> {
        let named = [Newer::between(("a", a), ("b", b)), Newer::between(("b", b), ("a", a))].map(|it| it.unwrap().node);
        assert_eq!(named[0], named[1]);
        named[0].clone()
    }

    #[test]
    fn the_longer_log_is_the_newer_only_between_two_voters_of_one_cluster() {
        let paired = holding(1, &[1, 2], 507);
        assert_eq!(newer(&paired, &holding(2, &[1, 2], 500)).unwrap(), "a");
        assert_eq!(newer(&paired, &holding(2, &[1, 2], 507)), None);
        assert_eq!(newer(&holding(1, &[1], 900), &holding(2, &[2], 600)), None);
        let mut foreign = holding(2, &[2], 1);
        if let Data::Log(log) = &mut foreign.data {
            log.identity.cluster = ClusterId(7);
        }
        assert_eq!(newer(&paired, &foreign), None);
        assert_eq!(newer(&paired, &Holding { outranks: true, orders: Orders([7, 0, 0, 0]), ..foreign }).unwrap(), "b");
    }

    #[test]
    fn the_only_voter_is_the_newer_unless_it_is_an_older_copy() {
        let paired = holding(1, &[1, 2], 507);
        assert_eq!(newer(&paired, &holding(2, &[2], 600)).unwrap(), "b");
        assert_eq!(newer(&paired, &holding(2, &[2], 202)).unwrap(), "a");
        let damaged = Holding::new(Data::Damaged("torn".into()), None);
        assert_eq!(newer(&paired, &damaged), None);
        assert_eq!(newer(&paired, &Holding { alone: true, ..damaged }).unwrap(), "b");
    }

    #[test]
    fn a_peer_that_has_not_spoken_may_be_the_newer_and_a_serving_pair_needs_no_choice() {
        let unheard = Newer::of(&alone_after_blackout()).unwrap();
        assert!(unheard.node.is_none() && unheard.why.contains("may have newer data"), "{unheard:?}");
        assert_eq!(Newer::of(&healthy()), None);
    }
}
