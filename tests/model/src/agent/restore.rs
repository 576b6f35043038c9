//! `podman-etcd restore`, from the moment that it has the lock. Standby stands for the disabled resource, and can end
//! at any time, except where the restore must win.

use rules::decide::Rule;
use rules::ops::restore::{Readiness, readiness};
use rules::state::facts::{Occasion, Presence};

use super::facts;
use super::look::{Answer, Look, Reads};
use super::moves::{self, Move, Parts};
use crate::guards::Guard;
use crate::recovery;
use crate::setup::Setup;
use crate::world::{Instance, Node, SIDES, Side, Task, World};

impl World {
    /// Returns whether the command does anything now.
    pub fn run_restore(&mut self, side: Side, setup: &Setup) -> bool {
        let node = &self[side];
        if !node.is_online() || node.task != Task::Idle || node.instance == Instance::Unprobed {
            return false;
        }
        if setup.order_must_win && !self.nodes.iter().all(|node| node.standby) {
            return false;
        }
        let mut look = Look { nonce: self.unused_order(side), ..Look::local(self, side, Occasion::Notify, setup) };
        look.read_on(self, Reads::ALL, None);
        if setup.lacks(Guard::RestoreAfterPeerStops) {
            (look.presence, look.peer_etcd) = (Some(Presence::Offline), Some(Answer::Down));
        }
        match readiness(&facts::facts(&look), 0) {
            Readiness::Wait(_) => return false,
            Readiness::DropOrders(_) => SIDES.into_iter().for_each(|on| self[on].attributes.force_new_cluster = false),
            Readiness::Commit(effects) => {
                let parts = Parts::of(&Vec::from_iter(effects.iter().filter_map(|effect| moves::part(effect, &look))));
                self[side].task =
                    Task::Acting { occasion: Occasion::Notify, rule: Rule::Ordered, step: Move::Restore, parts };
            }
        }
        true
    }

    /// Runs the whole command, with nothing in its way.
    pub fn restored(mut self, side: Side, setup: &Setup) -> Result<World, &'static str> {
        let in_standby = self.nodes.map(|node| node.standby);
        self.nodes.iter_mut().for_each(|node| node.standby = true);
        self = recovery::at_rest(self, setup);
        while !self[side].is_restoring() {
            if !self.run_restore(side, setup) {
                return Err("the restore that status advises cannot go ahead");
            }
        }
        while self[side].is_restoring() {
            self.advance(side, None, setup);
        }
        SIDES.into_iter().for_each(|on| self[on].standby = in_standby[on as usize]);
        Ok(self)
    }
}

impl Node {
    /// Pacemaker knows nothing of a restore, but an action on this node waits for its lock.
    pub fn is_restoring(&self) -> bool {
        matches!(self.task, Task::Acting { step: Move::Restore, .. })
    }
}
