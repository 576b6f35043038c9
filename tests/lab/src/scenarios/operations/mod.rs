//! Every command that changes things: killed after each step, run twice at once, and answered late.

mod lock;
mod table;

use serde::Deserialize;

use super::CRASH_FILE;
use super::commands::link;
use super::prelude::*;
use super::setup::{allow_ssh, bare, on_new_pair, set_up};
use table::{Row, Runs};

pub fn scenarios() -> Vec<Scenario> {
    macro_rules! each {
        ($($name:literal: $body:expr;)*) => {
            [$(Scenario::new($name, "Killed after each step, run twice at once, and answered late", $body).needs(Needs::CrashAgent)),*]
        };
    }
    let on_openshift = each! {
        "every_way_restart": |c| shared(c, &[table::RESTART]);
        "every_way_defrag": |c| shared(c, &[table::DEFRAG]);
        "every_way_can_stop": |c| shared(c, &[table::CAN_STOP]);
        "every_way_backup": |c| shared(c, &[table::BACKUP, table::VERIFY, table::DELETE]);
        "every_way_restore": |c| shared(c, &[table::RESTORE]);
        "every_way_archive": |c| shared(c, &[table::ARCHIVE, table::RESTORE_KEYS, table::RESTORE_REVISION]);
        "every_way_rejoin": |c| shared(c, &[table::REJOIN, table::REJOIN_DIVERGED]);
        "every_way_seed": |c| shared(c, &[table::SEED]);
        "every_way_tune": |c| shared(c, &[table::TUNE, table::TUNE_UNDO]);
        "every_way_drill": |c| shared(c, &[table::DRILL]);
    };
    let plain = each! {
        "every_way_setup": |c| on(c, bare, &[table::SETUP, table::INIT, table::UNDO]).and_then(|()| table::set_up_again(c));
        "every_way_certs": |c| on(c, set_up, &[table::RENEW, table::CLIENT, table::CERTS_INSTALL, table::ROTATE]);
        "every_way_upgrade": |c| on(c, set_up, &[table::UPGRADE, table::PARAMETER]);
        "every_way_witness": |c| on(c, set_up, &[table::WITNESS, table::WITNESS_REMOVE]);
        "every_way_replace": |c| on(c, set_up, &[table::REPLACE]);
    };
    lock::scenarios().into_iter().chain(on_openshift).chain(plain.map(on_new_pair)).collect()
}

/// What a command says of itself with `--format json`, and its exit code.
#[derive(Debug, Deserialize)]
pub struct Outcome {
    #[serde(skip)]
    pub code: i32,
    pub changed: bool,
    pub outcome: String,
    pub message: String,
}

/// The exit code, standard output and standard error.
fn run(c: &Cluster, node: Node, arguments: &str) -> Result<(i32, String, String)> {
    let script = format!(
        "said=$(mktemp); code=0; out=$(podman-etcd {arguments} --format json 2>$said) || code=$?
        jq -cn --argjson code $code --arg out \"$out\" --rawfile said $said '[$code, $out, $said]'; rm $said"
    );
    let (code, out, said): (i32, String, String) = serde_json::from_str(&c.run(node, &script)?)?;
    c.note(format!("{}# podman-etcd {arguments}\n{said}exit {code}", c.name(node)));
    Ok((code, out, said))
}

pub fn json(c: &Cluster, node: Node, arguments: &str) -> Result<Outcome> {
    let (code, out, said) = run(c, node, arguments)?;
    Ok(Outcome { code, ..serde_json::from_str(&out).with_context(|| format!("`{arguments}` gave no JSON: {said}"))? })
}

/// Leaves ssh off again, as the other scenarios on this cluster expect it.
fn shared(c: &Cluster, rows: &[Row]) -> Result<()> {
    on(c, |c| c.on_both(|node| link(c, node)), rows)?;
    c.on_both(|node| c.run(node, "systemctl disable --now ssh").map(drop))
}

fn on(c: &Cluster, make_pair: fn(&Cluster) -> Result<()>, rows: &[Row]) -> Result<()> {
    c.be_patient(150.0);
    c.on_both(|node| c.install(node, c.settings.crash_agent.as_deref().context("no crash agent")?))?;
    make_pair(c)?;
    allow_ssh(c)?;
    for (round, way) in [twice_and_late, killed].into_iter().enumerate() {
        for row in rows {
            let (arguments, since) = ((row.prepare)(c, round)?, now());
            way(c, row, &arguments).with_context(|| format!("`{arguments}`"))?;
            (row.check)(c, since).with_context(|| format!("after `{arguments}`"))?;
        }
    }
    Ok(())
}

