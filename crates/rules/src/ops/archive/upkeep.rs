//! Where a turn of the archive goes on, when it asks for a backup, and which pieces go.

use super::{Base, History, Mark, Piece, Span};
use crate::ops::backup::Term;

const DAY: i64 = 24 * 3600;
/// A mark's revision may be a few writes short, and an order raises it by far more than this.
const JUMP: u64 = 1_000_000;
/// The archive takes at most this fraction of its disk, but for what follows the newest backup.
const SHARE: u64 = 10;

/// The span that the newest backup of this history begins or belongs to.
pub(super) fn current<'a>(spans: &'a [Span], bases: &[Base], history: &History) -> Option<&'a Span> {
    let newest = |span: &&Span| span.bases.iter().map(|at| bases[*at].mark.at).max();
    spans.iter().filter(|span| span.history == *history).max_by_key(newest)
}

/// The marks from which a turn may go on, the best first. A backup that is newer than the last piece must not leave a
/// gap behind it, so the older end comes first.
pub fn ends_to_try(spans: &[Span], bases: &[Base], pieces: &[Piece], history: &History) -> Vec<Mark> {
    let written = pieces.iter().filter(|it| it.history == *history && it.after.index < it.last.index);
    let archived = written.map(|piece| piece.last.index).max().unwrap_or(0);
    let is_kept = |span: &&Span| span.end().index == archived || span.bases.iter().any(|at| bases[*at].keeps_log);
    let open = spans.iter().filter(|span| span.history == *history && span.end().index >= archived).filter(is_kept);
    let mut ends = Vec::from_iter(open.map(Span::end));
    ends.sort();
    ends.extend(current(spans, bases, history).map(Span::end));
    ends.dedup();
    ends
}

/// Whether entries alone can have led from one mark to the other.
pub fn follows(after: Mark, now: Mark) -> bool {
    let entries = now.index.checked_sub(after.index);
    now.revision.checked_sub(after.revision).zip(entries).is_some_and(|(rise, entries)| rise <= entries + JUMP)
}

/// Whether to ask for a backup, as no span reaches the present. `asked` are the times of the last day's requests. The
/// wait doubles with each, so that a load that keeps outrunning the archive does not push the hourly backups out.
pub fn may_ask(asked: &mut Vec<i64>, now: i64) -> bool {
    asked.retain(|at| (now - DAY..=now).contains(at));
    asked.last().is_none_or(|last| now - last >= 30 << asked.len().min(20))
}

/// Whether a backup of this age keeps the pieces after it. One that somebody keeps for years must not keep all since.
pub fn keeps_log(term: Term, age: i64) -> bool {
    term == Term::Rotating || age < 7 * DAY
}

/// Whether a backup that keeps the log leads to the piece.
pub fn is_needed(piece: &Piece, bases: &[Base]) -> bool {
    let is_before = |base: &&Base| base.history == piece.history && base.mark.index < piece.last.index;
    follows_newest(piece, bases) || bases.iter().filter(is_before).any(|base| base.keeps_log)
}

fn follows_newest(piece: &Piece, bases: &[Base]) -> bool {
    let newest = bases.iter().filter(|base| base.history == piece.history).max_by_key(|base| base.mark.at);
    newest.is_some_and(|base| base.mark.index < piece.last.index)
}

/// The disk that has the archive, in bytes.
pub struct Disk {
    pub size: u64,
    pub free: u64,
    /// What the next backup needs.
    pub wanted: u64,
}

/// The places of the pieces that go, given each with its size, the oldest first.
pub fn expired(pieces: &[(&Piece, u64)], bases: &[Base], present: &History, disk: &Disk) -> Vec<usize> {
    let total: u64 = pieces.iter().map(|(_, bytes)| bytes).sum();
    let (mut gone, mut kept): (Vec<_>, Vec<_>) = (0..pieces.len()).partition(|at| !is_needed(pieces[*at].0, bases));
    kept.retain(|at| !(pieces[*at].0.history == *present && follows_newest(pieces[*at].0, bases)));
    let bytes = |places: &[usize]| places.iter().map(|at| pieces[*at].1).sum::<u64>();
    // Where something else has filled the disk, giving the archive up would not help.
    let for_backup = Some(disk.wanted.saturating_sub(disk.free)).filter(|it| *it <= bytes(&gone) + bytes(&kept));
    let mut lacking = total.saturating_sub(disk.size / SHARE).max(for_backup.unwrap_or(0)).saturating_sub(bytes(&gone));
    for at in kept {
        if lacking > 0 {
            lacking = lacking.saturating_sub(pieces[at].1);
            gone.push(at);
        }
    }
    gone
}

/// The two newest backups that entries lead from and to. Of backups in several spans, those of the newest count.
pub fn to_prove(spans: &[Span], bases: &[Base]) -> Option<[usize; 2]> {
    spans.iter().rev().find_map(|span| {
        let later = *span.bases.last()?;
        Some([*span.bases.iter().rfind(|at| bases[**at].mark.index < bases[later].mark.index)?, later])
    })
}

/// The time up to which these spans can restore a history. A clock that was once ahead must not vouch for the future.
pub fn complete(spans: &[Span], history: &History, now: i64) -> Option<i64> {
    let marks = spans.iter().filter(|span| span.history == *history).flat_map(|span| &span.marks);
    marks.map(|mark| mark.at).filter(|at| *at <= now).max()
}

pub fn is_proof_due(last: Option<i64>, now: i64) -> bool {
    // An hour short of a day, so that the hourly timer does not push it later each day.
    last.is_none_or(|at| !(0..DAY - 3600).contains(&(now - at)))
}
