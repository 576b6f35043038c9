//! Brings a pair up, cuts the leader's power, and tells what happened.

use crate::cluster::{BOTH, Cluster, Settings};
use crate::journal::{AGENT_TAG, entries};
use crate::runner::{Runner, Verdict};
use crate::scenarios::{Scenario, moves};
use crate::shell::now;
use crate::stack::Stack;
use anyhow::Result;

pub fn run(settings: Settings) -> Result<bool> {
    let place = if Stack::chosen()?.is_virtual() { "as virtual machines" } else { "in namespaces on this machine" };
    println!("Two nodes with corosync, Pacemaker, podman and etcd, {place}.");
    println!("Clients write to both members while the leader loses power. This takes a few minutes.\n");
    let mut runner = Runner::new(Settings { verbose: true, real_delays: true, ..settings });
    let mut story = Vec::new();
    let outcome = runner.run_as("demo", &Scenario::plain(), 0.0, |c| {
        let (leader, cut) = (c.leader()?, now());
        moves::power_cut(c, leader)?;
        story = timeline(c, cut)?;
        Ok(())
    });

    println!("\nTimeline");
    for (seconds, text) in story {
        println!("{seconds:7.2} s  {text}");
    }
    println!("\nOutage");
    for (name, meaning) in [
        ("outage_s", "without an acknowledged write, with corosync's timeout and the fence delay"),
        ("after_fence_s", "of that came after the fencing: the agent's share"),
        ("rejoin_s", "from power-on to two voters"),
    ] {
        if let Some(seconds) = outcome.figures.get(name) {
            println!("{seconds:7.2} s  {meaning}");
        }
    }
    if let Some(audit) = &outcome.audit {
        println!("\nAudit of {} members", audit.audited_members);
        println!("{:9}  writes acknowledged", audit.acked);
        println!("{:9}  lost", audit.lost);
        println!("{:9}  revisions given twice", audit.reused_revisions);
        println!("{:9}  requests checked for linearizability", audit.requests);
        println!("{:9}  watch events checked for order and gaps", audit.watch_events);
        println!("{:9}  violations", audit.violations.len());
    }
    if let Some(error) = &outcome.error {
        println!("\nThe demo failed: {error}");
    }
    if let Some(log) = &outcome.log {
        println!("See {}", log.display());
    }
    Ok(outcome.result == Verdict::Passed)
}

/// The lab's steps and the agent's notices, in seconds after `since`.
fn timeline(c: &Cluster, since: f64) -> Result<Vec<(f64, String)>> {
    let mut story = c.rack.timeline.since(since);
    for node in BOTH {
        let journal = c.machine(node).journal(since, &["--priority=notice"])?;
        for (at, line) in entries(&journal).filter(|(_, line)| line.contains(AGENT_TAG)) {
            story.push((at, format!("  {}: {}", c.name(node), line.split_once("]: ").map_or(line, |(_, text)| text))));
        }
    }
    story.sort_by(|a, b| a.0.total_cmp(&b.0));
    Ok(story.into_iter().map(|(at, text)| (at - since, text)).collect())
}
