//! Other networks, slow links and overloaded hosts.

use super::prelude::*;
use crate::shell::sh;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(saturated_host, "Five minutes of saturated CPU and disk cause no failure, fence or restart"),
        scenario!(slow_catch_up, "A catch-up that takes over a minute is not restarted").spoils_cluster(),
        scenario!(ipv6_dotted_names, "IPv6, with dotted names of which one is a prefix of the other").from(Start::Ipv6),
    ]
}

fn saturated_host(c: &Cluster) -> Result<()> {
    saturate(c, 300.0)?;
    BOTH.into_iter().try_for_each(|node| c.launched(node, c.began(), 0))
}

pub fn saturate(c: &Cluster, seconds: f64) -> Result<()> {
    let load = r#"systemd-run --collect -u load -p RuntimeMaxSec=1500 bash -c '
        for _ in $(seq $(nproc)); do sha256sum /dev/zero & done
        while true; do dd if=/dev/zero of=/var/lib/containers/load bs=1M count=128 conv=fsync status=none; done'"#;
    let members = c.member_ids()?;
    c.on_both(|node| c.step(node, load).map(drop))?;
    pause(seconds);
    c.on_both(|node| c.step(node, "systemctl stop load; rm /var/lib/containers/load").map(drop))?;
    c.same_members(&members)
}

fn slow_catch_up(c: &Cluster) -> Result<()> {
    c.be_patient(240.0);
    c.standby(B)?;
    c.fill(72)?;
    // A megabyte a second, with a queue short enough for corosync.
    sh("tc qdisc add dev port1 root tbf rate 8mbit burst 128kb latency 100ms", &[])?;
    let since = now();
    c.unstandby(B)?;
    c.heal()?;
    ensure!(now() - since > 60.0, "the catch-up took only {:.0} s, which shows nothing", now() - since);
    c.launched(A, since, 0)?;
    c.launched(B, since, 1)
}

fn ipv6_dotted_names(c: &Cluster) -> Result<()> {
    moves::standby(c, A)?;
    moves::power_cut(c, B)?;
    c.disable()?;
    c.order_new_cluster(A)?;
    moves::enable(c)
}
