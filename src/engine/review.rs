//! Whether this node could be brought back, were it lost now. `status` on the peer has only this node's word for that.

use std::time::Duration;

use rules::ops::parameters::Values;
use rules::state::advice::{Advice, Problem, word};
use rules::state::attributes::Attribute;
use rules::state::etcd::NO_ROLE;
use rules::state::facts::Facts;
use rules::state::notes::{Answer, Next, Notes, Trial};

use super::act::{data, signals, trial};
use super::agent::{Agent, DEFAULT_RUN_ROOT};
use super::failure::Failure;
use super::{cure, observe};
use crate::config::params::{Params, is_image};
use crate::deadline::secs;
use crate::digest::digest;
use crate::log;
use crate::sys::certs::Bundle;
use crate::sys::corosync;
use crate::sys::etcd::settings::Settings;
use crate::sys::etcd::snapshot;
use crate::sys::host::{services, uptime};
use crate::sys::openshift::revision;
use crate::sys::pacemaker::{attributes, cib::Cib};
use crate::sys::podman::{self, image::Image};

/// How soon the peer stops showing a problem that has been cured.
const WHILE_WEAK: Duration = secs(4);
/// A tag can come to name a build that does not run. Asking podman costs as much as the rest of a sweep.
const IMAGE_EVERY: Duration = secs(100);
/// A notification of a fencing would queue behind a review.
const LONGEST: Duration = secs(8);
/// A trial that an administrator waits for may have to pull an image.
const LONGEST_ON_REQUEST: Duration = secs(15);

/// How far a review goes into the image.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// Only if the next start would differ from the last, so that most sweeps start no podman.
    Name,
    Image,
    /// etcd is tried though nothing has changed, and a podman that does not answer counts against it too.
    Proof,
}

pub fn is_due(agent: &Agent) -> bool {
    let memo = &agent.memo;
    let has_new_bundle =
        agent.memo.state.changed_bundle.as_ref().is_some_and(|new| memo.notes.bundle.as_ref() != Some(new));
    let is_weak = memo.notes.rejoin_problem.is_some() || has_new_bundle;
    // A command that has asked once will ask again, and need not wait for a sweep each time.
    memo.notes.tried.is_some() || (is_weak && memo.reviewed_at.is_none_or(|then| uptime() - then >= WHILE_WEAK))
}

/// The request for a trial that this node has yet to answer.
pub fn request(agent: &Agent, facts: &Facts) -> Option<String> {
    facts.attribute(Attribute::TrialRequest).filter(|id| Some(*id) != agent.memo.notes.tried.as_deref()).map(Into::into)
}

/// Brings the notes up to date, beside an etcd that works.
pub fn run(agent: &mut Agent, request: Option<String>) {
    let whole = agent.deadline;
    let request = request.or_else(|| further_request(agent));
    if let Some(request) = &request {
        agent.deadline = whole.keeping(secs(5)).within(LONGEST_ON_REQUEST);
        let answer = answer(agent, &Trial::requested_by(request));
        (agent.memo.notes.tried, agent.memo.notes.answer) = (Some(request.clone()), Some(answer));
    }
    agent.deadline = whole.keeping(secs(3)).within(LONGEST);
    let memo = &mut agent.memo;
    let is_image_due = memo.image_seen_at.is_none_or(|then| uptime() - then >= IMAGE_EVERY);
    let depth = if is_image_due || memo.notes.rejoin_problem.is_some() { Depth::Image } else { Depth::Name };
    if depth == Depth::Image {
        memo.image_seen_at = Some(uptime());
    }
    let mut notes = notes(agent, depth);
    // A command of the last release takes `rejoin_problem` for the answer.
    if let (Some(Trial::Launch), Some(Answer::Failed { why, cure: Some(cure), .. })) =
        (request.as_deref().map(Trial::requested_by), &notes.answer)
    {
        notes.rejoin_problem = Some(cure.clone().cures(why));
    }
    if let Some(Problem { why, cure }) =
        notes.rejoin_problem.as_ref().filter(|_| notes.rejoin_problem != agent.memo.notes.rejoin_problem)
    {
        log::warn(format_args!("this node could not be brought back: {why}; run: {}", cure.line()));
    }
    let damage = revision::read(&agent.params.data_dir).err().map(|error| error.to_string());
    if let Some(new) = damage.as_ref().filter(|_| damage != agent.memo.revision_damage) {
        log::warn(format_args!("{new}; the revision attribute stays as it is"));
    }
    // A monitor has the parameters of its start, which may have been an earlier release's.
    notes.image = agent.params.image.clone();
    (agent.memo.notes, agent.memo.revision_damage, agent.memo.reviewed_at) = (notes, damage, Some(uptime()));
    agent.deadline = whole;
    signals::show_notes(agent);
}

