//! Tries what a launch needs, while nothing has been installed, stopped or set aside for it.

mod passes;
mod scratch;
mod service;

pub use service::{has_etcdutl, of_changes, of_everything};

use super::container;
use super::launch::ASSUMED_VERSION;
use crate::deadline::secs;
use crate::engine::agent::Agent;
use crate::engine::failure::Failure;
use crate::engine::observe;
use crate::input::BadFile;
use crate::log;
use crate::sys::certs::Leaf;
use crate::sys::etcd::config::{ConfigError, EtcdVersion};
use crate::sys::etcd::peer_port::cluster_version;
use crate::sys::etcd::settings::Problem;
use crate::sys::etcd::setup::Setup;
use crate::sys::host::program::ProgramError;
use crate::sys::pacemaker::report::Reports;
use crate::sys::podman::{self, image::Image};
use rules::state::notes::Tls;

/// Fails unless the image, which must be on this node, serves with these settings and certificates, and has an
/// `etcdutl` that raises the revision. The files may lie anywhere, and the data directory need not exist.
pub fn before_use(agent: &mut Agent, setup: &Setup) -> Result<EtcdVersion, Failure> {
    let name = &agent.params.name;
    if podman::inspect(name, agent.deadline)?.is_some_and(|found| !container::is_own(agent, &found)) {
        return Err(Failure::NameTaken(name.clone()));
    }
    check_run_opts(agent)?;
    let version = version_in(agent, setup, false)?.unwrap_or(ASSUMED_VERSION);
    service::with_etcdutl(agent, setup, version).map(|()| version)
}

/// Fails if podman refuses `run_opts`, most of which the trial leaves out. podman reads them all before it shows its
/// help.
fn check_run_opts(agent: &Agent) -> Result<(), Failure> {
    let options = &agent.params.run_opts;
    if options.is_empty() {
        return Ok(());
    }
    let arguments = ["run", "--help"].into_iter().chain(options.iter().map(String::as_str));
    let output = podman::run(arguments, agent.deadline.within(secs(10)))?;
    match output.stderr.lines().find_map(|line| line.strip_prefix("Error: ")) {
        Some(why) => Err(Failure::BadRunOptions(why.into())),
        None => Ok(output.checked().map(drop)?),
    }
}

pub fn before_join(agent: &mut Agent) -> Result<(), Failure> {
    let setup = agent.current_setup()?.0;
    of_image(agent, &setup, true)?;
    beside_peer(agent, &setup)?;
    of_new_settings(agent, &setup)
}

/// Fails only for a fault that is shown to lie in settings that etcd has not run with. A launch shows any other as
/// well.
pub fn of_new_settings(agent: &mut Agent, setup: &Setup) -> Result<(), Failure> {
    if agent.container_setup().is_ok_and(|last| last.is_tuned_as(setup)) {
        return Ok(());
    }
    let whole = agent.deadline;
    agent.deadline = whole.within(whole.left() / 2);
    let tried = version_in(agent, setup, false).and_then(|_| of_changes(agent, setup));
    agent.deadline = whole;
    tried.or_else(|failure| if matches!(failure, Failure::Settings(_)) { Err(failure) } else { Ok(()) })
}

/// Fails unless etcd runs from the image, fits this agent and the version of the cluster, and knows the settings.
pub fn of_image(agent: &mut Agent, setup: &Setup, may_pull: bool) -> Result<(), Failure> {
    let Some(held) = version_in(agent, setup, may_pull)? else { return Ok(()) };
    let ask = |ip| cluster_version(&agent.credentials().ok()?, ip, agent.deadline.within(secs(1)));
    let serving = if may_pull { agent.peer.as_ref() } else { Some(&agent.node) };
    match serving.and_then(|node| ask(node.ip)) {
        Some(cluster) if !held.can_join(cluster) => {
            Err(Failure::OldImage { image: setup.image.clone(), held, cluster })
        }
        _ if !held.is_at_least(3, 5) => Err(ConfigError::TooOld(held).into()),
        _ => Ok(setup.settings.check(held)?),
    }
}

/// Checks what no throwaway member can show: that new settings leave room for the real data, and suit the real peer.
pub fn beside_peer(agent: &Agent, setup: &Setup) -> Result<(), Failure> {
    let last = agent.container_setup()?;
    let fault = |problem| Failure::Settings(BadFile::new(service::culprit(agent, setup), problem));
    if let Some(quota) = setup.quota().filter(|quota| last.quota().is_none_or(|former| *quota < former)) {
        let nodes = [&agent.node].into_iter().chain(&agent.peer);
        let mut sizes = nodes.filter_map(|node| Some(observe::etcd::ask(agent, node, secs(1)).status()?.size));
        if let Some(size) = sizes.next().filter(|size| *size >= quota) {
            return Err(fault(Problem::OverQuota { quota, size }));
        }
    }
    let (Some(peer), Some(next)) = (&agent.peer, tls(setup)) else { return Ok(()) };
    let (now, mut notes) = (tls(&last), agent.peer_notes.clone());
    if notes.is_none() && now.as_ref() != Some(&next) {
        notes = Reports::query(&agent.resource, agent.deadline)?.notes_of(&peer.name);
    }
    // A peer that runs the last release does not say, and most likely speaks as this node has so far.
    match notes.and_then(|notes| notes.tls.or(now.filter(|_| agent.memo.state.works()))) {
        Some(theirs) if !next.suits(&theirs) => Err(fault(Problem::NoCommonTls(peer.name.clone()))),
        _ => Ok(()),
    }
}

/// What a member that is set up so speaks with its peer.
pub fn tls(setup: &Setup) -> Option<Tls> {
    Some(setup.tls(Leaf::read(&setup.client).ok()?.key.rsa().is_ok()))
}

/// The version of etcd in the image, or `None` if the image runs and prints none. Each build is asked once.
pub fn version_in(agent: &mut Agent, setup: &Setup, may_pull: bool) -> Result<Option<EtcdVersion>, Failure> {
    let name = &setup.image;
    let image = Image::inspect(name, agent.deadline)?;
    let id = image.as_ref().map(|image| image.id.clone());
    if let Some((_, version)) = agent.memo.tried.as_ref().filter(|(tried, _)| Some(tried) == id.as_ref()) {
        return Ok(Some(*version));
    }
    agent.memo.tried = None;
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
    let command = [container::program(agent, image.as_ref()), vec!["--version".into()]].concat();
    // An entrypoint that takes no notice of the question would otherwise run for ever.
    let options = [container::users_options(agent)?, vec!["--timeout=60".into()]].concat();
    let arguments = container::once(agent, &setup.read_only(), &options, &command);
    let blame = |error: ProgramError| match &id {
        None => Failure::NoImage(name.clone(), format!(": {error}")),
        Some(_) if error.is_refusal() => Failure::BadImage(name.clone(), error),
        Some(_) => error.into(),
    };
    let said = podman::run(arguments.iter().map(String::as_str), agent.deadline.keeping(secs(1)));
    let version = match said.and_then(|output| output.checked()) {
        // Only now that it has been pulled can the image show how its etcd is started.
        Err(_) if id.is_none() && podman::has_image(name, agent.deadline).unwrap_or(false) => {
            return version_in(agent, setup, false);
        }
        said => EtcdVersion::parse(&said.map_err(blame)?),
    };
    if version.is_none() {
        log::debug(format_args!("{name} prints no version"));
    }
    agent.memo.tried = id.zip(version);
    Ok(version)
}
