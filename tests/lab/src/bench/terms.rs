//! A failover's terms, from the timeline in the survivor's history.

use crate::cluster::{Cluster, Node};
use crate::scenarios::tuning;
use anyhow::Result;

/// Each figure, its caption and its colour.
pub const TERMS: [(&str, &str, &str); 4] = [
    ("corosync_s", "corosync misses the node", "#b8bec6"),
    ("pacemaker_s", "Pacemaker plans", "#8cc0ea"),
    ("fencing_s", "Fence delay and device", "#e9c46a"),
    ("agent_s", "The takeover", "#f0885a"),
];

/// An agent whose history has no timeline gets no terms.
pub fn power_cut(c: &Cluster, victim: Node) -> Result<()> {
    c.fail_over(victim)?;
    // With a witness, etcd serves before a real fence agent has ended. A lab's node boots in a second, and
    // Pacemaker leaves a node pending that has joined during its own fencing.
    c.until("Pacemaker to know of the fencing", || Ok(c.status(victim.peer())?.is_clean(&c.name(victim))))?;
    c.rejoin(victim)?;
    let times = tuning::last_timeline(c, victim.peer()).unwrap_or_default();
    if times.len() == TERMS.len() + 1 {
        TERMS.iter().zip(times.windows(2)).for_each(|((name, ..), span)| c.figure(name, span[1] - span[0]));
    }
    Ok(())
}
