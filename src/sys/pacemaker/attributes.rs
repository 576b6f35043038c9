//! Where each public attribute lives, and how it is written.

use super::ask;
use crate::deadline::Deadline;
use crate::sys::host::program::ProgramError;
use rules::state::attributes::{Attribute, Change};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Cluster,
    Permanent,
    /// Gone when the node leaves the cluster.
    Transient,
}

pub const ALL: [Attribute; 20] = [
    Attribute::NodeIp,
    Attribute::Revision,
    Attribute::RevisionMark,
    Attribute::RevisionCeiling,
    Attribute::ClusterId,
    Attribute::MemberId,
    Attribute::RemovalLock,
    Attribute::ForceNewCluster,
    Attribute::RestartNoLeave,
    Attribute::OwnClaim,
    Attribute::TrialRequest,
    Attribute::QuickStop,
    Attribute::OnlyVoter,
    Attribute::PromotionScore,
    Attribute::StandaloneNode,
    Attribute::LearnerNode,
    Attribute::PeerKeptOff,
    Attribute::StonithAction,
    Attribute::FencingAction,
    Attribute::Witness,
];

pub fn name_and_scope(attribute: Attribute, resource: &str) -> (String, Scope) {
    let (name, scope) = match attribute {
        Attribute::NodeIp => ("node_ip", Scope::Permanent),
        Attribute::Revision => ("revision", Scope::Permanent),
        Attribute::RevisionMark => ("podman_etcd_mark", Scope::Permanent),
        Attribute::RevisionCeiling => ("podman_etcd_ceiling", Scope::Permanent),
        Attribute::ClusterId => ("cluster_id", Scope::Permanent),
        Attribute::MemberId => ("member_id", Scope::Permanent),
        Attribute::RemovalLock => ("member_removal_lock", Scope::Permanent),
        Attribute::ForceNewCluster => ("force_new_cluster", Scope::Transient),
        Attribute::RestartNoLeave => ("restart_no_leave", Scope::Transient),
        Attribute::OwnClaim => ("podman_etcd_claim", Scope::Transient),
        Attribute::TrialRequest => ("podman_etcd_trial", Scope::Transient),
        Attribute::QuickStop => ("podman_etcd_quick_stop", Scope::Transient),
        Attribute::OnlyVoter => ("podman_etcd_only_voter", Scope::Transient),
        Attribute::PromotionScore => return (format!("master-{resource}"), Scope::Transient),
        Attribute::Witness => return (format!("podman_etcd_witness_{resource}"), Scope::Cluster),
        Attribute::StandaloneNode => ("standalone_node", Scope::Cluster),
        Attribute::LearnerNode => ("learner_node", Scope::Cluster),
        Attribute::PeerKeptOff => ("podman_etcd_peer_kept_off", Scope::Cluster),
        Attribute::StonithAction => ("stonith-action", Scope::Cluster),
        Attribute::FencingAction => ("fencing-action", Scope::Cluster),
    };
    (name.into(), scope)
}

/// A transient attribute reaches the CIB only some time after this returns.
pub fn write(resource: &str, node: &str, (attribute, value): &Change, deadline: Deadline) -> Result<(), ProgramError> {
    let (name, scope) = name_and_scope(*attribute, resource);
    let place: &[&str] = match scope {
        Scope::Cluster => &["--type", "crm_config"],
        Scope::Permanent => &["--type", "nodes", "--node", node],
        Scope::Transient => &["--lifetime", "reboot", "--node", node],
    };
    let action = value.as_ref().map_or("--delete".into(), |value| format!("--update={value}"));
    ask("crm_attribute", &[place, &["--name", &name, &action]].concat(), deadline).map(drop)
}

/// Gives permanent attributes that exist the same value. Pacemaker refuses this before 2.1.5.
///
/// `cibadmin --modify` could do the same, but makes the controllers hold an election, in which they drop notifications.
pub fn overwrite(
    resource: &str,
    node: &str,
    attributes: &[Attribute],
    value: &str,
    deadline: Deadline,
) -> Result<(), ProgramError> {
    let names: Vec<_> = attributes.iter().map(|attribute| name_and_scope(*attribute, resource).0).collect();
    let (pattern, action) = (format!("^({})$", names.join("|")), format!("--update={value}"));
    ask("crm_attribute", &["--type", "nodes", "--node", node, "--pattern", &pattern, &action], deadline).map(drop)
}

/// Sets one of the attributes that `Cib::fail_counts` names back to zero.
pub fn reset_fail_count(node: &str, name: &str, deadline: Deadline) -> Result<(), ProgramError> {
    ask("attrd_updater", &["--node", node, "--name", name, "--update", "0"], deadline).map(drop)
}
