//! One word on the pair's health, its cause, and the command to run next.

use serde::Serialize;

use super::cause::{Cause, Diagnosis};
use super::forecast::Forecast;
use super::pair::{Pair, Side};
use super::{Await, NodeState, degraded, outage, witness};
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
    pub cause: Cause,
    pub summary: String,
    /// None where all is well, or the agents are putting it right.
    pub next: Option<Advice>,
}

impl Verdict {
    pub fn of(pair: &Pair) -> Verdict {
        let decision = Forecast::of(pair.facts.clone()).decision;
        let witnessed = witness::outage(pair, &decision);
        let is_witnessed = witnessed.is_some();
        let server = pair.sides().find(|side| side.etcd.serving().is_some());
        let (health, lead, Diagnosis { cause, why, next }) = match server.zip(pair.serving()) {
            _ if pair.is_split() => {
                let names = pair.sides().map(Side::name).collect::<Vec<_>>().join(" and ");
                (Health::Down, names, Cause::Split.of(end_split(pair).cures(" serve two separate clusters")))
            }
            Some((_, status)) if pair.has_two_voters() => match degraded::redundancy_problem(pair, status) {
                Some(problem) => (Health::Degraded, "both members vote, but ".into(), problem),
                None => (Health::Redundant, String::new(), Cause::None.passing("both members vote and serve")),
            },
            Some((server, status)) => {
                let alone = if status.role() == Role::Alone { " alone" } else { "" };
                let problem = degraded::lagging(pair, server, status, &decision);
                (Health::Degraded, format!("{} serves{alone}: ", server.name), problem)
            }
            None => match outage::blindness(pair) {
                Some(problem) => (Health::Unknown, String::new(), problem),
                None => {
                    let problem = witnessed.unwrap_or_else(|| outage::diagnosis(pair, &decision));
                    (Health::Down, "no member is seen to serve: ".into(), problem)
                }
            },
        };
        let (cause, next) = match (health == Health::Down && !is_witnessed).then(|| by_command(pair)).flatten() {
            Some((cause, command)) => (cause, Some(command)),
            None => (cause, next),
        };
        Verdict { health, cause, summary: lead + &why, next }
    }
}

/// The command that does, with its checks, what Pacemaker's own tool would do blindly.
fn by_command(pair: &Pair) -> Option<(Cause, Advice)> {
    match (pair.here.place.state, &pair.peer) {
        (NodeState::Disabled, _) => {
            let unfinished = pair.operations.unfinished.iter().find(|it| it.stops_etcd)?;
            let hint = "This command has stopped etcd, and was cut short. Finish it:";
            Some((Cause::Unfinished, Advice::run(&unfinished.command).after(hint)))
        }
        (NodeState::Waiting(Await::Quorum, _), Some(peer)) if seed::check(pair, None).is_ok() => {
            let hint = format!(
                "Bring {0} back, and nothing is lost. Only if that is impossible, have it switched off and go on without it, which loses every write that only {0} has.",
                peer.name
            );
            Some((Cause::NoQuorum, Advice::run("podman-etcd seed").after(hint)))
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
