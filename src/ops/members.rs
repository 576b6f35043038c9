//! The steps that several operations take on the members and their instances.

use std::time::{Duration, Instant};

use rules::effects::CLIENTS_RETRY;
use rules::health::Pair;
use rules::ops::upgrade::problem;
use rules::state::advice::{Advice, word};
use rules::state::alarm::Kind;
use rules::state::attributes::Attribute;
use rules::state::etcd::Who;

use super::Run;
use crate::deadline::{Deadline, secs};
use crate::engine::agent::Agent;
use crate::engine::failure::Failure;
use crate::engine::{cure, observe};
use crate::error::Error;
use crate::format::size;
use crate::pair::instance::{Instance, PATIENCE, SLOW_NODE};
use crate::pair::warnings;
use crate::sys::host::program::ProgramError;
use crate::sys::pacemaker::cib::Cib;
use crate::sys::pacemaker::plan::Plan;
use crate::sys::pacemaker::status::Status;
use crate::sys::pacemaker::{attributes, key};

/// Moves leadership to the other voter, and gives the clients time to try their dropped writes again.
pub fn hand_over(run: &mut Run, name: &str) -> Result<(), Error> {
    let agent = run.known()?.agent(Deadline::after(3 * PATIENCE));
    let node = agent.params.node_ip_map.get(name).ok_or(Failure::NoPeer)?;
    let other = if *node == agent.node { Who::Peer } else { Who::Me };
    let etcd = observe::etcd::ask(&agent, node, secs(2));
    let heir = etcd.serving().filter(|status| status.leads()).and_then(|status| status.member(other));
    let Some(heir) = heir.filter(|heir| !heir.learner) else { return Err(Error::LookAgain) };
    let handed = agent.connect(node).and_then(|mut it| Ok(it.move_leader(heir.id, Deadline::after(secs(3)))?));
    std::thread::sleep(CLIENTS_RETRY);
    handed.map_err(|failure| cured(&agent, failure))
}

pub fn active_nodes(instance: &Instance) -> Result<Vec<&str>, ProgramError> {
    let status = Status::query(Deadline::after(SLOW_NODE))?;
    Ok(instance.pair().into_iter().filter(|node| status.instance_on(&instance.resource.id, node).is_some()).collect())
}

/// Whether Pacemaker is known to run no instance on either node.
pub fn are_stopped(instance: &Instance) -> bool {
    active_nodes(instance).is_ok_and(|nodes| nodes.is_empty())
}

/// Whether Pacemaker is known to plan no stop. The pair looks the same before a restart as after it, and this does not.
pub fn is_at_rest(instance: &Instance) -> bool {
    Plan::query(Deadline::after(SLOW_NODE)).is_ok_and(|plan| !plan.fences_or_stops(&instance.resource.id))
}

pub fn is_disabled(id: &str) -> Result<bool, ProgramError> {
    Ok(Cib::query(Deadline::after(SLOW_NODE))?.is_disabled(id))
}

/// Has Pacemaker stop both instances, without a wait for etcd's clients.
pub fn disable(instance: &Instance) -> Result<(), Error> {
    let (id, quick) = (&instance.resource.id, (Attribute::QuickStop, Some("true".into())));
    for node in active_nodes(instance)? {
        attributes::write(id, node, &quick, Deadline::after(SLOW_NODE)).unwrap_or_else(crate::log::warn);
    }
    Ok(key::set_disabled(id, true, Deadline::after(SLOW_NODE))?)
}

pub fn enable(instance: &Instance) -> Result<(), Error> {
    for id in [instance.resource.outermost(), &instance.resource.id] {
        if is_disabled(id)? {
            key::set_disabled(id, false, Deadline::after(SLOW_NODE))?;
        }
    }
    Ok(())
}

/// Adds up how long a canary that does not serve has reported a problem. That comes and goes as its starts are repeated.
#[derive(Default)]
pub struct Failing {
    total: Duration,
    looked: Option<Instant>,
    /// The first step that was seen to fail. After a few attempts, the node may show only that etcd keeps ending.
    pub cause: Option<String>,
}

impl Failing {
    pub fn observe(&mut self, pair: &Pair, canary: Option<&str>) -> Duration {
        let is_away = |node: &&str| pair.sides().any(|side| side.name == *node && side.etcd.serving().is_none());
        let since_last = self.looked.replace(Instant::now()).map(|at| at.elapsed()).unwrap_or_default();
        if canary.filter(is_away).is_some_and(|node| problem(pair, node).is_some()) {
            self.total += since_last;
            let side = pair.sides().find(|side| Some(side.name()) == canary);
            let failed = side.and_then(|side| pair.note(side, |it| &it.failed_step));
            self.cause = self.cause.take().or(failed.map(|it| it.why));
        }
        self.total
    }
}

/// The failure, with the command that mends it where there is one.
pub fn cured(agent: &Agent, failure: Failure) -> Error {
    let cure = |failure: &Failure| Some(cure::of(agent, failure).cure);
    let next: Option<Advice> = match &failure {
        Failure::DiskFull { .. } | Failure::NoImage(..) | Failure::NoEtcdutl(_) => cure(&failure),
        Failure::Etcd(error) if error.is_denial() => cure(&failure),
        _ => None,
    };
    Error::Unfinished(failure.to_string(), next)
}

/// Clears NOSPACE if every member has room, and otherwise says how to make some.
pub fn clear_no_space(run: &mut Run, has_compacted: bool) -> Result<(), Error> {
    let (pair, instance) = (run.look()?, &*run.known()?);
    let members = || pair.sides().filter_map(|side| Some((side, side.etcd.serving()?)));
    let Some((side, _)) = members().find(|(_, status)| status.has_alarm(Kind::NoSpace)) else { return Ok(()) };
    let agent = instance.agent(Deadline::after(2 * PATIENCE));
    let largest = members().map(|(_, status)| status.size).max().unwrap_or(0);
    if let Some(quota) = warnings::quota_bytes(&agent).filter(|quota| largest >= *quota) {
        let why = format!("NOSPACE stays: the database takes {}, and its quota is {}", size(largest), size(quota));
        return Err(Error::Unfinished(
            why,
            Some(if has_compacted { raise_quota(instance) } else { rules::health::compaction() }),
        ));
    }
    let node = instance.params.node_ip_map.get(&side.name).unwrap_or(&agent.node);
    let disarmed = agent.connect(node).and_then(|mut etcd| Ok(etcd.disarm(Kind::NoSpace, agent.deadline)?));
    disarmed.map_err(|failure| cured(&agent, failure))?;
    run.say("Cleared NOSPACE: etcd takes writes again.");
    Ok(())
}

fn raise_quota(instance: &Instance) -> Advice {
    let how = match (&instance.params.settings_file, &instance.params.plain) {
        (Some(file), _) => format!("raise quota-backend-bytes in {} on both nodes", word(file.display())),
        (None, Some(_)) => "set quota-backend-bytes in a file that the parameter settings_file names".into(),
        (None, None) => "have OpenShift raise the quota in the manifest".into(),
    };
    Advice::run("podman-etcd restart")
        .after(format!("Delete keys and run `podman-etcd defrag --compact` again, or {how}:"))
}
