//! `setup` on both nodes, on a pair that is set up, and undone.

use super::{LAB_OPTIONS, allow_ssh, bare, issue_client, set_up};
use crate::cluster::IMAGE;
use crate::scenarios::commands::{expect, refuses, succeeds};
use crate::scenarios::operations::{Outcome, json};
use crate::scenarios::prelude::*;
use crate::scenarios::{restores, upgrades};

pub fn setup_to_upgrade(c: &Cluster) -> Result<()> {
    set_up(c)?;
    c.be_patient(120.0);
    ensure!(json(c, B, &format!("setup --image {IMAGE} {LAB_OPTIONS} --yes"))?.outcome == "unchanged", "it did more");
    restores::round_trip(c, A)?;
    c.await_can_stop(A)?;
    let image = upgrades::next_image(c)?;
    succeeds(c, B, &format!("upgrade {image} --yes"), "Both members run")?;
    upgrades::both_run(c, image)
}

pub fn setup_on_both(c: &Cluster) -> Result<()> {
    bare(c)?;
    let setup = format!("setup --image {IMAGE} {LAB_OPTIONS} --yes");
    succeeds(c, A, &format!("{setup} --no-ssh"), "setup --join")?;
    refuses(c, B, &format!("{setup} --no-ssh"), "with a CA of its own")?;
    allow_ssh(c)?;
    c.on_both(|node| json(c, node, &setup).map(drop))?;
    ensure!(json(c, A, &setup)?.outcome == "unchanged", "one of two runs at once has not set the pair up");
    let [a, b] = BOTH.map(|node| c.run(node, "cd /etc/podman-etcd; cksum authority/ca.pem tls/ca.crt"));
    ensure!(a? == b?, "the nodes have two CAs");
    issue_client(c)
}

pub fn setup_is_declarative(c: &Cluster) -> Result<()> {
    set_up(c)?;
    c.be_patient(180.0);
    let (since, change) = (now(), "setup --set election_timeout=2000");
    for (arguments, words) in [
        ("--set election_timeout=1", "election_timeout"),
        ("--set data_dir=/srv", "cannot change"),
        ("--client-compacts", "has etcd compact"),
        ("--set run_opts=--entrypoint=/no/such/program", "/no/such/program"),
    ] {
        refuses(c, A, &format!("setup {arguments} --yes"), words)?;
    }
    succeeds(c, A, &format!("{change} --dry-run"), "election_timeout: its default -> 2000")?;
    BOTH.into_iter().try_for_each(|node| c.launched(node, since, 0))?;

    c.step(B, "systemctl disable --now podman-etcd-defrag.timer")?;
    ensure!(json(c, A, &format!("{change} --yes"))?.changed, "it says that nothing has changed");
    for node in BOTH {
        c.run(
            node,
            "grep -x 'election-timeout: 2000' /var/lib/etcd/config.yaml; systemctl is-active podman-etcd-defrag.timer",
        )?;
        c.never_seeded(node, since)?;
        ensure!(c.logged(node, since, "[leave]")?, "{} stopped beside its peer", c.name(node));
    }
    ensure!(
        matches!(json(c, B, &format!("{change} --yes"))?, Outcome { code: 0, changed: false, .. }),
        "it did it again"
    );
    succeeds(c, B, "setup --set election_timeout= --no-ssh --yes", "as asked")?;
    c.run(A, "if grep -x 'election-timeout: 2000' /var/lib/etcd/config.yaml; then false; fi")?;

    // The throwaway etcd of a trial does not get this option, and the member cannot start with it.
    c.may_fail(&[B]);
    let since = now();
    expect(c, A, "setup --set run_opts=--no-such-flag --yes", 1, "no-such-flag")?;
    c.launched(A, since, 0)?;
    c.run(A, "if cibadmin --query --scope configuration | grep no-such-flag; then false; fi").map(drop)
}

/// All that `setup` may change on a node and in the CIB.
fn traces(c: &Cluster) -> Result<Vec<String>> {
    let script = r#"ls -R /etc/podman-etcd /etc/systemd/system/{multi-user,timers}.target.wants 2>&1 || true
        podman ps --all --format '{{.Names}}'
        cibadmin --query --scope configuration | grep -E '<(nvpair|primitive|clone)' | grep -v last-lrm-refresh | sort"#;
    BOTH.into_iter().map(|node| c.run(node, script)).collect()
}

pub fn setup_undone(c: &Cluster) -> Result<()> {
    bare(c)?;
    allow_ssh(c)?;
    c.may_fail(&BOTH);
    let (before, setup) = (traces(c)?, format!("setup --image {IMAGE} {LAB_OPTIONS} --yes"));
    succeeds(c, A, &setup, "REDUNDANT")?;
    c.step(A, "ctl put precious yes")?;
    succeeds(c, A, "setup --undo --dry-run", "authority/ca.pem")?;
    expect(c, A, "setup --undo --no-ssh --yes", 1, &format!("Next, on {}: podman-etcd setup --undo", c.name(B)))?;
    refuses(c, B, &setup, "cut short")?;
    succeeds(c, B, "setup --undo --no-ssh --yes", "undone")?;
    let after = traces(c)?;
    ensure!(after == before, "it was {before:?}, and is {after:?}");
    ensure!(json(c, A, "setup --undo --yes")?.outcome == "unchanged", "a second undo has found more");
    c.run(A, "ls /var/lib/podman-etcd/backups/*.db; grep precious /var/lib/etcd/member/snap/db")?;

    refuses(c, A, &setup, "has etcd data already")?;
    succeeds(c, B, "setup --undo --delete-data --delete-backups --yes", "undone")?;
    c.on_both(|node| c.run(node, r#"test -z "$(ls -A /var/lib/etcd)"; test ! -e /var/lib/podman-etcd"#).map(drop))?;
    succeeds(c, B, &setup, "REDUNDANT")?;
    issue_client(c)
}
