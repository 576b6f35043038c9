//! The archive, as `backup list`, `status` and `doctor` show it. The JSON keys are a promise: add, but do not rename.

use std::fmt;
use std::path::Path;

use jiff::Timestamp;
use rules::ops::archive::Ending;
use serde::Serialize;

use crate::config::backup::Remote;
use crate::engine::archive::Archive;
use crate::format::{age, timestamp};
use crate::sys::store::archive::{Note, Progress, Proof, Stored};

#[derive(Serialize)]
pub struct SpanView {
    pub from: Timestamp,
    pub to: Timestamp,
    pub first_revision: u64,
    pub last_revision: u64,
    cluster: String,
    ending: Ending,
    /// The ending in words.
    pub why: String,
}

pub fn why(ending: Ending, damaged: Option<&Stored>) -> String {
    match (ending, damaged) {
        (_, Some(piece)) => format!("at the damaged piece {}", piece.path().display()),
        (Ending::Open, _) => "at the last turn".into(),
        (Ending::Order, _) => "at an order or a restore".into(),
        (Ending::Upgrade, _) => "at an upgrade of etcd".into(),
        (Ending::Gap | Ending::Damage, _) => "at a gap".into(),
    }
}

/// The newest first. A backup that no entries follow is no span.
pub fn list(archive: &Archive) -> Vec<SpanView> {
    let views = archive.spans.iter().enumerate().rev().filter_map(|(at, span)| {
        let (ending, damaged) = archive.ending(at);
        (span.marks.len() > span.bases.len() || damaged.is_some()).then(|| SpanView {
            from: timestamp(span.start().at),
            to: timestamp(span.end().at),
            first_revision: span.start().revision,
            last_revision: span.top_revision(),
            cluster: span.history.cluster.clone(),
            why: why(ending, damaged),
            ending,
        })
    });
    views.collect()
}

/// How far this node's archive has come.
#[derive(Serialize)]
pub struct ArchiveView {
    /// It has every write before this time.
    pub until: Option<Timestamp>,
    /// The seconds of writes that the remote could not restore. `None` without a remote.
    pub unsent_seconds: Option<i64>,
    pub proof: Option<Proof>,
}

impl ArchiveView {
    /// `None` if the archive has never taken a turn.
    pub fn of(folder: &Path, node: &str, to: Option<&Remote>) -> Option<ArchiveView> {
        let (progress, now) = (Progress::load(folder, node)?, Timestamp::now().as_second());
        let off_site = progress.off_site.filter(|it| Some(&it.to) == to);
        Some(ArchiveView {
            until: progress.mark.map(|mark| timestamp(mark.at.min(now))),
            unsent_seconds: off_site.map(|it| (now - it.complete.unwrap_or(it.began)).max(0)),
            proof: Proof::load(folder, node),
        })
    }
}

impl fmt::Display for ArchiveView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.until {
            Some(until) => write!(f, "the log is archived here up to {} ago", age(until))?,
            None => f.write_str("the archive here waits for its first backup")?,
        }
        self.unsent_seconds.iter().try_for_each(|seconds| write!(f, "; {seconds} s of writes are not yet off-site"))?;
        self.proof.iter().try_for_each(|Proof { at, problem }| match problem {
            Some(problem) => write!(f, "; its proof failed {} ago: {problem}", age(*at)),
            None => write!(f, "; proven {} ago", age(*at)),
        })
    }
}
