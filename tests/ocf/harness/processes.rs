//! Finds a host's processes, and gives a host namespaces of its own.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

/// The names of the processes that work in this folder, as the stand-ins and their children do.
pub fn working_in(folder: &Path) -> Vec<String> {
    let folder = folder.canonicalize().unwrap();
    let all = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
    let ours = all.filter(|process| fs::read_link(process.join("cwd")).is_ok_and(|cwd| cwd == folder));
    ours.filter_map(|process| Some(fs::read_to_string(process.join("comm")).ok()?.trim().to_owned())).collect()
}

pub fn is_etcd(name: &str) -> bool {
    name.ends_with("etcd")
}

/// What should have ended with the action. A process that was sent SIGKILL takes a moment to go.
pub fn left_in(folder: &Path) -> Vec<String> {
    let began = Instant::now();
    loop {
        let mut left = working_in(folder);
        left.retain(|name| !is_etcd(name) && name != "pacemaker-contr");
        if left.is_empty() || began.elapsed() > Duration::from_secs(5) {
            return left;
        }
        sleep(Duration::from_millis(50));
    }
}

/// Namespaces whose first process passes for Pacemaker's controller. No other host sees it, and all ends with it.
pub struct Namespaces(Child);

impl Namespaces {
    pub fn around(controller: &Path) -> Namespaces {
        let mut unshare = Command::new("unshare");
        unshare.args(["--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]).arg(controller);
        let mut child = unshare.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().expect("this test needs unshare");
        let mut line = String::new();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let namespaces = Namespaces(child);
        assert_eq!(line, "ready\n", "this test cannot run: it needs user namespaces, ip and mount");
        namespaces
    }

    /// The words that run a command inside.
    pub fn entry(&self) -> Vec<String> {
        let pid = self.0.id();
        let line = format!("nsenter -t {pid} -U -m -n --pid=/proc/{pid}/ns/pid_for_children --preserve-credentials");
        line.split(' ').map(str::to_owned).collect()
    }
}

impl Drop for Namespaces {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
