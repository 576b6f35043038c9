//! `setup --from`, after both machines are lost.

use super::super::commands::{expect, refuses, succeeds};
use super::super::prelude::*;
use super::super::setup::{self, add_blank_machine_as, allow_ssh};
use super::{json, turn};
use crate::s3::{REMOTE, S3};

const KEY: &str = "/root/recovery.key";
const RCLONE: &str = "/root/.config/rclone/rclone.conf";

pub fn scenarios() -> Vec<Scenario> {
    let site = scenario!(site_rebuilt_by_setup, "Two new machines become the lost site, and the old clients go on");
    vec![setup::on_new_pair(site)]
}

/// Starts an S3 server, and makes it both nodes' remote.
pub fn use_s3(c: &Cluster, more_settings: &str) -> Result<S3> {
    let mut s3 = S3::find()?;
    c.on_both(|node| c.machine(node).write(RCLONE, s3.rclone_conf(), 0o600))?;
    s3.start(c)?;
    c.on_both(|node| {
        c.machine(node).write("/etc/podman-etcd/backup.yaml", format!("to: {REMOTE}\n{more_settings}"), 0o600)
    })?;
    Ok(s3)
}

fn site_rebuilt_by_setup(c: &Cluster) -> Result<()> {
    S3::find()?;
    setup::set_up(c)?;
    c.may_fail(&BOTH);
    let s3 = use_s3(c, "keep_last: 7\n")?;
    expect(c, A, "doctor", 1, "could not be rebuilt")?;
    let recipient = c.run(A, &format!("podman-etcd backup keygen {KEY}"))?;
    ensure!(
        c.run(A, &format!("podman-etcd backup keygen {KEY}; test $(stat -c %a {KEY}) = 600"))? == recipient,
        "the key is new"
    );
    let key = std::fs::read(c.machine(A).path(KEY))?;
    c.on_both(|node| c.run(node, &format!("echo recipient: {recipient} >>/etc/podman-etcd/backup.yaml")).map(drop))?;
    succeeds(c, A, "backup --scheduled", "Sent the site's files")?;
    c.on_both(|node| c.run(node, "echo 'max-txn-ops: 200' >>/etc/podman-etcd/etcd.yaml").map(drop))?;
    c.step(A, "ctl put precious yes")?;
    let saved = now();
    turn(c, A)?;
    let unsent = json(c, A, "status")?["backup"]["archive"]["unsent_seconds"].as_i64();
    ensure!(unsent.is_some_and(|it| it as f64 <= now() - saved + 1.0), "{unsent:?} s are said to be at risk");
    let fingerprint =
        c.run(A, "openssl x509 -in /etc/podman-etcd/tls/ca.crt -noout -fingerprint -sha256 | cut -d= -f2")?;
    c.run(A, &format!("rclone copy {REMOTE} /root/copy; ! grep -r 'PRIVATE KEY' /root/copy; test $(ls /root/copy/site | wc -l) -ge 2"))?;

    let open = format!("openssl cms -decrypt -inform DER -inkey {KEY} -in $(ls /root/copy/site/* | tail -1)");
    c.run(A, &format!("{open} | jq -er .authority | cmp - <(cat /etc/podman-etcd/authority/ca.pem; echo)"))?;

    // Pacemaker's cluster is carried over to the new machines, one after the other, with nothing of etcd in it.
    let high = c.revision(A)?;
    succeeds(c, A, "setup --undo --delete-data --delete-backups --yes", "")?;
    for (node, name, ip) in [(B, "new-b", "192.0.2.22"), (A, "new-a", "192.0.2.23")] {
        let since = now();
        c.cut_power(&[node])?;
        c.await_fencing(node, since)?;
        add_blank_machine_as(c, node, name, ip)?;
        c.eventually("the new node to have the CIB", || c.run(node, "crm_resource --locate -r fence-A"))?;
        c.await_idle()?;
    }
    allow_ssh(c)?;
    c.machine(B).write(RCLONE, s3.rclone_conf(), 0o600)?;
    c.machine(B).write(KEY, key, 0o600)?;
    c.run(B, "podman-etcd backup keygen /root/other.key")?;
    refuses(c, B, &format!("setup --from {REMOTE} --recovery-key /root/other.key --yes"), "another key")?;
    let (rebuild, there) =
        (format!("setup --from {REMOTE} --recovery-key {KEY}"), format!("rclone lsl {REMOTE} | sort"));
    let (plan, before) = (expect(c, B, &format!("{rebuild} --dry-run"), 0, &fingerprint)?.text, c.run(B, &there)?);
    ensure!(["image=", "oom=0", "max-txn-ops"].iter().all(|it| plan.contains(it)), "{plan}");
    c.run(B, "test ! -e /etc/podman-etcd")?;

    let began = now();
    setup::kill_until_done(c, B, &rebuild, &[4.0, 6.0, 3.0, 3.0], "The site is rebuilt")?;
    // The lab's clients still have the certificate that the lost site gave them.
    c.await_write(None, now())?;
    let lowest = c.ledger().lowest_revision_since(began);
    ensure!(lowest > Some(high), "a client was served at {lowest:?}, before the data was there");
    c.ledger().write_off_between(saved, began);
    c.on_both(|node| {
        let settings = "grep -x 'keep_last: 7' backup.yaml; ! grep ^to: backup.yaml; grep 'max-txn-ops: 200' /var/lib/etcd/config.yaml";
        c.run(node, &format!("cd /etc/podman-etcd; {settings}; ctl get precious | grep yes")).map(drop)
    })?;
    succeeds(c, A, "certs client another --out /root/another --yes", "Try it")?;
    turn(c, B)?;
    ensure!(c.run(B, &there)? == before, "the rebuilt site has changed the lost one's remote");
    Ok(())
}