/// A first run waits at its question, while two others run at once. Only one of the three may change anything.
fn twice_and_late(c: &Cluster, row: &Row, arguments: &str) -> Result<()> {
    let (node, yes) = (row.node, if row.asks { "--yes" } else { "" });
    if row.asks {
        let script = format!(
            r#"cd /root; rm -f late.* answer; mkfifo answer
            systemd-run --collect -E HOME=/root --same-dir bash -c 'exec 3<>answer; cd /
                script -qfc "podman-etcd {arguments} --format json >/root/late.json" /root/late.log <&3; touch /root/late.end'"#
        );
        c.step(node, &script)?;
        c.eventually("the question", || c.run(node, "cat /root/late.log >&2; grep 'Type yes' /root/late.log"))?;
    }
    let second = if row.runs == Runs::OnEither { node.peer() } else { node };
    let outcomes = std::thread::scope(|scope| {
        let runs = [node, second].map(|node| scope.spawn(move || json(c, node, &format!("{arguments} {yes}"))));
        runs.map(|run| run.join().ok().context("a thread panicked")?).into_iter().collect::<Result<Vec<_>>>()
    })?;
    let done = outcomes.iter().filter(|it| it.code == 0 && it.changed).count();
    let is_idle = |it: &&Outcome| !it.changed;
    let is_right = match row.runs {
        Runs::InTurn => done == 2,
        _ => done == 1 && outcomes.iter().filter(is_idle).count() == 1,
    };
    ensure!(is_right, "two runs at once gave {outcomes:?}");
    if row.asks {
        // The no is for a second question.
        c.step(node, "printf 'yes\nno\n' >/root/answer")?;
        let late =
            c.eventually("the late run to end", || c.run(node, "test -e /root/late.end; cat /root/late.json"))?;
        let late: Outcome = serde_json::from_str(&late)?;
        c.note(format!("the late yes: {late:?}"));
        ensure!(!late.changed, "a late yes has changed the pair: {}", late.message);
    }
    Ok(())
}

fn record(c: &Cluster, node: Node) -> Result<String> {
    c.run(node, "cibadmin --query --scope crm_config | xmllint --xpath 'string(//*[starts-with(@name, \"podman_etcd_unfinished\")]/@value)' -")
}

/// Kills the command between a step and its record, at each step in turn, and runs it again from the other node.
fn killed(c: &Cluster, row: &Row, arguments: &str) -> Result<()> {
    let (mut node, mut seen, mut step) = (row.node, Vec::new(), 1);
    let arguments = format!("{arguments} {}", if row.asks { "--yes" } else { "" });
    // A command may be one node's part of another, which is on record already.
    let others = record(c, node)?;
    for _ in 0..60 {
        let armed = Vec::from_iter(BOTH.into_iter().filter(|each| *each == node || row.runs != Runs::FencesPeer));
        armed.iter().try_for_each(|each| c.run(*each, &format!("printf step-{step} >{CRASH_FILE}")).map(drop))?;
        let (code, _, said) = run(c, node, &arguments)?;
        let crashes = armed.into_iter().filter(|each| c.run(*each, &format!("rm {CRASH_FILE}")).is_err()).count();
        let record = Some(record(c, node)?).filter(|it| *it != others).unwrap_or_default();
        if crashes == 0 {
            ensure!(code == 0 && !seen.is_empty(), "it has ended with {code}, after {} kills: {said}", seen.len());
            ensure!(record.is_empty(), "it has left the record {record}");
            c.figure("kills", seen.len() as f64);
            return Ok(());
        }
        ensure!(record.is_empty() != row.is_recorded, "after a kill, the record is `{record}`");
        if row.is_recorded && seen.is_empty() && row.has_status {
            let shows = |each| c.run(each, "podman-etcd status | grep '^unfinished: '");
            c.eventually("status to show it", || shows(A).and(shows(B)))?;
        }
        // A step that was killed is done again, so the next kill must then come one step later.
        let begun =
            serde_json::from_str::<serde_json::Value>(&record).unwrap_or_default()["journal"]["begun"].to_string();
        // Each new attempt may name another cluster or certificate.
        let begun: String =
            begun.split('"').filter(|it| !it.chars().all(|c| c.is_ascii_hexdigit() || c == ':')).collect();
        let begun = begun.replace(|c: char| c.is_ascii_digit(), "");
        let stage = said.lines().rfind(|line| line.contains(" s  ")).and_then(|line| line.split_once(" s  "));
        let place = (begun, stage.map(|(_, stage)| stage.to_owned()).filter(|it| !it.starts_with("finishing on")));
        step = if seen.contains(&place) { step + 1 } else { 1 };
        seen.push(place);
        match row.runs {
            Runs::UsesUpItsInput => return Ok(()),
            Runs::InTurn | Runs::OnItsNode | Runs::FencesPeer => {}
            Runs::OnEither | Runs::ForItsNode => node = node.peer(),
        }
    }
    anyhow::bail!("it never ends")
}
