//! What happened, in order: the lab's own steps, merged with the nodes' journals.

use crate::power::{BOTH, Rack};
use crate::shell::{lock, now};
use crate::stack::Stack;
use anyhow::Result;
use std::path::PathBuf;
use std::sync::Mutex;

pub const AGENT_TAG: &str = "podman-etcd(";

pub struct Timeline {
    /// Also print each step as it happens.
    aloud: bool,
    steps: Mutex<Vec<(f64, String)>>,
}

impl Timeline {
    pub fn new(aloud: bool) -> Self {
        Self { aloud, steps: Mutex::default() }
    }

    pub fn note(&self, text: impl Into<String>) {
        self.note_at(now(), text);
    }

    pub fn note_at(&self, at: f64, text: impl Into<String>) {
        let text = text.into();
        let mut steps = lock(&self.steps);
        if steps.last().is_some_and(|(_, last)| *last == text) {
            return;
        }
        if self.aloud {
            eprintln!("{} {text}", clock(at));
        }
        steps.push((at, text));
    }

    pub fn since(&self, since: f64) -> Vec<(f64, String)> {
        lock(&self.steps).iter().filter(|(at, _)| *at >= since).cloned().collect()
    }
}

/// The time of day in UTC.
fn clock(at: f64) -> String {
    let ms = (at * 1000.0) as u64;
    format!("{:02}:{:02}:{:02}.{:03}", ms / 3_600_000 % 24, ms / 60_000 % 60, ms / 1000 % 60, ms % 1000)
}

pub fn entries(journal: &str) -> impl Iterator<Item = (f64, &str)> {
    journal.lines().filter_map(|line| line.split_once(' ').and_then(|(at, text)| Some((at.parse().ok()?, text))))
}

fn tells_the_story(line: &str) -> bool {
    let result = line.contains("Result of") && line.contains("for etcd") && !line.contains("notify");
    line.contains(AGENT_TAG) || result || line.contains("state is now") && line.contains("pacemaker-controld")
}

fn render(entries: impl IntoIterator<Item = (f64, impl AsRef<str>)>) -> String {
    entries.into_iter().map(|(at, text)| format!("{} {}\n", clock(at), text.as_ref())).collect()
}

/// Writes `NAME.log`, the story in brief, and each node's whole journal beside it. Returns the former's path.
pub fn save(rack: &Rack, name: &str, since: f64) -> Result<PathBuf> {
    let logs = Stack::chosen()?.logs();
    let mut story: Vec<_> = rack.timeline.since(since).into_iter().map(|(at, s)| (at, format!("== {s}"))).collect();
    for node in BOTH {
        let machine = rack.machine(node);
        let journal = machine.journal(since, &[]).unwrap_or_else(|why| format!("{since} no journal: {why:#}"));
        let whole = render(entries(&journal)) + &machine.console();
        std::fs::write(logs.join(format!("{name}.{node:?}.journal")), whole)?;
        story.extend(entries(&journal).filter(|(_, line)| tells_the_story(line)).map(|(at, line)| (at, line.into())));
    }
    if rack.annex.is_on() {
        std::fs::write(logs.join(format!("{name}.annex.journal")), render(entries(&rack.annex.journal(since, &[])?)))?;
    }
    story.sort_by(|a, b| a.0.total_cmp(&b.0));
    let path = logs.join(format!("{name}.log"));
    std::fs::write(&path, render(story))?;
    Ok(path)
}
