//! `rejoin`: gives this node's data up, and joins the peer afresh.

use std::time::{Duration, Instant};

use super::options::{Consent, Target};
use super::progress::{Patience, Progress};
use super::{order, pause};
use crate::deadline::{Deadline, secs};
use crate::engine::agent::Agent;
use crate::error::{Error, Outcome};
use crate::pair::instance::{Instance, PATIENCE};
use crate::pair::look;
use crate::sys::pacemaker::attributes;
use rules::decide::Rule;
use rules::effects::Note;
use rules::health::Side;
use rules::memory::Order;
use rules::ops::rejoin::{check, orders_peer};
use rules::state::advice::Advice;
use rules::state::attributes::Attribute;
use rules::state::etcd::{Etcd, Who};
use rules::state::log::Identity;

const EXAMPLES: &str = "\
The old data stays in the data directory, as member-<time>.

Examples:
  podman-etcd rejoin --dry-run
  podman-etcd rejoin --reason 'the disk was reporting errors'";

/// Longer than the pause when this node hands over leadership and leaves.
const PEER_LOST: Duration = secs(5);

/// Set this node's data aside, and copy the peer's
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Rejoin {
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    target: Target,
}

impl Rejoin {
    pub fn run(self) -> Outcome {
        let instance = Instance::find_for_change(&self.target)?;
        let question = format!("Give up the data on {}?", instance.node);
        let Some(pair) = order::agree(&instance, &self.consent, &question, check)? else { return Ok(0) };
        let mut progress = Progress::begin(&self.patience)?;
        let heir = pair.peer.as_ref().filter(|_| orders_peer(&pair)).map(Side::name);
        let order_heir = |heir: &str, is_given: bool| {
            let change = (Attribute::ForceNewCluster, is_given.then(|| heir.to_owned()));
            attributes::write(&instance.resource.id, heir, &change, Deadline::after(PATIENCE))
        };
        // An order beside an etcd that serves would be dropped.
        let pauses = heir.is_some() && pair.serving().is_some();
        match heir {
            Some(heir) if pauses => {
                pause::during(&instance, &mut progress, || Ok(order_heir(heir, true)?))?;
            }
            Some(heir) => order_heir(heir, true)?,
            None => {}
        }
        order::in_turn(&instance, |agent| {
            if heir.is_none() {
                agent.memo.order(Order::Rejoin);
            }
            // An instance that runs no etcd joins by the ordinary rule, which records no operator's reason.
            order::record(agent, Rule::Rejoin.name(), "ordered to rejoin".into(), Duration::ZERO, &self.consent);
            Ok(())
        })?;
        let mut watch = Watch { former: pair.facts.here.identity(), peer_served: None };
        let outcome = progress.wait(|progress| watch.look(&instance.agent(Deadline::after(PATIENCE)), progress));
        let Err(why) = outcome.flatten() else {
            return Ok(progress.finish(&format!("{} has rejoined: both members vote.", instance.node)));
        };
        // A peer that was stopped for its order would lose to an earlier order here without it.
        heir.filter(|_| !pauses).map(|heir| order_heir(heir, false)).transpose()?;
        let was_standing = order::in_turn(&instance, |agent| {
            let was_standing = agent.memo.state.order.is_rejoin();
            agent.memo.note(Note::NotRenounced);
            Ok(was_standing)
        })?;
        let sequel = if was_standing { "the order is taken back" } else { "the agent goes on by its own rules" };
        Err(Error::Unfinished(format!("{why}: {sequel}"), Some(Advice::status())))
    }
}

struct Watch {
    former: Option<Identity>,
    peer_served: Option<Instant>,
}

impl Watch {
    /// The outcome, once there is one.
    fn look(&mut self, agent: &Agent, progress: &mut Progress) -> Option<Result<(), &'static str>> {
        let [here, peer] = look::members(agent);
        self.peer_served = peer.serving().map(|_| Instant::now()).or(self.peer_served);
        if agent.memo.state.order.is_rejoin() {
            progress.show(5, &format!("the order is with the agent{}", order::awaited(agent)));
            // This node's data may have become the only good copy.
            let is_lost = self.peer_served.is_some_and(|last| last.elapsed() >= PEER_LOST);
            return is_lost.then_some(Err("the peer has stopped serving"));
        }
        if here.status().is_some_and(|status| Some(status.identity) == self.former) {
            return Some(Err("this node has kept its data"));
        }
        let (percent, stage) = stage(&here, &peer, copied(agent));
        progress.show(percent, stage);
        rules::health::are_two_voters(&here, &peer).then_some(Ok(()))
    }
}

fn stage(here: &Etcd, peer: &Etcd, copied: u64) -> (u64, &'static str) {
    let share = |part: u64, whole: u64, points: u64| part.min(whole).saturating_mul(points) / whole.max(1);
    let Some(voter) = peer.serving() else { return (10, "waiting for the peer to serve") };
    match (voter.member(Who::Me), here.status()) {
        (Some(entry), _) if !entry.learner => (98, "promoted to voter"),
        (_, Some(learner)) => (80 + share(learner.applied, voter.index, 15), "catching up as a learner"),
        (_, None) => (10 + share(copied, voter.size, 70), "copying the peer's data"),
    }
}

/// etcd receives a snapshot into a file beside its database.
fn copied(agent: &Agent) -> u64 {
    let files = agent.params.data_dir.join("member/snap").read_dir().into_iter().flatten().flatten();
    files.filter_map(|file| Some(file.metadata().ok()?.len())).max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use rules::health::testing::*;

    #[test]
    fn progress_follows_the_bytes_copied() {
        assert_eq!(stage(&Etcd::Waiting, &serving(2, &[2]), 1 << 19), (45, "copying the peer's data"));
    }
}
