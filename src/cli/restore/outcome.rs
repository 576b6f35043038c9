//! Watches the restored data come to serve, and to take writes.

use std::time::{Duration, Instant};

use rules::health::{Pair, are_two_voters};
use rules::state::advice::{Advice, Problem};
use rules::state::alarm::Kind;

use super::plan::raise_quota;
use crate::cli::order;
use crate::cli::progress::Progress;
use crate::config::params::Node;
use crate::deadline::{Deadline, millis, secs};
use crate::engine::agent::Agent;
use crate::engine::cure;
use crate::engine::failure::Failure;
use crate::error::Error;
use crate::pair::instance::{Instance, PATIENCE};
use crate::pair::look;

/// A look at all that could be in the way costs the starts some of their time.
const FULL_LOOK_EVERY: Duration = secs(3);
/// Longer than an election.
const WRITE_WITHIN: Duration = secs(15);

/// Says how it ended: with two voters, or with one if the peer cannot start.
pub fn await_voters(instance: &Instance, revision: u64, progress: &mut Progress) -> Result<String, Error> {
    let (node, mut looked, mut cause) = (&instance.node, Instant::now(), None);
    let outcome = progress.wait(|progress| {
        let agent = &instance.agent(Deadline::after(PATIENCE));
        let [here, peer] = look::members(agent);
        let serves = here.serving().is_some_and(|status| status.revision >= revision);
        // Clients need not wait for the peer. If this fails, the last check says why.
        if serves && here.serving().is_some_and(|status| status.has_alarm(Kind::NoSpace)) {
            let _ = write_on(agent, &agent.node);
        }
        if serves && are_two_voters(&here, &peer) {
            return Some(
                takes_writes(instance, true)
                    .map(|()| format!("Restored: both members vote, from revision {revision}.")),
            );
        }
        if looked.elapsed() >= FULL_LOOK_EVERY {
            let pair = order::look(instance);
            looked = Instant::now();
            match (serves, pair.here.place.problem.clone(), absence(&pair)) {
                (true, _, Some(why)) => {
                    let outcome = format!("Restored: {node} serves alone, from revision {revision}. {why}");
                    return Some(takes_writes(instance, false).map(|()| outcome));
                }
                (false, Some(problem), _) => return Some(Err(problem)),
                _ => {
                    cause = pair.any_note(|notes| &notes.failed_step).or_else(|| pair.any_note(|notes| &notes.waiting))
                }
            }
        }
        let (percent, stage) =
            if serves { (70, "etcd serves; the peer is copying the data") } else { (50, "starting etcd") };
        progress.show(percent, &cause.as_ref().map_or(stage.into(), |it: &Problem| format!("{stage} ({})", it.why)));
        None
    });
    let watch = || Advice::see("podman-etcd status --watch");
    let Problem { why, cure } = match outcome {
        Ok(Ok(outcome)) => return Ok(outcome),
        Ok(Err(problem)) => problem,
        Err(why) => cause.unwrap_or_else(|| watch().cures(why)),
    };
    Err(Error::Unfinished(format!("the restored data is in force, and the agent goes on with it; {why}"), Some(cure)))
}

/// A snapshot keeps its NOSPACE alarm, and this node's quota is known to have room. The peer's is not.
fn write_on(agent: &Agent, node: &Node) -> Result<(), Failure> {
    let (mut etcd, deadline) = (agent.connect(node)?, agent.deadline.within(PATIENCE));
    if *node == agent.node {
        etcd.disarm(Kind::NoSpace, deadline)?;
    }
    Ok(etcd.try_write(deadline)?)
}

fn takes_writes(instance: &Instance, with_peer: bool) -> Result<(), Problem> {
    let (agent, mut outcome) = (instance.agent(Deadline::after(WRITE_WITHIN + PATIENCE)), Ok(()));
    let nodes = || [&agent.node].into_iter().chain(agent.peer.iter().filter(|_| with_peer));
    Deadline::after(WRITE_WITHIN).poll(millis(300), || {
        outcome = nodes().try_for_each(|node| write_on(&agent, node).map_err(|failure| (node, failure)));
        outcome.is_ok()
    });
    outcome.map_err(|(node, failure)| {
        let is_full = matches!(&failure, Failure::Etcd(error) if error.says("database space exceeded"));
        let cure = if is_full { raise_quota(&agent) } else { cure::of(&agent, &failure).cure };
        cure.cures(format!("etcd on {} takes no writes: {failure}", node.name))
    })
}

/// Why there will be no second voter for now.
fn absence(pair: &Pair) -> Option<String> {
    let Some(peer) = &pair.peer else { return Some("node_ip_map names no peer.".into()) };
    let why = &peer.place.problem.as_ref()?.why;
    Some(format!("{} gives way and copies the data when it starts; for now {why}.", peer.name))
}
