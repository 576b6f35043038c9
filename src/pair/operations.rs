//! Which commands run, which were cut short, and whose turn it is to stop.

use jiff::Timestamp;
use rules::health::{Pair, Side};
use rules::ops::activity::{Operations, Running, Unfinished};
use rules::ops::lock::{LAPSES_AFTER, Stage};
use serde::de::IgnoredAny;

use super::audit::command;
use super::instance::Instance;
use crate::sys::host::command_lock;
use crate::sys::pacemaker::operations::Claims;

pub fn read(instance: &Instance, pair: &Pair, claims: Option<&Claims>) -> Operations {
    let now = Timestamp::now().as_second();
    let running = pair.sides().find_map(|side| {
        let job = side.notes.as_ref().and_then(|notes| notes.job.clone());
        let command = match claims.and_then(|claims| claims.of(side.name())) {
            // The last release makes no claim, and has only its note.
            None => job,
            Some(claim) if claim.stage != Stage::Holds => None,
            Some(claim) => is_alive(instance, side, claim.pid, now - claim.at).then(|| claim.command.clone()),
        };
        Some(Running { command: command?, node: side.name.clone() })
    });
    let Some(cib) = &instance.cib else { return Operations { running, ..Operations::default() } };
    let records =
        cib.record_keys(&instance.resource.id).into_iter().filter_map(|key| cib.record::<IgnoredAny>(&key).ok()?);
    let unfinished = records.map(|record| Unfinished {
        command: command_line(&record.words),
        node: record.node,
        began: record.began,
        stops_etcd: record.stops_etcd,
    });
    let is_running = |it: &Unfinished| {
        running
            .as_ref()
            .is_some_and(|run| it.command.split_once(' ').is_some_and(|(_, words)| words.starts_with(&run.command)))
    };
    let unfinished = unfinished.filter(|it| !is_running(it)).collect();
    Operations { running, unfinished, turn: cib.turn().filter(|turn| turn.stands(pair, now)) }
}

/// The peer's clock may be off, so its note counts too while a monitor would have cleared a stale one.
fn is_alive(instance: &Instance, side: &Side, pid: u32, age: i64) -> bool {
    if side.name == instance.node {
        return pid != std::process::id() && command_lock::is_held();
    }
    let is_noted = side.notes.as_ref().is_some_and(|notes| notes.job.is_some()) && side.place.is_started();
    age.unsigned_abs() <= LAPSES_AFTER.into() || is_noted
}

pub fn command_line(words: &[String]) -> String {
    command(["podman-etcd"].into_iter().chain(words.iter().map(String::as_str)))
}
