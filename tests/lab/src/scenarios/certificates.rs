//! Changes to the CA bundle and the leaves.

use super::prelude::*;
use crate::cluster::LEAVES;
use crate::pki::Pair;
use Delivery::{FolderSwap, SymlinkSwap};
use openssl::ssl::SslConnector;

/// Longer than the agent takes to notice a change, let it settle and act on it.
const REACTION_SECONDS: f64 = 20.0;
const READY: &str = "ready to serve client requests";

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(ca_rotation, "A new CA on both nodes: each member restarts in place, in turn").core(),
        scenario!(ca_on_one_node_first, "A new CA reaches one node long before the other"),
        scenario!(same_certificates, "Rewritten files and new leaves restart nothing"),
        scenario!(unfit_bundles, "An empty, torn, foreign or unreadable bundle gets a warning and no restart"),
        scenario!(bundle_without_peer_ca, "A bundle that would not trust the peer gets a warning and no restart"),
        scenario!(ca_with_peer_off, "A fenced peer does not hold up a reload"),
        scenario!(ca_with_learner, "A learner does not hold up a reload"),
        scenario!(ca_with_sick_peer, "A voter that falls ill just before a reload holds it up"),
        scenario!(ca_beside_watcher, "OpenShift's watcher restarts etcd, and the agent does not do so again"),
        scenario!(whole_rotation, "Add a CA, reissue the leaves, drop the old CA"),
        scenario!(whole_rotation_beside_watcher, "The same, beside OpenShift's watcher"),
        scenario!(whole_rotation_with_node_away, "A node that missed a rotation names the file, and keeps its data"),
        scenario!(expired_leaves, "A node with expired leaves names the file, and keeps its data"),
        scenario!(key_lost_before_failover, "A survivor whose key has gone waits for the key"),
    ]
}

/// Checks that each member restarted once, and the first served again, which takes both, before the second went.
fn restarted_in_turn(c: &Cluster, since: f64) -> Result<()> {
    BOTH.into_iter().try_for_each(|node| c.launched(node, since, 1))?;
    let first = if c.launches(A, since)? < c.launches(B, since)? { A } else { B };
    restarted_after(c, first.peer(), first, since)
}

fn restarted_after(c: &Cluster, second: Node, first: Node, since: f64) -> Result<()> {
    let ready = *c.etcd_said(first, since, READY)?.first().context("it never became ready")?;
    ensure!(c.launches(second, since)?.iter().all(|at| *at > ready), "both members were down at once");
    Ok(())
}

fn ca_rotation(c: &Cluster) -> Result<()> {
    let (members, since) = (c.member_ids()?, now());
    c.on_both(|node| c.run(node, "rm -f /run/oc-calls").map(drop))?;
    moves::add_authority(c, FolderSwap)?;
    c.same_members(&members)?;
    restarted_in_turn(c, since)?;
    for node in BOTH {
        c.run(node, "test ! -e /run/oc-calls").context("the Kubernetes API was called")?;
        c.await_value(Transient(node, "restart_no_leave"), None)?;
    }
    Ok(())
}

fn reload(c: &Cluster, node: Node, client: &SslConnector) -> Result<()> {
    c.deliver_certificates(node, SymlinkSwap)?;
    moves::await_trust(c, node, client)
}

fn ca_on_one_node_first(c: &Cluster) -> Result<()> {
    let (members, client, since) = (c.member_ids()?, c.add_authority()?, now());
    reload(c, B, &client)?;
    pause(10.0);
    c.launched(A, since, 0)?;
    reload(c, A, &client)?;
    c.same_members(&members)?;
    restarted_in_turn(c, since)
}

fn same_certificates(c: &Cluster) -> Result<()> {
    BOTH.into_iter().try_for_each(|node| c.reissue_leaves(node, 365))?;
    c.deliver_certificates(A, SymlinkSwap)?;
    c.deliver_certificates(B, FolderSwap)?;
    pause(REACTION_SECONDS);
    BOTH.into_iter().try_for_each(|node| c.launched(node, c.began(), 0))
}

