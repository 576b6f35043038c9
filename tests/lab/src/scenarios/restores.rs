//! `restore`: on a pair that serves, is down or has lost a node, and cut short at each step.

use super::CRASH_FILE;
use super::backups::{STORE, afresh, list, take, use_store};
use super::commands::{on_terminal, refuses, succeeds};
use super::prelude::*;
use super::revisions::was_raised;
use super::setup;
use crate::cluster::IMAGE;

pub fn scenarios() -> Vec<Scenario> {
    macro_rules! at {
        ($($name:literal: $point:literal, $nodes:expr;)*) => {
            [$(
                Scenario::new($name, "A restore that is cut short here is finished by running it again", |c| {
                    cut_short(c, $point, $nodes)
                })
                .needs(Needs::CrashAgent)
            ),*]
        };
    }
    let mut all = vec![
        scenario!(mass_delete_undone, "One command brings deleted keys back, twice, and the revision only rises")
            .core(),
        scenario!(restore_again_after_kill, "A restore that is run again after a kill keeps the writes since"),
        scenario!(bad_files_refused, "A cut, flipped, empty, foreign or newer file is refused before anything stops"),
        scenario!(other_files_restored, "OpenShift's folder, a set-aside copy and another cluster's file are taken"),
        scenario!(latest_follows_descent, "On either node, --latest follows a restore and an order, and not the clock"),
        setup::on_new_pair(scenario!(
            latest_is_empty,
            "On a rebuilt site, --latest does not take the new cluster's backup"
        )),
        scenario!(restored_nospace, "A snapshot over the quota is refused; with room, its NOSPACE does not come back")
            .spoils_cluster(),
        scenario!(restored_corrupt, "A zipped snapshot that holds a CORRUPT alarm ends in a pair that takes writes"),
        scenario!(restore_beside_lost_peer, "An unreachable peer is a refusal; a fenced one rejoins on its return"),
        scenario!(restore_beside_slow_pacemaker, "A restore bears with a Pacemaker whose every answer is slow")
            .spoils_cluster(),
        scenario!(restore_beside_release, "The last release rejoins after a restore").needs(Needs::ReleasedAgent),
        scenario!(overruled_voter_waits, "The old only voter stays down if the restored node loses power")
            .needs(Needs::CrashAgent),
    ];
    all.extend(at! {
        "blackout_restore_staged": "restore-staged", &BOTH;
        "blackout_restore_disabled": "restore-disabled", &BOTH;
        "blackout_restore_held": "restore-held", &BOTH;
        "blackout_restore_taken": "restore-taken", &BOTH;
        "blackout_restore_recorded": "restore-recorded", &BOTH;
        "blackout_restore_offered": "restore-offered", &BOTH;
        "blackout_restore_cleared": "rebuild-cleared", &BOTH;
        "blackout_restore_served": "seed-served", &[A];
        "crash_restore_disabled": "restore-disabled", &[];
        "crash_restore_taken": "restore-taken", &[];
        "crash_restore_recorded": "restore-recorded", &[];
    });
    all
}

/// Restores, gives up the writes since `saved`, and checks the revision. Records `restore_s`, until etcd serves.
pub fn restore(c: &Cluster, node: Node, what: &str, saved: f64, high: i64) -> Result<String> {
    let began = now();
    let output = c.step(node, &format!("$AGENT restore {what} --yes 2>&1"))?;
    c.note(output.clone());
    c.await_write(Some(node), now())?;
    let acknowledged = c.ledger().last_jump().context("the revision did not jump")?;
    c.ledger().write_off_between(saved, acknowledged);
    c.figure("restore_s", acknowledged - began);
    was_raised(c, node, acknowledged, high)?;
    Ok(output)
}

