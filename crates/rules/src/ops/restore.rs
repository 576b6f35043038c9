//! When a snapshot may take the place of both nodes' data, and what that consists of.
//!
//! The new data is made beside the old while etcd still serves. With both instances stopped, one record then turns it
//! into an order that has been given, which the rules carry out like any other.

pub mod keys;
pub mod steps;

use super::{Lines, Plan, Refusal, describe, keep_off, needs_actions, refuse};
use crate::decide::{HIGHEST_CEILING, ORDER_BUMP, ceiling_above, highest_ceiling};
use crate::effects::{self, Effect};
use crate::health::{Activity, NodeState, Pair, Side};
use crate::state::advice::{Advice, word};
use crate::state::alarm::Kind;
use crate::state::attributes::Attribute;
use crate::state::data::Data;
use crate::state::etcd::Etcd;
use crate::state::facts::{Facts, Presence};

/// A restore and the first start write some pages themselves.
const HEADROOM: u64 = 256 << 10;

pub enum Readiness {
    Wait(String),
    /// An order that stands on one of these nodes would undo the restore.
    DropOrders(Vec<String>),
    Commit(Vec<Effect>),
}

/// `revision` is the snapshot's, and each node keeps so many `copies` of old data.
pub fn check(pair: &Pair, revision: u64, copies: usize) -> Result<Plan, Refusal> {
    let f = &pair.facts;
    // A restore disables the resource itself, and one that was cut short leaves it so.
    if !pair.here.place.is_open() {
        needs_actions(&pair.here)?;
    }
    if let Some(why) = f.unread() {
        return refuse(format!("cannot ask Pacemaker: {why}"), Advice::restart_pacemaker());
    }
    if let Some(problem) = f.here.start_problem.as_ref().map(|start_problem| start_problem.problem()) {
        return refuse(&problem.why, problem.cure.clone());
    }
    if pair.here.place.state.activity() == Some(Activity::Stopped) && pair.here.etcd.is_up() {
        return refuse("etcd runs here without Pacemaker, which cannot stop it", refresh(pair));
    }
    pair.peer.iter().try_for_each(|peer| can_be_stopped(pair, peer))?;

    let mut plan = Plan::default();
    pair.sides().for_each(|side| plan.push_with("Replaces", describe(side)));
    let loss = match pair.serving().map(|status| status.revision) {
        Some(now) if now > revision => ("every write", format!(" after revision {revision}; etcd is at {now}")),
        _ if pair.sides().all(|side| side.data() == Some(&Data::Empty)) => {
            ("nothing that either node still has", String::new())
        }
        _ => ("every write", " that the snapshot lacks".into()),
    };
    plan.push_with("Loses", (loss.0.into(), loss.1));
    plan.push(match copies {
        0 => ("Deletes", "each node's old data once both vote again, as max_backup_snapshots is 0".into()),
        _ => ("Keeps", format!("each node's old data, set aside; of such copies, the newest {copies} stay")),
    });
    if let Some(peer) = pair.peer.as_ref().filter(|peer| !peer.place.is_open() || !f.peer_is_online()) {
        let care = if f.peer_is_online() { "start it only while this node is up".into() } else { keep_off(peer).1 };
        plan.push((
            "Warning",
            format!("{} cannot start now, and sets its data aside on its return; {care}", peer.name()),
        ));
    }
    plan.extend(super::witness::of_order(pair));
    Ok(plan)
}

/// Whether a database of this size would take writes.
pub fn fits(database: u64, quota: u64) -> bool {
    database.saturating_add(HEADROOM) <= quota
}

/// What a snapshot brings back beside its keys.
pub fn side_effects(has_auth: bool, alarms: &[Kind]) -> Lines {
    let locks = "locks and leases: a lock's old and present holders both have it, so stop clients that elect a leader";
    let auth = if has_auth { "on: each node's certificate must name a user with the root role" } else { "off" };
    let mut plan = vec![
        ("Rewinds", locks.into()),
        ("Rewinds", format!("users, roles and passwords, and authentication will be {auth}")),
    ];
    if alarms.contains(&Kind::NoSpace) {
        plan.push(("Clears", "the NOSPACE alarm that was active when the snapshot was taken".into()));
    }
    if alarms.contains(&Kind::Corrupt) {
        plan.push((
            "Warning",
            "etcd's CORRUPT alarm was active when the snapshot was taken; the alarm is cleared, and any damage stays"
                .into(),
        ));
    }
    plan
}

fn refresh(pair: &Pair) -> Advice {
    Advice::run(format!("pcs resource refresh {}", pair.resource))
}

