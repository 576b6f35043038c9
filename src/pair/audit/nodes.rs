//! Whether Pacemaker can start on this node, and what its nodes outside the pair mean.

use super::finding::{Check, Finding, Level, command, found};
use super::quorum::Corosync;
use crate::deadline::{Deadline, secs};
use crate::pair::instance::Resource;
use crate::sys::host::program;
use crate::sys::pacemaker::cib::Cib;
use crate::sys::pacemaker::status::Status;
use crate::sys::pacemaker::version::{self, OLDEST};

/// getent's exit code for a name that it does not find.
const NOT_FOUND: i32 = 2;

/// A layered image can bring Pacemaker without its user, as a node keeps its own `/etc/passwd`.
pub fn missing_user(deadline: Deadline) -> Option<Finding> {
    let answer = program::run("getent", ["passwd", "hacluster"], deadline.within(secs(1))).ok()?;
    (answer.status.code() == Some(NOT_FOUND)).then(|| {
        found(Check::Pacemaker, "this node has no user hacluster").but(
            Level::Error,
            "the user, without which Pacemaker does not start",
            "systemd-sysusers --inline 'g haclient 189' 'u hacluster 189:haclient' && \
             mkdir -p /var/{lib,log}/pacemaker && chown -R hacluster:haclient /var/{lib,log}/pacemaker",
        )
    })
}

pub fn old_pacemaker(deadline: Deadline) -> Option<Finding> {
    Some(found(Check::Pacemaker, format!("Pacemaker {} is too old", version::too_old(deadline)?)).but(
        Level::Error,
        format!("{OLDEST} or later, without which no start succeeds"),
        "dnf upgrade pacemaker # on Debian, upgrade to Debian 13",
    ))
}

/// One finding for each cluster, remote or guest node that `node_ip_map` does not name.
pub fn outsiders(
    cib: &Cib,
    status: &Status,
    corosync: Option<&Corosync>,
    etcd: &Resource,
    pair: &[&str],
) -> Vec<Finding> {
    // Beside a map of one, another node is a peer that is to come or has gone.
    let nodes = status.0.at("nodes/node").into_iter().filter(|_| pair.len() == 2);
    let findings = nodes.filter_map(|node| {
        let name = node.get("name").filter(|name| !pair.contains(name))?;
        let is_member = !node.has("type", "remote");
        if is_member && node.has("online", "false") && corosync.is_some_and(|it| it.lists(pair[0]) && !it.lists(name)) {
            return Some(found(Check::Nodes, format!("{name} is a node for Pacemaker, but not for corosync")).but(
                Level::Warning,
                "no leftover node, which Pacemaker may wait to fence",
                command(["crm_node", "--force", "--remove", name]),
            ));
        }
        let kind = if is_member { "a third node, which votes for quorum" } else { "a remote node, which has no vote" };
        let is_kept_off = cib.ban(&etcd.id, name).is_some() || status.option("symmetric-cluster") == Some("false");
        Some(found(Check::Nodes, format!("{name} is {kind} and holds no etcd data")).unless(
            is_kept_off,
            Level::Warning,
            "etcd kept off it, as a start fails on a node that node_ip_map does not name",
            command(["pcs", "constraint", "location", etcd.outermost(), "avoids", name]),
        ))
    });
    findings.collect()
}

#[cfg(test)]
mod tests {
    use super::super::finding::fixes;
    use super::*;

    #[test]
    fn etcd_is_kept_off_other_nodes_and_a_leftover_is_removed() {
        let cib = Cib::parse(
            "<cib><configuration><nodes/><resources><clone id='c'><primitive id='e' type='podman-etcd'/></clone></resources>
             <constraints><rsc_location id='l' rsc='c' node='banned' score='-INFINITY'/></constraints></configuration></cib>",
        );
        let status = Status::parse(
            "<pacemaker-result><summary><cluster_options stonith-enabled='true'/></summary><nodes><node name='a'/>
             <node name='b'/><node name='third'/><node name='banned'/><node name='far' type='remote' online='false'/>
             <node name='gone' online='false'/></nodes></pacemaker-result>",
        );
        let (cib, corosync) = (cib.unwrap(), Corosync("nodelist {\nnode {\nname: a\n}\n}".into()));
        let etcd = Resource::among(&cib, None).unwrap().unwrap();
        assert_eq!(
            fixes(outsiders(&cib, &status.unwrap(), Some(&corosync), &etcd, &["a", "b"])),
            [
                "pcs constraint location c avoids third",
                "pcs constraint location c avoids far",
                "crm_node --force --remove gone"
            ]
        );
    }
}
