//! Which members are defragmented, and when that is safe. A member answers nobody meanwhile, but goes on voting.

pub mod steps;

use super::activity::respect_turn;
use super::restart::must_be_settled;
use super::{Plan, Refusal, refuse};
use crate::health::{Pair, Side, Verdict};
use crate::state::alarm::Kind;
use crate::state::etcd::Status;
use crate::state::log::Role;

/// OpenShift's thresholds.
const LEAST_SIZE: u64 = 100 << 20;
const LEAST_WASTE_PERCENT: u64 = 45;

#[derive(Clone, Copy, Default)]
pub struct Wish {
    pub if_needed: bool,
    pub compact: bool,
    /// Nobody is there to accept a pause.
    pub scheduled: bool,
}

fn waste_percent(status: &Status) -> u64 {
    status.size.saturating_sub(status.size_in_use).saturating_mul(100) / status.size.max(1)
}

/// The voters to defragment, the leader last.
pub fn turns(pair: &Pair, wish: Wish) -> Vec<(&Side, &Status)> {
    let is_due = |it: &Status| !wish.if_needed || (it.size >= LEAST_SIZE && waste_percent(it) >= LEAST_WASTE_PERCENT);
    let voters = pair.sides().filter_map(|side| Some((side, side.etcd.serving()?)));
    let mut due: Vec<_> = voters.filter(|(_, status)| is_due(status)).collect();
    due.sort_by_key(|(_, status)| status.leads());
    due
}

/// Holds before each member's turn.
pub fn must_be_fit(pair: &Pair) -> Result<(), Refusal> {
    let is_alone = pair.serving().is_some_and(|status| status.role() == Role::Alone) && !pair.is_split();
    if !is_alone && !pair.has_two_voters() {
        let verdict = Verdict::of(pair);
        return refuse(verdict.summary, verdict.next);
    }
    if is_alone { Ok(()) } else { must_be_settled(pair, None) }
}

pub fn check(pair: &Pair, wish: Wish) -> Result<Plan, Refusal> {
    respect_turn(pair)?;
    // Nobody is there to know whether the node that has the turn is about to use it.
    if let (true, Some(turn)) = (wish.scheduled, &pair.operations.turn) {
        return turn.refuse();
    }
    must_be_fit(pair)?;
    let due = turns(pair, wish);
    // Each node is asked again before its turn, so this only spares the question.
    if let Some(shortage) = due.iter().find_map(|(side, _)| pair.note(side, |notes| &notes.shortage)) {
        return refuse(shortage.why, shortage.cure);
    }
    let alone = due.iter().find(|(_, status)| status.role() == Role::Alone).map(|(side, _)| side.name());
    if let Some(name) = alone.filter(|_| wish.scheduled) {
        return refuse(format!("{name} is the only voter, so every client would have to wait"), None);
    }
    let mut plan = Plan::default();
    if let (true, Some(status)) = (wish.compact, pair.serving()) {
        plan.push_with("Compacts", ("the history before ".into(), format!("revision {} goes", status.revision)));
    }
    for (side, it) in &due {
        let figures = format!(": {} MiB, of which {}% is free", it.size >> 20, waste_percent(it));
        plan.push_with("Defragments", (side.name.clone(), figures));
    }
    plan.extend(match alone {
        Some(name) => {
            Some(("Costs", format!("a pause in all reads and writes until it ends: {name} is the only voter")))
        }
        None => {
            (!due.is_empty()).then(|| ("Costs", "a wait for each member's own clients, while the other serves".into()))
        }
    });
    Ok(plan)
}

/// Whether etcd's NOSPACE alarm stands.
pub fn is_full(pair: &Pair) -> bool {
    pair.sides().filter_map(|side| side.etcd.serving()).any(|status| status.has_alarm(Kind::NoSpace))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::testing::*;
    use crate::ops::refusal;
    use crate::state::etcd::Etcd;

    fn names(pair: &Pair, wish: Wish) -> Vec<&str> {
        turns(pair, wish).into_iter().map(|(side, _)| side.name()).collect()
    }

    #[test]
    fn the_leader_goes_last() {
        assert_eq!(names(&healthy(), Wish::default()), ["b", "a"]);
    }

    #[test]
    fn if_needed_takes_both_the_size_and_the_waste() {
        for (size, in_use, is_due) in [(100, 55, true), (100, 56, false), (99, 1, false)] {
            let mut pair = healthy();
            let Etcd::Answers(status) = &mut pair.here.etcd else { unreachable!() };
            (status.size, status.size_in_use) = (size << 20, in_use << 20);
            let wish = Wish { if_needed: true, ..Wish::default() };
            assert_eq!(names(&pair, wish) == ["a"], is_due, "{size} {in_use}");
            assert_eq!(check(&pair, wish).unwrap().is_empty(), !is_due);
        }
    }

    #[test]
    fn an_only_voter_is_warned_of_the_pause_and_never_paused_by_the_timer() {
        let mut pair = healthy();
        (pair.here.etcd, peer(&mut pair).etcd) = (serving(1, &[1]), Etcd::Down);
        assert!(check(&pair, Wish::default()).unwrap().lines()[1].1.contains("pause in all reads and writes"));
        assert!(refusal(check(&pair, Wish { scheduled: true, ..Wish::default() })).contains("only voter"));
    }

    #[test]
    fn a_lack_of_room_stands_in_the_way_and_no_other_problem() {
        let (mut pair, problem) = (healthy(), |why| Some(crate::state::advice::Advice::open_ports().cures(why)));
        peer(&mut pair).notes.as_mut().unwrap().rejoin_problem = problem("not enabled at boot");
        assert!(check(&pair, Wish::default()).is_ok());
        peer(&mut pair).notes.as_mut().unwrap().shortage = problem("not enough space");
        assert!(refusal(check(&pair, Wish::default())).starts_with("on b, not enough space"));
    }

    #[test]
    fn refuses_beside_a_voter_that_does_not_serve() {
        let mut pair = healthy();
        peer(&mut pair).etcd = Etcd::Silent;
        assert!(check(&pair, Wish::default()).is_err());
    }
}
