//! A failover's timeline for each agent, in SVG.

use super::Run;
use anyhow::{Result, ensure};
use quick_xml::escape::escape;
use std::collections::BTreeMap;

/// The words of the step that ends each phase, its caption and its colour.
const PHASES: [(&str, &str, &str); 3] = [
    ("the fence device confirms", "Down: detection and fencing", "#b8bec6"),
    ("acknowledges writes", "Down: the takeover", "#f0885a"),
    ("two voters", "Serving: the peer boots and rejoins", "#8cc0ea"),
];
const LEFT: f64 = 110.0;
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
    let rows = typical(runs);
    ensure!(!rows.is_empty(), "the results hold no whole run of leader_power_cut");
    let tens = (rows.iter().map(|(_, ends)| ends[2]).fold(1.0, f64::max) / 10.0).ceil();
    let x = |seconds: f64| LEFT + WIDTH * seconds / (10.0 * tens);
    let axis = ROW * (rows.len() + 1);
    let (width, height) = (LEFT + WIDTH + 30.0, axis + 48);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' font-family='sans-serif' font-size='12'>\n"
    );
    svg += &bar(0.0, 0, width, height, "#fff");
    for (left, (_, caption, colour)) in [LEFT, LEFT + 230.0, LEFT + 400.0].into_iter().zip(PHASES) {
        svg += &(bar(left, 12, 12.0, 12, colour) + &text(left + 18.0, 22, "start", caption));
    }
    for seconds in (0..=tens as u32).map(|ten| f64::from(10 * ten)) {
        svg += &bar(x(seconds), ROW - 6, 1.0, axis - ROW + 6, "#e4e7eb");
        svg += &text(x(seconds), axis + 16, "middle", &seconds.to_string());
    }
    svg += &text(LEFT + WIDTH / 2.0, axis + 36, "middle", "Seconds after the leader loses power");
    for ((agent, ends), top) in rows.iter().zip((ROW..).step_by(ROW)) {
        svg += &text(LEFT - 10.0, top + 19, "end", agent);
        let mut from = 0.0;
        for (&to, (.., colour)) in ends.iter().zip(PHASES) {
            svg += &bar(x(from), top, x(to) - x(from), 30, colour);
            svg += &text(x(f64::midpoint(from, to)), top + 19, "middle", &format!("{:.1}", to - from));
            from = to;
        }
    }
    Ok(svg + "</svg>\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::Conditions;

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
}
