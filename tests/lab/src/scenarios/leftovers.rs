//! What podman, systemd and Pacemaker's tools leave behind, and whose files are whose.

use super::prelude::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(users_backups_kept, "Rejoins prune the agent's copies, and none of the user's with such names"),
        scenario!(failed_join_is_no_copy, "What a join leaves when it fails at once pushes no real copy out"),
        scenario!(storage_lost, "A container that has lost its storage is followed while it runs, and then replaced"),
        scenario!(slow_daemon_reload, "A daemon-reload that outlasts its deadline is asked for once"),
        scenario!(simulation_killed, "A crm_simulate that is killed with the agent leaves no copy of the CIB"),
    ]
}

/// Puts a script ahead of a program on the agent's path, for the time of `body`.
fn wrapped(c: &Cluster, program: &str, script: &str, body: impl FnOnce() -> Result<()>) -> Result<()> {
    let path = format!("/usr/local/sbin/{program}");
    c.machine(A).write(&path, format!("#!/bin/sh\n{script}\n"), 0o755)?;
    body().and(c.run(A, &format!("rm -f {path}")).map(drop))
}

fn users_backups_kept(c: &Cluster) -> Result<()> {
    moves::standby(c, A)?;
    let theirs = c.step(
        A,
        "cd /var/lib/etcd
         for day in 1 2 3; do
           ctl snapshot save snapshot-2020010$day-020000.db >/dev/null 2>&1
           cp -a member member-2020020$day-020000; cp member/snap/db snapshot-2020020$day-020000.db
         done
         echo *-2020*",
    )?;
    let before = c.set_aside(A)?;
    (0..3).try_for_each(|_| moves::standby(c, A))?;
    c.step(A, &format!("cd /var/lib/etcd; rm -r {theirs}"))?;
    ensure!(c.set_aside(A)?.is_disjoint(&before), "the agent's oldest copy is still there");
    let snapshots = c.run(A, "ls /var/lib/etcd/snapshot-*.db | wc -l")?;
    ensure!(snapshots == "3", "{snapshots} of the agent's snapshots are left");
    Ok(())
}

fn failed_join_is_no_copy(c: &Cluster) -> Result<()> {
    c.standby(A)?;
    c.step(
        A,
        "cd /var/lib/etcd; rm -r member podman-etcd/record.json
         here=http://127.0.0.1:12380 clients=http://127.0.0.1:12379
         etcd --data-dir . --name a --initial-cluster a=$here,b=http://127.0.0.1:12381 --initial-cluster-state existing \
           --listen-peer-urls $here --initial-advertise-peer-urls $here \
           --listen-client-urls $clients --advertise-client-urls $clients 2>/dev/null || true
         test -s member/snap/db; test ! -e member/wal",
    )?;
    let before = c.set_aside(A)?;
    c.unstandby(A)?;
    c.heal()?;
    ensure!(c.set_aside(A)? == before, "the unused database was set aside");
    Ok(())
}

fn storage_lost(c: &Cluster) -> Result<()> {
    let (members, since) = (c.member_ids()?, now());
    c.step(
        A,
        r#"list=$(echo /var/lib/containers/storage/*-containers/containers.json)
           jq 'map(select(.names != ["etcd"]))' $list >$list.new; mv $list.new $list
           podman container exists etcd
           if podman container inspect etcd; then false; fi
           rm /run/resource-agents/podman-etcd-etcd/memo.json"#,
    )?;
    c.throughout(6.0, || c.launched(A, since, 0))?;
    c.step(A, "kill -KILL $(pgrep -x etcd)")?;
    c.until("a new container", || Ok(c.run(A, "podman container inspect etcd").is_ok()))?;
    c.heal()?;
    c.same_members(&members)
}

fn slow_daemon_reload(c: &Cluster) -> Result<()> {
    let slow = r#"/usr/bin/systemctl "$@" || exit; [ "$1" != daemon-reload ] || { echo >>/run/reloads; sleep 8; }"#;
    wrapped(c, "systemctl", slow, || {
        c.run(A, ": >/run/reloads")?;
        moves::kill_etcd(c, A)?;
        // Longer than from one sweep to the next.
        pause(36.0);
        let reloads = c.run(A, "wc -l </run/reloads")?;
        ensure!(reloads == "1", "systemd was reloaded {reloads} times");
        c.run(A, "systemctl show -p Before libpod-$(podman inspect -f {{.Id}} etcd).scope | grep pacemaker").map(drop)
    })
}

fn simulation_killed(c: &Cluster) -> Result<()> {
    // It syncs its working copy as soon as that is written.
    let killed = r#"rm "$0"; /usr/sbin/crm_simulate "$@" >/run/plan.xml
        strace -o /run/simulation -e trace=fsync -e inject=fsync:signal=KILL /usr/sbin/crm_simulate "$@"
        kill -KILL $PPID"#;
    c.may_fail(&[A]);
    c.disable()?;
    c.standby(B)?;
    wrapped(c, "crm_simulate", killed, || {
        c.enable()?;
        c.eventually("a killed crm_simulate", || c.run(A, "grep 'killed by SIGKILL' /run/simulation").map(drop))
    })?;
    c.unstandby(B)?;
    c.run(A, r#"grep '<status code="0"' /run/plan.xml; rm /run/plan.xml /run/simulation"#)?;
    let copies = c.run(A, "find /var/lib/pacemaker /run /tmp -name 'shadow.*' -print -delete")?;
    ensure!(copies.is_empty(), "the CIB is still in {copies}");
    Ok(())
}
