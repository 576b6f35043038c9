//! A short, stable name for a list of words.

use openssl::sha::sha256;

/// Container labels and records hold these, so the result must never change.
pub fn digest(words: &[String]) -> String {
    sha256(words.join("\0").as_bytes())[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}
