//! Reads the entries that a running etcd has applied. It takes no lock, and holds one entry at a time.

use std::path::Path;

use prost::Message;
use serde::{Deserialize, Serialize};

use super::error::{Damage, WalError};
use super::records::{Next, Records};
use super::segment::{self, Segment};
use super::wire::{Entry, Record};

/// Where a record begins, so that the next reading costs only what is new.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Position {
    segment: u64,
    offset: u64,
    crc: Option<u32>,
}

/// The last version of each entry from one index to another.
pub struct Stretch {
    segments: Vec<Segment>,
    from: Position,
    pub first: Entry,
    pub last: Entry,
    /// Where `last` is.
    pub end: Position,
    /// Each entry that replaces earlier ones: how many entries come before it, and its index.
    rewinds: Vec<(u64, u64)>,
}

/// `None` if the log does not have all of these entries. `hint` may be where the entry `first` is.
pub fn find(data_dir: &Path, first: u64, last: u64, hint: Option<Position>) -> Result<Option<Stretch>, WalError> {
    let mut segments = segment::list(data_dir)?;
    segments.drain(..segment::oldest_usable(&segments));
    if let Some(Ok(Some(stretch))) = hint.map(|from| survey(&segments, from, first, last)) {
        return Ok(Some(stretch));
    }
    let Some(start) = segments.iter().rfind(|it| it.first_index <= first) else { return Ok(None) };
    let from = Position { segment: start.sequence, offset: 0, crc: None };
    // etcd can be caught halfway through a record.
    let attempt = || survey(&segments, from, first, last);
    attempt().or_else(|_| attempt()).or_else(|_| attempt())
}

fn survey(segments: &[Segment], from: Position, first: u64, last: u64) -> Result<Option<Stretch>, WalError> {
    let (mut found_first, mut found_last, mut rewinds, mut count, mut previous) = (None, None, Vec::new(), 0, 0);
    each_entry(segments, from, |entry, position| {
        if count > 0 && entry.index <= previous {
            rewinds.push((count, entry.index));
        }
        // A member that was sent a snapshot lacks the entries that the snapshot stands for.
        let skips = entry.index > previous + 1 && previous < last;
        if skips || entry.index < first {
            found_first = None;
        }
        if entry.index < last {
            found_last = None;
        }
        (count, previous) = (count + 1, entry.index);
        found_first = (entry.index == first).then(|| entry.clone()).or(found_first.take());
        found_last = (entry.index == last).then_some((entry, position)).or(found_last.take());
        Ok::<_, WalError>(true)
    })?;
    let stretch = |(first, (last, end))| Stretch { segments: segments.into(), from, first, last, end, rewinds };
    Ok(found_first.zip(found_last).map(stretch))
}

impl Stretch {
    /// Hands over the entries that follow the first.
    pub fn read<E: From<WalError>>(&self, mut take: impl FnMut(&Entry) -> Result<(), E>) -> Result<(), E> {
        let (mut count, mut next) = (0, self.first.index + 1);
        each_entry(&self.segments, self.from, |entry, position| {
            let is_replaced = self.rewinds.iter().any(|(before, index)| *before > count && *index <= entry.index);
            count += 1;
            if !is_replaced && entry.index == next && next <= self.last.index {
                take(&entry)?;
                next += 1;
            }
            Ok::<_, E>(position != self.end)
        })?;
        let lost = || Damage::MissingEntries { index: next }.at(&self.segments[0].path, 0).into();
        if next > self.last.index { Ok(()) } else { Err(lost()) }
    }
}

/// Goes on for as long as `visit` says so.
fn each_entry<E: From<WalError>>(
    segments: &[Segment],
    from: Position,
    mut visit: impl FnMut(Entry, Position) -> Result<bool, E>,
) -> Result<(), E> {
    let (mut offset, mut crc) = (from.offset, from.crc);
    let mut rest = segments.iter().skip_while(|it| it.sequence != from.segment).peekable();
    while let Some(segment) = rest.next() {
        let mut records = Records::open(segment, crc)?.from(std::mem::take(&mut offset))?;
        loop {
            let position = Position { segment: segment.sequence, offset: records.offset, crc: records.crc };
            match records.next()? {
                Next::Record(record) if record.kind == Record::ENTRY => {
                    let undecodable = |_| Damage::Undecodable.at(&segment.path, position.offset);
                    if !visit(Entry::decode(record.data).map_err(undecodable)?, position)? {
                        return Ok(());
                    }
                }
                Next::Record(_) => {}
                Next::Torn(damage) if rest.peek().is_some() => {
                    return Err(damage.at(&segment.path, position.offset).into());
                }
                Next::Torn(_) | Next::End => break,
            }
        }
        crc = records.crc;
    }
    Ok(())
}
