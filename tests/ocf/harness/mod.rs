//! A host for the agent to run on, and ways to make it sick.

mod content;
mod host;
mod outcome;
mod processes;
mod sickness;

use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Condvar, Mutex};
use std::thread;

pub use content::{CLUSTER_ID, MEMBER_ID, PULL_SECRET};
pub use host::{Host, Peer};
pub use outcome::Outcome;
pub use sickness::{Damage, Fault};

pub const AGENT: &str = env!("CARGO_BIN_EXE_podman-etcd");

pub const SUCCESS: i32 = 0;
pub const ERROR: i32 = 1;
pub const WRONG_HERE: i32 = 2;
pub const UNIMPLEMENTED: i32 = 3;
pub const NOT_INSTALLED: i32 = 5;
pub const WRONG_EVERYWHERE: i32 = 6;
pub const NOT_RUNNING: i32 = 7;
pub const PROMOTED: i32 = 8;

/// Paths within a host.
pub mod file {
    pub const MANIFEST: &str = "pod.json";
    pub const AUTHFILE: &str = "auth.json";
    pub const LOG: &str = "agent.log";
    pub const BUNDLE: &str = "certs/configmaps/etcd-all-bundles/server-ca-bundle.crt";
    pub const PEER_CERT: &str = "certs/secrets/etcd-all-certs/etcd-peer-master-0.crt";
    pub const PEER_KEY: &str = "certs/secrets/etcd-all-certs/etcd-peer-master-0.key";
    pub const SERVING_CERT: &str = "certs/secrets/etcd-all-certs/etcd-serving-master-0.crt";
    pub const SERVING_KEY: &str = "certs/secrets/etcd-all-certs/etcd-serving-master-0.key";
    pub const WAL: &str = "data/member/wal/0000000000000000-0000000000000000.wal";
    pub const REVISION: &str = "data/revision.json";
    pub const CONFIG: &str = "data/config.yaml";
    pub const WORKING_COPY: &str = "data/pod.yaml";
    pub const ARCHIVE: &str = "data/config-previous.tar.gz";
    pub const RECORD: &str = "data/podman-etcd/record.json";
    pub const IMAGE: &str = "data/podman-etcd/image.json";
    pub const HISTORY: &str = "data/podman-etcd/history.jsonl";
    pub const LAST_RUNNING: &str = "run/podman-container-last-running";
    pub const RUN_FOLDER: &str = "run/podman-etcd-etcd";
    pub const MEMO: &str = "run/podman-etcd-etcd/memo.json";
    pub const PERMIT: &str = "run/podman-etcd-etcd/token.json";
    pub const LOCK: &str = "run/podman-etcd-etcd/lock";
    pub const LOADED_BUNDLE: &str = "run/podman-etcd-etcd/loaded-ca.crt";
}

/// Cases mostly sleep, but many more at once would starve one another on two cores.
const CASES_AT_ONCE: usize = 10;
static RUNNING: (Mutex<usize>, Condvar) = (Mutex::new(0), Condvar::new());

/// Runs the cases side by side, and names each one that fails.
pub fn each<Case: Debug + Send>(cases: impl IntoIterator<Item = Case>, test: impl Fn(Case) + Sync) {
    let (count, changed) = &RUNNING;
    let passes = |case| {
        let result = catch_unwind(AssertUnwindSafe(|| test(case)));
        *count.lock().unwrap() -= 1;
        changed.notify_one();
        result.is_ok()
    };
    let failed: Vec<String> = thread::scope(|scope| {
        let spawn = |case: Case| {
            *changed.wait_while(count.lock().unwrap(), |count| *count >= CASES_AT_ONCE).unwrap() += 1;
            let name = format!("{case:?}");
            (name.clone(), thread::Builder::new().name(name).spawn_scoped(scope, || passes(case)).unwrap())
        };
        let running: Vec<_> = cases.into_iter().map(spawn).collect();
        running.into_iter().filter_map(|(name, case)| (!case.join().unwrap()).then_some(name)).collect()
    });
    assert!(failed.is_empty(), "failed: {failed:?}");
}
