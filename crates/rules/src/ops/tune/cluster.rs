//! What `tune` and its audit read of the cluster's configuration.

use super::record::Tuning;
use crate::fencing::command::command;
use crate::fencing::key::Values;
use crate::fencing::readings::Fencing;
use crate::state::advice::Advice;

pub struct Cluster<'a> {
    pub resource: &'a str,
    /// The ID of the resource's clone, or else its own.
    pub outermost: &'a str,
    /// The `priority` of `outermost`.
    pub priority: i64,
    /// The cluster has other resources of this agent.
    pub has_others: bool,
    /// The node on which the command runs.
    pub node: &'a str,
    pub pair: Vec<&'a str>,
    /// How many nodes the cluster has, in the pair or not.
    pub nodes: usize,
    pub is_openshift: bool,
    pub has_marker: bool,
    pub has_alert: bool,
    pub fencing: Fencing<'a>,
    pub values: &'a dyn Values,
}

impl Cluster<'_> {
    /// The command that finishes the recorded run, or else brings the pair to the recorded profile.
    pub fn again(&self, tuning: &Tuning) -> Advice {
        again(self.resource, self.has_others, &tuning.arguments())
    }
}

/// `tune` with these arguments, for this very resource.
pub fn again(resource: &str, has_others: bool, arguments: &[String]) -> Advice {
    let target = has_others.then_some(["--resource", resource]);
    let arguments = arguments.iter().map(String::as_str).chain(target.into_iter().flatten());
    Advice::run(command(["podman-etcd", "tune"].into_iter().chain(arguments)))
}
