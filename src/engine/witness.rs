//! This node's use of the witness, and the files that give it one.

use std::time::Duration;

use rules::decide::Write;
use rules::memory::Since;
use rules::state::attributes::Attribute;
use rules::state::facts::Facts;
use rules::state::log::Role;
use rules::state::witness::{self, ChainId, Entry, Link, Stance};

use super::agent::Agent;
use super::failure::Failure;
use super::observe;
use crate::config::witness::{Choice, Setting};
use crate::deadline::{Deadline, secs};
use crate::log;
use crate::sys::store::Store;
use crate::sys::store::history::{self, Event};
use crate::sys::witness::chain::Chain;
use crate::sys::witness::{Objects, WitnessError};
use crate::sys::{boot_unit, gate};

/// A notification queues behind a sweep, so a witness that is silent must not hold one up for long.
pub const READING: Duration = secs(2);
const WRITING: Duration = secs(3);
/// An order is rare, and a node without data reads the chain from its beginning.
const ORDERING: Duration = secs(8);

pub fn chain<'a>(setting: &'a Setting, node: &'a str, deadline: Deadline) -> Chain<'a> {
    let objects = Objects { place: &setting.place, credentials: setting.credentials.as_ref(), deadline };
    Chain { objects, id: setting.chain, node }
}

/// The chain's end, as a node with this stance finds it.
pub fn end(chain: Chain, stance: Option<Stance>) -> Result<witness::End, WitnessError> {
    let stance = stance.filter(|stance| stance.chain == chain.id).unwrap_or_default();
    chain.end(stance.seen, stance.past)
}

fn setting(agent: &Agent) -> Result<Setting, Failure> {
    agent.store.witness()?.ok_or(Failure::Changed("the witness"))
}

pub fn read(agent: &Agent, stance: Option<Stance>) -> witness::Chain {
    let read = |setting: Setting| Ok(end(chain(&setting, &agent.node.name, agent.deadline.within(READING)), stance)?);
    setting(agent).and_then(read).map_or_else(|why| witness::Chain::Unusable(why.to_string()), witness::Chain::Ends)
}

/// Writes to the witness, and notes whether it can be written. With `must_win`, it fails if the peer was quicker.
pub fn write(agent: &mut Agent, write: Write, must_win: bool) -> Result<(), Failure> {
    let setting = setting(agent)?;
    let chain = chain(&setting, &agent.node.name, agent.deadline.within(WRITING));
    let outcome = match write {
        Write::Record { number, entry, index } if must_win => chain.contend(number, entry, index).map(drop),
        Write::Record { number, entry, index } => chain.create(number, entry, index).map(drop),
        Write::Index { number, index } => chain.store_index(number, index),
    };
    let fault = outcome.as_ref().err().filter(|why| !matches!(why, WitnessError::Taken(_)));
    agent.memo.state.witness_fault = fault.map(ToString::to_string);
    Ok(outcome?)
}

pub fn record_order(agent: &Agent) -> Result<(), Failure> {
    let Some(witness) = observe::witness(agent) else { return Ok(()) };
    let setting = setting(agent)?;
    let recorded =
        append_order(chain(&setting, &agent.node.name, agent.deadline.within(ORDERING)), witness.published());
    let recorded =
        recorded.inspect_err(|why| log::warn(format_args!("[witness] the order is not recorded yet: {why}")));
    Ok(agent.store.save_stance(&witness.after_order(recorded.ok()))?)
}

fn append_order(chain: Chain, stance: Option<Stance>) -> Result<Link, WitnessError> {
    loop {
        let end = end(chain, stance)?;
        if end.rewritten {
            return Err(WitnessError::Missing(stance.unwrap_or_default().seen.number));
        }
        if let (link, true) = chain.create(end.link.number.saturating_add(1), Entry::Ordered, 0)? {
            return Ok(link);
        }
    }
}

/// Gives this node the witness. `program` is this program's path.
pub fn install(
    store: &Store,
    setting: &Setting,
    program: &str,
    resource: &str,
    deadline: Deadline,
) -> Result<(), Failure> {
    if setting.has_gate {
        gate::link()?;
    }
    store.save_witness(setting)?;
    if !boot_unit::is_on() {
        boot_unit::turn_on(program, resource, boot_unit::BY_WITNESS, deadline)?;
    }
    Ok(())
}

/// Has the next monitor try the witness, as new credentials may have mended it.
pub fn make_due(agent: &mut Agent) {
    agent.memo.state.witness_fault = None;
    [Since::Consulted, Since::Sweep].into_iter().for_each(|timer| agent.memo.state.since.clear(timer));
}

/// Whether [`install`] would change nothing.
pub fn is_installed(store: &Store, setting: &Setting) -> bool {
    let has_unit = boot_unit::is_enabled();
    store.witness().is_ok_and(|it| it.as_ref() == Some(setting)) && has_unit && (!setting.has_gate || gate::is_linked())
}

/// Takes the witness from this node. The stance stays, as the peer may still rely on this node's promise.
pub fn uninstall(store: &Store, deadline: Deadline) -> Result<(), Failure> {
    if boot_unit::is_from(boot_unit::BY_WITNESS) {
        boot_unit::turn_off(deadline)?;
    }
    Ok(store.remove_witness()?)
}

/// The chain that this node has, if the pair no longer has it. Only the CIB of two voters is sure to be the pair's.
pub fn given_up(f: &Facts) -> Option<ChainId> {
    let (own, chosen) = (f.here.witness_chain()?, f.attributes.known()?.here(Attribute::Witness));
    let is_whole = f.here.etcd.serving().is_some_and(|it| it.role() == Role::Paired) && f.peer_active().is_some();
    let is_other = chosen.is_none_or(|text| Choice::parse(text).is_some_and(|choice| choice.chain != own));
    (is_whole && is_other).then_some(own)
}

/// Follows a `witness remove` or a `witness set` that was run on the peer alone.
pub fn give_up(agent: &mut Agent, chain: ChainId) -> Result<(), Failure> {
    if agent.store.witness()?.is_some_and(|setting| setting.chain == chain) {
        uninstall(&agent.store, agent.deadline.within(secs(5)))?;
        let reason = "removed the witness from this node, as the pair no longer has it";
        log::warn(format_args!("[witness] {reason}"));
        history::append(&agent.store, &Event::now(&agent.node.name, "witness", reason, Duration::ZERO))?;
    }
    Ok(())
}
