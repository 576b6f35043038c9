//! An image that is absent, broken, too old or built anew.

use super::commands::{link, refuses, succeeds};
use super::prelude::*;
use crate::cluster::IMAGE;

const OTHER: &str = "localhost/etcd:other";

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(broken_image, "`restart` refuses before it stops anything, whichever node's image does not run"),
        scenario!(same_tag_new_build, "`status` tells of another build, and `restart` runs a new one under its tag")
            .spoils_cluster(),
        scenario!(same_tag_broken_build, "The peer's `status` tells of it, and a start keeps the container that works")
            .spoils_cluster(),
        scenario!(absent_image, "A node without its image keeps its data, and both nodes say why"),
        scenario!(image_too_old, "A node whose etcd cannot join keeps its data"),
    ]
}

fn broken_image(c: &Cluster) -> Result<()> {
    c.on_both(|node| link(c, node))?;
    c.build_image(B, OTHER, "ln -sf /bin/busybox usr/bin/etcd")?;
    c.write_manifest(B, OTHER, &[])?;
    refuses(c, B, "restart --yes", "does not run from the image")?;
    refuses(c, B, "rejoin --yes", "does not run from the image")?;
    refuses(c, A, "restart --yes", "does not run from the image")?;
    c.write_manifest(B, IMAGE, &[])?;
    BOTH.into_iter().try_for_each(|node| c.launched(node, c.began(), 0))
}

fn same_tag_new_build(c: &Cluster) -> Result<()> {
    let differ = |node| anyhow::Ok(c.health(node)?.warnings.iter().any(|it| it.contains("different builds")));
    c.on_both(|node| link(c, node))?;
    ensure!(!differ(A)?, "one build counts as two");
    c.on_both(|node| c.build_image(node, IMAGE, "echo $NODE >build"))?;
    succeeds(c, A, "restart --yes", "same members")?;
    for node in BOTH {
        c.run(node, "test $(podman exec etcd cat /build) = $NODE")?;
        c.until("`status` to tell", || differ(node))?;
    }
    Ok(())
}

fn same_tag_broken_build(c: &Cluster) -> Result<()> {
    let tag = |from: &str, to: &str| c.step(B, &format!("podman tag {from} {to}"));
    tag(IMAGE, OTHER)?;
    c.build_image(B, IMAGE, "ln -sf /bin/busybox usr/bin/etcd")?;
    // The image is looked at about every two minutes.
    pause(60.0);
    c.await_advice(A, "does not run from the image")?;
    let since = now();
    c.disable()?;
    c.enable()?;
    c.await_log(B, since, "keeping the container")?;
    c.heal()?;
    tag(OTHER, IMAGE).map(drop)
}

/// Lets B return with `OTHER` in its manifest, and checks that its data stays and both nodes give the cause.
fn cannot_return(c: &Cluster, cause: &str) -> Result<()> {
    c.may_fail(&[B]);
    c.standby(B)?;
    let (data, since) = (c.data_digest(B)?, now());
    c.write_manifest(B, OTHER, &[])?;
    c.unstandby(B)?;
    for node in BOTH {
        c.await_advice(node, cause)?;
        c.eventually("explain to give the cause", || c.run(node, &format!("$AGENT explain | grep '{cause}'")))?;
    }
    pause(8.0);
    let warnings =
        c.agent_log(B, since)?.iter().filter(|line| line.contains("WARNING") && line.contains(cause)).count();
    ensure!(warnings == 1, "the failing step was logged {warnings} times");
    ensure!(c.data_digest(B)? == data, "the data was touched");
    Ok(())
}

fn absent_image(c: &Cluster) -> Result<()> {
    // Its registry is the node itself, where none runs.
    c.step(B, &format!("podman rmi --force {OTHER}"))?;
    cannot_return(c, "is not on this node")?;
    let next = c.await_advice(A, "connection refused")?;
    ensure!(next.command.starts_with("podman pull") && next.command.ends_with(OTHER), "{next:?}");
    c.step(B, &format!("podman tag {IMAGE} {OTHER}"))?;
    c.heal()?;
    c.write_manifest(B, IMAGE, &[])
}

fn image_too_old(c: &Cluster) -> Result<()> {
    c.build_image(B, OTHER, r"printf '#!/bin/sh\necho etcd Version: 3.4.37\n' >usr/bin/etcd")?;
    cannot_return(c, "cannot join a cluster of version")?;
    c.write_manifest(B, IMAGE, &[])
}
