//! The settings that a manifest's variables give to etcd.

use std::time::Duration;

use jiff::SignedDuration;

use crate::config::manifest::Manifest;
use crate::config::params::MAX_ELECTION_MS;
use crate::input::quote;

/// The manifest's settings for etcd. Each that is `None` is left to etcd's default.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tuning {
    pub election_timeout: Option<Duration>,
    pub heartbeat_interval: Option<Duration>,
    pub enable_pprof: Option<bool>,
    pub quota_backend_bytes: Option<i64>,
    pub reuse_address: Option<bool>,
    pub warning_apply_duration: Option<Duration>,
    pub watch_progress_notify_interval: Option<Duration>,
    pub tls_min_version: Option<&'static str>,
    pub cipher_suites: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("{name} is {}, not {wanted}", quote(found))]
pub struct BadVariable {
    pub name: &'static str,
    pub found: String,
    pub wanted: &'static str,
}

impl Tuning {
    pub fn of(manifest: &Manifest) -> Result<Self, BadVariable> {
        let millis = |name| variable(manifest, name, "1 to 50000 milliseconds", parse_millis);
        let flag = |name| variable(manifest, name, "true or false", parse_flag);
        let duration = |name, older_name| {
            let name = if manifest.env(name).is_some() { name } else { older_name };
            variable(manifest, name, "a duration such as 200ms", parse_duration)
        };
        let tls_min_version = variable(manifest, "ETCD_TLS_MIN_VERSION", "TLS1.2 or TLS1.3", parse_tls_version)?;
        // etcd refuses to start with a list of ciphers when it speaks only TLS 1.3.
        let ciphers = manifest.env("ETCD_CIPHER_SUITES").filter(|_| tls_min_version != Some("TLS1.3"));
        let ciphers = ciphers.unwrap_or_default().split(',').map(str::trim).filter(|cipher| !cipher.is_empty());
        Ok(Self {
            election_timeout: millis("ETCD_ELECTION_TIMEOUT")?,
            heartbeat_interval: millis("ETCD_HEARTBEAT_INTERVAL")?,
            enable_pprof: flag("ETCD_ENABLE_PPROF")?,
            quota_backend_bytes: variable(manifest, "ETCD_QUOTA_BACKEND_BYTES", "a number", |text| text.parse().ok())?,
            reuse_address: flag("ETCD_SOCKET_REUSE_ADDRESS")?,
            warning_apply_duration: duration(
                "ETCD_WARNING_APPLY_DURATION",
                "ETCD_EXPERIMENTAL_WARNING_APPLY_DURATION",
            )?,
            watch_progress_notify_interval: duration(
                "ETCD_WATCH_PROGRESS_NOTIFY_INTERVAL",
                "ETCD_EXPERIMENTAL_WATCH_PROGRESS_NOTIFY_INTERVAL",
            )?,
            tls_min_version,
            cipher_suites: ciphers.map(str::to_owned).collect(),
        })
    }
}

fn variable<T>(
    manifest: &Manifest,
    name: &'static str,
    wanted: &'static str,
    parse: fn(&str) -> Option<T>,
) -> Result<Option<T>, BadVariable> {
    let parse = |found: &str| parse(found).ok_or_else(|| BadVariable { name, found: found.into(), wanted });
    manifest.env(name).map(parse).transpose()
}

fn parse_millis(text: &str) -> Option<Duration> {
    let millis = text.parse().ok().filter(|millis| (1..=MAX_ELECTION_MS).contains(millis))?;
    Some(Duration::from_millis(millis.unsigned_abs()))
}

/// Reads a boolean in any spelling that etcd takes, in Go or in YAML 1.1.
pub fn parse_flag(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "t" | "1" | "yes" | "y" | "on" => Some(true),
        "false" | "f" | "0" | "no" | "n" | "off" => Some(false),
        _ => None,
    }
}

/// Reads a duration as Go writes it, within the 63 bits of nanoseconds that Go has for one.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let duration = if text == "0" { SignedDuration::ZERO } else { text.replace(['µ', 'μ'], "u").parse().ok()? };
    let nanos = i64::try_from(duration.as_nanos()).ok()?;
    u64::try_from(nanos).ok().map(Duration::from_nanos)
}

/// Reads a TLS version in etcd's spelling or that of OpenShift's TLS profiles. etcd speaks nothing older than 1.2.
fn parse_tls_version(text: &str) -> Option<&'static str> {
    let text = text.to_ascii_lowercase().replace('.', "");
    match text.strip_prefix("version").unwrap_or(&text) {
        "tls10" | "tls11" | "tls12" => Some("TLS1.2"),
        "tls13" => Some("TLS1.3"),
        _ => None,
    }
}
