//! One test host: Debian under systemd, in namespaces or under qemu, and in a cgroup of its own.

use crate::host;
use crate::image::{Image, KERNEL};
use crate::qemu;
use crate::shell::{capture, lock, pause, sh};
use crate::stack::Stack;
use anyhow::{Context, Result, ensure};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{Seek, Write};
use std::net::IpAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

/// A node shares the host's kernel, so nothing on it may reboot, load modules, do raw I/O or set the clock.
const CONFINE: &str = "setpriv --bounding-set=-sys_boot,-sys_module,-sys_rawio,-sys_time";

#[derive(Clone)]
pub struct Identity {
    pub name: String,
    pub ip: IpAddr,
}

pub struct Machine {
    index: usize,
    dir: PathBuf,
    cgroup: PathBuf,
    image: Mutex<Image>,
    launcher: Mutex<Option<Child>>,
}

/// The folder that both nodes have at `/mnt/nas`.
pub fn share() -> PathBuf {
    host::home().join("nodes/share")
}

impl Machine {
    pub fn new(index: usize) -> Result<Self> {
        let mounts = sh("findmnt -n -t cgroup2 -o TARGET", &[]).context("the lab needs cgroup v2 mounted")?;
        let cgroup = Path::new(mounts.lines().next().context("no cgroup v2")?).join(format!("podman-etcd-lab-{index}"));
        let image = Mutex::new(Stack::chosen()?.images[index % 2]);
        Ok(Self { index, dir: host::home().join(format!("nodes/{index}")), cgroup, image, launcher: Mutex::new(None) })
    }

    pub fn is_virtual(&self) -> bool {
        lock(&self.image).has(KERNEL)
    }

    /// Where the lab finds one of the node's files, whether the node is on or off. `/run` is not visible this way, nor
    /// is a virtual machine's disk.
    pub fn path(&self, on_node: &str) -> PathBuf {
        match on_node.strip_prefix("/var/lib/") {
            Some(rest) if ["etcd", "bmc", "containers"].iter().any(|name| rest.starts_with(name)) => {
                self.dir.join(rest)
            }
            _ => self.dir.join("root").join(on_node.trim_start_matches('/')),
        }
    }

