//! OpenShift's habits. After an unclean reboot CRI-O wipes every container and image, so a fenced node has to pull.

use super::Skipped;
use super::prelude::*;
use crate::registry::{Registry, Service};

pub fn scenarios() -> Vec<Scenario> {
    let with_registry = [
        scenario!(wiped_in_turn, "Each node is fenced, returns without containers and images, and pulls"),
        scenario!(wiped_with_slow_registry, "A pull that takes longer than any monitor may is not begun again"),
        scenario!(wiped_with_registry_down, "A survivor without its image takes over, and its peer waits for a pull"),
        scenario!(both_wiped, "After a blackout both wait for the registry, and resume as the same members"),
    ];
    let procedures = [
        scenario!(forced_with_fencing_off, "The playbook that forces a new cluster, step by step"),
        scenario!(
            waiting_is_not_started,
            "Two members that have only waited for five minutes fail, and are not banned"
        ),
        scenario!(data_copied_back, "A data directory that is moved away and copied back resumes"),
        scenario!(always_bumps, "With `revision_bump=always`, a failover keeps every write and ends every watch")
            .spoils_cluster(),
    ];
    with_registry.map(Scenario::spoils_cluster).into_iter().chain(procedures).collect()
}

fn fence_and_wipe(c: &Cluster, victim: Node) -> Result<()> {
    c.fail_over(victim)?;
    c.wipe_containers(victim)
}

fn wiped_in_turn(c: &Cluster) -> Result<()> {
    let _registry = Registry::start(c)?;
    BOTH.into_iter().try_for_each(|node| fence_and_wipe(c, node).and_then(|()| c.rejoin(node)))
}

fn wiped_with_slow_registry(c: &Cluster) -> Result<()> {
    const PULL_SECONDS: f64 = 70.0;
    let registry = Registry::start(c)?;
    c.be_patient(PULL_SECONDS + 45.0);
    registry.set(c, Service::BytesPerSecond(registry.image_bytes / PULL_SECONDS));
    fence_and_wipe(c, B)?;
    let since = now();
    c.rejoin(B)?;
    ensure!(now() - since > PULL_SECONDS, "the return took only {:.0} s, which shows nothing", now() - since);
    c.launched(A, since, 0)
}

fn wiped_with_registry_down(c: &Cluster) -> Result<()> {
    let registry = Registry::start(c)?;
    c.may_fail(&[B]);
    registry.set(c, Service::Down);
    c.step(A, &format!("podman untag {}", registry.image))?;
    fence_and_wipe(c, B)?;
    c.boot(B)?;
    c.await_boot(B)?;
    let data = c.data_digest(B)?;
    c.await_advice(B, "is not on this node")?;
    ensure!(c.data_digest(B)? == data, "the data was touched");
    c.await_write(Some(A), now())?;
    registry.set(c, Service::Fast);
    c.heal()
}

fn both_wiped(c: &Cluster) -> Result<()> {
    let registry = Registry::start(c)?;
    let members = c.member_ids()?;
    c.may_fail(&BOTH);
    registry.set(c, Service::Down);
    c.cut_power(&BOTH)?;
    BOTH.into_iter().try_for_each(|node| c.wipe_containers(node).and_then(|()| c.boot(node)))?;
    BOTH.into_iter().try_for_each(|node| c.await_advice(node, "is not on this node").map(drop))?;
    registry.set(c, Service::Fast);
    c.heal()?;
    c.same_members(&members)
}

fn forced_with_fencing_off(c: &Cluster) -> Result<()> {
    let (since, high) = (now(), c.revision(A)?);
    c.step(
        B,
        r#"pcs property set stonith-enabled=false
        pcs resource disable etcd-clone --wait=120
        for name in learner_node standalone_node; do crm_attribute --delete --name $name; done
        for node in $NODE $PEER; do crm_attribute --delete --lifetime reboot --node $node --name force_new_cluster; done
        crm_attribute --lifetime reboot --node $NODE --name force_new_cluster --update $NODE"#,
    )?;
    let stopped = now();
    c.step(B, "pcs resource enable etcd-clone; pcs resource cleanup etcd; pcs property set stonith-enabled=true")?;
    super::revisions::was_raised(c, B, stopped, high)?;
    c.heal()?;
    c.never_seeded(A, since)
}

fn waiting_is_not_started(c: &Cluster) -> Result<()> {
    c.may_fail(&BOTH);
    c.disable()?;
    c.step(A, "crm_resource -r etcd-clone --meta -p migration-threshold -v 4")?;
    c.block_ports(A, "2379, 2380")?;
    let since = now();
    c.enable()?;
    c.until("the starts to make way", || Ok(c.status(A)?.started() == 2))?;
    // One node goes on alone. The other's last start may have made way just before its five minutes were over.
    pause(since + 360.0 - now());
    // Long enough for more failures than the threshold allows.
    c.throughout(90.0, || {
        ensure!(c.status(A)?.started() == 1, "the instance that waits shows as started");
        Ok(())
    })?;
    c.unblock_ports(A)?;
    c.heal()?;
    c.step(A, "crm_resource -r etcd-clone --meta -p migration-threshold -v 60").map(drop)
}

fn data_copied_back(c: &Cluster) -> Result<()> {
    let members = c.member_ids()?;
    c.disable()?;
    c.step(
        A,
        "rm -rf /var/lib/etcd-backup; mkdir /var/lib/etcd-backup; mv /var/lib/etcd/* /var/lib/etcd-backup
         cp -r /var/lib/etcd-backup/* /var/lib/etcd; rm -r /var/lib/etcd-backup",
    )?;
    moves::enable(c)?;
    c.same_members(&members)
}

fn always_bumps(c: &Cluster) -> Result<()> {
    ensure!(c.has_openshifts_etcd(A)?, Skipped("it needs OpenShift's etcd"));
    c.ledger().may_be_compacted();
    c.step(A, "pcs resource update etcd revision_bump=always --wait=120")?;
    c.heal()?;
    c.ledger().burst(B, 1.5);
    pause(1.0);
    let before = c.revision(B)?;
    c.fail_over(B)?;
    c.run(A, &format!("timeout 5 ctl watch --rev {before} key 2>&1 | grep compacted"))?;
    c.rejoin(B)
}
