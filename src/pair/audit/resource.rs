//! Reads the resource's parameters, clone options and operations for their audit.

use rules::audit::Finding;
use rules::audit::resource::{self, Advertised};

use crate::config::params::Params;
use crate::ocf::metadata::{ACTIONS, Action};
use crate::pair::instance::Resource;
use crate::sys::pacemaker::cib::Cib;

pub fn missing(etcd: &Resource) -> Finding {
    resource::missing(&etcd.id, &etcd.values)
}

/// `meta` gives a meta attribute of a resource or a clone, by ID and name.
pub fn audit(cib: &Cib, etcd: &Resource, meta: impl Fn(&str, &str) -> Option<String>) -> Vec<Finding> {
    let id = &etcd.id;
    let is_promotion = |action: &Action| action.role.is_some() || matches!(action.name, "promote" | "demote");
    let is_scheduled = |action: &&Action| {
        !matches!(action.name, "meta-data" | "validate-all") && (etcd.promotable || !is_promotion(action))
    };
    let operations = ACTIONS.iter().filter(is_scheduled).map(|&Action { name, timeout, interval, role }| {
        let advertised = Advertised { name, timeout, interval, role };
        resource::operation(id, advertised, cib.operation_for(id, advertised))
    });
    let options = etcd.clone.as_ref().map(|clone| cib.clone_options(id, clone, etcd.promotable, meta));
    [parameters(cib, etcd)].into_iter().chain(resource::clone_options(id, options.as_ref())).chain(operations).collect()
}

fn parameters(cib: &Cib, etcd: &Resource) -> Finding {
    match Params::parse(&|name| etcd.values.get(name).cloned()) {
        Ok(params) => {
            let pair = Vec::from_iter(params.node_ip_map.nodes().iter().map(|node| node.name.as_str()));
            resource::parameters(&etcd.id, &pair, &cib.node_names())
        }
        Err(error) => resource::bad_parameter(&etcd.id, error.name, &error),
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::fixes;
    use super::*;

    const PLAIN: &str = include_str!("../../../ocf/etcd-clone.xml");
    const PROMOTABLE: &str = include_str!("../../../ocf/etcd-promotable.xml");

    fn asked(resources: &str) -> Vec<String> {
        let nodes = "<nodes><node uname='node1'/><node uname='node2'/></nodes>";
        let text = format!("<cib><configuration>{nodes}<resources>{resources}</resources></configuration></cib>");
        let cib = Cib::parse(&text).unwrap();
        let meta = |id: &str, name: &str| cib.meta(id, name).map(str::to_owned);
        fixes(audit(&cib, &Resource::among(&cib, None).unwrap().unwrap(), meta))
    }

    #[test]
    fn the_examples_have_no_fault() {
        assert_eq!([asked(PLAIN), asked(PROMOTABLE)].concat(), [""; 0]);
    }

    #[test]
    fn a_monitor_every_five_seconds_is_no_fault() {
        assert_eq!(asked(&PLAIN.replace(r#"interval="2s""#, r#"interval="5s""#)), [""; 0]);
    }

    #[test]
    fn each_fault_has_its_fix() {
        for (from, to, fix) in [
            (r#""notify" value="true""#, r#""notify" value="no""#, "meta etcd-clone notify=true"),
            (r#"value="60""#, r#"value="1""#, "meta etcd-clone migration-threshold=60"),
            (r#"max" value="2""#, r#"max" value="1""#, "meta etcd-clone promoted-max=2"),
            (r#"interval="2s""#, r#"interval="30""#, "update etcd op monitor interval=2s timeout=25s"),
            (r#"interval="3s""#, r#"interval="0""#, "update etcd op monitor role=Promoted interval=3s timeout=25s"),
            (r#" timeout="60s""#, "", "update etcd op notify timeout=60s"),
            ("node2:", "node3:", "update etcd node_ip_map=VALUE"),
            ("/etc/podman-etcd/ca.crt", "ca.crt", "update etcd ca_file=VALUE"),
        ] {
            assert_eq!(asked(&PROMOTABLE.replace(from, to)), [format!("pcs resource {fix}")]);
        }
    }

    #[test]
    fn on_the_primitive_a_threshold_counts_and_a_clone_option_does_not() {
        let misplaced = r#"<meta_attributes><nvpair name="notify" value="true"/>
            <nvpair name="migration-threshold" value="1"/></meta_attributes><operations>"#;
        let text = PLAIN.replace(r#"name="notify" value"#, r#"name="other" value"#).replace("<operations>", misplaced);
        let wanted = ["pcs resource meta etcd-clone notify=true", "pcs resource meta etcd migration-threshold=60"];
        assert_eq!(asked(&text), wanted);
    }
}
