//! Tells a torn end from damage that only looks like one.
//!
//! A blank sector or a wild length in the middle of the last segment passes for a torn write, and etcd drops all
//! that follows. But etcd writes a batch as entries, then its state, and syncs before the next batch. So an entry, a
//! state and another entry beyond the break prove that the break lies in data that had been synced.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use prost::Message;
use prost::bytes::Bytes;

use super::error::{Damage, WalError};
use super::segment::Segment;
use super::wire::{FrameSize, Record, WORD};
use crate::files::failed_to;

/// A blank stretch this long is taken for the unused rest of the segment.
const BLANK_BYTES: usize = 256 << 10;
/// How far beyond the break to search: room for several records of etcd's default maximum size.
const SEARCH_BYTES: usize = 8 << 20;

/// Fails if synced writes follow `end`. The answer has no meaning while etcd writes.
pub fn rule_out(segment: &Segment, end: u64) -> Result<(), WalError> {
    let beyond = read_beyond(segment, end).map_err(failed_to("read", &segment.path))?;
    if holds_synced_batch(&beyond) { Err(Damage::Hole.at(&segment.path, end)) } else { Ok(()) }
}

fn read_beyond(segment: &Segment, end: u64) -> io::Result<Bytes> {
    let mut file = segment.open(&mut File::options())?;
    file.seek(SeekFrom::Start(end))?;
    let mut bytes = Vec::new();
    while bytes.len() < SEARCH_BYTES {
        let known = bytes.len();
        (&mut file).take(BLANK_BYTES as u64).read_to_end(&mut bytes)?;
        if bytes[known..].iter().all(|&byte| byte == 0) {
            // The last record may end in zeros.
            bytes.truncate(if known == 0 { 0 } else { known + WORD });
            break;
        }
    }
    Ok(bytes.into())
}

fn holds_synced_batch(bytes: &Bytes) -> bool {
    let mut at = 0;
    // What the present run of chained records has shown.
    let (mut has_entry, mut batch_closed, mut crc) = (false, false, None);
    while at < bytes.len() {
        let Some((record, next)) = record_at(bytes, at) else {
            (at, crc) = (at + WORD, None);
            continue;
        };
        if !crc.is_some_and(|crc| record.follows(crc)) {
            (has_entry, batch_closed) = (false, false);
        }
        match record.kind {
            Record::ENTRY if batch_closed => return true,
            Record::ENTRY => has_entry = true,
            Record::STATE => batch_closed = has_entry,
            _ => {}
        }
        (at, crc) = (next, Some(record.crc));
    }
    false
}

/// The record whose frame starts at `at`, if one does, and where the next starts.
fn record_at(bytes: &Bytes, at: usize) -> Option<(Record, usize)> {
    let (word, rest) = bytes.get(at..)?.split_first_chunk()?;
    let size = FrameSize::from_word(*word)?;
    if size.padded > rest.len() as u64 || !size.is_aligned() {
        return None;
    }
    let record = Record::decode(bytes.slice_ref(&rest[..size.record as usize])).ok()?;
    (Record::METADATA..=Record::SNAPSHOT).contains(&record.kind).then_some((record, at + WORD + size.padded as usize))
}
