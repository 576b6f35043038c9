//! One reading of the cluster's configuration and node attributes.

use std::collections::BTreeMap;

use super::attributes::{ALL, Scope, name_and_scope};
use super::xml::Element;
use super::{ask, resource_of};
use crate::deadline::Deadline;
use crate::sys::host::program::{ProgramError, garbage};
use rules::state::attributes::{Attribute, Attributes};

const CIBADMIN: &str = "cibadmin";

#[derive(Clone, Debug)]
pub struct Cib(pub Element);

impl Cib {
    pub fn query(deadline: Deadline) -> Result<Cib, ProgramError> {
        Cib::parse(&ask(CIBADMIN, &["--query"], deadline)?)
    }

    pub fn parse(text: &str) -> Result<Cib, ProgramError> {
        let root = Element::parse(CIBADMIN, text, "cib")?;
        if root.at("configuration/nodes").is_empty() { Err(garbage(CIBADMIN, "no <nodes>")) } else { Ok(Cib(root)) }
    }

    /// The cluster's own nodes. A remote or guest node has an entry here once it has a permanent attribute.
    pub fn node_names(&self) -> Vec<&str> {
        let guests = self.0.all("nvpair").into_iter().filter(|pair| pair.has("name", "remote-node"));
        let remotes = self.0.all("primitive").into_iter().filter(|it| it.has("type", "remote"));
        let others: Vec<_> = guests.map(|pair| pair.get("value")).chain(remotes.map(|it| it.get("id"))).collect();
        let nodes = self.0.at("configuration/nodes/node").into_iter().filter(|node| !node.has("type", "remote"));
        nodes.map(|node| node.get("uname")).filter(|name| !others.contains(name)).flatten().collect()
    }

    pub fn node(&self, name: &str) -> Option<&Element> {
        self.0.at("configuration/nodes/node").into_iter().find(|node| node.has("uname", name))
    }

    fn state(&self, node: &str) -> Option<&Element> {
        self.0.at("status/node_state").into_iter().find(|state| state.has("uname", node))
    }

    /// The actions that have ended on a node, with their call IDs, which count up.
    pub fn history(&self, resource: &str, node: &str) -> Vec<(u64, &Element)> {
        let entries = self.state(node).map(|state| state.all("lrm_resource")).unwrap_or_default();
        let ours = entries.into_iter().filter(|entry| entry.get("id").map(resource_of) == Some(resource));
        let actions = ours.flat_map(|entry| &entry.children);
        actions.filter_map(|action| Some((action.get("call-id")?.parse().ok()?, action))).collect()
    }

    /// Tells one start of the resource on a node from any other. Call IDs alone begin anew when the node boots.
    pub fn last_start(&self, resource: &str, node: &str) -> Option<String> {
        let starts = self
            .history(resource, node)
            .into_iter()
            .filter(|(_, it)| it.has("operation", "start") && it.has("rc-code", "0"));
        starts
            .max_by_key(|(id, _)| *id)
            .map(|(id, it)| format!("{id}@{}", it.get("last-rc-change").unwrap_or_default()))
    }

    /// Whether a recurring monitor has begun since the last start. None does until every start has ended.
    pub fn is_monitored(&self, resource: &str, node: &str) -> bool {
        let history = self.history(resource, node);
        let last = |wanted: fn(&Element) -> bool| history.iter().filter(|(_, it)| wanted(it)).map(|(id, _)| id).max();
        last(|action| !action.has("interval", "0")) > last(|action| action.has("operation", "start"))
    }

    pub fn attributes(&self, resource: &str, here: &str, peer: &str) -> Attributes {
        let peer_probed = !self.history(resource, peer).is_empty();
        Attributes { here: self.values(resource, here), peer: self.values(resource, peer), peer_probed }
    }

    fn values(&self, resource: &str, node: &str) -> BTreeMap<Attribute, String> {
        let value = |attribute| match name_and_scope(attribute, resource) {
            (name, Scope::Cluster) => self.property(&name),
            (name, Scope::Permanent) => self.node(node)?.value("instance_attributes", &name),
            (name, Scope::Transient) => self.state(node)?.value("transient_attributes/instance_attributes", &name),
        };
        let set = ALL.into_iter().filter_map(|attribute| Some((attribute, value(attribute)?.to_owned())));
        set.filter(|(_, value)| !value.is_empty()).collect()
    }

    /// The names and values of the attributes that count this resource's failures on a node.
    pub fn fail_counts(&self, resource: &str, node: &str) -> Vec<(&str, u64)> {
        let pairs = self.state(node).map(|state| state.at("transient_attributes/instance_attributes/nvpair"));
        let counts = pairs.unwrap_or_default().into_iter().filter_map(|pair| {
            let name = pair.get("name")?;
            let (instance, _action) = name.strip_prefix("fail-count-")?.split_once('#')?;
            (resource_of(instance) == resource).then_some((name, score(pair.get("value")?)))
        });
        counts.collect()
    }

