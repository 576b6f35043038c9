//! One word on the pair's health, its cause, and the command to run next.

use serde::Serialize;

use super::forecast::Forecast;
use super::pair::{Pair, Side};
use super::{Await, NodeState, degraded, outage};
use crate::decide::keep_chosen;
use crate::ops::seed;
use crate::state::advice::Advice;
use crate::state::log::Role;
use crate::state::orders::Orders;

/// The discriminant is the exit code of `status`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    Redundant = 0,
    Degraded = 1,
    Down = 2,
    Unknown = 3,
}

#[derive(Debug)]
pub struct Verdict {
    pub health: Health,
    pub summary: String,
    /// None where all is well, or the agents are putting it right.
    pub next: Option<Advice>,
}

impl Verdict {
    pub fn of(pair: &Pair) -> Verdict {
        let decision = Forecast::of(pair.facts.clone()).decision;
        let server = pair.sides().find(|side| side.etcd.serving().is_some());
        let (health, lead, (why, next)) = match server.zip(pair.serving()) {
            _ if pair.is_split() => {
                let names = pair.sides().map(Side::name).collect::<Vec<_>>().join(" and ");
                (Health::Down, names, end_split(pair).cures(" serve two separate clusters").into())
            }
            Some((_, status)) if pair.has_two_voters() => match degraded::redundancy_problem(pair, status) {
                Some(problem) => (Health::Degraded, "both members vote, but ".into(), problem),
                None => (Health::Redundant, String::new(), ("both members vote and serve".into(), None)),
            },
            Some((server, status)) => {
                let alone = if status.role() == Role::Alone { " alone" } else { "" };
                let problem = degraded::lagging(pair, server, status, &decision);
                (Health::Degraded, format!("{} serves{alone}: ", server.name), problem)
            }
            None => match outage::blindness(pair) {
                Some(problem) => (Health::Unknown, String::new(), problem.into()),
                None => (Health::Down, "no member is seen to serve: ".into(), outage::cause(pair, &decision)),
            },
        };
        Verdict {
            health,
            summary: lead + &why,
            next: if health == Health::Down { by_command(pair).or(next) } else { next },
        }
    }
}

/// The command that does, with its checks, what Pacemaker's own tool would do blindly.
fn by_command(pair: &Pair) -> Option<Advice> {
    match (pair.here.place.state, &pair.peer) {
        (NodeState::Disabled, _) => {
            let unfinished = pair.operations.unfinished.iter().find(|it| it.stops_etcd)?;
            Some(Advice::run(&unfinished.command).after("This command has stopped etcd, and was cut short. Finish it:"))
        }
        (NodeState::Waiting(Await::Quorum, _), Some(peer)) if seed::check(pair, None).is_ok() => {
            let hint = format!(
                "Bring {0} back, and nothing is lost. Only if that is impossible, have it switched off and go on without it, which loses every write that only {0} has.",
                peer.name
            );
            Some(Advice::run("podman-etcd seed").after(hint))
        }
        _ => None,
    }
}

fn end_split(pair: &Pair) -> Advice {
    let (f, own) = (&pair.facts, pair.facts.here.own_record());
    let mine = own.map(|record| (record.outranks, record.orders)).unwrap_or_default();
    let theirs = f.peer_active().map(|active| (active.outranks, active.orders));
    let is_chosen =
        |(outranks, orders): (bool, Orders), (_, known): (bool, Orders)| outranks && !known.know_newest_of(orders);
    match theirs.map(|theirs| (is_chosen(mine, theirs), is_chosen(theirs, mine))) {
        Some((true, false)) => keep_chosen(&f.here.name, &f.peer.name),
        Some((false, true)) => keep_chosen(&f.peer.name, &f.here.name),
        _ => Advice::run("pcs node standby NODE").after(
            "Choose the data to keep, and stop the other node, whose own writes are then given up. \
             `podman-etcd status` names the next step.",
        ),
    }
}
