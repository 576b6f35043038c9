//! The resource's parameters, clone options and operations.

use super::finding::{Check, Finding, Level, command, found};
use crate::config::params::Params;
use crate::ocf::metadata::{ACTIONS, Action};
use crate::pair::instance::Resource;
use crate::sys::pacemaker::cib::{Cib, score};
use crate::sys::pacemaker::is_true;

/// Pacemaker's, for an operation that names none.
const DEFAULT_TIMEOUT_MS: u64 = 20_000;
/// A dead etcd waits for the next monitor. Up to this, that is no fault.
const LONGEST_INTERVAL_MS: u64 = 5000;
/// The agent resets its fail count at half the threshold, which takes a few failures' room.
const LEAST_THRESHOLD: u64 = 10;

/// Gives a meta attribute of a resource or a clone, by ID and name.
type Meta<'a> = &'a dyn Fn(&str, &str) -> Option<String>;

/// For a data directory that no resource runs.
pub fn missing(resource: &Resource) -> Finding {
    let values: Vec<_> = resource.values.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let create = ["pcs", "resource", "create", &resource.id, "ocf:tnf:podman-etcd"];
    let create = command(create.into_iter().chain(values.iter().map(String::as_str)));
    let image = if resource.values.contains_key("ca_file") { " image=IMAGE" } else { "" };
    let fix = format!("{create}{image} clone meta notify=true interleave=true migration-threshold=60");
    found(Check::Resource, "in no CIB").but(Level::Error, "a podman-etcd clone", fix)
}

pub fn audit(cib: &Cib, resource: &Resource, meta: Meta) -> Vec<Finding> {
    let is_promotion = |action: &Action| action.role.is_some() || matches!(action.name, "promote" | "demote");
    let is_scheduled = |action: &&Action| {
        !matches!(action.name, "meta-data" | "validate-all") && (resource.promotable || !is_promotion(action))
    };
    let operations = ACTIONS.iter().filter(is_scheduled).map(|action| operation(cib, &resource.id, action));
    [parameters(cib, resource)].into_iter().chain(clone_options(cib, resource, meta)).chain(operations).collect()
}

fn parameters(cib: &Cib, resource: &Resource) -> Finding {
    let update = |name| format!("pcs resource update {} {name}=VALUE", resource.id);
    let params = match Params::parse(&|name| resource.values.get(name).cloned()) {
        Ok(params) => params,
        Err(error) => return found(Check::Parameters, &error).but(Level::Error, "a valid value", update(error.name)),
    };
    let nodes = cib.node_names();
    match params.node_ip_map.nodes().iter().find(|node| !nodes.contains(&node.name.as_str())) {
        Some(stranger) => found(Check::Parameters, format!("node_ip_map names {}", stranger.name)).but(
            Level::Error,
            format!("only Pacemaker's nodes: {}", nodes.join(", ")),
            update("node_ip_map"),
        ),
        None if nodes.len() > 1 && params.node_ip_map.nodes().len() == 1 => found(
            Check::Parameters,
            "node_ip_map names one node",
        )
        .but(Level::Warning, "both nodes", update("node_ip_map")),
        None => found(Check::Parameters, "valid"),
    }
}

fn clone_options(cib: &Cib, resource: &Resource, meta: Meta) -> Vec<Finding> {
    let Some(clone) = &resource.clone else {
        let fix = format!("pcs resource clone {} meta notify=true interleave=true", resource.id);
        return vec![found(Check::Clone, "not cloned").but(Level::Error, "a clone", fix)];
    };
    let option = |name: &str, wanted: &str, level, is_good: &dyn Fn(Option<&str>) -> bool| {
        // `pcs resource create` puts what follows `meta` on the primitive, where a clone's own options do nothing.
        let reader = if name == "migration-threshold" { &resource.id } else { clone };
        let (owner, value) = (cib.meta_owner(reader, name).unwrap_or(clone), meta(reader, name));
        let value = value.as_deref();
        let shown = value.map_or_else(|| format!("{name} is not set"), |value| format!("{name}={value}"));
        let setting = format!("{name}={wanted}");
        found(Check::Clone, shown).unless(
            is_good(value),
            level,
            &setting,
            format!("pcs resource meta {owner} {setting}"),
        )
    };
    let is_on = |value: Option<&str>| value.is_some_and(is_true);
    let has_room = |value: Option<&str>| value.map(score).is_none_or(|limit| limit == 0 || limit >= LEAST_THRESHOLD);
    let mut findings = vec![
        option("notify", "true", Level::Error, &is_on),
        option("interleave", "true", Level::Warning, &is_on),
        option("migration-threshold", "60", Level::Warning, &has_room),
    ];
    let rarely_set = [
        option("globally-unique", "false", Level::Error, &|value| !is_on(value)),
        option("ordered", "false", Level::Warning, &|value| !is_on(value)),
        option("clone-max", "2", Level::Error, &|value| value.is_none_or(|most| score(most) >= 2)),
        option("clone-node-max", "1", Level::Error, &|value| value.is_none_or(|most| most == "1")),
    ];
    findings.extend(rarely_set.into_iter().filter(|finding| finding.level != Level::Ok));
    findings
        .extend(resource.promotable.then(|| option("promoted-max", "2", Level::Error, &|value| value == Some("2"))));
    findings
}

