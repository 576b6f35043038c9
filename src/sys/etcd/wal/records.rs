//! Streams the records of one segment and checks each against the rolling checksum.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use prost::Message;
use prost::bytes::BytesMut;

use super::error::{Damage, WalError};
use super::segment::Segment;
use super::wire::{FrameSize, Record, WORD};
use crate::files::failed_to;

/// The largest record that is read. etcd's default limit on a request is 1.5 MiB, and it warns above 10 MiB.
const MAX_RECORD_BYTES: usize = 32 << 20;
const READ_AHEAD_BYTES: usize = 128 << 10;
/// A disk writes a sector whole or not at all.
const SECTOR: usize = 512;

pub enum Next {
    Record(Record),
    End,
    /// A write that was cut short, if this is the last segment. In any other it counts as this damage.
    Torn(Damage),
}

pub struct Records<'a> {
    path: &'a Path,
    reader: BufReader<File>,
    size: u64,
    buffer: BytesMut,
    /// Just past the last valid record.
    pub offset: u64,
    /// The checksum so far, or `None` until the first segment's seed.
    pub crc: Option<u32>,
}

impl<'a> Records<'a> {
    pub fn open(segment: &'a Segment, crc: Option<u32>) -> Result<Self, WalError> {
        let path = &segment.path;
        let file = segment.open(&mut File::options()).map_err(failed_to("open", path))?;
        let size = file.metadata().map_err(failed_to("read", path))?.len();
        let reader = BufReader::with_capacity(READ_AHEAD_BYTES, file);
        Ok(Self { path, reader, size, buffer: BytesMut::new(), offset: 0, crc })
    }

    /// Goes on from a record that begins at this offset.
    pub fn from(mut self, offset: u64) -> Result<Self, WalError> {
        self.offset = self.reader.seek(SeekFrom::Start(offset)).map_err(failed_to("read", self.path))?;
        Ok(self)
    }

    pub fn next(&mut self) -> Result<Next, WalError> {
        match self.read_frame() {
            Ok(next) => next.map_err(|damage| damage.at(self.path, self.offset)),
            // etcd shortens the file when it moves on to the next.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(Next::Torn(Damage::CutShort)),
            Err(error) => Err(failed_to("read", self.path)(error).into()),
        }
    }

    fn read_frame(&mut self) -> io::Result<Result<Next, Damage>> {
        if self.offset >= self.size {
            return Ok(Ok(Next::End));
        }
        let mut word = [0; WORD];
        self.reader.read_exact(&mut word)?;
        let Some(size) = FrameSize::from_word(word) else { return Ok(Ok(Next::End)) };
        let start = self.offset + WORD as u64;
        if start + size.padded > self.size {
            return Ok(Ok(Next::Torn(Damage::CutShort)));
        }
        if size.padded > MAX_RECORD_BYTES as u64 {
            return Ok(Err(Damage::OverLimit { what: "a record's size in bytes", limit: MAX_RECORD_BYTES }));
        }
        // No checksum covers the length word, and a wrong step would make all that follows look torn.
        if !size.is_aligned() {
            return Ok(Err(Damage::Undecodable));
        }
        self.buffer.resize(size.padded as usize, 0);
        self.reader.read_exact(&mut self.buffer)?;
        let frame = self.buffer.split().freeze();
        let record = Record::decode(frame.slice(..size.record as usize)).map_err(Damage::from);
        Ok(match record.and_then(|record| self.verify(record)) {
            Ok(record) => {
                self.crc = Some(record.crc);
                self.offset = start + size.padded;
                Ok(Next::Record(record))
            }
            Err(damage) if has_blank_sector(&frame, start) => Ok(Next::Torn(damage)),
            Err(damage) => Err(damage),
        })
    }

    fn verify(&self, record: Record) -> Result<Record, Damage> {
        match (record.kind == Record::CRC_SEED, self.crc) {
            (true, Some(crc)) if record.crc != crc => Err(Damage::BrokenChain),
            (false, Some(crc)) if !record.follows(crc) => Err(Damage::Checksum),
            (false, None) => Err(Damage::NoHeader),
            _ => Ok(record),
        }
    }
}

/// Whether `bytes` hold a sector of zeros. Segments start out as zeros, so this is how a sector looks that a write
/// never reached.
fn has_blank_sector(bytes: &[u8], offset: u64) -> bool {
    let to_boundary = SECTOR - (offset % SECTOR as u64) as usize;
    let (head, rest) = bytes.split_at(to_boundary.min(bytes.len()));
    std::iter::once(head).chain(rest.chunks(SECTOR)).any(|part| !part.is_empty() && part.iter().all(|&byte| byte == 0))
}
