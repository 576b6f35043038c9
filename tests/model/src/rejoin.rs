//! Runs the shipped steps of `podman-etcd rejoin`, once the faults have stopped.

use rules::ops::next::{Journal, Next};
use rules::ops::rejoin::steps::{self, Goal, Sight, Step};
use rules::state::etcd::Etcd;

use crate::agent::facts;
use crate::recovery::{self, MOST_ROUNDS};
use crate::setup::Setup;
use crate::world::{Instance, SIDES, Side, World};

impl World {
    /// Returns the state in which the command ends, or in which it waits for time to pass. Standby stands for the
    /// disabled resource. The command looks after every round, so it takes each step as early as the rules let it.
    pub fn rejoined(mut self, side: Side, goal: Goal, setup: &Setup) -> Result<World, &'static str> {
        let in_standby = self.nodes.map(|node| node.standby);
        let mut journal = Journal::new(goal);
        for _ in 0..MOST_ROUNDS {
            match steps::next(&journal, &self.seen_by_rejoin(side)) {
                Next::Do(step) => {
                    match step {
                        Step::Renounce => self[side].memo.renounced = true,
                        Step::Disable => SIDES.into_iter().for_each(|on| self[on].standby = true),
                        Step::OrderPeer => self[side.peer()].attributes.force_new_cluster = true,
                        Step::Enable => SIDES.into_iter().for_each(|on| self[on].standby = in_standby[on as usize]),
                    }
                    journal.done.push(step);
                }
                Next::Wait(_) => match recovery::after_round(self, setup) {
                    next if next == self => break,
                    next => self = next,
                },
                Next::Done(..) => break,
                Next::Vouch { .. } | Next::Pause(..) | Next::Stop(_) | Next::Fail(_) => {
                    return Err("rejoin agrees to run, and fails");
                }
            }
        }
        if journal.has_done(&Step::Disable) && !journal.has_done(&Step::Enable) {
            return Err("rejoin leaves the resource disabled");
        }
        Ok(self)
    }

    fn seen_by_rejoin(&self, side: Side) -> Sight {
        let peer = side.peer();
        Sight {
            here: facts::etcd(self.answer_to_clients(side), side, side),
            peer: if self.is_linked() && self[peer].powered {
                facts::etcd(self.answer_to_clients(peer), peer, side)
            } else {
                Etcd::Unknown("no answer".into())
            },
            is_stopped: self.nodes.iter().all(|node| node.instance <= Instance::Announced),
            is_renounced: self[side].memo.renounced,
            copied: 0,
        }
    }
}
