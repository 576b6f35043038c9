//! `explain`: the agent's next step, from the very code that decides it.

use std::fmt;

use serde::Serialize;
use serde_json::{Value, json};

use super::options::{Layout, Target};
use super::output::show;
use crate::deadline::Deadline;
use crate::error::Outcome;
use crate::format::{list, table};
use crate::pair::instance::{Instance, PATIENCE};
use crate::pair::look;
use rules::decide::Decision;
use rules::health::Forecast;
use rules::state::advice::Advice;
use rules::state::fact::Fact;
use rules::state::facts::{Facts, Occasion};
use rules::state::notes::Notes;
use rules::state::report::Report;
use rules::state::witness::Chain;

const EXAMPLES: &str = "\
Examples:
  podman-etcd explain
  podman-etcd explain --all
  podman-etcd explain --format json | jq -r .rule";

/// Show what the agent would do now, by which rule, and on which facts
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Explain {
    /// List every fact, as the JSON does
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    layout: Layout,
    #[command(flatten)]
    target: Target,
}

/// `step`, `before` and `facts` follow the agent's inner types, and may change with any release.
#[derive(Serialize)]
pub struct Explanation {
    version: u32,
    rule: &'static str,
    reason: String,
    next: Option<String>,
    /// The steps that fail, on either node.
    #[serde(rename = "setbacks")]
    failed_steps: Vec<String>,
    step: Value,
    before: Vec<Decision>,
    facts: Facts,
    #[serde(skip)]
    all: bool,
}

impl Explain {
    pub fn run(self) -> Outcome {
        let deadline = Deadline::after(PATIENCE);
        let instance = Instance::find(&self.target, deadline)?;
        let ((facts, peers), own) = (look::facts(&instance, deadline), instance.agent(deadline).memo.notes);
        show(self.layout.format, &Explanation { all: self.all, ..Explanation::of(facts, [Some(own), peers]) });
        Ok(0)
    }
}

impl Explanation {
    /// The notes are this node's, and then the peer's.
    pub fn of(facts: Facts, notes: [Option<Notes>; 2]) -> Explanation {
        let failed_steps = [&facts.here.name, &facts.peer.name].into_iter().zip(notes);
        let failed_steps =
            failed_steps.filter_map(|(node, notes)| Some(format!("on {node}, {}", notes?.failed_step?.why))).collect();
        let Forecast { preliminaries: before, decision } = Forecast::of(facts.clone());
        let (rule, next, step) = (
            decision.rule.name(),
            decision.advice().filter(|it| !it.only_shows).map(Advice::line),
            json!(decision.step),
        );
        Explanation { version: 1, rule, reason: decision.reason, next, failed_steps, step, before, facts, all: false }
    }

