//! Which snapshot is restored, and what the other backups know.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rules::ops::backup::descent::{Descent, Latest};
use rules::ops::refuse;
use rules::state::advice::{Advice, word};

use super::moment::Way;
use crate::config::backup::{Remote, Settings};
use crate::deadline::{Deadline, secs};
use crate::engine::agent::Agent;
use crate::engine::archive::{self, Archive};
use crate::engine::backup::{self, descent, off_site};
use crate::engine::failure::Failure;
use crate::error::Error;
use crate::format::{local_time, or_dash, table};
use crate::log;
use crate::ops::Run;
use crate::pair::instance::{Instance, Resource};
use crate::sys::store::archive::{self as stored, Note, Progress, Stored};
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

/// The backups on this node and at a remote.
#[derive(Clone)]
pub struct Shelf {
    /// Those that may be chosen. Of equals the last is taken, which is this node's copy.
    candidates: Vec<Backup>,
    all: Vec<Backup>,
    pub descent: Descent,
    /// The remote that has been read.
    remote: Option<Remote>,
    /// Only the remote counts.
    is_remote_only: bool,
    /// Where the candidates are, and a place that may have more and cannot be read.
    place: String,
    unseen: Option<String>,
}

impl Shelf {
    /// `asked` is a remote that the operator has named.
    pub fn read(
        instance: &Instance,
        agent: &Agent,
        asked: Option<Remote>,
        is_remote_only: bool,
    ) -> Result<Shelf, Error> {
        let (settings, mut unseen) = (backup::settings(agent)?, None);
        let mut or_nothing = |place: String, counts: bool, read: Result<Catalog, Failure>| {
            read.inspect_err(|error| {
                log::warn(format_args!("cannot see the backups in {place}: {error}"));
                unseen = unseen.take().or(counts.then_some(place));
            })
            .ok()
        };
        let folder = settings.folder.display().to_string();
        let local = backup::catalog(&settings, Catalog::PATIENCE).map_err(Failure::from);
        let local = or_nothing(folder.clone(), !is_remote_only, local).unwrap_or_default();
        let (remote, there) = match (asked, settings.to.first()) {
            (Some(remote), _) => Some((off_site::catalog(&remote, agent.deadline)?, remote)),
            (None, Some(to)) => or_nothing(to.to_string(), true, off_site::catalog(to, agent.deadline.within(UNASKED)))
                .zip(Some(to.clone())),
            (None, None) => None,
        }
        .map_or_else(Default::default, |(catalog, remote)| (Some(remote), catalog));
        local.unread.iter().chain(&there.unread).for_each(log::warn);
        let others = instance.cib.iter().flat_map(Resource::all).map(|it| it.id).filter(|id| *id != agent.resource);
        let others = Vec::from_iter(others);
        let candidates = there.backups.iter().chain(local.backups.iter().filter(|_| !is_remote_only));
        let candidates = candidates.filter(|it| it.found_bytes.is_some() && !others.contains(&it.about.resource));
        let (candidates, all) = (candidates.cloned().collect(), [local.backups, there.backups].concat());
        let place = remote.as_ref().filter(|_| is_remote_only).map_or(folder, Remote::to_string);
        Ok(Shelf { candidates, descent: descent::known(agent, &all), all, remote, is_remote_only, place, unseen })
    }

    /// For a pair that has no resource yet.
    pub fn at(remote: &Remote, deadline: Deadline) -> Result<Shelf, Error> {
        let all = off_site::catalog(remote, deadline)?.backups;
        let (candidates, place) =
            (all.iter().filter(|it| it.found_bytes.is_some()).cloned().collect(), remote.to_string());
        let (descent, remote) = (descent::described(&all), Some(remote.clone()));
        Ok(Shelf { candidates, descent, all, remote, is_remote_only: true, place, unseen: None })
    }

    /// The proven one with the newest data.
    pub fn latest(&self, run: &mut Run) -> Result<&Backup, Error> {
        let mut candidates = Vec::from_iter(&self.candidates);
        // The first backup, which `setup` takes, holds nothing that could be meant.
        if candidates.iter().any(|it| it.about.revision > 1) {
            candidates.retain(|it| it.about.revision > 1);
        }
        let newest = latest(&candidates, &self.descent, &self.place, run)?;
        let name = newest.path.display();
        match &self.unseen {
            Some(place) if newest.about.revision > 1 => refuse(
                format!("{place} cannot be read, and may hold newer backups, or another cluster's"),
                Advice::run(format!("podman-etcd restore {}", word(name)))
                    .after("If `backup list` shows a span beyond it, --revision goes further. To take the newest backup in sight:"),
            ),
            _ => Ok(newest),
        }
    }

    pub fn proven(&self, name: &Path) -> Option<&Backup> {
        self.candidates.iter().find(|it| it.path == name && it.is_proven())
    }

    /// The backup from which the newest data is reached, and the way from there.
    pub fn newest_data(&self, archive: Archive, run: &mut Run) -> Result<(Backup, Option<Way>), Error> {
        let newest = self.latest(run)?;
        let way = Way::latest(archive, newest);
        self.must_have_data(&newest.path, way.as_ref().map_or(0, |it| it.end().revision).max(newest.about.revision))?;
        Ok((way.as_ref().filter(|way| way.has_entries()).map_or(newest, Way::backup).clone(), way))
    }

    /// On a rebuilt site, the only data in sight can be that of the new, empty cluster.
    fn must_have_data(&self, name: &Path, revision: u64) -> Result<(), Error> {
        match &self.unseen {
            _ if revision <= 1 => {
                refuse(format!("{} is of a cluster that never took a write", name.display()), elsewhere())
            }
            Some(place) => {
                refuse(format!("{place} cannot be read, and may hold another cluster's backups"), elsewhere())
            }
            None => Ok(()),
        }
    }

    /// The candidates, with the pieces in the same places. `here` is this node's name and its settings.
    pub fn archive(&self, here: Option<(&str, &Settings)>, deadline: Deadline) -> Result<Archive, Error> {
        let mut resources =
            Vec::from_iter(self.candidates.iter().filter(|it| it.about.mark.is_some()).map(|it| &it.about.resource));
        resources.sort();
        resources.dedup();
        let (mut pieces, mut progress) = (Vec::<Stored>::new(), None);
        for resource in resources {
            if let Some((node, settings)) = here.filter(|_| !self.is_remote_only) {
                let folder = archive::folder(settings, resource);
                pieces.extend(stored::list(&folder)?);
                progress = progress.or_else(|| Progress::load(&folder, node));
            }
            if let Some(remote) = &self.remote {
                pieces.extend(archive::list_remote(remote, resource, deadline)?);
            }
        }
        Ok(Archive::of(self.candidates.clone(), pieces, progress.as_ref()))
    }

    /// `None` if only the remote counts.
    pub fn without_remote(&self) -> Option<Shelf> {
        self.has_this_node().then(|| Shelf { remote: None, ..self.clone() })
    }

    pub fn has_this_node(&self) -> bool {
        !self.is_remote_only
    }

    pub fn choose(&self, name: PathBuf) -> Choice {
        let highest = self.all.iter().map(|it| it.about.revision).max().unwrap_or(0);
        let clusters = self.all.iter().map(|it| it.about.cluster.clone()).collect();
        Choice { name, highest, descent: self.descent.clone(), clusters }
    }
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

fn elsewhere() -> Advice {
    Advice::run("podman-etcd restore --latest --from REMOTE:PATH").after("Try the other node, or a remote:")
}
