//! Whether etcd would serve with an image and its settings, and which of the two is to blame if not.

use std::path::Path;
use std::time::Duration;

use super::passes::{FRESH, Outcome, Slot};
use super::scratch::{Scratch, etcdutl};
use crate::engine::agent::Agent;
use crate::engine::failure::Failure;
use crate::files;
use crate::input::BadFile;
use crate::input::document::MAX_BYTES;
use crate::sys::etcd::config::EtcdVersion;
use crate::sys::etcd::scratch;
use crate::sys::etcd::settings::Problem;
use crate::sys::etcd::setup::Setup;
use crate::sys::host::program::garbage;
use crate::sys::podman::{self, image::Image};

const BUMP_FLAG: &str = "--bump-revision";

/// Tries what differs from the last launch, once. It must follow `version_in`, which tells the image's build.
pub fn of_changes(agent: &Agent, setup: &Setup) -> Result<(), Failure> {
    let Some((build, version)) = &agent.memo.tried else { return Ok(()) };
    let slot = slot(agent, setup, build, *version)?;
    if let Some(outcome) = slot.read(Duration::MAX) {
        return judge(agent, setup, outcome);
    }
    if agent.container_setup().is_ok_and(|last| last == *setup) && !is_new_build(agent, build)? {
        if agent.memo.state.works() {
            // This spares the next look a call to podman, and is no trial.
            slot.write(Outcome::Unchanged);
        }
        return Ok(());
    }
    serve(agent, setup, *version, &slot).map(drop)
}

/// Tries the next launch now, whether anything has changed or not. It must follow `version_in` too.
pub fn of_everything(agent: &Agent, setup: &Setup) -> Result<(), Failure> {
    let Some((build, version)) = &agent.memo.tried else { return Ok(()) };
    if is_new_build(agent, build)? {
        return with_etcdutl(agent, setup, *version);
    }
    let slot = slot(agent, setup, build, *version)?;
    if slot.read(FRESH) == Some(Outcome::Passed) { Ok(()) } else { serve(agent, setup, *version, &slot).map(drop) }
}

pub(super) fn with_etcdutl(agent: &Agent, setup: &Setup, version: EtcdVersion) -> Result<(), Failure> {
    let absent = || Failure::NoImage(setup.image.clone(), String::new());
    let build = Image::inspect(&setup.image, agent.deadline)?.ok_or_else(absent)?.id;
    let (served, restored) = (slot(agent, setup, &build, version)?, Slot::of(agent, &[build, "restore".into()]));
    if served.read(FRESH) == Some(Outcome::Passed) && restored.read(Duration::MAX).is_some() {
        return Ok(());
    }
    serve(agent, setup, version, &served)?.restore(agent, setup)?;
    restored.write(Outcome::Passed);
    Ok(())
}

/// Fails unless the image's `etcdutl` can raise the revision. It only reads the help, which is quick enough for
/// `doctor`.
pub fn has_etcdutl(agent: &Agent, setup: &Setup, image: &Image) -> Result<(), Failure> {
    let slot = Slot::of(agent, &[image.id.clone(), "help".into()]);
    if slot.read(Duration::MAX).is_some() {
        return Ok(());
    }
    if !etcdutl(agent, setup, Vec::new(), &["snapshot", "restore", "--help"].map(String::from))?.contains(BUMP_FLAG) {
        return Err(Failure::NoEtcdutl(garbage("etcdutl", format!("a help text without {BUMP_FLAG}"))));
    }
    slot.write(Outcome::Passed);
    Ok(())
}

fn is_new_build(agent: &Agent, build: &str) -> Result<bool, Failure> {
    Ok(podman::inspect(&agent.params.name, agent.deadline)?.is_some_and(|container| container.image != build))
}

fn slot(agent: &Agent, setup: &Setup, build: &str, version: EtcdVersion) -> Result<Slot, Failure> {
    let text =
        |path: &Path| String::from_utf8_lossy(&files::read(path, MAX_BYTES).ok().flatten().unwrap_or_default()).into();
    let certificates = [&setup.client.ca, &setup.client.cert, &setup.serving.cert].map(|path| text(path));
    let (own, params) = ([build.into(), scratch::config(setup, version)?], &agent.params);
    Ok(Slot::of(agent, &[&own[..], &certificates, &params.run_opts, &params.run_cmd, &params.run_cmd_opts].concat()))
}

fn serve(agent: &Agent, setup: &Setup, version: EtcdVersion, slot: &Slot) -> Result<Scratch, Failure> {
    let why = match Scratch::serve(agent, setup, version) {
        Err(Failure::NoService(_, why)) => why,
        other => return other.inspect(|_| slot.write(Outcome::Passed)),
    };
    // A second trial, with etcd's defaults, tells the two apart.
    let untuned = setup.untuned();
    let is_image =
        untuned.is_tuned_as(setup) || matches!(Scratch::serve(agent, &untuned, version), Err(Failure::NoService(..)));
    let outcome = if is_image { Outcome::BadImage(why) } else { Outcome::BadSettings(why) };
    slot.write(outcome.clone());
    Err(judge(agent, setup, outcome).err().unwrap_or(Failure::Changed("the trial")))
}

fn judge(agent: &Agent, setup: &Setup, outcome: Outcome) -> Result<(), Failure> {
    match outcome {
        Outcome::Passed | Outcome::Unchanged => Ok(()),
        Outcome::BadSettings(why) => {
            Err(Failure::Settings(BadFile::new(culprit(agent, setup), Problem::NoService(why))))
        }
        Outcome::BadImage(why) => Err(Failure::NoService(setup.image.clone(), why)),
    }
}

/// The file in which a bad setting is.
pub(super) fn culprit<'a>(agent: &'a Agent, setup: &Setup) -> &'a Path {
    let is_new = || agent.container_setup().is_ok_and(|last| last.settings != setup.settings);
    match &agent.params.settings_file {
        Some(file) if agent.params.plain.is_some() || is_new() => file,
        _ => &agent.params.pod_manifest,
    }
}
