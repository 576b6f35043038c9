//! The last release beside this agent: upgrades and rollback.

mod output;

use super::commands::{link, succeeds};
use super::prelude::*;
use output::output_keeps_its_keys;
use std::path::Path;

pub fn scenarios() -> Vec<Scenario> {
    let beside_release = [
        scenario!(release_upgraded, "This agent replaces the release under a running etcd, and takes over"),
        scenario!(release_rolled_back, "The release replaces this agent under a running etcd, and takes over"),
        scenario!(restart_beside_rollback, "`restart` works once the peer has gone back as the manual says"),
        scenario!(upgraded_midway, "This agent finishes a seed and a rejoin that the release began"),
        scenario!(rolled_back_midway, "The release finishes a seed and a rejoin that this agent began"),
    ];
    // As the release's output was captured: a log that begins at a snapshot has no peer URLs to print.
    let keys = scenario!(output_keeps_its_keys, "No JSON key, metric or exit code of the release has gone");
    let mut all = vec![keys.from(Start::Fresh)];
    all.extend(beside_release.map(|scenario| scenario.needs(Needs::ReleasedAgent)));
    all
}

#[derive(Clone, Copy)]
enum Agent {
    Released,
    Tested,
}
use Agent::{Released, Tested};

impl Agent {
    fn path(self, c: &Cluster, node: Node) -> Result<&Path> {
        match self {
            Released => c.settings.released_agent.as_deref().context("no released agent"),
            Tested => Ok(&c.settings.agents[node as usize]),
        }
    }

    fn install(self, c: &Cluster, node: Node) -> Result<()> {
        c.install(node, self.path(c, node)?)
    }
}

fn release_upgraded(c: &Cluster) -> Result<()> {
    replaced_while_running(c, Released, Tested)
}

fn release_rolled_back(c: &Cluster) -> Result<()> {
    replaced_while_running(c, Tested, Released)
}

/// With this agent's notes still in the report, `restart` would wait for an answer that the release never gives.
fn restart_beside_rollback(c: &Cluster) -> Result<()> {
    swap_is_quiet(c, B, Released)?;
    let report = "attrd_updater --private --name podman-etcd-report-etcd";
    c.step(B, &format!("{report} --delete"))?;
    // The deletion returns before it is done, so the first answer can still be this agent's report.
    let without_notes = format!("{report} --query | grep version | grep -v notes");
    c.eventually("the release's own report", || c.run(B, &without_notes))?;
    link(c, A)?;
    succeeds(c, A, "restart --yes", "same members")
}

fn upgraded_midway(c: &Cluster) -> Result<()> {
    replaced_midway(c, Released, Tested)
}

fn rolled_back_midway(c: &Cluster) -> Result<()> {
    replaced_midway(c, Tested, Released)
}

/// `to` goes on alone with the token that `from` took, and admits a peer that still runs `from`. With the two
/// scenarios, each agent survives the other and rejoins it.
fn replaced_while_running(c: &Cluster, from: Agent, to: Agent) -> Result<()> {
    BOTH.into_iter().try_for_each(|node| from.install(c, node))?;
    // Makes the containers, tokens and reports those of `from`.
    c.disable()?;
    moves::enable(c)?;
    swap_is_quiet(c, B, to)?;
    moves::power_cut(c, A)?;
    swap_is_quiet(c, A, to)?;
    read_each_other(c)
}

fn swap_is_quiet(c: &Cluster, node: Node, to: Agent) -> Result<()> {
    let (members, since) = (c.member_ids()?, now());
    to.install(c, node)?;
    // The first monitor to end may have begun before the swap.
    for _ in 0..2 {
        let last_monitor = || c.run(node, "cat /run/resource-agents/podman-container-last-running");
        let before = c.eventually("a monitor", last_monitor)?;
        c.until("another monitor", || Ok(last_monitor()? != before))?;
    }
    c.heal()?;
    c.same_members(&members)?;
    BOTH.into_iter().try_for_each(|node| c.launched(node, since, 0))
}

/// An agent that cannot read a file can often do without it, and then only its log tells.
fn read_each_other(c: &Cluster) -> Result<()> {
    for node in BOTH {
        let log = c.agent_log(node, c.began())?;
        let complaint = log.iter().find(|line| line.contains("is damaged") || line.contains("has format version"));
        ensure!(complaint.is_none(), "{} logged {complaint:?}", c.name(node));
    }
    Ok(())
}

/// B's agent is replaced in its seed, and then A's in its rejoin.
fn replaced_midway(c: &Cluster, from: Agent, to: Agent) -> Result<()> {
    c.may_fail(&BOTH);
    for node in BOTH {
        from.install(c, node)?;
        hold_next_launch(c, node)?;
    }
    // Leaves entries in B's log that are acknowledged, and not known to be committed.
    c.make_leader(A)?;
    c.ledger().burst(A, 2.0);
    pause(1.0);
    let old_data = c.set_aside(A)?;
    c.cut_power(&[A])?;

    let held = await_held_launch(c, B)?;
    c.run(B, r#"jq -e '.seed == "forcing"' /var/lib/etcd/podman-etcd/record.json"#).context("no seed has begun")?;
    replace_held_agent(c, B, &held, to)?;
    c.await_alone(B)?;

    c.boot(A)?;
    let held = await_held_launch(c, A)?;
    ensure!(c.listed(A)?.is_some_and(|member| member.is_learner()), "no learner has been added");
    ensure!(!c.set_aside(A)?.is_subset(&old_data), "the old data has not been set aside");
    replace_held_agent(c, A, &held, to)?;
    c.heal()?;
    read_each_other(c)
}

/// A podman that never launches etcd, and notes which agent's process waits for that.
const HOLDING_PODMAN: &str = r#"#!/bin/sh
case "$1 $2" in
"start "* | "run --detach")
    echo $PPID >/run/held-agent
    while [ -e /run/held-agent ]; do sleep 0.1; done
    exit 1 ;;
esac
exec /usr/bin/podman "$@"
"#;

/// Lasts through a reboot, and until another agent is installed.
fn hold_next_launch(c: &Cluster, node: Node) -> Result<()> {
    c.machine(node).write("/opt/holding/podman", HOLDING_PODMAN, 0o755)?;
    c.wrap_agent(node, "env PATH=/opt/holding:$PATH")
}

/// Returns the ID of the agent's process.
fn await_held_launch(c: &Cluster, node: Node) -> Result<String> {
    c.eventually(&format!("{} to be about to launch etcd", c.name(node)), || c.run(node, "grep . /run/held-agent"))
}

/// An action that is under way would finish with the old program, so it is killed.
fn replace_held_agent(c: &Cluster, node: Node, process: &str, to: Agent) -> Result<()> {
    to.install(c, node)?;
    c.step(node, &format!("kill -KILL {process}; rm -r /run/held-agent /opt/holding")).map(drop)
}