/// One look asks both tools in turn, which takes longer than `status` would wait.
fn restore_beside_slow_pacemaker(c: &Cluster) -> Result<()> {
    let slow = r#"#!/bin/bash
        if grep -qz '^restore$' /proc/$PPID/cmdline; then touch /run/slowed; sleep 2.2; fi
        exec "/opt/${0##*/}" "$@""#;
    afresh(c, "")?;
    for tool in ["/usr/sbin/cibadmin", "/usr/sbin/crm_mon"] {
        c.run(A, &format!("cp {tool} /opt"))?;
        c.machine(A).write(tool, slow, 0o755)?;
    }
    round_trip(c, A)?;
    c.run(A, "test -e /run/slowed").map(drop)
}

/// Takes a backup, loses a key, and brings it back.
pub fn round_trip(c: &Cluster, node: Node) -> Result<()> {
    c.run(node, "ctl put precious yes")?;
    let saved = now();
    let backup = take(c, node)?;
    c.step(node, "ctl del precious")?;
    restore(c, node, &backup.path, saved, c.revision(node)?)?;
    c.run(node.peer(), "ctl get precious | grep yes").map(drop)
}

fn mass_delete_undone(c: &Cluster) -> Result<()> {
    afresh(c, "")?;
    c.ledger().burst(A, 1.0);
    pause(1.5);
    let saved = now();
    let backup = take(c, A)?;
    let members = c.member_ids()?;
    c.step(A, "ctl del --prefix ledger/")?;
    succeeds(c, A, "restore --latest --dry-run", &format!("every write after revision {}", backup.revision))?;
    refuses(c, A, "restore --latest", "there is no terminal")?;
    ensure!(on_terminal(c, A, "podman-etcd restore --latest", "no")?.contains("not confirmed"), "it did not ask");
    c.same_members(&members)?;
    for _ in 0..2 {
        let (high, before) = (c.revision(A)?, [c.set_aside(A)?, c.set_aside(B)?]);
        let output = restore(c, A, &format!("{} --reason 'all keys were deleted'", backup.path), saved, high)?;
        ensure!(output.contains("both members vote"), "it ended early");
        c.two_voters()?;
        for node in BOTH {
            ensure!(!c.set_aside(node)?.is_subset(&before[node as usize]), "{node:?} has set nothing aside");
            let kept = list(c, node, "")?.set_aside[0].revision;
            ensure!(kept > Some(backup.revision), "{node:?} has not kept its data");
        }
    }
    succeeds(c, A, "history", "all keys were deleted")
}

fn restore_again_after_kill(c: &Cluster) -> Result<()> {
    afresh(c, "")?;
    c.may_fail(&BOTH);
    c.fill(60)?;
    let saved = now();
    take(c, A)?;
    let high = c.revision(A)?;
    // What a killed run has left must outlast a dry run.
    c.step(
        A,
        "cd /var/lib/etcd; mkdir -p podman-etcd/{restoring,rebuilt}; before=$(ls -AR podman-etcd; ls -A)
        $AGENT restore --latest --dry-run; test \"$before\" = \"$(ls -AR podman-etcd; ls -A)\"",
    )?;
    c.step(A, "systemd-run --collect --unit restore $AGENT restore --latest --yes")?;
    c.until("the restored data to serve", || Ok(c.revision(A)? > high + 1_000_000_000))?;
    c.step(A, "systemctl kill --signal KILL restore")?;
    c.await_write(Some(A), now())?;
    c.ledger().write_off_between(saved, c.ledger().last_jump().context("the revision did not jump")?);
    c.step(A, "ctl put after yes")?;
    c.heal()?;
    c.eventually("status to show it", || succeeds(c, B, "status", "unfinished: `podman-etcd restore --latest`"))?;
    succeeds(c, B, "restore --latest --yes", "nothing is restored again")?;
    c.run(A, "ctl get after | grep yes; ctl del after; ctl del --prefix ballast/").map(drop)
}

