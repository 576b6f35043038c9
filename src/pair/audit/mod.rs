//! Audits Pacemaker's and corosync's settings, for `doctor` and for the verdict of `status`.

mod devices;
mod fencing;
mod finding;
mod nodes;
mod outage;
mod power;
mod quorum;
mod resource;
mod route;
#[cfg(test)]
pub mod testing;
mod tuned;

pub use devices::DeviceHealth;
pub use fencing::{health, outage};
pub use finding::{Check, Finding, Level, command, found};
pub use nodes::missing_user;
pub use outage::Outage;
use quorum::Corosync;
pub use route::{Device, MATCHINGS, Route};
use rules::state::advice::{Advice, Problem};
pub use tuned::{audit as tuned, recorded, tune_again};

use crate::deadline::Deadline;
use crate::pair::instance::{Instance, Source};
use crate::sys::corosync::{Totem, TotemFile};
use crate::sys::pacemaker::cib::Cib;
use crate::sys::pacemaker::status::Status;

/// The first error that would defeat a takeover or a rejoin. A start that is not tried again defeats only a wait.
pub fn first_fault(findings: &[Finding]) -> Option<Problem> {
    let fault = findings.iter().find(|finding| finding.level == Level::Error && finding.check != Check::Retries)?;
    let fix = fault.advice.clone().or_else(|| fault.fix.as_ref().map(Advice::run))?;
    Some(match fault.check {
        Check::Fencing => fix.cures(format!("fencing is {}", fault.found)),
        Check::FenceHealth | Check::Tune => fix.cures(&fault.found),
        check => fix.cures(format!("{check}: {}", fault.found)),
    })
}

pub fn cluster(instance: &Instance, status: Option<&Status>, deadline: Deadline) -> Vec<Finding> {
    let mut findings = Vec::from_iter(nodes::missing_user(deadline).into_iter().chain(nodes::old_pacemaker(deadline)));
    match &instance.cib {
        Some(_) if instance.source == Source::LocalFiles => findings.push(resource::missing(&instance.resource)),
        Some(cib) => findings.extend(configuration(instance, cib, status, deadline)),
        None => findings.push(found(Check::Resource, "in no CIB").but(Level::Error, "a CIB", "pcs cluster start")),
    }
    findings
}

/// What must hold before there is a resource.
pub fn foundation(cib: &Cib, status: &Status, pair: &[&str], deadline: Deadline) -> Vec<Finding> {
    let corosync = Corosync::read();
    let mut findings = fencing::audit(cib, status, corosync.as_ref(), pair);
    findings.push(quorum::votes(corosync.as_ref(), pair, quorum::runs_without_two_node(deadline)));
    findings.extend(quorum::restart("PEER", deadline));
    findings
}

fn configuration(instance: &Instance, cib: &Cib, status: Option<&Status>, deadline: Deadline) -> Vec<Finding> {
    let (corosync, pair) = (Corosync::read(), &instance.pair());
    let corosync = corosync.as_ref();
    let mut findings = match status {
        Some(status) => fencing::audit(cib, status, corosync, pair)
            .into_iter()
            .chain(nodes::outsiders(cib, status, corosync, &instance.resource, pair))
            .chain(quorum::policy(status))
            .collect(),
        None => vec![found(Check::Fencing, "Pacemaker does not say").but(Level::Unknown, "on", "pcs cluster start")],
    };
    findings.extend(pair.iter().find(|node| **node != instance.node).and_then(|peer| quorum::restart(peer, deadline)));
    findings.extend([quorum::retries(cib), quorum::votes(corosync, pair, quorum::runs_without_two_node(deadline))]);
    let meta = |id: &str, name: &str| {
        let in_force = status.and_then(|_| cib.meta_in_force(id, name, deadline).ok());
        in_force.unwrap_or_else(|| cib.meta(id, name).map(str::to_owned))
    };
    findings.extend(resource::audit(cib, &instance.resource, &meta));
    findings.extend(status.and_then(|status| tuned::audit(instance, cib, status, Totem::here())));
    findings
}
