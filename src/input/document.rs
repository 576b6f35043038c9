//! JSON and YAML, read within limits.

use serde_json::Value;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy};

use super::one_line;

pub const MAX_BYTES: usize = 1024 * 1024;
const MAX_EXPANDED_BYTES: usize = 2 * MAX_BYTES;
pub const MAX_DEPTH: usize = 64;
/// The most values in a document, keys included. The size alone does not bound memory: a five-byte map takes over 600
/// bytes once parsed.
pub const MAX_VALUES: usize = 50_000;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum DocumentError {
    #[error("larger than the limit of {} KiB", MAX_BYTES / 1024)]
    TooLarge,
    #[error("nested deeper than the limit of {MAX_DEPTH}")]
    TooDeep,
    #[error("over the limit of {MAX_VALUES} keys and values")]
    TooManyValues,
    #[error("its aliases expand to more than the limit of {} KiB", MAX_EXPANDED_BYTES / 1024)]
    TooMuchText,
    #[error("not UTF-8 text")]
    NotText,
    #[error("bad YAML: holds {0} documents, and must hold one")]
    Documents(usize),
    #[error("bad JSON: {0}")]
    Json(String),
    #[error("bad YAML: {0}")]
    Yaml(String),
}

/// Reads a JSON document. An empty one is null.
pub fn json(bytes: &[u8]) -> Result<Value, DocumentError> {
    parse(bytes, parse_json)
}

/// Reads a YAML or JSON document. An empty one is null. Of two equal keys the last counts, as it does for etcd.
pub fn yaml_or_json(bytes: &[u8]) -> Result<Value, DocumentError> {
    parse(bytes, |text| {
        if !text.trim_start().starts_with('{') {
            return parse_yaml(text);
        }
        match parse_json(text) {
            // YAML's flow style opens with a brace too.
            Err(error @ DocumentError::Json(_)) => parse_yaml(text).or(Err(error)),
            outcome => outcome,
        }
    })
}

fn parse(bytes: &[u8], parser: fn(&str) -> Result<Value, DocumentError>) -> Result<Value, DocumentError> {
    if bytes.len() > MAX_BYTES {
        return Err(DocumentError::TooLarge);
    }
    let (text, _, false) = encoding_rs::UTF_8.decode(bytes) else { return Err(DocumentError::NotText) };
    if text.trim().is_empty() { Ok(Value::Null) } else { parser(&text) }
}

fn parse_json(text: &str) -> Result<Value, DocumentError> {
    check_json_limits(text)?;
    serde_json::from_str(text).map_err(|error| DocumentError::Json(error.to_string()))
}

fn check_json_limits(text: &str) -> Result<(), DocumentError> {
    let (mut depth, mut values, mut in_string) = (0_usize, 1, false);
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        match (in_string, byte) {
            (true, b'\\') => _ = bytes.next(),
            (_, b'"') => in_string = !in_string,
            (false, b'{' | b'[') => (depth, values) = (depth + 1, values + 1),
            (false, b'}' | b']') => depth = depth.saturating_sub(1),
            (false, b',' | b':') => values += 1,
            _ => {}
        }
        if depth > MAX_DEPTH {
            return Err(DocumentError::TooDeep);
        }
    }
    if values > MAX_VALUES { Err(DocumentError::TooManyValues) } else { Ok(()) }
}

fn parse_yaml(text: &str) -> Result<Value, DocumentError> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_VALUES,
            max_total_scalar_bytes: MAX_EXPANDED_BYTES,
            max_recorded_anchor_events: 2 * MAX_VALUES,
            // The limits above bound what aliases cost.
            enforce_alias_anchor_ratio: false,
            max_recorded_anchor_bytes: MAX_EXPANDED_BYTES,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_VALUES },
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        // A node may be called `no` or `007`.
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        with_snippet: false,
    };
    // This leaves out empty documents, such as the one after a last `---`.
    let mut documents = serde_saphyr::from_multiple_with_options(text, options).map_err(|error| yaml_error(&error))?;
    if documents.len() > 1 {
        Err(DocumentError::Documents(documents.len()))
    } else {
        Ok(documents.pop().unwrap_or_default())
    }
}

fn yaml_error(error: &serde_saphyr::Error) -> DocumentError {
    use serde_saphyr::Error::{AliasError, AliasReplayLimitExceeded, Budget};
    match error {
        AliasError { error, .. } => yaml_error(error),
        Budget { breach: BudgetBreach::Depth { .. }, .. } => DocumentError::TooDeep,
        Budget { breach: BudgetBreach::ScalarBytes { .. } | BudgetBreach::RecordedAnchorBytes { .. }, .. } => {
            DocumentError::TooMuchText
        }
        Budget { breach: BudgetBreach::Nodes { .. } | BudgetBreach::RecordedAnchorEvents { .. }, .. }
        | AliasReplayLimitExceeded { .. } => DocumentError::TooManyValues,
        _ => {
            let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
            DocumentError::Yaml(one_line(&message).chars().take(160).collect())
        }
    }
}
