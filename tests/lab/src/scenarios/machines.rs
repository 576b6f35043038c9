//! Nodes with their own kernel and disk, on which a power cut loses what was written and not synced.

use super::commands::succeeds;
use super::prelude::*;
use super::setup::{on_new_pair, set_up};
use super::{CRASH_FILE, crashes, restores};

/// A build with crash points leaves out the sync of a file while this exists.
const NO_SYNC: &str = "/run/podman-etcd-no-sync";
const SERIAL: &str = "openssl x509 -in /etc/podman-etcd/tls/node.pem -noout -serial";

pub fn scenarios() -> Vec<Scenario> {
    let all = [
        scenario!(as_on_openshift, "The handover and a failover with oom=-997, which namespaces do not allow"),
        scenario!(real_cut_of_both, "Both lose power under load. Unsynced data is gone, and no acknowledged write is"),
        scenario!(real_cuts_in_seed, "The survivor loses power at each step of its seed"),
        scenario!(real_cuts_in_restore, "Both lose power at each step of a restore"),
        on_new_pair(scenario!(real_cuts_in_renewal, "Both lose power at each step of a renewal, and at its end")),
        on_new_pair(scenario!(missing_sync_is_found, "The same cut breaks a build that leaves one sync out")),
    ];
    all.map(|it| it.needs(Needs::VirtualMachines)).into()
}

fn as_on_openshift(c: &Cluster) -> Result<()> {
    let check = "test $(cat /proc/$(podman inspect -f '{{.State.Pid}}' etcd)/oom_score_adj) = -997";
    c.on_both(|node| c.run(node, check).map(drop))?;
    moves::power_cut(c, c.leader()?)?;
    c.on_both(|node| c.run(node, check).map(drop))
}

fn black_out(c: &Cluster) -> Result<()> {
    c.cut_power(&BOTH)?;
    c.on_both(|node| c.boot(node).and_then(|()| c.await_boot(node)))
}

fn real_cut_of_both(c: &Cluster) -> Result<()> {
    let members = c.member_ids()?;
    c.ledger().burst(c.leader()?, 20.0);
    pause(8.0);
    c.run(A, "echo 1 >/root/synced; sync /root/synced /root; echo 1 >/root/unsynced")?;
    black_out(c)?;
    c.run(A, "test -s /root/synced; test ! -s /root/unsynced").context("this was no real power cut")?;
    c.heal()?;
    c.same_members(&members)
}

fn real_cuts_in_seed(c: &Cluster) -> Result<()> {
    ["halted", "recorded", "patched", "launched", "served", "finished"].into_iter().try_for_each(|step| {
        crashes::blackout_in_seed(c, &format!("seed-{step}"))?;
        c.heal()
    })
}

fn real_cuts_in_restore(c: &Cluster) -> Result<()> {
    let steps = ["staged", "disabled", "held", "taken", "recorded", "offered"].map(|step| format!("restore-{step}"));
    steps.iter().map(String::as_str).chain(["rebuild-cleared", "seed-served"]).try_for_each(|point| {
        restores::cut_short(c, point, &BOTH)?;
        c.heal()
    })
}

fn renewing_pair(c: &Cluster) -> Result<()> {
    c.on_both(|node| c.install(node, c.settings.crash_agent.as_deref().context("no crash agent")?))?;
    set_up(c)?;
    c.may_fail(&BOTH);
    c.on_both(|node| c.run(node, "sync").map(drop))
}

/// Cuts the power as soon as a renewal has ended, and says whether both nodes still have their new certificates.
fn renewal_lasts(c: &Cluster) -> Result<bool> {
    let renewed = c.step(A, &format!("podman-etcd certs renew --yes >&2; {SERIAL}; ssh $PEER {SERIAL}"))?;
    black_out(c)?;
    let kept = BOTH.map(|node| c.run(node, SERIAL).unwrap_or_default());
    Ok(renewed == kept.join("\n"))
}

fn real_cuts_in_renewal(c: &Cluster) -> Result<()> {
    renewing_pair(c)?;
    for step in 1.. {
        let script =
            format!("printf step-{step} >{CRASH_FILE}; podman-etcd certs renew --yes || true; test -e {CRASH_FILE}");
        if c.step(A, &script).is_ok() {
            ensure!(step > 2, "a renewal has only {} steps", step - 1);
            break;
        }
        black_out(c)?;
        c.heal()?;
        succeeds(c, A, "certs renew --yes", "Renewed")?;
    }
    c.run(A, &format!("rm {CRASH_FILE}"))?;
    ensure!(renewal_lasts(c)?, "a renewal that had ended did not outlast a power cut");
    Ok(())
}

fn missing_sync_is_found(c: &Cluster) -> Result<()> {
    renewing_pair(c)?;
    c.on_both(|node| c.run(node, &format!("cp /etc/podman-etcd/tls/node.pem /root; sync; touch {NO_SYNC}")).map(drop))?;
    ensure!(!renewal_lasts(c)?, "a file that was never synced has outlasted a power cut");
    c.on_both(|node| c.run(node, "cp /root/node.pem /etc/podman-etcd/tls").map(drop))
}
