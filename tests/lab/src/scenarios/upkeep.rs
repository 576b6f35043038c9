//! `can-stop`, `defrag`, etcd's own settings and its alarms.

use super::commands::{self, expect, refuses, succeeds};
use super::prelude::*;
use super::setup::{on_new_pair, set_up};
use crate::cluster::IMAGE;
use etcd_client::{AlarmAction, AlarmOptions, AlarmType, DeleteOptions};

const SETTINGS: &str = "/etc/podman-etcd/etcd.yaml";

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(openshift_keeps_its_jobs, "On OpenShift certificates are shown, and the operator's jobs are refused"),
        scenario!(can_stop_guards, "can-stop lets either voter go, and never the only one"),
        scenario!(drill_times_takeover, "A drill shows a device that cannot switch, and times one that can"),
        scenario!(defrag_in_turn, "No member is defragmented while it leads, and the timer acts only on need"),
        scenario!(corrupt_member_named, "`status` leads away from a flagged member, and its loss is survived"),
        scenario!(corrupt_never_seeds, "A member that may be corrupt does not outlive its peer without an order"),
        scenario!(user_unknown_to_etcd, "A refusal of every request is told with its cure, and is no hang"),
        scenario!(settings_applied, "A bad key is named and costs no failover, and a restart raises a full quota")
            .spoils_cluster(),
        on_new_pair(scenario!(settings_tried_first, "restart stops nothing for settings that etcd cannot serve with")),
        scenario!(defrag_checks_room, "A peer whose disk has just filled is not defragmented"),
        scenario!(not_enabled_at_boot, "`status` and `doctor` tell of services that would not start at boot"),
    ]
}

fn link(c: &Cluster) -> Result<()> {
    c.on_both(|node| commands::link(c, node))
}

fn openshift_keeps_its_jobs(c: &Cluster) -> Result<()> {
    link(c)?;
    let shown = c.run(A, "podman-etcd certs")?;
    ensure!(shown.contains("etcd-serving") && shown.contains("port 2379") && !shown.contains("unknown"), "{shown}");
    let (setup, replace) = (format!("setup --image {IMAGE}"), format!("replace {}", c.name(B)));
    let jobs = [&setup, &replace, "upgrade other", "certs renew", "certs rotate-ca", "certs client app"];
    jobs.into_iter().try_for_each(|job| refuses(c, A, &format!("{job} --yes"), "on OpenShift"))
}

fn can_stop_guards(c: &Cluster) -> Result<()> {
    link(c)?;
    let [a, b] = BOTH.map(|node| c.name(node));
    c.await_can_stop(A)?;
    succeeds(c, A, &format!("can-stop {b}"), &format!("{b} can stop"))?;
    expect(c, A, "can-stop nobody", 3, "is not among")?;
    c.standby(B)?;
    for node in BOTH {
        expect(c, node, &format!("can-stop {a}"), 1, &format!("only {a} has the current data"))?;
        succeeds(c, node, &format!("can-stop {b}"), "serves as the only voter")?;
    }
    expect(c, A, "can-stop --wait --timeout 1", 1, "must not stop")?;
    c.unstandby(B)?;
    succeeds(c, A, "can-stop --wait", "can stop")?;
    c.fail_over(A)?;
    c.rejoin(A)
}

fn drill_times_takeover(c: &Cluster) -> Result<()> {
    link(c)?;
    let drill = format!("drill {} --yes", c.name(B));
    refuses(c, B, &drill, "its own drill")?;
    c.set_fence_device(B, FenceDevice::Fails);
    expect(c, A, &drill, 1, "could not be fenced")?;
    c.set_fence_device(B, FenceDevice::Works);
    c.may_be_fenced(B);
    let since = now();
    // The lab's node boots before corosync has missed it. It would hear of its own fencing, and stop.
    c.rack.outlet(B).held_off = true;
    c.on_both(|node| match node {
        A => succeeds(c, A, &format!("{drill} --reason quarterly"), "REDUNDANT again"),
        B => c.await_alone(A).and_then(|()| c.boot(B)),
    })?;
    c.two_voters()?;
    let history = c.run(A, "podman-etcd history | grep quarterly | tail -1")?;
    let said = history.split("was out for ").nth(1).and_then(|rest| rest.split(' ').next());
    let (said, felt) = (said.context("no outage in the history")?.parse::<f64>()?, c.ledger().outage_since(since));
    ensure!((said - felt).abs() < 2.0, "the drill says {said} s, and the writers waited {felt} s");
    c.run(A, "{ podman-etcd doctor || true; } | grep \"if $PEER is lost: .* + device 0\"")?;
    c.step(A, "crm_resource --resource fence-B --meta --delete-parameter podman-etcd-off-ms").map(drop)
}

