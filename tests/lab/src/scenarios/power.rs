//! Nodes that lose power or each other.

use super::prelude::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![scenario!(leader_power_cut, "The follower serves once the leader is fenced, and takes it back").core()]
}

fn leader_power_cut(c: &Cluster) -> Result<()> {
    let victim = c.leader()?;
    c.fail_over(victim)?;
    c.rejoin(victim)
}
