//! `status` in Prometheus's text format. Names and labels are a promise: add, but do not rename.

use std::fmt::{Display, Write};

use jiff::Timestamp;

use super::view::{NodeView, View};
use crate::pair::trends::Trends;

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

/// The text so far. Each sample has the label `resource`, and then those that it is given.
struct Page<'a> {
    resource: &'a str,
    text: String,
}

type Labels<'a> = Vec<(&'static str, &'a str)>;

impl Page<'_> {
    /// What is not known has no sample.
    fn add<'a, V: Display>(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = (Labels<'a>, V)>) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(self.text, "# HELP podman_etcd_{name} {help}\n# TYPE podman_etcd_{name} {kind}");
        for (labels, value) in samples {
            let labels = String::from_iter(labels.iter().map(|(label, text)| format!(",{label}={}", quoted(text))));
            let _ = writeln!(self.text, "podman_etcd_{name}{{resource={}{labels}}} {value}", quoted(self.resource));
        }
    }

    fn one(&mut self, name: &str, help: &str, value: Option<impl Display>) {
        self.add(name, help, value.map(|value| (vec![], value)));
    }
}

pub fn render(view: &View, trends: &Trends) -> String {
    let mut page = Page { resource: &view.resource, text: String::new() };
    verdict(&mut page, view);
    members(&mut page, view);
    this_member(&mut page, view);
    witness(&mut page, view);
    events(&mut page, trends);
    drift(&mut page, trends);
    page.text
}

fn seconds(at: Option<Timestamp>) -> i64 {
    at.map_or(0, Timestamp::as_second)
}

fn verdict(page: &mut Page, view: &View) {
    page.one("verdict", "0 redundant, 1 degraded, 2 down, 3 unknown.", Some(view.verdict as u8));
    // On the verdict itself, these labels would end its series at every change.
    let needs_operator = if view.needs_operator { "true" } else { "false" };
    let labels = vec![("cause", view.cause.code()), ("needs_operator", needs_operator)];
    page.add("cause_info", "The verdict's cause, and whether somebody must act.", [(labels, 1)]);
    page.one("status_timestamp_seconds", "When these figures were taken.", Some(Timestamp::now().as_second()));
    let help = "The first expiry in this node's chain of trust.";
    page.one("trust_expiry_timestamp_seconds", help, view.trust_expires.map(Timestamp::as_second));
}

fn members(page: &mut Page, view: &View) {
    for (name, help, read) in GAUGES {
        let samples = view.nodes.iter().filter_map(|node| Some((vec![("member", &*node.name)], read(node)?)));
        page.add(&format!("member_{name}"), help, samples);
    }
    let versions = view.nodes.iter().filter_map(|node| Some((node.name.as_str(), node.etcd_version.as_deref()?)));
    let versions = versions.map(|(node, version)| (vec![("member", node), ("version", version)], 1));
    page.add("member_etcd_info", "The version of etcd that the member runs.", versions);
    let answers = view.fence_devices.iter().filter_map(|health| {
        let at = if health.failing { 0 } else { health.answered?.as_second() };
        Some((vec![("member", &*health.node)], at))
    });
    let help = "The member's fence device answered then or later; 0 while it fails.";
    page.add("member_fence_device_answered_timestamp_seconds", help, answers);
}

fn this_member(page: &mut Page, view: &View) {
    let (own, backup) = (view.nodes.first().map_or("", |node| &node.name), view.backup.as_ref());
    let archive = backup.and_then(|last| last.archive.as_ref());
    let proof = archive.and_then(|it| it.proof.as_ref());
    for (name, help, value) in [
        (
            "database_quota_bytes",
            "The size at which the database takes no more writes.",
            view.quota_bytes.map(|bytes| bytes as i64),
        ),
        (
            "backup_timestamp_seconds",
            "When this node's last proven backup was taken; 0 if there is none.",
            backup.map(|last| seconds(last.taken)),
        ),
        (
            "backup_has_remote",
            "Whether this node is set up to send backups off-site.",
            backup.map(|last| last.has_remote.into()),
        ),
        (
            "backup_off_site_timestamp_seconds",
            "When the last backup that this node sent off-site was taken; 0 if its remote has none.",
            backup.filter(|last| last.has_remote).map(|last| seconds(last.off_site)),
        ),
        (
            "archive_timestamp_seconds",
            "This node's archive has every write before this time.",
            archive.map(|it| seconds(it.until)),
        ),
        (
            "archive_unsent_seconds",
            "The seconds of writes that this node has not yet made restorable off-site.",
            archive.and_then(|it| it.unsent_seconds),
        ),
        (
            "archive_proof_timestamp_seconds",
            "When a replay was last compared with a backup.",
            proof.map(|it| it.at.as_second()),
        ),
        ("archive_proof_failed", "Whether the two differed.", proof.map(|it| it.problem.is_some().into())),
    ] {
        page.add(&format!("member_{name}"), help, value.map(|value| (vec![("member", own)], value)));
    }
}

