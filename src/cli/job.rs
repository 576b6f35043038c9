//! Keeps apart the commands that take a member out, on both nodes.

use rules::ops::restart::busy_with;

use super::order;
use crate::engine::act::signals;
use crate::engine::agent::Agent;
use crate::engine::failure::Failure;
use crate::error::Error;
use crate::pair::instance::Instance;
use crate::sys::host::process::Process;
use crate::sys::pacemaker::report::Reports;

/// A note in this node's report, which lapses with this process.
pub struct Job<'a>(&'a Instance);

impl Job<'_> {
    /// Reports reach both nodes in one order. So of two that begin at once, at least one sees the other.
    pub fn begin<'a>(instance: &'a Instance, name: &str) -> Result<Job<'a>, Error> {
        if let Some(running) = order::in_turn(instance, |agent| Ok(claim(agent, name)))? {
            return Ok(busy_with(&running, &instance.node)?);
        }
        let job = Job(instance);
        match order::in_turn(instance, announce)? {
            Some((rival, node)) => Ok(busy_with(&rival, &node)?),
            None => Ok(job),
        }
    }
}

/// Returns the job that runs here already, if one does.
fn claim(agent: &mut Agent, name: &str) -> Option<String> {
    let running = agent.memo.notes.job.clone();
    if running.is_none() {
        (agent.memo.notes.job, agent.memo.worker) = (Some(name.into()), Process::own());
    }
    running
}

/// Returns the peer's job, with the peer's name.
fn announce(agent: &mut Agent) -> Result<Option<(String, String)>, Failure> {
    if let Some(report) = agent.memo.state.published.clone() {
        signals::publish(agent, &report)?;
    }
    let Some(peer) = &agent.peer else { return Ok(None) };
    let notes = Reports::query(&agent.resource, agent.deadline)?.notes_of(&peer.name);
    Ok(notes.and_then(|notes| notes.job).map(|job| (job, peer.name.clone())))
}

impl Drop for Job<'_> {
    fn drop(&mut self) {
        // If this fails, the next sweep finds the process gone.
        let _ = order::in_turn(self.0, |agent| {
            (agent.memo.notes.job, agent.memo.worker) = (None, None);
            signals::show_notes(agent);
            Ok(())
        });
    }
}
