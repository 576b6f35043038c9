//! etcd's `config.yaml`. etcd ignores keys that it does not know, so each version must get its own names.

#[cfg(test)]
mod real_etcd;
#[cfg(test)]
mod tests;

use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

pub use rules::effects::Mode;
pub use rules::state::version::EtcdVersion;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};
use serde_saphyr::DoubleQuoted;

use super::settings::{GATES, SettingsError, other_spelling};
use super::setup::Setup;
use super::tuning::parse_flag;
use crate::config::params::{CLIENT_PORT, PEER_PORT, REPLAY_PORT};
use crate::input::document::{self, DocumentError};
use crate::input::quote;
use crate::sys::certs::TlsFiles;

pub const METRICS_PORT: u16 = 9978;
const FORCE: &str = "force-new-cluster";
const STATE: &str = "initial-cluster-state";
const TOKEN: &str = "initial-cluster-token";
const CHECK_BEFORE_3_6: &str = "experimental-initial-corrupt-check";
const CHECK_GATE: &str = "InitialCorruptCheck";

type Settings = Map<String, Value>;

#[derive(Clone, Debug, PartialEq)]
pub struct Launch {
    pub version: EtcdVersion,
    /// The name and peer URL of each member, this node included.
    pub members: Vec<(String, String)>,
    pub mode: Mode,
    pub bump: Option<u64>,
    pub corruption_check: bool,
    /// The path in the container of a bundle to trust instead of the usual one.
    pub ca_override: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("config.yaml: {0}")]
    Document(#[from] DocumentError),
    #[error("config.yaml: holds no settings")]
    NoSettings,
    #[error("config.yaml: {FORCE} is neither true nor false")]
    UnclearForce,
    #[error("config.yaml: initial-cluster cannot hold {}", quote(.0))]
    BadMember(String),
    #[error("config.yaml: initial-cluster lacks this node, {0}")]
    NotAMember(String),
    #[error("config.yaml: cannot be written as YAML: {0}")]
    Write(#[from] serde_saphyr::SerializeError),
    #[error("image: holds etcd {0}, and the oldest supported is 3.5")]
    TooOld(EtcdVersion),
    #[error(transparent)]
    Settings(#[from] SettingsError),
}

pub fn render(setup: &Setup, launch: &Launch) -> Result<String, ConfigError> {
    if !launch.version.is_at_least(3, 5) {
        return Err(ConfigError::TooOld(launch.version));
    }
    let tuning = &setup.tuning;
    let security = |files: &TlsFiles| {
        json!({
            "cert-file": files.cert.to_string_lossy(),
            "key-file": files.key.to_string_lossy(),
            "trusted-ca-file": launch.ca_override.as_ref().unwrap_or(&files.ca).to_string_lossy(),
            "client-cert-auth": true,
        })
    };
    let common = json!({
        "name": setup.node.name,
        "data-dir": setup.data_dir.to_string_lossy(),
        "logger": "zap",
        "log-level": "info",
        "metrics": "extensive",
        "snapshot-count": 10_000,
        "listen-client-urls": client_listeners(setup, launch.mode),
        "listen-peer-urls": on_every_address(PEER_PORT),
        "listen-metrics-urls": on_every_address(METRICS_PORT),
        "advertise-client-urls": setup.node.client_url(),
        "initial-advertise-peer-urls": setup.node.peer_url(),
        "client-transport-security": security(&setup.serving_in_container),
        "peer-transport-security": security(&setup.peer_in_container),
        "initial-cluster": initial_cluster(&setup.node.name, &launch.members)?,
        TOKEN: (launch.mode == Mode::Bootstrap).then(unique_token),
        STATE: if launch.mode == Mode::Existing { "existing" } else { "new" },
        FORCE: matches!(launch.mode, Mode::Forced | Mode::Replay),
        "force-new-cluster-bump-amount": launch.bump,
        "election-timeout": saturated(setup.election_timeout.as_millis()),
        "heartbeat-interval": saturated(setup.heartbeat_interval.as_millis()),
        "enable-pprof": tuning.enable_pprof,
        "quota-backend-bytes": tuning.quota_backend_bytes,
        "socket-options": tuning.reuse_address.map(|reuse| json!({ "reuse-address": reuse })),
        "tls-min-version": tuning.tls_min_version,
        "cipher-suites": Some(&tuning.cipher_suites).filter(|ciphers| !ciphers.is_empty()),
    });
    let mut settings = into_settings(common)?;
    settings.extend(version_specific(setup, launch));
    settings.retain(|_, value| !value.is_null());
    setup.settings.check(launch.version)?;
    add_users(&mut settings, &setup.settings.values);
    to_yaml(settings)
}

/// A new `initial-cluster-token`. A first cluster's ID derives from this and from its address, which a rebuilt pair and
/// other pairs can have too.
fn unique_token() -> String {
    format!("podman-etcd-{:016x}", RandomState::new().hash_one(()))
}

fn add_users(settings: &mut Settings, users: &Settings) {
    for (key, value) in users {
        // etcd 3.6 refuses both spellings at once.
        settings.remove(&other_spelling(key));
        match (settings.get_mut(key), value) {
            (Some(Value::String(own)), Value::String(more)) if key == GATES => *own = format!("{own},{more}"),
            _ => _ = settings.insert(key.clone(), value.clone()),
        }
    }
    if users.get("tls-min-version").is_some_and(|least| least == "TLS1.3") {
        settings.remove("cipher-suites");
    }
}

/// Whether etcd would force a new cluster if it started with this file.
pub fn is_forced(text: &[u8]) -> Result<bool, ConfigError> {
    match into_settings(document::yaml_or_json(text)?)?.get(FORCE) {
        None | Some(Value::Null) => Ok(false),
        Some(Value::Bool(forced)) => Ok(*forced),
        Some(other) => other.as_str().and_then(parse_flag).ok_or(ConfigError::UnclearForce),
    }
}

/// The file made safe for any later start: not forced, an existing cluster, and the corruption check on.
/// `None` if it is so already.
pub fn settle(text: &[u8]) -> Result<Option<String>, ConfigError> {
    let before = into_settings(document::yaml_or_json(text)?)?;
    let mut settings = before.clone();
    if settings.contains_key(FORCE) {
        settings.insert(FORCE.into(), false.into());
    }
    settings.insert(STATE.into(), "existing".into());
    settings.remove(TOKEN);
    turn_corruption_check_on(&mut settings);
    (settings != before).then(|| to_yaml(settings)).transpose()
}

/// Turns the check on in the spelling that the file has, since etcd 3.6 refuses both at once.
fn turn_corruption_check_on(settings: &mut Settings) {
    let is_check = |gate: &str| gate.split('=').next().map(str::trim) == Some(CHECK_GATE);
    match settings.get_mut(GATES) {
        Some(Value::String(gates)) if gates.split(',').any(is_check) => {
            let on = format!("{CHECK_GATE}=true");
            *gates = gates.split(',').map(|gate| if is_check(gate) { &on } else { gate }).collect::<Vec<_>>().join(",");
        }
        _ => _ = settings.insert(CHECK_BEFORE_3_6.into(), true.into()),
    }
}

/// The settings whose names depend on the version. 3.6 took `experimental-` off these names and made the check a
/// feature gate; 3.7 knows only those forms.
fn version_specific(setup: &Setup, launch: &Launch) -> [(String, Value); 4] {
    let (prefix, check) = if launch.version.is_at_least(3, 6) {
        ("", (GATES.into(), format!("{CHECK_GATE}={}", launch.corruption_check).into()))
    } else {
        ("experimental-", (CHECK_BEFORE_3_6.into(), launch.corruption_check.into()))
    };
    let nanos = |duration: Option<Duration>| duration.map(|duration| saturated(duration.as_nanos())).into();
    [
        check,
        (format!("{prefix}max-learners"), 1.into()),
        (format!("{prefix}warning-apply-duration"), nanos(setup.tuning.warning_apply_duration)),
        (format!("{prefix}watch-progress-notify-interval"), nanos(setup.tuning.watch_progress_notify_interval)),
    ]
}

fn saturated(number: u128) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// The URL that listens on every address. Go listens on IPv6 as well when it is given this one.
fn on_every_address(port: u16) -> String {
    format!("https://0.0.0.0:{port}")
}

/// Whether this is a file that `render` made for a replay.
pub fn is_replay(text: &[u8]) -> bool {
    String::from_utf8_lossy(text).contains(&format!(":{REPLAY_PORT}\""))
}

fn client_listeners(setup: &Setup, mode: Mode) -> String {
    if mode == Mode::Replay {
        return format!("https://{}", SocketAddr::new(setup.node.ip, REPLAY_PORT));
    }
    let tcp = on_every_address(CLIENT_PORT);
    // OpenShift's etcd has this socket too. It is made in the working folder, which another image may not allow.
    if setup.openshift { format!("{tcp},unixs://{}", SocketAddr::new(setup.node.ip, 0)) } else { tcp }
}

fn initial_cluster(own_name: &str, members: &[(String, String)]) -> Result<String, ConfigError> {
    // etcd splits the list at commas and equals signs, and has no quoting.
    let breaks_list = |text: &&String| text.is_empty() || text.contains([',', '=']);
    if let Some(text) = members.iter().flat_map(|(name, url)| [name, url]).find(breaks_list) {
        return Err(ConfigError::BadMember(text.clone()));
    }
    if members.iter().all(|(name, _)| name != own_name) {
        return Err(ConfigError::NotAMember(own_name.into()));
    }
    Ok(members.iter().map(|(name, url)| format!("{name}={url}")).collect::<Vec<_>>().join(","))
}

fn into_settings(document: Value) -> Result<Settings, ConfigError> {
    match document {
        Value::Object(settings) if !settings.is_empty() => Ok(settings),
        _ => Err(ConfigError::NoSettings),
    }
}

fn to_yaml(settings: Settings) -> Result<String, ConfigError> {
    Ok(serde_saphyr::to_string(&TextQuoted(&Value::Object(settings)))?)
}

/// Quotes every string value, because etcd reads YAML 1.1, in which `no`, `1e3` and `007` are not text.
struct TextQuoted<'a>(&'a Value);

impl Serialize for TextQuoted<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::String(text) => DoubleQuoted(text).serialize(serializer),
            Value::Array(items) => serializer.collect_seq(items.iter().map(TextQuoted)),
            Value::Object(map) => serializer.collect_map(map.iter().map(|(key, value)| (key, TextQuoted(value)))),
            scalar => scalar.serialize(serializer),
        }
    }
}
