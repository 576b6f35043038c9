//! Runs the etcd in `ETCD_BIN_DIR` on loopback.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{self, Child, Command};
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::{Duration, Instant};

use etcd_client::{Client, ConnectOptions, Error, GetOptions, MemberAddOptions};
use tempfile::TempDir;

use super::{examined, roster};
use crate::sys::etcd::wal::Examined;
use rules::state::log::Roster;

const PATIENCE: Duration = Duration::from_secs(60);

pub fn run<T>(test: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(test)
}

pub async fn eventually<T>(what: &str, mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = attempt().await {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}

pub struct Server {
    pub name: &'static str,
    pub peer_url: String,
    client_url: String,
    folder: TempDir,
    /// For every start. A later flag overrides an earlier one.
    flags: Vec<String>,
    process: Option<Child>,
}

impl Server {
    pub fn new(name: &'static str, flags: &[&str]) -> Self {
        // An address of its own keeps the ports free while the server is down.
        static STARTED: AtomicU8 = AtomicU8::new(0);
        let [_, _, high, low] = process::id().to_be_bytes();
        let address = Ipv4Addr::new(127, 64 + high % 128, low, STARTED.fetch_add(1, Ordering::Relaxed));
        let ports = [(); 2].map(|()| TcpListener::bind((address, 0)).unwrap());
        let [peer_url, client_url] = ports.map(|port| format!("http://{}", port.local_addr().unwrap()));
        let flags = flags.iter().map(ToString::to_string).collect();
        Self { name, peer_url, client_url, folder: TempDir::new().unwrap(), flags, process: None }
    }

    /// A new cluster that has taken a write through each member.
    pub async fn cluster<const N: usize>(flags: &[&str]) -> [Self; N] {
        let mut servers: [Self; N] = std::array::from_fn(|at| Self::new(["one", "two", "three"][at], flags));
        let members = initial_cluster(&servers.each_ref());
        servers.iter_mut().for_each(|server| server.start(&[&members]));
        for server in &servers {
            server.put("ready", 1).await;
        }
        servers
    }

    pub fn data_dir(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    pub fn start(&mut self, flags: &[&str]) {
        assert!(self.process.is_none());
        let bin_dir = std::env::var_os("ETCD_BIN_DIR").expect("ETCD_BIN_DIR must name a folder that holds etcd");
        let output = File::options().create(true).append(true).open(self.folder.path().join("output")).unwrap();
        let mut etcd = Command::new("nice");
        etcd.arg(Path::new(&bin_dir).join("etcd")).stdout(output.try_clone().unwrap()).stderr(output);
        etcd.args(["--name", self.name, "--data-dir"]).arg(self.data_dir());
        etcd.args(["--listen-peer-urls", &self.peer_url, "--initial-advertise-peer-urls", &self.peer_url]);
        etcd.args(["--listen-client-urls", &self.client_url, "--advertise-client-urls", &self.client_url]);
        // The strict check would hold up every change of members for five seconds.
        etcd.args(["--heartbeat-interval=30", "--election-timeout=300", "--strict-reconfig-check=false"]);
        self.process = Some(etcd.args(&self.flags).args(flags).spawn().unwrap());
    }

    /// Restarts as the only voter, and waits until that serves.
    pub async fn force(&mut self) {
        self.start(&["--force-new-cluster"]);
        self.put("ready", 1).await;
    }

    pub fn join(&mut self, sole_member: &Self) {
        self.start(&[&initial_cluster(&[sole_member, self]), "--initial-cluster-state=existing"]);
    }

    pub fn has_ended(&mut self) -> bool {
        self.process.as_mut().is_none_or(|process| process.try_wait().unwrap().is_some())
    }

    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    pub async fn client(&self) -> Client {
        let options = ConnectOptions::new().with_timeout(Duration::from_secs(3));
        Client::connect([&self.client_url], Some(options)).await.unwrap()
    }

    async fn ask<T>(&self, what: &str, call: impl AsyncFn(Client) -> Result<T, Error>) -> T {
        eventually(&format!("{what} on {}", self.name), async || call(self.client().await).await.ok()).await
    }

    pub async fn put(&self, key: &str, size: usize) {
        self.ask("a write", async |mut client| client.put(key, vec![b'v'; size], None).await).await;
    }

    pub async fn keys(&self, prefix: &str) -> Vec<String> {
        let options = GetOptions::new().with_prefix().with_keys_only();
        let found = self.ask("a read", async |mut client| client.get(prefix, Some(options.clone())).await).await;
        found.kvs().iter().map(|pair| pair.key_str().unwrap().to_owned()).collect()
    }

    pub async fn status(&self) -> etcd_client::StatusResponse {
        self.ask("the status", async |mut client| client.status().await).await
    }

    pub async fn id(&self) -> u64 {
        self.status().await.header().unwrap().member_id()
    }

    pub async fn add_learner(&self, peer_url: &str) -> Result<u64, Error> {
        let options = MemberAddOptions::new().with_is_learner();
        Ok(self.client().await.member_add([peer_url], Some(options)).await?.member().unwrap().id())
    }

    pub async fn promote(&self, id: u64) {
        self.ask("a promotion", async |mut client| client.member_promote(id).await).await;
    }

    /// The members by etcd's own account.
    pub async fn roster(&self) -> Roster {
        let list = self.ask("the members", async |mut client| client.member_list().await).await;
        let ids = |learner| list.members().iter().filter(move |m| m.is_learner() == learner).map(|m| m.id());
        roster(&ids(false).collect::<Vec<_>>(), &ids(true).collect::<Vec<_>>())
    }

    /// The log, once it has every entry that etcd had committed when asked.
    pub async fn log(&self) -> Examined {
        let index = self.status().await.raft_index();
        let complete = |found: &Examined| found.log.last_index >= index;
        eventually("the log", async || Some(examined(&self.data_dir())).filter(complete)).await
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let output = fs::read_to_string(self.folder.path().join("output")).unwrap_or_default();
            let lines: Vec<_> = output.lines().collect();
            eprintln!("etcd {} said last:\n{}", self.name, lines[lines.len().saturating_sub(20)..].join("\n"));
        }
    }
}

/// Moves the leader to the front.
pub async fn leader_first(servers: &mut [Server]) {
    let leader = eventually("a leader", async || Some(servers[0].status().await.leader()).filter(|&id| id != 0)).await;
    for at in 0..servers.len() {
        if servers[at].id().await == leader {
            servers.swap(0, at);
        }
    }
}

fn initial_cluster(servers: &[&Server]) -> String {
    let members: Vec<_> = servers.iter().map(|server| format!("{}={}", server.name, server.peer_url)).collect();
    format!("--initial-cluster={}", members.join(","))
}
