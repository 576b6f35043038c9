//! Taking, proving, pruning and sending backups.

use super::commands::{expect, link, refuses, succeeds};
use super::prelude::*;
use super::{CRASH_FILE, revisions};
use crate::s3::{REMOTE, S3};
use serde::Deserialize;

const SETTINGS: &str = "/etc/podman-etcd/backup.yaml";
pub const FOLDER: &str = "/var/lib/podman-etcd/backups";
const FORMER: &str = "/var/lib/etcd/backups";
/// A remote that is a folder on each node.
pub const STORE: &str = "store:/srv/site-12";

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(backup_is_proven, "A backup is whole, private and shown by `status`, and damage to it is found"),
        scenario!(backups_on_schedule, "The timer's unit takes, prunes and skips, and doctor tells of it"),
        scenario!(backup_spares_the_disk, "A backup never fills etcd's disk, nor takes the last proven one for room"),
        scenario!(backup_killed, "A backup that dies leaves no name and no litter").needs(Needs::CrashAgent),
        scenario!(site_rebuilt_from_remote, "Backups reach S3 after an outage, and rebuild a site without disks"),
        scenario!(backups_outlive_data_folder, "Backups are still there once the data directory has been emptied"),
        scenario!(old_backups_moved, "The last release's backups are seen until they have moved, and are then kept")
            .needs(Needs::ReleasedAgent),
        scenario!(move_killed, "A move that dies leaves each backup whole, and listed once").needs(Needs::CrashAgent),
        scenario!(
            hand_backup_kept,
            "One taken by hand outlasts the timer's, here and off-site, until its term or delete"
        ),
        scenario!(remote_is_as_said, "What is said of S3 holds once it is emptied or damaged, and with narrow keys"),
    ]
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct Listed {
    pub path: String,
    pub revision: i64,
    keys: Option<u64>,
    proven: bool,
    off_site: bool,
    sha256: Option<String>,
    pub cluster: String,
}

#[derive(Deserialize)]
pub struct Listing {
    pub backups: Vec<Listed>,
    pub set_aside: Vec<SetAside>,
}

#[derive(Deserialize)]
pub struct SetAside {
    pub path: String,
    /// A damaged copy has none.
    pub revision: Option<i64>,
}

pub fn list(c: &Cluster, node: Node, options: &str) -> Result<Listing> {
    Ok(serde_json::from_str(&c.run(node, &format!("$AGENT backup list --format json {options}"))?)?)
}

pub fn take(c: &Cluster, node: Node) -> Result<Listed> {
    c.note(c.step(node, "$AGENT backup")?);
    list(c, node, "")?.backups.into_iter().next().context("no backup is listed")
}

/// As the timer does.
fn take_in_turn(c: &Cluster, node: Node) -> Result<Listed> {
    succeeds(c, node, "backup --scheduled", "Took and proved")?;
    list(c, node, "")?.backups.into_iter().next().context("no backup is listed")
}

/// Makes [`STORE`] this node's remote, with nothing in it.
pub fn use_store(c: &Cluster, node: Node, more_settings: &str) -> Result<()> {
    c.machine(node).write("/root/.config/rclone/rclone.conf", "[store]\ntype = local\n", 0o600)?;
    c.machine(node).write(SETTINGS, format!("to: {STORE}\n{more_settings}"), 0o644)?;
    c.run(node, "rm -rf /srv/site-12").map(drop)
}

/// Gives both nodes the command, no backups and these settings.
pub fn afresh(c: &Cluster, settings: &str) -> Result<()> {
    c.on_both(|node| {
        link(c, node)?;
        c.machine(node).write(SETTINGS, settings, 0o644)?;
        c.run(node, &format!("rm -rf {FOLDER} {FORMER}")).map(drop)
    })
}

fn metric(c: &Cluster, node: Node, name: &str) -> Result<f64> {
    Ok(c.run(node, &format!("$AGENT status --format prometheus | awk '/^podman_etcd_{name}/ {{ print $2 }}'"))?
        .parse()?)
}