/// The next request of a command that has been answered. Forgets the answer once that command has ended.
fn further_request(agent: &mut Agent) -> Option<String> {
    let (resource, node, deadline) = (&agent.resource, &agent.node.name, agent.deadline.within(secs(2)));
    let answered = agent.memo.notes.tried.as_deref()?;
    let shown = Cib::query(deadline).ok()?.attributes(resource, node, "");
    match shown.here(Attribute::TrialRequest) {
        Some(request) if request != answered => return Some(request.into()),
        // A command that was killed has left it.
        Some(_) if agent.peer_notes.as_ref().is_some_and(|notes| notes.job.is_none()) => {
            attributes::write(resource, node, &(Attribute::TrialRequest, None), deadline).unwrap_or_else(log::debug)
        }
        Some(_) => {}
        None => (agent.memo.notes.tried, agent.memo.notes.answer) = (None, None),
    }
    None
}

/// The last notes, with all that can be looked at as it is now.
pub fn notes(agent: &mut Agent, depth: Depth) -> Notes {
    let rejoin_problem = agent.is_in_map().then(|| rejoin_problem(agent, depth)).flatten();
    let last = &agent.memo.notes;
    Notes {
        rejoin_problem,
        shortage: room(agent).err().map(|failure| cure::of(agent, &failure)),
        next_version: agent.memo.tried.as_ref().map(|(_, version)| *version),
        tls: agent.container_setup().ok().as_ref().and_then(trial::tls),
        bundle: bundle(agent),
        build: last.build.clone().or_else(|| build(agent)),
        settings: settings(agent),
        knows_witness: true,
        ..last.clone()
    }
}

/// Carries a trial out on this node, here and now.
pub fn answer(agent: &mut Agent, wanted: &Trial) -> Answer {
    let outcome = match wanted {
        Trial::Room => room(agent).map_err(|failure| cure::of(agent, &failure).into()).map(|()| Next::default()),
        Trial::Launch => {
            rejoin_problem(agent, Depth::Proof).map_or_else(|| Ok(next(agent)), |problem| Err(problem.into()))
        }
        Trial::Parameters(changes) => with_parameters(agent, changes),
        Trial::Image(image) if !is_image(image) => Err(TrialProblem("that is not an image's name".into(), None)),
        Trial::Image(image) => {
            let own = (agent.params.image.replace(image.clone()), agent.memo.tried.clone());
            let outcome = with_image(agent, image).map(|()| next(agent)).map_err(|failure| match failure {
                // The cure for these would be to set the parameter, which stops both members.
                Failure::BadImage(..) | Failure::NoService(..) | Failure::OldImage { .. } | Failure::NoEtcdutl(_) => {
                    TrialProblem(failure.to_string(), None)
                }
                _ => cure::of(agent, &failure).into(),
            });
            (agent.params.image, agent.memo.tried) = own;
            outcome
        }
    };
    let timed_out = agent.deadline.left() < secs(2);
    outcome.map_or_else(|TrialProblem(why, cure)| Answer::Failed { why, cure, timed_out }, Answer::Passed)
}

struct TrialProblem(String, Option<Advice>);

impl From<Problem> for TrialProblem {
    fn from(Problem { why, cure }: Problem) -> TrialProblem {
        TrialProblem(why, Some(cure))
    }
}

/// Tries the next start in an agent of its own, so that nothing of those parameters stays in this one's memo.
fn with_parameters(agent: &Agent, changes: &str) -> Result<Next, TrialProblem> {
    let plainly = |why: &dyn std::fmt::Display| TrialProblem(why.to_string(), None);
    let mut values =
        Cib::query(agent.deadline).map_err(|why| plainly(&why))?.parameters(&agent.resource, Some(&agent.node.name));
    values.extend(serde_json::from_str::<Values>(changes).map_err(|why| plainly(&why))?);
    let params = Params::parse(&|name| values.get(name).cloned()).map_err(|why| plainly(&why))?;
    let mut other =
        Agent::new(params, &agent.resource, Some(agent.node.name.clone()), DEFAULT_RUN_ROOT.into(), agent.deadline);
    (other.store, other.memo, other.peer_notes) = (agent.store.clone(), agent.memo.clone(), agent.peer_notes.clone());
    // The usual cures would set a parameter, which stops both members.
    match rejoin_problem(&mut other, Depth::Proof) {
        Some(problem) => Err(plainly(&problem.why)),
        None => Ok(next(&other)),
    }
}

