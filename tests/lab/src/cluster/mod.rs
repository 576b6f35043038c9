//! A two-node cluster, and the words in which scenarios disturb it and check it.
//!
//! | File | Words |
//! |---|---|
//! | here | names, scripts on a node, waiting, figures, logs |
//! | `setup` | building the cluster as OpenShift does, installing agents, the manifest |
//! | `faults` | power, cables, fence devices, disks, replacement |
//! | `annex`, `bmc` | a third host, and the BMCs that run on it |
//! | `etcd` | members, leadership, serving, healing |
//! | `pacemaker` | attributes, standby, failures |
//! | `health` | what `status` says, and following it |
//! | `certificates` | authorities, leaves and their delivery |

mod annex;
mod bmc;
mod certificates;
mod etcd;
mod faults;
mod health;
mod pacemaker;
mod setup;

pub use crate::power::{BOTH, FenceDevice, Node, Node::A, Node::B};
pub use annex::ANNEX;
pub use bmc::Bmc;
pub use certificates::{BUNDLE, Delivery, LEAVES};
pub use pacemaker::Attribute;
pub use setup::{AGENT, IMAGE, MANIFEST, SHARED_KERNEL};

use crate::journal::{self, AGENT_TAG};
use crate::ledger::Ledger;
use crate::machine::Machine;
use crate::power::Rack;
use crate::shell::{capture, lock, now, pause, retry};
use anyhow::{Context, Result, ensure};
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

#[derive(Clone)]
pub struct Settings {
    /// For each node, one executable or a staged tree.
    pub agents: [PathBuf; 2],
    pub shell_agent: Option<PathBuf>,
    /// The last release.
    pub released_agent: Option<PathBuf>,
    /// A build with the `crash-points` feature.
    pub crash_agent: Option<PathBuf>,
    /// OpenShift's fence delays and a 10 s boot, where the tests would have short ones.
    pub real_delays: bool,
    /// In place of the interval that the agent advertises.
    pub monitor_seconds: Option<u32>,
    pub election_ms: u32,
    /// How long any one wait may take, in seconds.
    pub patience: f64,
    pub verbose: bool,
    /// The nodes of a failed scenario stay up.
    pub keep: bool,
}

/// What belongs to one scenario.
#[derive(Default)]
struct Episode {
    began: f64,
    patience: f64,
    figures: BTreeMap<String, f64>,
    may_fail: [bool; 2],
    ledger: Option<Arc<Ledger>>,
}

pub struct Cluster {
    pub settings: Settings,
    pub rack: Arc<Rack>,
    /// The server of the pair's witness, if it has one there.
    pub s3: Mutex<Option<crate::s3::S3>>,
    trust: Arc<Mutex<certificates::Trust>>,
    installed: Mutex<[PathBuf; 2]>,
    episode: Mutex<Episode>,
    closing: Arc<AtomicBool>,
    controller: Option<JoinHandle<()>>,
}

impl Cluster {
    pub fn name(&self, node: Node) -> String {
        self.rack.identity(node).name
    }

    pub fn ip(&self, node: Node) -> IpAddr {
        self.rack.identity(node).ip
    }

    /// The address as it stands in a URL.
    pub fn host(&self, node: Node) -> String {
        match self.ip(node) {
            IpAddr::V4(ip) => ip.to_string(),
            IpAddr::V6(ip) => format!("[{ip}]"),
        }
    }

    pub fn node_ip_map(&self) -> String {
        BOTH.map(|node| format!("{}:{}", self.name(node), self.ip(node))).join(";")
    }

    pub fn machine(&self, node: Node) -> &Machine {
        self.rack.machine(node)
    }

    /// Runs a `bash -e` script on a node and returns its trimmed output. The script can use `$NODE`, `$IP`, `$HOST`,
    /// `$PEER`, `$PEER_HOST`, `$MAP`, `$AGENT` and `$MANIFEST`, and `ctl` for an etcdctl aimed at the node's member.
    pub fn run(&self, node: Node, script: &str) -> Result<String> {
        self.run_on(self.machine(node), node, script).with_context(|| format!("on {}", self.name(node)))
    }

    /// The variables are those of `node`.
    fn run_on(&self, machine: &Machine, node: Node, script: &str) -> Result<String> {
        let variables = [
            format!("NODE={}", self.name(node)),
            format!("IP={}", self.ip(node)),
            format!("HOST={}", self.host(node)),
            format!("PEER={}", self.name(node.peer())),
            format!("PEER_HOST={}", self.host(node.peer())),
            format!("MAP={}", self.node_ip_map()),
            format!("AGENT={AGENT}"),
            format!("MANIFEST={MANIFEST}"),
        ];
        let traced = format!("trap 'echo \"failed: $BASH_COMMAND\" >&2' ERR\n{script}");
        capture(&mut machine.command(&traced, self.patience() + 30.0, &variables)?)
    }