fn witness(page: &mut Page, View { witness, .. }: &View) {
    page.one("witness_state", "0 none, 1 suspended, 2 armed.", Some(witness.state as u8));
    let number = witness.last_record.as_ref().map(|record| record.number);
    page.one("witness_record", "The number of the witness's last record.", number);
}

fn events(page: &mut Page, Trends { tally, fencings, .. }: &Trends) {
    for (name, what, count) in [
        ("takeover", "Takeovers by this node", tally.map(|it| it.takeovers)),
        ("fencing", "Fencings of either node", Some(*fencings)),
        ("order", "Orders that made this node the only voter", tally.map(|it| it.orders)),
        ("restore", "Restores on this node", tally.map(|it| it.restores)),
    ] {
        page.one(&format!("{name}s_total"), &format!("{what}."), count.map(|it| it.total));
        let help = format!("{what}: when the last was; 0 if there was none.");
        page.one(&format!("last_{name}_timestamp_seconds"), &help, count.map(|it| seconds(it.last)));
    }
    let outage = tally.and_then(|it| it.last_outage_ms).map(|ms| ms as f64 / 1000.0);
    page.one("last_outage_seconds", "How long etcd was out when this node last took over from a lost peer.", outage);
}

fn drift(page: &mut Page, trends: &Trends) {
    let findings = trends.findings.iter().map(|(check, level)| (vec![("check", check.as_str())], *level as u8));
    page.add("doctor_finding_level", "A check's worst finding: 0 ok, 1 note, 2 unknown, 3 warning, 4 error.", findings);
    page.add("build_info", "The version of podman-etcd.", [(vec![("version", env!("CARGO_PKG_VERSION"))], 1)]);
    let profile = trends.profile.as_deref().map(|profile| (vec![("profile", profile)], 1));
    page.add("profile_info", "The profile that `tune` has set, or none.", profile);
    let disks = [("data", trends.free_for_data), ("backups", trends.free_for_backups)];
    let disks = disks.into_iter().filter_map(|(folder, free)| Some((vec![("folder", folder)], free?)));
    page.add("disk_free_bytes", "Free space on the disk that has the folder.", disks);
}

fn quoted(label: &str) -> String {
    format!("\"{}\"", label.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::pair::instance::Source;
    use rules::health::testing::alone_after_blackout;

    fn metrics(resource: &str) -> String {
        render(&View::of(resource, Source::Cib, &alone_after_blackout()), &Trends::default())
    }

    fn names(text: &str) -> BTreeSet<&str> {
        text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| word.starts_with("podman_etcd_")).collect()
    }

    #[test]
    fn labels_are_escaped_and_what_is_unknown_is_not_zero() {
        let text = metrics("a\"b\\\n");
        assert!(text.contains(r#"podman_etcd_verdict{resource="a\"b\\\n"} 2"#), "{text}");
        assert_eq!(text.matches("\npodman_etcd_member_index{").count(), 1, "{text}");
        assert!(!text.contains("\npodman_etcd_takeovers_total"), "{text}");
    }

    #[test]
    fn a_node_that_waits_for_its_peer_names_the_cause_and_needs_a_person() {
        let text = metrics("etcd");
        assert!(text.contains(r#"{resource="etcd",cause="peer-may-be-newer",needs_operator="true"} 1"#), "{text}");
    }

    #[test]
    fn the_manual_lists_every_metric_and_the_rules_and_the_dashboard_use_no_other() {
        let text = metrics("etcd");
        assert_eq!(names(include_str!("../../../docs/monitoring.md")), names(&text));
        for file in [include_str!("../../../ocf/alerts.yml"), include_str!("../../../ocf/dashboard.json")] {
            assert!(!names(file).is_empty() && names(file).is_subset(&names(&text)), "{:?}", names(file));
        }
    }
}
