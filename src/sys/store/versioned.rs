//! One line of JSON with a `version` key: the form of everything that the agent stores or publishes.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub type Content = serde_json::Map<String, serde_json::Value>;

/// The version of every format that has never changed.
const FIRST: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    #[error("is damaged: {0}")]
    Damaged(#[from] serde_json::Error),
    #[error("has format version {0}, which this agent does not read")]
    Newer(u32),
}

pub fn encode<T: Serialize>(content: &T) -> String {
    encode_as(FIRST, content)
}

pub fn encode_as<T: Serialize>(version: u32, content: &T) -> String {
    #[derive(Serialize)]
    struct Versioned<'a, T> {
        version: u32,
        #[serde(flatten)]
        content: &'a T,
    }
    serde_json::to_string(&Versioned { version, content }).expect("the agent's own types are JSON objects")
}

pub fn decode<T: DeserializeOwned>(text: &[u8]) -> Result<T, FormatError> {
    match open(text)? {
        (FIRST, content) => Ok(serde_json::from_value(content.into())?),
        (version, _) => Err(FormatError::Newer(version)),
    }
}

/// Splits a line into its version and the other keys.
pub fn open(text: &[u8]) -> Result<(u32, Content), FormatError> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
        #[serde(flatten)]
        content: Content,
    }
    let Versioned { version, content } = serde_json::from_slice(text)?;
    Ok((version, content))
}

#[cfg(test)]
#[path = "released.rs"]
mod released;
