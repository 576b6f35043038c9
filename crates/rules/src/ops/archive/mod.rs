//! Which moments the backups and the archive of etcd's log can bring back, and from which backup.

pub mod search;
#[cfg(test)]
mod tests;
pub mod upkeep;

use serde::{Deserialize, Serialize};

/// How far the two nodes' clocks may differ, in seconds, before a piece is taken for one of another history.
const SKEW: i64 = 120;

/// A stretch of log in which an index always means the same entry, and one etcd has applied it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct History {
    pub cluster: String,
    pub etcd_version: String,
}

/// By the time `at`, in seconds since the epoch, etcd had applied the entries up to `index`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Mark {
    pub index: u64,
    pub at: i64,
    /// The revision at that index was this, or a few writes more.
    pub revision: u64,
}

/// A proven backup, from which a replay can begin.
#[derive(Clone, Debug, PartialEq)]
pub struct Base {
    pub history: History,
    pub mark: Mark,
    /// See [`upkeep::keeps_log`].
    pub keeps_log: bool,
}

/// The entries after one mark, up to another.
#[derive(Clone, Debug, PartialEq)]
pub struct Piece {
    pub history: History,
    pub after: Mark,
    pub last: Mark,
}

/// What a restore is to go back to.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Moment {
    Latest,
    Revision(u64),
    /// In seconds since the epoch.
    Time(i64),
}

/// A stretch with no gap, of which any moment can be restored.
#[derive(Clone, Debug, PartialEq)]
pub struct Span {
    pub history: History,
    /// Places among the bases, in the log's order.
    pub bases: Vec<usize>,
    /// In the log's order. The first is a base's.
    pub marks: Vec<Mark>,
}

/// Where a replay begins and ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Route {
    /// The place among the bases.
    pub base: usize,
    /// The replay goes at least this far.
    pub sure: Mark,
    /// The mark after the moment, if there is one.
    pub next: Option<Mark>,
}

impl Base {
    /// Whether the piece has entries that follow this backup. A cluster that has gone back in time keeps its ID, so a
    /// piece that was well ahead before the backup was taken is of the history that it has left.
    pub fn leads_to(&self, piece: &Piece) -> bool {
        let is_abandoned = piece.last.revision > self.mark.revision && piece.last.at + SKEW < self.mark.at;
        piece.history == self.history && piece.last.index >= self.mark.index && !is_abandoned
    }

    /// Its own mark, and those of the pieces that follow it with no gap.
    fn marks(&self, sorted: &[&Piece]) -> Vec<Mark> {
        let (mut marks, mut reach) = (vec![self.mark], self.mark.index);
        for piece in sorted.iter().filter(|piece| self.leads_to(piece)) {
            if piece.after.index > reach {
                break;
            }
            reach = reach.max(piece.last.index);
            marks.extend([piece.after, piece.last].into_iter().filter(|mark| mark.index >= self.mark.index));
        }
        marks
    }
}

/// The spans, the oldest first.
pub fn spans(bases: &[Base], pieces: &[Piece]) -> Vec<Span> {
    let (mut sorted, mut order) = (Vec::from_iter(pieces), Vec::from_iter(0..bases.len()));
    sorted.sort_by_key(|piece| piece.after.index);
    order.sort_by_key(|at| bases[*at].mark);
    let mut spans: Vec<Span> = Vec::new();
    for (at, base) in order.into_iter().map(|at| (at, &bases[at])) {
        let mut marks = base.marks(&sorted);
        marks.sort();
        let reach = marks.last().map(|mark| mark.index);
        match spans.iter_mut().find(|it| it.history == base.history && Some(it.end().index) == reach) {
            Some(span) => {
                span.bases.push(at);
                span.marks.insert(span.marks.partition_point(|mark| *mark < base.mark), base.mark);
            }
            None => spans.push(Span { history: base.history.clone(), bases: vec![at], marks }),
        }
    }
    spans.sort_by_key(|span| span.end().at);
    spans
}

impl Span {
    pub fn start(&self) -> Mark {
        self.marks.first().copied().unwrap_or_default()
    }

    pub fn end(&self) -> Mark {
        self.marks.last().copied().unwrap_or_default()
    }

    pub fn has(&self, moment: Moment) -> bool {
        match moment {
            Moment::Latest => true,
            Moment::Revision(revision) => (self.start().revision..=self.top_revision()).contains(&revision),
            Moment::Time(at) => self.start().at <= at && self.marks.iter().any(|mark| mark.at >= at),
        }
    }

    /// Whether the piece has the entry that would come next.
    pub fn lacks(&self, piece: &Piece) -> bool {
        piece.history == self.history && (piece.after.index..piece.last.index).contains(&self.end().index)
    }

    pub fn top_revision(&self) -> u64 {
        self.marks.iter().map(|mark| mark.revision).max().unwrap_or(0)
    }

    /// The shortest way to a moment that the span has. A time goes to the last mark before it, and so never past it.
    pub fn route(&self, bases: &[Base], moment: Moment) -> Option<Route> {
        let is_past = |mark: &Mark| match moment {
            Moment::Latest => true,
            Moment::Revision(revision) => mark.revision <= revision,
            Moment::Time(at) => mark.at <= at,
        };
        // A mark that is dated before an earlier entry's comes from a slow clock, and would let later writes in.
        let mut latest = i64::MIN;
        let is_in_order = |mark: &&Mark| {
            latest = latest.max(mark.at);
            mark.at == latest || !matches!(moment, Moment::Time(_))
        };
        let last =
            *self.marks.iter().filter(is_in_order).filter(|mark| is_past(mark)).last().filter(|_| self.has(moment))?;
        // Only a backup's revision is exact, so the search for a revision begins at one.
        let is_before = |mark: &Mark| match moment {
            Moment::Revision(_) => is_past(mark),
            Moment::Latest | Moment::Time(_) => mark.index <= last.index,
        };
        let base = *self.bases.iter().rfind(|at| is_before(&bases[**at].mark))?;
        let sure = if matches!(moment, Moment::Revision(_)) { bases[base].mark } else { last };
        Some(Route { base, sure, next: self.marks.iter().find(|mark| **mark > last).copied() })
    }

    /// The marks on either side of the write that made this revision.
    pub fn around(&self, revision: u64) -> (Mark, Mark) {
        let after = self.marks.partition_point(|mark| mark.revision < revision);
        let before = after.checked_sub(1).map_or(self.start(), |at| self.marks[at]);
        (before, self.marks.get(after).copied().unwrap_or(self.end()))
    }
}

/// The place of the span of this cluster that has its newest data.
pub fn furthest(spans: &[Span], cluster: &str) -> Option<usize> {
    let own = (0..spans.len()).filter(|at| spans[*at].history.cluster == cluster);
    own.max_by_key(|at| (spans[*at].top_revision(), spans[*at].end()))
}

/// Why a span goes no further.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// It is the newest.
    Open,
    Order,
    Upgrade,
    Damage,
    Gap,
}

/// `later` are the spans that end after this one.
pub fn ending(span: &Span, later: &[Span], pieces: &[Piece], damaged: &[Piece]) -> Ending {
    let is_beyond = |piece: &Piece| piece.history == span.history && piece.last.index > span.end().index;
    let next = later.first().map(|next| &next.history);
    match next {
        _ if damaged.iter().any(|piece| span.lacks(piece)) => Ending::Damage,
        _ if pieces.iter().any(is_beyond) || next == Some(&span.history) => Ending::Gap,
        Some(next) if next.cluster == span.history.cluster => Ending::Upgrade,
        Some(_) => Ending::Order,
        None => Ending::Open,
    }
}
