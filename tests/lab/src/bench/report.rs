//! The benchmark's table, in Markdown.

use super::{Conditions, Run};
use std::collections::{BTreeMap, BTreeSet};

/// The agent that the others are compared with.
pub const BASELINE: &str = "shell";

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    match values.len() {
        0 => f64::NAN,
        count => f64::midpoint(values[(count - 1) / 2], values[count / 2]),
    }
}

fn cell(values: &[f64]) -> String {
    let short = |value: f64| (value * 100.0).round() / 100.0;
    let (least, most) = (values.iter().copied().reduce(f64::min), values.iter().copied().reduce(f64::max));
    match least.zip(most) {
        Some((least, most)) => format!("{} ({least} to {most}, n={})", short(median(values.to_vec())), values.len()),
        None => "-".into(),
    }
}

/// A row for each figure and agent, with the median, the range and the ratio to the baseline. Then the failed runs.
pub(super) fn table(runs: &[Run]) -> String {
    let mut samples: BTreeMap<(&Conditions, &str), BTreeMap<&str, Vec<f64>>> = BTreeMap::new();
    for run in runs {
        for (figure, value) in &run.figures {
            samples.entry((&run.conditions, figure)).or_default().entry(&run.agent).or_default().push(*value);
        }
    }
    let mut agents: BTreeSet<&str> = runs.iter().map(|run| &*run.agent).filter(|agent| *agent != BASELINE).collect();
    if agents.is_empty() {
        agents.insert("podman-etcd");
    }
    let mut text = String::new();
    for agent in agents {
        text += &format!("| Scenario | Figure | {agent} | {BASELINE} | Ratio |\n|---|---|---|---|---|\n");
        for ((conditions, figure), by_agent) in &samples {
            let [ours, theirs] = [agent, BASELINE].map(|name| by_agent.get(name).cloned().unwrap_or_default());
            let ratio = median(ours.clone()) / median(theirs.clone());
            let ratio = if ratio.is_finite() { format!("{ratio:.3}") } else { "-".into() };
            text +=
                &format!("| {} | `{figure}` | {} | {} | {ratio} |\n", conditions.title(), cell(&ours), cell(&theirs));
        }
        text += "\n";
    }
    for (run, error) in runs.iter().filter_map(|run| Some((run, run.error.as_ref()?))) {
        text += &format!("- Failed with {}: {}: {}\n", run.agent, run.conditions.title(), error.replace('\n', " "));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(agent: &str, outage: f64, error: Option<&str>) -> Run {
        let conditions =
            Conditions { database_mib: 200, election_ms: 1000, scenario: "cut".into(), ..Conditions::default() };
        let figures = [("outage_s".into(), outage)].into();
        Run { version: 1, agent: agent.into(), conditions, figures, timeline: vec![], error: error.map(Into::into) }
    }

    #[test]
    fn the_table_compares_medians_and_shows_failed_runs() {
        let ours = [9.0, 1.0, 2.0].map(|outage| run("ours", outage, None));
        let runs: Vec<_> =
            ours.into_iter().chain([run("shell", 10.0, None), run("shell", 30.0, Some("stuck"))]).collect();
        let table = table(&runs);
        assert!(
            table.contains("| cut, 200 MiB | `outage_s` | 2 (1 to 9, n=3) | 20 (10 to 30, n=2) | 0.100 |"),
            "{table}"
        );
        assert!(table.contains("Failed with shell: cut, 200 MiB: stuck"), "{table}");
    }
}
