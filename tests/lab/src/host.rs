//! What the lab needs from the machine that it runs on, and how it leaves that machine clean.

use crate::image::Image;
use crate::machine::Machine;
use crate::shell::{pause, retry, sh};
use crate::stack::Stack;
use anyhow::{Context, Result, bail, ensure};
use nix::sched::{CloneFlags, unshare};
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

const LOCK: &str = "/run/podman-etcd-lab.lock";
/// The commit of the last release. `tests/release` has a folder of this name with what it wrote.
pub const RELEASE: &str = "9178bd8";
pub const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const TOOLS: [&str; 8] = ["ip", "unshare", "nsenter", "setpriv", "findmnt", "mmdebstrap", "curl", "xz"];

pub fn home() -> PathBuf {
    let home = std::env::var_os("LAB_HOME").map_or("/var/tmp/podman-etcd-lab".into(), PathBuf::from);
    std::path::absolute(&home).unwrap_or(home)
}

/// Where the user puts the builds that Debian does not have.
pub fn builds() -> PathBuf {
    let builds = std::env::var_os("LAB_BUILDS").map_or(home().join("builds"), PathBuf::from);
    std::path::absolute(&builds).unwrap_or(builds)
}

pub fn has_kvm() -> bool {
    sh("grep -qwE 'vmx|svm' /proc/cpuinfo && test -w /dev/kvm", &[]).is_ok()
}

/// The sole right to run a cluster on this machine.
pub struct Lab {
    janitor: Child,
}

impl Lab {
    /// Takes the lock, clears what a killed run left and builds the node images if need be.
    pub fn open() -> Result<Self> {
        let stack = Stack::chosen()?;
        if let Some(lack) = stack.lack() {
            bail!(lack);
        }
        ensure!(nix::unistd::geteuid().is_root(), "the lab needs root: its nodes run in namespaces");
        let missing: Vec<_> = TOOLS.into_iter().filter(|tool| sh("command -v $1", &[tool]).is_err()).collect();
        ensure!(missing.is_empty(), "missing programs: {}; on Debian, `make setup` installs them", missing.join(", "));
        let lock = File::create(LOCK).context(LOCK)?;
        retry("the lab's lock", 3.0, || lock.try_lock().context("another lab is running on this machine"))?;
        fs::create_dir_all(stack.logs())?;
        sweep()?;
        // The janitor sees its input close however this process ends, and keeps the lock until it has swept.
        let janitor = Command::new(std::env::current_exe()?)
            .arg("janitor")
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(lock)
            .spawn()?;
        let lab = Self { janitor };
        stack.images.iter().try_for_each(Image::build)?;
        Ok(lab)
    }

    /// Moves this process to mounts and a network of its own, which end with it. Call it before any thread starts.
    pub fn isolate(&self) -> Result<()> {
        unshare(CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWNET).context("cannot create namespaces")?;
        sh(
            "mount --make-rprivate /
             mount --mkdir -t tmpfs tmpfs /run/netns
             ip link set lo up
             ip link add switch address 02:00:00:00:00:fe up type bridge mcast_snooping 0
             ip address add 192.0.2.254/24 dev switch
             ip address add 2001:db8::fe/64 dev switch nodad || echo 'no IPv6 here'",
            &[],
        )?;
        Ok(())
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        // Waiting closes the janitor's input first.
        let _ = self.janitor.wait();
    }
}

pub fn janitor() -> Result<()> {
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink())?;
    // Lets a command that the lab had just started run out.
    pause(0.2);
    sweep()
}

fn sweep() -> Result<()> {
    for index in 0..3 {
        Machine::new(index)?.kill()?;
    }
    remove_tree(&home().join("nodes"))
}

/// Never follows a mount that is still there.
pub fn remove_tree(path: &Path) -> Result<()> {
    sh(r#"rm -rf --one-file-system "$1""#, &[&path]).map(drop)
}

/// The Debian mirror that the host's apt uses.
pub fn mirror() -> Result<String> {
    let uris = sh("apt-get update --print-uris", &[]).context("the lab is built with Debian's apt")?;
    let mut archives = uris.lines().filter_map(|line| Some(line.strip_prefix('\'')?.split_once("/dists/")?.0));
    let found = archives.find(|uri| uri.starts_with("http") && uri.ends_with("/debian"));
    Ok(found.unwrap_or("http://deb.debian.org/debian").to_owned())
}

/// The file in `$LAB_SHELL_AGENT`, or else Debian's copy, fetched on first use. That needs the host's network, so call
/// this before [`Lab::isolate`].
pub fn shell_agent() -> Result<PathBuf> {
    if let Some(path) = std::env::var_os("LAB_SHELL_AGENT").map(PathBuf::from) {
        return path.canonicalize().with_context(|| format!("LAB_SHELL_AGENT: {}", path.display()));
    }
    let path = home().join("shell-agent");
    if !path.exists() {
        fs::create_dir_all(home())?;
        sh(include_str!("../host/fetch-shell-agent"), &[&path, &mirror()?])
            .map_err(|why| anyhow::anyhow!("cannot fetch the shell agent: {}", why.root_cause()))?;
    }
    Ok(path)
}

/// The last release, built from git on first use, or `None` if this clone lacks its commit. Cargo may need the host's
/// network, so call this before [`Lab::isolate`].
pub fn released_agent() -> Result<Option<PathBuf>> {
    let path = home().join(format!("agent-{RELEASE}"));
    if !path.exists() {
        if sh(r#"git -C "$1" cat-file -e "$2^{commit}""#, &[&REPOSITORY, &RELEASE]).is_err() {
            return Ok(None);
        }
        eprintln!("Building the release {RELEASE} as {}. This takes a few minutes, once.", path.display());
        fs::create_dir_all(home())?;
        sh(include_str!("../host/build-release"), &[&path, &REPOSITORY, &RELEASE])
            .map_err(|why| anyhow::anyhow!("cannot build the release {RELEASE}: {}", why.root_cause()))?;
    }
    Ok(Some(path))
}
