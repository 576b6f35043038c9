//! Whether this node archives etcd's log, and whether the site could be rebuilt from its remote.

use jiff::Timestamp;

use super::timers::{self, enabling, has};
use crate::config::backup::FILE;
use crate::engine::agent::Agent;
use crate::engine::backup;
use crate::pair::audit::{Check, Finding, Level, found};
use crate::pair::last_backup::LastBackup;

const TIMER: &str = "podman-etcd-archive.timer";
/// Several turns, and a backup that begins a span.
const LATE_SECONDS: i64 = 600;

/// The check of the backups reports settings that cannot be read.
pub fn audit(agent: &Agent, last: LastBackup) -> Vec<Finding> {
    let Ok(settings) = backup::settings(agent) else { return Vec::new() };
    let timer = timers::states(&[TIMER], agent.deadline);
    let says = found(
        Check::Archive,
        last.archive.as_ref().map_or("etcd's log is not archived here".into(), ToString::to_string),
    );
    let late = last.archive.as_ref().map(|it| {
        it.unsent_seconds.max(it.until.map(|until| Timestamp::now().as_second() - until.as_second())).unwrap_or(0)
    });
    let mut findings = vec![match last.archive.and_then(|it| it.proof?.problem) {
        _ if !has(&timer, "ActiveState=active") => {
            says.but(Level::Note, "a turn each minute, on both nodes", enabling(TIMER, &timer))
        }
        Some(_) => {
            says.but(Level::Warning, "a proven archive", "podman-etcd backup && podman-etcd backup verify --archive")
        }
        None => {
            says.unless(late < Some(LATE_SECONDS), Level::Warning, "a turn each minute", "podman-etcd backup archive")
        }
    }];
    if let (Some(to), None, Some(_)) = (settings.to.first(), settings.recipient, &agent.params.plain) {
        let what = format!("the site could not be rebuilt from {to}, which lacks its CA and settings");
        let wanted = "a `recipient`, which is the public key that `podman-etcd backup keygen FILE` prints";
        findings.push(found(Check::Archive, what).but(Level::Warning, wanted, format!("vi {FILE}")));
    }
    findings
}
