//! Which snapshot is restored, and what the other backups know.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rules::ops::backup::descent::{Descent, Latest};
use rules::ops::refuse;
use rules::state::advice::{Advice, word};

use crate::config::backup::{Remote, Settings};
use crate::deadline::secs;
use crate::engine::backup::{self, descent, off_site, source};
use crate::engine::failure::Failure;
use crate::error::Error;
use crate::format::{local_time, or_dash, table};
use crate::log;
use crate::ops::Run;
use crate::pair::instance::{Instance, Resource};
use crate::sys::store::backups::{Backup, Catalog};

/// A remote that the operator has not asked for must not hold a restore up for long.
const UNASKED: Duration = secs(20);

pub struct Choice {
    pub name: PathBuf,
    /// The highest revision of any backup.
    pub highest: u64,
    pub descent: Descent,
    /// Those that any backup is of.
    pub clusters: Vec<String>,
}

/// The proven one with the newest data, unless `file` names one.
pub fn make(
    instance: &Instance,
    settings: &Settings,
    file: Option<&Path>,
    from: Option<&Remote>,
    run: &mut Run,
) -> Result<Choice, Error> {
    let (agent, mut unseen) = (instance.agent(run.deadline), None);
    let mut or_nothing = |place: String, counts: bool, read: Result<Catalog, Failure>| {
        read.unwrap_or_else(|error| {
            log::warn(format_args!("cannot see the backups in {place}: {error}"));
            unseen = unseen.take().or(counts.then_some(place));
            Catalog::default()
        })
    };
    let folder = settings.folder.display().to_string();
    let local =
        or_nothing(folder.clone(), from.is_none(), backup::catalog(settings, Catalog::PATIENCE).map_err(Failure::from));
    let asked = from.cloned().or_else(|| Some(source::remote_in(file?)?.split().0));
    let remote = match (asked, settings.to.first()) {
        (Some(remote), _) => off_site::catalog(&remote, agent.deadline)?,
        (None, Some(to)) => or_nothing(to.to_string(), true, off_site::catalog(to, agent.deadline.within(UNASKED))),
        (None, None) => Catalog::default(),
    };
    local.unread.iter().chain(&remote.unread).for_each(log::warn);
    let all = || local.backups.iter().chain(&remote.backups);
    let descent = descent::known(&agent, all());

    let name = match file {
        Some(file) => backup::locate(settings, file),
        None => {
            let others =
                instance.cib.iter().flat_map(Resource::all).map(|it| it.id).filter(|id| *id != instance.resource.id);
            let others = Vec::from_iter(others);
            // Of equals the last is taken, which is this node's copy.
            let candidates = remote.backups.iter().chain(local.backups.iter().filter(|_| from.is_none()));
            let candidates = candidates.filter(|it| it.found_bytes.is_some() && !others.contains(&it.about.resource));
            let (mut candidates, place) = (Vec::from_iter(candidates), from.map_or(folder, Remote::to_string));
            // The first backup, which `setup` takes, holds nothing that could be meant.
            if candidates.iter().any(|it| it.about.revision > 1) {
                candidates.retain(|it| it.about.revision > 1);
            }
            let newest = latest(&candidates, &descent, &place, run)?;
            must_be_sure(newest, unseen)?;
            newest.path.clone()
        }
    };
    let (highest, clusters) = (all().map(|it| it.about.revision).max(), all().map(|it| it.about.cluster.clone()));
    Ok(Choice { name, highest: highest.unwrap_or(0), descent, clusters: clusters.collect() })
}

fn latest<'a>(backups: &[&'a Backup], descent: &Descent, place: &str, run: &mut Run) -> Result<&'a Backup, Error> {
    let (rivals, why) = match descent.latest(&Vec::from_iter(backups.iter().map(|it| it.candidate()))) {
        Latest::One(at) => return Ok(backups[at]),
        Latest::NoneProven => {
            return refuse(
                format!("there is no proven backup in {place}: none has passed a trial restore"),
                elsewhere(),
            );
        }
        Latest::Unrelated(ends) => (
            ends,
            "the backups are of clusters that are not known to be related, and each one's newest is listed above",
        ),
        Latest::Contradictory(both) => (
            both.into(),
            "of the two backups above, the later has the lower revision, so they may be of unrelated clusters",
        ),
    };
    let row = |at: usize| {
        let (backup, about) = (backups[at], &backups[at].about);
        let proven = if backup.is_proven() { "yes" } else { "no" };
        let (line, path) = (descent.line(&about.cluster).into(), backup.path.display().to_string());
        [line, local_time(about.taken), about.revision.to_string(), or_dash(about.keys), proven.into(), path]
    };
    let heads = ["FIRST CLUSTER", "TAKEN", "REVISION", "KEYS", "PROVEN", "NEWEST BACKUP"].map(String::from);
    run.say(&table([heads].into_iter().chain(rivals.into_iter().map(row))));
    let hint = "Name the one whose data you want. `backup delete` removes those that you no longer need.";
    refuse(why, Advice::run("podman-etcd restore BACKUP").after(hint))
}

/// On a rebuilt site, the only backups in sight can be those of the new, empty cluster.
fn must_be_sure(newest: &Backup, unseen: Option<String>) -> Result<(), Error> {
    let name = newest.path.display();
    match unseen {
        _ if newest.about.revision <= 1 => {
            refuse(format!("{name} is of a cluster that never took a write"), elsewhere())
        }
        Some(place) => refuse(
            format!("{place} cannot be read, and may hold newer backups, or another cluster's"),
            Advice::run(format!("podman-etcd restore {}", word(name))).after("To take the newest that can be seen:"),
        ),
        None => Ok(()),
    }
}

fn elsewhere() -> Advice {
    Advice::run("podman-etcd restore --latest --from REMOTE:PATH").after("Try the other node, or a remote:")
}
