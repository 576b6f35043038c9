//! A failover's timeline for each agent or each profile, in SVG.

use super::terms::TERMS;
use super::{Conditions, Run};
use anyhow::{Result, ensure};
use quick_xml::escape::escape;
use std::collections::BTreeMap;

/// The words of the step that ends each phase, its caption and its colour.
const PHASES: [(&str, &str, &str); 3] = [
    ("the fence device confirms", "Down: detection and fencing", "#b8bec6"),
    ("acknowledges writes", "Down: the takeover", "#f0885a"),
    ("two voters", "Serving: the peer boots and rejoins", "#8cc0ea"),
];
const LETTER: f64 = 6.5;
const WIDTH: f64 = 660.0;
const ROW: usize = 44;

/// When each phase ended, in seconds after the power cut.
fn ends(run: &Run) -> Option<[f64; 3]> {
    let at = |words| run.timeline.iter().find(|(_, text)| text.contains(words)).map(|(at, _)| *at);
    let [fenced, serves, redundant] = PHASES.map(|(words, ..)| at(words));
    Some([fenced?, serves?, redundant?])
}

/// For each agent, the leader's power cut with the median takeover.
fn typical(runs: &[Run]) -> Vec<(&str, [f64; 3])> {
    let mut by_agent: BTreeMap<&str, Vec<[f64; 3]>> = BTreeMap::new();
    for run in runs.iter().filter(|run| run.conditions.title() == "leader_power_cut") {
        by_agent.entry(&run.agent).or_default().extend(ends(run));
    }
    let middle = |(agent, mut all): (_, Vec<[f64; 3]>)| {
        all.sort_by(|a, b| (a[1] - a[0]).total_cmp(&(b[1] - b[0])));
        Some((agent, *all.get(all.len() / 2)?))
    };
    by_agent.into_iter().filter_map(middle).collect()
}

fn text(x: f64, y: usize, anchor: &str, words: &str) -> String {
    format!("<text x='{x:.1}' y='{y}' text-anchor='{anchor}'>{}</text>\n", escape(words))
}

fn bar(x: f64, y: usize, width: f64, height: usize, colour: &str) -> String {
    format!("<rect x='{x:.1}' y='{y}' width='{width:.1}' height='{height}' fill='{colour}'/>\n")
}

pub(super) fn svg(runs: &[Run]) -> Result<String> {
    let rows = Vec::from_iter(typical(runs).into_iter().map(|(agent, ends)| (agent.into(), ends.into())));
    ensure!(!rows.is_empty(), "the results hold no whole run of leader_power_cut");
    Ok(draw(&PHASES, &rows, 10, "Seconds after the leader loses power"))
}

/// The median run for each profile, device and lost node. The benchmark's leader is the favoured node.
pub(super) fn profiles(runs: &[Run]) -> Result<String> {
    let mut by_title: BTreeMap<_, Vec<Vec<f64>>> = BTreeMap::new();
    for run in runs {
        let Conditions { profile, fence_seconds, scenario, .. } = &run.conditions;
        let is_usual = Conditions { profile: None, fence_seconds: 0, ..run.conditions.clone() }.title() == *scenario;
        let terms: Option<Vec<f64>> = TERMS.iter().map(|(name, ..)| run.figures.get(*name).copied()).collect();
        let Some(terms) = terms.filter(|_| is_usual) else { continue };
        let lost = if scenario == "leader_power_cut" { "favoured" } else { "other" };
        let title = format!("{}, device {fence_seconds} s, {lost}", profile.as_deref().unwrap_or("untuned"));
        by_title.entry(title).or_default().push((1..=terms.len()).map(|count| terms[..count].iter().sum()).collect());
    }
    let middle = |(title, mut all): (String, Vec<Vec<f64>>)| {
        all.sort_by(|a, b| a[TERMS.len() - 1].total_cmp(&b[TERMS.len() - 1]));
        (title, all.swap_remove(all.len() / 2))
    };
    let rows = Vec::from_iter(by_title.into_iter().rev().map(middle));
    ensure!(!rows.is_empty(), "the results hold no power cut with its terms");
    Ok(draw(&TERMS, &rows, 2, "Seconds after the last write, by the node that is lost"))
}

