//! The way through the archive to the moment that is asked for, and what the plan says of it.

use std::path::Path;

use jiff::tz::TimeZone;
use rules::ops::archive::{Mark, Moment, Route, Span, furthest};
use rules::ops::{Lines, refuse};
use rules::state::advice::Advice;

use super::choice::Shelf;
use crate::config::time::TypedTime;
use crate::engine::agent::Agent;
use crate::engine::archive::Archive;
use crate::engine::archive::cut::{self, Target};
use crate::engine::archive::replay::Replay;
use crate::engine::backup::source::Source;
use crate::engine::backup::{self, Meter, WorkDir};
use crate::engine::failure::Failure;
use crate::error::Error;
use crate::format::{second, timestamp};
use crate::log;
use crate::sys::etcd::wal;
use crate::sys::store::archive::Stored;
use crate::sys::store::backups::Backup;

pub struct Way {
    archive: Archive,
    /// The place among the archive's spans.
    span: usize,
    route: Route,
    pub moment: Moment,
}

/// The archive, with what etcd on this node has applied since its last turn. That piece goes into the work dir.
pub fn up_to_now(agent: &Agent, shelf: &Shelf, work_dir: &WorkDir) -> Result<Archive, Error> {
    let here = (agent.node.name.as_str(), &backup::settings(agent)?);
    let archive = shelf.archive(Some(here), agent.deadline).or_else(|error| {
        log::warn(format_args!("cannot see all of the archive: {error}"));
        shelf.without_remote().ok_or(error)?.archive(Some(here), agent.deadline)
    })?;
    let target = Target { folder: &work_dir.folder, reserve: work_dir.reserve };
    let is_running = shelf.has_this_node() && wal::in_use(&agent.params.data_dir).unwrap_or(false);
    let tail = if is_running { cut::cut(agent, &archive, None, target) } else { Ok(None) };
    let tail = tail.inspect_err(|why| log::warn(format_args!("cannot read what is newer than the archive: {why}")));
    Ok(tail.ok().flatten().into_iter().fold(archive, Archive::with))
}

pub fn describe(span: &Span) -> String {
    let (start, end) = (span.start(), span.end());
    format!("{} to {}, revisions {} to {}", second(start.at), second(end.at), start.revision, span.top_revision())
}

impl Way {
    /// To the newest data of this backup's cluster. `None` if the backup itself is newer than every span.
    pub fn latest(archive: Archive, backup: &Backup) -> Option<Way> {
        let span = &archive.spans[furthest(&archive.spans, &backup.about.cluster)?];
        let base = span.bases.last().filter(|_| span.top_revision() >= backup.about.revision)?;
        let path = archive.backups[*base].path.clone();
        Way::after(archive, &path)
    }

    /// From this backup to the end of its span. `None` for a file that no archive follows.
    pub fn after(archive: Archive, backup: &Path) -> Option<Way> {
        let base = archive.backups.iter().position(|it| it.path == backup)?;
        let span = archive.spans.iter().position(|span| span.bases.contains(&base))?;
        let route = Route { base, sure: archive.spans[span].end(), next: None };
        Some(Way { archive, span, route, moment: Moment::Latest })
    }

    /// Unrelated clusters have the same revisions, so the line of the data on this node goes first.
    pub fn to(archive: Archive, moment: Moment, agent: &Agent, shelf: &Shelf) -> Result<Way, Error> {
        let route = |(at, span): (usize, &Span)| Some((at, span.route(&archive.bases, moment)?));
        let mut routes = Vec::from_iter(archive.spans.iter().enumerate().filter_map(route));
        let line = |at: usize| shelf.descent.line(&archive.spans[at].history.cluster);
        let own = agent.store.record().ok().flatten().map(|record| record.identity.cluster.to_string());
        let is_own = |at: usize| own.as_ref().is_some_and(|own| shelf.descent.line(own) == line(at));
        if routes.iter().any(|(at, _)| is_own(*at)) {
            routes.retain(|(at, _)| is_own(*at));
        }
        let list = Advice::see("podman-etcd backup list").after("Each node has spans of its own, so look on both:");
        match (routes.last().copied(), moment) {
            (Some((span, _)), _) if routes.iter().any(|(at, _)| line(*at) != line(span)) => {
                refuse("the archives of several unrelated clusters have that moment", list)
            }
            (Some((span, route)), _) => Ok(Way { archive, span, route, moment }),
            (None, moment) => {
                let what = match moment {
                    Moment::Revision(revision) => format!("revision {revision}"),
                    Moment::Time(at) => second(at),
                    Moment::Latest => "the end".into(),
                };
                let spans = Vec::from_iter(archive.spans.iter().rev().take(3).map(describe)).join("; ");
                let has = if spans.is_empty() { "it has none".into() } else { format!("the newest are {spans}") };
                refuse(format!("{what} is outside every span of the archive: {has}"), list)
            }
        }
    }

