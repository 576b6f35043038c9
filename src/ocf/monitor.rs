//! `monitor`, and the probe.

use std::time::{Duration, Instant};

use super::call::Call;
use super::exit::{Code, Exit};
use super::stop;
use crate::deadline::{millis, secs};
use crate::engine::act::launch;
use crate::engine::agent::Agent;
use crate::engine::drive;
use crate::engine::failure::Failure;
use crate::engine::observe;
use crate::engine::{review, witness};
use crate::sys::host::program::is_installed;
use crate::sys::store::history::{self, Event};
use crate::sys::{boot_unit, podman};
use crate::{files, log};
use rules::actions::Next;
use rules::actions::monitor::{Monitor, must_ask_again};
use rules::actions::probe::{Found, found};
use rules::memory::{Since, Stage};

/// The time between sweeps. It is just under 30 s, so that a monitor at that interval sweeps every time.
const SWEEP_EVERY: Duration = millis(29_500);

pub fn monitor(call: &Call) -> Exit {
    let mut agent = call.lenient_agent();
    if call.is_probe() || !agent.is_in_map() {
        return probe(&mut agent);
    }
    let prepare = |agent: &mut Agent| {
        let verdict = triage(agent);
        if verdict.is_none() && agent.memo.is_due(Since::Sweep, SWEEP_EVERY) {
            begin_sweep(agent);
        }
        verdict
    };
    let supervised = match agent.exclusively(prepare) {
        Ok(Some(verdict)) => return verdict,
        Ok(None) => supervise_and_review(&mut agent).map_err(|error| error.to_string()),
        Err(error) => Err(error.to_string()),
    };
    let problem = match supervised {
        Ok(problem) => problem,
        // A problem of the agent's own is no failure of etcd.
        Err(own) if is_alive(&mut agent) => {
            log::warn(own);
            None
        }
        Err(own) => Some(own),
    };
    match problem.or_else(|| check_command(&agent)) {
        Some(reason) => failed(&agent).because(reason),
        None => {
            let now = format!("{}\n", jiff::Timestamp::now().as_second());
            files::write(&agent.store.last_running, now.as_bytes(), 0o644).unwrap_or_else(log::debug);
            running(&agent).into()
        }
    }
}

fn running(agent: &Agent) -> Code {
    if agent.promotable && agent.memo.state.promoted { Code::Promoted } else { Code::Success }
}

fn failed(agent: &Agent) -> Code {
    if agent.promotable && agent.memo.state.promoted { Code::FailedPromoted } else { Code::Error }
}

fn is_alive(agent: &mut Agent) -> bool {
    observe::process(agent).known().is_some()
}

/// The verdict on an instance that is not to be supervised.
fn triage(agent: &mut Agent) -> Option<Exit> {
    if let Some(reason) = &agent.memo.failure {
        return Some(failed(agent).because(reason));
    }
    let process = (agent.memo.state.stage == Stage::Stopped).then(|| observe::process(agent))?;
    match found(&process, agent.store.last_running.exists() || agent.store.has_permit_file()) {
        Found::Running => None,
        found => Some(exit_for(agent, found)),
    }
}

fn exit_for(agent: &Agent, found: Found) -> Exit {
    match found {
        Found::Running => running(agent).into(),
        Found::Stopped => Code::NotRunning.into(),
        Found::Failed => Code::Error.because(format!("etcd is not running; see: podman logs {}", agent.params.name)),
        Found::Unknown(why) => Code::Error.because(why),
    }
}

fn begin_sweep(agent: &mut Agent) {
    agent.memo.mark(Since::Sweep);
    agent.revision_is_due = true;
    if agent.memo.age(Since::QuorumLost).is_none() {
        launch::install_drop_in(agent);
        remove_unasked_boot_unit(agent).unwrap_or_else(log::warn);
    }
}

