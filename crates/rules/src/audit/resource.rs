//! The resource's parameters, clone options and operations.

use std::collections::BTreeMap;

use super::finding::{Check, Finding, Level, found};
use crate::fencing::command::command;

/// Pacemaker gives this to an operation that names no timeout.
const DEFAULT_TIMEOUT_MS: u64 = 20_000;
/// A dead etcd waits for the next monitor. Up to this, that is no fault.
const LONGEST_INTERVAL_MS: u64 = 5000;
/// The agent resets its fail count at half the threshold, which takes a few failures' room.
const LEAST_THRESHOLD: u64 = 10;

/// A meta attribute as it is in force.
pub struct Meta<'a, T> {
    pub name: &'static str,
    /// The resource, group or clone that sets it, or else the clone.
    pub owner: &'a str,
    /// How it is spelt, which is only shown.
    pub text: Option<String>,
    pub value: Option<T>,
}

pub struct CloneOptions<'a> {
    pub notify: Meta<'a, bool>,
    pub interleave: Meta<'a, bool>,
    pub migration_threshold: Meta<'a, u64>,
    pub globally_unique: Meta<'a, bool>,
    pub ordered: Meta<'a, bool>,
    pub clone_max: Meta<'a, u64>,
    pub clone_node_max: Meta<'a, u64>,
    /// Only a promotable clone has this.
    pub promoted_max: Option<Meta<'a, u64>>,
}

/// An action as the agent advertises it. Times are in seconds.
#[derive(Clone, Copy)]
pub struct Advertised {
    pub name: &'static str,
    pub timeout: u32,
    pub interval: Option<u32>,
    pub role: Option<&'static str>,
}

/// What is configured for an action. Without an operation of its own, it has the defaults' times.
pub struct Operation {
    pub exists: bool,
    pub timeout_ms: Option<u64>,
    pub interval_ms: Option<u64>,
}

/// The finding for a data directory that no resource runs.
pub fn missing(id: &str, values: &BTreeMap<String, String>) -> Finding {
    let words: Vec<_> = values.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let create = ["pcs", "resource", "create", id, "ocf:tnf:podman-etcd"];
    let create = command(create.into_iter().chain(words.iter().map(String::as_str)));
    let image = if values.contains_key("ca_file") { " image=IMAGE" } else { "" };
    let fix = format!("{create}{image} clone meta notify=true interleave=true migration-threshold=60");
    found(Check::Resource, "in no CIB").but(Level::Error, "a podman-etcd clone", fix)
}

pub fn bad_parameter(id: &str, name: &str, why: impl ToString) -> Finding {
    found(Check::Parameters, why).but(Level::Error, "a valid value", update(id, name))
}

fn update(id: &str, name: &str) -> String {
    format!("pcs resource update {id} {name}=VALUE")
}

/// Judges parameters that are each valid. `pair` is what `node_ip_map` names, and `nodes` are Pacemaker's.
pub fn parameters(id: &str, pair: &[&str], nodes: &[&str]) -> Finding {
    let (says, fix) = (|text: &str| found(Check::Parameters, text), update(id, "node_ip_map"));
    match pair.iter().find(|node| !nodes.contains(node)) {
        Some(stranger) => {
            let wanted = format!("only Pacemaker's nodes: {}", nodes.join(", "));
            says(&format!("node_ip_map names {stranger}")).but(Level::Error, wanted, fix)
        }
        None if nodes.len() > 1 && pair.len() == 1 => {
            says("node_ip_map names one node").but(Level::Warning, "both nodes", fix)
        }
        None => says("valid"),
    }
}

/// A resource that is not cloned has no `options`.
pub fn clone_options(id: &str, options: Option<&CloneOptions>) -> Vec<Finding> {
    let Some(options) = options else {
        let fix = format!("pcs resource clone {id} meta notify=true interleave=true");
        return vec![found(Check::Clone, "not cloned").but(Level::Error, "a clone", fix)];
    };
    let (is_on, is_off) = (|value| value == Some(true), |value| value != Some(true));
    let has_room = |value: Option<u64>| value.is_none_or(|limit| limit == 0 || limit >= LEAST_THRESHOLD);
    let mut findings = vec![
        options.notify.judge("true", Level::Error, is_on),
        options.interleave.judge("true", Level::Warning, is_on),
        options.migration_threshold.judge("60", Level::Warning, has_room),
    ];
    let rarely_set = [
        options.globally_unique.judge("false", Level::Error, is_off),
        options.ordered.judge("false", Level::Warning, is_off),
        options.clone_max.judge("2", Level::Error, |value| value.is_none_or(|most| most >= 2)),
        options.clone_node_max.judge("1", Level::Error, |value| value.is_none_or(|most| most == 1)),
    ];
    findings.extend(rarely_set.into_iter().filter(|finding| finding.level != Level::Ok));
    findings.extend(options.promoted_max.as_ref().map(|it| it.judge("2", Level::Error, |value| value == Some(2))));
    findings
}

impl<T: Copy> Meta<'_, T> {
    fn judge(&self, wanted: &str, level: Level, is_good: impl Fn(Option<T>) -> bool) -> Finding {
        let Meta { name, owner, text, value } = self;
        let shown = text.as_ref().map_or_else(|| format!("{name} is not set"), |text| format!("{name}={text}"));
        let fix = format!("pcs resource meta {owner} {name}={wanted}");
        found(Check::Clone, shown).unless(is_good(*value), level, format!("{name}={wanted}"), fix)
    }
}

pub fn operation(id: &str, Advertised { name, timeout, interval, role }: Advertised, op: Operation) -> Finding {
    let role = role.map(|role| format!(" role={role}")).unwrap_or_default();
    let describe = |every: Option<u64>, limit: u64| {
        let every = every.map(|every| format!(" interval={}s", every as f64 / 1000.0)).unwrap_or_default();
        format!("{name}{role}{every} timeout={}s", limit as f64 / 1000.0)
    };
    let (advertised, least) = (interval.map(|seconds| u64::from(seconds) * 1000), u64::from(timeout) * 1000);
    let wanted = describe(advertised, least);
    let fix = format!("pcs resource update {id} op {wanted}");
    if !op.exists && interval.is_some() {
        return found(Check::Operations, format!("no {name}{role}")).but(Level::Error, wanted, fix);
    }
    let limit = op.timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS);
    let every = advertised.and(op.interval_ms);
    let is_good = limit >= least && every.is_none_or(|every| every <= LONGEST_INTERVAL_MS);
    found(Check::Operations, describe(every, limit)).unless(is_good, Level::Warning, wanted, fix)
}
