//! `restore`: on a pair that serves, is down or has lost a node, and cut short at each step.

use super::CRASH_FILE;
use super::backups::{afresh, list, take};
use super::commands::{on_terminal, refuses, succeeds};
use super::prelude::*;
use super::revisions::was_raised;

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
        scenario!(bad_files_refused, "A cut, flipped, empty, foreign or newer file is refused before anything stops"),
        scenario!(other_files_restored, "OpenShift's folder, a set-aside copy and another cluster's file are taken"),
        scenario!(restore_beside_lost_peer, "An unreachable peer is a refusal; a fenced one gives way on its return"),
        scenario!(restore_beside_release, "The last release gives way to a restore").needs(Needs::ReleasedAgent),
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
    let screen = c.step(node, &format!("$AGENT restore {what} --yes 2>&1"))?;
    c.note(screen.clone());
    c.await_write(Some(node), now())?;
    let acknowledged = c.ledger().last_jump().context("the revision did not jump")?;
    c.ledger().write_off_between(saved, acknowledged);
    c.figure("restore_s", acknowledged - began);
    was_raised(c, node, acknowledged, high)?;
    Ok(screen)
}

/// Takes a backup, loses a key, and brings it back.
pub fn round_trip(c: &Cluster, node: Node) -> Result<()> {
    c.run(node, "ctl put precious yes")?;
    let saved = now();
    take(c, node)?;
    c.step(node, "ctl del precious")?;
    restore(c, node, "--latest", saved, c.revision(node)?)?;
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
        let screen = restore(c, A, &format!("{} --reason 'all keys were deleted'", backup.path), saved, high)?;
        ensure!(screen.contains("both members vote"), "it ended early");
        c.two_voters()?;
        for node in BOTH {
            ensure!(!c.set_aside(node)?.is_subset(&before[node as usize]), "{node:?} has set nothing aside");
            let kept = list(c, node, "")?.set_aside[0].revision;
            ensure!(kept > Some(backup.revision), "{node:?} has not kept its data");
        }
    }
    succeeds(c, A, "history", "all keys were deleted")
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
        ("gzip bad.db; mv bad.db.gz bad.db".into(), "is not an etcd snapshot"),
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
            "mkdir -p {folder}; cd {folder}; ctl snapshot save snapshot_2026-01-02_030405.db
             tar -czf static_kuberesources_2026-01-02_030405.tar.gz /etc/hostname; ctl put later yes"
        ),
    )?;
    let screen = restore(c, B, folder, saved, c.revision(B)?)?;
    ensure!(!screen.contains("Warning"), "it warns of a file of this cluster");
    c.run(B, "test -z \"$(ctl get later)\"")?;

    // The way back from a restore that was a mistake.
    let old = list(c, B, "")?.set_aside.remove(0).path;
    ensure!(restore(c, B, &old, saved, c.revision(B)?)?.contains("no integrity hash"), "no word of the hash");
    c.run(B, "ctl get later | grep yes; ctl del later")?;

    c.step(
        B,
        "cd \"$(mktemp -d)\"; url=http://127.0.0.1:12379
         etcd --listen-client-urls $url --advertise-client-urls $url --listen-peer-urls http://127.0.0.1:12380 &>log &
         until etcdctl --endpoints $url snapshot save /root/foreign.db; do sleep 0.2; done; kill $!",
    )?;
    succeeds(c, B, "restore /root/foreign.db --dry-run", "from another cluster")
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
    c.until("the peer to be lost", || Ok(c.screen(A)?.summary.contains("not yet fenced")))?;
    c.step(A, "pcs node unstandby")?;
    refuses(c, A, "restore --latest --yes", "not yet fenced")?;
    c.set_fence_device(B, FenceDevice::Works);
    c.step(A, "pcs stonith confirm $PEER --force")?;
    c.eventually("the fencing to count", || succeeds(c, A, "restore --latest --dry-run", "gives way on its return"))?;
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

fn cut_short(c: &Cluster, point: &str, lose_power: &[Node]) -> Result<()> {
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
    c.eventually("Pacemaker to have both nodes", || succeeds(c, A, &format!("restore {path} --dry-run"), "Replaces"))?;
    restore(c, A, &path, saved, high)?;
    c.run(B, "ctl get precious | grep yes").map(drop)
}