fn remove_unasked_boot_unit(agent: &Agent) -> Result<(), Failure> {
    if boot_unit::is_unasked() {
        boot_unit::turn_off(agent.deadline.within(secs(5)))?;
        let reason = "turned booting alone off, which setup had turned on; `podman-etcd tune --boot-alone` turns it on";
        log::warn(reason);
        history::append(&agent.store, &Event::now(&agent.node.name, "boot-alone", reason, Duration::ZERO))?;
    }
    Ok(())
}

fn supervise_and_review(agent: &mut Agent) -> Result<Option<String>, Failure> {
    let (sweeps, mut request) = (agent.revision_is_due, None);
    let problem = supervise(agent, &mut request)?;
    if problem.is_none() && agent.memo.state.works() && (sweeps || request.is_some() || review::is_due(agent)) {
        agent.exclusively(|agent| review::run(agent, request))?;
    }
    Ok(problem)
}

/// Takes the monitor's rounds, and returns the reason to fail with, if there is one.
fn supervise(agent: &mut Agent, request: &mut Option<String>) -> Result<Option<String>, Failure> {
    let (mut monitor, began, mut must_ask) = (Monitor::default(), Instant::now(), agent.revision_is_due);
    while let Some(round) = drive::glance_or_round(agent, must_ask)? {
        if let Some(chain) = witness::given_up(&round.facts) {
            agent.exclusively(|agent| witness::give_up(agent, chain))?.unwrap_or_else(log::warn);
        }
        *request = review::request(agent, &round.facts);
        let (turn, memo) = (round.turn(agent, began), &agent.memo);
        let pending_for =
            (memo.state.stage == Stage::Pending).then(|| memo.age(Since::Pending).unwrap_or(Duration::MAX));
        must_ask = must_ask_again(turn);
        match monitor.after(turn, pending_for) {
            Next::Again(pause) => agent.deadline.sleep(pause),
            Next::Succeed | Next::MakeWay => break,
            Next::Fail => return Ok(Some(round.problem())),
            Next::FailLate => {
                // It must not end in a ban any more than a start that failed in time.
                agent.exclusively(|agent| agent.memo.mark(Since::StartFailed)).unwrap_or_else(log::warn);
                return Ok(Some(round.problem()));
            }
        }
    }
    Ok(None)
}

/// Runs `monitor_cmd`, and gives the reason if that fails the monitor. A `podman exec` that hangs or fails by itself
/// says nothing about etcd, and lost quorum is for the rules to handle.
fn check_command(agent: &Agent) -> Option<String> {
    let (name, command) = (&agent.params.name, &agent.params.monitor_cmd);
    (!command.is_empty() && agent.memo.state.works()).then_some(())?;
    let mut refusal = None;
    for _ in 0..3 {
        let arguments = ["exec", name].into_iter().chain(command.iter().map(String::as_str));
        match podman::run(arguments, agent.deadline.within(secs(5))) {
            Ok(output) if output.status.success() => return None,
            Ok(output) if !matches!(output.status.code(), Some(125 | 255) | None) => refusal = Some(output.failure()),
            Ok(output) => log::warn(format_args!("monitor_cmd: {}", output.failure())),
            Err(error) => log::warn(format_args!("monitor_cmd: {error}")),
        }
    }
    let reason = format!("monitor_cmd: {}", refusal?);
    // Quorum may have gone since the last look, and a failed monitor would cost a survivor its permit.
    if observe::etcd::ask(agent, &agent.node, secs(1)).serving().is_none() {
        log::warn(reason);
        return None;
    }
    Some(reason)
}

/// Answers a probe, and changes no data, member or container.
fn probe(agent: &mut Agent) -> Exit {
    let look = |agent: &mut Agent| {
        let process = observe::process(agent);
        match found(&process, agent.store.permit(agent.memo.controller.filter(|it| it.is_alive())).is_some()) {
            Found::Unknown(_) if !is_installed("podman") => Code::NotRunning.into(),
            Found::Stopped => {
                stop::offer(agent);
                Code::NotRunning.into()
            }
            found => exit_for(agent, found),
        }
    };
    agent.exclusively(look).unwrap_or_else(|error| {
        log::warn(error);
        look(agent)
    })
}