fn with_image(agent: &mut Agent, image: &str) -> Result<(), Failure> {
    super::payload::fetch(image, &agent.params, agent.deadline)?;
    let setup = agent.current_setup()?.0;
    trial::of_image(agent, &setup, false)?;
    trial::beside_peer(agent, &setup)?;
    trial::before_use(agent, &setup)?;
    room(agent)
}

fn next(agent: &Agent) -> Next {
    Next {
        version: agent.memo.tried.as_ref().map(|(_, version)| *version),
        tls: agent.current_setup().ok().and_then(|(setup, _)| trial::tls(&setup)),
        has_v2_data: snapshot::has_v2_keys(&agent.params.data_dir),
    }
}

fn room(agent: &Agent) -> Result<(), Failure> {
    data::check_room(agent, data::stored_bytes(agent))
}

pub fn rejoin_problem(agent: &mut Agent, depth: Depth) -> Option<Problem> {
    let setup = match observe::setup(agent) {
        Ok(setup) => setup,
        Err(start_problem) => return Some(start_problem.problem().clone()),
    };
    let mut try_launch = || {
        if depth == Depth::Name && agent.container_setup().is_ok_and(|running| running == setup) {
            return Ok(());
        }
        trial::of_image(agent, &setup, false)?;
        trial::beside_peer(agent, &setup)?;
        if depth == Depth::Proof { trial::of_everything(agent, &setup) } else { trial::of_changes(agent, &setup) }
    };
    let is_unknown = |failure: &Failure| matches!(failure, Failure::Program(_) | Failure::CutShort(_));
    let failure = try_launch().err().filter(|failure| depth == Depth::Proof || !is_unknown(failure));
    if let Some(failure) = failure.or_else(|| room(agent).err()) {
        return Some(cure::of(agent, &failure));
    }
    let soon = agent.deadline.within(secs(1));
    if agent.memo.etcd().is_some() && agent.connect(&agent.node).is_ok_and(|mut etcd| etcd.is_denied_changes(soon)) {
        return Some(cure::grant_root(agent).cures(NO_ROLE));
    }
    let deleted = agent.memo.state.peer_being_deleted.then(|| {
        let create = format!("oc create --kubeconfig={} -f MACHINE_FILE", word(agent.params.kubeconfig.display()));
        let hint = "Finish the node's replacement: once `oc get machines -A` no longer lists the old Machine, make the new one.";
        Advice::run(create).after(hint).cures("the peer's Machine is seen to be deleted")
    });
    deleted.or_else(not_at_boot).or_else(|| corosync_would_not_start(agent))
}

fn corosync_would_not_start(agent: &Agent) -> Option<Problem> {
    let (peer, file) = (agent.peer.as_ref()?, corosync::read_file().ok()??);
    let why = corosync::problem_with(&file, agent.deadline.within(secs(1))).ok()??;
    Some(cure::corosync_file(&peer.name, &why).cures(format!("corosync would not start again: {why}")))
}

/// Fencing reboots a node, and it must then rejoin by itself.
pub fn not_at_boot() -> Option<Problem> {
    let disabled = services::not_at_boot();
    let names = Vec::from_iter(disabled.iter().map(|service| service.name));
    let both = services::CLUSTER.join(" ");
    let command = match disabled.iter().any(|service| service.is_masked) {
        true => format!("systemctl unmask {both} && systemctl enable {both}"),
        false => format!("systemctl enable {both}"),
    };
    let (names, are) = (names.join(" and "), if names.len() == 1 { "is" } else { "are" });
    let why = format!("{names} {are} not enabled at boot, so the node would not come back from a fencing");
    (!disabled.is_empty()).then(|| Advice::run(command).cures(why))
}

pub fn bundle(agent: &Agent) -> Option<String> {
    Some(Bundle::read(&agent.client_files().ca).ok()?.fingerprint())
}

pub fn settings(agent: &Agent) -> Option<String> {
    let settings = Settings::read(agent.params.settings_file.as_ref()?).ok()?;
    Some(digest(&[serde_json::to_string(&settings.values).ok()?]))
}

pub fn build(agent: &Agent) -> Option<String> {
    let container = podman::inspect(&agent.params.name, agent.deadline).ok()??;
    Some(digest(Image::inspect(&container.image, agent.deadline).ok()??.layers()))
}
