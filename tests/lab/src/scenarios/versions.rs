//! Pairs whose nodes differ in version, and a Pacemaker that is too old. A is the older node.

use super::Skipped;
use super::commands::{expect, link};
use super::prelude::*;
use crate::cluster::IMAGE;
use crate::host;
use crate::stack::{PACEMAKER_2_1, Stack};

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(newer_node_comes_and_goes, "The newer node leaves, loses power and restarts, and the older goes on"),
        scenario!(
            older_etcd_is_lost,
            "The newer etcd goes on alone, and the older keeps its data until it is upgraded"
        )
        .spoils_cluster(),
        scenario!(older_pacemaker_is_lost, "The node with the newer Pacemaker takes over").spoils_cluster(),
        scenario!(pacemaker_too_old, "A start and `doctor` say so, the static pods go on, and an upgrade cures it")
            .from(Start::StaticPods)
            .spoils_cluster(),
    ]
}

/// The first two numbers of the version that a program gives.
pub fn release_of(c: &Cluster, node: Node, program: &str) -> Result<(u32, u32)> {
    let version = c.run(node, &format!("{program} --version | grep -om1 '[0-9]*\\.[0-9]*' | head -n 1"))?;
    let (major, minor) = version.split_once('.').context("no version")?;
    Ok((major.parse()?, minor.parse()?))
}

fn is_mixed(c: &Cluster, program: &str) -> Result<bool> {
    Ok(release_of(c, A, program)? < release_of(c, B, program)?)
}

fn newer_node_comes_and_goes(c: &Cluster) -> Result<()> {
    ensure!(is_mixed(c, "etcd")? || is_mixed(c, "pacemakerd")?, Skipped("it needs a mixed stack"));
    c.make_leader(B)?;
    moves::standby(c, B)?;
    c.make_leader(B)?;
    moves::power_cut(c, B)?;
    moves::restart_no_leave(c, B)?;
    moves::kill_etcd(c, A)?;
    moves::add_authority(c, Delivery::FolderSwap)?;
    c.disable()?;
    moves::enable(c)
}

fn older_etcd_is_lost(c: &Cluster) -> Result<()> {
    ensure!(is_mixed(c, "etcd")?, Skipped("it needs the stack mixed-etcd"));
    c.may_fail(&[A]);
    c.fail_over(A)?;
    let kept = c.set_aside(A)?;
    c.boot(A)?;
    // Alone, the newer etcd has raised the cluster's version.
    BOTH.into_iter().try_for_each(|node| c.await_advice(node, "cannot join a cluster of version").map(drop))?;
    ensure!(c.set_aside(A)? == kept, "the data was set aside for a join that cannot succeed");
    c.machine(A).write("/etcd-image.tar", std::fs::read(c.machine(B).path("/etcd-image.tar"))?, 0o644)?;
    c.build_image(A, IMAGE, "true")
}

fn older_pacemaker_is_lost(c: &Cluster) -> Result<()> {
    ensure!(is_mixed(c, "pacemakerd")?, Skipped("it needs the stack mixed-pacemaker"));
    moves::standby(c, A)?;
    c.fail_over(A)?;
    // Pacemaker admits no node that is older than its controller in charge, so the upgrade must go on.
    c.machine(A).use_image(Stack::chosen()?.images[B as usize]);
    c.replace(A, &c.name(A), &c.ip(A).to_string())?;
    c.boot(A)?;
    c.start_cluster_services(A)
}

fn pacemaker_too_old(c: &Cluster) -> Result<()> {
    let (newer, is_old) = (host::builds().join(PACEMAKER_2_1), c.run(A, "pacemakerd --version")?.contains(" 2.1.5"));
    ensure!(is_old && newer.exists(), Skipped("it needs the stack debian-12, and the build pacemaker-2.1"));
    c.may_fail(&BOTH);
    c.create_resource()?;
    for node in BOTH {
        c.until("a start to say why it fails", || {
            Ok(c.failures(node)?.iter().any(|it| it.code == 5 && it.reason.contains("Pacemaker 2.1.5 is too old")))
        })?;
        link(c, node)?;
        expect(c, node, "doctor", 2, "Pacemaker 2.1.5 is too old")?;
        c.launched(node, c.began(), 0)?;
    }
    c.await_write(None, now())?;
    c.on_both(|node| c.step(node, "systemctl stop pacemaker").map(drop))?;
    c.on_both(|node| c.lay_over(node, &newer).and_then(|()| c.step(node, "systemctl start pacemaker").map(drop)))?;
    c.until("both starts to be pending", || Ok(c.status(A)?.starting() == 2))?;
    BOTH.into_iter().try_for_each(|node| c.remove_static_pod(node))
}