fn can_be_stopped(pair: &Pair, peer: &Side) -> Result<(), Refusal> {
    let (f, name) = (&pair.facts, peer.name());
    let start = || Advice::run("pcs cluster start").on(name);
    let fencing = f.cluster.known().is_some_and(|cluster| cluster.fencing);
    match f.presence() {
        _ if matches!(peer.place.state, NodeState::Unmanaged | NodeState::Blocked) => needs_actions(peer),
        Some(Presence::Stopped) if f.peer.etcd.is_up() => {
            refuse(format!("etcd runs on {name} without Pacemaker, which cannot stop it"), refresh(pair))
        }
        None | Some(Presence::Doubtful) => refuse(
            format!("{name} is unreachable, and not confirmed stopped or fenced"),
            Advice::run(format!("pcs stonith confirm {}", word(name))).after(format!(
                "Only once you have made sure that {name} has no power, as a mistake leaves two clusters:"
            )),
        ),
        Some(Presence::Offline) if peer.etcd.is_up() => {
            refuse(format!("etcd on {name} {}, where Pacemaker cannot stop it", peer.etcd), start())
        }
        Some(Presence::Offline) if !fencing => {
            refuse(format!("{name} is unreachable, and with fencing off nothing confirms that it has stopped"), start())
        }
        Some(Presence::Offline) => Ok(()),
        Some(_) if f.peer_is_shell() => refuse(
            format!("{name} runs the shell agent, which would not set its data aside for the restored data"),
            Advice::run("podman-etcd install --heartbeat").on(name),
        ),
        Some(_) => Ok(()),
    }
}

/// The revision that the restored data starts from. `known` are those of snapshots and of old data.
pub fn revision(pair: &Pair, known: impl IntoIterator<Item = u64>) -> u64 {
    let live = pair.sides().filter_map(|side| Some(side.etcd.status()?.revision));
    let demanded = pair.facts.here.record.known().and_then(|record| record.raise).map(|raise| raise.to);
    let all = known.into_iter().chain(live).chain(demanded).chain([highest_ceiling(&pair.facts)]);
    // Rounded up, as etcd goes on taking writes until it is stopped.
    ceiling_above(all.filter(|revision| *revision < HIGHEST_CEILING).max().unwrap_or(0)) + ORDER_BUMP
}

