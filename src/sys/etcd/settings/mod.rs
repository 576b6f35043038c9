//! The user's own settings for etcd. etcd passes over a key that it does not know, so each is checked here.

mod keys;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use keys::Kind;
pub use keys::other_spelling;
use rules::state::version::EtcdVersion;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::tuning::{parse_duration, parse_flag};
use crate::input::document::{self, DocumentError, MAX_BYTES};
use crate::input::{self, BadFile, Unreadable, quote};

pub const GATES: &str = "feature-gates";
const MODE: &str = "auto-compaction-mode";
pub const RETENTION: &str = "auto-compaction-retention";

pub type SettingsError = BadFile<Problem>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    path: PathBuf,
    /// The settings, in the types that etcd's file takes, such as nanoseconds for a duration.
    pub values: Map<String, Value>,
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("does not exist")]
    Missing,
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
    #[error(transparent)]
    Document(#[from] DocumentError),
    #[error("must hold lines such as `quota-backend-bytes: 8589934592`")]
    NoMap,
    #[error("{} is the agent's to set", quote(.0))]
    Owned(String),
    #[error("{} is no setting of etcd", quote(.0))]
    Unknown(String),
    #[error("etcd {version} does not know {key}{hint}")]
    NotInVersion { key: String, version: EtcdVersion, hint: String },
    #[error("{0} must be {1}")]
    BadValue(String, String),
    #[error("{0} and {1} cannot both be set so")]
    Conflict(String, String),
    #[error("etcd cannot serve with these settings: {0}")]
    NoService(String),
    #[error("its quota of {quota} bytes is not above the size of the database, {size} bytes")]
    OverQuota { quota: u64, size: u64 },
    #[error("etcd would have no TLS version or cipher suite in common with the one that runs on {0}")]
    NoCommonTls(String),
}

impl Settings {
    pub fn read(path: &Path) -> Result<Settings, SettingsError> {
        let read = || parse(&input::read(path, MAX_BYTES)?.ok_or(Problem::Missing)?);
        read().map(|values| Settings { path: path.into(), values }).map_err(|problem| BadFile::new(path, problem))
    }

    pub fn check(&self, version: EtcdVersion) -> Result<(), SettingsError> {
        let is_known = |key: Option<keys::Key>| key.is_some_and(|key| key.is_known_to(version));
        let key = self.values.keys().map(String::as_str).find(|name| !is_known(keys::find(name)));
        let gate = || gate_names(self.values.get(GATES)?.as_str()?).find(|name| !is_known(keys::find_gate(name)));
        let Some(key) = key.or_else(gate) else { return Ok(()) };
        let other = Some(other_spelling(key)).filter(|other| is_known(keys::find(other)));
        let hint = other.map(|other| format!("; write {other}")).unwrap_or_default();
        Err(BadFile::new(&self.path, Problem::NotInVersion { key: key.into(), version, hint }))
    }

    pub fn quota(&self) -> Option<i64> {
        self.values.get("quota-backend-bytes")?.as_i64()
    }
}

pub fn parse(text: &[u8]) -> Result<Map<String, Value>, Problem> {
    let entries = match document::yaml_or_json(text)? {
        Value::Object(entries) => entries,
        Value::Null => Map::new(),
        _ => return Err(Problem::NoMap),
    };
    let typed = entries.into_iter().map(|(name, value)| {
        let kind = keys::find(&name).ok_or_else(|| refusal(&name))?.kind;
        let value = typed(kind, &value).ok_or_else(|| Problem::BadValue(name.clone(), wanted(kind)))?;
        Ok((name, value))
    });
    let mut values: Map<_, _> = typed.collect::<Result<_, Problem>>()?;
    // The flag has this default. With a file, etcd ends without it.
    if values.contains_key(RETENTION) {
        values.entry(MODE).or_insert("periodic".into());
    }
    let gates = values.get(GATES).and_then(Value::as_str).unwrap_or_default();
    let unknown = gate_names(gates).find(|name| keys::find_gate(name).is_none()).map(refusal);
    unknown.or_else(|| conflict(&values).map(|(one, other)| Problem::Conflict(one, other))).map_or(Ok(values), Err)
}

fn refusal(name: &str) -> Problem {
    if keys::is_owned(name) { Problem::Owned(name.into()) } else { Problem::Unknown(name.into()) }
}

/// Two keys over which etcd would not start.
fn conflict(values: &Map<String, Value>) -> Option<(String, String)> {
    let text = |name| values.get(name).and_then(Value::as_str);
    let counts_revisions = text(MODE) == Some("revision");
    let (least, most) = (text("tls-min-version"), text("tls-max-version"));
    let pair = match values.keys().find(|name| values.contains_key(&other_spelling(name))) {
        Some(name) => return Some((name.clone(), other_spelling(name))),
        None if counts_revisions && text(RETENTION).is_some_and(|it| it.parse::<u64>().is_err()) => (MODE, RETENTION),
        None if least == Some("TLS1.3") && values.contains_key("cipher-suites") => ("tls-min-version", "cipher-suites"),
        None if most.is_some() && least > most => ("tls-min-version", "tls-max-version"),
        None => return None,
    };
    Some((pair.0.into(), pair.1.into()))
}

fn gate_names(gates: &str) -> impl Iterator<Item = &str> {
    gates.split(',').filter_map(|gate| Some(gate.split_once('=')?.0))
}

fn typed(kind: Kind, value: &Value) -> Option<Value> {
    let text = match value {
        Value::String(text) => text.trim().to_owned(),
        Value::Number(_) | Value::Bool(_) => value.to_string(),
        Value::Array(items) if matches!(kind, Kind::List) => {
            items.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?.join(",")
        }
        _ => return None,
    };
    let items = || text.split(',').map(str::trim).filter(|item| !item.is_empty());
    let count = || text.parse::<i64>().ok().filter(|count| *count >= 0);
    Some(match kind {
        Kind::Count => count()?.into(),
        Kind::Flag => parse_flag(&text)?.into(),
        Kind::Duration => count().or_else(|| parse_duration(&text)?.as_nanos().try_into().ok())?.into(),
        // Go reads fewer spellings of a duration than people write.
        Kind::Retention => match count() {
            Some(count) => count.to_string().into(),
            None => format!("{}s", parse_duration(&text)?.as_secs_f64()).into(),
        },
        Kind::Choice(choices) => (*choices.iter().find(|choice| choice.eq_ignore_ascii_case(&text))?).into(),
        Kind::Text => text.as_str().into(),
        Kind::List => items().collect(),
        Kind::Gates => {
            let gate = |item: &str| {
                let (name, on) = item.split_once('=')?;
                Some(format!("{}={}", name.trim(), parse_flag(on.trim())?))
            };
            items().map(gate).collect::<Option<Vec<_>>>()?.join(",").into()
        }
    })
}

fn wanted(kind: Kind) -> String {
    match kind {
        Kind::Count => "a whole number, with no unit".into(),
        Kind::Flag => "true or false".into(),
        Kind::Duration => "a duration such as 5m".into(),
        Kind::Retention => "a duration such as 1h, or a number of revisions".into(),
        Kind::Choice(choices) => format!("one of {}", choices.join(", ")),
        Kind::Text => "text".into(),
        Kind::List => "a list of names".into(),
        Kind::Gates => "text such as CompactHashCheck=true".into(),
    }
}
