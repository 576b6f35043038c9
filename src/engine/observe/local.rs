//! The readings on this node. Beside a healthy etcd, taking them starts no program.

use super::certificates;
use crate::config::params::{CLIENT_PORT, PEER_PORT};
use crate::engine::agent::Agent;
use crate::engine::cure;
use crate::files;
use crate::input::document::MAX_BYTES;
use crate::sys::etcd::data_dir::{self, Contents};
use crate::sys::etcd::database::Database;
use crate::sys::etcd::setup::Setup;
use crate::sys::etcd::{config, snapshot, wal};
use crate::sys::host::process::Process;
use crate::sys::host::uptime;
use crate::sys::openshift::{revision, static_pod};
use crate::sys::{host, podman};
use rules::memory::Stage;
use rules::observe::{self, ConfigFile, Files, Instance, Live, Patience, WitnessFiles};
use rules::state::advice::Advice;
use rules::state::data::Data;
use rules::state::etcd::Etcd;
use rules::state::fact::Fact;
use rules::state::facts::{Here, Occasion, StartProblem};
use rules::state::witness::Witness;

pub fn here(agent: &mut Agent, occasion: Occasion) -> Here {
    // Before the process: with config.yaml seen away first, an etcd that is not running then cannot be starting.
    let config = config_file(agent);
    let is_held = agent.memo.state.stage == Stage::Launched && config == ConfigFile::Missing;
    let (mut process, mut answer) = etcd(agent, occasion, is_held);
    if answer.status().is_none() && process.known().is_some_and(|process| !process.is_alive()) {
        (process, answer) = etcd(agent, occasion, is_held);
    }
    let launched = agent.memo.state.stage == Stage::Launched;
    let start_problem = if launched { None } else { start_problem(agent) };
    let new_bundle = if launched { certificates::new_bundle(agent) } else { Ok(None) };
    let process = process.map(|process| process.cpu_ticks().unwrap_or_default());
    let copied_at = (launched && answer.status().is_none()).then(|| snapshot::copied_at(&agent.params.data_dir));
    let live = Live { process, copied_at: copied_at.flatten(), answer, config, start_problem, new_bundle };
    let data = observe::unread_data(&live).unwrap_or_else(|| data(agent, live.process.known().is_some()));
    agent.memo.controller = agent.memo.controller.filter(|it| it.is_alive()).or_else(Process::controller);
    observe::here(instance(agent), files(agent, data), live, &mut agent.memo.state, uptime())
}

/// The facts of an instance that is known to be stopped, without asking any program.
pub fn stopped(agent: &Agent) -> Here {
    observe::stopped(instance(agent), files(agent, data(agent, false)), &agent.memo.state, uptime())
}

fn instance(agent: &Agent) -> Instance {
    Instance {
        name: agent.node.name.clone(),
        ip: agent.node.ip.to_string(),
        container: agent.params.name.clone(),
        single: agent.peer.is_none(),
        promotable: agent.promotable,
        always_bump: agent.params.always_bump,
        nonce: host::random() as u32 | 1,
    }
}

fn files(agent: &Agent, data: Data) -> Files {
    let (controller, store) = (agent.memo.controller, &agent.store);
    let is_at_rest = agent.memo.state.stage != Stage::Launched && data.log().is_some();
    let database = is_at_rest.then(|| Database::read(&snapshot::database(&agent.params.data_dir)).ok()).flatten();
    let record = Fact::from(store.record());
    Files {
        data,
        rebuilt: record
            .known()
            .and_then(|record| record.seed)
            .map_or(Fact::Absent, |_| wal::read(&store.rebuilt()).into()),
        record,
        permit: store.permit(controller),
        has_controller: controller.is_some(),
        revision: agent.revision_is_due.then(|| raft_index(agent)).flatten(),
        stored_revision: database.map(|database| database.revision),
        witness: witness_files(agent),
    }
}

fn witness_files(agent: &Agent) -> WitnessFiles {
    let setting = Fact::from(agent.store.witness()).map(|it| (it.chain, it.defers.as_ref() == Some(&agent.node.name)));
    WitnessFiles { setting, stance: agent.store.stance().into() }
}

pub fn witness(agent: &Agent) -> Option<Witness> {
    witness_files(agent).facts(&agent.memo.state, uptime())
}

fn config_file(agent: &mut Agent) -> ConfigFile {
    let text = files::read(&agent.store.config, MAX_BYTES);
    let held = || files::read(&agent.store.held_config(), MAX_BYTES).ok().flatten();
    agent.replays = text.as_ref().ok().cloned().flatten().or_else(held).is_some_and(|text| config::is_replay(&text));
    match text {
        Ok(None) => ConfigFile::Missing,
        Ok(Some(text)) if config::is_forced(&text).is_ok_and(|forced| !forced) => ConfigFile::Plain,
        Ok(Some(_)) | Err(_) => ConfigFile::ForcedOrUnread,
    }
}