/// What to do once Pacemaker has been told to stop both instances. The new data is at `revision`.
pub fn readiness(f: &Facts, revision: u64) -> Readiness {
    let (here, peer) = (&f.here, &f.peer);
    if let Some(why) = f.unread() {
        return Readiness::Wait(format!("cannot ask Pacemaker: {why}"));
    }
    if here.launched || here.etcd != Etcd::Down || here.data == Data::InUse {
        return Readiness::Wait(format!("stopping etcd on {}", here.name));
    }
    let is_peer_stopped = match f.cluster.known().map(|cluster| (cluster.peer, cluster.fencing)) {
        _ if peer.etcd.is_up() => false,
        Some((Presence::Offline, fencing)) => fencing || here.single,
        Some((Presence::Stopped, _)) if here.single => true,
        Some((Presence::Stopped, _)) => f.peer_offer().is_some() || (peer.etcd == Etcd::Down && !f.peer_is_shell()),
        Some((Presence::Doubtful | Presence::Starting | Presence::Running, _)) | None => false,
    };
    if !is_peer_stopped {
        return Readiness::Wait(format!("stopping etcd on {}", peer.name));
    }
    let ordered = [(f.attribute(Attribute::ForceNewCluster).is_some(), &here.name), (f.peer_is_ordered(), &peer.name)];
    let ordered: Vec<_> = ordered.into_iter().filter(|(is, _)| *is).map(|(_, name)| name.clone()).collect();
    if ordered.is_empty() { Readiness::Commit(effects::restoring(f, revision)) } else { Readiness::DropOrders(ordered) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::refusal;

    use crate::health::testing::*;
    use crate::state::fact::Fact;
    use crate::state::facts::Cluster;
    use crate::state::orders::Orders;
    use crate::state::report::Report;

    fn seen_as(mut pair: Pair, peer: Presence, fencing: bool) -> Pair {
        pair.facts.cluster = Fact::Known(Cluster { fencing, managed: true, peer, stops_here: false });
        pair
    }

    fn with_attribute(mut pair: Pair, attribute: Attribute, value: &str) -> Pair {
        let Fact::Known(attributes) = &mut pair.facts.attributes else { unreachable!() };
        attributes.peer.insert(attribute, value.into());
        pair
    }

    fn commits(pair: &Pair) -> bool {
        matches!(readiness(&pair.facts, 0), Readiness::Commit(_))
    }

    #[test]
    fn a_peer_that_is_only_unreachable_is_a_reason_to_refuse() {
        for (presence, fencing) in [(Presence::Doubtful, true), (Presence::Offline, false)] {
            let pair = seen_as(alone_after_blackout(), presence, fencing);
            assert!(refusal(check(&pair, 1, 3)).starts_with("b is unreachable"));
            assert!(!commits(&pair));
        }
        let mut outside = alone_after_blackout();
        assert!(check(&outside, 1, 3).is_ok() && commits(&outside));
        peer_serves(&mut outside, serving(2, &[2]));
        assert!(refusal(check(&outside, 1, 3)).contains("Pacemaker cannot stop it") && !commits(&outside));
    }

    #[test]
    fn nothing_is_stopped_unless_both_can_be_and_this_node_can_start() {
        let changed = |change: fn(&mut Pair)| {
            let mut pair = healthy();
            change(&mut pair);
            check(&pair, 1, 3)
        };
        assert!(changed(|pair| hinder(&mut pair.here, NodeState::Disabled, "enable")).is_ok());
        assert!(
            refusal(changed(|pair| hinder(&mut pair.here, NodeState::Standby, "unstandby"))).ends_with("-> unstandby")
        );
        assert!(refusal(changed(|pair| hinder(peer(pair), NodeState::Blocked, "cleanup"))).ends_with("-> cleanup"));
        assert!(
            refusal(changed(|pair| pair.here.place.state = NodeState::Online(Activity::Stopped)))
                .contains("without Pacemaker")
        );
        assert!(refusal(check(&seen_as(healthy(), Presence::Stopped, true), 1, 3)).contains("on b without Pacemaker"));
    }

    #[test]
    fn the_plan_says_what_is_lost() {
        let loss =
            |pair| check(&pair, 50, 3).unwrap().lines().into_iter().find(|(label, _)| *label == "Loses").unwrap().1;
        assert_eq!(loss(healthy()), "every write after revision 50; etcd is at 70");
        assert!(loss(stopped(Data::Empty, Some(Data::Empty))).starts_with("nothing"));
        assert!(loss(stopped(Data::Empty, None)).starts_with("every write"));
        assert_eq!([3, 0].map(|copies| check(&healthy(), 50, copies).unwrap().lines()[3].0), ["Keeps", "Deletes"]);
    }

    #[test]
    fn a_database_fits_only_with_room_to_write() {
        assert_eq!([7 << 20, (8 << 20) - 4096, 9 << 20].map(|size| fits(size, 8 << 20)), [true, false, false]);
    }

    #[test]
    fn the_plan_says_what_goes_back_beside_the_keys() {
        let said = |has_auth, alarms: &[Kind]| format!("{:?}", side_effects(has_auth, alarms));
        for words in ["locks and leases", "users", "authentication will be off"] {
            assert!(said(false, &[]).contains(words), "{words}");
        }
        assert!(!said(false, &[]).contains("alarm") && said(true, &[]).contains("authentication will be on"));
        assert!(said(false, &[Kind::NoSpace]).contains("NOSPACE") && said(false, &[Kind::Corrupt]).contains("CORRUPT"));
    }

    #[test]
    fn nothing_is_replaced_while_either_instance_runs_or_has_an_order() {
        assert!(!commits(&healthy()) && !commits(&diverged()));
        let both_stopped = seen_as(diverged(), Presence::Stopped, true);
        assert!(commits(&both_stopped));
        let ordered = with_attribute(both_stopped, Attribute::ForceNewCluster, "b");
        assert!(matches!(readiness(&ordered.facts, 0), Readiness::DropOrders(nodes) if nodes == ["b"]));
    }

    #[test]
    fn the_revision_is_a_billion_above_all_that_is_known() {
        let with_ceiling = with_attribute(alone_after_blackout(), Attribute::RevisionCeiling, "7000000000");
        for (pair, known, highest) in
            [(healthy(), 5, 70), (healthy(), 3_000_000_000, 3_000_000_000), (with_ceiling, u64::MAX, 7_000_000_000)]
        {
            let above = revision(&pair, [known]) - highest - ORDER_BUMP;
            assert!((1_000_000..=2_000_000).contains(&above), "{above}");
        }
    }

    #[test]
    fn however_often_it_is_run_it_overrules_an_order_on_the_peer() {
        let mut pair = seen_as(diverged(), Presence::Stopped, true);
        let Fact::Known(Report::Offer(offer)) = &mut pair.facts.peer.report else { unreachable!() };
        offer.holding.orders = Orders([99, 0, 0, 0]);
        for nonce in 1..7 {
            pair.facts.here.nonce = nonce;
            let Readiness::Commit(effects) = readiness(&pair.facts, 0) else { unreachable!() };
            let record =
                effects.iter().find_map(|it| if let Effect::RecordRestored(it) = it { Some(*it) } else { None });
            assert_eq!(record.unwrap().orders.0[..2], [nonce, 99]);
            pair.facts.here.record = Fact::Known(record.unwrap());
        }
    }
}
