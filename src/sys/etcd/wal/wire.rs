//! The log's format, which etcd 3.5, 3.6 and 3.7 share. Fields that the agent has no use for are left out.

use prost::Message;
use prost::bytes::Bytes;

/// The size of a word. A frame is a length word, a record, and padding up to the next word.
pub const WORD: usize = 8;

#[derive(Clone, PartialEq, Message)]
pub struct Record {
    #[prost(int64, required, tag = "1")]
    pub kind: i64,
    /// CRC-32C over the data of this record and all before it.
    #[prost(uint32, required, tag = "2")]
    pub crc: u32,
    #[prost(bytes = "bytes", tag = "3")]
    pub data: Bytes,
}

impl Record {
    pub const METADATA: i64 = 1;
    pub const ENTRY: i64 = 2;
    pub const STATE: i64 = 3;
    pub const CRC_SEED: i64 = 4;
    pub const SNAPSHOT: i64 = 5;

    /// The record that follows one whose checksum was `crc`.
    pub fn after(crc: u32, kind: i64, data: Vec<u8>) -> Self {
        Self { kind, crc: crc32c::crc32c_append(crc, &data), data: data.into() }
    }

    pub fn follows(&self, crc: u32) -> bool {
        self.crc == crc32c::crc32c_append(crc, &self.data)
    }

    pub fn to_frame(&self) -> Vec<u8> {
        let length = self.encoded_len();
        let padded = length.next_multiple_of(WORD);
        let padding_mark = if padded == length { 0 } else { (0x80 | (padded - length) as u64) << 56 };
        let mut frame = (length as u64 | padding_mark).to_le_bytes().to_vec();
        frame.extend(self.encode_to_vec());
        frame.resize(WORD + padded, 0);
        frame
    }
}

/// What a length word says of the bytes after it.
pub struct FrameSize {
    pub record: u64,
    pub padded: u64,
}

impl FrameSize {
    /// Reads a length word, or gives `None` for the zero word that ends a segment.
    pub fn from_word(word: [u8; WORD]) -> Option<Self> {
        let word = u64::from_le_bytes(word);
        let record = word & (u64::MAX >> 8);
        let padding = if word >> 63 == 1 { (word >> 56) & 7 } else { 0 };
        (word != 0).then_some(Self { record, padded: record + padding })
    }

    pub fn is_aligned(&self) -> bool {
        self.padded.is_multiple_of(WORD as u64)
    }
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Metadata {
    #[prost(uint64, tag = "1")]
    pub member: u64,
    #[prost(uint64, tag = "2")]
    pub cluster: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Entry {
    #[prost(int64, tag = "1")]
    pub kind: i64,
    #[prost(uint64, tag = "2")]
    pub term: u64,
    #[prost(uint64, tag = "3")]
    pub index: u64,
    #[prost(bytes = "bytes", tag = "4")]
    pub data: Bytes,
}

impl Entry {
    pub const NORMAL: i64 = 0;
    pub const CONF_CHANGE: i64 = 1;
}

/// raft's stored state. Its zeros are written out, as etcd does.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct HardState {
    #[prost(uint64, required, tag = "1")]
    pub term: u64,
    #[prost(uint64, required, tag = "2")]
    pub vote: u64,
    #[prost(uint64, required, tag = "3")]
    pub commit: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Snapshot {
    #[prost(uint64, tag = "1")]
    pub index: u64,
    #[prost(uint64, tag = "2")]
    pub term: u64,
    #[prost(message, optional, tag = "3")]
    pub members: Option<ConfState>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ConfState {
    #[prost(uint64, repeated, packed = "false", tag = "1")]
    pub voters: Vec<u64>,
    #[prost(uint64, repeated, packed = "false", tag = "2")]
    pub learners: Vec<u64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ConfChange {
    #[prost(int64, tag = "2")]
    pub kind: i64,
    #[prost(uint64, tag = "3")]
    pub member: u64,
    /// The member's details, as JSON.
    #[prost(bytes = "bytes", tag = "4")]
    pub context: Bytes,
}

impl ConfChange {
    pub const ADD_OR_PROMOTE: i64 = 0;
    pub const REMOVE: i64 = 1;
    pub const UPDATE: i64 = 2;
    pub const ADD_LEARNER: i64 = 3;
}

/// The normal entry in which a member announces its name at each start: a v2 request up to 3.5, then one of its own.
#[derive(Clone, PartialEq, Message)]
pub struct Announcement {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(bytes = "bytes", tag = "3")]
    pub v2_path: Bytes,
    /// The member's attributes in a v2 request, as JSON.
    #[prost(bytes = "bytes", tag = "4")]
    pub v2_value: Bytes,
    #[prost(message, optional, tag = "1301")]
    pub v3: Option<SetAttributes>,
}

#[derive(Clone, PartialEq, Message)]
pub struct SetAttributes {
    #[prost(uint64, tag = "1")]
    pub member: u64,
    #[prost(message, optional, tag = "2")]
    pub attributes: Option<Attributes>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Attributes {
    #[prost(string, tag = "1")]
    pub name: String,
}
