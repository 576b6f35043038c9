//! The services and timers that `setup` enables on a node.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::failure::Failure;
use crate::deadline::Deadline;
use crate::files;
use crate::sys::host::{program, services};
use crate::sys::store::versioned;

const TIMERS: [&str; 4] =
    ["podman-etcd-archive.timer", "podman-etcd-backup.timer", "podman-etcd-defrag.timer", "podman-etcd-metrics.timer"];
const BOOT_LINKS: &str = "/etc/systemd/system/multi-user.target.wants";
const TIMER_LINKS: &str = "/etc/systemd/system/timers.target.wants";
/// Names the services that were disabled before `setup`, so that its undo disables no others.
const RECORD: &str = "/etc/podman-etcd/setup.json";

#[derive(Default, Serialize, Deserialize)]
struct Record {
    enabled: Vec<String>,
}

fn timers(are_enabled: bool) -> impl Iterator<Item = String> {
    TIMERS
        .into_iter()
        .filter(move |timer| Path::new(TIMER_LINKS).join(timer).is_symlink() == are_enabled)
        .map(String::from)
}

fn record() -> Record {
    let text = files::read(Path::new(RECORD), 64 << 10).ok().flatten();
    text.and_then(|text| versioned::decode(&text).ok()).unwrap_or_default()
}

/// Those that [`enable`] would enable.
pub fn disabled() -> Vec<String> {
    services::not_at_boot().iter().map(|service| service.name.into()).chain(timers(false)).collect()
}

/// Those that [`disable`] would disable.
pub fn enabled_by_setup() -> Vec<String> {
    let is_cluster_service = |name: &String| services::CLUSTER.contains(&name.as_str());
    record().enabled.into_iter().filter(is_cluster_service).chain(timers(true)).collect()
}

/// `pcs cluster setup` leaves the services disabled, and then a node that is fenced never returns.
pub fn enable(deadline: Deadline) -> Result<(), Failure> {
    let (mut record, services) = (record(), services::not_at_boot());
    if !services.is_empty() {
        record.enabled.retain(|name| services.iter().all(|service| service.name != name));
        record.enabled.extend(services.iter().map(|service| service.name.into()));
        files::make_private_folder(files::folder_of(Path::new(RECORD)))?;
        files::write_durably(Path::new(RECORD), versioned::encode(&record).as_bytes(), 0o600)?;
    }
    program::run("systemctl", ["enable", "--no-reload"].into_iter().chain(services::CLUSTER), deadline)?.checked()?;
    program::run("systemctl", ["enable", "--now"].into_iter().chain(TIMERS), deadline)?.checked()?;
    // systemd does not sync its links, and the next boot may follow a fencing.
    let folders = Path::new(BOOT_LINKS).ancestors().take(2);
    Ok(folders.filter(|folder| folder.exists()).try_for_each(files::sync_folder)?)
}

/// The cluster's services go on running.
pub fn disable(deadline: Deadline) -> Result<(), Failure> {
    let (services, timers): (Vec<_>, Vec<_>) = enabled_by_setup().into_iter().partition(|it| !it.ends_with(".timer"));
    for (option, units) in [("--now", timers), ("--no-reload", services)].into_iter().filter(|(_, it)| !it.is_empty()) {
        program::run("systemctl", ["disable", option].into_iter().chain(units.iter().map(String::as_str)), deadline)?
            .checked()?;
    }
    Ok(files::remove(Path::new(RECORD)).map(drop)?)
}
