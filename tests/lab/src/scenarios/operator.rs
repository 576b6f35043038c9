//! The jobs of OpenShift's etcd operator, beside a pair that is tuned or has a witness. It knows of neither.

use super::commands::{link, succeeds};
use super::prelude::*;
use super::revisions::was_raised;
use super::setup::allow_ssh;
use super::{membership, tuning, witness};
use crate::s3::S3;

const JOBS: [(&str, &str); 3] = [
    ("/usr/local/bin/fencing-job", include_str!("../../node/fencing-job")),
    ("/usr/local/bin/taint-alert", include_str!("../../node/taint-alert")),
    ("/usr/local/bin/cluster-restore", include_str!("../../node/cluster-restore")),
];

pub fn scenarios() -> Vec<Scenario> {
    let all = [
        scenario!(operator_beside_tuning, "Its fencing job, taints, restore and replacement leave a tuned pair sound"),
        scenario!(operator_beside_witness, "The same for a pair with a witness"),
    ];
    all.map(|it| it.from(Start::Fresh).spoils_cluster()).into()
}

fn install_jobs(c: &Cluster, node: Node) -> Result<()> {
    JOBS.into_iter().try_for_each(|(path, text)| c.machine(node).write(path, text, 0o755))?;
    c.run(node, "install -d -m 777 /mnt/nas/taints")?;
    link(c, node)
}

fn prepare(c: &Cluster) -> Result<()> {
    c.be_patient(150.0);
    c.on_both(|node| install_jobs(c, node))?;
    c.step(A, "fencing-job")?;
    allow_ssh(c)
}

/// A node that serves and is tainted would run no pod.
fn is_sound(c: &Cluster, await_rest: &dyn Fn() -> Result<()>) -> Result<()> {
    c.heal()?;
    c.check_status()?;
    await_rest()?;
    c.throughout(5.0, || c.run(A, "! ls /mnt/nas/taints | grep .").map(drop).context("a node is still tainted"))
}

fn endures_jobs(c: &Cluster, await_rest: &dyn Fn() -> Result<()>) -> Result<()> {
    let since = now();
    c.step(B, "fencing-job")?;
    ensure!(c.health(A)?.verdict == "redundant", "after the fencing job, status says {:?}", c.health(A)?);
    BOTH.into_iter().try_for_each(|node| c.launched(node, since, 0))?;
    c.fail_over(B)?;
    c.eventually("the taint", || c.run(A, "test -e /mnt/nas/taints/$PEER"))?;
    c.rejoin(B)?;
    is_sound(c, await_rest)?;
    c.slow_devices(3.0, 1.0);
    ensure!(!tuning::split(c)?, "both nodes were switched off");
    is_sound(c, await_rest)?;
    restore(c)?;
    is_sound(c, await_rest)?;
    replace(c)?;
    is_sound(c, &|| Ok(()))
}

fn restore(c: &Cluster) -> Result<()> {
    let saved = now();
    c.step(A, "ctl snapshot save /root/snapshot.db; ctl put newer yes")?;
    let high = c.revision(A)?;
    c.step(A, r#"cluster-restore /root/snapshot.db $NODE $PEER "https://$HOST:2380""#)?;
    c.await_write(Some(A), now())?;
    let jump = c.ledger().last_jump().context("the revision did not jump")?;
    c.ledger().write_off_between(saved, jump);
    was_raised(c, A, jump, high)?;
    ensure!(!c.etcd(A)?.has("newer")?, "the snapshot has not won");
    Ok(())
}

/// The newer flow: the old node is stopped, one job shrinks the map, and another grows it. Each is tried twice.
fn replace(c: &Cluster) -> Result<()> {
    c.may_fail(&BOTH);
    c.shut_down(&[B])?;
    c.remove_node(B)?;
    let set_map = |map: &str| {
        (0..2).try_for_each(|_| {
            c.order_new_cluster(A)?;
            c.step(A, &format!(r#"fencing-job; pcs resource update etcd "node_ip_map={map}" --wait=300"#))?;
            c.await_alone(A)
        })
    };
    set_map("$NODE:$IP")?;
    c.add_node(B, "master-2", "192.0.2.22")?;
    set_map("$MAP")?;
    membership::start_new_node(c)?;
    install_jobs(c, B)?;
    allow_ssh(c)
}

fn operator_beside_tuning(c: &Cluster) -> Result<()> {
    prepare(c)?;
    succeeds(c, A, "tune --profile fast --fence-time 3 --yes", "Done")?;
    endures_jobs(c, &|| Ok(()))?;
    moves::power_cut(c, A)?;
    is_sound(c, &|| Ok(()))
}

fn operator_beside_witness(c: &Cluster) -> Result<()> {
    S3::find()?;
    prepare(c)?;
    witness::give(c)?;
    endures_jobs(c, &|| witness::armed(c))?;
    // The operator has not given the new node the store's key.
    witness::await_state(c, &[A], "suspended")?;
    witness::set(c)?;
    moves::power_cut(c, A)?;
    is_sound(c, &|| witness::armed(c))
}
