//! What etcd's clients can rely on across a seed, and whether the audit would notice if they could not.

use super::prelude::*;
use crate::ledger::{Flaw, Ledger};
use etcd_client::PutOptions;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(planted_stale_read, "The audit catches clients that are given old values"),
        scenario!(planted_gap, "The audit catches a watch that skips revisions"),
        scenario!(leases_across_a_seed, "A lease that is renewed outlives a failover, and one that is not expires"),
    ]
}

/// Runs clients with a flaw beside the sound ones, whose audit must still pass.
fn is_caught(c: &Cluster, flaw: Flaw, words: &str) -> Result<()> {
    let flawed = Ledger::open(c.dialer(), Some(flaw));
    pause(3.0);
    let audit = flawed.audit();
    let is_named = audit.violations.iter().all(|violation| violation.contains(words));
    ensure!(audit.verdict().is_err() && !audit.violations.is_empty() && is_named, "{flaw:?} gave {audit:?}");
    Ok(())
}

fn planted_stale_read(c: &Cluster) -> Result<()> {
    is_caught(c, Flaw::StaleRead, "is not linearizable")
}

fn planted_gap(c: &Cluster) -> Result<()> {
    is_caught(c, Flaw::Gap, "has a gap")
}

fn leases_across_a_seed(c: &Cluster) -> Result<()> {
    const SECONDS: i64 = 10;
    c.make_leader(A)?;
    let hold = |key: &str| {
        c.etcd(A)?.call(3.0, async |client| {
            let id = client.lease_grant(SECONDS, None).await?.id();
            client.put(key, "", Some(PutOptions::new().with_lease(id))).await.map(|_| id)
        })
    };
    let (renewed, _) = (hold("renewed")?, hold("abandoned")?);
    c.fail_over(A)?;
    ensure!(c.etcd(B)?.has("abandoned")?, "a lease expired while nobody could renew it");
    c.until("the abandoned lease to expire", || {
        c.etcd(B)?.call(1.0, async |client| client.lease_keep_alive(renewed).await.map(drop))?;
        Ok(!c.etcd(B)?.has("abandoned")?)
    })?;
    pause(2.0);
    ensure!(c.etcd(B)?.has("renewed")?, "a lease that was renewed expired");
    c.rejoin(A)
}
