//! Each scenario makes one failure, and follows the numbered steps of its section. A is node1, and B is node2.

use super::type_in;
use crate::scenarios::commands::{self, estrange, succeeds};
use crate::scenarios::prelude::*;
use crate::scenarios::setup::{on_new_pair, set_up};
use crate::scenarios::{older_copies, pki, upkeep};

const PAGE: &str = include_str!("../../../../../docs/failures.md");

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(manual_node_away, "The steps for a node in standby, in maintenance, and shut down in maintenance"),
        scenario!(manual_fencing, "The steps for a fencing that fails, a device that fails, and a lost node"),
        scenario!(manual_fencing_off, "The steps for a node that is lost while fencing is off"),
        scenario!(manual_power_failure, "The steps for a power failure, with and without the peer"),
        scenario!(manual_bad_data, "The steps for corruption, diverged data and an older copy"),
        on_new_pair(scenario!(manual_no_data, "The steps for expired certificates, and for two lost disks")),
    ]
}

/// The numbered steps of a section, each on one line.
fn steps(heading: &str) -> Result<Vec<String>> {
    let section = PAGE.split("\n## ").find(|it| it.lines().next() == Some(heading)).context("no such section")?;
    let list = section.split("\n\n").find(|it| it.starts_with("1. ")).context("the section has no steps")?;
    Ok(list.replace("\n   ", " ").lines().filter_map(|line| Some(line.split_once(". ")?.1.to_owned())).collect())
}

fn quoted_after<'a>(step: &'a str, words: &str) -> Option<&'a str> {
    step.split_once(words)?.1.strip_prefix(" `")?.split('`').next()
}

/// Waits for what the section says that one sees, and takes its steps. `repair` does what is not a command.
fn follow_with(c: &Cluster, heading: &str, repair: impl Fn(&str) -> Result<()>) -> Result<()> {
    c.note(format!("following `{heading}`"));
    c.on_both(|node| if c.machine(node).is_on() { commands::link(c, node) } else { Ok(()) })?;
    for step in steps(heading)? {
        match quoted_after(&step, ", run") {
            Some(command) if command.starts_with("podman-etcd status") => look(c, &step)?,
            Some(command) => {
                let script = command.replace("DEVICE", "fence-B");
                // These two only show, and their exit code is that of what they found.
                let may_fail = ["date", "podman-etcd certs"].contains(&command);
                let script = if may_fail { format!("{script} || [ $? = 1 ]") } else { script };
                nodes(&step).iter().try_for_each(|node| type_in(c, *node, &script).map(drop))?;
            }
            None if step.starts_with("Switch node2 on") && !c.machine(B).is_on() => {
                c.boot(B)?;
                c.await_boot(B)?;
            }
            None if step.starts_with("Switch node2 off") => ensure!(!c.machine(B).is_on(), "node2 still runs"),
            None => repair(&step)?,
        }
    }
    Ok(())
}

fn follow(c: &Cluster, heading: &str) -> Result<()> {
    follow_with(c, heading, |_| Ok(()))
}

fn nodes(step: &str) -> &'static [Node] {
    match step.split(',').next() {
        Some("On node2") => &[B],
        Some("On both nodes" | "On each node") => &BOTH,
        _ => &[A],
    }
}

/// A step that watches waits for its words, and one that checks must find them at once.
fn look(c: &Cluster, step: &str) -> Result<()> {
    let (wanted, unwanted) = (quoted_after(step, " it says"), quoted_after(step, "no longer says"));
    let check = || {
        let shown = status(c, nodes(step)[0])?;
        let is_right = wanted.is_none_or(|it| shown.contains(it)) && !unwanted.is_some_and(|it| shown.contains(it));
        ensure!(is_right, "`{step}`, and it says: {shown}");
        Ok(())
    };
    if step.contains("--watch") { c.eventually(step, check) } else { check() }
}

fn status(c: &Cluster, node: Node) -> Result<String> {
    Ok(c.run(node, "$AGENT status || true")?.replace(&c.name(A), "node1").replace(&c.name(B), "node2"))
}

/// Waits until `status` has words that the page quotes, and its JSON this cause.
fn sees(c: &Cluster, words: &str, cause: &str) -> Result<()> {
    ensure!(PAGE.contains(words), "the page does not quote `{words}`");
    c.eventually(words, || {
        let (shown, health) = (status(c, A)?, c.health(A)?);
        ensure!(shown.contains(words) && health.cause == cause && health.needs_operator, "{health:?}: {shown}");
        c.note(shown);
        Ok(())
    })
}

