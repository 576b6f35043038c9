//! B's data directory is restored from a disk image, which was taken in each role in turn.

use super::prelude::*;
use crate::shell::sh;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(older_copy, "An older voter does not go on, and its complete peer then does by itself").core(),
        scenario!(older_copy_of_former_member, "The same, with an image from before a rejoin"),
        scenario!(older_copy_of_only_voter, "An older only voter is refused, also once its peer has gone"),
        scenario!(older_copy_with_order, "An order in the image is spent"),
        scenario!(older_copy_beside_unproven, "The same beside a new voter that lost power before its proof"),
        scenario!(older_copy_beside_departed, "An older voter does not go on beside a peer that left later"),
        scenario!(older_copy_went_on, "Newer data is not set aside for an older copy that went on unheard"),
        scenario!(rejoin_raises_revision, "Giving newer data up for such a copy raises its revision, though it serves"),
    ]
}

/// Takes the image, and lets the pair write on.
pub fn take_image(c: &Cluster) -> Result<()> {
    c.signal_etcd(B, "STOP")?;
    c.step(B, "rm -rf /root/image; cp -a --sparse=always /var/lib/etcd /root/image")?;
    c.signal_etcd(B, "CONT")?;
    c.await_write(None, now())?;
    pause(0.5);
    Ok(())
}

/// B may be on or off.
pub fn put_image_back(c: &Cluster) -> Result<()> {
    c.note(format!("{} gets its image back", c.name(B)));
    let (image, data) = (c.machine(B).path("/root/image"), c.machine(B).path("/var/lib/etcd"));
    sh(r#"find "$2" -mindepth 1 -delete; cp -a "$1/." "$2"; rm -r "$1""#, &[&image, &data]).map(drop)
}

/// Leaves the resource disabled.
pub fn restore_image(c: &Cluster) -> Result<()> {
    c.may_fail(&BOTH);
    c.disable()?;
    put_image_back(c)
}

fn take_image_once_alone(c: &Cluster) -> Result<()> {
    c.await_alone(B)?;
    c.await_idle()?;
    take_image(c)
}

pub fn take_image_alone(c: &Cluster) -> Result<()> {
    c.standby(A)?;
    take_image_once_alone(c)?;
    c.unstandby(A)?;
    c.heal()
}

fn complete_side_wins(c: &Cluster) -> Result<()> {
    restore_image(c)?;
    let since = now();
    c.standby(A)?;
    c.enable()?;
    c.await_log(B, since, "[older-copy]")?;
    c.stays_down(4.0)?;
    c.follow(B, &c.await_advice(B, "standby")?)?;
    c.heal()?;
    c.never_seeded(B, since)
}

/// `status` shows both sides on both nodes, and leads to the newer.
fn refused_until_ordered(c: &Cluster) -> Result<()> {
    c.await_advice(A, "older copy")?;
    let next = c.await_advice(B, "older copy")?;
    c.stays_down(2.0)?;
    c.follow(B, &next)
}

fn older_copy(c: &Cluster) -> Result<()> {
    take_image(c)?;
    complete_side_wins(c)
}

fn older_copy_of_former_member(c: &Cluster) -> Result<()> {
    take_image(c)?;
    moves::standby(c, A)?;
    complete_side_wins(c)
}

fn older_copy_of_only_voter(c: &Cluster) -> Result<()> {
    take_image_alone(c)?;
    restore_image(c)?;
    let since = now();
    c.enable()?;
    c.await_log(B, since, "[older-copy]")?;
    c.shut_down(&[A])?;
    c.await_advice(B, "not heard now")?;
    c.stays_down(3.0)?;
    c.boot(A)?;
    c.await_boot(A)?;
    c.await_advice(B, "at index")?;
    refused_until_ordered(c)
}

/// Leaves A in standby, and B as the only voter.
fn take_image_with_order(c: &Cluster) -> Result<()> {
    c.disable()?;
    c.standby(A)?;
    c.order_new_cluster(B)?;
    c.enable()?;
    take_image_once_alone(c)?;
    c.run(B, r#"grep '"outranks":true' /root/image/podman-etcd/record.json"#).map(drop)
}

fn older_copy_with_order(c: &Cluster) -> Result<()> {
    take_image_with_order(c)?;
    c.unstandby(A)?;
    c.heal()?;
    restore_image(c)?;
    c.enable()?;
    refused_until_ordered(c)
}

fn older_copy_beside_unproven(c: &Cluster) -> Result<()> {
    c.may_fail(&BOTH);
    take_image_with_order(c)?;
    // An image that lists the learner would know it by its ID, with no need of the order's number.
    let entry = c.eventually("an entry for the learner", || c.listed(A)?.context("there is none"))?;
    c.etcd(B)?.call(3.0, async |client| client.member_remove(entry.id()).await)?;
    c.stall_as_learner(A)?;
    // B promotes the learner, and no action on A can then prove its log.
    c.step(A, "pkill -STOP -x 'pacemaker-execd|podman-etcd'")?;
    c.unblock_ports(A)?;
    c.eventually("two voters", || c.two_voters())?;
    c.await_write(Some(A), now())?;
    c.run(A, r#"! grep '"complete":true' /var/lib/etcd/podman-etcd/record.json"#)?;
    c.cut_power(&BOTH)?;
    put_image_back(c)?;
    BOTH.into_iter().try_for_each(|node| c.boot(node))?;
    refused_until_ordered(c)
}

fn older_copy_beside_departed(c: &Cluster) -> Result<()> {
    take_image(c)?;
    // What B takes alone is lost with its disk. What A has must stay.
    let since = now();
    pause(1.0);
    c.standby(A)?;
    c.await_alone(B)?;
    restore_image(c)?;
    c.ledger().write_off_since(since);
    c.unstandby(A)?;
    c.enable()?;
    refused_until_ordered(c)
}

/// Leaves B serving an older copy, beside A's newer data. Returns when that began, and the revision before.
fn let_older_copy_go_on(c: &Cluster) -> Result<(f64, i64)> {
    take_image_alone(c)?;
    c.ledger().burst(A, 3.0);
    pause(3.0);
    let high = c.revision(A)?;
    restore_image(c)?;
    c.ledger().history_forks();
    let (since, kept) = (now(), c.set_aside(A)?);
    c.step(A, "systemctl stop pacemaker")?;
    c.enable()?;
    c.await_alone(B)?;
    c.step(A, "systemctl start pacemaker")?;
    c.await_log(A, since, "[diverged]")?;
    c.ledger().burst(B, 5.0);
    pause(5.0);
    c.await_advice(B, "diverged")?;
    ensure!(c.set_aside(A)? == kept, "the newer data was set aside");
    Ok((since, high))
}

fn rejoin_raises_revision(c: &Cluster) -> Result<()> {
    let (_, high) = let_older_copy_go_on(c)?;
    c.etcd(B)?.put("kept")?;
    c.follow(B, &c.await_advice(B, "diverged")?)?;
    c.ledger().write_off_since(0.0);
    ensure!(c.etcd(A)?.has("kept")?, "a write of the node that served is gone");
    super::revisions::was_raised(c, A, now(), high)
}

fn older_copy_went_on(c: &Cluster) -> Result<()> {
    let (since, _) = let_older_copy_go_on(c)?;
    c.standby(B)?;
    c.ledger().write_off_since(since);
    c.step(A, "$AGENT seed --yes")?;
    c.unstandby(B)
}