    /// The ID of a constraint that names a resource or its clone. Pacemaker deletes no resource that one still names.
    pub fn constraint_on(&self, clone: &str, resource: &str) -> Option<&str> {
        let names_it = |it: &Element, key| it.has(key, clone) || it.has(key, resource);
        let mut constraints = self.0.at("configuration/constraints").into_iter().flat_map(|all| &all.children);
        let found = constraints.find(|it| {
            ["rsc", "with-rsc", "first", "then"].into_iter().any(|key| names_it(it, key))
                || it.all("resource_ref").into_iter().any(|member| names_it(member, "id"))
        });
        found?.get("id")
    }

    /// The ID of a constraint that keeps the resource off a node at all times and in any role.
    pub fn ban(&self, resource: &str, node: &str) -> Option<&str> {
        let owners: Vec<_> = self.lineage(resource).iter().map(|owner| owner.get("id")).collect();
        let mut constraints = self.0.at("configuration/constraints/rsc_location").into_iter();
        let ban = constraints.find(|it| {
            let in_any_role = it.get("role").is_none_or(|role| role == "Started");
            owners.contains(&it.get("rsc")) && it.has("node", node) && it.has("score", "-INFINITY") && in_any_role
        });
        ban?.get("id")
    }
}

/// A count as Pacemaker writes it, in which `INFINITY` is a million.
pub fn score(text: &str) -> u64 {
    text.parse().unwrap_or(1_000_000)
}

#[cfg(test)]
mod tests {
    use super::*;

    const CIB: &str = r#"<cib><configuration>
      <crm_config><cluster_property_set>
        <nvpair name="stonith-enabled" value="FALSE"/><nvpair name="standalone_node" value="n1"/>
      </cluster_property_set></crm_config>
      <nodes>
        <node uname="n1"><instance_attributes><nvpair name="revision" value="7"/></instance_attributes></node>
        <node uname="n10"><instance_attributes><nvpair name="revision" value=""/></instance_attributes></node>
      </nodes>
      <resources><clone><primitive id="etcd"/>
        <meta_attributes><nvpair name="migration-threshold" value="60"/></meta_attributes></clone></resources>
      </configuration><status>
      <node_state uname="n10"><transient_attributes><instance_attributes>
        <nvpair name="force_new_cluster" value="n10"/><nvpair name="fail-count-etcd#start_0" value="INFINITY"/>
        <nvpair name="fail-count-etcd2#start_0" value="1"/>
      </instance_attributes></transient_attributes>
      <lrm><lrm_resources><lrm_resource id="etcd"><lrm_rsc_op call-id="-1"/></lrm_resource></lrm_resources></lrm>
      </node_state></status></cib>"#;

    #[test]
    fn keeps_apart_two_nodes_whose_names_begin_alike() {
        let attributes = Cib::parse(CIB).unwrap().attributes("etcd", "n1", "n10");
        assert_eq!(attributes.here(Attribute::Revision), Some("7"));
        assert_eq!(attributes.here(Attribute::StandaloneNode), Some("n1"));
        assert_eq!(attributes.here(Attribute::ForceNewCluster), None);
        assert_eq!(attributes.peer(Attribute::ForceNewCluster), Some("n10"));
        assert_eq!(attributes.peer(Attribute::Revision), None);
    }

    #[test]
    fn a_probe_that_is_still_running_does_not_count() {
        assert!(!Cib::parse(CIB).unwrap().attributes("etcd", "n1", "n10").peer_probed);
        assert!(Cib::parse(&CIB.replace("-1", "5")).unwrap().attributes("etcd", "n1", "n10").peer_probed);
    }

    #[test]
    fn a_monitor_from_before_the_last_start_does_not_count() {
        let with_monitor = |id| {
            let start = "<lrm_rsc_op call-id='7' operation='start' interval='0'/>";
            let actions = format!("{start}<lrm_rsc_op call-id='{id}' operation='monitor' interval='5000'/>");
            Cib::parse(&CIB.replace(r#"<lrm_rsc_op call-id="-1"/>"#, &actions)).unwrap().is_monitored("etcd", "n10")
        };
        assert_eq!([6, -1, 8].map(with_monitor), [false, false, true]);
    }

    #[test]
    fn remote_and_guest_nodes_are_not_the_clusters_own() {
        let nodes = "<nodes><node uname='r1' type='remote'/><node uname='r2'/><node uname='guest'/>";
        let resources = "<resources><primitive id='r2' type='remote'/>
            <primitive><meta_attributes><nvpair name='remote-node' value='guest'/></meta_attributes></primitive>";
        let cib = Cib::parse(&CIB.replace("<nodes>", nodes).replace("<resources>", resources)).unwrap();
        assert_eq!(cib.node_names(), ["n1", "n10"]);
    }

    #[test]
    fn reads_the_fail_counts_and_threshold_of_this_resource_only() {
        let cib = Cib::parse(CIB).unwrap();
        assert_eq!(cib.fail_counts("etcd", "n10"), [("fail-count-etcd#start_0", 1_000_000)]);
        assert_eq!(cib.meta("etcd", "migration-threshold"), Some("60"));
        assert_eq!(cib.meta("etcd2", "migration-threshold"), None);
    }
}
