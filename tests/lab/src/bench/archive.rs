//! A turn of the archive, what is at risk off-site, and a restore over many entries.

use crate::cluster::{A, Cluster};
use crate::scenarios::{archive, backups, restores, setup};
use crate::shell::{now, pause};
use anyhow::{Context, Result};

pub const AT_RISK: &str = "archive_at_risk";
const ENTRIES: i64 = 100_000;

/// The pieces of a week, by name alone: a turn opens only the newest.
const WEEK: &str = r#"cd /var/lib/podman-etcd/backups/archive/etcd
    IFS=_ read -r cluster version time index revision _ < <(ls *.gz | head -n 1)
    for at in $(seq $index $((index + 10079))); do
      : >${cluster}_${version}_${time}_${at}_${revision}_${time}_$((at + 1))_${revision}_$NODE.log.gz
    done"#;

/// Turns after a minute of the usual load, after ten times as many writes, and beside the pieces of a week.
pub fn turn(c: &Cluster) -> Result<()> {
    archive::begin(c, "keep_free_percent: 0")?;
    archive::turn(c, A)?;
    let before = c.revision(A)?;
    pause(60.0);
    let usual = c.revision(A)? - before;
    c.figure("turn_writes", usual as f64);
    timed_turn(c, "turn")?;
    write(c, 10 * usual)?;
    timed_turn(c, "tenfold")?;
    c.run(A, WEEK)?;
    write(c, usual)?;
    timed_turn(c, "week")?;
    c.run(A, "test $(ls /var/lib/podman-etcd/backups/archive/etcd | wc -l) -gt 10080").map(drop)
}

fn write(c: &Cluster, count: i64) -> Result<()> {
    let until = c.revision(A)? + count;
    while c.revision(A)? < until {
        c.ledger().burst(A, 1.0);
        pause(1.0);
    }
    Ok(())
}

fn timed_turn(c: &Cluster, name: &str) -> Result<()> {
    c.run(A, "sync --file-system /var/lib/etcd")?;
    let began = now();
    let said = c.step(A, "/usr/bin/time -f '%e %M' $AGENT backup archive 2>&1 | tail -1")?;
    let (seconds, kib) = said.split_once(' ').context("no time")?;
    c.figure(&format!("{name}_pause_s"), c.ledger().outage_since(began));
    c.figure(&format!("{name}_s"), seconds.parse()?);
    c.figure(&format!("{name}_peak_mib"), kib.parse::<f64>()? / 1024.0);
    Ok(())
}

/// The oldest write that S3 lacks, as S3's own listing shows it each second over two turns of one node's timer.
pub fn at_risk(c: &Cluster) -> Result<()> {
    setup::set_up(c)?;
    let _s3 = archive::use_s3(c, "")?;
    c.run(A.peer(), "systemctl disable --now podman-etcd-archive.timer")?;
    c.run(A, "podman-etcd backup --scheduled; podman-etcd backup archive")?;
    let newest = format!("rclone lsf {}/archive/etcd | cut -d_ -f6 | sort | tail -1", crate::s3::REMOTE);
    let (began, mut worst) = (now(), 0f64);
    while now() < began + 130.0 {
        let script = format!("date -ud $({newest} | sed -E 's/(....)(..)(..)T(..)(..)/\\1-\\2-\\3T\\4:\\5:/') +%s");
        // The time in a name is rounded up.
        worst = worst.max(now() + 1.0 - c.run(A, &script)?.parse::<f64>()?);
        pause(1.0);
    }
    c.figure("at_risk_s", worst);
    timed_turn(c, "sent")
}

pub fn restore(c: &Cluster) -> Result<()> {
    let timed = |name: &str, what: &str, saved: f64| {
        c.run(A, "sync --file-system /var/lib/etcd")?;
        let began = now();
        restores::restore(c, A, what, saved, c.revision(A)?)?;
        c.figure(name, c.ledger().last_jump().context("the revision did not jump")? - began);
        c.heal()
    };
    archive::begin(c, "keep_free_percent: 0")?;
    write(c, ENTRIES)?;
    let (saved, revision) = (now(), c.revision(A)?);
    archive::turn(c, A)?;
    timed("latest_s", "--latest", saved)?;
    timed("revision_s", &format!("--revision {revision}"), saved)?;
    let saved = now();
    timed("plain_s", &backups::take(c, A)?.path, saved)?;
    c.on_both(|node| {
        c.run(node, &format!("rm -rf {} /var/lib/etcd/{{member-*,snapshot-*}}", backups::FOLDER)).map(drop)
    })
}
