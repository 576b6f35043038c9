//! A node as a virtual machine, with a kernel and a disk of its own. Killing it loses what it has not synced.

use crate::host;
use crate::machine::Identity;
use crate::shell::sh;
use anyhow::Result;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// There is no udev, which takes long under emulation.
const NETWORK: &str = "[Unit]\nDefaultDependencies=no\nBefore=sysinit.target\n[Service]\nType=oneshot\n\
    ExecStart=sh -ec 'modprobe virtio_net; ip link set eth0 name br-ex; ip address add ADDRESS/24 dev br-ex; \
    ip link set br-ex up; mkdir -p /run/sshd'\n";
/// The lab's own way in, apart from the sshd that scenarios turn on and off.
const SHELL: &str = "[Service]\nExecStart=/usr/sbin/sshd -D -f /dev/null -p 2222 -h /etc/ssh/ssh_host_ed25519_key \
    -o AuthorizedKeysFile=/etc/ssh/lab.pub -o MaxSessions=50 -o LogLevel=ERROR\n";

pub fn disk(machine: &Path) -> PathBuf {
    machine.join("disk")
}

/// Makes the disk from the machine's root folder, which counts no more from then on.
pub fn make_disk(machine: &Path, identity: &Identity) -> Result<()> {
    let script = r#"cd "$1"; units=root/etc/systemd/system
        ssh-keygen -q -t ed25519 -N '' -f key; cp key.pub root/etc/ssh/lab.pub
        echo "$2" >$units/lab-network.service; echo "$3" >$units/lab-shell.service
        chroot root systemctl --quiet add-wants multi-user.target lab-network lab-shell
        mkdir -p root/var/lib/etcd
        mkfs.ext4 -q -d root -E lazy_itable_init=0 disk 8G"#;
    let network = NETWORK.replace("ADDRESS", &identity.ip.to_string());
    sh(script, &[&machine, &network, &SHELL]).map(drop)
}

/// Plugs the machine in, and gives the command line that runs it.
pub fn prepare(machine: &Path, image: &Path, index: usize, identity: &Identity) -> Result<Vec<OsString>> {
    sh(
        &format!(r#"ip tuntap add port{index} mode tap; ip link set port{index} master switch up; rm -f "$1"/shell"#),
        &[&machine],
    )?;
    let runner = ["unshare", "--mount", "bash", "-c", include_str!("../host/run-qemu"), "run-qemu"].map(OsString::from);
    let options: [&str; 3] =
        [&index.to_string(), &identity.ip.to_string(), if host::has_kvm() { "kvm" } else { "tcg" }];
    Ok(runner.into_iter().chain([machine.into(), image.into()]).chain(options.map(OsString::from)).collect())
}

/// A script that runs its arguments on the machine in `$0`. It fails at once if the machine has not booted.
pub const ENTER: &str = r#"exec ssh -F /dev/null -S "$0/shell" -o ProxyCommand=false node "${*@Q}""#;
