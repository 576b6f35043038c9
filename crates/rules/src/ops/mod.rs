//! Each command that changes things, as pure functions: its plan from the pair's state, and its next step.

pub mod activity;
pub mod archive;
pub mod backup;
pub mod boot_alone;
pub mod can_stop;
pub mod certs;
pub mod defrag;
pub mod drill;
pub mod init;
pub mod lock;
pub mod next;
pub mod parameters;
mod plan;
pub mod rejoin;
pub mod replace;
pub mod restart;
pub mod restore;
pub mod seed;
pub mod setup;
pub mod tune;
pub mod upgrade;
pub mod witness;

use crate::decide::{Decision, Rule};
use crate::health::{Pair, Side};
use crate::state::advice::Advice;

pub use plan::{Lines, Plan};

#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub why: String,
    pub next: Option<Advice>,
}

pub fn refuse<T, E: From<Refusal>>(why: impl Into<String>, next: impl Into<Option<Advice>>) -> Result<T, E> {
    Err(Refusal { why: why.into(), next: next.into() }.into())
}

pub fn must_be_plain(is_plain: bool, job: &str) -> Result<(), Refusal> {
    if is_plain { Ok(()) } else { refuse(format!("on OpenShift, its etcd operator looks after {job}"), None) }
}

/// An order that no action reads would lie about, and fire when nobody expects it.
fn needs_actions(side: &Side) -> Result<(), Refusal> {
    let Some(problem) = &side.place.problem else { return Ok(()) };
    refuse(format!("no action would run on {}: {}", side.name(), problem.why), problem.cure.clone())
}

/// Refuses where the rules would wait for something that no order changes.
fn needs_fit_host(decision: &Decision) -> Result<(), Refusal> {
    match decision.rule {
        Rule::Handover | Rule::Certificates | Rule::HostNotReady | Rule::ClusterUnknown => {
            refuse(&decision.reason, decision.advice().cloned())
        }
        _ => Ok(()),
    }
}

/// An only voter that boots without having heard of an order would fence the ordered node, and serve its old data.
fn keep_off(peer: &Side) -> (&'static str, String) {
    let name = peer.name();
    let care = format!("keep {name} off until the two nodes are connected: if it boots alone, it may fence this one");
    ("Warning", format!("{care}. Until it has heard of this, fencing switches it off and not on again"))
}

/// What a node runs or holds, in words, and the figures that move while it serves.
fn describe(side: &Side) -> (String, String) {
    match (side.etcd.status(), side.data()) {
        (_, Some(data)) if side.etcd.is_up() => (format!("{} is ", side.name()), data.to_string()),
        (_, Some(data)) => (format!("{} is {data}", side.name()), String::new()),
        (Some(status), None) => {
            let (name, role, cluster) = (side.name(), status.role(), status.identity.cluster);
            (format!("{name} is {role} of cluster {cluster}"), format!(" at index {}", status.index))
        }

        (None, None) => (format!("{} has not said what data it has", side.name()), String::new()),
    }
}

/// Whether the node's member leads another voter, to which it should hand over well before it is taken out.
pub fn leads_voter(pair: &Pair, node: &str) -> bool {
    let status = pair.sides().find(|side| side.name == node).and_then(|side| side.etcd.serving());
    status.is_some_and(|it| it.leads() && it.role() == crate::state::log::Role::Paired)
}

/// The message and the next command of a check that must refuse.
#[cfg(test)]
fn refusal<T>(outcome: Result<T, Refusal>) -> String {
    let Refusal { why, next } = outcome.err().expect("a refusal");
    format!("{why} -> {}", next.map(|advice| advice.command).unwrap_or_default())
}