    /// Like [`Self::run`], and noted in the scenario's log.
    pub fn step(&self, node: Node, script: &str) -> Result<String> {
        self.note(format!("{}# {}", self.name(node), script.split_whitespace().collect::<Vec<_>>().join(" ")));
        self.run(node, script)
    }

    pub fn note(&self, text: impl Into<String>) {
        self.rack.timeline.note(text);
    }

    pub fn patience(&self) -> f64 {
        lock(&self.episode).patience
    }

    /// Lets each wait of this scenario take up to `seconds`.
    pub fn be_patient(&self, seconds: f64) {
        lock(&self.episode).patience = seconds.max(self.settings.patience);
    }

    /// Waits until `attempt` succeeds.
    pub fn eventually<T>(&self, what: &str, attempt: impl FnMut() -> Result<T>) -> Result<T> {
        retry(what, self.patience(), attempt)
    }

    /// Waits until `holds` is true.
    pub fn until(&self, what: &str, mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
        self.eventually(what, || holds()?.then_some(()).context("it did not happen"))
    }

    /// Checks once a second that something stays so.
    pub fn throughout(&self, seconds: f64, mut check: impl FnMut() -> Result<()>) -> Result<()> {
        let end = now() + seconds;
        while now() < end {
            check()?;
            pause(1.0);
        }
        check()
    }

    /// Does the same on both nodes at once.
    pub fn on_both(&self, work: impl Fn(Node) -> Result<()> + Sync) -> Result<()> {
        std::thread::scope(|scope| {
            let second = scope.spawn(|| work(B));
            work(A).and(second.join().ok().context("a thread panicked")?)
        })
    }

    /// Records a figure. Of several with one name, the worst stands.
    pub fn figure(&self, name: &str, value: f64) {
        let value = (value * 100.0).round() / 100.0;
        lock(&self.episode).figures.entry(name.into()).and_modify(|old| *old = old.max(value)).or_insert(value);
    }

    pub fn figures(&self) -> BTreeMap<String, f64> {
        lock(&self.episode).figures.clone()
    }

    /// The write load of this scenario, which starts at the first call.
    pub fn ledger(&self) -> Arc<Ledger> {
        lock(&self.episode).ledger.get_or_insert_with(|| Arc::new(Ledger::open(self.dialer(), None))).clone()
    }

    /// When this scenario began.
    pub fn began(&self) -> f64 {
        lock(&self.episode).began
    }

    /// Forgets the last scenario's figures, allowances and writes.
    pub fn begin(&self) {
        *lock(&self.episode) = Episode { began: now(), patience: self.settings.patience, ..Episode::default() };
        lock(&self.rack.fencings).clear();
        for node in BOTH {
            *self.rack.outlet(node) = Default::default();
        }
    }

    /// The agent's log lines on a node from `since` on.
    pub fn agent_log(&self, node: Node, since: f64) -> Result<Vec<String>> {
        let text = self.machine(node).journal(since, &["--facility=daemon"])?;
        Ok(journal::entries(&text).map(|entry| entry.1.to_owned()).filter(|line| line.contains(AGENT_TAG)).collect())
    }

    pub fn logged(&self, node: Node, since: f64, words: &str) -> Result<bool> {
        Ok(self.agent_log(node, since)?.iter().any(|line| line.contains(words)))
    }

    pub fn await_log(&self, node: Node, since: f64, words: &str) -> Result<()> {
        self.until(&format!("{} to log `{words}`", self.name(node)), || self.logged(node, since, words))
    }

    /// Waits for a log line of the agent's with the priority of a warning, or above.
    pub fn await_warning(&self, node: Node, since: f64, words: &str) -> Result<()> {
        self.until(&format!("{} to warn about `{words}`", self.name(node)), || {
            let warnings = self.machine(node).journal(since, &["--priority=warning"])?;
            Ok(warnings.lines().any(|line| line.contains(AGENT_TAG) && line.contains(words)))
        })
    }

    pub fn never_seeded(&self, node: Node, since: f64) -> Result<()> {
        ensure!(!self.logged(node, since, "going on alone")?, "{} went on alone", self.name(node));
        Ok(())
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.closing.store(true, Relaxed);
        let _ = self.controller.take().map(JoinHandle::join);
        for machine in [self.machine(A), self.machine(B), &self.rack.annex] {
            if let Err(why) = machine.erase() {
                eprintln!("cannot remove a machine: {why:#}");
            }
        }
    }
}
