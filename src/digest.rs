//! Hashes as text.

use openssl::sha::sha256;

/// A short name for a list of words. Container labels and records hold these, so the result must never change.
pub fn digest(words: &[String]) -> String {
    hex(&sha256(words.join("\0").as_bytes())[..16])
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
