//! Whether each command that changes things may go ahead, and what it would cost.

pub mod backup;
pub mod boot_alone;
pub mod can_stop;
pub mod certs;
pub mod defrag;
pub mod drill;
pub mod init;
pub mod lock;
pub mod next;
pub mod rejoin;
pub mod replace;
pub mod restart;
pub mod restore;
pub mod seed;
pub mod setup;
pub mod tune;
pub mod upgrade;

use crate::decide::{Decision, Rule};
use crate::health::Side;
use crate::state::advice::Advice;

/// What a command is about to do, as labels and sentences.
pub type Lines = Plan;
pub type Plan = Vec<(&'static str, String)>;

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

/// What a node runs or holds, in words.
fn describe(side: &Side) -> String {
    match (side.etcd.status(), side.data()) {
        (_, Some(data)) => format!("{} is {data}", side.name()),
        (Some(status), None) => {
            let (name, role, cluster) = (side.name(), status.role(), status.identity.cluster);
            format!("{name} is {role} of cluster {cluster} at index {}", status.index)
        }
        (None, None) => format!("{} has not said what data it has", side.name()),
    }
}

/// The message and the next command of a check that must refuse.
#[cfg(test)]
fn refusal<T>(outcome: Result<T, Refusal>) -> String {
    let Refusal { why, next } = outcome.err().expect("a refusal");
    format!("{why} -> {}", next.map(|advice| advice.command).unwrap_or_default())
}