fn is_refused(c: &Cluster, node: Node, bundle: &[u8]) -> Result<()> {
    let since = now();
    c.deliver_bundle(node, bundle, FolderSwap)?;
    c.await_warning(node, since, ".crt")?;
    pause(since + REACTION_SECONDS - now());
    c.launched(node, since, 0)
}

fn unfit_bundles(c: &Cluster) -> Result<()> {
    let client = c.add_authority()?;
    let whole = c.bundle()?;
    c.on_both(|node| is_refused(c, node, if node == A { &[] } else { &whole[..whole.len() - 500] }))?;
    c.deliver_certificates(B, FolderSwap)?;
    is_refused(c, A, &Pair::authority()?.certificate_pem()?)?;
    // OpenSSL reads a CA on this curve, and etcd does not start with it.
    let curve = "-newkey ec -pkeyopt ec_paramgen_curve:secp256k1";
    let unreadable = c.run(A, &format!("openssl req -x509 -nodes {curve} -keyout /dev/null -subj /CN=odd"))?;
    let since = now();
    is_refused(c, A, &[&whole, unreadable.as_bytes(), b"\n"].concat())?;
    c.await_warning(A, since, "has a key that etcd cannot use")?;
    reload(c, A, &client)?;
    moves::await_trust(c, B, &client)
}

fn bundle_without_peer_ca(c: &Cluster) -> Result<()> {
    let old_bundle = c.bundle()?;
    moves::add_authority(c, FolderSwap)?;
    c.reissue_leaves(B, 365)?;
    BOTH.into_iter().try_for_each(|node| c.deliver_certificates(node, FolderSwap))?;
    is_refused(c, A, &old_bundle)?;
    c.deliver_certificates(A, FolderSwap)
}

fn ca_with_peer_off(c: &Cluster) -> Result<()> {
    c.fail_over(A)?;
    let client = c.add_authority()?;
    reload(c, B, &client)?;
    c.deliver_certificates(A, FolderSwap)?;
    let since = now();
    c.rejoin(A)?;
    moves::await_trust(c, A, &client)?;
    ensure!(!c.logged(A, since, "[reload]")?, "the new bundle was not loaded at the join");
    c.launched(A, since, 1 + usize::from(c.logged(A, since, "the learner has its snapshot")?))
}

fn ca_with_learner(c: &Cluster) -> Result<()> {
    c.may_fail(&[B]);
    c.stall_as_learner(B)?;
    let client = c.add_authority()?;
    reload(c, A, &client)?;
    c.unblock_ports(B)?;
    reload(c, B, &client)
}

fn ca_with_sick_peer(c: &Cluster) -> Result<()> {
    let (members, client, since) = (c.member_ids()?, c.add_authority()?, now());
    c.deliver_certificates(A, FolderSwap)?;
    pause(6.5);
    c.signal_etcd(B, "STOP")?;
    moves::await_trust(c, A, &client)?;
    restarted_after(c, A, B, since)?;
    reload(c, B, &client)?;
    c.same_members(&members)
}

fn start_watchers(c: &Cluster) -> Result<()> {
    c.on_both(|node| {
        c.step(node, ": >/run/cert-watcher-restarts; systemd-run --collect -u cert-watcher cert-watcher").map(drop)
    })?;
    // They must have read the present bundle before it changes.
    pause(1.0);
    Ok(())
}

fn await_watchers(c: &Cluster, restarts: usize) -> Result<()> {
    let done = |node| Ok(c.run(node, "cat /run/cert-watcher-restarts")?.lines().count() == restarts);
    c.on_both(|node| c.until("the watcher to restart etcd", || done(node)))
}

fn stop_watchers(c: &Cluster) -> Result<()> {
    c.on_both(|node| c.step(node, "systemctl stop cert-watcher").map(drop))
}

