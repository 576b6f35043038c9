//! `changes`: each put and delete in the archive. An entry does not say what it did, so a replay finds that out.

use jiff::Timestamp;
use rules::ops::archive::{Ending, Span};
use rules::ops::refuse;
use rules::state::advice::Advice;
use serde::Serialize;

use super::choice::Shelf;
use super::moment;
use crate::config::backup::Remote;
use crate::engine::agent::Agent;
use crate::engine::archive::Archive;
use crate::engine::archive::replay::Replay;
use crate::engine::backup::source::Source;
use crate::engine::backup::{Meter, WorkDir};
use crate::engine::failure::Failure;
use crate::error::Error;
use crate::format::{second, timestamp};
use crate::ops::Run;
use crate::pair::spans;
use crate::sys::etcd::database::{Event, Keys};

/// A delete of more keys than this is one change.
const MOST_LISTED: usize = 10;

pub struct Query {
    pub prefix: String,
    pub since: Timestamp,
    pub from: Option<Remote>,
}

/// The JSON keys are a promise to scripts: add, but do not rename.
#[derive(Debug, PartialEq, Serialize)]
pub struct Change {
    pub revision: u64,
    /// For a large delete, what its keys begin with.
    pub key: String,
    pub kind: &'static str,
    pub count: usize,
    /// The change was made between these two times.
    pub after: Timestamp,
    pub time: Timestamp,
}

/// Hands each change to `show`, which says whether anyone still reads. Gives what could not be listed.
pub fn list(run: &mut Run, query: &Query, show: &mut dyn FnMut(Change) -> bool) -> Result<Vec<String>, Error> {
    let (agent, since) = (run.agent()?, query.since.as_second());
    let shelf = Shelf::read(&*run.known()?, &agent, query.from.clone(), query.from.is_some())?;
    let mut work_dir = WorkDir::for_reading(&agent)?;
    work_dir.spare_etcd();
    let archive = moment::up_to_now(&agent, &shelf, &work_dir)?;
    let spans = Vec::from_iter(archive.spans.iter().enumerate().filter(|(_, span)| span.end().at >= since));
    let Some((_, first)) = spans.first() else {
        return refuse(
            format!("the archive has nothing since {}", second(since)),
            Advice::see("podman-etcd backup list"),
        );
    };
    let mut gaps =
        Vec::from_iter((first.start().at > since).then(|| format!("the list begins at {}", second(first.start().at))));
    for (at, span) in spans {
        let mut lister = Lister { query, span, show, deleted: Deleted::default(), is_read: true };
        match lister.replay(&agent, &work_dir, &archive, run) {
            Err(ends @ Failure::ArchiveEnds { .. }) => gaps.push(ends.to_string()),
            _ if !lister.is_read => break,
            listed => listed?,
        }
        let (ending, damaged) = archive.ending(at);
        let ends = || format!("a span ends at {}, {}", second(span.end().at), spans::why(ending, damaged));
        gaps.extend((ending != Ending::Open).then(ends));
    }
    Ok(gaps)
}

/// The deletes of one revision.
#[derive(Default)]
struct Deleted {
    revision: u64,
    first: Vec<Vec<u8>>,
    common: Vec<u8>,
    count: usize,
}

struct Lister<'a> {
    query: &'a Query,
    span: &'a Span,
    show: &'a mut dyn FnMut(Change) -> bool,
    deleted: Deleted,
    is_read: bool,
}

impl Lister<'_> {
    fn replay(
        &mut self,
        agent: &Agent,
        work_dir: &WorkDir,
        archive: &Archive,
        meter: &mut dyn Meter,
    ) -> Result<(), Failure> {
        let (bases, last) = (&self.span.bases, self.span.end().index);
        let before = bases.iter().rfind(|at| archive.bases[**at].mark.at <= self.query.since.as_second());
        let Some(&base) = before.or(bases.first()).filter(|at| archive.bases[**at].mark.index < last) else {
            return Ok(());
        };
        let source = Source::find(agent, work_dir, &archive.backups[base].path, meter)?;
        source.check(meter)?;
        let mut replay = Replay::begin(agent, work_dir, (archive, base), &source, meter)?;
        let (last, cut_short) = replay.reach(last)?;
        replay.defers_compaction = true;
        while replay.index() < last && self.is_read {
            let before = replay.database.revision;
            replay.round(last, meter)?;
            meter.measure("", 0, 0).map_err(Failure::CutShort)?;
            Keys::open(&replay.file())?.events(before, |event| self.take(event))?;
            self.flush();
        }
        cut_short.map_or(Ok(()), Err)
    }

    fn take(&mut self, Event { revision, is_delete, pair, .. }: Event) {
        if !pair.key.starts_with(self.query.prefix.as_bytes()) {
            return;
        }
        if !is_delete || revision != self.deleted.revision {
            self.flush();
        }
        if !is_delete {
            return self.emit(revision, &pair.key, "put", 1);
        }
        let Deleted { first, common, count, .. } = &mut self.deleted;
        let shared =
            if *count == 0 { pair.key.len() } else { common.iter().zip(&pair.key).take_while(|(a, b)| a == b).count() };
        (*common, *count) = (pair.key[..shared].into(), *count + 1);
        first.extend((*count <= MOST_LISTED).then_some(pair.key));
        self.deleted.revision = revision;
    }

    fn flush(&mut self) {
        match std::mem::take(&mut self.deleted) {
            Deleted { revision, common, count, .. } if count > MOST_LISTED => {
                self.emit(revision, &common, "delete", count)
            }
            Deleted { revision, first, .. } => first.iter().for_each(|key| self.emit(revision, key, "delete", 1)),
        }
    }

    fn emit(&mut self, revision: u64, key: &[u8], kind: &'static str, count: usize) {
        let (after, by) = self.span.around(revision);
        let [after, time] = [after, by].map(|mark| timestamp(mark.at));
        let key = str::from_utf8(key).map_or_else(|_| key.escape_ascii().to_string(), String::from);
        if time >= self.query.since && self.is_read {
            self.is_read = (self.show)(Change { revision, key, kind, count, after, time });
        }
    }
}