fn backup_is_proven(c: &Cluster) -> Result<()> {
    afresh(c, "")?;
    succeeds(c, A, "status", "there is no proven backup here")?;
    succeeds(c, A, "backup --dry-run", "nothing was changed")?;
    c.run(A, &format!("test ! -e {FOLDER}"))?;
    let (older, began, before) = (take(c, A)?, now(), c.revision(A)?);
    succeeds(c, A, "backup --reason 'before the upgrade'", "Took and proved")?;
    let Listed { path, revision, keys, sha256, proven, .. } = list(c, A, "")?.backups.remove(0);
    ensure!(proven && revision >= before && path != older.path, "{path} is at {revision}, after {before}");
    let counted = c.run(A, &format!("ctl get '' --prefix --keys-only --rev {revision} | grep -c ."))?;
    ensure!(keys == Some(counted.parse()?), "it lists {keys:?} keys of {counted}");
    c.run(A, &format!("echo {} {path} | sha256sum --check", sha256.context("no checksum")?))?;
    c.run(A, &format!("etcdutl snapshot status {path} -w json | jq -e '.revision == {revision}'"))?;
    c.run(A, &format!("test -z \"$(find {FOLDER} -perm /077)\"; test $(ls -A {FOLDER} | wc -l) = 4"))?;
    succeeds(c, A, "history", "before the upgrade")?;
    succeeds(c, A, "status", "the last proven backup here is")?;
    succeeds(c, A, "backup list", &path)?;
    ensure!(metric(c, A, "member_backup_timestamp")? >= began.floor(), "the metric is old");

    succeeds(c, A, "backup verify", "is proven")?;
    expect(c, A, "backup verify /root/mistyped.db", 3, "cannot be read")?;
    c.step(A, &format!("printf '\\252\\125' | dd of={path} bs=1 seek=9000 conv=notrunc"))?;
    expect(c, A, "backup verify", 1, "is damaged")?;
    ensure!(!list(c, A, "")?.backups[0].proven, "a damaged backup counts as proven");
    succeeds(c, A, "restore --latest --dry-run", &older.path)
}

fn backups_on_schedule(c: &Cluster) -> Result<()> {
    afresh(c, "\u{feff}keep_last: 2\r\nkeep_daily: 0\r\n")?;
    let doctor = c.run(B, "podman-etcd doctor")?;
    let is_note = |line: &str| line.split_whitespace().take(2).eq(["note", "backups"]);
    let fix = doctor.lines().skip_while(|line| !is_note(line)).nth(2).context("doctor has no note")?;
    // The lab's link stands where a package's would, and came without the package's units.
    c.step(B, &format!("rm /usr/lib/ocf/resource.d/tnf/podman-etcd; {}", fix.trim().trim_start_matches("fix: ")))?;
    c.run(B, "podman-etcd doctor | grep '^ok  *backups'; systemctl list-timers | grep podman-etcd-backup")?;
    c.step(B, "systemctl stop podman-etcd-backup.timer")?;

    let turn = || c.step(B, "systemctl start podman-etcd-backup.service");
    let first = take_in_turn(c, B)?.path;
    let users = ["keep.db", "keep.db.json", "backup-20200101T000000Z-$NODE.db"];
    c.step(B, &format!("cd {FOLDER}; cp {first} {}; cp {first}.json {}; cp {first} {}", users[0], users[1], users[2]))?;
    (0..3).try_for_each(|_| turn().map(drop))?;
    let kept = list(c, B, "")?.backups;
    ensure!(kept.len() == 2 && kept.iter().all(|it| it.proven && it.path != first), "it keeps {kept:?}");
    c.run(B, &format!("cd {FOLDER}; ls {}; test $(ls -A | wc -l) = 7", users.join(" ")))?;

    c.standby(B)?;
    turn()?;
    c.until("the skip to be logged", || {
        Ok(c.run(B, "journalctl -u podman-etcd-backup")?.contains("Skipped this turn"))
    })?;
    refuses(c, B, "backup", "is not running")?;
    ensure!(list(c, B, "")?.backups == kept, "a stopped node took a backup");
    c.unstandby(B)?;
    c.heal()?;

    c.machine(B).write(SETTINGS, "keep_last: none", 0o644)?;
    ensure!(turn().is_err(), "a turn with bad settings succeeded");
    succeeds(c, B, "status", "keep_last must be a whole number")?;
    c.machine(B).write(SETTINGS, "", 0o644)?;
    expect(c, B, "doctor", 1, "the last scheduled backup failed")?;
    turn()?;
    succeeds(c, B, "doctor", "the last proven backup here is")?;
    c.step(B, "podman-etcd uninstall; systemctl daemon-reload").map(drop)
}

