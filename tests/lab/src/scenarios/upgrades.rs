//! `upgrade`, and a pair with etcd's authentication on.

use super::commands::{expect, refuses, succeeds};
use super::prelude::*;
use super::setup::{kill_until_done, on_new_pair, set_up, set_up_with};
use super::{Skipped, restores};
use crate::cluster::IMAGE;
use std::path::{Path, PathBuf};

const NEXT: &str = "localhost/etcd:next";

pub fn scenarios() -> Vec<Scenario> {
    let all = [
        scenario!(upgrade_rolls, "Unsafe versions are refused, and an upgrade that is killed goes on from either node"),
        scenario!(upgrade_goes_back, "An image that passes its trial and then fails is taken back"),
        scenario!(upgrade_tries_image, "Each node tries the image first, with or without ssh or an entrypoint"),
        scenario!(upgrade_half_done, "Two minor versions are not REDUNDANT, and the only voter is never taken back"),
        scenario!(upgrade_across_versions, "Through each etcd in $LAB_UPGRADES, with settings and authentication"),
        scenario!(authenticated_upkeep, "With authentication on, a failover, a rejoin and every command work"),
    ];
    all.map(on_new_pair).into()
}

/// An image whose `etcd` is this script, with the real one as `real`.
fn scripted(c: &Cluster, node: Node, tag: &str, script: &str) -> Result<()> {
    let change = format!(
        "mv usr/bin/etcd usr/bin/real; printf '#!/bin/sh\\n%s\\n' '{script}' >usr/bin/etcd; chmod +x usr/bin/etcd"
    );
    c.build_image(node, tag, &change)
}

pub fn next_image(c: &Cluster) -> Result<&'static str> {
    c.on_both(|node| c.build_image(node, NEXT, "echo next >build")).map(|()| NEXT)
}

pub fn both_run(c: &Cluster, image: &str) -> Result<()> {
    let script = format!(
        "test $(podman inspect -f '{{{{.ImageName}}}}' etcd) = {image}
         test $(cibadmin --query --scope resources | grep -c 'name=\"image\"') = 1"
    );
    c.on_both(|node| c.run(node, &script).map(drop))
}

fn upgrade_rolls(c: &Cluster) -> Result<()> {
    set_up(c)?;
    c.be_patient(120.0);
    let since = now();
    for (version, words) in [("3.9.0", "skip a minor version"), ("3.4.30", "cannot join")] {
        scripted(c, A, "localhost/etcd:other", &format!("echo etcd Version: {version}"))?;
        refuses(c, A, "upgrade localhost/etcd:other --yes", words)?;
    }
    refuses(c, A, "upgrade localhost/absent --yes", "localhost/absent")?;
    c.build_image(A, NEXT, "echo next >build")?;
    refuses(c, A, &format!("upgrade {NEXT} --yes"), &format!("on {}", c.name(B)))?;
    succeeds(c, A, &format!("upgrade {IMAGE} --yes"), "already")?;
    BOTH.into_iter().try_for_each(|node| c.launched(node, since, 0))?;

    next_image(c)?;
    succeeds(c, A, &format!("upgrade {NEXT} --dry-run"), "nothing was changed")?;
    let is_given = || Ok(c.run(A, "cibadmin --query --scope resources")?.contains(NEXT));
    c.step(A, &format!("systemd-run --unit upgrade podman-etcd upgrade {NEXT} --yes"))?;
    c.until("the first node to be given the image", is_given)?;
    refuses(c, B, "defrag --yes", "upgrade is under way")?;
    c.step(A, "systemctl kill --signal KILL upgrade")?;
    refuses(c, A, "upgrade localhost/etcd:other --yes", "has begun")?;
    kill_until_done(c, A, &format!("upgrade {NEXT}"), &[4.0, 4.0, 4.0], "Both members run")
        .or_else(|_| succeeds(c, B, &format!("upgrade {NEXT} --yes"), "already"))?;
    both_run(c, NEXT)?;
    succeeds(c, A, "backup list", ".db")?;
    BOTH.into_iter().try_for_each(|node| c.never_seeded(node, since))
}