fn manual_node_away(c: &Cluster) -> Result<()> {
    c.standby(B)?;
    sees(c, "node2 is in standby", "standby")?;
    follow(c, "A node is left in standby")?;
    c.step(A, "pcs node maintenance $PEER")?;
    sees(c, "node2 is in maintenance", "maintenance")?;
    follow(c, "A node is left in maintenance")?;

    c.may_fail(&BOTH);
    c.step(A, "pcs node maintenance $PEER")?;
    c.await_idle()?;
    c.shut_down(&[B])?;
    sees(c, "and is in maintenance", "node-offline")?;
    follow(c, "A node was shut down in maintenance")?;
    follow(c, "A node is lost")
}

fn manual_fencing(c: &Cluster) -> Result<()> {
    c.set_fence_device(B, FenceDevice::Fails);
    c.cut_power(&[B])?;
    sees(c, "as fencing has failed", "fencing-failed")?;
    follow(c, "Fencing does not finish")?;
    c.set_fence_device(B, FenceDevice::Works);
    sees(c, "node1 serves alone: node2 is not in Pacemaker's cluster", "node-offline")?;
    follow(c, "A node is lost")?;

    c.step(A, "pcs stonith update fence-B op monitor interval=2s; crm_resource --wait")?;
    c.on_both(|node| c.step(node, "touch /run/fence-password-expired").map(drop))?;
    sees(c, "the fence device for node2, fails", "misconfigured")?;
    let repair = |_: &str| c.on_both(|node| c.step(node, "rm /run/fence-password-expired").map(drop));
    follow_with(c, "A fence device fails its monitor", repair)?;
    c.step(A, "pcs stonith update fence-B op monitor interval=60s; pcs stonith cleanup").map(drop)
}

fn manual_fencing_off(c: &Cluster) -> Result<()> {
    c.may_fail(&BOTH);
    c.set(Property("stonith-enabled"), "false")?;
    c.await_idle()?;
    c.cut_power(&[B])?;
    sees(c, "node2 is gone, but fencing is off", "fencing-off")?;
    follow(c, "A node is lost while fencing is off")?;
    c.unset(Property("stonith-enabled"))?;
    follow(c, "After an order")
}

fn manual_power_failure(c: &Cluster) -> Result<()> {
    c.may_fail(&BOTH);
    for sections in [&["Both nodes were down"][..], &["Only one node can come back", "After an order"]] {
        c.heal()?;
        c.cut_power(&BOTH)?;
        c.boot(A)?;
        c.await_boot(A)?;
        sees(c, "Pacemaker has no quorum without node2", "no-quorum")?;
        sections.iter().try_for_each(|heading| follow(c, heading))?;
    }
    Ok(())
}

fn manual_bad_data(c: &Cluster) -> Result<()> {
    c.may_fail(&BOTH);
    upkeep::flag(c, None)?;
    sees(c, "etcd has raised its CORRUPT alarm", "corrupt")?;
    follow(c, "etcd reports corruption")?;

    estrange(c)?;
    c.enable()?;
    sees(c, "the data on the two nodes has diverged", "diverged")?;
    succeeds(c, A, "status || true", "two different clusters")?;
    follow(c, "The two nodes' data differs")?;

    c.heal()?;
    older_copies::take_image_alone(c)?;
    older_copies::restore_image(c)?;
    c.enable()?;
    sees(c, "has an older copy", "older-copy")?;
    ensure!(status(c, A)?.contains("node1 has the newer data"), "{}", status(c, A)?);
    follow(c, "A disk was restored from an image")
}

fn manual_no_data(c: &Cluster) -> Result<()> {
    let since = now();
    set_up(c)?;
    c.be_patient(150.0);
    c.may_fail(&BOTH);
    c.on_both(|node| pki::expire(c, node, "tls/node.pem"))?;
    c.await_advice(A, "expired")?;
    follow(c, "Certificates have expired")?;

    // The backup that `setup` took holds no keys, and `--latest` does not choose such a one.
    type_in(c, A, "podman-etcd backup")?;
    c.disable()?;
    c.on_both(|node| c.step(node, "rm -r /var/lib/etcd/*").map(drop))?;
    c.ledger().write_off_since(since);
    c.enable()?;
    sees(c, "no node has data", "no-data")?;
    follow(c, "Neither node has data")
}
