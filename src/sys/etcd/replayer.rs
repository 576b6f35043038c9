//! The throwaway member that replays archived entries.
//!
//! It is one of two voters, and the other does not exist. So it applies all that its log has as committed, and never
//! leads: it lets no client in, lets no lease run out, and writes no entry of its own.

use std::path::Path;

use serde_json::json;

use super::setup::Setup;

const OWN: &str = "http://127.0.0.1:2380";
const MEMBERS: &str = "replay=http://127.0.0.1:2380,absent=http://127.0.0.1:2381";

/// What makes `etcdutl snapshot restore` give that cluster. Of two equal flags, the later counts.
pub fn restore_flags() -> [String; 4] {
    [
        "--name=replay".into(),
        format!("--initial-cluster={MEMBERS}"),
        format!("--initial-advertise-peer-urls={OWN}"),
        "--initial-cluster-token=podman-etcd-replay".into(),
    ]
}

/// Its container has no network, so it needs no TLS.
pub fn config(setup: &Setup, data_dir: &Path) -> String {
    let config = json!({
        "name": "replay",
        "data-dir": data_dir.to_string_lossy(),
        "log-level": "error",
        "listen-client-urls": "http://127.0.0.1:2379",
        "advertise-client-urls": "http://127.0.0.1:2379",
        "listen-peer-urls": OWN,
        "initial-advertise-peer-urls": OWN,
        "initial-cluster": MEMBERS,
        // etcd derives the shortest life of a lease from these two.
        "election-timeout": setup.election_timeout.as_millis() as u64,
        "heartbeat-interval": setup.heartbeat_interval.as_millis() as u64,
        "pre-vote": true,
        // The log is written anew for each round, and a snapshot would refer to the old one.
        "snapshot-count": 1_000_000_000,
        // The log has the alarms that the real member raised.
        "quota-backend-bytes": -1,
        "unsafe-no-fsync": true,
    });
    config.to_string()
}
