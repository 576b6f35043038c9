//! Measures agents one after the other, with OpenShift's fence delays and a 10 s boot.
//!
//! Each run is appended to a file as a line of JSON, so that an interrupted benchmark goes on where it stopped.

mod archive;
mod backups;
mod chart;
mod floor;
mod monitor;
mod report;
mod scale;
mod terms;
mod upkeep;

use crate::cluster::{A, B, BOTH, Cluster, Delivery, Node, Settings};
use crate::runner::{Runner, Verdict};
use crate::scenarios::{Scenario, hosts, moves, setup, tuning, witness};
use crate::shell::{lock, now};
use crate::stack::Stack;
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

type Case = (&'static str, fn(&Cluster) -> Result<()>);

const LONG_LOG: &str = "power_cut_after_2_gib";

const CASES: [Case; 24] = [
    ("monitor_cost", monitor::cost),
    ("etcd_by_hand", scale::etcd_by_hand),
    ("leader_power_cut", |c| scale::watching_memory(c, || terms::power_cut(c, c.leader()?))),
    ("follower_power_cut", |c| terms::power_cut(c, c.leader()?.peer())),
    (floor::CASE, floor::three_members),
    ("partition", |c| moves::partition(c, B)),
    (LONG_LOG, scale::power_cut_after_2_gib),
    ("split", |c| tuning::split(c).map(drop)),
    ("saturated", saturated),
    ("etcd_killed", |c| moves::kill_etcd(c, B)),
    ("standby_leader", |c| moves::standby(c, c.leader()?)),
    ("graceful_reboot", |c| moves::graceful_reboot(c, c.leader()?)),
    ("disable_enable", |c| c.disable().and_then(|()| moves::enable(c))),
    ("restart_no_leave", |c| moves::restart_no_leave(c, B)),
    ("ca_rotation", |c| moves::add_authority(c, Delivery::FolderSwap).map(drop)),
    ("backup_and_restore", backups::backup_and_restore),
    ("archive_turn", archive::turn),
    ("archive_restore", archive::restore),
    (archive::AT_RISK, archive::at_risk),
    ("witness_leader_dead_device", |c| dead_device(c, c.leader()?)),
    ("witness_follower_dead_device", |c| dead_device(c, c.leader()?.peer())),
    ("witness_lone_boot", |c| witness::lone_boot(c, A).and_then(|()| witness::comes_back(c, B))),
    ("witness_split", |c| witness::split(c).map(drop)),
    (upkeep::CASE, upkeep::setup_defrag_upgrade),
];

fn dead_device(c: &Cluster, victim: Node) -> Result<()> {
    witness::dies_with_device(c, victim)?;
    witness::comes_back(c, victim)
}

/// Twenty minutes with both cores and the disk busy.
fn saturated(c: &Cluster) -> Result<()> {
    let result = hosts::saturate(c, 1200.0);
    c.figure("fencings", lock(&c.rack.fencings).len() as f64);
    result
}

#[derive(clap::Args)]
pub struct Plan {
    /// What to measure [default: all but `saturated`; those named witness_ need --witness]
    #[arg(value_parser = CASES.map(|case| case.0))]
    scenarios: Vec<String>,
    /// How many runs of each the results should hold
    #[arg(long, default_value_t = 3)]
    runs: usize,
    /// Fill the database with this many MiB first
    #[arg(long, default_value_t = 0)]
    database_mib: u32,
    /// Measure a pair that `setup` has made, tuned to this profile after a drill
    #[arg(long, value_parser = ["steady", "fast"])]
    profile: Option<String>,
    /// How long the fence devices take to switch off
    #[arg(long, default_value_t = 0)]
    fence_seconds: u32,
    /// Measure a pair that `setup` has made, with a witness in S3
    #[arg(long)]
    witness: bool,
    /// Measure a pair that `setup` has made, fenced by fence_redfish. It needs LAB_STACK=real-programs
    #[arg(long)]
    redfish: bool,
    /// The agent's name in the results [default: `shell` for the shell agent, else `podman-etcd`]
    #[arg(long)]
    pub label: Option<String>,
    /// The file that results are added to [default: $LAB_HOME/bench.jsonl]
    #[arg(long)]
    results: Option<PathBuf>,
    /// Only print the table
    #[arg(long)]
    pub report: bool,
    /// Also draw a failover's timeline for each agent, into this SVG file
    #[arg(long)]
    chart: Option<PathBuf>,
    /// Also draw the outage's terms under each profile, into this SVG file
    #[arg(long)]
    profile_chart: Option<PathBuf>,
}

/// What makes runs comparable.
#[derive(Clone, Default, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
struct Conditions {
    database_mib: u32,
    election_ms: u32,
    monitor_s: Option<u32>,
    scenario: String,
    /// `None` for the default.
    stack: Option<String>,
    profile: Option<String>,
    #[serde(default)]
    fence_seconds: u32,
    #[serde(default)]
    witness: bool,
    #[serde(default)]
    redfish: bool,
}

impl Conditions {
    /// The scenario, and whatever is not as usual.
    fn title(&self) -> String {
        let mut title = self.scenario.clone();
        if self.database_mib > 0 {
            title += &format!(", {} MiB", self.database_mib);
        }
        if let Some(seconds) = self.monitor_s {
            title += &format!(", monitor {seconds} s");
        }
        if self.election_ms != 1000 {
            title += &format!(", election {} ms", self.election_ms);
        }
        if let Some(stack) = &self.stack {
            title += &format!(", on {stack}");
        }
        if let Some(profile) = &self.profile {
            title += &format!(", {profile}");
        }
        if self.fence_seconds > 0 {
            title += &format!(", device {} s", self.fence_seconds);
        }
        if self.redfish {
            title += ", Redfish";
        }
        if self.witness {
            title += ", witness";
        }
        title
    }
}

#[derive(Deserialize, Serialize)]
struct Run {
    version: u32,
    agent: String,
    #[serde(flatten)]
    conditions: Conditions,
    figures: BTreeMap<String, f64>,
    /// The lab's steps, in seconds from the start of the disturbance.
    timeline: Vec<(f64, String)>,
    error: Option<String>,
}

fn load(path: &Path) -> Result<Vec<Run>> {
    if !path.exists() {
        return Ok(Vec::new());
    }
    let runs: Result<Vec<Run>, _> = std::fs::read_to_string(path)?.lines().map(serde_json::from_str).collect();
    let runs = runs.with_context(|| path.display().to_string())?;
    anyhow::ensure!(runs.iter().all(|run| run.version == 1), "{} has another format", path.display());
    Ok(runs)
}

impl Plan {
    fn results(&self) -> PathBuf {
        self.results.clone().unwrap_or_else(|| crate::host::home().join("bench.jsonl"))
    }

    pub fn print_report(&self) -> Result<bool> {
        let runs = load(&self.results())?;
        print!("{}", report::table(&runs));
        if let Some(path) = &self.chart {
            std::fs::write(path, chart::svg(&runs)?).with_context(|| path.display().to_string())?;
        }
        if let Some(path) = &self.profile_chart {
            std::fs::write(path, chart::profiles(&runs)?).with_context(|| path.display().to_string())?;
        }
        Ok(true)
    }

    /// Adds the runs that the results still lack. Returns whether all of those ended well.
    pub fn run(&self, settings: Settings, agent: &str) -> Result<bool> {
        let (earlier, mut all_well) = (load(&self.results())?, true);
        let mut file = std::fs::File::options().create(true).append(true).open(self.results())?;
        let (monitor_s, election_ms) = (settings.monitor_seconds, settings.election_ms);
        let patience = settings.patience + f64::from(self.database_mib) / 4.0;
        let mut runner = Runner::new(Settings { real_delays: true, patience, ..settings });
        let (database_mib, fence_seconds) = (self.database_mib, self.fence_seconds);
        (runner.database_mib, runner.fence_seconds) = (database_mib, fence_seconds.into());
        let (witness, redfish) = (self.witness, self.redfish);
        (runner.profile, runner.witness, runner.redfish) = (self.profile.clone(), witness, redfish);
        let interval = monitor_s.unwrap_or(if agent == report::BASELINE { 30 } else { 2 });
        let stack = Stack::chosen()?.unusual_name();
        let chosen = |case: &&Case| match self.scenarios.is_empty() {
            true => case.0 != "saturated" && (witness || !case.0.starts_with("witness_")),
            false => self.scenarios.iter().any(|name| name == case.0),
        };
        for round in 0..self.runs {
            for (name, body) in CASES.iter().filter(chosen) {
                let (scenario, stack, profile) = ((*name).to_owned(), stack.map(String::from), self.profile.clone());
                let conditions = Conditions {
                    database_mib,
                    election_ms,
                    monitor_s,
                    scenario,
                    stack,
                    profile,
                    fence_seconds,
                    witness,
                    redfish,
                };
                if earlier.iter().filter(|run| run.agent == agent && run.conditions == conditions).count() > round {
                    continue;
                }
                // The fault meets the monitor at any phase.
                let delay = (now() * 1000.0).fract() * f64::from(interval);
                let run = measure(&mut runner, agent, conditions, delay, *body);
                all_well &= run.error.is_none();
                writeln!(file, "{}", serde_json::to_string(&run)?)?;
            }
        }
        Ok(all_well)
    }
}

fn measure(
    runner: &mut Runner,
    agent: &str,
    conditions: Conditions,
    delay: f64,
    body: fn(&Cluster) -> Result<()>,
) -> Run {
    let is_new = [upkeep::CASE, archive::AT_RISK, floor::CASE].contains(&conditions.scenario.as_str());
    let ground = if is_new { setup::on_new_pair(Scenario::plain()) } else { Scenario::plain() };
    let ground = if conditions.scenario == LONG_LOG { ground.spoils_cluster() } else { ground };
    let mut timeline = Vec::new();
    let name = format!("bench-{}", conditions.scenario);
    let outcome = runner.run_as(&name, &ground, delay, |c| {
        c.may_fail(&BOTH);
        // The fence delay depends on the victim, so each run starts with the same leader.
        c.make_leader(A)?;
        let began = now();
        let result = body(c);
        let steps = c.rack.timeline.since(began).into_iter();
        timeline = steps.map(|(at, text)| (((at - began) * 1000.0).round() / 1000.0, text)).collect();
        result
    });
    println!("{}", serde_json::to_string(&outcome).unwrap_or_default());
    let mut figures = outcome.figures;
    if let Some(audit) = outcome.audit.filter(|audit| audit.audited_members > 0) {
        figures
            .extend([("lost".into(), audit.lost as f64), ("reused_revisions".into(), audit.reused_revisions as f64)]);
    }
    let error = outcome.error.filter(|_| outcome.result != Verdict::Passed);
    Run { version: 1, agent: agent.into(), conditions, figures, timeline, error }
}
