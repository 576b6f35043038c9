//! Whether Pacemaker can start on this node, and what its nodes outside the pair mean.

use super::finding::{Check, Finding, Level, found};
use super::quorum::Quorum;
use crate::fencing::command::command;

/// A cluster, remote or guest node, as Pacemaker lists it.
pub struct Node<'a> {
    pub name: &'a str,
    pub is_remote: bool,
    pub is_offline: bool,
    /// Pacemaker would not start etcd there.
    pub is_kept_off: bool,
}

/// A layered image can bring Pacemaker without its user, as a node keeps its own `/etc/passwd`.
pub fn missing_user() -> Finding {
    found(Check::Pacemaker, "this node has no user hacluster").but(
        Level::Error,
        "the user, without which Pacemaker does not start",
        "systemd-sysusers --inline 'g haclient 189' 'u hacluster 189:haclient' && \
             mkdir -p /var/{lib,log}/pacemaker && chown -R hacluster:haclient /var/{lib,log}/pacemaker",
    )
}

pub fn old_pacemaker(version: &str, oldest: &str) -> Finding {
    found(Check::Pacemaker, format!("Pacemaker {version} is too old")).but(
        Level::Error,
        format!("{oldest} or later, without which no start succeeds"),
        "dnf upgrade pacemaker # on Debian, upgrade to Debian 13",
    )
}

/// Gives a finding for each node that `node_ip_map` does not name. `etcd` is the ID that a ban goes on.
pub fn outsiders(nodes: &[Node], quorum: Option<&Quorum>, etcd: &str, pair: &[&str]) -> Vec<Finding> {
    // Beside a map of one, another node is a peer that is to come or has gone.
    if pair.len() != 2 {
        return Vec::new();
    }
    let finding = |&Node { name, is_remote, is_offline, is_kept_off }: &Node| {
        if !is_remote && is_offline && quorum.is_some_and(|it| it.lists(pair[0]) && !it.lists(name)) {
            return found(Check::Nodes, format!("{name} is a node for Pacemaker, but not for corosync")).but(
                Level::Warning,
                "no leftover node, which Pacemaker may wait to fence",
                command(["crm_node", "--force", "--remove", name]),
            );
        }
        let kind = if is_remote { "a remote node, which has no vote" } else { "a third node, which votes for quorum" };
        found(Check::Nodes, format!("{name} is {kind} and holds no etcd data")).unless(
            is_kept_off,
            Level::Warning,
            "etcd banned from that node, as a start fails on a node that node_ip_map does not name",
            command(["pcs", "constraint", "location", etcd, "avoids", name]),
        )
    };
    nodes.iter().filter(|node| !pair.contains(&node.name)).map(finding).collect()
}