fn ca_beside_watcher(c: &Cluster) -> Result<()> {
    let members = c.member_ids()?;
    start_watchers(c)?;
    moves::add_authority(c, FolderSwap)?;
    await_watchers(c, 1)?;
    let since = now();
    pause(REACTION_SECONDS);
    BOTH.into_iter().try_for_each(|node| c.launched(node, since, 0))?;
    c.same_members(&members)?;
    stop_watchers(c)
}

/// Takes `nodes` through a rotation. `settled` is called after each change of the bundle, with its number.
fn rotate(c: &Cluster, nodes: &[Node], how: Delivery, settled: impl Fn(usize) -> Result<()>) -> Result<()> {
    let deliver = || nodes.iter().try_for_each(|&node| c.deliver_certificates(node, how));
    let new_client = c.add_authority()?;
    deliver()?;
    nodes.iter().try_for_each(|&node| moves::await_trust(c, node, &new_client))?;
    settled(1)?;

    let old_client = c.use_client(new_client.clone());
    BOTH.into_iter().try_for_each(|node| c.reissue_leaves(node, 365))?;
    deliver()?;
    c.await_write(None, now())?;

    c.retire_old_authorities();
    deliver()?;
    for &node in nodes {
        // Asking twice for the new client tells a refusal from a restart.
        let distrusts =
            || c.accepts(node, &new_client) && !c.accepts(node, &old_client) && c.accepts(node, &new_client);
        c.until("the old authority to be refused", || Ok(distrusts() && distrusts()))?;
    }
    settled(2)
}

fn whole_rotation(c: &Cluster) -> Result<()> {
    let (members, since) = (c.member_ids()?, now());
    rotate(c, &BOTH, SymlinkSwap, |_| c.heal())?;
    BOTH.into_iter().try_for_each(|node| c.launched(node, since, 2))?;
    c.same_members(&members)
}

fn whole_rotation_beside_watcher(c: &Cluster) -> Result<()> {
    let members = c.member_ids()?;
    start_watchers(c)?;
    rotate(c, &BOTH, FolderSwap, |change| await_watchers(c, change).and_then(|()| c.heal()))?;
    c.same_members(&members)?;
    stop_watchers(c)
}

/// Checks that a node which `returns` with useless certificates says so, and neither goes on alone nor wipes.
fn waits_for_certificates(c: &Cluster, node: Node, returns: impl FnOnce() -> Result<()>) -> Result<()> {
    let (data, since) = (c.data_digest(node).ok(), now());
    let set_aside = c.set_aside(node)?;
    c.may_fail(&[node]);
    returns()?;
    c.await_log(node, since, ".crt")?;
    pause(8.0);
    ensure!(c.set_aside(node)? == set_aside, "the data was set aside");
    ensure!(data.is_none() || data == Some(c.data_digest(node)?), "the data was changed");
    c.never_seeded(node, since)?;
    c.await_write(Some(node.peer()), now()).map(drop)
}

fn whole_rotation_with_node_away(c: &Cluster) -> Result<()> {
    c.fail_over(B)?;
    rotate(c, &[A], FolderSwap, |_| c.await_alone(A))?;
    waits_for_certificates(c, B, || c.boot(B))?;
    c.deliver_certificates(B, FolderSwap)
}

fn expired_leaves(c: &Cluster) -> Result<()> {
    c.standby(A)?;
    c.reissue_leaves(A, -1)?;
    c.deliver_certificates(A, FolderSwap)?;
    waits_for_certificates(c, A, || c.unstandby(A))?;
    c.reissue_leaves(A, 365)?;
    BOTH.into_iter().try_for_each(|node| c.deliver_certificates(node, FolderSwap))
}

fn key_lost_before_failover(c: &Cluster) -> Result<()> {
    let since = now();
    c.step(B, &format!("rm {LEAVES}/etcd-peer-$NODE.key"))?;
    c.cut_power(&[A])?;
    c.await_fencing(A, since)?;
    c.stays_down(5.0)?;
    c.never_seeded(B, since)?;
    c.await_log(B, since, ".key")?;
    c.deliver_certificates(B, FolderSwap)?;
    c.await_alone(B)?;
    c.rejoin(A)
}
