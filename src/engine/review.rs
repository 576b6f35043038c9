//! Whether this node could be brought back, were it lost now. The peer's screen has only this node's word for that.

use std::time::Duration;

use rules::state::advice::{Advice, Concern, word};
use rules::state::attributes::Attribute;
use rules::state::etcd::NO_ROLE;
use rules::state::facts::Facts;

use super::act::{container, data, signals, trial};
use super::agent::Agent;
use super::failure::Failure;
use super::{cure, observe};
use crate::deadline::secs;
use crate::log;
use crate::sys::certs::Bundle;
use crate::sys::etcd::settings::Settings;
use crate::sys::host::uptime;
use crate::sys::openshift::revision;
use crate::sys::podman::{self, image::Image};

/// How soon a weakness that has been cured leaves the peer's screen.
const WHILE_WEAK: Duration = secs(4);
/// A tag can come to name a build that does not run. Asking podman costs as much as the rest of a sweep.
const IMAGE_EVERY: Duration = secs(100);
/// A notification of a fencing would queue behind a review.
const LONGEST: Duration = secs(8);

/// How far a review goes into the image.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// Only if the manifest names another than the one that runs, so that most sweeps start no podman.
    Name,
    Image,
    /// A podman that does not answer counts against it too.
    Proof,
}

pub fn is_due(agent: &Agent) -> bool {
    let memo = &agent.memo;
    let has_new_bundle =
        agent.memo.state.changed_bundle.as_ref().is_some_and(|new| memo.notes.bundle.as_ref() != Some(new));
    (memo.notes.weakness.is_some() || has_new_bundle)
        && memo.reviewed_at.is_none_or(|then| uptime() - then >= WHILE_WEAK)
}

/// The request of `podman-etcd restart` that this node has yet to answer.
pub fn request(agent: &Agent, facts: &Facts) -> Option<String> {
    facts.attribute(Attribute::TrialRequest).filter(|id| Some(*id) != agent.memo.notes.tried.as_deref()).map(Into::into)
}

/// Brings the notes up to date, beside an etcd that works.
pub fn run(agent: &mut Agent, request: Option<String>) {
    let whole = agent.deadline;
    agent.deadline = whole.keeping(secs(3)).within(LONGEST);
    let memo = &mut agent.memo;
    let is_image_due = memo.image_seen_at.is_none_or(|then| uptime() - then >= IMAGE_EVERY);
    let usual = if is_image_due || memo.notes.weakness.is_some() { Depth::Image } else { Depth::Name };
    if usual == Depth::Image {
        memo.image_seen_at = Some(uptime());
    }
    let weakness = weakness(agent, if request.is_some() { Depth::Proof } else { usual });
    if let Some(Concern { why, cure }) = weakness.as_ref().filter(|_| weakness != agent.memo.notes.weakness) {
        log::warn(format_args!("this node could not be brought back: {why}; run: {}", cure.line()));
    }
    let damage = revision::read(&agent.params.data_dir).err().map(|error| error.to_string());
    if let Some(new) = damage.as_ref().filter(|_| damage != agent.memo.revision_damage) {
        log::warn(format_args!("{new}; the revision attribute stays as it is"));
    }
    agent.memo.revision_damage = damage;
    let (bundle, build) = (bundle(agent), agent.memo.notes.build.clone().or_else(|| build(agent)));
    // A monitor has the parameters of its start, which may have been an earlier release's.
    (agent.memo.notes.settings, agent.memo.notes.image) = (settings(agent), agent.params.image.clone());
    let memo = &mut agent.memo;
    (memo.notes.weakness, memo.notes.bundle, memo.notes.build) = (weakness, bundle, build);
    (memo.notes.tried, memo.reviewed_at) = (request.or(memo.notes.tried.take()), Some(uptime()));
    agent.deadline = whole;
    signals::show_notes(agent);
}

pub fn weakness(agent: &mut Agent, depth: Depth) -> Option<Concern> {
    let setup = match observe::setup(agent) {
        Ok(setup) => setup,
        Err(obstacle) => return Some(obstacle.concern().clone()),
    };
    let is_in_use = agent.container_setup().is_ok_and(|running| running.image == setup.image);
    let image = if is_in_use && depth == Depth::Name { Ok(()) } else { trial::of_image(agent, &setup, false) };
    let failure = image.err().filter(|error| depth == Depth::Proof || !matches!(error, Failure::Program(_)));
    if let Some(failure) = failure.or_else(|| data::check_room(agent, data::stored_bytes(agent)).err()) {
        return Some(cure::of(agent, &failure));
    }
    let soon = agent.deadline.within(secs(1));
    if agent.memo.etcd().is_some() && agent.connect(&agent.node).is_ok_and(|mut etcd| etcd.is_denied_changes(soon)) {
        return Some(cure::grant_root(agent).cures(NO_ROLE));
    }
    agent.memo.state.peer_being_deleted.then(|| {
        let list = format!("oc get machines -A --kubeconfig={}", word(agent.params.kubeconfig.display()));
        Advice::run(list).after("Finish the node's replacement.").cures("the peer's Machine is seen to be deleted")
    })
}

pub fn bundle(agent: &Agent) -> Option<String> {
    Some(Bundle::read(&agent.client_files().ca).ok()?.fingerprint())
}

pub fn settings(agent: &Agent) -> Option<String> {
    let settings = Settings::read(agent.params.settings_file.as_ref()?).ok()?;
    Some(container::digest(&[serde_json::to_string(&settings.values).ok()?]))
}

pub fn build(agent: &Agent) -> Option<String> {
    let container = podman::inspect(&agent.params.name, agent.deadline).ok()??;
    Some(container::digest(Image::inspect(&container.image, agent.deadline).ok()??.layers()))
}
