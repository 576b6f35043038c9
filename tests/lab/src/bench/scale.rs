//! What a large database costs etcd by itself, and what it costs the agent in memory.

use crate::cluster::{A, B, BOTH, Cluster};
use crate::shell::{now, pause};
use anyhow::{Context, Result};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The yardstick for the agent's figures: with no agent at work, a member's restart and a copy of its database.
pub fn etcd_by_hand(c: &Cluster) -> Result<()> {
    c.maintenance(true)?;
    let began = now();
    c.step(B, "podman restart --time 0 etcd")?;
    c.until("the member to serve", || Ok(c.serves(B)))?;
    c.figure("restart_s", now() - began);
    let began = now();
    c.step(B, "ctl snapshot save /var/lib/etcd/copy.db")?;
    c.figure("transfer_s", now() - began);
    c.run(B, "rm /var/lib/etcd/copy.db")?;
    c.maintenance(false)
}

/// All of it is still in the log. Records `before_etcd_s`, the part of `after_fence_s` until etcd is launched.
pub fn power_cut_after_2_gib(c: &Cluster) -> Result<()> {
    c.be_patient(300.0);
    c.fill(2048)?;
    let since = now();
    c.fail_over(B)?;
    let launched = c.launches(A, since)?.first().copied().context("etcd was not launched")?;
    c.figure("before_etcd_s", launched - c.await_fencing(B, since)?);
    c.rejoin(B)
}

/// Records `agent_peak_mib`: the most that one of the agent's own processes held during `work`, without its children.
pub fn watching_memory(c: &Cluster, work: impl FnOnce() -> Result<()>) -> Result<()> {
    let is_over = AtomicBool::new(false);
    let watch = || {
        let mut peak_kib = None;
        while !is_over.load(Relaxed) {
            let processes = BOTH.into_iter().flat_map(|node| c.machine(node).pids());
            peak_kib = processes.filter_map(agent_peak_kib).chain(peak_kib).max();
            pause(0.25);
        }
        peak_kib.inspect(|kib| c.figure("agent_peak_mib", f64::from(*kib) / 1024.0));
    };
    std::thread::scope(|scope| {
        scope.spawn(watch);
        let result = work();
        is_over.store(true, Relaxed);
        result
    })
}

fn agent_peak_kib(pid: u32) -> Option<u32> {
    let read = |file| std::fs::read_to_string(format!("/proc/{pid}/{file}")).ok();
    read("comm").filter(|name| name == "podman-etcd\n")?;
    read("status")?.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse().ok())
}
