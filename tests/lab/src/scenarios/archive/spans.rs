//! What ends a span, what mends one, and the proof.

use super::super::backups::{FOLDER, STORE, take, use_store};
use super::super::commands::{expect, refuses, succeeds};
use super::super::prelude::*;
use super::super::{CRASH_FILE, setup};
use super::{begin, json, pieces, turn, use_s3};
use crate::s3::S3;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        setup::on_new_pair(scenario!(
            gaps_named_and_filled,
            "Damage and a gap end a span, unless the peer has sent the entries"
        )),
        scenario!(
            archive_is_proven,
            "A replay gives the next backup, with authentication on, and a forged entry is found"
        )
        .spoils_cluster(),
        scenario!(turn_killed, "A turn that dies leaves no gap, here or off-site").needs(Needs::CrashAgent),
    ]
}

fn endings(c: &Cluster, node: Node, options: &str) -> Result<Vec<String>> {
    let listed = json(c, node, &format!("backup list {options}"))?;
    let spans = listed["spans"].as_array().context("there are no spans")?;
    Ok(spans.iter().map(|span| span["ending"].as_str().unwrap_or_default().into()).collect())
}

fn backups(c: &Cluster, node: Node) -> Result<usize> {
    Ok(c.run(node, &format!("ls {FOLDER}/*.db 2>/dev/null | wc -l"))?.parse()?)
}

fn gaps_named_and_filled(c: &Cluster) -> Result<()> {
    S3::find()?;
    setup::set_up(c)?;
    c.may_fail(&[B]);
    c.on_both(|node| c.run(node, "systemctl disable --now podman-etcd-archive.timer").map(drop))?;
    succeeds(c, B, "backup archive", "Started a backup")?;
    c.until("the backup that begins a span", || Ok(backups(c, B)? == 1))?;
    let mut revisions = Vec::new();
    for _ in 0..4 {
        pause(1.0);
        revisions.push(c.revision(A)?);
        c.on_both(|node| turn(c, node))?;
    }
    c.step(A, &format!("printf 'rot' | dd of=$(ls {}/*.gz | sed -n 2p) bs=1 seek=300 conv=notrunc", pieces()))?;
    let (early, late) = (revisions[0], revisions[2]);
    refuses(c, A, &format!("restore --revision {late} --yes"), "is damaged")?;
    refuses(c, A, "restore --latest --yes", "breaks off after revision")?;
    succeeds(c, A, &format!("restore --revision {early} --dry-run"), &format!("revision {early}"))?;
    expect(c, A, "backup verify --archive", 1, "has damaged pieces")?;
    ensure!(endings(c, A, "")? == ["damage"], "the span does not end at the damage");
    succeeds(c, A, "restore --latest --dry-run", "later entries cannot be used")?;
    // The log still has the entries.
    turn(c, A)?;
    ensure!(endings(c, A, "")? == ["open"], "the span is not whole again");

    let _s3 = use_s3(c, "")?;
    c.on_both(|node| succeeds(c, node, "backup --scheduled", "Sent").and_then(|()| turn(c, node)))?;
    let backups_before = backups(c, B)?;
    c.cut_power(&[B])?;
    c.await_write(Some(A), now())?;
    // With so many entries, the peer is sent a snapshot, and never has them in its log.
    let missed = c.revision(A)? + 100;
    c.until("a long log", || {
        c.ledger().burst(A, 2.0);
        pause(2.0);
        Ok(c.revision(A)? > missed + 22_000)
    })?;
    c.rejoin(B)?;
    c.eventually("a backup after the gap", || succeeds(c, B, "backup archive", "Started a backup"))?;
    succeeds(c, B, "backup archive", "")?;
    c.until("that backup", || Ok(backups(c, B)? == backups_before + 1))?;
    c.until("its end", || Ok(c.run(B, "systemctl is-active podman-etcd-backup || true")? == "inactive"))?;
    turn(c, B)?;
    ensure!(endings(c, B, "")? == ["open", "gap"], "the gap is not named");
    refuses(c, B, &format!("restore --revision {missed} --dry-run"), "outside every span")?;
    turn(c, A)?;
    succeeds(c, B, &format!("restore --revision {missed} --dry-run"), &format!("revision {missed}"))?;
    succeeds(c, B, "history", "continues no span")
}

fn archive_is_proven(c: &Cluster) -> Result<()> {
    begin(c, "")?;
    expect(c, A, "backup verify --archive", 3, "no entries lead")?;
    turn(c, A)?;
    let users = "ctl user add root:pass; ctl user grant-role root root; ctl user add guest:pass
        for name in $(for file in $(find /etc/kubernetes -name 'etcd-peer-*.crt'); do
            openssl x509 -in $file -noout -subject | sed 's/.*CN *= *//'; done | sort -u); do
            ctl user add --no-password $name; ctl user grant-role $name root
        done";
    let flawed = "ctl put marker aaaaaaaa; ctl put leased 1 --lease $(ctl lease grant 900 | cut -d ' ' -f 2)";
    c.step(A, &format!("{users}; {flawed}; ctl auth enable; ! ctl --user guest:pass put denied 1; ctl put allowed 1; ctl auth disable"))?;
    succeeds(c, A, "backup --scheduled", "Proved the archive")?;
    succeeds(c, A, "status", "; proven ")?;
    let second = expect(c, A, "backup --scheduled", 0, "Took and proved")?;
    ensure!(!second.text.contains("Proved the archive"), "it is proven more than once a day");

    c.step(A, "ctl put marker bbbbbbbb; ctl put after 1")?;
    take(c, A)?;
    succeeds(c, A, "backup verify --archive", "is proven")?;
    let forge = "f=$(ls *.gz | tail -1); zcat $f | LC_ALL=C sed s/bbbbbbbb/cccccccc/ | gzip >forged; mv forged $f";
    c.step(A, &format!("cd {}; {forge}", pieces()))?;
    expect(c, A, "backup verify --archive", 1, "does not give the keys")?;
    succeeds(c, A, "status --format prometheus", "archive_proof_failed{resource=\"etcd\",member=\"master-0\"} 1")?;
    ensure!(endings(c, A, "")?.contains(&"damage".into()), "the forged piece is still in its span");
    Ok(())
}

fn turn_killed(c: &Cluster) -> Result<()> {
    begin(c, "")?;
    use_store(c, A, "")?;
    take(c, A)?;
    turn(c, A)?;
    for point in ["archive-drafted", "archive-named"] {
        pause(1.5);
        c.step(A, &format!("echo {point} >{CRASH_FILE}; ! podman-etcd backup archive; rm -f {CRASH_FILE}"))?;
        turn(c, A)?;
        let ends = [endings(c, A, "")?, endings(c, A, &format!("--from {STORE}"))?];
        ensure!(ends == [["open"], ["open"]], "after a kill at {point}, the spans end so: {ends:?}");
        c.run(A, &format!("diff <(ls -A {} | grep -v json) <(ls /srv/site-12/archive/etcd)", pieces()))?;
    }
    Ok(())
}