    fn main_facts(&self) -> String {
        let Facts { here, cluster, attributes, peer, .. } = &self.facts;
        let pacemaker = told(cluster, |cluster| {
            let (fencing, managed) = (word(cluster.fencing, "on", "off"), word(cluster.managed, "", "un"));
            format!(
                "fencing is {fencing}, the resource is {managed}managed, the peer is {}",
                flat(&json!(cluster.peer))
            )
        });
        let report = told(&peer.report, |report| match report {
            Report::Offer(offer) => format!("{}; {}", word(offer.starting, "starting", "stopped"), offer.holding.data),
            Report::Active(active) => format!("runs etcd: {}", flat(&json!(active))),
        });
        let data =
            if here.etcd.serving().is_some() { "not read while etcd serves".into() } else { here.data.to_string() };
        let chain = match &self.facts.chain {
            Chain::NotAsked => "none".into(),
            Chain::Unusable(why) => format!("unknown: {why}"),
            Chain::Ends(end) => format!("{}, with index {}", end.link, end.index),
        };
        let orders = [(self.facts.is_ordered(), "go on alone"), (here.renounced, "rejoin")];
        list([
            ("etcd here", here.etcd.to_string()),
            ("data here", data),
            ("record", told(&here.record, |record| flat(&json!(record)))),
            ("permit", word(here.holds_permit(), "held", "not held").into()),
            ("obstacle", flat(&json!(here.start_problem))),
            ("CA bundle", flat(&json!(here.bundle))),
            ("order", orders.iter().find(|(given, _)| *given).map_or("none", |(_, order)| order).into()),
            ("witness", here.witness.as_ref().map_or("none".into(), |it| flat(&json!(it)))),
            ("its last record", chain),
            ("Pacemaker", pacemaker),
            ("attributes here", told(attributes, |attributes| flat(&json!(attributes.here)))),
            ("peer's attributes", told(attributes, |attributes| flat(&json!(attributes.peer)))),
            ("peer's report", report),
            ("peer's etcd", peer.etcd.to_string().replace("cannot be reached (not asked)", "unknown: not asked")),
        ])
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let action = if self.facts.occasion == Occasion::Start { "a start" } else { "a monitor" };
        let before = self.before.iter().map(|decision| ("Before", format!("[{}]", decision.rule)));
        let failing = self.failed_steps.iter().map(|failed_step| ("Fails", failed_step.clone()));
        let next = self.next.clone().map(|next| ("Next", next));
        let head = [
            ("Action", format!("{action} on {}", self.facts.here.name)),
            ("Rule", self.rule.into()),
            ("Step", flat(&self.step)),
            ("Reason", self.reason.clone()),
        ];
        writeln!(f, "{}", list(head.into_iter().chain(before).chain(failing).chain(next)))?;
        f.write_str(&if self.all { table(leaves("", &json!(self.facts))) } else { self.main_facts() })
    }
}

fn word(holds: bool, yes: &'static str, no: &'static str) -> &'static str {
    if holds { yes } else { no }
}

fn told<T>(fact: &Fact<T>, tell: impl Fn(&T) -> String) -> String {
    match fact {
        Fact::Known(value) => tell(value),
        Fact::Absent => "none".into(),
        Fact::Unknown(why) => format!("unknown: {why}"),
    }
}

/// Each plain value in a document, with its dotted path.
fn leaves(path: &str, value: &Value) -> Vec<[String; 2]> {
    let inner = |key: &str, value| leaves(format!("{path}.{key}").trim_start_matches('.'), value);
    let text = match value {
        Value::Object(map) if !map.is_empty() => {
            return map.iter().flat_map(|(key, value)| inner(key, value)).collect();
        }
        Value::Object(_) | Value::Null => "none".into(),
        Value::String(text) => text.clone(),
        // As etcd shows IDs.
        Value::Number(id)
            if ["cluster", "member", "id", "leader"].contains(&path.rsplit('.').next().unwrap_or(path)) =>
        {
            id.as_u64().map_or_else(|| id.to_string(), |id| format!("{id:x}"))
        }
        other => other.to_string(),
    };
    vec![[path.into(), text]]
}

fn flat(value: &Value) -> String {
    let pair = |[path, text]: [String; 2]| if path.is_empty() { text } else { format!("{path}={text}") };
    leaves("", value).into_iter().map(pair).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use rules::health::testing::alone_after_blackout;

    #[test]
    fn names_the_rule_and_keeps_unknown_apart_from_absent() {
        let mut facts = alone_after_blackout().facts;
        facts.cluster = Fact::Unknown("crm_mon hangs".into());
        let explanation = Explanation::of(facts, [None, None]);
        let text = explanation.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
        for part in ["Rule cluster-unknown", "Pacemaker unknown: crm_mon hangs", "peer's report none", "Next systemctl"]
        {
            assert!(text.contains(part), "{text}");
        }
        let all = Explanation { all: true, ..explanation }.to_string();
        assert!(all.lines().any(|line| line.split_whitespace().eq(["here.data.log.identity.cluster", "c1"])), "{all}");
    }
}
