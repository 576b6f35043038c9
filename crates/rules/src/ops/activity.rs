//! What commands are doing to the pair: one that runs, those that were cut short, and a node's turn to stop.

use serde::{Deserialize, Serialize};

use super::{Refusal, refuse};
use crate::health::{NodeState, Pair, Side};
use crate::state::advice::{Advice, word};
use crate::state::log::MemberId;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Operations {
    /// The command that holds the pair's lock, unless it is the one that looks.
    pub running: Option<Running>,
    pub unfinished: Vec<Unfinished>,
    /// The turn is left out once it has ended.
    pub turn: Option<Turn>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Running {
    pub command: String,
    pub node: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct Unfinished {
    /// The whole command line that finishes it.
    pub command: String,
    /// The node on which it last ran.
    pub node: String,
    /// When it was begun, in seconds since the epoch.
    pub began: i64,
    /// It has disabled the resource, which nothing else should then enable.
    #[serde(skip)]
    pub stops_etcd: bool,
}

/// The yes that `can-stop --wait` has given to a node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    pub node: String,
    /// The node's member at that time. A node that stops comes back as a new one.
    pub member: Option<MemberId>,
    /// The node was trying to start, so it can become a voter without having stopped, and that does not end the turn.
    pub was_starting: bool,
    /// When the turn ends in any case, in seconds since the epoch.
    pub until: i64,
}

impl Running {
    pub fn refusal(&self) -> Refusal {
        let why = format!("{} is under way on {}", self.command, self.node);
        Refusal { why, next: Some(Advice::see("podman-etcd status --watch")) }
    }
}

impl Turn {
    /// Refuses while the node is on its way to a member, as a later look could not tell that from its return.
    pub fn give(pair: &Pair, node: &str, until: i64) -> Result<Turn, Refusal> {
        let member = member_on(pair, node);
        let may_start = |side: &Side| matches!(side.place.state, NodeState::Online(_) | NodeState::Joining);
        let was_starting = member.is_none() && pair.sides().any(|side| side.name == node && may_start(side));
        if was_starting && super::upgrade::problem(pair, node).is_none() {
            return refuse(format!("{node} is about to join"), Advice::see("podman-etcd status --watch"));
        }
        Ok(Turn { node: node.into(), member, was_starting, until })
    }

    pub fn stands(&self, pair: &Pair, now: i64) -> bool {
        let member = member_on(pair, &self.node);
        let is_back = pair.has_two_voters() && member != self.member && !self.was_starting;
        now < self.until && !is_back && pair.sides().any(|side| side.name == self.node)
    }

    pub fn refuse<T>(&self) -> Result<T, Refusal> {
        let release = Advice::see(format!("podman-etcd can-stop {} --release", word(&self.node)));
        let hint = "The turn ends when that node is back. If it will not stop after all:";
        refuse(format!("{} has the turn to stop", self.node), release.after(hint))
    }
}

pub fn member_on(pair: &Pair, node: &str) -> Option<MemberId> {
    Some(pair.sides().find(|side| side.name == node)?.etcd.status()?.identity.member)
}

/// A command must not take a member out while the other node may be about to stop. The node that has the turn may use it.
pub fn respect_turn(pair: &Pair) -> Result<(), Refusal> {
    match &pair.operations.turn {
        Some(turn) if turn.node != pair.here.name && pair.has_two_voters() => turn.refuse(),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::testing::*;
    use crate::state::etcd::Etcd;

    #[test]
    fn a_turn_lasts_until_its_node_is_back_as_a_new_voter_or_its_time_is_up() {
        let turn = |member| Turn { node: "b".into(), member: Some(MemberId(member)), was_starting: false, until: 100 };
        let mut away = healthy();
        (away.here.etcd, peer(&mut away).etcd) = (serving(1, &[1]), Etcd::Down);
        assert!(turn(2).stands(&healthy(), 99) && turn(2).stands(&away, 99));
        assert!(!turn(2).stands(&healthy(), 100) && !turn(7).stands(&healthy(), 99));
        assert!(Turn::give(&away, "b", 100).is_err());
        peer(&mut away).notes.as_mut().unwrap().failed_step = Some(Advice::run("podman pull x").cures("no image"));
        assert!(Turn::give(&away, "b", 100).unwrap().stands(&healthy(), 99));
        peer(&mut away).place.state = NodeState::Standby;
        assert!(!Turn::give(&away, "b", 100).unwrap().stands(&healthy(), 99));
    }
}
