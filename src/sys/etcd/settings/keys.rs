//! The keys of etcd's configuration file that a user may set, and the versions that know each.

use rules::state::version::EtcdVersion;

#[derive(Clone, Copy)]
pub enum Kind {
    Count,
    Flag,
    Duration,
    /// A number of hours, a duration, or a number of revisions.
    Retention,
    Choice(&'static [&'static str]),
    Text,
    List,
    Gates,
}

/// A minor version and a patch level of etcd 3.
type Release = (u32, u32);

#[derive(Clone, Copy)]
pub struct Key {
    pub kind: Kind,
    since: Release,
    before: Release,
}

impl Key {
    pub fn is_known_to(&self, version: EtcdVersion) -> bool {
        (self.since..self.before).contains(&(version.minor, version.patch))
    }
}

pub const EXPERIMENTAL: &str = "experimental-";
const TLS: Kind = Kind::Choice(&["TLS1.2", "TLS1.3"]);
const ALWAYS: Release = (0, 0);
const V3_6: Release = (6, 0);
const V3_7: Release = (7, 0);
const NEVER: Release = (u32::MAX, 0);

/// The keys that keep their names, each with the release that brought it.
const LASTING: &[(&str, Kind, Release)] = &[
    ("auth-token", Kind::Text, ALWAYS),
    ("auth-token-ttl", Kind::Count, ALWAYS),
    ("auto-compaction-mode", Kind::Choice(&["periodic", "revision"]), ALWAYS),
    ("auto-compaction-retention", Kind::Retention, ALWAYS),
    ("backend-batch-interval", Kind::Duration, ALWAYS),
    ("backend-batch-limit", Kind::Count, ALWAYS),
    ("backend-bbolt-freelist-type", Kind::Choice(&["array", "map"]), ALWAYS),
    ("bcrypt-cost", Kind::Count, ALWAYS),
    ("cipher-suites", Kind::List, ALWAYS),
    ("cors", Kind::Text, ALWAYS),
    ("enable-grpc-gateway", Kind::Flag, ALWAYS),
    ("enable-pprof", Kind::Flag, ALWAYS),
    ("feature-gates", Kind::Gates, V3_6),
    ("grpc-keepalive-interval", Kind::Duration, ALWAYS),
    ("grpc-keepalive-min-time", Kind::Duration, ALWAYS),
    ("grpc-keepalive-timeout", Kind::Duration, ALWAYS),
    ("host-whitelist", Kind::Text, ALWAYS),
    ("log-level", Kind::Choice(&["debug", "info", "warn", "error"]), ALWAYS),
    ("max-concurrent-streams", Kind::Count, (5, 5)),
    ("max-request-bytes", Kind::Count, ALWAYS),
    ("max-snapshots", Kind::Count, ALWAYS),
    ("max-txn-ops", Kind::Count, ALWAYS),
    ("max-wals", Kind::Count, ALWAYS),
    ("metrics", Kind::Choice(&["basic", "extensive"]), ALWAYS),
    ("quota-backend-bytes", Kind::Count, ALWAYS),
    ("snapshot-catchup-entries", Kind::Count, V3_6),
    ("snapshot-count", Kind::Count, ALWAYS),
    ("tls-max-version", TLS, (5, 8)),
    ("tls-min-version", TLS, (5, 8)),
];