    pub fn backup(&self) -> &Backup {
        &self.archive.backups[self.route.base]
    }

    fn span(&self) -> &Span {
        &self.archive.spans[self.span]
    }

    /// The highest revision that clients are known to have seen.
    pub fn highest(&self) -> u64 {
        self.archive.pieces.iter().map(|it| it.about.last.revision).max().unwrap_or(0)
    }

    pub fn end(&self) -> Mark {
        self.route.sure
    }

    /// The index up to which the archive is read.
    fn last(&self) -> u64 {
        let Moment::Revision(revision) = self.moment else { return self.route.sure.index };
        self.span().marks.iter().find(|mark| mark.revision > revision).unwrap_or(&self.span().end()).index
    }

    pub fn has_entries(&self) -> bool {
        self.last() > self.archive.bases[self.route.base].mark.index
    }

    /// Gives the snapshot of the moment, and the number of entries that it took.
    pub fn replay(
        &self,
        agent: &Agent,
        work_dir: &WorkDir,
        source: Source,
        meter: &mut dyn Meter,
    ) -> Result<(Source, u64), Failure> {
        let mut replay = Replay::begin(agent, work_dir, (&self.archive, self.route.base), &source, meter)?;
        match self.moment {
            Moment::Revision(revision) => replay.up_to_revision(revision, self.last(), meter)?,
            Moment::Latest | Moment::Time(_) => replay.up_to(self.last(), meter)?,
        }
        Ok((Source { path: replay.finish()?, ..source }, replay.entries()))
    }

    /// `typed` is the time as the operator gave it.
    pub fn lines(&self, entries: Option<u64>, typed: Option<&TypedTime>) -> Lines {
        let (Route { sure, next, .. }, mut lines) = (self.route, Lines::new());
        let entries = entries.map_or("the archive".into(), |count| format!("{count} entries of the archive"));
        match self.moment {
            Moment::Latest if self.has_entries() => {
                lines.push(("Replays", format!("{entries}, up to its end at {}", second(sure.at))));
                lines.push(("Repeats", "any mistake before then; to undo one, use --to or --revision".into()));
            }
            Moment::Latest => {}
            Moment::Revision(revision) => {
                let (after, by) = self.span().around(revision);
                let when = format!("written between {} and {}", second(after.at), second(by.at));
                lines.push(("Replays", format!("{entries}, up to revision {revision}, which was {when}")));
            }
            Moment::Time(at) => {
                let zoned = timestamp(at).to_zoned_datetime(TimeZone::system());
                let read = zoned.strftime("%Y-%m-%d %H:%M:%S %Z (%:z)");
                lines.push(("Time", typed.map_or(read.to_string(), |it| format!("'{}' is read as {read}", it.text))));
                lines.push(("Replays", format!("{entries}, up to {}", second(sure.at))));
                lines.push((
                    "Exact",
                    match next.filter(|next| next.index > sure.index && sure.at < at) {
                        Some(_) => {
                            format!("to {} s: any write in the seconds before that time is left out too", at - sure.at)
                        }
                        None => "to the second, as nothing was written just before that time".into(),
                    },
                ));
            }
        }
        let is_later = |it: &Stored| {
            it.about.history.cluster == self.span().history.cluster
                && it.about.last.revision > self.span().top_revision()
        };
        let why = match self.archive.ending(self.span) {
            (_, Some(piece)) => Some(format!("{} is damaged", piece.path().display())),
            _ => self.archive.pieces.iter().any(is_later).then(|| "it has a gap".into()),
        };
        let cut_off = why.filter(|_| self.moment == Moment::Latest);
        lines.extend(cut_off.map(|why| ("Warning", format!("the archive's later entries cannot be used, as {why}"))));
        lines
    }
}