/// Each row has a title, and when each phase ended. The axis has a line every `step` seconds.
fn draw(phases: &[(&str, &str, &str)], rows: &[(String, Vec<f64>)], step: u32, caption: &str) -> String {
    let left = 30.0 + LETTER * rows.iter().map(|(title, _)| title.len()).max().unwrap_or(0) as f64;
    let steps = (rows.iter().flat_map(|(_, ends)| ends).copied().fold(1.0, f64::max) / f64::from(step)).ceil();
    let x = |seconds: f64| left + WIDTH * seconds / (f64::from(step) * steps);
    let axis = ROW * (rows.len() + 1);
    let (width, height) = (left + WIDTH + 30.0, axis + 48);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' font-family='sans-serif' font-size='12'>\n"
    );
    svg += &bar(0.0, 0, width, height, "#fff");
    let mut key = left;
    for (_, caption, colour) in phases {
        svg += &(bar(key, 12, 12.0, 12, colour) + &text(key + 18.0, 22, "start", caption));
        key += 30.0 + LETTER * caption.len() as f64;
    }
    for seconds in (0..=steps as u32).map(|count| f64::from(step * count)) {
        svg += &bar(x(seconds), ROW - 6, 1.0, axis - ROW + 6, "#e4e7eb");
        svg += &text(x(seconds), axis + 16, "middle", &seconds.to_string());
    }
    svg += &text(left + WIDTH / 2.0, axis + 36, "middle", caption);
    for ((title, ends), top) in rows.iter().zip((ROW..).step_by(ROW)) {
        svg += &text(left - 10.0, top + 19, "end", title);
        let mut from = 0.0;
        for (&to, (.., colour)) in ends.iter().zip(phases) {
            svg += &bar(x(from), top, x(to) - x(from), 30, colour);
            if x(to) - x(from) > 2.5 * LETTER {
                svg += &text(x(f64::midpoint(from, to)), top + 19, "middle", &format!("{:.1}", to - from));
            }
            from = to;
        }
    }
    svg + "</svg>\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(database_mib: u32, serves: f64) -> Run {
        let scenario = "leader_power_cut".into();
        let steps = [(13.0, "the fence device confirms"), (serves, "b acknowledges writes"), (40.0, "two voters")];
        Run {
            version: 1,
            agent: "a<b".into(),
            conditions: Conditions { database_mib, election_ms: 1000, scenario, ..Conditions::default() },
            figures: BTreeMap::new(),
            timeline: steps.map(|(at, text)| (at, text.to_owned())).into(),
            error: None,
        }
    }

    #[test]
    fn the_chart_shows_the_median_run_under_the_usual_conditions() {
        let chart = svg(&[run(0, 20.0), run(0, 14.0), run(200, 30.0), run(0, 15.5)]).unwrap();
        for label in [">13.0<", ">2.5<", ">24.5<", ">a&lt;b<"] {
            assert!(chart.contains(label), "{label} in {chart}");
        }
        assert!(svg(&[run(200, 30.0)]).is_err());
    }

    #[test]
    fn each_profile_has_the_terms_of_its_median_run() {
        let tuned = |corosync| {
            let mut run = run(0, 0.0);
            run.conditions.profile = Some("fast".into());
            run.figures = TERMS.iter().zip([corosync, 0.3, 1.0, 0.7]).map(|(it, s)| (it.0.into(), s)).collect();
            run
        };
        let chart = profiles(&[tuned(9.0), tuned(1.2), tuned(1.4), run(0, 0.0)]).unwrap();
        assert!(
            chart.contains(">fast, device 0 s, favoured<") && chart.contains(">1.4<") && !chart.contains("untuned")
        );
    }
}
