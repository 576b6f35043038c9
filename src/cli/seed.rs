//! `seed`: orders this node to go on alone.

use super::inspect;
use super::options::{Consent, Target};
use super::order;
use super::progress::{Patience, Progress};
use crate::deadline::{Deadline, secs};
use crate::engine::act::{self, signals};
use crate::engine::agent::Agent;
use crate::engine::observe;
use crate::error::Outcome;
use crate::format::local_time;
use crate::pair::instance::{Instance, PATIENCE};
use rules::effects;
use rules::memory::Order;
use rules::ops::seed::check;
use rules::state::attributes::Attribute;

const EXAMPLES: &str = "\
Writes that only the peer has are lost to the cluster. Its data is set aside when it rejoins.

Examples:
  podman-etcd seed --dry-run
  podman-etcd seed --reason 'master-1 is beyond repair'";

/// Order this node to go on alone, with the data that it has
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Seed {
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    target: Target,
}

impl Seed {
    pub fn run(self) -> Outcome {
        let instance = Instance::find_for_change(&self.target)?;
        let written = inspect::last_written(&instance.params.data_dir).map(local_time);
        let question = format!("Go on from {} alone?", instance.node);
        if order::agree(&instance, &self.consent, &question, |pair| check(pair, written.as_deref()))?.is_none() {
            return Ok(0);
        }
        let mut progress = Progress::begin(&self.patience)?;
        order::in_turn(&instance, |agent| {
            // In one turn, or the agent could use the order up before the peer's copy of it is set.
            let shown = signals::set_attributes(
                agent,
                &[(Attribute::OwnClaim, None), (Attribute::ForceNewCluster, Some(instance.node.clone()))],
            );
            shown.inspect_err(|_| {
                act::carry_out(agent, &effects::dropping_order(false)).unwrap_or_else(crate::log::warn)
            })?;
            agent.memo.order(Order::Seed);
            (agent.memo.state.own_claim, agent.memo.note) = (false, self.consent.note());
            Ok(())
        })?;
        let mut has_begun = false;
        match progress.wait(|progress| follow(&instance.agent(Deadline::after(PATIENCE)), &mut has_begun, progress)) {
            Ok(true) => {
                Ok(progress.finish(&format!("{} serves. Its peer rejoins by itself when it starts.", instance.node)))
            }
            Ok(false) => order::unfinished("the agent dropped the order".into(), "podman-etcd history"),
            Err(why) => match order::in_turn(&instance, take_back)? {
                true => order::unfinished(
                    format!("{why}: the order was not used, and is taken back"),
                    "podman-etcd explain",
                ),
                false => {
                    order::unfinished(format!("{why}: the seed has begun, and goes on"), "podman-etcd status --watch")
                }
            },
        }
    }
}

/// Whether the order was obeyed, once that is settled.
fn follow(agent: &Agent, has_begun: &mut bool, progress: &mut Progress) -> Option<bool> {
    // Read after the memo: the record is written before the order is crossed off.
    if agent.store.record().ok()?.is_some_and(|record| record.seed.is_some()) {
        *has_begun = true;
        progress.show(50, "starting etcd as the only voter");
        return None;
    }
    if agent.memo.state.order.is_seed() {
        progress.show(10, &format!("the order is with the agent{}", order::awaited(agent)));
        return None;
    }
    let serves = observe::etcd::ask(agent, &agent.node, secs(2)).serving().is_some();
    (serves || !*has_begun).then_some(serves)
}

fn take_back(agent: &mut Agent) -> Result<bool, crate::engine::failure::Failure> {
    let is_unused =
        agent.memo.state.order.is_seed() && agent.store.record()?.is_none_or(|record| record.seed.is_none());
    if is_unused {
        agent.memo.note = None;
        act::carry_out(agent, &effects::dropping_order(false))?;
    }
    Ok(is_unused)
}
