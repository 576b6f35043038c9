//! The scenarios, in a file for each theme.
//!
//! A scenario gets a healthy cluster under write load, disturbs it, asserts what it must, and undoes what it changed.
//! The runner then waits for two voters and audits every acknowledged write. A failed action, or the fencing of a
//! node that had power, fails the scenario unless it called `may_fail` or `may_be_fenced`.

/// `scenario!(function, "what must hold")`
macro_rules! scenario {
    ($body:ident, $about:literal) => {
        Scenario::new(stringify!($body), $about, $body)
    };
}

pub mod archive;
mod audits;
pub mod backups;
mod boots;
mod certificates;
mod clients;
mod commands;
mod crashes;
mod devices;
mod evidence;
mod fleet;
pub mod hosts;
mod images;
mod interface;
mod kubernetes;
mod leftovers;
mod machines;
mod manual;
mod membership;
mod migration;
pub mod moves;
mod older_copies;
mod openshift;
mod operations;
mod operator;
mod orders;
mod packages;
mod patroni;
mod pcsd;
mod pki;
mod plain;
mod planned;
mod power;
mod quorum_device;
mod release;
pub mod restores;
mod revisions;
pub mod setup;
mod sickness;
mod status;
pub mod tuning;
pub mod upgrades;
pub mod upkeep;
mod versions;
pub mod witness;

use crate::cluster::{Cluster, Settings};
use crate::image::PROGRAMS;
use crate::stack::Stack;
use anyhow::{Result, ensure};

/// An agent built with crash points kills itself at the point that this file names.
pub const CRASH_FILE: &str = "/run/podman-etcd-crash-at";

/// What the scenario files share.
mod prelude {
    pub use super::{Needs, Scenario, Start, moves};
    pub use crate::cluster::Attribute::{Cluster as Property, Permanent, Transient};
    pub use crate::cluster::{A, B, BOTH, Cluster, Delivery, FenceDevice, Node};
    pub use crate::shell::{now, pause};
    pub use anyhow::{Context, Result, ensure};
}

#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    /// Two voters under Pacemaker, on the cluster that the last scenario left.
    Healthy,
    /// The same on a new cluster, whose logs reach back to its first entry.
    Fresh,
    /// A new cluster whose etcd still runs as static pods, with no resource yet.
    StaticPods,
    /// A new, healthy cluster on IPv6 with dotted names.
    Ipv6,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Needs {
    Nothing,
    ShellAgent,
    CrashAgent,
    ReleasedAgent,
    /// The stack `real-programs`.
    RealPrograms,
    /// A stack of virtual machines, and a build with crash points.
    VirtualMachines,
}

#[derive(Clone, Copy)]
pub struct Scenario {
    pub name: &'static str,
    pub theme: &'static str,
    pub about: &'static str,
    pub body: fn(&Cluster) -> Result<()>,
    pub core: bool,
    pub start: Start,
    pub needs: Needs,
    pub spoils_cluster: bool,
}

/// The error of a scenario that cannot run here. It must leave the cluster as it was.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Skipped(pub &'static str);

impl Scenario {
    pub fn new(name: &'static str, about: &'static str, body: fn(&Cluster) -> Result<()>) -> Self {
        let (start, needs) = (Start::Healthy, Needs::Nothing);
        Self { name, theme: "", about, body, core: false, start, needs, spoils_cluster: false }
    }

    /// No demands on the cluster, for a caller that brings a body of its own.
    pub fn plain() -> Self {
        Self::new("", "", |_| Ok(()))
    }

    /// Part of `lab run --core`, which `make matrix` runs on each stack.
    pub fn core(self) -> Self {
        Self { core: true, ..self }
    }

    pub fn from(self, start: Start) -> Self {
        Self { start, spoils_cluster: self.spoils_cluster || start == Start::Ipv6, ..self }
    }

    pub fn needs(self, needs: Needs) -> Self {
        Self { needs, ..self }
    }

    /// It leaves the cluster in a shape that other scenarios do not expect.
    pub fn spoils_cluster(self) -> Self {
        Self { spoils_cluster: true, ..self }
    }

    pub fn can_run(&self, settings: &Settings) -> Result<()> {
        let stack = Stack::chosen()?;
        match self.needs {
            Needs::RealPrograms if !stack.images[0].has(PROGRAMS) => Err(Skipped("it needs LAB_STACK=real-programs"))?,
            Needs::VirtualMachines if !stack.is_virtual() => Err(Skipped("it needs LAB_STACK=qemu"))?,
            Needs::ShellAgent if settings.shell_agent.is_none() => {
                Err(Skipped("the shell agent could not be fetched"))?
            }
            Needs::CrashAgent | Needs::VirtualMachines if settings.crash_agent.is_none() => {
                Err(Skipped("it needs --crash-agent"))?
            }
            Needs::ReleasedAgent if settings.released_agent.is_none() => {
                Err(Skipped("the last release's commit is not in this clone"))?
            }
            _ => Ok(()),
        }
    }
}

pub fn all() -> Vec<Scenario> {
    let themes = [
        ("interface", interface::scenarios()),
        ("planned", planned::scenarios()),
        ("power", power::scenarios()),
        ("sickness", sickness::scenarios()),
        ("certificates", certificates::scenarios()),
        ("evidence", evidence::scenarios()),
        ("older_copies", older_copies::scenarios()),
        ("revisions", revisions::scenarios()),
        ("backups", backups::scenarios()),
        ("restores", restores::scenarios()),
        ("archive", archive::scenarios()),
        ("status", status::scenarios()),
        ("images", images::scenarios()),
        ("crashes", crashes::scenarios()),
        ("orders", orders::scenarios()),
        ("membership", membership::scenarios()),
        ("migration", migration::scenarios()),
        ("packages", packages::scenarios()),
        ("commands", commands::scenarios()),
        ("operations", operations::scenarios()),
        ("plain", plain::scenarios()),
        ("setup", setup::scenarios()),
        ("pki", pki::scenarios()),
        ("upgrades", upgrades::scenarios()),
        ("upkeep", upkeep::scenarios()),
        ("tuning", tuning::scenarios()),
        ("boots", boots::scenarios()),
        ("witness", witness::scenarios()),
        ("release", release::scenarios()),
        ("audits", audits::scenarios()),
        ("manual", manual::scenarios()),
        ("fleet", fleet::scenarios()),
        ("leftovers", leftovers::scenarios()),
        ("clients", clients::scenarios()),
        ("kubernetes", kubernetes::scenarios()),
        ("openshift", openshift::scenarios()),
        ("operator", operator::scenarios()),
        ("devices", devices::scenarios()),
        ("quorum_device", quorum_device::scenarios()),
        ("pcsd", pcsd::scenarios()),
        ("patroni", patroni::scenarios()),
        ("machines", machines::scenarios()),
        ("versions", versions::scenarios()),
        ("hosts", hosts::scenarios()),
    ];
    themes.into_iter().flat_map(|(theme, list)| list.into_iter().map(move |each| Scenario { theme, ..each })).collect()
}

/// The scenarios and themes with these names, in the order given.
pub fn named(names: &[String]) -> Result<Vec<Scenario>> {
    let mut chosen = Vec::new();
    for name in names {
        let before = chosen.len();
        chosen.extend(all().into_iter().filter(|each| each.name == name || each.theme == name));
        ensure!(chosen.len() > before, "there is no scenario or theme `{name}`; `lab list` shows them");
    }
    Ok(chosen)
}
