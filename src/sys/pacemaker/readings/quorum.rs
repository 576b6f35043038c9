//! The cluster's nodes, and what Pacemaker does without quorum or after a failed start.

use rules::audit::nodes::Node;

use crate::sys::pacemaker::cib::Cib;
use crate::sys::pacemaker::is_true;
use crate::sys::pacemaker::status::Status;

impl Status {
    pub fn nodes_for(&self, cib: &Cib, resource: &str) -> Vec<Node<'_>> {
        let is_opt_in = self.option("symmetric-cluster") == Some("false");
        let nodes = self.0.at("nodes/node").into_iter().filter_map(|node| {
            let name = node.get("name")?;
            let is_kept_off = is_opt_in || cib.ban(resource, name).is_some();
            Some(Node {
                name,
                is_remote: node.has("type", "remote"),
                is_offline: node.has("online", "false"),
                is_kept_off,
            })
        });
        nodes.collect()
    }

    pub fn ignores_quorum(&self) -> bool {
        self.option("no-quorum-policy") == Some("ignore")
    }
}

impl Cib {
    pub fn start_failure_is_fatal(&self) -> bool {
        self.property("start-failure-is-fatal").is_none_or(is_true)
    }
}