fn upgrade_goes_back(c: &Cluster) -> Result<()> {
    set_up(c)?;
    c.be_patient(180.0);
    c.may_fail(&[B]);
    let since = now();
    let only_on_trial =
        r#"[ "$1" = --config-file=/var/lib/etcd/config.yaml ] || exec real "$1"; echo panic: no >&2; exit 2"#;
    c.on_both(|node| scripted(c, node, NEXT, only_on_trial))?;
    expect(c, A, &format!("upgrade {NEXT} --no-ssh --yes"), 1, "both members run the old one again")?;
    c.launched(A, since, 0)?;
    both_run(c, IMAGE)
}

fn upgrade_tries_image(c: &Cluster) -> Result<()> {
    set_up_with(c, IMAGE, || {
        refuses(c, A, &format!("setup --image {IMAGE} --set run_opts=--no-such-option --yes"), "no-such-option")
    })?;
    c.be_patient(120.0);
    let (since, upgrade, b) = (now(), format!("upgrade {NEXT}"), c.name(B));
    let names = "etcd-previous etcd-tool etcd-backup";
    c.on_both(|node| {
        c.run(node, &format!("for it in {names}; do podman create --name $it {IMAGE} mine; done")).map(drop)
    })?;
    c.on_both(|node| c.build_image(node, NEXT, "rm usr/bin/etcdutl"))?;
    refuses(c, A, &format!("{upgrade} --dry-run"), "no etcdutl")?;
    c.build_image(A, NEXT, "echo next >build")?;
    for route in ["", "--no-ssh"] {
        refuses(c, A, &format!("{upgrade} {route} --yes"), &format!("on {b}, the image has no etcdutl"))?;
    }
    c.step(B, &format!("podman tag {IMAGE} kept; podman tag {NEXT} {IMAGE}"))?;
    expect(c, B, "doctor", 2, "an image with etcdutl")?;
    c.step(B, &format!("podman tag kept {IMAGE}"))?;
    scripted(c, B, NEXT, r#"[ "$1" != --version ] || exec real "$1"; echo panic: no good >&2; exit 2"#)?;
    c.await_can_stop(A)?;
    refuses(c, A, &format!("{upgrade} --yes"), "does not serve on trial: panic: no good")?;
    let bare = |node, change: &str| {
        let import = format!("tar -c . | podman import -q -c 'ENV PATH=/usr/bin:/bin' - {NEXT}");
        c.step(node, &format!(r#"cd "$(mktemp -d)"; tar -xf /etcd-image.tar; {change}; {import}; rm -r $PWD"#))
            .map(drop)
    };
    bare(A, "mv usr/bin/etcd usr/etcd")?;
    refuses(c, A, &format!("{upgrade} --yes"), "run_cmd")?;
    BOTH.into_iter().try_for_each(|node| c.launched(node, since, 0))?;

    c.on_both(|node| bare(node, "true"))?;
    succeeds(c, A, &format!("{upgrade} --no-ssh --yes"), "Both members run")?;
    both_run(c, NEXT)?;
    let are_kept = format!("test $(podman inspect -f '{{{{.Config.Cmd}}}}' {names} | grep -c mine) = 3");
    c.on_both(|node| c.run(node, &are_kept).map(drop))
}

/// Both images hold the node's own etcd under another version. Its refusal of a newer cluster's data is etcd's own.
fn upgrade_half_done(c: &Cluster) -> Result<()> {
    let old = "localhost/etcd:old";
    let relabelled = |node, tag, edits| c.build_image(node, tag, &format!("LC_ALL=C sed -i '{edits}' usr/bin/etcd"));
    ensure!(c.run(A, "etcd --version")?.contains("3.5.16"), Skipped("it needs Debian's etcd 3.5.16"));
    set_up_with(c, old, || {
        c.on_both(|node| {
            relabelled(node, old, r"s/for 3\.5\.16/for 3.5.26/")?;
            relabelled(node, NEXT, r"s/for 3\.5\.16/for 3.6.16/; s/3\.1\.03\.2\.0/3.6.03.2.0/")
        })
    })?;
    c.be_patient(120.0);
    c.may_fail(&BOTH);
    c.step(A, &format!("systemd-run --unit upgrade -E HOME=/root podman-etcd upgrade {NEXT} --yes"))?;
    c.until("the first node to be given the image", || Ok(c.run(A, "cibadmin --query")?.contains("etcd-upgrade")))?;
    c.step(A, "systemctl kill --signal HUP upgrade")?;
    let gap = format!("{} could not return with etcd 3.5.26", c.name(A));
    for node in BOTH {
        let next = c.await_advice(node, &gap)?;
        ensure!(next.command == format!("podman-etcd upgrade {NEXT}"), "{next:?}");
        expect(c, node, "can-stop", 1, &gap)?;
    }
    c.fail_over(A)?;
    c.eventually("the cluster's version to rise", || c.run(B, "podman logs etcd 2>&1 | grep 'cluster version.*3.6'"))?;
    let since = now();
    c.boot(A)?;
    c.await_advice(B, "cannot join a cluster of version")?;
    refuses(c, B, &format!("upgrade {old} --yes"), "is the only voter")?;
    succeeds(c, B, &format!("upgrade {NEXT} --yes"), "Both members run")?;
    c.launched(B, since, 0)?;
    both_run(c, NEXT)
}

fn image_of(c: &Cluster, folder: &Path, tag: &str) -> Result<()> {
    c.on_both(|node| {
        for program in ["etcd", "etcdctl", "etcdutl"] {
            c.machine(node).write(&format!("/opt/etcd/{program}"), std::fs::read(folder.join(program))?, 0o755)?;
        }
        c.build_image(node, tag, "cp /opt/etcd/* usr/bin")
    })
}

fn upgrade_across_versions(c: &Cluster) -> Result<()> {
    let folders = std::env::var_os("LAB_UPGRADES").ok_or(Skipped("$LAB_UPGRADES names no folders of etcd"))?;
    let folders: Vec<PathBuf> = std::env::split_paths(&folders).collect();
    let tag = |index| format!("localhost/etcd:step{index}");
    set_up_with(c, &tag(0), || folders.iter().enumerate().try_for_each(|(index, it)| image_of(c, it, &tag(index))))?;
    c.be_patient(120.0);
    enable_authentication(c)?;
    super::archive::turn(c, A)?;
    for index in 1..folders.len() {
        succeeds(c, A, &format!("upgrade {} --yes", tag(index)), "Both members run")?;
        both_run(c, &tag(index))?;
    }
    refuses(c, B, &format!("upgrade {} --yes", tag(0)), "cannot join")?;
    c.eventually("a new span of the archive", || {
        super::archive::turn(c, A).and_then(|()| succeeds(c, A, "backup list", "at an upgrade of etcd"))
    })?;
    moves::power_cut(c, A)
}

/// As the runbook has it.
pub fn enable_authentication(c: &Cluster) -> Result<()> {
    let script = "ctl user add root --no-password; ctl user grant-role root root
                  ctl user add lab --no-password; ctl user grant-role lab root; ctl auth enable";
    c.step(A, script).map(drop)
}

fn authenticated_upkeep(c: &Cluster) -> Result<()> {
    set_up(c)?;
    c.be_patient(120.0);
    enable_authentication(c)?;
    moves::power_cut(c, c.leader()?)?;
    restores::round_trip(c, B)?;
    let upgrade = format!("upgrade {}", next_image(c)?);
    for command in ["defrag --compact", "certs renew", "rejoin", "restart", &upgrade] {
        c.await_can_stop(A)?;
        succeeds(c, A, &format!("{command} --yes"), "")?;
    }
    c.run(B, "ctl auth status | grep true").map(drop)
}
