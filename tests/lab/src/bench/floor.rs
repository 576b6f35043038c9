//! The outage to aim at: three plain etcd members that lose their leader, with the same clients and timeouts.

use crate::cluster::{A, ANNEX, Cluster};
use crate::shell::{now, pause};
use anyhow::Result;

pub const CASE: &str = "three_members";

/// Adds a member on the annex to the two static pods, and cuts its power as the leader. Records `floor_s`.
pub fn three_members(c: &Cluster) -> Result<()> {
    c.start_annex()?;
    let (annex, leaf) = (&c.rack.annex, c.issue_for("annex", ANNEX.parse()?)?);
    annex.write("/root/ca.crt", c.bundle()?, 0o600)?;
    annex.write("/root/node.pem", [leaf.certificate_pem()?, leaf.key_pem()?].concat(), 0o600)?;
    let add =
        format!("ctl member add annex --peer-urls https://{ANNEX}:2380 -w json | grep -o '\"member\":{{\"ID\":[0-9]*'");
    let added = c.eventually("etcd to take a third member", || c.run(A, &add))?;
    let id: u64 = added.rsplit(':').next().unwrap_or_default().parse()?;
    let tls = |side| format!("--{side}cert-file node.pem --{side}key-file node.pem --{side}trusted-ca-file ca.crt");
    c.on_annex(&format!(
        r#"systemd-run --working-directory /root etcd --name annex {} {} --initial-cluster-state existing \
             --initial-cluster "$NODE=https://$HOST:2380,$PEER=https://$PEER_HOST:2380,annex=https://{ANNEX}:2380" \
             --{{listen,initial-advertise}}-peer-urls=https://{ANNEX}:2380 --{{listen,advertise}}-client-urls=https://{ANNEX}:2379"#,
        tls(""),
        tls("peer-")
    ))?;
    pause(6.0);
    c.etcd(c.leader()?)?.call(5.0, async |client| client.move_leader(id).await)?;
    pause(2.0);
    let since = now();
    annex.power_off()?;
    c.await_write(None, now())?;
    c.figure("floor_s", c.ledger().outage_since(since));
    c.eventually("its removal", || c.run(A, &format!("ctl member remove {id:x}")))?;
    c.hand_over()
}
