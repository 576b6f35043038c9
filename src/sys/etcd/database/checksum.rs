//! Hashes a snapshot once, as it goes by, for both the hash at its end and the checksum of the whole file.

use openssl::sha::Sha256;

use super::{Flaw, HASH_BYTES};
use crate::digest::hex;

#[derive(Default)]
pub struct Checksum {
    hashed: Sha256,
    /// The last bytes so far. They are held back, as they may be the hash.
    tail: Vec<u8>,
}

impl Checksum {
    pub fn add(&mut self, piece: &[u8]) {
        self.tail.extend_from_slice(piece);
        let surely_data = self.tail.len().saturating_sub(HASH_BYTES as usize);
        self.hashed.update(&self.tail[..surely_data]);
        self.tail.drain(..surely_data);
    }

    /// What `sha256sum` prints for the file.
    pub fn finish(mut self, has_hash: bool) -> Result<String, Flaw> {
        if has_hash && self.hashed.clone().finish()[..] != self.tail {
            return Err(Flaw::Damaged("its integrity hash does not match".into()));
        }
        self.hashed.update(&self.tail);
        Ok(hex(&self.hashed.finish()))
    }
}
