//! Whether OpenShift's static pod still has an etcd container of its own.

use serde::Deserialize;

use crate::deadline::{Deadline, secs};
use crate::sys::host::program::{self, ProgramError, garbage};

const CRICTL: &str = "crictl";

#[derive(Deserialize)]
struct Pods {
    items: Vec<Pod>,
}

#[derive(Deserialize)]
struct Pod {
    id: String,
}

#[derive(Deserialize)]
struct Containers {
    containers: Vec<Container>,
}

#[derive(Deserialize)]
struct Container {
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Metadata {
    name: String,
}

/// Whether the static pod has an etcd container. An exited container counts: the kubelet would start it again.
pub fn has_etcd(deadline: Deadline) -> Result<bool, ProgramError> {
    if !program::is_installed(CRICTL) {
        return Ok(false);
    }
    let deadline = deadline.within(secs(5));
    for pod in list::<Pods>(&["pods", "--label", "app=etcd"], deadline)?.items {
        let listed: Containers = list(&["ps", "--all", &format!("--pod={}", pod.id)], deadline)?;
        if listed.containers.iter().any(|container| container.metadata.name == "etcd") {
            return Ok(true);
        }
    }
    Ok(false)
}

fn list<T: for<'a> Deserialize<'a>>(arguments: &[&str], deadline: Deadline) -> Result<T, ProgramError> {
    let text = program::run(CRICTL, [arguments, &["-o", "json"]].concat(), deadline)?.checked()?;
    serde_json::from_str(&text).map_err(|why| garbage(CRICTL, why))
}
