//! `seed`: orders this node to go on alone.

use rules::effects;
use rules::memory::Order;
use rules::ops::Plan;
use rules::ops::next::Next;
use rules::ops::seed::steps::{Goal, Sight, Step, is_under_way, next};
use rules::ops::seed::{check, must_fence};
use rules::state::attributes::Attribute;
use rules::state::log::Role;

use super::Scope;
use super::{Earlier, JournalOf, Operation, Proposal, Run};
use crate::deadline::Deadline;
use crate::engine::act::{self, signals};
use crate::engine::agent::Agent;
use crate::engine::failure::Failure;
use crate::error::Error;
use crate::format::local_time;
use crate::pair::inspection::last_written;
use crate::pair::instance::{PATIENCE, SLOW_NODE};
use crate::sys::corosync;
use crate::sys::pacemaker::cib::Cib;
use crate::sys::pacemaker::fencing;

#[derive(Default)]
pub struct Seed {
    /// The operator's word that the peer is off, for the case that its device fails.
    is_vouched_for: bool,
    node: String,
    fences_peer: bool,
    fencing_failure: Option<String>,
}

impl Seed {
    pub fn new(is_vouched_for: bool) -> Seed {
        Seed { is_vouched_for, ..Seed::default() }
    }
}

impl Operation for Seed {
    type Goal = Goal;
    type Step = Step;
    const NAME: &str = "seed";
    const IS_ABOUT_ITS_NODE: bool = true;

    fn scope(&self) -> Scope {
        if self.fences_peer { Scope::PairByFencing } else { Scope::Pair }
    }

    fn question(&self) -> Option<String> {
        Some(format!("Make {} the only voter?", self.node))
    }

    fn plan(&mut self, run: &mut Run, earlier: Option<&Earlier<Self>>) -> Result<Proposal<Goal>, Error> {
        let pair = run.look()?;
        (self.node, self.fences_peer) = (pair.here.name.clone(), must_fence(&pair).is_some());
        let role = pair.here.etcd.serving().map(|status| status.role());
        match earlier {
            Some(earlier) if earlier.is_left_there(&pair) => {
                self.node = earlier.node.clone();
                return Ok(Proposal::FinishThere);
            }
            Some(it) if it.is_here && !self.fences_peer && (role.is_some() || is_under_way(&pair)) => {
                return Ok(Proposal::Finish(Plan::default()));
            }
            _ if role == Some(Role::Alone) && !pair.is_split() => {
                return Ok(Proposal::Nothing(format!("{} serves alone already.", self.node)));
            }
            _ => {}
        }
        let written = last_written(&run.known()?.params.data_dir).map(local_time);
        Ok(Proposal::Begin(check(&pair, written.as_deref())?, Goal { fences: must_fence(&pair).map(String::from) }))
    }

    fn next(&mut self, run: &mut Run, journal: &JournalOf<Self>) -> Result<Next<Step>, Error> {
        let (pair, fencing_failure) = (&*run.look()?, self.fencing_failure.as_deref());
        Ok(next(journal, &Sight { pair, fencing_failure, is_vouched_for: self.is_vouched_for }))
    }

    fn act(&mut self, run: &mut Run, _: &Goal, step: &Step) -> Result<(), Error> {
        match step {
            Step::Fence(peer) => {
                let outcome = run.beside(|deadline| fencing::switch_off(peer, deadline));
                self.fencing_failure = outcome.err().map(|why| why.to_string());
                // A device that hangs may have used all of the time up.
                run.renew();
            }
            Step::Confirm(peer) => {
                fencing::confirm(peer, Deadline::after(5 * PATIENCE))?;
                run.record(Self::NAME, &format!("confirmed that {peer} is off, on the operator's word"));
            }
            Step::EndWaitForQuorum => corosync::cancel_wait_for_all(Deadline::after(SLOW_NODE))?,
            Step::Order => run.known()?.in_turn(|agent| order(agent, run.options.reason.clone()))?,
        }
        Ok(())
    }

    fn back_out(&mut self, run: &mut Run, journal: &JournalOf<Self>) -> Result<Option<&'static str>, Error> {
        Ok(match journal.may_have_done(&Step::Order) {
            false => Some("no order was given"),
            true => run.known()?.in_turn(take_back)?.then_some("the order was not used, and is taken back"),
        })
    }
}

/// This takes one turn, or the agent could use the order up before the peer's copy of it is set.
fn order(agent: &mut Agent, reason: Option<String>) -> Result<(), Failure> {
    let changes = [(Attribute::OwnClaim, None), (Attribute::ForceNewCluster, Some(agent.node.name.clone()))];
    signals::set_attributes(agent, &changes)
        .inspect_err(|_| act::carry_out(agent, &effects::dropping_order(false)).unwrap_or_else(crate::log::warn))?;
    agent.memo.order(Order::Seed);
    (agent.memo.state.own_claim, agent.memo.note) = (false, reason);
    Ok(())
}

/// Returns whether the order was still unused. One that a killed run has left is only in the attribute.
fn take_back(agent: &mut Agent) -> Result<bool, Failure> {
    let is_ordered = agent.memo.state.order.is_seed() || has_attribute(agent)?;
    let is_unused = is_ordered && agent.store.record()?.is_none_or(|record| record.seed.is_none());
    if is_unused {
        agent.memo.note = None;
        act::carry_out(agent, &effects::dropping_order(false))?;
    }
    Ok(is_unused)
}

fn has_attribute(agent: &Agent) -> Result<bool, Failure> {
    let attributes = Cib::query(agent.deadline)?.attributes(&agent.resource, &agent.node.name, "");
    Ok(attributes.here(Attribute::ForceNewCluster).is_some() && attributes.here(Attribute::OwnClaim).is_none())
}