/// Turns the keys under a prefix into free pages.
pub fn free_keys(c: &Cluster, prefix: &str) -> Result<()> {
    let prefixed = Some(DeleteOptions::new().with_prefix());
    c.etcd(A)?.call(30.0, async |client| client.delete(prefix, prefixed).await)?;
    c.run(A, &format!("ctl --command-timeout 30s compact --physical {}", c.revision(A)?))?;
    pause(1.0);
    Ok(())
}

fn defrag_in_turn(c: &Cluster) -> Result<()> {
    link(c)?;
    let size = |node| anyhow::Ok(c.etcd(node)?.status()?.db_size() >> 20);
    succeeds(c, A, "defrag --if-needed --scheduled", "No member needs it")?;
    c.fill(105)?;
    free_keys(c, "ballast/")?;
    refuses(c, A, "defrag", "there is no terminal")?;
    succeeds(c, A, "defrag --dry-run", "nothing was changed")?;
    c.make_leader(A)?;
    let since = now();
    succeeds(c, B, "defrag --if-needed --scheduled --reason hourly", "Done")?;
    ensure!(size(A)?.max(size(B)?) < 10, "the space was not given back");
    let said = |node, words| c.eventually(words, || c.etcd_said(node, since, words)?.first().copied().context("never"));
    let order = [said(B, "finished defragment")?, said(B, "became leader")?, said(A, "starting defragment")?];
    ensure!(order.is_sorted(), "a member was defragmented while it led, or beside the other: {order:?}");
    succeeds(c, B, "history", "hourly")?;

    c.standby(B)?;
    succeeds(c, A, "defrag --scheduled", "Skipped this turn")?;
    succeeds(c, A, "defrag --yes", "a pause in all reads and writes")?;
    c.unstandby(B)
}

/// As etcd's own check does, which names no member where it cannot tell.
pub fn flag(c: &Cluster, member: Option<Node>) -> Result<()> {
    let mut options = AlarmOptions::new();
    options.with_member(member.map_or(Ok(0), |node| c.member_id(node))?);
    c.note("raising the CORRUPT alarm");
    let since = now();
    c.etcd(A)?
        .call(3.0, async |client| client.alarm(AlarmAction::Activate, AlarmType::Corrupt, Some(options)).await)?;
    c.await_warning(member.unwrap_or(A), since, "may be corrupt")
}

fn corrupt_member_named(c: &Cluster) -> Result<()> {
    c.may_fail(&BOTH);
    let (before, since) = (c.set_aside(A)?, now());
    flag(c, Some(A))?;
    c.follow(A, &c.await_advice(A, "CORRUPT")?)?;
    c.heal()?;
    c.never_seeded(A, since)?;
    ensure!(c.set_aside(A)? != before, "the flagged member kept its data");
    flag(c, Some(B))?;
    c.fail_over(B)?;
    c.rejoin(B)
}

fn corrupt_never_seeds(c: &Cluster) -> Result<()> {
    c.may_fail(&BOTH);
    let since = now();
    flag(c, None)?;
    c.cut_power(&[B])?;
    c.await_fencing(B, since)?;
    c.await_log(A, since, "does not go on alone")?;
    c.signal_etcd(A, "KILL")?;
    c.stays_down(8.0)?;
    c.never_seeded(A, since)?;
    let next = c.await_advice(A, "does not go on alone")?;
    ensure!(next.command == "pcs cluster start", "the peer's return must come first: {next:?}");
    c.step(A, "$AGENT seed --yes")?;
    c.await_alone(A)?;
    c.rejoin(B)
}

fn user_unknown_to_etcd(c: &Cluster) -> Result<()> {
    c.step(
        A,
        "ctl user add root:lab; ctl user grant-role root root
               ctl user add etcd-client --no-password; ctl user grant-role etcd-client root; ctl auth enable",
    )?;
    let since = now();
    c.throughout(12.0, || BOTH.into_iter().try_for_each(|node| c.launched(node, since, 0)))?;
    for node in BOTH {
        let mut next = c.await_advice(node, &format!("on {}, etcd's authentication is on", c.name(node)))?;
        next.command = next.command.replace("exec -it", "exec").replace("--user root", "--user root:lab");
        c.follow(node, &next)?;
    }
    c.run(A, "ctl auth disable; for name in $(ctl user list); do ctl user delete $name; done").map(drop)
}

fn write_settings(c: &Cluster, text: &str) -> Result<()> {
    BOTH.into_iter().try_for_each(|node| c.machine(node).write(SETTINGS, text, 0o600))
}

