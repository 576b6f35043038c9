//! A Kubernetes API server as the client. It is never restarted, and its cache and watchers must follow etcd.

use super::commands::succeeds;
use super::prelude::*;
use super::{backups, restores, revisions, setup, upgrades};
use crate::kubernetes::{ApiServer, ControlPlane};

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(api_through_failover, "No object is lost, with the leader off and after its return"),
        scenario!(api_through_standby, "No object is lost when each node leaves in turn"),
        scenario!(api_through_ca_rotation, "No object is lost while the CA and every certificate change"),
        scenario!(api_through_lossy_order, "The cache and its watchers drop the objects that an order gave up"),
        scenario!(api_through_restore, "The cache and its watchers go back to the backup"),
        setup::on_new_pair(scenario!(
            api_through_upkeep,
            "No object is lost in authentication, an upgrade, or a failover under each profile"
        )),
    ]
}

fn api_through_failover(c: &Cluster) -> Result<()> {
    let (plane, leader) = (ControlPlane::start(c)?, c.leader()?);
    plane.endures(|| c.fail_over(leader))?;
    plane.endures(|| c.rejoin(leader)).map(drop)
}

fn api_through_standby(c: &Cluster) -> Result<()> {
    ControlPlane::start(c)?.endures(|| BOTH.into_iter().try_for_each(|node| moves::standby(c, node))).map(drop)
}

fn api_through_ca_rotation(c: &Cluster) -> Result<()> {
    ApiServer::find()?;
    // First, because an API server takes a new bundle only at its start.
    let new_client = c.add_authority()?;
    let plane = ControlPlane::start(c)?;
    let deliver = || BOTH.into_iter().try_for_each(|node| c.deliver_certificates(node, Delivery::FolderSwap));
    let rotate = || {
        deliver()?;
        BOTH.into_iter().try_for_each(|node| moves::await_trust(c, node, &new_client))?;
        c.heal()?;
        let old_client = c.use_client(new_client);
        plane.server.use_identity(&c.client_identity()?)?;
        BOTH.into_iter().try_for_each(|node| c.reissue_leaves(node, 365))?;
        deliver()?;
        c.retire_old_authorities();
        deliver()?;
        c.until("the old CA to be refused", || Ok(BOTH.iter().all(|&n| !c.accepts(n, &old_client) && c.serves(n))))?;
        c.heal()
    };
    plane.endures(rotate).map(drop)
}

fn api_through_upkeep(c: &Cluster) -> Result<()> {
    ApiServer::find()?;
    setup::set_up(c)?;
    let plane = ControlPlane::trusting(c, &c.machine(A).read("/root/lab/ca.crt")?)?;
    plane.endures(|| upgrades::enable_authentication(c))?;
    plane.endures(|| succeeds(c, A, &format!("upgrade {} --yes", upgrades::next_image(c)?), "Both members run"))?;
    for profile in ["steady", "fast"] {
        c.eventually("ssh", || c.run(A, "ssh $PEER true"))?;
        succeeds(c, A, &format!("tune --profile {profile} --fence-time 1 --yes"), "Done")?;
        plane.endures(|| moves::power_cut(c, c.leader()?))?;
    }
    Ok(())
}

fn gives_objects_up(c: &Cluster, fault: impl FnOnce() -> Result<()>) -> Result<()> {
    let gone = ControlPlane::start(c)?.endures(fault)?;
    c.figure("api_written_off", gone as f64);
    ensure!(gone > 0, "no object was given up, which shows nothing");
    Ok(())
}

fn api_through_lossy_order(c: &Cluster) -> Result<()> {
    gives_objects_up(c, || revisions::lossy_order(c, 8.0))
}

fn api_through_restore(c: &Cluster) -> Result<()> {
    gives_objects_up(c, || {
        backups::afresh(c, "")?;
        restores::round_trip(c, A)
    })
}