fn backup_spares_the_disk(c: &Cluster) -> Result<()> {
    c.fill(4)?;
    c.use_small_disk(B, 700)?;
    afresh(c, &format!("folder: {FORMER}"))?;
    let (by_hand, first, second) = (take(c, B)?, take_in_turn(c, B)?, take_in_turn(c, B)?);
    expect(c, B, "doctor", 1, "is in the data directory")?;
    let leave = |lacking: &str| {
        let script = format!(
            "cd /var/lib/etcd; rm -f filler; size=$(ctl endpoint status -w json | jq .[0].Status.dbSize)
             fallocate -l $(( $(df -B1 --output=avail . | tail -1) - 260000000 - 3 * size + {lacking} )) filler"
        );
        c.step(B, &script)
    };
    leave("size / 2")?;
    succeeds(c, B, "backup", &format!("deleting {} before its time", first.path))?;
    leave("size * 3")?;
    let kept = list(c, B, "")?.backups;
    expect(c, B, "backup", 1, "not enough space")?;
    expect(c, B, "backup --dry-run", 1, &format!("backup delete {}", by_hand.path))?;
    ensure!(
        kept[1..] == [second, by_hand] && list(c, B, "")?.backups == kept,
        "backups went, though that made no room"
    );
    c.step(B, "rm /var/lib/etcd/filler")?;
    afresh(c, "")?;
    c.use_usual_disk(B)
}

fn backup_killed(c: &Cluster) -> Result<()> {
    c.install(A, c.settings.crash_agent.as_deref().context("no crash agent")?)?;
    afresh(c, "")?;
    for point in ["backup-saved", "backup-described"] {
        c.step(A, &format!("printf {point} >{CRASH_FILE}; $AGENT backup || test $? = 137; test ! -e {CRASH_FILE}"))?;
        ensure!(list(c, A, "")?.backups.is_empty(), "a backup is listed after a kill at {point}");
    }
    let path = take(c, A)?.path;
    c.run(A, &format!("test \"$(ls -A {FOLDER})\" = \"$(basename -a {path} {path}.json)\"")).map(drop)
}

fn site_rebuilt_from_remote(c: &Cluster) -> Result<()> {
    let mut s3 = S3::find()?;
    afresh(c, &format!("to: {REMOTE}\nkeep_last: 2\nkeep_daily: 0"))?;
    c.on_both(|node| c.machine(node).write("/root/.config/rclone/rclone.conf", s3.rclone_conf(), 0o600))?;
    expect(c, A, "backup --scheduled", 1, "the backup is on this node")?;
    ensure!(metric(c, A, "member_backup_off_site")? == 0.0, "the metric has a backup off-site");
    s3.start(c)?;
    succeeds(c, A, "backup --scheduled", "Sent 2 to")?;
    let theirs = take(c, B)?;
    c.step(A, &format!("rclone copyto /etc/hostname {REMOTE}/backup-20200101T000000Z-$NODE.db"))?;
    c.run(A, "ctl put site/name north")?;
    let (saved, newest) = (now(), take_in_turn(c, A)?);
    let sent = list(c, A, &format!("--from {REMOTE}"))?.backups;
    let is_sent = |it: &Listed| sent.iter().any(|copy| copy.sha256 == it.sha256 && copy.proven);
    ensure!(sent.len() == 3 && is_sent(&theirs) && is_sent(&newest) && newest.off_site, "S3 has {sent:?}");
    c.run(A, &format!("test $(rclone lsf {REMOTE} | wc -l) = 7"))?;
    succeeds(c, B, &format!("backup verify {}", sent[0].path), "is proven")?;

    // A copy for the drawer is no copy at the site's remote.
    succeeds(c, A, "backup --scheduled --to s3:backups/drawer", "Sent 2 to s3:backups/drawer")?;
    c.run(A, &format!("test $(rclone lsf {REMOTE} | wc -l) = 7"))?;

    c.may_fail(&BOTH);
    let high = c.revision(A)?;
    c.disable()?;
    c.on_both(|node| {
        let forget = "crm_attribute --type nodes --node $NODE --name podman_etcd_ceiling --delete";
        c.step(node, &format!("find /var/lib/etcd {FOLDER} {SETTINGS} ! -path /var/lib/etcd -delete; {forget}"))
            .map(drop)
    })?;
    c.ledger().write_off_since(saved);
    let since = now();
    c.enable()?;
    c.await_advice(B, "no node has data")?;
    refuses(c, B, "restore --latest --yes", "there is no proven backup")?;
    succeeds(c, B, &format!("restore --latest --from {REMOTE} --yes"), "both members vote")?;
    c.run(A, "ctl get site/name | grep north")?;
    revisions::was_raised(c, A, since, high)
}

