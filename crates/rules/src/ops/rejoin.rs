//! When a node's data may be given up.

pub mod steps;

use super::{Plan, Refusal, describe, needs_actions, needs_fit_host, refuse};
use crate::decide::Rule;
use crate::health::{Forecast, Pair};
use crate::state::advice::Advice;
use crate::state::log::Role;
use crate::state::report::Report;

/// Whether writes are given up. The peer must then raise its revision above this data's, which takes an order.
pub fn orders_peer(pair: &Pair) -> bool {
    matches!(Forecast::of(pair.facts.clone()).decision.rule, Rule::Diverged | Rule::OlderCopy)
}

pub fn check(pair: &Pair) -> Result<Plan, Refusal> {
    let (here, status) = (&pair.here, Advice::status);
    let Some(peer) = &pair.peer else { return refuse("this is the only copy: node_ip_map names no peer", None) };
    let name = peer.name();
    let decision = Forecast::of(pair.facts.clone()).decision;
    let is_disputed = orders_peer(pair);
    match peer.etcd.serving() {
        Some(_) if pair.is_split() => {
            let hint = "Stop this node's cluster first, then end the standby and rejoin.";
            return refuse(
                "this node serves a cluster of its own",
                Advice::run(format!("pcs node standby {}", here.name())).after(hint),
            );
        }
        Some(_) if is_disputed => needs_actions(peer)?,
        Some(_) => {}
        None if is_disputed && peer.holding.as_ref().is_some_and(|theirs| theirs.complete) => {
            needs_actions(peer)?;
        }
        None => return refuse(format!("this may be the only good copy: etcd on {name} {}", peer.etcd), status()),
    }
    needs_actions(here)?;
    needs_fit_host(&decision)?;
    if let Some(rejoin_problem) = here.notes.as_ref().and_then(|notes| notes.rejoin_problem.clone()) {
        return refuse(format!("this node could not rejoin: {}", rejoin_problem.why), rejoin_problem.cure);
    }
    // The peer is stopped for its order, and must be able to start again.
    if let Some(rejoin_problem) = pair.note(peer, |notes| &notes.rejoin_problem).filter(|_| is_disputed) {
        return refuse(format!("the revision could not be raised: {}", rejoin_problem.why), rejoin_problem.cure);
    }
    let is_own = is_disputed || pair.facts.here.role() == Some(Role::Alone);
    let loss =
        if is_own { "every write that only this node has" } else { "nothing, but there is one voter until it ends" };
    let mut plan = vec![("Sets aside", describe(here)), ("Copies", describe(peer)), ("Loses", loss.into())];
    if is_disputed {
        let known = pair.facts.peer.report.known().map(Report::orders).unwrap_or_default();
        if pair.facts.here.holding().has_order_beyond(known) {
            plan.push(("Undoes", "the order that chose the data on this node".into()));
        }
        plan.push(("Raises", format!("the revision on {name}, so that every watcher lists again")));
        let pause = "a pause in all reads and writes, as etcd is stopped for that";
        plan.extend(peer.etcd.serving().map(|_| ("Costs", pause.into())));
    }
    Ok(plan)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::testing::*;
    use crate::ops::refusal;
    use crate::state::data::Data;
    use crate::state::etcd::Etcd;
    use crate::state::notes::Notes;

    #[test]
    fn refuses_on_what_may_be_the_only_good_copy() {
        let mut corrupt = healthy();
        let Etcd::Answers(status) = &mut peer(&mut corrupt).etcd else { unreachable!() };
        (status.alarms, status.serving) = (vec!["memberID:2 alarm:CORRUPT ".into()], false);
        let damaged = stopped(log(1, &[1]), Some(Data::Damaged("checksum".into())));
        let behind = stopped(log(1, &[1]), Some(log(2, &[1, 2])));
        for pair in [alone_after_blackout(), damaged, behind, corrupt] {
            assert!(refusal(check(&pair)).contains("only good copy"));
        }
    }

    #[test]
    fn gives_up_a_voter_for_nothing_and_diverged_data_at_a_cost() {
        assert!(check(&healthy()).unwrap()[2].1.starts_with("nothing"));
        assert!(check(&diverged()).unwrap()[2].1.starts_with("every write"));
    }

    #[test]
    fn stops_no_peer_that_could_not_start_again() {
        let mut pair = diverged();
        peer_serves(&mut pair, serving(2, &[2]));
        let rejoin_problem = Some(Advice::run("mv FILES OTHER_DISK").cures("the disk is full"));
        peer(&mut pair).notes = Some(Notes { rejoin_problem, ..Notes::default() });
        assert!(refusal(check(&pair)).contains("on b, the disk is full"));
    }

    #[test]
    fn raises_the_revision_wherever_writes_go_even_at_the_price_of_a_pause() {
        let labels = |pair: &Pair| Vec::from_iter(check(pair).unwrap().into_iter().skip(3).map(|(label, _)| label));
        let mut beside_server = diverged();
        peer_serves(&mut beside_server, serving(2, &[2]));
        assert_eq!([&beside_server, &diverged(), &healthy()].map(orders_peer), [true, true, false]);
        assert_eq!(
            [&beside_server, &diverged(), &healthy()].map(labels),
            [vec!["Raises", "Costs"], vec!["Raises"], vec![]]
        );
    }
}
