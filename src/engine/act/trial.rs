//! Tries what a launch needs, while nothing has been stopped or set aside for it.

use super::container;
use crate::deadline::secs;
use crate::engine::agent::Agent;
use crate::engine::failure::Failure;
use crate::log;
use crate::sys::etcd::config::{ConfigError, EtcdVersion};
use crate::sys::etcd::peer_port::cluster_version;
use crate::sys::etcd::setup::Setup;
use crate::sys::host::program::ProgramError;
use crate::sys::podman::{self, image::Image};

pub fn before_join(agent: &mut Agent) -> Result<(), Failure> {
    of_image(agent, &agent.current_setup()?.0, true)
}

/// Fails unless etcd runs from the image, is new enough for this agent and for the peer's cluster, and knows the settings.
pub fn of_image(agent: &mut Agent, setup: &Setup, may_pull: bool) -> Result<(), Failure> {
    let Some(held) = version_in(agent, setup, may_pull)? else { return Ok(()) };
    let ask = |ip| cluster_version(&agent.credentials().ok()?, ip, agent.deadline.within(secs(1)));
    let serving = if may_pull { agent.peer.as_ref() } else { Some(&agent.node) };
    match serving.and_then(|node| ask(node.ip)) {
        Some(cluster) if !held.is_at_least(cluster.major, cluster.minor) => {
            Err(Failure::OldImage { image: setup.image.clone(), held, cluster })
        }
        _ if !held.is_at_least(3, 5) => Err(ConfigError::TooOld(held).into()),
        _ => Ok(setup.settings.check(held)?),
    }
}

/// `None` for an image that runs, and prints no version. Each build is asked once.
pub fn version_in(agent: &mut Agent, setup: &Setup, may_pull: bool) -> Result<Option<EtcdVersion>, Failure> {
    let name = &setup.image;
    let id = Image::inspect(name, agent.deadline)?.map(|image| image.id);
    if let Some((_, version)) = agent.memo.tried.as_ref().filter(|(tried, _)| Some(tried) == id.as_ref()) {
        return Ok(Some(*version));
    }
    // The container keeps its image, also if the tag has gone.
    let is_in_use = || {
        let container = podman::inspect(&agent.params.name, agent.deadline).ok().flatten();
        container.is_some_and(|container| id.as_ref().is_none_or(|id| *id == container.image))
    };
    if let Some(known) = agent.store.etcd_version(name).filter(|_| is_in_use()) {
        agent.memo.tried = id.map(|id| (id, known));
        return Ok(Some(known));
    }
    if id.is_none() && !may_pull {
        return Err(Failure::NoImage(name.clone(), String::new()));
    }
    let command = agent.params.run_cmd.iter().map(String::as_str).chain(["--version"]);
    let blame = |error: ProgramError| match &id {
        None => Failure::NoImage(name.clone(), format!(": {error}")),
        Some(_) if error.is_refusal() => Failure::BadImage(name.clone(), error),
        Some(_) => error.into(),
    };
    let version = EtcdVersion::parse(&container::run_once(agent, setup, &[], command).map_err(blame)?);
    if version.is_none() {
        log::debug(format_args!("{name} prints no version"));
    }
    agent.memo.tried = id.zip(version);
    Ok(version)
}
