//! Takes the readings for `rules::audit`, for `doctor` and for the verdict of `status`.

mod devices;
mod resource;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
mod tuned;

pub use devices::{DeviceHealth, health};
use rules::audit::quorum::{self, Quorum};
pub use rules::audit::{Check, Finding, Level, first_fault, found};
use rules::audit::{fencing, nodes};
pub use rules::fencing::command::command;
pub use rules::fencing::device::{Device, MATCHINGS};
use rules::fencing::outage::Outage;
pub use rules::fencing::route::Route;
pub use tuned::{as_tuned, audit as tuned, recorded, tune_again};

use crate::deadline::{Deadline, secs};
use crate::engine::cure;
use crate::pair::instance::{Instance, Source};
use crate::sys::corosync::{self, Runtime, Timeouts, Totem, TotemFile};
use crate::sys::host::program;
use crate::sys::pacemaker::cib::Cib;
use crate::sys::pacemaker::status::Status;
use crate::sys::pacemaker::version::{self, OLDEST};

/// getent's exit code for a name that it does not find.
const NOT_FOUND: i32 = 2;

pub fn cluster(instance: &Instance, status: Option<&Status>, deadline: Deadline) -> Vec<Finding> {
    let mut findings = Vec::from_iter(missing_user(deadline));
    findings.extend(version::too_old(deadline).map(|version| nodes::old_pacemaker(&version, OLDEST)));
    match &instance.cib {
        Some(_) if instance.source == Source::LocalFiles => findings.push(resource::missing(&instance.resource)),
        Some(cib) => findings.extend(configuration(instance, cib, status, deadline)),
        None => findings.push(found(Check::Resource, "in no CIB").but(Level::Error, "a CIB", "pcs cluster start")),
    }
    findings
}

/// What must hold before there is a resource.
pub fn foundation(cib: &Cib, status: &Status, pair: &[&str], deadline: Deadline) -> Vec<Finding> {
    let votes = read_quorum();
    let mut findings = audit_fencing(cib, status, votes.as_ref(), pair);
    findings.push(quorum::votes(votes.as_ref(), pair, runs_without_two_node(deadline)));
    findings.extend(restart("PEER", deadline));
    findings
}

fn configuration(instance: &Instance, cib: &Cib, status: Option<&Status>, deadline: Deadline) -> Vec<Finding> {
    let (votes, pair, etcd) = (read_quorum(), &instance.pair(), &instance.resource);
    let votes = votes.as_ref();
    let mut findings = match status {
        Some(status) => audit_fencing(cib, status, votes, pair)
            .into_iter()
            .chain(nodes::outsiders(&status.nodes_for(cib, &etcd.id), votes, etcd.outermost(), pair))
            .chain(quorum::policy(status.ignores_quorum()))
            .collect(),
        None => vec![found(Check::Fencing, "Pacemaker does not say").but(Level::Unknown, "on", "pcs cluster start")],
    };
    findings.extend(pair.iter().find(|node| **node != instance.node).and_then(|peer| restart(peer, deadline)));
    findings.extend([
        quorum::retries(cib.start_failure_is_fatal(), cib.property(quorum::SAVED_ERRORS).is_some()),
        quorum::votes(votes, pair, runs_without_two_node(deadline)),
    ]);
    if votes.is_some_and(|it| it.has_device) {
        findings.extend(quorum::device(corosync::has_device_vote(deadline).ok()));
    }
    let meta = |id: &str, name: &str| {
        let in_force = status.and_then(|_| cib.meta_in_force(id, name, deadline).ok());
        in_force.unwrap_or_else(|| cib.meta(id, name).map(str::to_owned))
    };
    findings.extend(resource::audit(cib, etcd, meta).into_iter().chain(super::witness::broken_gate(instance)));
    findings.extend(status.and_then(|status| tuned::audit(instance, cib, status, Totem::here())));
    findings
}

fn audit_fencing(cib: &Cib, status: &Status, votes: Option<&Quorum>, pair: &[&str]) -> Vec<Finding> {
    let mut findings = fencing::audit(&cib.into(), &status.fencing_in_force(cib, pair), votes, pair);
    findings.extend(health(cib, status, pair).iter().map(DeviceHealth::finding));
    findings
}

pub fn outage(cib: &Cib, status: &Status, route: &Route, timeouts: Timeouts) -> Outage {
    Outage::of(&cib.into(), &status.fencing_in_force(cib, &[route.node, route.peer]), route, timeouts)
}

pub fn missing_user(deadline: Deadline) -> Option<Finding> {
    let answer = program::run("getent", ["passwd", "hacluster"], deadline.within(secs(1))).ok()?;
    (answer.status.code() == Some(NOT_FOUND)).then(nodes::missing_user)
}

fn read_quorum() -> Option<Quorum> {
    Some(corosync::quorum(&corosync::read_file().ok()??))
}

/// Whether the running corosync says that `two_node` is off, whatever its file says.
fn runs_without_two_node(deadline: Deadline) -> bool {
    Runtime::query(deadline).is_ok_and(|runtime| runtime.lacks_two_node())
}

fn restart(peer: &str, deadline: Deadline) -> Option<Finding> {
    Some(quorum::restart(corosync::try_file(deadline)?, |why| cure::corosync_file(peer, why)))
}
