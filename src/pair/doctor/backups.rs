//! Whether backups are taken on this node.

use std::path::Path;

use super::Remotes;
use super::timers::{self, enabling, has};
use crate::config::backup::{DEFAULT_FOLDER, FILE};
use crate::deadline::secs;
use crate::engine::agent::Agent;
use crate::engine::backup::{self, off_site};
use crate::engine::failure::Failure;
use crate::pair::audit::{Check, Finding, Level, found};
use crate::pair::last_backup::LastBackup;

const CHECK: Check = Check::Backups;
const TIMER: &str = "podman-etcd-backup.timer";
const SERVICE: &str = "podman-etcd-backup.service";

pub fn audit(agent: &Agent, last: &Result<LastBackup, Failure>, remotes: Remotes) -> Finding {
    let last = match last {
        Ok(last) => last,
        Err(error @ Failure::BackupSettings(_)) => {
            return found(CHECK, error).but(Level::Warning, "settings that can be read", format!("vi {FILE}"));
        }
        Err(error) => {
            return found(CHECK, error).but(Level::Warning, "a folder that can be read", format!("vi {FILE}"));
        }
    };
    let finding = judge(found(CHECK, last), &timers::states(&[TIMER, SERVICE], agent.deadline));
    if finding.level >= Level::Warning { finding } else { exposure(agent, remotes).unwrap_or(finding) }
}

/// Backups that are not where they are safe, or not where they are said to be.
fn exposure(agent: &Agent, remotes: Remotes) -> Option<Finding> {
    let settings = backup::settings(agent).ok()?;
    let mut own = backup::catalog(&settings, secs(1)).ok()?.own(&agent.node.name, &agent.resource);
    let warning = |what: String, wanted: String, fix: &str| Some(found(CHECK, what).but(Level::Warning, wanted, fix));
    let inside = |folder: &Path| format!("{} is in the data directory, and goes with that", folder.display());
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
    if let Some(former) = settings
        .former
        .as_ref()
        .filter(|it| own.iter().any(|old| old.path.starts_with(it) && (old.is_here() || !old.packed().is_empty())))
    {
        let wanted = format!("its backups in {DEFAULT_FOLDER}, where the next backup moves them if there is room");
        return warning(inside(former), wanted, "podman-etcd backup --scheduled");
    }
    if real(&settings.folder).starts_with(real(&agent.params.data_dir)) {
        let wanted = "a `folder` outside it, and the backups moved there".into();
        return warning(inside(&settings.folder), wanted, &format!("vi {FILE}"));
    }
    // A remote that cannot be asked fails the timer's turn, which is reported.
    let to = settings.to.first().filter(|_| remotes == Remotes::Ask)?;
    let lost = off_site::confirm(to, &mut own, agent.deadline.within(secs(3))).ok()?.1.lost.len();
    let what = format!("{to} lacks a sound copy of {lost} of the backups that were sent there");
    (lost > 0).then(|| warning(what, "each of them off-site".into(), "podman-etcd backup --scheduled"))?
}

/// `states` has a paragraph for the timer, and one for the service.
fn judge(finding: Finding, states: &str) -> Finding {
    let (timer, service) = states.split_once("\n\n").unwrap_or_default();
    if has(service, "ActiveState=failed") {
        let finding = Finding { found: format!("the last scheduled backup failed, and {}", finding.found), ..finding };
        return finding.but(
            Level::Warning,
            "a proven backup at each turn",
            format!("podman-etcd backup --scheduled && systemctl reset-failed {SERVICE}"),
        );
    }
    let enable = enabling(TIMER, timer);
    finding.unless(has(timer, "ActiveState=active"), Level::Note, "backups on a schedule, on both nodes", enable)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_schedule_is_a_note_and_a_failed_turn_a_warning() {
        let level = |timer: &str, service: &str| {
            let states = format!("LoadState=loaded\nActiveState={timer}\n\nLoadState=loaded\nActiveState={service}\n");
            judge(found(CHECK, ""), &states).level
        };
        assert_eq!(level("active", "inactive"), Level::Ok);
        assert_eq!(level("inactive", "inactive"), Level::Note);
        assert_eq!(level("active", "failed"), Level::Warning);
    }
}
