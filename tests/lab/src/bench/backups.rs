//! A backup and a restore, each beside etcd's own tools run by hand on the same node.

use super::scale::watching_memory;
use crate::cluster::{A, Cluster};
use crate::scenarios::{backups, restores};
use crate::shell::{now, pause};
use anyhow::Result;

/// Records how long `script` takes, and the longest pause of writes meanwhile.
pub fn timed(c: &Cluster, name: &str, script: &str) -> Result<()> {
    // Earlier writes must not be flushed at this one's cost.
    c.run(A, "sync --file-system /var/lib/etcd")?;
    pause(1.0);
    let began = now();
    c.step(A, script)?;
    c.figure(&format!("{name}_s"), now() - began);
    c.figure(&format!("{name}_pause_s"), c.ledger().outage_since(began));
    Ok(())
}

pub fn backup_and_restore(c: &Cluster) -> Result<()> {
    backups::afresh(c, "keep_free_percent: 0")?;
    timed(c, "hand_save", "ctl snapshot save /var/lib/etcd/copy.db")?;
    timed(c, "hand_restore", "etcdutl snapshot restore /var/lib/etcd/copy.db --data-dir /var/lib/etcd/copy")?;
    c.run(A, "rm -r /var/lib/etcd/copy /var/lib/etcd/copy.db")?;
    let saved = now();
    watching_memory(c, || timed(c, "backup", "$AGENT backup"))?;
    c.run(A, "sync --file-system /var/lib/etcd")?;
    restores::restore(c, A, "--latest", saved, c.revision(A)?)?;
    c.on_both(|node| {
        c.run(node, &format!("rm -rf {} /var/lib/etcd/{{member-*,snapshot-*}}", backups::FOLDER)).map(drop)
    })
}