/// The raft index in `revision.json`. A sweep tells of one that is damaged.
pub fn raft_index(agent: &Agent) -> Option<u64> {
    revision::read(&agent.params.data_dir).ok()??.max_raft_index
}

pub fn process(agent: &mut Agent) -> Fact<Process> {
    find_process(agent, false)
}

fn find_process(agent: &mut Agent, is_held: bool) -> Fact<Process> {
    let halted = agent.halted.take().filter(|_| is_held && agent.memo.etcd().is_none());
    if let Some(known) = agent.memo.etcd().filter(|process| process.is_alive()) {
        return Fact::Known(known);
    }
    let container = halted.map_or_else(|| podman::inspect(&agent.params.name, agent.deadline), |it| Ok(Some(it)));
    let found = Fact::from(match container {
        Ok(container) => {
            agent.halted = container.clone().filter(|it| is_held && it.has_ended());
            Ok(container.and_then(|container| container.process()))
        }
        Err(error) => Process::with_argument(&agent.config_argument()).map(Some).ok_or(error),
    });
    agent.memo.state.find(&found.clone().map(Into::into), uptime());
    agent.memo.notes.build = None;
    found
}

fn etcd(agent: &mut Agent, occasion: Occasion, is_held: bool) -> (Fact<Process>, Etcd) {
    let process = find_process(agent, is_held);
    let ask = |_| super::etcd::ask_with(agent, &agent.node, Patience::for_own(occasion, &agent.memo.state, uptime()));
    match process.known().map_or(Etcd::Down, ask) {
        Etcd::Untrusted(why) => (
            process,
            certificates::culprit(agent).map_or(Etcd::Untrusted(why), |it| Etcd::bad_certificate(it.to_string())),
        ),
        answer => (process, answer),
    }
}

/// What the data directory holds. `ours` means that the etcd that runs, if any, is this agent's.
fn data(agent: &Agent, ours: bool) -> Data {
    let folder = &agent.params.data_dir;
    if !folder.is_dir() {
        return Data::Unknown(format!("{} does not exist", folder.display()));
    }
    let locked = if ours { Ok(false) } else { wal::in_use(folder) };
    if matches!(locked, Ok(true)) {
        return Data::InUse;
    }
    match locked.and_then(|_| data_dir::contents(folder)) {
        Ok(Contents::Log(examined)) => Data::Log(examined.log),
        Ok(Contents::Empty) => Data::Empty,
        Ok(Contents::Damaged(why)) => Data::Damaged(why),
        Err(error) if error.is_damage() => Data::Damaged(error.to_string()),
        Err(error) => Data::Unknown(error.to_string()),
    }
}

fn start_problem(agent: &mut Agent) -> Option<StartProblem> {
    if agent.params.plain.is_none() && !agent.static_pod_gone {
        match static_pod::has_etcd(agent.deadline) {
            Ok(true) => {
                let look = Advice::see("crictl ps -a --name etcd");
                return Some(StartProblem::Handover(look.cures("waiting for the static pod to give up its etcd")));
            }
            // Once etcd has been handed over, its ports and its log's lock are evidence enough.
            Err(error) if !agent.store.working_copy.exists() => {
                let why = format!("cannot tell whether the static pod runs etcd: {error}");
                return Some(StartProblem::Handover(Advice::run("systemctl restart crio").cures(why)));
            }
            Ok(false) | Err(_) => agent.static_pod_gone = true,
        }
    }
    setup(agent).err().or_else(|| {
        let port = host::listened_on(&[CLIENT_PORT, PEER_PORT])?;
        Some(StartProblem::Host(
            cure::free_port(port).cures(format!("waiting for port {port}, on which something else listens")),
        ))
    })
}

/// What a start would launch, if the files that it needs are there and sound.
pub fn setup(agent: &Agent) -> Result<Setup, StartProblem> {
    let params = &agent.params;
    if !params.data_dir.exists() {
        return Err(StartProblem::Host(cure::missing_data_dir(&params.data_dir)));
    }
    if params.plain.is_none() && !params.pod_manifest.exists() {
        return Err(StartProblem::Host(cure::missing(&params.pod_manifest)));
    }
    let broken = |error| StartProblem::Broken(cure::of(agent, &error));
    let (setup, _) = agent.current_setup().map_err(broken)?;
    // A tag that has been given to another version since is the launch's to find out.
    if let Some(version) = params.settings_file.as_ref().and_then(|_| agent.store.etcd_version(&setup.image)) {
        setup.settings.check(version).map_err(|error| broken(error.into()))?;
    }
    certificates::start_problem(&setup).map_or(Ok(setup), Err)
}
