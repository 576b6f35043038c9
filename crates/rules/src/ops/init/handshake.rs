//! How a node makes sure that it alone makes the first cluster, whatever lock its command holds.
//!
//! As before any launch, it withdraws its offer and then reads both reports in one query. Of two nodes that do this at
//! once, at least one sees the other. However the attempt ends, the node stops its etcd, and only then offers what data it has.

use crate::state::data::Data;
use crate::state::fact::Fact;
use crate::state::report::{Active, Report};

#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(clippy::large_enum_variant, reason = "one value exists at a time, for a moment")]
pub enum Move {
    /// Publish this report, and read the reports again.
    Publish(Report),
    /// Start etcd as a new cluster.
    Launch,
    /// Make no cluster, as the named thing has changed.
    GiveUp(&'static str),
}

/// `is_blank` is whether this node has no data and runs no etcd. `own` and `peer` are from one query, and `peer` is `None`
/// if the map names no other node. A run begins with an `own` that is not known, as a killed run's claim proves nothing.
pub fn next(is_blank: bool, own: &Fact<Report>, peer: Option<&Fact<Report>>) -> Move {
    let claim = Report::Active(Active { alone: true, ..Active::default() });
    let is_empty = |report: &Fact<Report>| {
        report.known().and_then(Report::offer).is_some_and(|offer| offer.holding.data == Data::Empty)
    };
    if !is_blank {
        Move::GiveUp("the data directory")
    } else if own.known() != Some(&claim) {
        Move::Publish(claim)
    } else if peer.is_none_or(is_empty) {
        Move::Launch
    } else {
        Move::GiveUp("the peer's report")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::testing::*;

    #[test]
    fn a_cluster_is_made_only_beside_an_empty_offer_that_is_read_after_the_claim() {
        let empty = stopped(Data::Empty, Some(Data::Empty)).facts.peer.report;
        let Move::Publish(claim) = next(true, &empty, Some(&empty)) else { panic!("it did not withdraw its offer") };
        let claim = Fact::Known(claim);
        assert_eq!(next(true, &claim, Some(&empty)), Move::Launch);
        for peer in [&claim, &Fact::Absent, &Fact::not_asked()] {
            assert!(matches!(next(true, &claim, Some(peer)), Move::GiveUp(_)));
        }
    }
}
