//! Power, cables, fence devices, disks and new hardware.

use super::{BOTH, Cluster, FenceDevice, Node};
use crate::machine::Identity;
use crate::shell::{lock, now, sh};
use anyhow::{Context, Result};

impl Cluster {
    pub fn boot(&self, node: Node) -> Result<()> {
        self.rack.boot(node)
    }

    pub fn await_boot(&self, node: Node) -> Result<()> {
        self.eventually("a node to boot", || self.run(node, "systemctl is-active basic.target").map(drop))
    }

    /// The nodes stay off, fenced or not, until [`Self::boot`].
    pub fn cut_power(&self, nodes: &[Node]) -> Result<()> {
        for &node in nodes {
            self.note(format!("{} loses power", self.name(node)));
            self.rack.outlet(node).held_off = true;
            self.machine(node).unplug();
        }
        nodes.iter().try_for_each(|&node| self.machine(node).power_off())
    }

    /// An orderly `systemctl poweroff`. The nodes stay off until [`Self::boot`].
    pub fn shut_down(&self, nodes: &[Node]) -> Result<()> {
        for &node in nodes {
            self.rack.outlet(node).held_off = true;
            // The shutdown may end this very command.
            let _ = self.step(node, "systemctl poweroff --no-block");
        }
        for &node in nodes {
            let ended = self.until("a shutdown", || Ok(!self.machine(node).is_on()));
            ended.with_context(|| format!("still running: {}", self.machine(node).processes()))?;
            self.machine(node).power_off()?;
            self.note(format!("{} is off", self.name(node)));
        }
        Ok(())
    }

    /// What CRI-O does at the boot after a power cut. The node must be off.
    pub fn wipe_containers(&self, node: Node) -> Result<()> {
        self.note(format!("{} loses its containers and images", self.name(node)));
        crate::host::remove_tree(&self.machine(node).path("/var/lib/containers/storage"))
    }

    /// Waits until a node has been fenced after `since`, and returns the time of the confirmation.
    pub fn await_fencing(&self, victim: Node, since: f64) -> Result<f64> {
        self.eventually(&format!("{} to be fenced", self.name(victim)), || {
            let fencings = lock(&self.rack.fencings);
            fencings
                .iter()
                .find(|each| each.victim == victim && each.at > since)
                .map(|each| each.at)
                .context("it was not")
        })
    }

    /// Cuts a node's power and waits for its peer to serve. Records `after_fence_s`.
    pub fn fail_over(&self, victim: Node) -> Result<()> {
        let since = now();
        self.cut_power(&[victim])?;
        let off = now();
        let fenced = self.await_fencing(victim, since)?;
        self.figure("after_fence_s", self.await_write(Some(victim.peer()), off)? - fenced);
        Ok(())
    }

    /// Boots a node and waits for two voters. Records `rejoin_s`.
    pub fn rejoin(&self, node: Node) -> Result<()> {
        let began = now();
        self.boot(node)?;
        self.figure("rejoin_s", self.await_redundant()? - began);
        self.heal()
    }

    pub fn set_fence_device(&self, of: Node, device: FenceDevice) {
        self.rack.outlet(of).device = device;
    }

    pub fn slow_devices(&self, off_seconds: f64, on_seconds: f64) {
        for mut outlet in BOTH.into_iter().map(|node| self.rack.outlet(node)) {
            (outlet.off_seconds, outlet.on_seconds) = (off_seconds, on_seconds);
        }
    }

    /// By default, the fencing of a node that has power fails the scenario.
    pub fn may_be_fenced(&self, node: Node) {
        self.rack.outlet(node).may_be_fenced = true;
    }

    /// The nodes lose each other until either boots again. Clients still reach both.
    pub fn partition(&self) -> Result<()> {
        self.note("the nodes lose each other");
        sh("for port in port0 port1; do ip link set $port type bridge_slave isolated on; done", &[]).map(drop)
    }

    pub fn mend_partition(&self) -> Result<()> {
        self.note("the nodes hear each other again");
        sh("for port in port0 port1; do ip link set $port type bridge_slave isolated off; done", &[]).map(drop)
    }