    pub fn read(&self, on_node: &str) -> Result<Vec<u8>> {
        if !qemu::disk(&self.dir).exists() {
            return fs::read(self.path(on_node)).with_context(|| on_node.to_owned());
        }
        let output = self.command(r#"cat "$FILE""#, 60.0, &[format!("FILE={on_node}")])?.output()?;
        ensure!(output.status.success(), "cannot read {on_node}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(output.stdout)
    }

    /// Replaces a file in one step.
    pub fn write(&self, on_node: &str, content: impl AsRef<[u8]>, mode: u32) -> Result<()> {
        if qemu::disk(&self.dir).exists() {
            let mut input = tempfile::tempfile()?;
            input.write_all(content.as_ref()).and_then(|()| input.rewind())?;
            let script = r#"install -D -m $MODE /dev/stdin "$FILE.draft"; sync "$FILE.draft"; mv "$FILE"{.draft,}; sync "${FILE%/*}""#;
            let variables = [format!("FILE={on_node}"), format!("MODE={mode:o}")];
            ensure!(
                self.command(script, 120.0, &variables)?.stdin(input).status()?.success(),
                "cannot write {on_node}"
            );
            return Ok(());
        }
        let (path, draft) = (self.path(on_node), self.path(&format!("{on_node}.draft")));
        fs::create_dir_all(path.parent().context("no folder")?)?;
        fs::write(&draft, content).with_context(|| on_node.to_owned())?;
        fs::set_permissions(&draft, fs::Permissions::from_mode(mode))?;
        Ok(fs::rename(draft, path)?)
    }

    /// Takes effect at the next [`Self::format`].
    pub fn use_image(&self, image: Image) {
        *lock(&self.image) = image;
    }

    /// Gives the machine a blank disk.
    pub fn format(&self) -> Result<()> {
        self.erase()?;
        sh(
            r#"mkdir -p "$1"/{root,upper,work,etcd,containers,bmc,../share}; cd "$1"
               mount -t overlay -o "lowerdir=$2,upperdir=$1/upper,workdir=$1/work" overlay root
               tr -d - </proc/sys/kernel/random/uuid >root/etc/machine-id"#,
            &[&self.dir, &lock(&self.image).dir()],
        )?;
        Ok(fs::write(self.dir.join("init"), include_str!("../node/init"))?)
    }

    pub fn erase(&self) -> Result<()> {
        self.power_off()?;
        sh(r#"! mountpoint -q "$1/root" || umount --lazy "$1/root""#, &[&self.dir])?;
        host::remove_tree(&self.dir)
    }

    pub fn is_on(&self) -> bool {
        lock(&self.launcher).as_mut().is_some_and(|child| matches!(child.try_wait(), Ok(None)))
    }

    /// Each boot gets a new network stack, so that no connection outlives a power cut.
    pub fn power_on(&self, identity: &Identity) -> Result<()> {
        let mut launcher = lock(&self.launcher);
        if launcher.as_mut().is_some_and(|child| matches!(child.try_wait(), Ok(None))) {
            return Ok(());
        }
        self.switch_off(&mut launcher)?;
        sh(r#"rm -f "$1"/bmc/*"#, &[&self.dir])?;
        let line = if self.is_virtual() { self.qemu_line(identity)? } else { self.namespace_line(identity)? };
        fs::create_dir_all(&self.cgroup)?;
        let script = r#"echo $$ >"$1/cgroup.procs"; echo $$ >"$2/launcher"; exec setsid "${@:3}""#;
        let console = File::options().create(true).append(true).open(self.dir.join("console"))?;
        let mut command = Command::new("bash");
        command.args(["-ec", script, "lab"]).args([&self.cgroup, &self.dir]).args(line);
        *launcher = Some(command.stdin(Stdio::null()).stdout(console.try_clone()?).stderr(console).spawn()?);
        Ok(())
    }

    fn qemu_line(&self, identity: &Identity) -> Result<Vec<OsString>> {
        if !qemu::disk(&self.dir).exists() {
            qemu::make_disk(&self.dir, identity)?;
        }
        qemu::prepare(&self.dir, &lock(&self.image).dir(), self.index, identity)
    }

    /// Makes the machine's network, and gives the command line that runs it.
    fn namespace_line(&self, identity: &Identity) -> Result<Vec<OsString>> {
        let (n, ip) = (self.index, identity.ip);
        let address = if ip.is_ipv6() { format!("{ip}/64 nodad") } else { format!("{ip}/24") };
        sh(
            &format!(
                "ip netns add node{n}
                 ip link add port{n} master switch up type veth peer br-ex address 02:00:00:00:00:0{n} netns node{n}
                 printf '%s\\n' 'link set lo up' 'address add {address} dev br-ex' 'link set br-ex up' |
                   ip -n node{n} -batch -"
            ),
            &[],
        )?;
        let words = format!(
            "nsenter --net=/run/netns/node{n} {CONFINE} unshare --mount --cgroup --pid --uts --ipc --fork bash"
        );
        let arguments = [self.dir.join("init").into(), self.dir.clone().into(), identity.name.clone().into()];
        Ok(words.split(' ').map(OsString::from).chain(arguments).collect())
    }

    /// A power cut. In namespaces, data which was written and not synced survives it.
    pub fn power_off(&self) -> Result<()> {
        self.switch_off(&mut lock(&self.launcher))
    }

    fn switch_off(&self, launcher: &mut Option<Child>) -> Result<()> {
        self.unplug();
        self.kill()?;
        if let Some(mut child) = launcher.take() {
            // It may not have entered the cgroup yet.
            child.kill()?;
            child.wait()?;
            self.kill()?;
        }
        sh("[ ! -e /run/netns/$1 ] || ip netns delete $1", &[&format!("node{}", self.index)]).map(drop)
    }

    /// Pulls the cable, so that the peer does not see connections close when the processes die.
    pub fn unplug(&self) {
        let _ = capture(Command::new("ip").args(["link", "delete", &format!("port{}", self.index)]));
    }

    /// Ends every process in this machine's cgroup, and removes the cgroup.
    pub fn kill(&self) -> Result<()> {
        if !self.cgroup.exists() {
            return Ok(());
        }
        for _ in 0..1500 {
            fs::write(self.cgroup.join("cgroup.kill"), "1").context("the lab needs Linux 5.14 or later")?;
            let empty = fs::read_to_string(self.cgroup.join("cgroup.events"))?.contains("populated 0");
            if empty && sh(r#"find "$1" -depth -type d -delete"#, &[&self.cgroup]).is_ok() {
                return Ok(());
            }
            pause(0.02);
        }
        anyhow::bail!("processes remain in {}", self.cgroup.display())
    }

    /// A command that runs a bash script on the node.
    pub fn command(&self, script: &str, seconds: f64, variables: &[String]) -> Result<Command> {
        let mut command = Command::new("bash");
        match self.is_virtual() {
            true => command.args(["-c", qemu::ENTER]).arg(&self.dir),
            false => command.args(["-c", &self.entry()?]).arg(&self.cgroup),
        };
        command.args(["env", "-i", "HOME=/root", "PATH=/usr/local/bin:/usr/sbin:/usr/bin"]).args(variables);
        command.args(["timeout", "--kill-after=1", &seconds.to_string(), "bash", "-ec"]);
        command.arg(format!("cd /; test -e lab-node\n{script}"));
        Ok(command)
    }

    /// A script that runs its arguments in the node's namespaces. It is refused until the node has left the host's root.
    fn entry(&self) -> Result<String> {
        let launcher = fs::read_to_string(self.dir.join("launcher")).context("the node has not been started")?;
        let children = format!("/proc/{0}/task/{0}/children", launcher.trim());
        let children = fs::read_to_string(children).context("the node is off")?;
        let init = children.split_whitespace().next().context("the node has not booted")?;
        ensure!(Path::new(&format!("/proc/{init}/root/lab-node")).exists(), "the node has not booted");
        Ok(format!(r#"echo $$ >"$0/init.scope/cgroup.procs" && exec {CONFINE} nsenter --all --target {init} "$@""#))
    }

    /// The node's journal from `since` on, one entry a line, each starting with its epoch time. A node in
    /// namespaces may be off.
    pub fn journal(&self, since: f64, filters: &[&str]) -> Result<String> {
        let mut command = Command::new(if self.is_virtual() { "bash" } else { "unshare" });
        match self.is_virtual() {
            true => command.args(["-c", qemu::ENTER]).arg(&self.dir),
            false => command.args(["--mount", "--mount-proc", "--root"]).arg(self.path("/")),
        };
        command.args(["journalctl", "--directory=/var/log/journal", "--quiet", "--all", "--output=short-unix"]);
        capture(command.arg(format!("--since=@{since:.6}")).args(filters))
    }

    /// The node's processes, by the IDs that the host knows them by.
    pub fn pids(&self) -> Vec<u32> {
        let (mut pids, mut groups) = (Vec::new(), vec![self.cgroup.clone()]);
        while let Some(group) = groups.pop() {
            let listed = fs::read_to_string(group.join("cgroup.procs")).unwrap_or_default();
            pids.extend(listed.lines().filter_map(|pid| pid.parse::<u32>().ok()));
            let entries = fs::read_dir(group).into_iter().flatten().flatten();
            groups.extend(entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir())).map(|it| it.path()));
        }
        pids
    }

    /// The state and command line of each process on the node.
    pub fn processes(&self) -> String {
        let list = r#"for pid in $1; do
            echo "$(cut -d' ' -f2,3 /proc/$pid/stat) $(cat /proc/$pid/wchan) $(head -c 80 /proc/$pid/cmdline | tr '\0' ' ');"
            done"#;
        let pids: Vec<_> = self.pids().iter().map(u32::to_string).collect();
        sh(list, &[&pids.join(" ")]).unwrap_or_else(|why| why.to_string())
    }

    pub fn console(&self) -> String {
        fs::read_to_string(self.dir.join("console")).unwrap_or_default()
    }
}
