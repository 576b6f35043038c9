//! One pass over the segments that matter.

use std::path::Path;

use prost::Message;

use super::error::{Damage, WalError};
use super::records::{Next, Records};
use super::replay::Replay;
use super::segment::{self, Segment};
use super::wire::{HardState, Metadata, Record};
use super::{Examined, SegmentSummary, bookmark, hole, lock};

const ATTEMPTS_BESIDE_ETCD: usize = 3;

pub struct Scan {
    pub examined: Examined,
    pub state: HardState,
    pub tail_is_superseded: bool,
    /// Where the next record goes in the last segment, and the checksum that it continues.
    pub end: u64,
    pub crc: u32,
}

/// Scans a log that etcd may be writing to.
pub fn beside_etcd(data_dir: &Path) -> Result<Option<Scan>, WalError> {
    let mut attempt = 1;
    loop {
        let segments = segment::list(data_dir)?;
        let Some(last) = segments.last() else { return Ok(None) };
        let live = lock::any_held(&segments)?;
        let scan = needed(data_dir, &segments)
            .and_then(|scan| if live { Ok(scan) } else { hole::rule_out(last, scan.end).map(|()| scan) });
        // A running etcd can be caught halfway through a record, or purging a segment.
        if scan.is_ok() || attempt == ATTEMPTS_BESIDE_ETCD || !(live || lock::any_held(&segments)?) {
            return scan.map(Some);
        }
        attempt += 1;
    }
}

/// Reads from the newest snapshot on where that settles everything, and else all that there is.
pub fn needed(data_dir: &Path, segments: &[Segment]) -> Result<Scan, WalError> {
    let oldest = segment::oldest_usable(segments);
    let shortcut = segment::likely_start(data_dir, segments).filter(|&start| start > oldest);
    match shortcut.map(|start| starting_at(start, segments)) {
        // Otherwise only older records can tell whether the owner was removed or is yet to be added.
        Some(Ok(scan)) if accounts_for_its_owner(&scan.examined) => Ok(scan),
        _ => starting_at(oldest, segments),
    }
}

fn accounts_for_its_owner(examined: &Examined) -> bool {
    examined.log.removed || examined.members.contains_key(&examined.log.identity.member)
}

fn starting_at(start: usize, segments: &[Segment]) -> Result<Scan, WalError> {
    let mut stamps = bookmark::stamps(&segments[start..]);
    let (skipped, replay, crc) = bookmark::find(&stamps).map_or((0, None, None), |it| (it.0, Some(it.1), it.2));
    let (mut current, mut later) = (&segments[start + skipped], segments[start + skipped + 1..].iter());
    let mut records = Records::open(current, crc)?;
    let metadata = header(&mut records, current)?;
    let mut replay = replay.unwrap_or_else(|| Replay::new(metadata, current.first_index));
    if replay.metadata != metadata {
        return Err(Damage::OtherMember.at(&current.path, 0));
    }
    let torn = loop {
        let offset = records.offset;
        match records.next()? {
            Next::Record(record) => replay.feed(record).map_err(|damage| damage.at(&current.path, offset))?,
            Next::Torn(_) if later.len() == 0 => break true,
            Next::Torn(damage) => return Err(damage.at(&current.path, offset)),
            Next::End => {
                let Some(next) = later.next() else { break false };
                if segments.len() - later.len() - 1 == start + stamps.len() {
                    bookmark::place(std::mem::take(&mut stamps), replay.clone(), records.crc);
                }
                (current, records) = (next, Records::open(next, records.crc)?);
                if header(&mut records, current)? != metadata {
                    return Err(Damage::OtherMember.at(&current.path, 0));
                }
            }
        }
    };
    let (state, end, crc) = (replay.state, records.offset, records.crc.unwrap_or_default());
    let tail_is_superseded = replay.tail_is_superseded();
    let examined = replay.finish().map_err(|damage| damage.at(&current.path, end))?;
    let segments = segments.iter().enumerate().map(|(at, segment)| summary(segment, at >= start)).collect();
    Ok(Scan { examined: Examined { segments, torn, ..examined }, state, tail_is_superseded, end, crc })
}

/// Reads a segment's first two records. etcd syncs them before it gives the segment its name, so they are never torn.
fn header(records: &mut Records, segment: &Segment) -> Result<Metadata, WalError> {
    let mut expect = |kind| {
        let offset = records.offset;
        match records.next()? {
            Next::Record(record) if record.kind == kind => Ok((record.data, offset)),
            _ => Err(Damage::NoHeader.at(&segment.path, offset)),
        }
    };
    expect(Record::CRC_SEED)?;
    let (data, offset) = expect(Record::METADATA)?;
    Metadata::decode(data).map_err(|_| Damage::Undecodable.at(&segment.path, offset))
}

fn summary(segment: &Segment, read: bool) -> SegmentSummary {
    let name = segment.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    SegmentSummary { name, first_index: segment.first_index, read }
}