/// These keys began with the prefix `experimental-`. 3.6 knows them with and without it, and 3.7 only without.
const RENAMED: &[(&str, Kind, Release)] = &[
    ("bootstrap-defrag-threshold-megabytes", Kind::Count, ALWAYS),
    ("compact-hash-check-time", Kind::Duration, (5, 5)),
    ("compaction-batch-limit", Kind::Count, ALWAYS),
    ("compaction-sleep-interval", Kind::Duration, (5, 16)),
    ("corrupt-check-time", Kind::Duration, ALWAYS),
    ("distributed-tracing-address", Kind::Text, ALWAYS),
    ("distributed-tracing-instance-id", Kind::Text, ALWAYS),
    ("distributed-tracing-sampling-rate", Kind::Count, (5, 11)),
    ("distributed-tracing-service-name", Kind::Text, ALWAYS),
    ("downgrade-check-time", Kind::Duration, ALWAYS),
    ("enable-distributed-tracing", Kind::Flag, ALWAYS),
    ("memory-mlock", Kind::Flag, ALWAYS),
    ("warning-apply-duration", Kind::Duration, ALWAYS),
    ("warning-unary-request-duration", Kind::Duration, V3_6),
    ("watch-progress-notify-interval", Kind::Duration, ALWAYS),
];

/// These keys exist only with the prefix, which 3.7 no longer knows. Most became feature gates.
const RETIRED: &[(&str, Kind, Release)] = &[
    ("compact-hash-check-enabled", Kind::Flag, (5, 5)),
    ("enable-lease-checkpoint", Kind::Flag, ALWAYS),
    ("enable-lease-checkpoint-persist", Kind::Flag, (5, 2)),
    ("snapshot-catch-up-entries", Kind::Count, (5, 14)),
    ("stop-grpc-service-on-defrag", Kind::Flag, (5, 14)),
    ("txn-mode-write-with-shared-buffer", Kind::Flag, ALWAYS),
];

const GATES: &[(&str, Kind, Release)] = &[
    ("CompactHashCheck", Kind::Flag, V3_6),
    ("FastLeaseKeepAlive", Kind::Flag, V3_7),
    ("LeaseCheckpoint", Kind::Flag, V3_6),
    ("LeaseCheckpointPersist", Kind::Flag, V3_6),
    ("PriorityRequest", Kind::Flag, V3_7),
    ("SetMemberLocalAddr", Kind::Flag, V3_6),
    ("StopGRPCServiceOnDefrag", Kind::Flag, V3_6),
    ("TxnModeWriteWithSharedBuffer", Kind::Flag, V3_6),
];

/// The beginnings of the keys that say who a member is, where it listens and logs, and what its log promises.
const OWNED: &[&str] = &[
    "InitialCorruptCheck",
    "advertise-",
    "client-transport-security",
    "data-dir",
    "discovery",
    "election-timeout",
    "enable-log-rotation",
    "enable-v2",
    "force-new-cluster",
    "heartbeat-interval",
    "initial-",
    "listen-",
    "log-format",
    "log-outputs",
    "log-rotation-",
    "logger",
    "max-learners",
    "name",
    "peer-",
    "pre-vote",
    "self-signed-cert-validity",
    "socket-options",
    "strict-reconfig-check",
    "unsafe-no-fsync",
    "v2-deprecation",
    "wal-dir",
];

fn among(table: &[(&str, Kind, Release)], name: &str, before: Release) -> Option<Key> {
    table.iter().find(|(known, ..)| *known == name).map(|&(_, kind, since)| Key { kind, since, before })
}

pub fn find(name: &str) -> Option<Key> {
    match name.strip_prefix(EXPERIMENTAL) {
        Some(plain) => among(RENAMED, plain, V3_7).or_else(|| among(RETIRED, plain, V3_7)),
        None => among(LASTING, name, NEVER).or_else(|| Some(Key { since: V3_6, ..among(RENAMED, name, NEVER)? })),
    }
}

pub fn find_gate(name: &str) -> Option<Key> {
    among(GATES, name, NEVER)
}

pub fn is_owned(name: &str) -> bool {
    let plain = name.strip_prefix(EXPERIMENTAL).unwrap_or(name);
    OWNED.iter().any(|owned| plain.starts_with(owned))
}

/// The same key with or without its prefix.
pub fn other_spelling(name: &str) -> String {
    name.strip_prefix(EXPERIMENTAL).map_or_else(|| format!("{EXPERIMENTAL}{name}"), str::to_owned)
}