fn bad_files_refused(c: &Cluster) -> Result<()> {
    afresh(c, "")?;
    let (good, since) = (take(c, A)?.path, now());
    let flip = |at: &str| format!("printf '\\252\\125' | dd of=bad.db bs=1 seek={at} conv=notrunc");
    for (make, words) in [
        ("truncate -s 10000 bad.db".into(), "is cut short"),
        ("truncate -s -5 bad.db".into(), "is cut short"),
        ("truncate -s 0 bad.db".into(), "is empty"),
        ("cp /etc/os-release bad.db".into(), "is not an etcd snapshot"),
        ("gzip bad.db; head -c -20 bad.db.gz >bad.db; rm bad.db.gz".into(), "cannot be unpacked"),
        (flip("200"), "is damaged"),
        (flip("$(( $(stat -c %s bad.db) - 9 ))"), "is damaged"),
        ("rm bad.db; mkfifo bad.db".into(), "cannot be read"),
        ("rm bad.db".into(), "cannot be read"),
    ] {
        c.step(A, &format!("cd /root; rm -f bad.db; cp {good} bad.db; {make}"))?;
        refuses(c, A, "restore /root/bad.db --yes", &format!("bad.db: {words}"))?;
    }
    c.step(A, &format!("head -c -32 {good} | LC_ALL=C sed 's/\\(clusterVersion3\\.\\)./\\19/g' >/root/bad.db"))?;
    refuses(c, A, "restore /root/bad.db --yes", "is from etcd 3.9, which is newer")?;
    refuses(c, A, "restore /var/lib/etcd/member/snap/db --yes", "an etcd that runs")?;
    c.run(A, "test ! -e /var/lib/etcd/podman-etcd/restoring; rm /root/bad.db")?;
    BOTH.into_iter().try_for_each(|node| c.launched(node, since, 0))
}

fn other_files_restored(c: &Cluster) -> Result<()> {
    afresh(c, "")?;
    let (saved, folder) = (now(), "'/root/backup 12:30, Monday'");
    c.step(
        B,
        &format!(
            "mkdir -p {folder}; cd {folder}; ctl snapshot save snapshot_2026-01-02_030405.db; gzip -f snapshot_*.db
             tar -czf static_kuberesources_2026-01-02_030405.tar.gz /etc/hostname; ctl put later yes"
        ),
    )?;
    let output = restore(c, B, folder, saved, c.revision(B)?)?;
    ensure!(!output.contains("Warning"), "it warns of a file of this cluster");
    c.run(B, "test -z \"$(ctl get later)\"")?;

    // The way back from a restore that was a mistake.
    let old = list(c, B, "")?.set_aside.remove(0).path;
    let output = restore(c, B, &old, saved, c.revision(B)?)?;
    ensure!(output.contains("no integrity hash") && !output.contains("another cluster"), "it has the wrong warnings");
    c.run(B, "ctl get later | grep yes; ctl del later")?;

    c.step(
        B,
        "cd \"$(mktemp -d)\"; url=http://127.0.0.1:12379
         etcd --listen-client-urls $url --advertise-client-urls $url --listen-peer-urls http://127.0.0.1:12380 &>log &
         until etcdctl --endpoints $url snapshot save /root/foreign.db; do sleep 0.2; done; kill $!",
    )?;
    succeeds(c, B, "restore /root/foreign.db --dry-run", "from another cluster")
}

fn latest_follows_descent(c: &Cluster) -> Result<()> {
    afresh(c, "")?;
    c.may_fail(&BOTH);
    let first = take(c, B)?;
    round_trip(c, A)?;
    c.heal()?;
    c.disable()?;
    c.order_new_cluster(A)?;
    c.enable()?;
    c.heal()?;
    c.ledger().restart_watchers();
    // The peer has made neither of the new clusters, and has no backup of the one in between.
    let last = take(c, B)?;
    ensure!(last.cluster != first.cluster, "the cluster has kept its ID");
    let backdated = last.path.replace("/backup-20", "/backup-19");
    let script =
        format!("mv {0} {backdated}; sed 's/\"taken\":\"20/\"taken\":\"19/' {0}.json >{backdated}.json", last.path);
    c.step(B, &script)?;
    // The descriptions alone must do, as they must on a rebuilt site.
    c.step(A, "crm_attribute --type nodes --node $NODE --name podman_etcd_descent --delete")?;
    succeeds(c, B, "restore --latest --dry-run", &backdated)
}

