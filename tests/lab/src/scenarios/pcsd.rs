//! The `pcs` commands that need pcsd: the real `cluster setup`, `sync`, `node remove` and `node add`.

use super::commands::{expect, succeeds};
use super::prelude::*;
use super::setup::{self, allow_ssh, with_real_programs};
use crate::cluster::{IMAGE, SHARED_KERNEL};

/// Starts pcsd on a host, with a password for `hacluster`.
pub const START: &str = "echo hacluster:secret | chpasswd
    systemctl --quiet unmask pcsd pcsd-ruby; systemctl --quiet enable --now pcsd";

pub fn scenarios() -> Vec<Scenario> {
    let all =
        [scenario!(cluster_made_by_pcs, "On a cluster from pcs: setup, tune, the advice of replace, and an undo")];
    all.map(with_real_programs).into()
}

/// Lets pcs on both nodes reach pcsd on both, and on `more`.
pub fn connect(c: &Cluster, more: &str) -> Result<()> {
    c.on_both(|node| c.step(node, START).map(drop))?;
    let auth = format!("pcs host auth $NODE $PEER {more} -u hacluster -p secret");
    c.eventually("pcsd", || c.step(A, &auth).map(drop))
}

fn make_cluster(c: &Cluster) -> Result<()> {
    connect(c, "")?;
    c.step(
        A,
        &format!(
            r#"pcs cluster destroy --all
            pcs cluster setup site $NODE addr=$IP $PEER addr=$PEER_HOST
            printf 'system {{\n{SHARED_KERNEL}}}\n' >>/etc/corosync/corosync.conf
            pcs cluster sync; pcs cluster start --all --wait=80
            pcs stonith create fence-A fence_lab pcmk_host_list=$NODE pcmk_delay_base=1s
            pcs stonith create fence-B fence_lab pcmk_host_list=$PEER; crm_resource --wait"#
        ),
    )
    .map(drop)
}

fn token(c: &Cluster, node: Node) -> Result<String> {
    c.run(node, "corosync-cmapctl -g runtime.config.totem.token | cut -d' ' -f4")
}

fn cluster_made_by_pcs(c: &Cluster) -> Result<()> {
    c.be_patient(150.0);
    setup::bare(c)?;
    allow_ssh(c)?;
    make_cluster(c)?;
    setup::set_up_bare(c, IMAGE)?;
    setup::put_under_load(c)?;
    succeeds(c, A, "tune --profile fast --fence-time 1 --yes", "Done")?;
    let fast = token(c, A)?;
    // pcs writes the file anew, in its own layout and without comments.
    c.step(B, "pcs cluster config update totem max_messages=17; pcs cluster sync")?;
    c.check_status()?;

    c.may_fail(&[B]);
    c.fail_over(B)?;
    let replace = format!("replace {} --name master-2 --address 192.0.2.22 --yes", c.name(B));
    let advice = expect(c, A, &replace, 1, "pcs cluster node add")?.text;
    let line = advice.lines().find_map(|line| line.strip_prefix("Next: ")).context("there is no Next line")?;
    c.swap_machine(B, "master-2", "192.0.2.22")?;
    c.boot(B)?;
    c.import_image(B)?;
    setup::install(c, B)?;
    c.step(B, &format!("rm -r /usr/bin/{{crictl,oc}} /etc/kubernetes /var/lib/kubelet /etc/corosync/*.conf; {START}"))?;
    allow_ssh(c)?;
    c.step(A, "pcs stonith update fence-B pcmk_host_list=$PEER")?;
    // pcs would ask for the password.
    c.step(A, &line.replace("pcs host auth", "pcs host auth -u hacluster -p secret"))?;
    succeeds(c, A, &replace, "has taken its place")?;
    c.heal()?;
    c.check_status()?;
    ensure!(token(c, B)? == fast, "the new node is not tuned");
    moves::power_cut(c, A)?;

    c.eventually("ssh", || c.run(B, "ssh $PEER true"))?;
    succeeds(c, B, "tune --undo --yes", "Done")?;
    ensure!([token(c, A)?, token(c, B)?] == ["3000"; 2], "the undo has left the short token");
    c.on_both(|node| c.run(node, "grep 'max_messages: 17' /etc/corosync/corosync.conf").map(drop))
}
