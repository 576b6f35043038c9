//! When a node may be ordered to go on alone.

pub mod steps;

use super::{Plan, Refusal, describe, keep_off, needs_actions, needs_fit_host, refuse};
use crate::decide::Step;
use crate::health::{Await, Forecast, Newer, NodeState, Pair, Side};
use crate::state::advice::Advice;
use crate::state::data::Data;
use crate::state::etcd::Etcd;
use crate::state::fact::Fact;
use crate::state::facts::Presence;
use crate::state::log::Role;

pub fn check(pair: &Pair, last_written: Option<&str>) -> Result<Plan, Refusal> {
    let here = &pair.here;
    if here.etcd.serving().is_some() {
        return refuse("this node serves already", Advice::status());
    }
    pair.peer.iter().try_for_each(must_not_serve)?;
    if here.data() == Some(&Data::Empty) {
        return refuse("this node has no data to go on with", Advice::status());
    }
    let fences = must_fence(pair);
    if fences.is_none() {
        needs_actions(here)?;
    }
    let mut ordered = pair.facts.clone();
    if let (Some(_), Fact::Known(cluster)) = (fences, &mut ordered.cluster) {
        cluster.peer = Presence::Offline;
    }
    ordered.here.rescue = true;
    let decision = Forecast::of(ordered).decision;
    needs_fit_host(&decision)?;
    if decision.step == Step::DropOrder {
        return refuse(decision.reason, Advice::status());
    }

    let written = last_written.map(|time| format!(", last written {time}")).unwrap_or_default();
    let (mut plan, (keeps, figures)) = (Plan::default(), describe(here));
    plan.push_with("Keeps", (keeps, figures + &written));
    if let Some(peer) = &pair.peer {
        plan.push_with("Peer", describe(peer));
        Newer::of(pair).into_iter().for_each(|newer| plan.push_with("Newer", (String::new(), newer.why)));
        plan.push(("Loses", loss(pair, peer)));
    }
    let how = "its fence device switches it off. Only if that fails are you asked for your word that it is off";
    plan.extend(fences.map(|peer| ("Fences", format!("{peer}: {how}"))));
    if !matches!(here.data().and_then(Data::role), Some(Role::Alone | Role::Paired | Role::Crowded)) {
        plan.push(("Loses", "what is only in this node's log, as the cluster is rebuilt from its database".into()));
    }
    plan.extend(pair.peer.as_ref().filter(|_| !pair.facts.peer_is_online()).map(keep_off));
    plan.extend(super::witness::of_order(pair));
    Ok(plan)
}

/// The peer, if Pacemaker runs no action here until that is known to be off, and is not about to see to it.
pub fn must_fence(pair: &Pair) -> Option<&str> {
    let is_stuck = matches!(pair.here.place.state, NodeState::Waiting(Await::Quorum | Await::FailedFencing, _));
    if is_stuck { pair.peer.as_ref().map(Side::name) } else { None }
}

fn must_not_serve(peer: &Side) -> Result<(), Refusal> {
    let name = peer.name();
    match &peer.etcd {
        Etcd::Answers(status) if status.serving => {
            let hint = format!("To keep this node's data all the same, first run `pcs node standby {name}`.");
            refuse(format!("{name} serves, and there must not be two clusters"), Advice::status().after(hint))
        }
        Etcd::Untrusted(why) => refuse(format!("cannot tell whether {name} serves: {why}"), Advice::status()),
        _ => Ok(()),
    }
}

fn loss(pair: &Pair, peer: &Side) -> String {
    let name = peer.name();
    let went_alone = pair.facts.standalone_names_peer() || pair.facts.peer_active().is_some_and(|active| active.alone);
    match &peer.holding {
        Some(theirs) if theirs.data == Data::Empty && !theirs.alone => format!("nothing that {name} still has"),
        Some(theirs) if theirs.alone => format!("every write that {name} took alone; its data is set aside"),
        Some(_) => format!("any write that only {name} has; its data is set aside"),
        None if went_alone => format!("every write that {name} took alone, as it is known to have gone on alone"),
        None => format!("every write that {name} took after this node stopped, if it went on alone"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::testing::*;
    use crate::ops::refusal;
    use crate::state::facts::StartProblem;

    fn refused(pair: &Pair) -> String {
        refusal(check(pair, None))
    }

    #[test]
    fn refuses_while_either_node_serves_or_may() {
        assert!(refused(&healthy()).contains("serves already"));
        let mut pair = diverged();
        peer_serves(&mut pair, serving(2, &[2]));
        assert!(refused(&pair).contains("b serves"));
        peer(&mut pair).etcd = Etcd::bad_certificate("expired");
        assert!(refused(&pair).contains("cannot tell whether b serves"));
    }

    #[test]
    fn leaves_no_order_that_could_not_be_used() {
        assert!(refused(&stopped(Data::Empty, None)).contains("no data"));
        let mut pair = alone_after_blackout();
        pair.facts.here.start_problem =
            Some(StartProblem::Certificate(Advice::run("podman-etcd certs renew").cures("a.crt: expired")));
        assert_eq!(refused(&pair), "a.crt: expired -> podman-etcd certs renew");
        hinder(&mut pair.here, NodeState::Standby, "pcs node unstandby a");
        assert!(refused(&pair).ends_with("-> pcs node unstandby a"));
    }

    #[test]
    fn without_quorum_the_plan_is_to_fence_the_peer() {
        let mut pair = alone_after_blackout();
        hinder(&mut pair.here, NodeState::Waiting(Await::Quorum, Activity::Stopped), "pcs quorum unblock");
        assert!(check(&pair, None).unwrap().lines().iter().any(|(label, _)| *label == "Fences"));
    }

    #[test]
    fn says_what_could_be_lost() {
        let losses = |pair| {
            Vec::from_iter(check(&pair, None).unwrap().lines().into_iter().filter(|it| it.0 == "Loses").map(|it| it.1))
        };
        assert_eq!(losses(diverged()), ["every write that b took alone; its data is set aside"]);
        assert!(losses(alone_after_blackout())[0].ends_with("if it went on alone"));
        assert!(losses(stopped(log(1, &[2]), None))[1].contains("rebuilt from its database"));
    }
}
