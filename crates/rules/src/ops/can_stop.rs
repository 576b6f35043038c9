//! Whether a node can be stopped now, with etcd still serving all its data.

use super::restart::must_be_calm;
use super::{Refusal, needs_actions, refuse};
use crate::health::{Pair, Verdict, alarm};
use crate::state::advice::Advice;
use crate::state::attributes::Attribute;
use crate::state::log::Role;

/// Why it can.
pub fn check(pair: &Pair, node: &str) -> Result<String, Refusal> {
    let Some(other) = pair.sides().find(|side| side.name != node) else {
        return refuse(format!("{node} is the only node"), None);
    };
    let (name, verdict) = (other.name(), Verdict::of(pair));
    let is_only_voter = |name: &str| {
        let side = pair.sides().find(|side| side.name == name);
        side.and_then(|side| side.etcd.serving()).is_some_and(|status| status.role() == Role::Alone)
    };
    if pair.is_split() || alarm(pair).is_some() {
        return refuse(verdict.summary, verdict.next);
    }
    if is_only_voter(node) {
        return refuse(format!("only {node} has the current data; {}", verdict.summary), verdict.next);
    }
    if let Some(running) = &pair.operations.running {
        return Err(running.refusal());
    }
    if let Some(turn) = pair.operations.turn.as_ref().filter(|turn| turn.node != node && !is_only_voter(name)) {
        return turn.refuse();
    }
    if !is_only_voter(name) {
        return must_be_calm(pair, None).map(|()| format!("{name} votes too, and would serve as the only voter"));
    }
    needs_actions(other)?;
    let (facts, flag) = (&pair.facts, Attribute::RestartNoLeave);
    let restarts = if name == pair.here.name { facts.attribute(flag) } else { facts.peer_attribute(flag) }.is_some();
    if restarts || !other.place.is_started() {
        let state = if restarts { "restarting" } else { other.place.state.word() };
        return refuse(format!("{name}, the only voter, is {state}"), Advice::see("podman-etcd status --watch"));
    }
    Ok(format!("{name} serves as the only voter"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::testing::*;
    use crate::ops::activity::{Running, Turn};
    use crate::ops::refusal;
    use crate::state::etcd::Etcd;

    #[test]
    fn either_node_of_a_redundant_pair_can_stop_and_neither_of_one_that_is_down() {
        for node in ["a", "b"] {
            assert!(check(&healthy(), node).is_ok());
            assert!(refusal(check(&diverged(), node)).contains("diverged"));
        }
    }

    #[test]
    fn beside_an_only_voter_just_the_other_node_can_stop() {
        let mut pair = healthy();
        (pair.here.etcd, peer(&mut pair).etcd) = (serving(1, &[1]), Etcd::Down);
        assert_eq!(check(&pair, "b").unwrap(), "a serves as the only voter");
        assert!(refusal(check(&pair, "a")).starts_with("only a has the current data"));
        hinder(&mut pair.here, NodeState::Standby, "pcs node unstandby a");
        assert!(refusal(check(&pair, "b")).ends_with("pcs node unstandby a"));
    }

    #[test]
    fn only_the_node_that_has_the_turn_can_stop() {
        let mut pair = healthy();
        pair.operations.turn = Some(Turn { node: "b".into(), member: None, was_starting: false, until: 1 });
        assert!(check(&pair, "b").is_ok() && refusal(check(&pair, "a")).starts_with("b has the turn"));
    }

    #[test]
    fn nobody_stops_beside_an_unproven_voter_or_during_a_job() {
        let mut pair = healthy();
        pair.facts.here.permit = None;
        assert!(refusal(check(&pair, "b")).contains("yet to prove"));
        let mut pair = healthy();
        pair.operations.running = Some(Running { command: "defrag".into(), node: "b".into() });
        assert!(refusal(check(&pair, "a")).contains("defrag is under way on b"));
    }
}
