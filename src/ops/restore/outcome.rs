//! Watches the restored data come to serve, and to take writes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rules::health::{Pair, are_two_voters};
use rules::ops::next::{Journal, Next};
use rules::ops::restore::steps::{Goal, Starting, Step, after_commit};
use rules::state::advice::Problem;
use rules::state::alarm::Kind;

use super::plan::raise_quota;
use crate::config::params::Node;
use crate::deadline::{Deadline, secs};
use crate::engine::agent::Agent;
use crate::engine::cure;
use crate::engine::failure::Failure;
use crate::error::Error;
use crate::ops::Run;
use crate::pair::instance::PATIENCE;
use crate::pair::look;

/// A look at all that could be in the way costs the starts some of their time.
const FULL_LOOK_EVERY: Duration = secs(3);

#[derive(Default)]
pub struct Watch {
    looked: Option<Instant>,
    pair: Option<Arc<Pair>>,
}

impl Watch {
    pub fn next(&mut self, run: &mut Run, journal: &Journal<Goal, Step>) -> Result<Next<Step>, Error> {
        let (goal, agent) = (&journal.goal, &run.known()?.agent(Deadline::after(3 * PATIENCE)));
        let (mut members, mut nodes) = (look::members(agent), [Some(&agent.node), agent.peer.as_ref()]);
        if agent.node.name != goal.node {
            members.reverse();
            nodes.reverse();
        }
        let is_due = self.looked.get_or_insert_with(Instant::now).elapsed() >= FULL_LOOK_EVERY;
        if is_due || are_two_voters(&members[0], &members[1]) {
            (self.pair, self.looked) = (Some(run.look()?), Some(Instant::now()));
        }
        let mut sight = Starting { members, pair: self.pair.as_deref(), write_problem: None };
        if sight.is_complete(goal) {
            // A slow look must not use up the time of the trial writes.
            let agent = &run.known()?.agent(Deadline::after(2 * PATIENCE));
            let serving = nodes.iter().zip(&sight.members).filter_map(|(node, etcd)| etcd.serving().and(*node));
            sight.write_problem = serving.into_iter().find_map(|node| write_problem(agent, node));
        }
        Ok(after_commit(journal, &sight))
    }
}

/// A snapshot keeps its NOSPACE alarm, and the quota on the goal's node is known to have room.
pub fn clear_no_space(agent: &Agent, goal: &Goal) {
    let node = agent.params.node_ip_map.get(&goal.node).unwrap_or(&agent.node);
    // If this fails, the write at the end says why.
    let _ = agent.connect(node).map(|mut etcd| etcd.disarm(Kind::NoSpace, Deadline::after(PATIENCE)));
}

fn write_problem(agent: &Agent, node: &Node) -> Option<Problem> {
    let failure =
        agent.connect(node).and_then(|mut etcd| Ok(etcd.try_write(agent.deadline.within(PATIENCE))?)).err()?;
    let is_full = matches!(&failure, Failure::Etcd(error) if error.says("database space exceeded"));
    let cure = if is_full { raise_quota(agent) } else { cure::of(agent, &failure).cure };
    Some(cure.cures(format!("etcd on {} takes no writes: {failure}", node.name)))
}
