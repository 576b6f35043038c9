//! Writes the log from which a throwaway member replays archived entries.

use std::fs::{self, File};
use std::io::{BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use prost::Message;
use prost::bytes::Bytes;

use super::error::WalError;
use super::wire::{Announcement, Attributes, Entry, HardState, Record, SetAttributes};
use super::{scan, segment};
use crate::files::{self, FileError, failed_to};

/// The log as `etcdutl snapshot restore` leaves it.
pub struct Blank {
    path: PathBuf,
    bytes: Vec<u8>,
    crc: u32,
    member: u64,
    term: u64,
    pub last_index: u64,
}

pub struct Script<'a> {
    blank: &'a Blank,
    file: BufWriter<File>,
    crc: u32,
    index: u64,
}

impl Blank {
    pub fn read(data_dir: &Path) -> Result<Blank, WalError> {
        let segments = segment::list(data_dir)?;
        let [only] = &segments[..] else { return Err(WalError::Missing { path: segment::folder(data_dir) }) };
        let (scan, path, mut bytes) = (scan::needed(data_dir, &segments)?, only.path.clone(), Vec::new());
        File::open(&path).and_then(|it| it.take(scan.end).read_to_end(&mut bytes)).map_err(failed_to("read", &path))?;
        let log = scan.examined.log;
        Ok(Blank {
            path,
            bytes,
            crc: scan.crc,
            member: log.identity.member.0,
            term: log.last_term,
            last_index: log.last_index,
        })
    }

    /// Begins the log anew. etcd skips the entries up to `applied`, which its database has, so those are left empty.
    pub fn script(&self, applied: u64) -> Result<Script<'_>, FileError> {
        let folder = files::folder_of(&self.path);
        files::remove_tree(folder)?;
        files::make_private_folder(folder)?;
        fs::write(&self.path, &self.bytes).map_err(failed_to("write", &self.path))?;
        let file = File::options().append(true).open(&self.path).map_err(failed_to("open", &self.path))?;
        let mut script = Script { blank: self, file: BufWriter::new(file), crc: self.crc, index: self.last_index };
        (self.last_index..applied).try_for_each(|_| script.add(Bytes::new()))?;
        Ok(script)
    }
}

impl Script<'_> {
    pub fn add(&mut self, data: Bytes) -> Result<(), FileError> {
        self.index += 1;
        self.write(Record::ENTRY, &Entry { kind: Entry::NORMAL, term: self.blank.term, index: self.index, data })
    }

    /// Commits all, and gives the last index. etcd stores its applied index only together with a change, so the last
    /// entry renames the member, which the next `etcdutl snapshot restore` drops.
    pub fn commit(mut self) -> Result<u64, FileError> {
        let attributes = Some(Attributes { name: format!("replayed-{}", self.index) });
        let v3 = Some(SetAttributes { member: self.blank.member, attributes });
        self.add(Announcement { id: 1, v3, ..Announcement::default() }.encode_to_vec().into())?;
        self.write(Record::STATE, &HardState { term: self.blank.term, vote: 0, commit: self.index })?;
        self.file.flush().map_err(failed_to("write", &self.blank.path))?;
        Ok(self.index)
    }

    fn write(&mut self, kind: i64, message: &impl Message) -> Result<(), FileError> {
        let record = Record::after(self.crc, kind, message.encode_to_vec());
        self.crc = record.crc;
        self.file.write_all(&record.to_frame()).map_err(failed_to("write", &self.blank.path))
    }
}
