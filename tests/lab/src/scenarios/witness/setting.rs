//! `witness set` and `witness remove`, and the commands that must keep a witness.

use super::{BUCKET, KEY_FILE, armed, comes_back, dies_with_device, lone_boot, settled, start_store, witnessed_pair};
use crate::cluster::IMAGE;
use crate::machine::share;
use crate::scenarios::commands::{expect, link, refuses, succeeds};
use crate::scenarios::prelude::*;
use crate::scenarios::setup::{LAB_OPTIONS, add_blank_machine, allow_ssh, bare, issue_client, set_up};
use crate::scenarios::{restores, tuning};
use crate::shell::sh;

const FOLDER: &str = "file:///mnt/nas/site-12";
const UNIT_IS_ON: &str = "systemctl is-enabled podman-etcd-boot-alone";

pub fn plain() -> [Scenario; 3] {
    [
        scenario!(witness_in_folder, "Without ssh, on a share: a lone boot, a rollback, a new chain and a removal"),
        scenario!(witness_by_setup, "setup sets a witness, refuses a bad key, and shows the key nowhere"),
        scenario!(witness_is_kept, "drill, tune, restore and replace keep the witness, and its removal undoes it"),
    ]
}

pub fn on_openshift() -> [Scenario; 1] {
    [scenario!(witness_beside_release, "A witness is refused beside the last release").needs(Needs::ReleasedAgent)]
}

fn set_on_each(c: &Cluster) -> Result<()> {
    let set = format!("witness set {FOLDER} --no-ssh --yes");
    expect(c, A, &set, 1, "has yet to do its own")?;
    succeeds(c, B, &set, "is armed")?;
    armed(c)?;
    succeeds(c, A, &set, "already")
}

fn witness_in_folder(c: &Cluster) -> Result<()> {
    set_up(c)?;
    refuses(c, A, "witness set file:///root/mine --yes", "cannot be the witness")?;
    refuses(c, A, "witness set file:///mnt/other/site --yes", "cannot be the witness")?;
    succeeds(c, A, "witness", "none")?;
    set_on_each(c)?;
    sh(r#"cp -a "$1/site-12" "$1/copy""#, &[&share()])?;
    lone_boot(c, A)?;
    comes_back(c, B)?;

    sh(r#"rm -r "$1/site-12"; mv "$1/copy" "$1/site-12""#, &[&share()])?;
    settled(c, "suspended")?;
    succeeds(c, B, "witness", "rolled back")?;
    set_on_each(c)?;
    dies_with_device(c, A)?;
    comes_back(c, A)?;

    succeeds(c, B, "witness remove --no-ssh --yes", "is removed")?;
    settled(c, "none")?;
    c.on_both(|node| c.run(node, &format!("! {UNIT_IS_ON}")).map(drop))?;
    c.rack.outlet(A).dies_with_node = false;
    moves::power_cut(c, A)
}

fn witness_by_setup(c: &Cluster) -> Result<()> {
    start_store(c)?;
    bare(c)?;
    allow_ssh(c)?;
    let setup = format!("setup --image {IMAGE} {LAB_OPTIONS} --witness {BUCKET} --credentials {KEY_FILE} --yes");
    succeeds(c, A, &setup, "REDUNDANT")?;
    issue_client(c)?;
    armed(c)?;
    succeeds(c, A, &setup, "already")?;
    c.run(A, &format!("sed s/narrow-secret/wrong/ {KEY_FILE} >/root/wrong.env"))?;
    refuses(c, A, &format!("witness set {BUCKET} --credentials /root/wrong.env --yes"), "403")?;
    refuses(c, A, "setup --undo --yes", "has a witness")?;
    succeeds(c, B, "status --format prometheus", "podman_etcd_witness_state{resource=\"etcd\"} 2")?;
    let everything = r#"test "$(stat -c %a /etc/podman-etcd/witness-etcd.json)" = 600
        cd "$(mktemp -d)"; podman-etcd report >/dev/null; tar -xzOf ./*.tar.gz; cibadmin --query; journalctl"#;
    c.on_both(|node| {
        ensure!(!c.run(node, everything)?.contains("narrow-secret"), "the key has leaked");
        let findings = c.run(node, r#"podman-etcd doctor --format json | jq -c '[.findings[] | select(.check == "witness") | .level]' || true"#)?;
        (findings == r#"["ok"]"#).then_some(()).with_context(|| format!("doctor finds {findings}"))
    })
}

fn witness_is_kept(c: &Cluster) -> Result<()> {
    witnessed_pair(c)?;
    tuning::drill_and_tune(c, "--profile fast --boot-alone")?;
    armed(c)?;
    succeeds(c, A, "tune --undo --yes", "Done")?;
    c.on_both(|node| c.run(node, UNIT_IS_ON).map(drop))?;
    restores::round_trip(c, B)?;
    armed(c)?;

    refuses(c, A, "uninstall", "witness remove")?;
    let bare = r#"<fencing-level id=\"bare\" index=\"5\" target=\"$PEER\" devices=\"etcd-gate\"/>"#;
    c.run(A, &format!("cibadmin --create --scope fencing-topology --xml-text \"{bare}\""))?;
    expect(c, A, "status", 1, "pcs stonith level delete 5")?;
    c.run(A, "pcs stonith level delete 5 target $PEER")?;
    armed(c)?;

    c.may_fail(&[B]);
    c.fail_over(B)?;
    let replace = format!("replace {} --yes", c.name(B));
    expect(c, A, &replace, 1, "is not in Pacemaker's cluster yet")?;
    add_blank_machine(c, &c.name(B), &c.ip(B).to_string())?;
    allow_ssh(c)?;
    succeeds(c, A, &replace, "has taken its place")?;
    armed(c)?;
    dies_with_device(c, A)?;
    comes_back(c, A)?;

    c.eventually("ssh", || c.run(A, "ssh $PEER true"))?;
    succeeds(c, A, "tune --boot-alone --yes", "Done")?;
    succeeds(c, A, "witness remove --yes", "booting alone stays on")?;
    settled(c, "none")?;
    c.on_both(|node| c.run(node, &format!("{UNIT_IS_ON}; test ! -e /etc/podman-etcd/witness-etcd.json")).map(drop))?;
    let cib = c.run(A, "cibadmin --query --scope configuration")?;
    let left =
        ["etcd-gate", "fencing-level", "requires", "podman_etcd_witness"].into_iter().find(|it| cib.contains(it));
    left.map_or(Ok(()), |left| anyhow::bail!("{left} is left in the CIB"))
}

fn witness_beside_release(c: &Cluster) -> Result<()> {
    link(c, A)?;
    c.standby(B)?;
    c.install(B, c.settings.released_agent.as_deref().context("no released agent")?)?;
    c.run(B, "rm -r /run/resource-agents/podman-etcd-etcd")?;
    c.unstandby(B)?;
    c.heal()?;
    refuses(c, A, &format!("witness set {FOLDER} --yes"), "older release")
}
