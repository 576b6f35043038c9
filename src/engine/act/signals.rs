//! Steps that tell the cluster something.

use crate::deadline::{millis, secs};
use crate::engine::agent::Agent;
use crate::engine::failure::Failure;
use crate::log;
use crate::sys::pacemaker::attributes::{self, Scope};
use crate::sys::pacemaker::cib::Cib;
use crate::sys::pacemaker::report;
use rules::state::attributes::{Attribute, Change};
use rules::state::report::Report;

pub fn publish(agent: &mut Agent, report: &Report) -> Result<(), Failure> {
    // A call that fails, or that the agent dies in, may still take effect.
    agent.memo.state.published = None;
    agent.store.save_memo(&agent.memo)?;
    report::publish(&agent.resource, &agent.node.name, report, &agent.memo.notes, agent.deadline)?;
    agent.memo.shown = Some(agent.memo.notes.clone());
    agent.memo.state.published = Some(report.clone());
    Ok(())
}

/// Publishes the standing report again, if the notes in it have changed.
pub fn show_notes(agent: &mut Agent) {
    let memo = &agent.memo;
    if let Some(report) = agent.memo.state.published.clone().filter(|_| memo.shown.as_ref() != Some(&memo.notes)) {
        // If it fails, the same report stands as before.
        match report::publish(&agent.resource, &agent.node.name, &report, &memo.notes, agent.deadline.within(secs(2))) {
            Ok(()) => agent.memo.shown = Some(memo.notes.clone()),
            Err(error) => log::debug(error),
        }
    }
}

pub fn overwrite(agent: &mut Agent, names: &[Attribute], value: &str) -> Result<(), Failure> {
    match attributes::overwrite(&agent.resource, &agent.node.name, names, value, agent.deadline) {
        Ok(()) => set_attributes(agent, &[]),
        Err(error) if error.is_refusal() => {
            set_attributes(agent, &Vec::from_iter(names.iter().map(|name| (*name, Some(value.to_owned())))))
        }
        Err(error) => Err(error.into()),
    }
}

/// Writes the attributes. Returns once the CIB shows the changes, so that the next look does not act on the old values.
pub fn set_attributes(agent: &mut Agent, changes: &[Change]) -> Result<(), Failure> {
    agent.revision_is_due = false;
    let (resource, node) = (&agent.resource, &agent.node.name);
    changes.iter().try_for_each(|change| attributes::write(resource, node, change, agent.deadline))?;
    let lags = |(attribute, _): &&Change| attributes::name_and_scope(*attribute, resource).1 == Scope::Transient;
    let lagging: Vec<_> = changes.iter().filter(lags).collect();
    let are_shown = || {
        let shown = Cib::query(agent.deadline).map(|cib| cib.attributes(resource, node, ""));
        shown.is_ok_and(|shown| lagging.iter().all(|(attribute, value)| shown.here(*attribute) == value.as_deref()))
    };
    if lagging.is_empty() || agent.deadline.within(secs(3)).poll(millis(30), are_shown) {
        Ok(())
    } else {
        Err(Failure::NotWritten)
    }
}
