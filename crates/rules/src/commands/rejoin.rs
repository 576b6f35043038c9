//! When a node's data may be given up.

use super::{Plan, Refusal, describe, needs_actions, needs_fit_host, refuse};
use crate::decide::Rule;
use crate::screen::{Forecast, Pair};
use crate::state::advice::Advice;
use crate::state::log::Role;

pub fn check(pair: &Pair) -> Result<Plan, Refusal> {
    let (here, status) = (&pair.here, || Advice::run("podman-etcd status"));
    let Some(peer) = &pair.peer else { return refuse("this is the only copy: node_ip_map names no peer", None) };
    let name = peer.name();
    let decision = Forecast::of(pair.facts.clone()).decision;
    let is_disputed = matches!(decision.rule, Rule::Diverged | Rule::OlderCopy);
    match peer.etcd.serving() {
        Some(_) if pair.is_split() => {
            let hint = "Stop this node's cluster first, then end the standby and rejoin.";
            return refuse(
                "this node serves a cluster of its own",
                Advice::run(format!("pcs node standby {}", here.name())).after(hint),
            );
        }
        Some(_) => {}
        None if is_disputed && peer.holding.as_ref().is_some_and(|theirs| theirs.complete) => {
            needs_actions(peer)?;
        }
        None => return refuse(format!("this may be the only good copy: etcd on {name} {}", peer.etcd), status()),
    }
    needs_actions(here)?;
    needs_fit_host(&decision)?;
    if let Some(weakness) = here.notes.as_ref().and_then(|notes| notes.weakness.clone()) {
        return refuse(format!("this node could not rejoin: {}", weakness.why), weakness.cure);
    }
    let is_own = is_disputed || pair.facts.here.role() == Some(Role::Alone);
    let loss =
        if is_own { "every write that only this node has" } else { "nothing, but there is one voter until it ends" };
    let mut plan = vec![("Sets aside", describe(here)), ("Copies", describe(peer)), ("Loses", loss.into())];
    // Only a peer that has yet to serve is given an order, which raises its revision.
    if is_disputed && peer.etcd.serving().is_some() {
        plan.push((
            "Then",
            format!("restart every client that watches, such as API servers: {name} keeps its revision"),
        ));
    }
    Ok(plan)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::commands::refusal;
    use crate::screen::testing::*;
    use crate::state::data::Data;
    use crate::state::etcd::Etcd;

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
    fn names_the_watchers_where_writes_go_and_the_revision_stays() {
        let names_them =
            |pair: &Pair| check(pair).unwrap().iter().any(|(_, text)| text.contains("client that watches"));
        let mut beside_server = diverged();
        peer_serves(&mut beside_server, serving(2, &[2]));
        assert!(names_them(&beside_server));
        assert!(!names_them(&diverged()) && !names_them(&healthy()));
    }
}
