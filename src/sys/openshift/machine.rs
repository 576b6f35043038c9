//! Whether OpenShift is deleting a node's Machine. Its drain cannot finish while the node is an etcd member.

use std::path::Path;

use serde_json::Value;

use crate::deadline::{Deadline, secs};
use crate::sys::host::program;

const MACHINE_APIS: [(&str, &str); 2] = [
    ("machines.machine.openshift.io", "openshift-machine-api"),
    ("machines.cluster.x-k8s.io", "openshift-cluster-api"),
];

/// Whether the Machine of `node` is being deleted. The API is often down just when this is asked, and must hold nothing
/// up: no answer means no.
pub fn is_being_deleted(node: &str, kubeconfig: &Path, deadline: Deadline) -> bool {
    let deadline = deadline.within(secs(5));
    let kubeconfig = format!("--kubeconfig={}", kubeconfig.display());
    let list = |(kind, namespace)| {
        let output = program::run("oc", ["get", kind, "-n", namespace, "-o", "json", &kubeconfig], deadline);
        deleted_among(&output.ok()?.checked().ok()?, node)
    };
    MACHINE_APIS.into_iter().find_map(list).unwrap_or(false)
}

/// Whether the list shows the Machine of `node` as being deleted, or `None` if it has no Machines at all.
fn deleted_among(list: &str, node: &str) -> Option<bool> {
    #[derive(serde::Deserialize)]
    struct List {
        items: Vec<Value>,
    }
    let machines = serde_json::from_str::<List>(list).ok().filter(|list| !list.items.is_empty())?.items;
    let mut of_node = machines.iter().filter(|machine| machine["status"]["nodeRef"]["name"] == node).peekable();
    // During a replacement, the old and the new Machine can name the same node.
    Some(of_node.peek().is_some() && of_node.all(|machine| machine["metadata"]["deletionTimestamp"].is_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const DELETED: &str =
        r#"{"metadata":{"deletionTimestamp":"2026-01-01T00:00:00Z"},"status":{"nodeRef":{"name":"b"}}}"#;
    const LIVE: &str = r#"{"metadata":{},"status":{"nodeRef":{"name":"b"}}}"#;

    #[test]
    fn only_this_nodes_deleted_machine_counts() {
        let among = |items: &[&str], node| deleted_among(&format!(r#"{{"items":[{}]}}"#, items.join(",")), node);
        assert_eq!(among(&[DELETED], "b"), Some(true));
        assert_eq!(among(&[DELETED], "a"), Some(false));
        assert_eq!(among(&[LIVE], "b"), Some(false));
        assert_eq!(among(&[DELETED, LIVE], "b"), Some(false));
        assert_eq!(among(&[], "b"), None);
    }
}
