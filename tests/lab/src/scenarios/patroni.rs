//! Patroni with PostgreSQL as the client, over etcd's JSON gateway and with the manual's settings.

use super::commands::succeeds;
use super::prelude::*;
use super::setup::{issue_client, set_up, with_real_programs};
use super::{backups, restores, upgrades};
use crate::cluster::ANNEX;

const APPLICATIONS: &str = include_str!("../../../../docs/applications.md");
const ISSUE: &str = "certs client patroni --no-common-name --out /root/patroni --yes";
/// The `ttl` of the manual's settings.
const LOCK_SECONDS: f64 = 70.0;

pub fn scenarios() -> Vec<Scenario> {
    let all = [
        scenario!(patroni_through_failovers, "The primary stays through a failover under each profile"),
        scenario!(patroni_through_upkeep, "It stays through authentication, an upgrade and a CA rotation"),
        scenario!(patroni_through_restore, "The manual's steps around a restore keep the primary"),
    ];
    all.map(with_real_programs).into()
}

fn give_certificate(c: &Cluster) -> Result<()> {
    succeeds(c, A, ISSUE, "Issued")?;
    ["ca.crt", "client.crt", "client.key"].into_iter().try_for_each(|name| {
        let content = c.machine(A).read(&format!("/root/patroni/{name}"))?;
        c.rack.annex.write(&format!("/etc/patroni/etcd/{name}"), content, 0o644)
    })
}

fn sql(c: &Cluster, member: u8, query: &str) -> Result<String> {
    c.on_annex(&format!("psql -h {ANNEX} -p 543{member} -U postgres -Atc \"{query}\""))
}

/// The primary, and then the replica.
fn start_members(c: &Cluster) -> Result<()> {
    for (member, is_replica) in [(1, "f"), (2, "t")] {
        c.on_annex(&format!(
            "systemd-run --collect -u db{member} --uid postgres -p KillMode=mixed patroni-member {member} {ANNEX}"
        ))?;
        c.until("PostgreSQL", || Ok(sql(c, member, "select pg_is_in_recovery()")? == is_replica))?;
    }
    Ok(())
}

fn pair_with_patroni(c: &Cluster) -> Result<()> {
    set_up(c)?;
    c.start_annex()?;
    give_certificate(c)?;
    let settings = APPLICATIONS.split("```yaml\n").find(|block| block.starts_with("etcd3:")).context("no settings")?;
    let settings = settings.split("```").next().unwrap_or_default();
    let address = |text: &str, (old, node)| text.replace(&format!("{old}:"), &format!("{}:", c.ip(node)));
    let settings = address(&address(settings, ("192.0.2.1", A)), ("192.0.2.2", B));
    c.rack.annex.write("/etc/patroni/etcd.yml", settings, 0o644)?;
    c.rack.annex.write("/usr/local/bin/patroni-member", include_str!("../../node/patroni-member"), 0o755)?;
    start_members(c)?;
    sql(c, 1, "create table lab (at float)").map(drop)
}

/// Waits until the first member has renewed its lock, and its writes reach the second.
fn await_work(c: &Cluster) -> Result<()> {
    let since = now();
    c.until("both members to hear from etcd", || {
        let log = c.rack.annex.journal(since, &[])?;
        Ok(log.contains("I am (db1), the leader with the lock") && log.contains("following a leader (db1)"))
    })?;
    sql(c, 1, &format!("insert into lab values ({since})"))?;
    c.until("the replica to have the row", || Ok(sql(c, 2, &format!("select 1 from lab where at = {since}"))? == "1"))
}

/// The timeouts alone must carry the primary through, with no help from `failsafe_mode`.
fn endures(c: &Cluster, fault: impl FnOnce() -> Result<()>) -> Result<()> {
    let (since, started) = (now(), sql(c, 1, "select pg_postmaster_start_time()")?);
    fault()?;
    await_work(c)?;
    ensure!(sql(c, 1, "select pg_postmaster_start_time()")? == started, "the primary was restarted");
    let log = c.rack.annex.journal(since, &[])?;
    ensure!(!["demot", "failsafe"].iter().any(|it| log.to_lowercase().contains(it)), "Patroni lost its lock: {log}");
    Ok(())
}

fn patroni_through_failovers(c: &Cluster) -> Result<()> {
    pair_with_patroni(c)?;
    c.slow_devices(3.0, 0.0);
    for profile in ["steady", "fast"] {
        c.eventually("ssh", || c.run(A, "ssh $PEER true"))?;
        succeeds(c, A, &format!("tune --profile {profile} --yes"), "Done")?;
        for victim in BOTH {
            endures(c, || c.fail_over(victim))?;
            c.rejoin(victim)?;
        }
    }
    Ok(())
}

fn patroni_through_upkeep(c: &Cluster) -> Result<()> {
    pair_with_patroni(c)?;
    c.be_patient(150.0);
    let users = "ctl role add patroni; ctl role grant-permission patroni --prefix=true readwrite /service/
        ctl user add patroni:PASSWORD; ctl user grant-role patroni patroni";
    endures(c, || c.step(A, users).and_then(|_| upgrades::enable_authentication(c)))?;
    endures(c, || succeeds(c, A, &format!("upgrade {} --yes", upgrades::next_image(c)?), "Both members run"))?;
    endures(c, || {
        succeeds(c, A, "certs rotate-ca --pause --yes", "Both CAs are trusted")?;
        give_certificate(c)?;
        issue_client(c)?;
        succeeds(c, A, "certs rotate-ca --yes", "The CA is replaced")
    })?;
    endures(c, || moves::power_cut(c, c.leader()?))
}

fn patroni_through_restore(c: &Cluster) -> Result<()> {
    pair_with_patroni(c)?;
    c.be_patient(120.0);
    let saved = now();
    let backup = backups::take(c, A)?;
    c.on_annex("systemctl stop db2; systemctl stop db1")?;
    restores::restore(c, A, &backup.path, saved, c.revision(A)?)?;
    let (restored, lock) = (now(), || c.run(A, "ctl get /service/lab/leader --print-value-only"));
    ensure!(lock()? == "db1", "the old lock has not come back");
    c.until("the old lock to expire", || Ok(lock()?.is_empty()))?;
    ensure!(now() - restored < LOCK_SECONDS + 10.0, "the lock has outlived its ttl");
    start_members(c)?;
    await_work(c)
}
