//! How far a dead node's replacement has come.

use serde::{Deserialize, Serialize};

use super::next::{self, Journal, Next};
use super::{Refusal, must_be_plain, needs_actions, refuse};
use crate::health::{Pair, Verdict};
use crate::state::advice::Advice;
use crate::state::data::Data;
use crate::state::log::Role;

#[derive(Debug, PartialEq, Eq)]
pub enum Stage {
    /// The new machine has yet to be added to Pacemaker's cluster.
    Absent,
    Blank,
    Joining,
}

/// `renames`: `node_ip_map` has yet to get the new name or address.
pub fn check(pair: &Pair, renames: bool) -> Result<Stage, Refusal> {
    must_be_plain(pair.plain, "a node's replacement")?;
    let Some(peer) = &pair.peer else { return refuse("node_ip_map names no other node", None) };
    let name = peer.name();
    if pair.has_two_voters() || (renames && peer.place.is_present()) {
        let hint = format!("To give up only its data, run this on {name}. To replace the machine, power it off first.");
        return refuse(format!("{name} is not dead"), Advice::run("podman-etcd rejoin").on(name).after(hint));
    }
    if pair.is_split() || !pair.here.etcd.serving().is_some_and(|status| status.role() == Role::Alone) {
        let verdict = Verdict::of(pair);
        return refuse(format!("this node must first serve alone: {}", verdict.summary), verdict.next);
    }
    needs_actions(&pair.here)?;
    Ok(match peer.data() {
        _ if !peer.place.is_present() => Stage::Absent,
        Some(Data::Log(_) | Data::Damaged(_) | Data::InUse) => Stage::Joining,
        _ if peer.etcd.is_up() => Stage::Joining,
        Some(Data::Empty | Data::Unknown(_)) | None => Stage::Blank,
    })
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Goal {
    /// The new node's name.
    pub node: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// Puts the new node into `node_ip_map`, for which Pacemaker restarts this node's instance.
    Rename,
    Prepare,
}

impl next::Step for Step {
    fn stage(&self) -> (u64, String) {
        match self {
            Step::Rename => (5, "restarting etcd with the new node_ip_map".into()),
            Step::Prepare => (30, "preparing the new node".into()),
        }
    }
}

pub struct Sight<'a> {
    pub pair: &'a Pair,
    pub renames: bool,
    /// Pacemaker plans no stop or restart of the resource. That was read before `pair`.
    pub is_at_rest: bool,
    /// How the operator adds the new machine to Pacemaker's cluster.
    pub enrolment: Advice,
}

pub fn next(journal: &Journal<Goal, Step>, sight: Sight) -> Next<Step> {
    let (pair, node) = (sight.pair, &journal.goal.node);
    if sight.renames {
        return Next::Do(Step::Rename);
    }
    let serves = sight.is_at_rest && pair.here.place.is_started() && pair.here.etcd.serving().is_some();
    match check(pair, false) {
        _ if !serves && journal.may_have_done(&Step::Rename) => {
            Next::wait(5, "restarting etcd with the new node_ip_map")
        }
        Ok(Stage::Absent) => Next::stop(format!("{node} is not in Pacemaker's cluster yet"), sight.enrolment),
        Ok(Stage::Blank) if !journal.has_just_done(&Step::Prepare) => Next::Do(Step::Prepare),
        _ => journal.until_redundant(pair).unwrap_or(Next::done(format!("REDUNDANT: {node} has taken its place."))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::testing::*;
    use crate::ops::refusal;

    fn serving_beside(theirs: Option<Data>) -> Pair {
        let mut pair = stopped(log(1, &[1]), theirs);
        pair.here.etcd = serving(1, &[1]);
        pair
    }

    #[test]
    fn each_stage_follows_from_what_the_new_node_shows() {
        let stages = [None, Some(Data::Empty), Some(log(2, &[1]))].map(|it| check(&serving_beside(it), false).unwrap());
        assert_eq!(stages, [Stage::Absent, Stage::Blank, Stage::Joining]);
    }

    #[test]
    fn refuses_a_node_that_lives_and_a_survivor_that_does_not_serve() {
        assert!(refusal(check(&healthy(), false)).contains("b is not dead"));
        assert!(refusal(check(&serving_beside(Some(Data::Empty)), true)).contains("b is not dead"));
        assert!(refusal(check(&alone_after_blackout(), false)).ends_with("-> podman-etcd seed"));
    }
}
