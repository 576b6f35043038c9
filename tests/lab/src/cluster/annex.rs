//! A third host on the lab's network, for what belongs to neither node: BMCs, the quorum server and clients.

use super::setup::{PROGRAMS, SETTINGS};
use super::{A, Cluster};
use crate::machine::Identity;
use anyhow::{Context, Result};

pub const ANNEX: &str = "192.0.2.30";

impl Cluster {
    /// Boots it, unless it runs.
    pub fn start_annex(&self) -> Result<()> {
        let annex = &self.rack.annex;
        if !annex.is_on() {
            annex.format()?;
            PROGRAMS.into_iter().chain(SETTINGS).try_for_each(|(path, text)| annex.write(path, text, 0o755))?;
            annex.write("/etc/hostname", "annex", 0o644)?;
            self.write_hosts(annex)?;
            annex.power_on(&Identity { name: "annex".into(), ip: ANNEX.parse()? })?;
        }
        self.eventually("the annex to boot", || self.on_annex("systemctl is-active basic.target").map(drop))
    }

    /// Like [`Self::run`], with the variables of the first node.
    pub fn on_annex(&self, script: &str) -> Result<String> {
        self.run_on(&self.rack.annex, A, script).context("on the annex")
    }
}
