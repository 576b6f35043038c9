//! Writes etcd's configuration and launches it.

use std::fs;
use std::path::PathBuf;

use rules::effects::{Bump, Launch, Mode};

use super::container::{self, Blueprint};
use super::trial;
use crate::engine::agent::Agent;
use crate::engine::failure::Failure;
use crate::engine::observe;
use crate::input::document::MAX_BYTES;
use crate::sys::certs::Bundle;
use crate::sys::etcd::config::{self, EtcdVersion};
use crate::sys::etcd::setup::Setup;
use crate::sys::host::uptime;
use crate::sys::openshift::revision;
use crate::sys::podman::{self, drop_in};
use crate::{files, log};
use rules::memory::Stage;

/// The version that is assumed where the image gives none. Its key names are understood by the most versions.
pub(super) const ASSUMED_VERSION: EtcdVersion = EtcdVersion { major: 3, minor: 6, patch: 0 };

pub fn hold_config(agent: &Agent) -> Result<(), Failure> {
    let config = &agent.store.config;
    let moved = files::unless_missing(fs::rename(config, agent.store.held_config()));
    if moved.map_err(files::failed_to("move", config))?.is_some() {
        files::sync_folder(files::folder_of(config))?;
    }
    Ok(())
}

/// Writes `config.yaml`, and returns the container that it is for.
pub fn configure(agent: &mut Agent, launch: &Launch) -> Result<Blueprint, Failure> {
    let mut blueprint = Blueprint::draw(agent, launch.renew || agent.memo.state.renew_container)?;
    if blueprint.is_outbuilt
        && let Err(broken @ Failure::BadImage(..)) = trial::version_in(agent, &blueprint.setup, false)
    {
        log::warn(format_args!("{broken}; keeping the container that the agent's previous build made"));
        blueprint.keep_container();
    }
    let version = blueprint.known_version(agent).map_or_else(|| ask_version(agent, &blueprint.setup), Ok)?;
    if let Some(last) = agent.store.settings().filter(|last| *last != blueprint.setup.settings)
        && agent.params.settings_file.is_some()
        && last.check(version).is_ok()
        && let Err(fault) = trial::of_new_settings(agent, &blueprint.setup)
    {
        log::warn(format_args!("{fault}; keeping the settings of the last start"));
        blueprint.setup.settings = last;
    }
    blueprint.archive_if_replaced(agent);
    let ca_override = choose_bundle(agent, &blueprint.setup, launch.keep_bundle)?;
    agent.memo.bundle_overridden = ca_override.is_some();
    write_config(agent, &render(agent, &blueprint.setup, launch, version, ca_override)?)?;
    if agent.params.settings_file.is_some() && agent.store.settings().as_ref() != Some(&blueprint.setup.settings) {
        agent.store.save_settings(&blueprint.setup.settings).unwrap_or_else(log::warn);
    }
    agent.replays = launch.mode == Mode::Replay;
    Ok(blueprint)
}

/// Asks the image for its version of etcd. An entrypoint of the user's own may not take the question, and yet run etcd.
fn ask_version(agent: &mut Agent, setup: &Setup) -> Result<EtcdVersion, Failure> {
    let why = match trial::version_in(agent, setup, true) {
        Ok(Some(version)) => {
            agent.store.save_etcd_version(&setup.image, version).unwrap_or_else(log::warn);
            return Ok(version);
        }
        Err(absent @ Failure::NoImage(..)) => return Err(absent),
        Err(error) => error.to_string(),
        Ok(None) => "no version in its output".into(),
    };
    log::warn(format_args!("cannot tell which etcd {} holds ({why}); assuming 3.6", setup.image));
    Ok(ASSUMED_VERSION)
}

pub fn run(agent: &mut Agent, blueprint: &Blueprint) -> Result<(), Failure> {
    agent.memo.state.enter(Stage::Launched, uptime());
    agent.store.save_memo(&agent.memo)?;
    blueprint.start(agent)?;
    agent.memo.state.renew_container = false;
    container::follow_launched(agent);
    Ok(())
}

