//! Runs scenarios one after another, on one cluster for as long as that stays fit for the next.

use crate::cluster::{A, Bmc, Cluster, Settings};
use crate::journal;
use crate::scenarios::{Scenario, Skipped, Start, setup, tuning, witness};
use crate::shell::{now, pause};
use anyhow::Result;
use etcd_client::DeleteOptions;
use serde::Serialize;
use std::collections::BTreeMap;
use std::path::PathBuf;

/// etcd refuses to remove a voter over a link younger than 5 s, so a pair is not at ease before that.
const SETTLE_SECONDS: f64 = 5.5;

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Passed,
    #[default]
    Failed,
    Skipped,
}

#[derive(Default, Serialize)]
pub struct Outcome {
    pub scenario: String,
    pub result: Verdict,
    #[serde(flatten)]
    pub figures: BTreeMap<String, f64>,
    #[serde(flatten)]
    pub audit: Option<crate::ledger::Audit>,
    pub took_s: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log: Option<PathBuf>,
}

pub struct Runner {
    settings: Settings,
    /// Written to each new cluster.
    pub database_mib: u32,
    /// How long the fence devices take to switch off, and the profile that each new cluster is tuned to.
    pub fence_seconds: f64,
    pub profile: Option<String>,
    /// Each new cluster is made by `setup`, and has a witness in S3.
    pub witness: bool,
    /// Each new cluster is made by `setup`, and fenced by Redfish.
    pub redfish: bool,
    cluster: Option<Cluster>,
    healed_at: f64,
}

impl Runner {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            database_mib: 0,
            fence_seconds: 0.0,
            profile: None,
            witness: false,
            redfish: false,
            cluster: None,
            healed_at: 0.0,
        }
    }

    pub fn run(&mut self, scenario: &Scenario) -> Outcome {
        self.run_as(scenario.name, scenario, 0.0, scenario.body)
    }

    /// Runs `body` under `name`, `delay` seconds after the cluster is ready, on the cluster that `scenario` asks for.
    pub fn run_as(
        &mut self,
        name: &str,
        scenario: &Scenario,
        delay: f64,
        body: impl FnOnce(&Cluster) -> Result<()>,
    ) -> Outcome {
        let began = now();
        let mut outcome = Outcome { scenario: name.into(), ..Outcome::default() };
        let result = scenario.can_run(&self.settings).and_then(|()| {
            self.prepare(scenario.start).map_err(|why| why.context("set-up"))?;
            self.play(delay, body, &mut outcome)
        });
        outcome.result = match &result {
            Ok(()) => Verdict::Passed,
            Err(why) if why.is::<Skipped>() => Verdict::Skipped,
            Err(_) => Verdict::Failed,
        };
        outcome.error = result.err().map(|why| format!("{why:#}"));
        if let Some(cluster) = self.cluster.as_ref().filter(|_| outcome.result != Verdict::Skipped) {
            cluster.note(outcome.error.as_deref().map_or("passed".into(), |why| format!("FAILED: {why}")));
            outcome.log = journal::save(&cluster.rack, name, began).ok().filter(|_| outcome.error.is_some());
            if outcome.result == Verdict::Failed && self.settings.keep {
                std::thread::sleep(std::time::Duration::MAX);
            }
            if outcome.result == Verdict::Failed || scenario.spoils_cluster {
                self.cluster = None;
            }
        }
        outcome.took_s = (now() - began) as u64;
        outcome
    }

    fn prepare(&mut self, start: Start) -> Result<()> {
        if start == Start::Healthy && self.cluster.is_some() {
            return Ok(());
        }
        self.cluster = None;
        let cluster = self.cluster.insert(Cluster::new(&self.settings, start == Start::Ipv6)?);
        cluster.install_openshift()?;
        self.healed_at = 0.0;
        if self.profile.is_some() || self.witness || self.redfish {
            // On OpenShift, a profile leaves the fence delays as they are.
            setup::set_up(cluster)?;
            cluster.slow_devices(self.fence_seconds, 0.0);
            if self.redfish {
                cluster.fence_by(Bmc::Redfish)?;
            }
            self.profile.iter().try_for_each(|it| tuning::drill_and_tune(cluster, &format!("--profile {it}")))?;
            if self.witness {
                witness::give(cluster)?;
            }
            self.healed_at = now();
        } else if start != Start::StaticPods {
            cluster.hand_over()?;
            self.healed_at = now();
        }
        if self.database_mib > 0 {
            cluster.fill(self.database_mib)?;
        }
        // A power cut is to lose what the scenario writes, and not the installation.
        if cluster.machine(A).is_virtual() {
            cluster.on_both(|node| cluster.run(node, "sync").map(drop))?;
        }
        Ok(())
    }

    fn play(&mut self, delay: f64, body: impl FnOnce(&Cluster) -> Result<()>, outcome: &mut Outcome) -> Result<()> {
        let Some(c) = &self.cluster else { anyhow::bail!("there is no cluster") };
        c.begin();
        c.slow_devices(self.fence_seconds, 0.0);
        let ledger = c.ledger();
        let loaded = c.await_write(None, 0.0)?;
        pause((self.healed_at + SETTLE_SECONDS - now()).max(0.5) + delay);
        c.note(format!("scenario {}", outcome.scenario));
        let played = body(c).and_then(|()| c.heal()).and_then(|()| c.await_write(None, now()));
        self.healed_at = now();
        c.figure("outage_s", ledger.outage_since(loaded));
        outcome.figures = c.figures();
        let audit = outcome.audit.insert(ledger.audit());
        played?;
        audit.verdict()?;
        c.restore_agents()?;
        c.settle_accounts()?;
        c.check_status()?;
        // Keeps the database small for the scenarios that follow.
        c.eventually("the audited writes to be deleted", || {
            c.etcd(A)?.call(20.0, async |client| {
                let deleted = client.delete(ledger.prefix(), Some(DeleteOptions::new().with_prefix())).await?;
                client.compact(deleted.header().map_or(0, |header| header.revision()), None).await.map(drop)
            })
        })
    }
}

/// Prints each outcome as a line of JSON, and counts them.
#[derive(Default)]
pub struct Tally(Vec<Verdict>);

impl Tally {
    pub fn add(&mut self, outcome: &Outcome) -> Result<()> {
        println!("{}", serde_json::to_string(outcome)?);
        self.0.push(outcome.result);
        Ok(())
    }

    pub fn failed(&self) -> bool {
        self.0.contains(&Verdict::Failed)
    }

    /// Prints the closing line, and returns whether nothing failed.
    pub fn close(self) -> bool {
        let [passed, failed, skipped] = [Verdict::Passed, Verdict::Failed, Verdict::Skipped]
            .map(|kind| self.0.iter().filter(|verdict| **verdict == kind).count());
        println!("{passed} passed, {failed} failed, {skipped} skipped");
        failed == 0
    }
}
