//! The last release beside this agent, as during an upgrade.

mod output;

use super::commands::{link, succeeds};
use super::prelude::*;
use output::output_keeps_its_keys;
use std::path::Path;

pub fn scenarios() -> Vec<Scenario> {
    let beside_release = [
        scenario!(release_upgraded, "This agent replaces the release under a running etcd, and takes over"),
        scenario!(release_survives, "The release takes over from this agent, and takes it back in"),
        scenario!(restart_beside_release, "`restart` works on either node of a mixed pair"),
        scenario!(upgraded_midway, "This agent finishes a seed and a rejoin that the release began"),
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

/// Makes the containers, permits and reports those of the release.
fn run_release(c: &Cluster) -> Result<()> {
    c.disable()?;
    for node in BOTH {
        Released.install(c, node)?;
        c.run(node, "rm /run/resource-agents/podman-etcd-etcd/memo.json")?;
    }
    moves::enable(c)
}

/// This agent goes on alone with the permit that the release took, and admits a peer that still runs the release.
fn release_upgraded(c: &Cluster) -> Result<()> {
    run_release(c)?;
    upgrade_is_quiet(c, B)?;
    moves::power_cut(c, A)?;
    upgrade_is_quiet(c, A)?;
    read_each_other(c)
}

fn release_survives(c: &Cluster) -> Result<()> {
    run_release(c)?;
    upgrade_is_quiet(c, B)?;
    moves::power_cut(c, B)?;
    read_each_other(c)
}

fn restart_beside_release(c: &Cluster) -> Result<()> {
    run_release(c)?;
    upgrade_is_quiet(c, A)?;
    for node in BOTH {
        link(c, node)?;
        c.check_status()?;
        succeeds(c, node, "restart --yes", "same members")?;
    }
    Ok(())
}

fn upgrade_is_quiet(c: &Cluster, node: Node) -> Result<()> {
    let (members, since) = (c.member_ids()?, now());
    Tested.install(c, node)?;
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
fn upgraded_midway(c: &Cluster) -> Result<()> {
    c.may_fail(&BOTH);
    run_release(c)?;
    BOTH.into_iter().try_for_each(|node| hold_next_launch(c, node))?;
    // Leaves entries in B's log that are acknowledged, and not known to be committed.
    c.make_leader(A)?;
    c.ledger().burst(A, 2.0);
    pause(1.0);
    let old_data = c.set_aside(A)?;
    c.cut_power(&[A])?;

    let held = await_held_launch(c, B)?;
    c.run(B, r#"jq -e '.seed == "forcing"' /var/lib/etcd/podman-etcd/record.json"#).context("no seed has begun")?;
    replace_held_agent(c, B, &held)?;
    c.await_alone(B)?;

    c.boot(A)?;
    let held = await_held_launch(c, A)?;
    ensure!(c.listed(A)?.is_some_and(|member| member.is_learner()), "no learner has been added");
    ensure!(!c.set_aside(A)?.is_subset(&old_data), "the old data has not been set aside");
    replace_held_agent(c, A, &held)?;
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
fn replace_held_agent(c: &Cluster, node: Node, process: &str) -> Result<()> {
    Tested.install(c, node)?;
    c.step(node, &format!("kill -KILL {process}; rm -r /run/held-agent /opt/holding")).map(drop)
}