fn latest_is_empty(c: &Cluster) -> Result<()> {
    setup::set_up(c)?;
    c.may_fail(&BOTH);
    use_store(c, A, "")?;
    c.step(A, "ctl put precious yes; systemctl start podman-etcd-backup.service")?;
    let old = list(c, A, &format!("--from {STORE}"))?.backups.remove(0);
    c.disable()?;
    c.step(A, "pcs resource delete etcd-clone")?;
    let wipe = "podman rm -f etcd; find /var/lib/etcd -mindepth 1 -delete
                rm -rf /var/lib/podman-etcd /run/podman-etcd* /run/resource-agents/*etcd*";
    c.on_both(|node| c.step(node, wipe).map(drop))?;
    succeeds(c, A, &format!("setup --image {IMAGE} --set oom=0 --yes"), "REDUNDANT")?;
    c.step(A, "systemctl start podman-etcd-backup.service")?;
    let new = list(c, A, &format!("--from {STORE}"))?.backups.remove(0);
    ensure!(new.cluster != old.cluster, "two first clusters have one ID");
    refuses(c, A, &format!("restore --latest --from {STORE} --yes"), &old.path)?;
    refuses(c, A, "restore --latest --yes", "not known to be related")?;
    succeeds(c, A, &format!("restore {} --yes", old.path), "both members vote")?;
    c.run(B, "ctl get precious | grep yes")?;
    c.ledger().write_off_since(0.0);
    c.ledger().restart_watchers();

    // The restored cluster goes on with the old line.
    let others = list(c, A, &format!("--from {STORE}"))?.backups.into_iter().filter(|it| it.cluster == new.cluster);
    let others = Vec::from_iter(others.map(|it| it.path)).join(" ");
    succeeds(c, A, &format!("backup delete {others} --yes"), "Deleted 2")?;
    let restored = take(c, A)?;
    succeeds(c, A, "restore --latest --dry-run", &restored.path)
}

fn restored_nospace(c: &Cluster) -> Result<()> {
    afresh(c, "")?;
    c.may_fail(&BOTH);
    c.step(A, &format!("ctl compact --physical {} || true; ctl defrag --cluster", c.revision(A)?))?;
    c.ledger().may_be_compacted();
    c.on_both(|node| c.write_manifest(node, IMAGE, &[("ETCD_QUOTA_BACKEND_BYTES", "8388608")]))?;
    c.disable()?;
    c.enable()?;
    c.heal()?;
    let saved = now();
    c.step(
        B,
        "while head -c 100000 /dev/zero | tr '\\0' x | ctl put churn; do :; done; ctl alarm list | grep NOSPACE",
    )?;
    take(c, A)?;
    let since = now();
    refuses(c, A, "restore --latest --yes", "etcd would take no writes")?;
    BOTH.into_iter().try_for_each(|node| c.launched(node, since, 0))?;

    c.on_both(|node| c.write_manifest(node, IMAGE, &[]))?;
    let output = restore(c, A, "--latest", saved, c.revision(A)?)?;
    ensure!(
        ["NOSPACE", "locks and leases", "authentication"].iter().all(|it| output.contains(it)),
        "the plan is short"
    );
    c.run(B, "ctl put after yes; test -z \"$(ctl alarm list)\"").map(drop)
}

fn restored_corrupt(c: &Cluster) -> Result<()> {
    afresh(c, "")?;
    let (saved, path) = (now(), take(c, A)?.path);
    let script = format!(
        r#"cd "$(mktemp -d)"; url=http://127.0.0.1:12379; etcdutl snapshot restore {path} --data-dir default.etcd
           etcd --listen-client-urls $url --advertise-client-urls $url --listen-peer-urls http://127.0.0.1:12380 &>log &
           until curl -sf $url/v3/maintenance/alarm -d '{{"action":"ACTIVATE","alarm":"CORRUPT"}}'; do sleep 0.2; done
           etcdctl --endpoints $url snapshot save flagged.db; kill $!
           python3 -m zipfile -c /root/flagged.zip flagged.db log"#
    );
    c.step(A, &script)?;
    let output = restore(c, A, "/root/flagged.zip", saved, c.revision(A)?)?;
    ensure!(output.contains("CORRUPT") && output.contains("both members vote"), "it hides the alarm, or ended early");
    c.run(B, "ctl put after yes; test -z \"$(ctl alarm list)\"").map(drop)
}

fn restore_beside_lost_peer(c: &Cluster) -> Result<()> {
    afresh(c, "")?;
    c.may_fail(&BOTH);
    let saved = now();
    take(c, A)?;
    // The peer goes on alone, and so comes back with writes and a claim of its own.
    c.standby(A)?;
    c.await_alone(B)?;
    let high = c.revision(B)?;
    c.set_fence_device(B, FenceDevice::Hangs);
    c.cut_power(&[B])?;
    c.until("the peer to be lost", || Ok(c.health(A)?.summary.contains("not yet fenced")))?;
    c.step(A, "pcs node unstandby")?;
    refuses(c, A, "restore --latest --yes", "not yet fenced")?;
    c.set_fence_device(B, FenceDevice::Works);
    c.step(A, "pcs stonith confirm $PEER --force")?;
    c.eventually("the fencing to count", || {
        succeeds(c, A, "restore --latest --dry-run", "sets its data aside on its return")
    })?;
    ensure!(restore(c, A, "--latest", saved, high)?.contains("serves alone"), "it does not say that it is alone");
    c.await_alone(A)?;
    c.rejoin(B)
}

fn overruled_voter_waits(c: &Cluster) -> Result<()> {
    afresh(c, "")?;
    c.may_fail(&BOTH);
    c.install(A, c.settings.crash_agent.as_deref().context("no crash agent")?)?;
    let saved = now();
    take(c, A)?;
    c.standby(A)?;
    c.await_alone(B)?;
    let high = c.revision(B)?;
    c.disable()?;
    c.ledger().write_off_since(saved);
    refuses(c, A, "restore --latest --yes", "is in standby")?;
    c.unstandby(A)?;
    let since = now();
    c.step(A, &format!("printf seed-served >{CRASH_FILE}; systemd-run --collect $AGENT restore --latest --yes"))?;
    c.until("the restored data to serve", || Ok(c.run(A, &format!("test ! -e {CRASH_FILE}")).is_ok()))?;
    c.cut_power(&[A])?;
    c.await_fencing(A, since)?;
    c.stays_down(15.0)?;
    c.boot(A)?;
    was_raised(c, B, since, high)
}

fn restore_beside_release(c: &Cluster) -> Result<()> {
    afresh(c, "")?;
    c.install(B, c.settings.released_agent.as_deref().context("no released agent")?)?;
    round_trip(c, A)
}

pub fn cut_short(c: &Cluster, point: &str, lose_power: &[Node]) -> Result<()> {
    afresh(c, "")?;
    c.may_fail(&BOTH);
    c.install(A, c.settings.crash_agent.as_deref().context("no crash agent")?)?;
    c.run(A, "ctl put precious yes")?;
    let saved = now();
    let path = take(c, A)?.path;
    c.step(A, "ctl del precious")?;
    let high = c.revision(A)?;
    c.step(A, &format!("printf {point} >{CRASH_FILE}; systemd-run --collect $AGENT restore {path} --yes"))?;
    c.until(&format!("the restore to reach {point}"), || Ok(c.run(A, &format!("test ! -e {CRASH_FILE}")).is_ok()))?;
    c.cut_power(lose_power)?;
    if let [only] = lose_power {
        c.await_fencing(*only, saved)?;
    }
    lose_power.iter().try_for_each(|&node| c.boot(node))?;
    c.eventually("Pacemaker to have both nodes", || succeeds(c, A, &format!("restore {path} --dry-run"), "Dry run"))?;
    restore(c, A, &path, saved, high)?;
    c.run(B, "ctl get precious | grep yes").map(drop)
}
