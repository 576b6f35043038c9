//! The parameters that a data directory gives away.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use crate::files;
use crate::input::document::{self, MAX_BYTES};
use crate::sys::etcd::wal;

/// `None` if nothing there names a member.
pub fn parameters(data_dir: &Path) -> Option<BTreeMap<String, String>> {
    let read = |name| document::yaml_or_json(&files::read(&data_dir.join(name), MAX_BYTES).ok()??).ok();
    let config = ["config.yaml", "config.yaml.held"].into_iter().find_map(read).unwrap_or(Value::Null);
    let listed = config["initial-cluster"].as_str().unwrap_or_default().split(',');
    let mut nodes: BTreeMap<_, _> = listed.filter_map(|entry| entry.split_once('=')).filter_map(node).collect();
    // After a seed, config.yaml lists only this node.
    if nodes.len() < 2 {
        let logged = wal::examine(data_dir).ok().flatten().map(|examined| examined.members).unwrap_or_default();
        nodes.extend(logged.values().filter_map(|member| node((member.name.as_ref()?, member.peer_urls.first()?))));
    }
    let map = nodes.iter().map(|(name, host)| format!("{name}:{host}")).reduce(|a, b| format!("{a};{b}"))?;

    let mut values = BTreeMap::from([("node_ip_map".to_owned(), map)]);
    // OpenShift's paths are the container's, and its defaults find them on the host.
    if !data_dir.join("pod.yaml").exists() {
        for (name, key) in [("ca_file", "trusted-ca-file"), ("cert_file", "cert-file"), ("key_file", "key-file")] {
            values.extend(config["peer-transport-security"][key].as_str().map(|path| (name.into(), path.into())));
        }
    }
    Some(values)
}

fn node((name, url): (&str, &str)) -> Option<(String, String)> {
    Some((name.into(), url.split_once("://")?.1.rsplit_once(':')?.0.into()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::params::Params;

    #[test]
    fn a_held_configuration_gives_the_nodes_and_the_certificates() {
        let folder = tempfile::tempdir().unwrap();
        assert_eq!(parameters(folder.path()), None);
        let config = "initial-cluster: a=https://[2001:db8::1]:2380,b=https://192.0.2.2:2380\n\
                      peer-transport-security: {cert-file: /p/c, key-file: /p/k, trusted-ca-file: /p/ca}";
        std::fs::write(folder.path().join("config.yaml.held"), config).unwrap();
        let values = parameters(folder.path()).unwrap();
        let params = Params::lenient(&|name| values.get(name).cloned());
        assert_eq!(params.node_ip_map, "a:2001:db8::1;b:192.0.2.2".parse().unwrap());
        assert_eq!(params.plain.unwrap().key, Path::new("/p/k"));
    }
}
