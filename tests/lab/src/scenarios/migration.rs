//! Moving from the shell agent and back, one node at a time. The shell agent is run as a black box.

use super::Skipped;
use super::prelude::*;

pub fn scenarios() -> Vec<Scenario> {
    let from_shell = |scenario: Scenario| scenario.from(Start::StaticPods);
    [
        scenario!(agent_rolled_back, "The shell agent replaces this one under a running etcd, and takes over"),
        from_shell(scenario!(
            agent_upgraded,
            "This agent replaces the shell agent under a running etcd, and takes over"
        )),
        from_shell(scenario!(mixed_pair_stops, "Beside the shell agent, each node stops and rejoins, then both")),
        from_shell(scenario!(mixed_pair_power_cuts, "Beside the shell agent, each node loses power and rejoins")),
    ]
    .map(|scenario| scenario.needs(Needs::ShellAgent).spoils_cluster())
    .into()
}

/// The shell agent's waits and its monitor interval are long.
const PATIENCE: f64 = 240.0;

fn install_shell_agent(c: &Cluster, node: Node) -> Result<()> {
    let id = u64::MAX.to_string();
    ensure!(c.run(node, &format!("jq -n {id}"))? == id, Skipped("the shell agent needs a jq that rounds no member ID"));
    c.be_patient(PATIENCE);
    c.install(node, c.settings.shell_agent.as_deref().context("no shell agent")?)
}

/// Checks that `swap` disturbs nothing over the next `seconds`, which cover a monitor.
fn swap_is_quiet(c: &Cluster, seconds: f64, swap: impl FnOnce() -> Result<()>) -> Result<()> {
    let (members, since) = (c.member_ids()?, now());
    swap()?;
    pause(seconds);
    c.heal()?;
    c.same_members(&members)?;
    for node in BOTH {
        c.launched(node, since, 0)?;
        ensure!(c.failures(node)?.is_empty(), "an action failed on {}", c.name(node));
    }
    Ok(())
}

/// A cluster that the shell agent created, with its timeouts and its 30 s monitor, where `node` now has this agent.
fn mixed_pair(c: &Cluster, node: Node) -> Result<()> {
    // The shell agent has OpenShift's etcd bump the revision by a fifth at each of its seeds.
    c.ledger().may_be_compacted();
    BOTH.into_iter().try_for_each(|each| install_shell_agent(c, each))?;
    c.hand_over()?;
    swap_is_quiet(c, 33.0, || c.install(node, &c.settings.agents[node as usize]))
}

/// Cuts the power of a node whose peer runs the shell agent, which fails its monitor and may drop the log's tail.
fn shell_agent_takes_over(c: &Cluster, victim: Node) -> Result<()> {
    c.may_fail(&[victim.peer()]);
    let since = now();
    pause(1.0);
    c.cut_power(&[victim])?;
    pause(1.5);
    c.ledger().write_off_since(since);
    c.ledger().restart_watchers();
    c.await_alone(victim.peer())?;
    c.rejoin(victim)
}

fn agent_upgraded(c: &Cluster) -> Result<()> {
    mixed_pair(c, B)?;
    c.fail_over(A)?;
    c.restore_agents()?;
    c.rejoin(A)?;
    moves::power_cut(c, B)
}

fn agent_rolled_back(c: &Cluster) -> Result<()> {
    swap_is_quiet(c, 12.0, || install_shell_agent(c, A))?;
    swap_is_quiet(c, 12.0, || install_shell_agent(c, B))?;
    shell_agent_takes_over(c, B)
}

fn mixed_pair_stops(c: &Cluster) -> Result<()> {
    mixed_pair(c, A)?;
    for node in BOTH {
        moves::standby(c, node)?;
        // etcd refuses a leave over a link younger than 5 s.
        pause(6.0);
    }
    c.disable()?;
    moves::enable(c)
}

fn mixed_pair_power_cuts(c: &Cluster) -> Result<()> {
    mixed_pair(c, A)?;
    moves::power_cut(c, B)?;
    shell_agent_takes_over(c, A)
}
