//! A real two-node cluster on one machine: the scenarios, the demo, the soak and the benchmark.

mod bench;
mod client;
mod cluster;
mod demo;
mod host;
mod image;
mod journal;
mod kubernetes;
mod ledger;
mod machine;
mod matrix;
mod pki;
mod power;
mod qemu;
mod registry;
mod runner;
mod s3;
mod scenarios;
mod shell;
mod sidecar;
mod soak;
mod stack;

use anyhow::{Context, Result};
use clap::{Args, Parser};
use cluster::Settings;
use host::Lab;
use runner::{Runner, Tally};
use scenarios::{Needs, Scenario};
use stack::Stack;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// A real two-node cluster on one machine. It needs root, and keeps its files in $LAB_HOME (/var/tmp/podman-etcd-lab).
/// $LAB_STACK picks the versions that the nodes run.
#[derive(Parser)]
#[command(name = "lab")]
enum Command {
    /// Run scenarios, printing a line of JSON for each
    Run {
        #[command(flatten)]
        options: Options,
        #[command(flatten)]
        choice: Choice,
        /// Stop at the first failure
        #[arg(long)]
        fail_fast: bool,
    },
    /// Run the core scenarios on each stack, and print a table
    Matrix {
        /// Only these stacks
        stacks: Vec<String>,
        /// In place of the core scenarios
        #[arg(long, value_delimiter = ',')]
        scenarios: Vec<String>,
        /// Options for `lab run`
        #[arg(last = true)]
        options: Vec<OsString>,
    },
    /// List the scenarios
    List,
    /// Cut the leader's power, and show the timeline, the outage and the audit
    Demo(Options),
    /// Run faults drawn from a seed, with an audit after each
    Soak {
        #[command(flatten)]
        options: Options,
        #[arg(long, default_value_t = 1)]
        seed: u64,
        /// How many faults to run
        #[arg(long, default_value_t = 100)]
        faults: u32,
        /// The number of the first fault, to repeat one or to go on with a soak
        #[arg(long, default_value_t = 1)]
        first: u32,
        /// On a pair with a witness in S3, which comes and goes, and with fence devices that die
        #[arg(long)]
        witness: bool,
        /// Stop at the first failure
        #[arg(long)]
        fail_fast: bool,
    },
    /// Measure an agent, add the runs to the saved results, and print medians, ranges and ratios
    Bench {
        #[command(flatten)]
        options: Options,
        #[command(flatten)]
        plan: bench::Plan,
    },
    /// Keep a cluster up, under write load, until Ctrl-C
    Up(Options),
    /// Run a bash script on a node of the running lab
    Exec {
        #[arg(value_parser = ["a", "b", "master-0", "master-1", "annex"])]
        node: String,
        script: String,
    },
    /// Build the node image if need be, and print its path
    Image,
    #[command(hide = true)]
    Janitor,
    #[command(hide = true)]
    Sidecar,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
struct Choice {
    /// The core scenarios
    #[arg(long)]
    core: bool,
    /// Every scenario
    #[arg(long)]
    all: bool,
    /// Scenarios or themes, as `lab list` names them
    names: Vec<String>,
}

#[derive(Args)]
struct Options {
    /// The agent: one executable, a staged tree to lay over a node's root, or the word `shell`
    #[arg(long, default_value = "target/release/podman-etcd")]
    agent: PathBuf,
    /// Another agent for the second node
    #[arg(long)]
    peer_agent: Option<PathBuf>,
    /// A build with the crash-points feature, for the scenarios that need one [default: the agent, if it is one]
    #[arg(long)]
    crash_agent: Option<PathBuf>,
    /// The monitor interval in seconds [default: what the agent advertises]
    #[arg(long)]
    monitor: Option<u32>,
    /// etcd's election timeout
    #[arg(long, default_value_t = 1000)]
    election_ms: u32,
    /// Seconds that any one wait may take [default: 90, or 300 with the shell agent; eight times that under emulation]
    #[arg(long)]
    patience: Option<u32>,
    /// Print each step as it happens
    #[arg(long, short)]
    verbose: bool,
    /// After a failure, leave the nodes up for `lab exec` until Ctrl-C
    #[arg(long)]
    keep: bool,
}

fn is_shell(agent: &Path) -> bool {
    agent == Path::new("shell")
}

impl Options {
    /// Finds the agents. This may fetch the shell agent, so it comes before the lab leaves the host's network.
    fn settings(&self) -> Result<Settings> {
        let find = |path: &Path| match is_shell(path) {
            true => host::shell_agent(),
            false => path.canonicalize().with_context(|| format!("no agent at {}; run `make build`", path.display())),
        };
        let peer = self.peer_agent.as_ref().unwrap_or(&self.agent);
        let agents = [find(&self.agent)?, find(peer)?];
        let marker = scenarios::CRASH_FILE.as_bytes();
        let can_crash = std::fs::read(&agents[0]).is_ok_and(|bytes| bytes.windows(marker.len()).any(|w| w == marker));
        let usual_patience = if is_shell(&self.agent) || is_shell(peer) { 300.0 } else { 90.0 };
        Ok(Settings {
            crash_agent: self.crash_agent.as_deref().map(find).transpose()?.or(can_crash.then(|| agents[0].clone())),
            agents,
            shell_agent: None,
            released_agent: None,
            real_delays: false,
            monitor_seconds: self.monitor,
            election_ms: self.election_ms,
            patience: self.patience.map_or(usual_patience * *stack::PACE, f64::from),
            verbose: self.verbose || self.keep,
            keep: self.keep,
        })
    }
}

/// Does `work` with the lab to itself, and cleans up afterwards.
fn in_lab(work: impl FnOnce() -> Result<bool>) -> Result<bool> {
    let lab = Lab::open()?;
    lab.isolate()?;
    work()
}

fn run(mut settings: Settings, chosen: &[Scenario], fail_fast: bool) -> Result<bool> {
    if chosen.iter().any(|scenario| scenario.needs == Needs::ShellAgent) {
        settings.shell_agent = host::shell_agent().inspect_err(|why| eprintln!("{why:#}")).ok();
    }
    if chosen.iter().any(|scenario| scenario.needs == Needs::ReleasedAgent) {
        settings.released_agent = host::released_agent()?;
    }
    in_lab(|| {
        let (mut runner, mut tally) = (Runner::new(settings), Tally::default());
        for scenario in chosen {
            tally.add(&runner.run(scenario))?;
            if fail_fast && tally.failed() {
                break;
            }
        }
        Ok(tally.close())
    })
}

fn up(settings: Settings) -> Result<bool> {
    let cluster = cluster::Cluster::new(&Settings { verbose: true, ..settings }, false)?;
    match cluster.install_openshift().and_then(|()| cluster.hand_over()) {
        Ok(()) => println!("The cluster is up. Use `lab exec a SCRIPT` and `lab exec b SCRIPT`; Ctrl-C ends it."),
        Err(why) => println!("The set-up failed, and the nodes stay up until Ctrl-C: {why:#}"),
    }
    cluster.ledger();
    loop {
        std::thread::park();
    }
}

fn dispatch(command: Command) -> Result<bool> {
    match command {
        Command::Run { options, choice, fail_fast } => {
            let chosen = match choice {
                Choice { all: true, .. } => scenarios::all(),
                Choice { core: true, .. } => scenarios::all().into_iter().filter(|scenario| scenario.core).collect(),
                Choice { names, .. } => scenarios::named(&names)?,
            };
            run(options.settings()?, &chosen, fail_fast)
        }
        Command::Matrix { stacks, scenarios, options } => {
            let named: Vec<_> = stacks.iter().map(|name| Stack::named(name)).collect::<Result<_>>()?;
            matrix::run(if named.is_empty() { &stack::ALL } else { &named }, &scenarios, &options)
        }
        Command::List => {
            for each in scenarios::all() {
                println!("{:<14}{:<32}{:<6}{}", each.theme, each.name, if each.core { "core" } else { "" }, each.about);
            }
            Ok(true)
        }
        // Virtual machines leave the host's kernel alone, and under KVM they are quick enough.
        Command::Demo(_) if std::env::var_os("LAB_STACK").is_none() && host::has_kvm() => {
            let mut again = std::process::Command::new(std::env::current_exe()?);
            Ok(again.args(std::env::args_os().skip(1)).env("LAB_STACK", "qemu").status()?.success())
        }
        Command::Demo(options) => options.settings().and_then(|settings| in_lab(|| demo::run(settings))),
        Command::Soak { options, seed, faults, first, witness, fail_fast } => options.settings().and_then(|settings| {
            in_lab(|| soak::run(settings, seed, first..first.saturating_add(faults), witness, fail_fast))
        }),
        Command::Bench { plan, .. } if plan.report => plan.print_report(),
        Command::Bench { options, plan } => {
            let usual = if is_shell(&options.agent) { "shell" } else { "podman-etcd" };
            let settings = options.settings()?;
            let all_well = in_lab(|| plan.run(settings, plan.label.as_deref().unwrap_or(usual)))?;
            Ok(plan.print_report()? && all_well)
        }
        Command::Up(options) => options.settings().and_then(|settings| in_lab(|| up(settings))),
        Command::Exec { node, script } => {
            let machine = machine::Machine::new(if node == "annex" {
                2
            } else {
                usize::from(node == "b" || node == "master-1")
            })?;
            Ok(machine.command(&script, 3600.0, &[])?.stdin(std::process::Stdio::null()).status()?.success())
        }
        Command::Image => {
            let images = Stack::chosen()?.images;
            if !images.iter().all(image::Image::is_built) {
                Lab::open()?;
            }
            println!("{}", images[0].dir().display());
            Ok(true)
        }
        Command::Janitor => host::janitor().map(|()| true),
        Command::Sidecar => sidecar::run(),
    }
}

fn main() -> ExitCode {
    match dispatch(Command::parse()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(why) => {
            eprintln!("lab: {why:#}");
            ExitCode::from(2)
        }
    }
}