fn backups_outlive_data_folder(c: &Cluster) -> Result<()> {
    afresh(c, "")?;
    c.may_fail(&[A]);
    let taken = take(c, A)?;
    c.standby(A)?;
    c.step(A, "find /var/lib/etcd -mindepth 1 -delete")?;
    ensure!(list(c, A, "")?.backups == [taken], "the backup went with the data");
    c.unstandby(A)
}

fn old_backups_moved(c: &Cluster) -> Result<()> {
    afresh(c, "keep_last: 2\nkeep_daily: 0")?;
    let released = std::fs::read(c.settings.released_agent.as_ref().context("no released agent")?)?;
    c.machine(A).write("/root/podman-etcd", released, 0o755)?;
    c.run(A, "/root/podman-etcd backup; /root/podman-etcd backup --scheduled")?;
    c.step(A, &format!("rm /root/podman-etcd; echo mine >{FORMER}/notes"))?;
    let old = list(c, A, "")?.backups;
    ensure!(old.len() == 2 && old.iter().all(|it| it.proven && it.path.starts_with(FORMER)), "it lists {old:?}");

    // There is room for a backup and its trial, but not with 15% of the disk left free.
    c.step(A, "mkdir -p /var/lib/podman-etcd; mount -t tmpfs -o size=1g small /var/lib/podman-etcd")?;
    c.step(A, "fallocate -l 800m /var/lib/podman-etcd/filler")?;
    expect(c, A, "backup --scheduled", 1, "not enough space in /var/lib/podman-etcd/backups")?;
    c.step(A, "umount /var/lib/podman-etcd")?;
    ensure!(list(c, A, "")?.backups == old, "a full disk has cost a backup");
    succeeds(c, A, "status", "the last proven backup here is")?;
    succeeds(c, A, "restore --latest --dry-run", &old[0].path)?;
    expect(c, A, "doctor", 1, "is in the data directory")?;

    c.machine(A).write(SETTINGS, "keep_last: 1\nkeep_daily: 0", 0o644)?;
    (0..2).try_for_each(|_| take_in_turn(c, A).map(drop))?;
    let moved = Vec::from_iter(old.iter().map(|it| Listed { path: it.path.replace(FORMER, FOLDER), ..it.clone() }));
    ensure!(list(c, A, "")?.backups[1..] == moved, "the old backups have not moved, or not stayed");
    c.run(A, &format!("test \"$(ls -A {FORMER})\" = notes; test -z \"$(find {FOLDER} -perm /077)\""))?;
    succeeds(c, A, &format!("backup verify {}", old[1].path), "is proven")
}

fn move_killed(c: &Cluster) -> Result<()> {
    c.install(A, c.settings.crash_agent.as_deref().context("no crash agent")?)?;
    afresh(c, "")?;
    let taken = take(c, A)?;
    c.step(A, &format!("mv {FOLDER} {FORMER}"))?;
    for point in ["move-described", "move-named"] {
        c.step(A, &format!("printf {point} >{CRASH_FILE}; $AGENT backup || test $? = 137; test ! -e {CRASH_FILE}"))?;
        let listed = list(c, A, "")?.backups;
        ensure!(matches!(&listed[..], [it] if it.proven), "after a kill at {point} it lists {listed:?}");
    }
    succeeds(c, A, "backup verify", &format!("{} is proven", taken.path))?;
    c.run(A, &format!("test ! -e {FORMER}; test $(ls -A {FOLDER} | wc -l) = 2")).map(drop)
}

