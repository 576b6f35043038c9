//! The keys, leases and users in a database that no etcd has open.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use openssl::sha::{Sha256, sha256};
use prost::Message;

use super::bolt::{Bolt, Place};
use super::{Flaw, revision_in};
use crate::files;
use crate::input::BadFile;

/// A revision takes 17 bytes as a key of the bucket, and one more marks a deletion.
const TOMBSTONE_BYTES: usize = 18;

#[derive(Clone, PartialEq, Message)]
pub struct KeyValue {
    #[prost(bytes = "vec", tag = "1")]
    pub key: Vec<u8>,
    #[prost(int64, tag = "2")]
    pub create_revision: i64,
    #[prost(int64, tag = "3")]
    pub mod_revision: i64,
    #[prost(int64, tag = "4")]
    pub version: i64,
    #[prost(bytes = "vec", tag = "5")]
    pub value: Vec<u8>,
    #[prost(int64, tag = "6")]
    pub lease: i64,
}

pub struct Event {
    pub revision: u64,
    pub is_delete: bool,
    pub pair: KeyValue,
    pub place: Place,
}

/// What two databases with the same content have in common, however they were compacted.
#[derive(Debug, PartialEq)]
pub struct Fingerprint {
    pub keys: [u8; 32],
    pub leases: Vec<Vec<u8>>,
    pub users: [u8; 32],
}

pub struct Keys {
    bolt: Bolt,
    path: PathBuf,
}

impl Keys {
    pub fn open(path: &Path) -> Result<Keys, BadFile<Flaw>> {
        let open = || files::open_regular(path).map_err(Flaw::from).and_then(|(file, size)| Bolt::open(file, size));
        Ok(Keys { bolt: open().map_err(|flaw| flaw.of(path))?, path: path.into() })
    }

    /// Each put and delete after a revision that has not been compacted, in order.
    pub fn events(&self, after: u64, mut take: impl FnMut(Event)) -> Result<(), BadFile<Flaw>> {
        for found in self.bucket(b"key", &after.saturating_add(1).to_be_bytes())? {
            let (key, place) = found?;
            let (revision, pair) = (revision_in(&key).map_err(|flaw| flaw.of(&self.path))?, self.at(place)?);
            // A raised revision is stored as an event with no key.
            if !pair.key.is_empty() {
                take(Event { revision, is_delete: key.len() == TOMBSTONE_BYTES, pair, place });
            }
        }
        Ok(())
    }

    /// Where each key with this prefix is, of those that exist at the last revision.
    pub fn with_prefix(&self, prefix: &[u8]) -> Result<BTreeMap<Vec<u8>, Place>, BadFile<Flaw>> {
        self.living(|key| key.starts_with(prefix).then(|| key.to_vec()))
    }

    pub fn at(&self, place: Place) -> Result<KeyValue, BadFile<Flaw>> {
        let decode =
            |bytes: Vec<u8>| KeyValue::decode(&bytes[..]).map_err(|_| Flaw::Damaged("a key is garbled".into()));
        self.bolt.value(place).and_then(decode).map_err(|flaw| flaw.of(&self.path))
    }

    pub fn fingerprint(&self) -> Result<Fingerprint, BadFile<Flaw>> {
        let (mut keys, mut users) = (Sha256::new(), Sha256::new());
        // By its hash, a long key takes no more memory than a short one.
        for place in self.living(|key| Some(sha256(key)))?.into_values() {
            keys.update(&self.at(place)?.encode_length_delimited_to_vec());
        }
        for found in self.bucket(b"authUsers", &[])?.chain(self.bucket(b"authRoles", &[])?) {
            users.update(&self.bolt.value(found?.1).map_err(|flaw| flaw.of(&self.path))?);
        }
        let leases = self.bucket(b"lease", &[])?.map(|found| Ok(found?.0)).collect::<Result<_, _>>()?;
        Ok(Fingerprint { keys: keys.finish(), leases, users: users.finish() })
    }

    fn living<K: Ord>(&self, name: impl Fn(&[u8]) -> Option<K>) -> Result<BTreeMap<K, Place>, BadFile<Flaw>> {
        let mut living = BTreeMap::new();
        self.events(0, |event| match name(&event.pair.key) {
            Some(name) if event.is_delete => _ = living.remove(&name),
            Some(name) => _ = living.insert(name, event.place),
            None => {}
        })?;
        Ok(living)
    }

    fn bucket(&self, name: &[u8], from: &[u8]) -> Result<impl Iterator<Item = Found> + use<'_>, BadFile<Flaw>> {
        let bucket = self.bolt.bucket(name).map_err(|flaw| flaw.of(&self.path))?;
        let walk = bucket.map(|bucket| self.bolt.walk(bucket, from.to_vec()));
        Ok(walk.into_iter().flatten().map(|found| found.map_err(|flaw| flaw.of(&self.path))))
    }
}

type Found = Result<(Vec<u8>, Place), BadFile<Flaw>>;
