//! `rejoin`: gives this node's data up, and joins the peer afresh.

use rules::effects::Note;
use rules::memory::Order;
use rules::ops::Plan;
use rules::ops::next::Next;
use rules::ops::rejoin::check;
use rules::ops::rejoin::steps::{Course, Goal, Sight, Step, has_taken_hold, next};
use rules::state::attributes::Attribute;

use super::members;
use super::{Earlier, JournalOf, Operation, Proposal, Run};
use crate::deadline::Deadline;
use crate::engine::agent::Agent;
use crate::error::Error;
use crate::pair::instance::{Instance, SLOW_NODE};
use crate::pair::look;
use crate::sys::pacemaker::attributes;

#[derive(Default)]
pub struct Rejoin {
    node: String,
}

impl Operation for Rejoin {
    type Goal = Goal;
    type Step = Step;
    const NAME: &str = "rejoin";
    const IS_ABOUT_ITS_NODE: bool = true;
    const STOPS_ETCD: bool = true;

    fn question(&self) -> Option<String> {
        Some(format!("Give up the data on {}?", self.node))
    }

    fn plan(&mut self, run: &mut Run, earlier: Option<&Earlier<Self>>) -> Result<Proposal<Goal>, Error> {
        let pair = run.look()?;
        self.node = pair.here.name.clone();
        match earlier {
            Some(earlier) if earlier.is_left_there(&pair) => {
                self.node = earlier.node.clone();
                Ok(Proposal::FinishThere)
            }
            Some(earlier) if earlier.is_here && has_taken_hold(&earlier.journal, &pair, earlier.is_recent) => {
                Ok(Proposal::Finish(Plan::default()))
            }
            _ => Ok(Proposal::Begin(check(&pair)?, Goal::of(&pair))),
        }
    }

    fn next(&mut self, run: &mut Run, journal: &JournalOf<Self>) -> Result<Next<Step>, Error> {
        let instance = run.known()?;
        let agent = &instance.agent(Deadline::after(SLOW_NODE));
        let [here, peer] = look::members(agent);
        let is_stopping = journal.has_done(&Step::Disable) && !journal.has_done(&Step::OrderPeer);
        let (is_stopped, is_renounced) =
            (is_stopping && members::are_stopped(&instance), agent.memo.state.order.is_rejoin());
        Ok(next(journal, &Sight { here, peer, is_stopped, is_renounced, copied: copied(agent) }))
    }

    fn act(&mut self, run: &mut Run, _: &Goal, step: &Step) -> Result<(), Error> {
        let instance = run.known()?;
        match step {
            Step::Renounce => instance.in_turn(|agent| {
                agent.memo.order(Order::Rejoin);
                Ok(())
            }),
            Step::Disable => members::disable(&instance),
            Step::OrderPeer => order_peer(&instance, true),
            Step::Enable => members::enable(&instance),
        }
    }

    /// With both stopped and no order, the two would start by the ordinary rules, and this node's data could win.
    fn may_stop(&self, journal: &JournalOf<Self>) -> bool {
        !journal.has_done(&Step::Disable) || journal.has_done(&Step::Enable)
    }

    fn back_out(&mut self, run: &mut Run, journal: &JournalOf<Self>) -> Result<Option<&'static str>, Error> {
        let instance = run.known()?;
        match journal.goal.course {
            // A peer that was stopped for its order would lose to an earlier order here without it.
            Course::StopAndOrderPeer if !journal.has_done(&Step::OrderPeer) => return Ok(None),
            Course::StopAndOrderPeer => return members::enable(&instance).map(|()| None),
            Course::OrderPeer => order_peer(&instance, false)?,
            Course::Renounce => {}
        }
        let was_standing = instance.in_turn(|agent| {
            let was_standing = agent.memo.state.order.is_rejoin();
            agent.memo.note(Note::NotRenounced);
            Ok(was_standing)
        })?;
        Ok(Some(if was_standing {
            "the order is taken back"
        } else {
            "no order to rejoin is left to take back, and the agent carries on by itself"
        }))
    }
}

fn order_peer(instance: &Instance, is_given: bool) -> Result<(), Error> {
    let agent = instance.agent(Deadline::after(SLOW_NODE));
    let peer = &agent.peer()?.name;
    let change = (Attribute::ForceNewCluster, is_given.then(|| peer.clone()));
    Ok(attributes::write(&agent.resource, peer, &change, agent.deadline)?)
}

/// etcd receives a snapshot into a file beside its database.
fn copied(agent: &Agent) -> u64 {
    let files = agent.params.data_dir.join("member/snap").read_dir().into_iter().flatten().flatten();
    files.filter_map(|file| Some(file.metadata().ok()?.len())).max().unwrap_or(0)
}
