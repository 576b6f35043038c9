//! What an etcd database file says about itself: a snapshot, or a copy of a member's `db`.

mod bolt;
mod checksum;
mod keys;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use prost::Message;
use rules::state::alarm::Kind;
use rules::state::log::{ClusterId, MemberId};

use super::config::EtcdVersion;
use crate::files;
use crate::input::BadFile;
use bolt::Bolt;
pub use bolt::Place;
pub use checksum::Checksum;
pub use keys::{Event, Keys};

/// A snapshot ends in the SHA-256 of all that comes before it.
const HASH_BYTES: u64 = 32;
/// A database is a whole number of sectors, which is how etcd tells whether there is a hash.
const SECTOR: u64 = 512;
/// The most members that are paired in the search for a cluster's ID. Each rejoin adds a member, and the number of
/// pairs grows with the square.
const MOST_PAIRED: usize = 256;

#[derive(Debug, thiserror::Error)]
pub enum Flaw {
    #[error("cannot be read: {0}")]
    Unreadable(#[from] io::Error),
    #[error("is empty")]
    Empty,
    #[error("is not an etcd snapshot")]
    Foreign,
    #[error("is cut short: it has {found} bytes of {wanted}")]
    Truncated { found: u64, wanted: u64 },
    #[error("is damaged: {0}")]
    Damaged(String),
    #[error("cannot be unpacked: {0}")]
    Packed(String),
}

impl Flaw {
    pub fn of(self, path: &Path) -> BadFile<Flaw> {
        BadFile::new(path, self)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Database {
    pub size: u64,
    /// The size that counts against the quota. etcd allocates its own file ahead.
    pub used_bytes: u64,
    pub has_hash: bool,
    /// The revision of the newest key, from which `etcdutl` counts a bump. A compaction can leave it below `revision`.
    pub last_key: u64,
    pub revision: u64,
    /// The index of the last entry that has changed it.
    pub index: u64,
    pub cluster_version: Option<EtcdVersion>,
    /// The members that the cluster has, and has had.
    pub members: BTreeSet<MemberId>,
    pub has_auth: bool,
    pub alarms: Vec<Kind>,
}

/// A key of the bucket `alarm`.
#[derive(Message)]
struct Alarm {
    #[prost(int32, tag = "2")]
    kind: i32,
}

impl Database {
    /// Reads a few pages, and so notices little damage. [`Checksum`] notices any, in a file with a hash.
    pub fn read(path: &Path) -> Result<Database, BadFile<Flaw>> {
        Database::parse(path).map_err(|flaw| flaw.of(path))
    }

    /// Whether the database has no place for keys yet, as after a join that fails before etcd has a log. It is false if
    /// in doubt.
    pub fn is_unused(path: &Path) -> bool {
        let lacks_keys = || {
            let (file, size) = files::open_regular(path)?;
            Ok::<_, Flaw>(Bolt::open(file, size)?.bucket(b"key")?.is_none())
        };
        matches!(lacks_keys(), Ok(true) | Err(Flaw::Empty))
    }

    /// Whether these first bytes of a file are those of a database.
    pub fn begins(head: &[u8]) -> bool {
        bolt::has_magic(head)
    }

    /// A database does not name its cluster, but etcd derives that ID from those of the founding members. These are
    /// the IDs that one or two of its members would give.
    pub fn possible_clusters(&self) -> BTreeSet<ClusterId> {
        let founded_by = |founders: &[&MemberId]| {
            let hash = openssl::sha::sha1(&Vec::from_iter(founders.iter().flat_map(|it| it.0.to_be_bytes())));
            ClusterId(u64::from_be_bytes(std::array::from_fn(|at| hash[at])))
        };
        let few = || self.members.iter().take(MOST_PAIRED);
        let pairs = few().flat_map(|one| few().filter(move |other| one < *other).map(move |other| [one, other]));
        self.members.iter().map(|one| founded_by(&[one])).chain(pairs.map(|pair| founded_by(&pair))).collect()
    }

    fn parse(path: &Path) -> Result<Database, Flaw> {
        let (file, size) = files::open_regular(path)?;
        let bolt = Bolt::open(file, size)?;
        let has_hash = size % SECTOR == HASH_BYTES;
        match size - bolt.used_bytes() {
            _ if has_hash || size % SECTOR == 0 => {}
            ..HASH_BYTES => return Err(Flaw::Truncated { found: size, wanted: bolt.used_bytes() + HASH_BYTES }),
            _ => return Err(Flaw::Damaged("its length fits no database".into())),
        }
        let (Some(keys), Some(meta)) = (bolt.bucket(b"key")?, bolt.bucket(b"meta")?) else { return Err(Flaw::Foreign) };
        let last_key = bolt.last_key(keys)?.map_or(Ok(0), |key| revision_in(&key))?;
        let compacted = bolt.get(meta, b"finishedCompactRev")?.map_or(Ok(0), |value| revision_in(&value))?;
        let index = bolt.get(meta, b"consistent_index")?.and_then(|it| it.first_chunk().copied());
        let version = bolt.bucket(b"cluster")?.map(|cluster| bolt.get(cluster, b"clusterVersion")).transpose()?;
        let mut members = BTreeSet::new();
        for bucket in [bolt.bucket(b"members")?, bolt.bucket(b"members_removed")?].into_iter().flatten() {
            let id = |key: Vec<u8>| u64::from_str_radix(&String::from_utf8_lossy(&key), 16).ok().map(MemberId);
            members.extend(bolt.keys(bucket)?.into_iter().filter_map(id));
        }
        let cluster_version = version.flatten().and_then(|text| EtcdVersion::parse(&String::from_utf8_lossy(&text)));
        let auth = bolt.bucket(b"auth")?.map(|auth| bolt.get(auth, b"authEnabled")).transpose()?;
        let alarms = bolt.bucket(b"alarm")?.map(|alarms| bolt.keys(alarms)).transpose()?.unwrap_or_default();
        let kind = |key: &Vec<u8>| match Alarm::decode(&key[..]).ok()?.kind {
            1 => Some(Kind::NoSpace),
            2 => Some(Kind::Corrupt),
            _ => None,
        };
        Ok(Database {
            size,
            used_bytes: bolt.used_bytes(),
            has_hash,
            last_key,
            revision: last_key.max(compacted).max(1),
            index: index.map_or(0, u64::from_be_bytes),
            cluster_version,
            members,
            has_auth: auth.flatten().is_some_and(|flag| flag == [1]),
            alarms: alarms.iter().filter_map(kind).collect(),
        })
    }
}

/// The main revision at the start of `bytes`. etcd counts revisions in 63 bits.
fn revision_in(bytes: &[u8]) -> Result<u64, Flaw> {
    let revision = bytes.first_chunk().and_then(|main| i64::from_be_bytes(*main).try_into().ok());
    revision.ok_or_else(|| Flaw::Damaged("it holds a revision that cannot be".into()))
}