fn render(
    agent: &Agent,
    setup: &Setup,
    &Launch { mode, bump, corruption_check, .. }: &Launch,
    version: EtcdVersion,
    ca_override: Option<PathBuf>,
) -> Result<String, Failure> {
    let nodes = agent.params.node_ip_map.nodes().iter();
    let members = nodes.filter(|node| mode == Mode::Existing || **node == agent.node);
    let members = members.map(|node| (node.name.clone(), node.peer_url())).collect();
    let bump = bump.map(|bump| match bump {
        Bump::By(amount) => amount,
        Bump::Usual => revision::bump(observe::raft_index(agent)),
    });
    Ok(config::render(setup, &config::Launch { version, members, mode, bump, corruption_check, ca_override })?)
}

fn write_config(agent: &Agent, text: &str) -> Result<(), Failure> {
    let store = &agent.store;
    // Leaving it alone lets etcd restart on a disk that has no room for a new file.
    if files::read(&store.config, MAX_BYTES).ok().flatten().as_deref() != Some(text.as_bytes()) {
        let folder = &agent.params.config_location;
        fs::create_dir_all(folder).map_err(files::failed_to("create", folder))?;
        files::write_durably(&store.config, text.as_bytes(), 0o600)?;
    }
    files::remove(&store.held_config())?;
    Ok(())
}

/// Notes the bundle before etcd reads it, so that a change in between causes one reload too many and never one too
/// few. Returns the path of a copy if etcd must not read the file itself.
fn choose_bundle(agent: &Agent, setup: &Setup, keep: bool) -> Result<Option<PathBuf>, Failure> {
    let last_good = agent.loaded_bundle().filter(|loaded| keep && observe::check_leaves(loaded, setup).is_ok());
    let is_stand_in = last_good.is_some();
    let bundle = last_good.map_or_else(|| Bundle::read(&setup.client.ca), Ok)?;
    files::write(&agent.store.loaded_bundle(), &bundle.to_pem(), 0o600)?;
    if !is_stand_in && !bundle.is_partly_hidden_from_etcd() {
        return Ok(None);
    }
    let copy = agent.store.durable("ca-bundle.crt");
    log::warn(format_args!("etcd cannot use {} as it is, and gets {}", setup.client.ca.display(), copy.display()));
    agent.store.make_durable_folder()?;
    files::write_durably(&copy, &bundle.to_pem(), 0o600)?;
    Ok(Some(copy))
}

/// Takes `force-new-cluster` out of `config.yaml`, where it would act at every start. Says whether there is a file.
pub fn unforce(agent: &Agent) -> Result<bool, Failure> {
    let Some(text) = files::read(&agent.store.config, MAX_BYTES)? else { return Ok(false) };
    if let Some(settled) = config::settle(&text)? {
        write_config(agent, &settled)?;
    }
    Ok(true)
}

pub fn settle(agent: &mut Agent, launch: &Launch, version: Option<&str>) -> Result<(), Failure> {
    let setup = agent.container_setup();
    let running = version.and_then(EtcdVersion::parse);
    if let (Ok(setup), Some(version)) = (&setup, running)
        && agent.store.etcd_version(&setup.image) != running
    {
        agent.store.save_etcd_version(&setup.image, version).unwrap_or_else(log::warn);
    }
    if agent.replays || !unforce(agent).unwrap_or(false) {
        let setup = setup?;
        let version = running.or(agent.store.etcd_version(&setup.image)).ok_or(Failure::Changed("config.yaml"))?;
        write_config(agent, &render(agent, &setup, launch, version, None)?)?;
        agent.memo.bundle_overridden = false;
    }
    if let Some(bundle) = observe::loaded_by_adopted(agent) {
        files::write(&agent.store.loaded_bundle(), &bundle.to_pem(), 0o600)?;
    }
    agent.memo.state.unsettled = false;
    agent.memo.state.etcd.take_as_own();
    agent.memo.drop_in_due = drop_in::is_wanted(agent.params.drop_in_dependency);
    install_drop_in(agent);
    Ok(())
}

/// Installs the container's systemd drop-in. If that fails, a sweep tries again, and nothing else is held up.
pub fn install_drop_in(agent: &mut Agent) {
    let install = || match podman::inspect(&agent.params.name, agent.deadline)? {
        Some(container) => drop_in::install(&container.id, agent.deadline),
        None => Ok(()),
    };
    agent.memo.drop_in_due = agent.memo.drop_in_due && install().inspect_err(|error| log::warn(error)).is_err();
}