fn settings_applied(c: &Cluster) -> Result<()> {
    link(c)?;
    c.be_patient(120.0);
    c.step(A, &format!("ctl compact --physical {} || true; ctl defrag --cluster", c.revision(A)?))?;
    write_settings(c, "quota-backend-bytes: 8388608\r\nauto-compaction-retention: 1\r\n")?;
    c.step(A, &format!("pcs resource update etcd settings_file={SETTINGS} run_cmd_opts=--max-wals=9 --wait=100"))?;
    c.heal()?;
    c.await_warning(A, c.began(), "etcd ignores --max-wals in run_cmd_opts")?;
    expect(c, A, "doctor", 1, "etcd ignores --max-wals")?;

    c.machine(A).write(SETTINGS, "quota-bytes: 1", 0o600)?;
    refuses(c, A, "restart --yes", "\"quota-bytes\" is no setting of etcd")?;
    c.fail_over(B)?;
    c.run(A, "grep -x 'quota-backend-bytes: 8388608' /var/lib/etcd/config.yaml")?;
    c.machine(A).write(SETTINGS, "quota-backend-bytes: 8388608", 0o600)?;
    c.rejoin(B)?;

    let (members, mut keys) = (c.member_ids()?, 0..);
    c.until("the quota to be reached", || {
        let key = format!("kept/{:?}", keys.next());
        Ok(c.etcd(B)?.call(3.0, async |client| client.put(key, vec![0; 1_000_000], None).await).is_err())
    })?;
    c.await_advice(A, "NOSPACE")?;
    c.await_warning(A, c.began(), "[no-space]")?;
    write_settings(c, "quota-backend-bytes: 67108864")?;
    succeeds(c, B, "restart --yes", "Cleared NOSPACE")?;
    c.same_members(&members)
}

fn settings_tried_first(c: &Cluster) -> Result<()> {
    set_up(c)?;
    c.be_patient(120.0);
    let (since, b) = (now(), c.name(B));
    let usual = std::fs::read_to_string(c.machine(A).path(SETTINGS))?;
    let add = |node, line: &str| c.machine(node).write(SETTINGS, format!("{usual}{line}\n"), 0o600);
    let recover = || write_settings(c, &usual).and_then(|()| c.await_can_stop(A));
    let no_http2 = "cipher-suites: [TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384]";
    let other_key = "cipher-suites: [TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256]\ntls-max-version: TLS1.2";
    c.fill(2)?;
    for (line, words) in [
        (no_http2, "AES_128_GCM_SHA256"),
        ("max-request-bytes: 10", "too large"),
        ("auth-token: none", "etcd cannot serve with these settings"),
        (other_key, "etcd.yaml"),
        ("quota-backend-bytes: 1000000", "not above the size of the database"),
    ] {
        add(A, line)?;
        refuses(c, A, "restart --yes", words)?;
        recover()?;
    }
    for route in ["", "--no-ssh"] {
        add(B, no_http2)?;
        refuses(c, A, &format!("restart {route} --yes"), &format!("on {b}, etcd.yaml: etcd cannot serve"))?;
        c.await_advice(B, "etcd cannot serve")?;
        recover()?;
    }
    add(A, "tls-min-version: TLS1.3")?;
    add(B, "tls-max-version: TLS1.2")?;
    refuses(c, A, "restart --yes", "no TLS version or cipher suite in common")?;
    BOTH.into_iter().try_for_each(|node| c.launched(node, since, 0))?;

    add(A, "tls-max-version: TLS1.2")?;
    succeeds(c, A, "restart --no-ssh --yes", "same members")?;
    add(B, "tls-min-version: TLS1.3")?;
    c.await_advice(A, "in common with the one that runs")?;

    // Neither a restart in place nor a whole start takes such settings up.
    BOTH.into_iter().try_for_each(|node| add(node, no_http2))?;
    c.step(A, "podman rm --force --time 0 etcd")?;
    c.heal()?;
    c.disable()?;
    c.enable()?;
    c.await_warning(A, since, "keeping the settings of the last start")?;
    c.heal()?;
    recover()
}

fn defrag_checks_room(c: &Cluster) -> Result<()> {
    link(c)?;
    c.be_patient(120.0);
    c.use_small_disk(B, 500)?;
    c.await_can_stop(A)?;
    let since = now();
    c.step(B, "fallocate -l $(( $(df --output=avail -B1 /var/lib/etcd | tail -1) - 20000000 )) /var/lib/etcd/filler")?;
    refuses(c, A, "defrag --no-ssh --yes", &format!("on {}, not enough space", c.name(B)))?;
    c.step(B, "rm /var/lib/etcd/filler")?;
    for node in BOTH {
        ensure!(c.etcd_said(node, since, "starting defragment")?.is_empty(), "{} was defragmented", c.name(node));
    }
    c.use_usual_disk(B)
}

fn not_enabled_at_boot(c: &Cluster) -> Result<()> {
    link(c)?;
    c.step(B, "systemctl disable corosync pacemaker")?;
    expect(c, B, "doctor", 2, "fix: systemctl enable corosync pacemaker")?;
    let cause = format!("on {}, corosync and pacemaker are not enabled at boot", c.name(B));
    c.await_advice(B, &cause)?;
    c.follow(A, &c.await_advice(A, &cause)?)?;
    c.await_can_stop(A)?;
    c.fail_over(B)?;
    c.rejoin(B)
}
