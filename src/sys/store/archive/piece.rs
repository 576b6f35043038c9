//! One piece of the archive: a gzip file with a line of JSON, and then raft's entries, each behind its length.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

use flate2::Compression;
use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;
use prost::Message;
use rules::ops::archive::Piece;
use serde::{Deserialize, Serialize};

use crate::digest::hex;
use crate::files;
use crate::input::BadFile;
use crate::sys::etcd::wal::Entry;
use crate::sys::store::versioned::{self, FormatError};

const HEAD_LIMIT: u64 = 4096;
/// As much as the reader of the log takes.
const ENTRY_LIMIT: u32 = 32 << 20;

/// Tells one entry from any other that has had its index.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Link {
    pub index: u64,
    pub term: u64,
    pub sha256: String,
}

impl Link {
    pub fn of(entry: &Entry) -> Link {
        Link { index: entry.index, term: entry.term, sha256: hex(&openssl::sha::sha256(&entry.data)) }
    }
}

/// The links chain the pieces. They are of entries, and not of files, as the two nodes cut the log in different places.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Head {
    pub cluster: String,
    /// The entry before the first.
    pub after: Link,
    pub last: Link,
    /// The revision after the last entry is no higher than this.
    pub revision_at_most: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum Flaw {
    #[error("cannot be read: {0}")]
    Unreadable(io::Error),
    #[error(transparent)]
    Format(#[from] FormatError),
    #[error("is damaged: {0}")]
    Damaged(String),
}

impl From<io::Error> for Flaw {
    fn from(error: io::Error) -> Flaw {
        if error.raw_os_error().is_some() { Flaw::Unreadable(error) } else { Flaw::Damaged(error.to_string()) }
    }
}

impl Flaw {
    pub fn is_damage(&self) -> bool {
        matches!(self, Flaw::Damaged(_) | Flaw::Format(FormatError::Damaged(_)))
    }
}

pub struct Writer<W: Write>(GzEncoder<W>);

impl<W: Write> Writer<W> {
    pub fn new(file: W, head: &Head) -> io::Result<Writer<W>> {
        let mut packer = GzEncoder::new(file, Compression::fast());
        writeln!(packer, "{}", versioned::encode(head))?;
        Ok(Writer(packer))
    }

    pub fn add(&mut self, entry: &Entry) -> io::Result<()> {
        let length = u32::try_from(entry.encoded_len()).map_err(io::Error::other)?;
        self.0.write_all(&[&length.to_le_bytes()[..], &entry.encode_to_vec()].concat())
    }

    pub fn finish(self) -> io::Result<W> {
        self.0.finish()
    }
}

pub struct Reader<R> {
    pub head: Head,
    unpacked: BufReader<GzDecoder<BufReader<R>>>,
    index: u64,
}

impl Reader<File> {
    /// `about` is what the file's name says.
    pub fn open(path: &Path, about: &Piece) -> Result<Reader<File>, BadFile<Flaw>> {
        let open = || {
            let reader = Reader::new(files::open_regular(path).map_err(Flaw::Unreadable)?.0)?;
            let Head { cluster, after, last, .. } = &reader.head;
            match (cluster, after.index, last.index) == (&about.history.cluster, about.after.index, about.last.index) {
                true => Ok(reader),
                false => Err(Flaw::Damaged("it has other entries than its name says".into())),
            }
        };
        open().map_err(|flaw| BadFile::new(path, flaw))
    }
}

impl<R: Read> Reader<R> {
    pub fn new(file: R) -> Result<Reader<R>, Flaw> {
        let (mut unpacked, mut line) = (BufReader::new(GzDecoder::new(BufReader::new(file))), Vec::new());
        unpacked.by_ref().take(HEAD_LIMIT).read_until(b'\n', &mut line)?;
        let head: Head = versioned::decode(&line)?;
        Ok(Reader { index: head.after.index, head, unpacked })
    }

    /// Only the end shows that all before it was sound, as gzip has its checksum there.
    pub fn next(&mut self) -> Result<Option<Entry>, Flaw> {
        let damaged = |why: &str| Flaw::Damaged(why.into());
        if self.index >= self.head.last.index {
            return if self.unpacked.fill_buf()?.is_empty() {
                Ok(None)
            } else {
                Err(damaged("it goes on after its end"))
            };
        }
        let mut length = [0; 4];
        self.unpacked.read_exact(&mut length)?;
        let length = Some(u32::from_le_bytes(length)).filter(|it| *it <= ENTRY_LIMIT);
        let mut bytes = vec![0; length.ok_or_else(|| damaged("an entry is too long"))? as usize];
        self.unpacked.read_exact(&mut bytes)?;
        let entry = Entry::decode(prost::bytes::Bytes::from(bytes)).map_err(|_| damaged("an entry is garbled"))?;
        self.index += 1;
        match entry.index == self.index && (self.index < self.head.last.index || Link::of(&entry) == self.head.last) {
            true => Ok(Some(entry)),
            false => Err(damaged("an entry is out of place")),
        }
    }
}

/// Reads all of a piece.
pub fn check(path: &Path, about: &Piece) -> Result<(), BadFile<Flaw>> {
    let mut reader = Reader::open(path, about)?;
    while reader.next().map_err(|flaw| BadFile::<Flaw>::new(path, flaw))?.is_some() {}
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEAD: &str = r#"{"version":1,"cluster":"c1","after":{"index":4,"term":2,"sha256":"ab"},"last":{"index":5,"term":2,"sha256":"2d711642b726b04401627ca9fbac32f5c8530fb1903cc4db02258717921a4881"},"revision_at_most":9}"#;

    fn packed(content: &[u8]) -> Vec<u8> {
        let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
        packer.write_all(content).unwrap();
        packer.finish().unwrap()
    }

    fn entries(file: &[u8]) -> Result<Vec<Entry>, Flaw> {
        let mut reader = Reader::new(file)?;
        std::iter::from_fn(|| reader.next().transpose()).collect()
    }

    fn version_1() -> Vec<u8> {
        packed(&[HEAD.as_bytes(), b"\n\x07\0\0\0\x10\x02\x18\x05\x22\x01x"].concat())
    }

    #[test]
    fn opens_version_1_whole_and_writes_the_same() {
        let entry = Entry { kind: 0, term: 2, index: 5, data: "x".into() };
        assert_eq!(entries(&version_1()).unwrap(), std::slice::from_ref(&entry));
        let mut writer = Writer::new(Vec::new(), &Reader::new(&version_1()[..]).unwrap().head).unwrap();
        writer.add(&entry).unwrap();
        assert_eq!(entries(&writer.finish().unwrap()).unwrap(), [entry]);
    }

    #[test]
    fn no_cut_and_no_flipped_bit_gives_other_entries() {
        let (file, sound) = (version_1(), entries(&version_1()).unwrap());
        for at in 0..file.len() {
            assert!(entries(&file[..at]).is_err_and(|flaw| flaw.is_damage()), "cut at {at}");
            let mut flipped = file.clone();
            flipped[at] ^= 4;
            assert!(entries(&flipped).ok().is_none_or(|found| found == sound), "flipped at {at}");
        }
    }

    #[test]
    fn a_later_version_is_not_taken_for_damage() {
        let flaw = entries(&packed(HEAD.replace(":1,", ":2,").as_bytes())).unwrap_err();
        assert!(!flaw.is_damage() && flaw.to_string().contains("version 2"), "{flaw}");
    }
}
