//! The operations, each with what it needs and what must hold after it.

use crate::cluster::IMAGE;
use crate::scenarios::archive;
use crate::scenarios::backups::{afresh, list, take};
use crate::scenarios::commands::{estrange, expect, succeeds};
use crate::scenarios::prelude::*;
use crate::scenarios::setup::{LAB_OPTIONS, add_blank_machine, allow_ssh, carry, issue_client};
use crate::scenarios::upgrades::both_run;
use crate::scenarios::witness;

#[derive(Clone, Copy)]
pub struct Row {
    /// Brings the pair to where the command has work to do, and gives its arguments. The number is the round.
    pub prepare: fn(&Cluster, usize) -> Result<String>,
    /// Checks that the job has been done, and only once since that time.
    pub check: fn(&Cluster, f64) -> Result<()>,
    pub node: Node,
    pub runs: Runs,
    pub asks: bool,
    pub is_recorded: bool,
    /// `status` works after its first step.
    pub has_status: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Runs {
    /// It means the same on both nodes.
    OnEither,
    /// It is about the node that it is begun on, and the other can finish it.
    ForItsNode,
    /// It changes only its own node's files.
    OnItsNode,
    /// The same, and a second run has a job of its own, for which it waits.
    InTurn,
    /// Its one step deletes what it was given, so after that there is nothing to run again.
    UsesUpItsInput,
    /// It switches the other node off.
    FencesPeer,
}

const PAIR: Row = Row {
    prepare: |_, _| Ok(String::new()),
    check: |c, _| at_rest(c),
    node: A,
    runs: Runs::OnEither,
    asks: true,
    is_recorded: true,
    has_status: true,
};
const NODE: Row = Row { runs: Runs::OnItsNode, is_recorded: false, ..PAIR };

fn at_rest(c: &Cluster) -> Result<()> {
    c.heal()?;
    c.await_can_stop(A)
}

fn launched(c: &Cluster, since: f64, times: [usize; 2]) -> Result<()> {
    at_rest(c)?;
    BOTH.into_iter().try_for_each(|node| c.launched(node, since, times[node as usize]))
}

fn events(c: &Cluster, since: f64, words: &str) -> Result<usize> {
    let filter = format!(
        r#"[.events[] | select((.at | sub("[.].*"; "Z") | fromdate) >= {since:.0} - 1 and (.reason | startswith("{words}")))] | length"#
    );
    let count = |node| {
        Ok(c.run(node, &format!("podman-etcd history --last 500 --format json | jq '{filter}'"))?.parse::<usize>()?)
    };
    BOTH.into_iter().map(count).sum()
}

pub const RESTART: Row =
    Row { prepare: |_, _| Ok("restart".into()), check: |c, since| launched(c, since, [1, 1]), ..PAIR };

pub const DEFRAG: Row = Row {
    prepare: |c, _| {
        c.ledger().may_be_compacted();
        Ok("defrag --compact".into())
    },
    check: |c, since| {
        for node in BOTH {
            ensure!(!c.etcd_said(node, since, "finished defragment")?.is_empty(), "{node:?} was left out");
        }
        launched(c, since, [0, 0])
    },
    ..PAIR
};

pub const CAN_STOP: Row = Row {
    prepare: |_, round| Ok(["can-stop --wait --timeout 4", "can-stop master-0 --wait --timeout 40"][round].into()),
    check: |c, _| {
        let yes = Vec::from_iter(BOTH.into_iter().filter(|node| c.run(*node, "podman-etcd can-stop").is_ok()));
        ensure!(yes.len() == 1, "{yes:?} can stop");
        succeeds(c, yes[0], "can-stop --release", "given the turn back")
    },
    asks: false,
    ..PAIR
};

pub const BACKUP: Row = Row {
    prepare: |c, _| afresh(c, "").map(|()| "backup".into()),
    check: |c, _| {
        c.run(A, r#"podman-etcd backup verify; test -z "$(find /var/lib/podman-etcd -name '.podman-etcd-*')""#)
            .map(drop)
    },
    runs: Runs::InTurn,
    asks: false,
    ..NODE
};

pub const VERIFY: Row = Row { prepare: |_, _| Ok("backup verify".into()), ..BACKUP };

pub const DELETE: Row = Row {
    prepare: |c, _| afresh(c, "").and_then(|()| take(c, A)).map(|backup| format!("backup delete {}", backup.path)),
    check: |c, _| list(c, A, "")?.backups.is_empty().then_some(()).context("the backup is still there"),
    runs: Runs::UsesUpItsInput,
    ..NODE
};

pub const ARCHIVE: Row = Row {
    prepare: |c, _| archive::begin(c, "").map(|()| "backup archive".into()),
    check: |c, _| {
        c.run(A, r#"podman-etcd backup list --format json | jq -e '[.spans[].ending] == ["open"]'"#).map(drop)
    },
    ..BACKUP
};

/// Gives the revision at which a key was there that is now deleted.
fn lose_a_key(c: &Cluster) -> Result<i64> {
    archive::begin(c, "")?;
    c.run(A, &format!("ctl put precious yes; echo {} >/root/saved", now()))?;
    let revision = c.revision(A)?;
    c.step(A, "ctl del precious")?;
    c.on_both(|node| archive::turn(c, node)).map(|()| revision)
}

pub const RESTORE_KEYS: Row = Row {
    prepare: |c, _| Ok(format!("restore --revision {} --prefix precious", lose_a_key(c)?)),
    check: |c, _| c.run(B, "ctl get precious -w json | jq -e '.kvs[0].version == 1'").map(drop),
    ..NODE
};

pub const RESTORE_REVISION: Row = Row {
    prepare: |c, _| {
        c.may_fail(&BOTH);
        Ok(format!("restore --revision {}", lose_a_key(c)?))
    },
    ..RESTORE
};

pub const RESTORE: Row = Row {
    prepare: |c, _| {
        c.may_fail(&BOTH);
        afresh(c, "")?;
        c.run(A, &format!("ctl put precious yes; echo {} >/root/saved", now()))?;
        take(c, A)?;
        take(c, B)?;
        c.step(A, "ctl del precious").map(|_| "restore --latest".into())
    },
    check: |c, since| {
        at_rest(c)?;
        c.await_write(None, now())?;
        c.ledger().write_off_between(c.run(A, "cat /root/saved")?.parse()?, c.ledger().last_jump().context("no jump")?);
        ensure!(events(c, since, "restored ")? == 1, "it was not restored exactly once");
        c.run(B, "ctl get precious | grep yes").map(drop)
    },
    ..PAIR
};

pub const REJOIN: Row = Row {
    prepare: |_, _| Ok("rejoin".into()),
    check: |c, since| {
        at_rest(c)?;
        ensure!(c.logged(B, since, "[rejoin]")?, "the node has not rejoined");
        c.launched(A, since, 0)
    },
    node: B,
    runs: Runs::ForItsNode,
    ..PAIR
};

fn diverge(c: &Cluster) -> Result<()> {
    c.may_fail(&BOTH);
    estrange(c)?;
    let since = now();
    c.enable()?;
    BOTH.into_iter().try_for_each(|node| c.await_log(node, since, "[diverged]"))
}

fn ordered_once(c: &Cluster, since: f64) -> Result<()> {
    at_rest(c)?;
    ensure!(events(c, since, "going on alone, as ordered")? == 1, "there was not exactly one order");
    c.never_seeded(B, since)
}

pub const REJOIN_DIVERGED: Row =
    Row { prepare: |c, _| diverge(c).map(|()| "rejoin".into()), check: ordered_once, ..REJOIN };

pub const SEED: Row = Row { prepare: |c, _| diverge(c).map(|()| "seed".into()), node: A, ..REJOIN_DIVERGED };

pub const WITNESS: Row = Row {
    prepare: |_, _| Ok("witness set file:///mnt/nas/site".into()),
    check: |c, since| witness::armed(c).and_then(|()| launched(c, since, [0, 0])),
    ..PAIR
};
pub const WITNESS_REMOVE: Row = Row {
    prepare: |_, _| Ok("witness remove".into()),
    check: |c, since| witness::settled(c, "none").and_then(|()| launched(c, since, [0, 0])),
    ..PAIR
};

pub const TUNE: Row = Row {
    prepare: |_, _| Ok("tune --profile fast --fence-time 1 --boot-alone".into()),
    check: |c, since| {
        c.on_both(|node| {
            c.run(node, "grep token: /etc/corosync/corosync.conf; systemctl is-enabled podman-etcd-boot-alone")
                .map(drop)
        })?;
        launched(c, since, [0, 0])
    },
    ..PAIR
};

pub const TUNE_UNDO: Row = Row {
    prepare: |_, _| Ok("tune --undo".into()),
    check: |c, since| {
        let script =
            "if grep token: /etc/corosync/corosync.conf || systemctl is-enabled podman-etcd-boot-alone; then false; fi";
        c.on_both(|node| c.run(node, script).map(drop))?;
        launched(c, since, [0, 0])
    },
    ..PAIR
};

pub const DRILL: Row = Row {
    prepare: |c, _| {
        c.may_be_fenced(B);
        // The lab's node would boot before corosync has missed it. It would then hear of its own fencing, and stop.
        c.slow_devices(0.0, 12.0);
        Ok(format!("drill {}", c.name(B)))
    },
    check: |c, since| {
        at_rest(c)?;
        ensure!(events(c, since, "fenced ")? == 1, "the node was not fenced just once");
        c.step(A, "crm_resource --resource fence-B --meta --delete-parameter podman-etcd-off-ms").map(drop)
    },
    runs: Runs::FencesPeer,
    has_status: false,
    ..PAIR
};

fn one_ca(c: &Cluster) -> Result<()> {
    let script = "cd /etc/podman-etcd; test ! -e authority/next.pem; openssl verify -CAfile tls/ca.crt tls/node.pem >&2
        test $(grep -c BEGIN tls/ca.crt) = 1; cksum authority/ca.pem tls/ca.crt";
    ensure!(c.run(A, script)? == c.run(B, script)?, "the nodes have two CAs");
    c.await_can_stop(A)
}

fn setup() -> String {
    format!("setup --image {IMAGE} {LAB_OPTIONS}")
}

pub fn set_up_again(c: &Cluster) -> Result<()> {
    succeeds(c, A, &format!("{} --yes", setup()), "REDUNDANT")?;
    issue_client(c)
}

pub const SETUP: Row = Row {
    prepare: |c, _| {
        c.may_fail(&BOTH);
        Ok(setup())
    },
    check: |c, _| one_ca(c),
    has_status: false,
    ..PAIR
};

pub const INIT: Row = Row {
    prepare: |c, _| {
        c.disable()?;
        c.on_both(|node| c.step(node, "podman rm --force etcd; find /var/lib/etcd -mindepth 1 -delete").map(drop))?;
        c.step(A, "pcs resource refresh etcd")?;
        c.eventually("both to have no data", || succeeds(c, A, "init --dry-run", "Makes")).map(|()| "init".into())
    },
    check: |c, _| {
        let made = BOTH.into_iter().filter(|node| c.run(*node, "test -e /var/lib/etcd/member").is_ok()).count();
        ensure!(made == 1, "{made} nodes have a cluster");
        c.enable()?;
        c.await_can_stop(A)
    },
    ..PAIR
};

pub const UNDO: Row = Row {
    prepare: |_, _| Ok("setup --undo --delete-data --delete-backups".into()),
    check: |c, _| {
        let script = "test ! -e /etc/podman-etcd; test ! -e /var/lib/etcd/member; if cibadmin --query --scope configuration | grep podman.etcd; then false; fi";
        c.on_both(|node| c.run(node, script).map(drop))
    },
    ..PAIR
};

pub const RENEW: Row = Row {
    prepare: |_, round| Ok(format!("certs renew --days {}", 100 + round)),
    check: |c, since| {
        let ends_soon = "if openssl x509 -checkend 9000000 -in /etc/podman-etcd/tls/node.pem; then false; fi";
        c.on_both(|node| c.run(node, ends_soon).map(drop))?;
        launched(c, since, [0, 0])
    },
    ..PAIR
};

pub const CLIENT: Row = Row {
    prepare: |c, _| c.run(A, "rm -rf /root/app").map(|_| "certs client app --out /root/app".into()),
    check: |c, _| {
        let files = "--cacert /root/app/ca.crt --cert /root/app/client.crt --key /root/app/client.key";
        c.run(A, &format!("etcdctl {files} --endpoints https://$HOST:2379 get key")).map(drop)
    },
    ..NODE
};

pub const CERTS_INSTALL: Row = Row {
    prepare: |c, _| {
        expect(c, A, "certs renew --yes --no-ssh --timeout 1", 1, "timed out")?;
        carry(c, A).map(|file| format!("certs install {file}"))
    },
    check: |c, _| {
        c.run(B, "openssl x509 -checkend 9000000 -in /etc/podman-etcd/tls/node.pem")?;
        succeeds(c, A, "certs renew --abandon --yes", "given up")
    },
    node: B,
    runs: Runs::UsesUpItsInput,
    ..NODE
};

pub const ROTATE: Row = Row {
    prepare: |c, _| c.await_can_stop(A).map(|()| "certs rotate-ca".into()),
    check: |c, since| {
        one_ca(c)?;
        issue_client(c)?;
        // A second rotation would restart each member twice more.
        launched(c, since, [2, 2])
    },
    ..PAIR
};

fn tag(round: usize) -> String {
    format!("localhost/etcd:round{round}")
}

fn each_left_once(c: &Cluster, since: f64) -> Result<()> {
    at_rest(c)?;
    for node in BOTH {
        c.never_seeded(node, since)?;
        let stops = c.agent_log(node, since)?.iter().filter(|line| line.contains("[leave]")).count();
        ensure!(stops == 1, "{node:?} has left {stops} times");
    }
    Ok(())
}

pub const UPGRADE: Row = Row {
    prepare: |c, round| {
        c.on_both(|node| c.build_image(node, &tag(round), &format!("echo {round} >build")))?;
        Ok(format!("upgrade {}", tag(round)))
    },
    check: |c, since| {
        each_left_once(c, since)?;
        both_run(c, &c.run(A, "crm_resource -r etcd -g image | grep round")?)
    },
    ..PAIR
};

pub const PARAMETER: Row =
    Row { prepare: |_, round| Ok(format!("setup --set election_timeout=200{round}")), check: each_left_once, ..PAIR };

pub const REPLACE: Row = Row {
    prepare: |c, round| {
        c.may_fail(&[B]);
        let (old, name, address) = (c.name(B), format!("spare-{round}"), format!("192.0.2.3{round}"));
        c.fail_over(B)?;
        let replace = format!("replace {old} --name {name} --address {address}");
        expect(c, A, &format!("{replace} --yes"), 1, "pcs cluster node add")?;
        add_blank_machine(c, &name, &address)?;
        allow_ssh(c).map(|()| replace)
    },
    check: |c, since| one_ca(c).and_then(|()| c.launched(A, since, 0)),
    runs: Runs::ForItsNode,
    ..PAIR
};
