//! When a node may be fenced for practice.

use super::restart::{must_be_calm, must_be_idle};
use super::{Plan, Refusal, refuse};
use crate::health::{Pair, alarm};
use crate::state::advice::{Advice, word};

pub fn check(pair: &Pair, node: &str) -> Result<Plan, Refusal> {
    let Some(peer) = &pair.peer else { return refuse("this is the only node", None) };
    if node.eq_ignore_ascii_case(&pair.here.name) {
        let there = Advice::run(format!("podman-etcd drill {}", word(node))).on(&peer.name);
        return refuse("a node cannot watch its own drill", there);
    }
    if !node.eq_ignore_ascii_case(&peer.name) {
        return refuse(format!("the peer is {}", peer.name), None);
    }
    must_be_idle(pair)?;
    alarm(pair).map_or(Ok(()), |it| refuse::<_, Refusal>(it.why, it.cure))?;
    must_be_calm(pair, None)?;
    Ok(vec![
        ("Fences", format!("{}: its power is cut, with everything that runs there", peer.name)),
        ("Costs", "an outage of some seconds, and one voter until it has booted and rejoined".into()),
    ])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::testing::*;
    use crate::ops::refusal;

    #[test]
    fn only_the_peer_of_a_redundant_pair_is_fenced() {
        assert!(check(&healthy(), "B").is_ok());
        assert!(refusal(check(&healthy(), "a")).ends_with("-> podman-etcd drill a"));
        assert!(refusal(check(&healthy(), "c")).contains("the peer is b"));
        let mut unproven = healthy();
        unproven.facts.here.permit = None;
        assert!(refusal(check(&unproven, "b")).contains("yet to prove"));
    }
}
