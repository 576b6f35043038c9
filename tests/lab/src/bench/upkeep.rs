//! `setup`, and then `defrag` and `upgrade` on a database of 200 MiB.

use super::backups::timed;
use crate::cluster::{A, Cluster};
use crate::scenarios::{setup, upgrades, upkeep};
use anyhow::Result;

pub const CASE: &str = "setup_defrag_upgrade";

pub fn setup_defrag_upgrade(c: &Cluster) -> Result<()> {
    setup::set_up_any_release(c)?;
    c.be_patient(240.0);
    let image = upgrades::next_image(c)?;
    // Of these 1,000 keys 222 go, which leaves about 200 MiB in use and 50 free.
    c.fill(250)?;
    ["ballast/1", "ballast/2"].into_iter().try_for_each(|prefix| upkeep::free_keys(c, prefix))?;
    c.figure("in_use_mib", (c.etcd(A)?.status()?.raft_used_db_size() >> 20) as f64);
    timed(c, "defrag", "$AGENT defrag --yes")?;
    timed(c, "upgrade", &format!("$AGENT upgrade {image} --yes"))
}