    /// A partition in which `loser` loses the fencing race. It then boots by itself.
    pub fn partition_against(&self, loser: Node) -> Result<()> {
        let since = now();
        self.may_be_fenced(loser);
        self.set_fence_device(loser.peer(), FenceDevice::Hangs);
        self.partition()?;
        let apart = now();
        let fenced = self.await_fencing(loser, since)?;
        self.set_fence_device(loser.peer(), FenceDevice::Works);
        self.figure("after_fence_s", self.await_write(Some(loser.peer()), apart)? - fenced);
        Ok(())
    }

    /// Drops traffic between the nodes on these TCP ports, such as `2379, 2380`, by a firewall on `node`.
    pub fn block_ports(&self, node: Node, ports: &str) -> Result<()> {
        self.note(format!("{} drops its peer's traffic on {ports}", self.name(node)));
        let (peer, family) = (self.ip(node.peer()), if self.ip(node).is_ipv6() { "ip6" } else { "ip" });
        let chain = |hook: &str, side: &str| {
            let rules =
                ["sport", "dport"].map(|port| format!("{family} {side} {peer} tcp {port} {{ {ports} }} drop\n"));
            format!("chain {hook} {{\ntype filter hook {hook} priority 0\n{}}}\n", rules.concat())
        };
        let table = format!("table inet lab {{\n{}{}}}", chain("input", "saddr"), chain("output", "daddr"));
        self.run(node, &format!("echo '{table}' >/run/lab.nft; nft -f /run/lab.nft")).map(drop)
    }

    /// Stops a node and lets it come back as a learner that cannot catch up, until [`Self::unblock_ports`].
    pub fn stall_as_learner(&self, node: Node) -> Result<()> {
        self.fill(1)?;
        self.standby(node)?;
        let since = now();
        self.step(
            node,
            "nft 'add table inet lab; add chain inet lab input { type filter hook input priority 0; }'
             nft add rule inet lab input iifname br-ex tcp sport . tcp dport '{ 2380 . 0-65535, 0-65535 . 2380 }' \
               quota over 200 kbytes drop",
        )?;
        self.unstandby(node)?;
        self.until("a learner to run", || {
            let listed = self.listed(node)?.is_some_and(|member| member.is_learner());
            Ok(listed && !self.etcd_said(node, since, "starting local member")?.is_empty())
        })
    }

    pub fn unblock_ports(&self, node: Node) -> Result<()> {
        self.step(node, "nft delete table inet lab").map(drop)
    }

    /// Gives a node an empty data directory of limited size, and lets it rejoin.
    pub fn use_small_disk(&self, node: Node, mib: u32) -> Result<()> {
        self.change_disk(node, &format!("mount -t tmpfs -o size={mib}m,mode=700 small /var/lib/etcd"))
    }

    /// Undoes [`Self::use_small_disk`]. A shutdown would not do: systemd can hang over two mounts in one place.
    pub fn use_usual_disk(&self, node: Node) -> Result<()> {
        self.change_disk(node, "umount --lazy /var/lib/etcd")
    }

    fn change_disk(&self, node: Node, script: &str) -> Result<()> {
        self.standby(node)?;
        self.step(node, script)?;
        self.unstandby(node)?;
        self.heal()
    }

    /// Puts a blank machine, still off, in the place of a dead one.
    pub fn swap_machine(&self, node: Node, name: &str, ip: &str) -> Result<()> {
        self.rack.rename(node, Identity { name: name.into(), ip: ip.parse()? });
        self.reissue_leaves(node, 365)?;
        self.format(node)?;
        self.write_hosts(self.machine(node.peer()))
    }

    /// What `pcs cluster node remove` does for a dead node, without pcsd.
    pub fn remove_node(&self, node: Node) -> Result<()> {
        self.write_corosync_conf(node.peer(), &[node.peer()])?;
        self.step(node.peer(), "corosync-cfgtool -R; crm_node --force --remove $PEER").map(drop)
    }

    /// The same for `pcs cluster node add`, with a blank machine that is still off.
    pub fn add_node(&self, node: Node, name: &str, ip: &str) -> Result<()> {
        self.swap_machine(node, name, ip)?;
        self.describe_cluster(node.peer())?;
        self.step(node.peer(), "corosync-cfgtool -R").map(drop)
    }

    pub fn replace(&self, node: Node, name: &str, ip: &str) -> Result<()> {
        self.remove_node(node)?;
        self.add_node(node, name, ip)?;
        self.step(node.peer(), &format!("pcs stonith update fence-{node:?} pcmk_host_list=$PEER")).map(drop)
    }
}
