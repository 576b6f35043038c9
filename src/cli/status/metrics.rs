//! `status` in Prometheus's text format.

use super::view::{NodeView, View};

type Reading = fn(&NodeView) -> Option<i128>;

const GAUGES: [(&str, &str, Reading); 10] = [
    ("serving", "Whether a linearizable read succeeds.", |node| Some(node.serving.into())),
    ("leader", "Whether the member leads.", |node| Some(node.leader.into())),
    ("learner", "Whether the member is listed as a learner.", |node| Some(node.rejoin.is_some().into())),
    ("index", "The last index applied, or logged if stopped.", |node| node.index.map(Into::into)),
    ("lag_entries", "Entries that only the leader has applied.", |node| node.lag.map(Into::into)),
    ("database_size_bytes", "The size of the database.", |node| node.size_bytes.map(Into::into)),
    ("alarms", "The alarms that the member reports.", |node| node.size_bytes.map(|_| node.alarms.len() as i128)),
    ("reload_pending", "Whether a changed CA bundle is not yet loaded.", |node| Some(node.reload.is_some().into())),
    ("reload_blocked", "Whether the CA bundle on disk is unusable.", |node| {
        Some(node.reload.as_ref().is_some_and(|reload| reload.blocked_by.is_some()).into())
    }),
    ("certificate_expiry_timestamp_seconds", "When the member's certificate expires.", |node| {
        node.certificate_expires.map(|at| at.as_second().into())
    }),
];

/// What is not known has no sample.
pub fn render(view: &View) -> String {
    let heading = |name: &str, help: &str| format!("# HELP {name} {help}\n# TYPE {name} gauge\n");
    let resource = format!("resource={}", quoted(&view.resource));
    let own = format!("{resource},member={}", quoted(view.nodes.first().map_or("", |node| &node.name)));
    let seconds = |at: Option<jiff::Timestamp>| at.map_or(0, |at| at.as_second());
    let mut text = String::new();
    for (name, help, labels, value) in [
        ("verdict", "0 redundant, 1 degraded, 2 down, 3 unknown.", &resource, Some(view.verdict as i64)),
        (
            "status_timestamp_seconds",
            "When these figures were taken.",
            &resource,
            Some(jiff::Timestamp::now().as_second()),
        ),
        (
            "trust_expiry_timestamp_seconds",
            "The first expiry in this node's chain of trust.",
            &resource,
            view.trust_expires.map(|at| at.as_second()),
        ),
        (
            "member_database_quota_bytes",
            "The size at which the database takes no more writes.",
            &own,
            view.quota_bytes.map(|bytes| bytes as i64),
        ),
        (
            "member_backup_timestamp_seconds",
            "When this node's last proven backup was taken; 0 if there is none.",
            &own,
            view.backup.as_ref().map(|last| seconds(last.taken)),
        ),
        (
            "member_backup_off_site_timestamp_seconds",
            "When the last backup that this node sent off-site was taken; 0 if its remote has none.",
            &own,
            view.backup.as_ref().filter(|last| last.has_remote).map(|last| seconds(last.off_site)),
        ),
    ] {
        text += &heading(&format!("podman_etcd_{name}"), help);
        text.extend(value.map(|value| format!("podman_etcd_{name}{{{labels}}} {value}\n")));
    }
    for (name, help, read) in GAUGES {
        let name = format!("podman_etcd_member_{name}");
        text += &heading(&name, help);
        for (node, value) in view.nodes.iter().filter_map(|node| Some((node, read(node)?))) {
            text += &format!("{name}{{{resource},member={}}} {value}\n", quoted(&node.name));
        }
    }
    let name = "podman_etcd_member_fence_device_answered_timestamp_seconds";
    text += &heading(name, "The member's fence device answered then or later; 0 while it fails.");
    for health in &view.fence_devices {
        let value = if health.failing { Some(0) } else { health.answered.map(|at| at.as_second()) };
        text.extend(value.map(|value| format!("{name}{{{resource},member={}}} {value}\n", quoted(&health.node))));
    }
    text
}

fn quoted(label: &str) -> String {
    format!("\"{}\"", label.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pair::instance::Source;
    use rules::health::testing::alone_after_blackout;

    fn metrics(resource: &str) -> String {
        render(&View::of(resource, Source::Cib, &alone_after_blackout()))
    }

    #[test]
    fn labels_are_escaped_and_what_is_unknown_is_not_zero() {
        let text = metrics("a\"b\\\n");
        assert!(text.contains(r#"podman_etcd_verdict{resource="a\"b\\\n"} 2"#), "{text}");
        assert_eq!(text.matches("\npodman_etcd_member_index{").count(), 1, "{text}");
    }

    #[test]
    fn the_example_alerts_use_only_metrics_that_exist() {
        let words = include_str!("../../../ocf/alerts.yml").split(|c: char| !c.is_alphanumeric() && c != '_');
        let used: Vec<_> = words.filter(|word| word.starts_with("podman_etcd_")).collect();
        assert!(!used.is_empty() && used.iter().all(|name| metrics("etcd").contains(&format!("# TYPE {name} "))));
    }
}
