//! A pair with a witness, in SeaweedFS or in a folder that both nodes mount.

mod failures;
mod setting;

use super::commands::succeeds;
use super::prelude::*;
use super::setup::{on_new_pair, set_up};
use crate::s3::S3;
use crate::shell::lock;
pub use failures::{lone_boot, split};

const BUCKET: &str = "s3://backups/site-12";
const KEY_FILE: &str = "/root/s3.env";

pub fn scenarios() -> Vec<Scenario> {
    let on_openshift = failures::on_openshift().into_iter().chain(setting::on_openshift());
    let plain = failures::plain().into_iter().chain(setting::plain()).map(on_new_pair);
    plain.chain(on_openshift.map(Scenario::spoils_cluster)).collect()
}

/// Starts the cluster's S3 server, and gives A a key that may use only the one bucket.
fn start_store(c: &Cluster) -> Result<()> {
    let mut s3 = S3::find()?;
    c.machine(A).write("/root/.config/rclone/rclone.conf", s3.rclone_conf(), 0o600)?;
    c.machine(A).write(KEY_FILE, s3.narrow_credentials(), 0o600)?;
    s3.start(c)?;
    s3.await_locks(c)?;
    *lock(&c.s3) = Some(s3);
    Ok(())
}

/// Gives a pair whose nodes reach each other by ssh a witness in S3.
pub fn give(c: &Cluster) -> Result<()> {
    start_store(c)?;
    set(c)
}

pub fn set(c: &Cluster) -> Result<()> {
    succeeds(c, A, &format!("witness set {BUCKET} --credentials {KEY_FILE} --yes"), "is armed")?;
    armed(c)
}

fn witnessed_pair(c: &Cluster) -> Result<()> {
    S3::find()?;
    set_up(c)?;
    give(c)
}

/// A store that is away takes connections and answers none, so a write can also happen long after it has timed out.
pub fn let_store_answer(c: &Cluster, answers: bool) -> Result<()> {
    c.note(if answers { "the witness is back" } else { "the witness goes silent" });
    lock(&c.s3).as_ref().context("there is no S3 server")?.signal(if answers { "CONT" } else { "STOP" })
}

pub fn await_state(c: &Cluster, nodes: &[Node], wanted: &str) -> Result<()> {
    c.be_patient(c.patience().max(120.0));
    c.eventually(&format!("the witness to be {wanted}"), || {
        nodes.iter().try_for_each(|&node| {
            let state = c.run(node, "$AGENT witness --format json | jq -r .state")?;
            (state == wanted).then_some(()).with_context(|| format!("it is {state} on {}", c.name(node)))
        })
    })
}

/// Waits until both nodes show this state, and `status` has nothing left to wait for.
pub fn settled(c: &Cluster, state: &str) -> Result<()> {
    c.heal()?;
    await_state(c, &BOTH, state)?;
    c.until("REDUNDANT", || Ok(c.health(A)?.verdict == "redundant" && c.health(B)?.verdict == "redundant"))
}

pub fn armed(c: &Cluster) -> Result<()> {
    settled(c, "armed")
}

/// Cuts the power of a node and of its fence device, and waits for its peer to serve. Nothing is fenced.
pub fn dies_with_device(c: &Cluster, victim: Node) -> Result<()> {
    let since = now();
    c.rack.outlet(victim).dies_with_node = true;
    c.cut_power(&[victim])?;
    c.await_write(Some(victim.peer()), now())?;
    ensure!(lock(&c.rack.fencings).iter().all(|it| it.at < since), "a dead device has fenced its node");
    let nodes = c.run(victim.peer(), "crm_mon -1")?;
    ensure!(nodes.contains("UNCLEAN"), "Pacemaker has been told that the peer is off: {nodes}");
    Ok(())
}

/// Mends a node and its device. Pacemaker may still fence it once.
pub fn comes_back(c: &Cluster, node: Node) -> Result<()> {
    c.may_be_fenced(node);
    c.boot(node)?;
    armed(c)
}