fn operation(cib: &Cib, id: &str, action: &Action) -> Finding {
    let Action { name, timeout, interval, role } = *action;
    let setting = |op, key| cib.operation_setting(op, key).and_then(milliseconds);
    let op = cib.operations(id).into_iter().find(|op| {
        let is_promoted = matches!(op.get("role"), Some("Promoted" | "Master"));
        let recurs = setting(Some(op), "interval").is_some_and(|every| every > 0);
        let is_on = op.get("enabled").is_none_or(is_true);
        op.has("name", name) && is_promoted == role.is_some() && recurs == interval.is_some() && is_on
    });

    let role = role.map(|role| format!(" role={role}")).unwrap_or_default();
    let describe = |every: Option<u64>, limit: u64| {
        let every = every.map(|every| format!(" interval={}s", every as f64 / 1000.0)).unwrap_or_default();
        format!("{name}{role}{every} timeout={}s", limit as f64 / 1000.0)
    };
    let (advertised, least) = (interval.map(|seconds| u64::from(seconds) * 1000), u64::from(timeout) * 1000);
    let wanted = describe(advertised, least);
    let fix = format!("pcs resource update {id} op {wanted}");
    if op.is_none() && interval.is_some() {
        return found(Check::Operations, format!("no {name}{role}")).but(Level::Error, wanted, fix);
    }
    let limit = setting(op, "timeout").unwrap_or(DEFAULT_TIMEOUT_MS);
    let every = advertised.and_then(|_| setting(op, "interval"));
    let is_good = limit >= least && every.is_none_or(|every| every <= LONGEST_INTERVAL_MS);
    found(Check::Operations, describe(every, limit)).unless(is_good, Level::Warning, wanted, fix)
}

/// A duration as Pacemaker reads it, where a bare number is seconds.
pub fn milliseconds(text: &str) -> Option<u64> {
    let text = text.trim();
    if text.starts_with('P') {
        return text.parse::<jiff::SignedDuration>().ok()?.as_millis().try_into().ok();
    }
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let scale = match unit.trim().to_ascii_lowercase().as_str() {
        "ms" | "msec" => 1,
        "" | "s" | "sec" => 1000,
        "m" | "min" => 60_000,
        "h" | "hr" => 3_600_000,
        _ => return None,
    };
    number.parse::<u64>().ok()?.checked_mul(scale)
}

#[cfg(test)]
mod tests {
    use super::super::finding::fixes;
    use super::*;

    const PLAIN: &str = include_str!("../../../ocf/etcd-clone.xml");
    const PROMOTABLE: &str = include_str!("../../../ocf/etcd-promotable.xml");

    fn asked(resources: &str) -> Vec<String> {
        let nodes = "<nodes><node uname='node1'/><node uname='node2'/></nodes>";
        let text = format!("<cib><configuration>{nodes}<resources>{resources}</resources></configuration></cib>");
        let cib = Cib::parse(&text).unwrap();
        let meta = |id: &str, name: &str| cib.meta(id, name).map(str::to_owned);
        fixes(audit(&cib, &Resource::among(&cib, None).unwrap().unwrap(), &meta))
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

    #[test]
    fn reads_durations_in_pacemakers_spellings() {
        assert_eq!(["600", "600s", "10min", "10 M", "600000ms", "PT10M"].map(milliseconds), [Some(600_000); 6]);
        assert_eq!(["", "-1", "n1:5s", "99999999999999999h"].map(milliseconds), [None; 4]);
    }
}