fn hand_backup_kept(c: &Cluster) -> Result<()> {
    afresh(c, "")?;
    use_store(c, A, "keep_last: 2\nkeep_daily: 1")?;
    let everywhere = |wanted: usize| {
        let [here, there] = [list(c, A, "")?.backups, list(c, A, &format!("--from {STORE}"))?.backups];
        let sums = |all: &[Listed]| Vec::from_iter(all.iter().map(|it| it.sha256.clone()));
        ensure!(here.len() == wanted && sums(&here) == sums(&there), "it has {here:?}, and the remote {there:?}");
        c.run(A, &format!("test $(find {FOLDER} /srv/site-12 -mindepth 1 | wc -l) = {}", 4 * wanted)).map(drop)
    };
    succeeds(c, A, "backup --reason 'before the upgrade'", "Sent 1")?;
    let kept = list(c, A, "")?.backups.remove(0).path;
    succeeds(c, A, "backup --keep 30d", "Sent 1")?;
    succeeds(c, A, "backup --keep 2s", "Sent 1")?;
    (0..4).try_for_each(|_| take_in_turn(c, A).map(drop))?;
    everywhere(4)?;
    c.run(
        A,
        &format!("podman-etcd backup list | grep -E '^[0-9-]+ [0-9:]+ .* until deleted +before the upgrade +{kept}'"),
    )?;

    c.step(A, &format!("cp {kept} /root/mine.db"))?;
    refuses(c, A, "backup delete /root/mine.db --yes", "is no backup")?;
    refuses(c, A, &format!("backup delete {kept}"), "there is no terminal")?;
    everywhere(4)?;
    succeeds(c, A, &format!("backup delete {kept} --yes"), "Deleted 1")?;
    let off_site = list(c, A, &format!("--from {STORE}"))?.backups.remove(2).path;
    succeeds(c, A, &format!("backup delete {off_site} --yes"), "Deleted 1")?;
    everywhere(2)?;
    c.run(A, "rm /root/mine.db")?;
    afresh(c, "")
}

fn remote_is_as_said(c: &Cluster) -> Result<()> {
    let mut s3 = S3::find()?;
    let narrow = REMOTE.replace("s3:", "narrow:");
    afresh(c, &format!("to: {narrow}\nkeep_last: 2\nkeep_daily: 0"))?;
    c.machine(A).write("/root/.config/rclone/rclone.conf", s3.rclone_conf(), 0o600)?;
    s3.start(c)?;
    ensure!(c.run(A, "rclone mkdir --retries=1 narrow:another").is_err(), "the narrow key may create buckets");
    let there = || list(c, A, &format!("--from {narrow}")).map(|it| it.backups);
    (0..2).try_for_each(|_| take_in_turn(c, A).map(drop))?;

    c.step(A, &format!("rclone delete {REMOTE}"))?;
    ensure!(list(c, A, "")?.backups.iter().all(|it| !it.off_site), "an emptied remote is said to hold backups");
    expect(c, A, "doctor", 1, "lacks a sound copy of 2")?;
    succeeds(c, A, "backup --scheduled", "Sent 2 to")?;

    let [newest, older] = &there()?[..] else { anyhow::bail!("the remote does not have two") };
    let damage = "printf '\\252\\125' | dd of=/tmp/bad bs=1 seek=9000 conv=notrunc";
    c.step(A, &format!("rclone copyto {0} /tmp/bad; {damage}; rclone moveto -I /tmp/bad {0}", newest.path))?;
    let latest = format!("restore --latest --from {narrow} --dry-run");
    refuses(c, A, &latest, &format!("backup verify {}", newest.path))?;
    expect(c, A, &format!("backup verify {}", newest.path), 1, "is damaged")?;
    ensure!(!there()?[0].proven && !list(c, A, "")?.backups[0].off_site, "a damaged copy still counts");
    succeeds(c, A, &latest, &older.path)?;
    succeeds(c, A, "backup --scheduled", "Sent 2 to")?;
    succeeds(c, A, &format!("backup verify {}", newest.path), "is proven")?;

    s3.forbid_deleting(c, true)?;
    succeeds(c, A, "backup --scheduled", "expired backups stay at")?;
    let listed = list(c, A, "")?.backups;
    ensure!(there()?.len() == 3 && listed.len() == 3 && listed[2].path == newest.path, "it lists {listed:?}");
    expect(c, A, &format!("backup delete {} --yes", listed[1].path), 1, "is still there")?;
    s3.forbid_deleting(c, false)?;
    take_in_turn(c, A)?;
    ensure!(there()?.len() == 2 && list(c, A, "")?.backups.len() == 2, "what could not be deleted has stayed");

    // A key that may create the bucket still does.
    succeeds(c, A, "backup --scheduled --to s3:fresh/north", "Sent 2 to s3:fresh/north")?;
    drop(s3);
    refuses(c, A, "restore --latest --dry-run", &format!("Next: podman-etcd restore {FOLDER}/"))?;
    succeeds(c, A, "backup list", "cannot be asked")?;
    afresh(c, "")
}
