//! The measured disturbances, free of assertions, which the scenarios, the soak and the benchmark share.

use super::prelude::*;
use openssl::ssl::SslConnector;

/// Begins a script in which `$AGENT monitor` runs as it does under Pacemaker.
pub const AS_MONITOR: &str = r#"export OCF_ROOT=/usr/lib/ocf OCF_RESOURCE_INSTANCE=etcd HA_LOGFACILITY=daemon \
      OCF_RESKEY_node_ip_map="$MAP" OCF_RESKEY_oom=0 OCF_RESKEY_CRM_meta_on_node=$NODE \
      OCF_RESKEY_CRM_meta_interval=30000 OCF_RESKEY_CRM_meta_timeout=25000"#;

pub fn power_cut(c: &Cluster, victim: Node) -> Result<()> {
    c.fail_over(victim)?;
    c.rejoin(victim)
}

/// The leader is cut off from its peer amid heavy writing, and loses the fencing race.
pub fn partition(c: &Cluster, loser: Node) -> Result<()> {
    c.make_leader(loser)?;
    c.ledger().burst(loser, 2.5);
    pause(1.5);
    c.partition_against(loser)?;
    c.heal()
}

pub fn graceful_reboot(c: &Cluster, node: Node) -> Result<()> {
    c.shut_down(&[node])?;
    c.await_write(Some(node.peer()), now())?;
    c.rejoin(node)
}

pub fn standby(c: &Cluster, node: Node) -> Result<()> {
    c.standby(node)?;
    c.await_write(Some(node.peer()), now())?;
    c.await_idle()?;
    let began = now();
    c.unstandby(node)?;
    c.figure("rejoin_s", c.await_redundant()? - began);
    c.heal()
}

pub fn kill_etcd(c: &Cluster, node: Node) -> Result<()> {
    c.step(node, "podman kill etcd")?;
    c.await_write(None, now())?;
    c.heal()
}

/// Enables a disabled resource. Records `start_s`.
pub fn enable(c: &Cluster) -> Result<()> {
    let began = now();
    c.enable()?;
    c.figure("start_s", c.await_write(None, began)? - began);
    c.heal()
}

pub fn restart_no_leave(c: &Cluster, node: Node) -> Result<()> {
    c.set(Transient(node, "restart_no_leave"), "true")?;
    c.step(node, "pcs resource restart etcd-clone $NODE --wait=200")?;
    c.heal()
}

/// A new authority joins the bundle on both nodes at once. Records `trusted_s`, and returns a client of that authority.
pub fn add_authority(c: &Cluster, how: Delivery) -> Result<SslConnector> {
    let client = c.add_authority()?;
    let began = now();
    BOTH.into_iter().try_for_each(|node| c.deliver_certificates(node, how))?;
    BOTH.into_iter().try_for_each(|node| await_trust(c, node, &client))?;
    c.figure("trusted_s", now() - began);
    c.heal()?;
    Ok(client)
}

pub fn await_trust(c: &Cluster, node: Node, client: &SslConnector) -> Result<()> {
    c.until(&format!("{} to trust the new authority", c.name(node)), || Ok(c.accepts(node, client)))
}

/// Leaves the resource disabled and `ahead` with writes that its peer lacks. Nothing is in standby.
pub fn stop_with_one_ahead(c: &Cluster, ahead: Node) -> Result<()> {
    c.fail_over(ahead.peer())?;
    pause(1.0);
    c.disable()?;
    c.boot(ahead.peer())?;
    c.until("the node to return", || Ok(c.is_online(ahead, ahead.peer())))?;
    c.await_idle()
}
