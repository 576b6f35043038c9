//! Makes, starts and ends the container.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use nix::sys::signal::Signal;

use crate::config::manifest::Manifest;
use rules::effects::Note;
use rules::memory::Followed;

use crate::deadline::{millis, secs};
use crate::digest::digest;
use crate::engine::agent::Agent;
use crate::engine::failure::Failure;
use crate::engine::observe;
use crate::files::{self, failed_to};
use crate::input::document::MAX_BYTES;
use crate::log;
use crate::sys::etcd::config::EtcdVersion;
use crate::sys::etcd::setup::Setup;
use crate::sys::host::program::ProgramError;
use crate::sys::podman::{self, Container, image::Image};

/// The label that holds a digest of the arguments that the container was made with.
const ARGUMENTS_LABEL: &str = "io.podman-etcd.arguments";

/// The container that the next launch runs.
pub struct Blueprint {
    pub setup: Setup,
    manifest: Option<Manifest>,
    existing: Option<Container>,
    reuse: bool,
    /// The container would do, but that its image's tag names another build.
    pub is_outbuilt: bool,
}

impl Blueprint {
    /// Chooses the container for the next launch. With `renew`, a container that no longer fits the manifest or the
    /// parameters is replaced.
    pub fn draw(agent: &mut Agent, renew: bool) -> Result<Blueprint, Failure> {
        let (mut existing, mut halted) = (Ok(None), agent.halted.take());
        agent.deadline.within(secs(2)).poll(millis(20), || {
            existing =
                halted.take().map_or_else(|| podman::inspect(&agent.params.name, agent.deadline), |it| Ok(Some(it)));
            !matches!(&existing, Ok(Some(container)) if container.is_stale())
        });
        let existing = existing?;
        if !renew {
            // Also a container that has gone is made again as it was, and not with settings that nobody has tried.
            let reuse = existing.as_ref().is_some_and(|container| !container.is_stale());
            return Ok(Blueprint {
                setup: agent.container_setup()?,
                manifest: None,
                existing,
                reuse,
                is_outbuilt: false,
            });
        }
        let (setup, manifest) = agent.current_setup()?;
        let copy = Manifest::read(&agent.store.working_copy).ok().flatten();
        let same_manifest = manifest.as_ref().is_none_or(|new| copy.is_some_and(|old| old.same_container_as(new)));
        // The shell agent's containers have no label, and their manifest speaks for them.
        let same_arguments = |container: &Container| match container.label(ARGUMENTS_LABEL) {
            Some(label) => label == label_for(agent, &setup),
            None => manifest.is_some(),
        };
        // A tag can be given to a new build. One that is gone leaves the container as good as it was.
        let same_build = |container: &Container| {
            Image::inspect(&setup.image, agent.deadline).ok().flatten().is_none_or(|image| image.id == container.image)
        };
        let fits = |old: &Container| !old.is_stale() && same_arguments(old);
        let fitting = existing.as_ref().filter(|old| same_manifest && fits(old)).map(same_build);
        Ok(Blueprint { setup, manifest, existing, reuse: fitting == Some(true), is_outbuilt: fitting == Some(false) })
    }

    pub fn keep_container(&mut self) {
        self.reuse = true;
    }

    /// The stored version of etcd in the container, if that container is launched again.
    pub fn known_version(&self, agent: &Agent) -> Option<EtcdVersion> {
        agent.store.etcd_version(&self.setup.image).filter(|_| self.reuse)
    }

    /// Keeps the configuration that a container had, for when its replacement turns out badly.
    pub fn archive_if_replaced(&self, agent: &Agent) {
        if self.reuse || self.existing.is_none() {
            return;
        }
        let store = &agent.store;
        let path = agent.params.backup_location.join("config-previous.tar.gz");
        let pack = || {
            let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
            let config = if store.config.exists() { store.config.clone() } else { store.held_config() };
            for (file, name) in [(&store.working_copy, "pod.yaml"), (&config, "config.yaml")] {
                if file.metadata().is_ok_and(|found| found.is_file() && found.len() <= MAX_BYTES as u64) {
                    archive.append_path_with_name(file, name)?;
                }
            }
            archive.into_inner()?.finish()
        };
        let packed = pack().map_err(failed_to("pack", &path));
        packed.and_then(|bytes| files::write(&path, &bytes, 0o600)).unwrap_or_else(log::warn);
    }

    pub fn start(&self, agent: &Agent) -> Result<(), Failure> {
        let name = &agent.params.name;
        if !self.reuse {
            return self.create(agent);
        }
        match podman::start(name, agent.deadline) {
            // A container that a killed podman left half stopped, or a power cut left half there, never starts.
            Err(error) if error.is_refusal() => {
                log::warn(format_args!("{error}; making the container anew"));
                self.create(agent)
            }
            started => Ok(started?),
        }
    }

    fn create(&self, agent: &Agent) -> Result<(), Failure> {
        let (params, name) = (&agent.params, &agent.params.name);
        make_mount_points(agent)?;
        self.existing.iter().try_for_each(|old| retire(agent, old))?;
        if let Some(manifest) = &self.manifest {
            files::write_durably(&agent.store.working_copy, &manifest.text, manifest.mode & 0o666)?;
            log::info(format_args!("a new working copy of {} was created", params.pod_manifest.display()));
        }
        let image = Image::inspect(&self.setup.image, agent.deadline).inspect_err(|why| log::debug(why));
        let arguments = arguments(agent, &self.setup, &program(agent, image.ok().flatten().as_ref()));
        let own = [format!("--name={name}"), format!("--label={ARGUMENTS_LABEL}={}", label_for(agent, &self.setup))];
        let all = own.iter().chain(&arguments).map(String::as_str);
        podman::run(["run", "--detach", "--replace"].into_iter().chain(all), agent.deadline)?.checked()?;
        Ok(())
    }
}

/// Whether the container was made for etcd by this agent, or by the shell agent, which sets no label.
pub fn is_own(agent: &Agent, container: &Container) -> bool {
    container.label(ARGUMENTS_LABEL).is_some() || container.has_argument(&agent.config_argument())
}

/// Frees the name. The agent's container is kept as `NAME-previous`, unless somebody else's has that name.
fn retire(agent: &Agent, old: &Container) -> Result<(), Failure> {
    let (name, deadline) = (&agent.params.name, agent.deadline);
    if !is_own(agent, old) {
        let other = format!("{name}-{:.12}", old.id);
        log::warn(format_args!("the agent did not make the container {name}, and renames it to {other}"));
        return Ok(podman::rename(name, &other, deadline)?);
    }
    let previous = format!("{name}-previous");
    let keep = || {
        match podman::inspect(&previous, deadline)? {
            Some(older) if is_own(agent, &older) && older.has_ended() => podman::remove(&older.id, deadline)?,
            Some(_) => return Err(Failure::NameTaken(previous.clone())),
            None => {}
        }
        Ok(podman::rename(name, &previous, deadline)?)
    };
    keep().unwrap_or_else(|why| log::warn(format_args!("the old container is not kept: {why}")));
    Ok(())
}

fn make_mount_points(agent: &Agent) -> Result<(), Failure> {
    let make = |folder: &PathBuf| fs::create_dir_all(folder).map_err(failed_to("create", folder));
    Ok(agent.params.mount_points.iter().try_for_each(make)?)
}

/// The words between the image and etcd's arguments.
pub fn program(agent: &Agent, image: Option<&Image>) -> Vec<String> {
    let params = &agent.params;
    match image {
        Some(image) if !params.run_opts.iter().any(|word| word.starts_with("--entrypoint")) => {
            image.program(&params.run_cmd)
        }
        _ => params.run_cmd.clone(),
    }
}

/// The options in `run_opts` that a trial needs, with their folders made.
pub fn users_options(agent: &Agent) -> Result<Vec<String>, Failure> {
    make_mount_points(agent)?;
    Ok(seen_by_etcd(&agent.params.run_opts))
}

/// The options that decide what runs, and what it finds. Any other may name something that only one container can have.
fn seen_by_etcd(options: &[String]) -> Vec<String> {
    const LONG: [&str; 7] = ["--entrypoint", "--env", "--env-file", "--mount", "--secret", "--user", "--volume"];
    const SHORT: [&str; 3] = ["-e", "-u", "-v"];
    let (mut words, mut kept) = (options.iter(), Vec::new());
    while let Some(word) = words.next() {
        if LONG.contains(&word.as_str()) || SHORT.contains(&word.as_str()) {
            kept.extend([word].into_iter().chain(words.next()).cloned());
        } else if word.split_once('=').is_some_and(|(name, _)| LONG.contains(&name))
            || SHORT.iter().any(|name| word.starts_with(name))
        {
            kept.push(word.clone());
        }
    }
    kept
}

/// The options that every container of this image needs.
fn common_options(agent: &Agent, setup: &Setup) -> Vec<String> {
    let params = &agent.params;
    let mut options = vec!["--security-opt=label=disable".to_owned()];
    // podman refuses an authfile that is not there, even with nothing to pull.
    options.extend(params.authfile.exists().then(|| format!("--authfile={}", params.authfile.display())));
    options.extend((params.image.is_some() && !params.allow_pull).then(|| "--pull=never".to_owned()));
    options.extend(setup.mounts.iter().map(|mount| {
        let access = if mount.read_only { ":ro" } else { "" };
        format!("--volume={}:{}{access}", mount.host.display(), mount.container.display())
    }));
    options.extend(setup.env.iter().map(|(name, value)| format!("--env={name}={value}")));
    options
}

fn arguments(agent: &Agent, setup: &Setup, program: &[String]) -> Vec<String> {
    let params = &agent.params;
    let own = ["--network=host".to_owned(), format!("--oom-score-adj={}", params.oom)];
    let (image, config) = ([setup.image.clone()], [agent.config_argument()]);
    [&own[..], &common_options(agent, setup), &params.run_opts, &image, program, &config, &params.run_cmd_opts].concat()
}

/// The value of the container's label. It goes by the parameters alone, so that it can be checked without asking the
/// image.
fn label_for(agent: &Agent, setup: &Setup) -> String {
    digest(&arguments(agent, setup, &agent.params.run_cmd))
}

/// The arguments with which podman runs one command from the image, with no network.
pub fn once(agent: &Agent, setup: &Setup, options: &[String], command: &[String]) -> Vec<String> {
    let own = ["run", "--rm", "--network=none"].map(String::from);
    [&own[..], &common_options(agent, setup), options, std::slice::from_ref(&setup.image), command].concat()
}

/// Runs one command from the image, and returns its output.
pub fn run_once<'a>(
    agent: &Agent,
    setup: &Setup,
    options: &[&str],
    command: impl IntoIterator<Item = &'a str>,
) -> Result<String, ProgramError> {
    let options = Vec::from_iter(options.iter().map(|word| word.to_string()));
    let arguments = once(agent, setup, &options, &Vec::from_iter(command.into_iter().map(String::from)));
    podman::run(arguments.iter().map(String::as_str), agent.deadline.keeping(secs(1)))?.checked()
}

/// Why etcd last ended, if it said so.
pub fn last_words(agent: &Agent) -> Option<String> {
    let logs = podman::run(["logs", "--tail=200", &agent.params.name], agent.deadline.within(secs(2))).ok()?;
    logged(&logs.stderr, &["fatal", "panic"])
}

/// The last error in the log of an etcd that is known to have ended. etcd logs a refusal of its settings as a warning.
pub fn last_error(log: &str) -> Option<String> {
    [&["fatal", "panic"][..], &["error"], &["warn"]].into_iter().find_map(|levels| logged(log, levels))
}

fn logged(log: &str, levels: &[&str]) -> Option<String> {
    let message = |line: &str| {
        let Ok(entry) = serde_json::from_str::<serde_json::Value>(line) else {
            return line.starts_with("panic").then(|| line.to_owned());
        };
        let words: Vec<_> = ["msg", "error"].into_iter().filter_map(|key| entry[key].as_str()).collect();
        levels.contains(&entry["level"].as_str()?).then(|| words.join(": "))
    };
    Some(log.lines().rev().find_map(message)?.chars().take(300).collect())
}

/// Ends etcd by signal, which works whatever state podman is in. Returns whether it was spared a kill.
pub fn terminate(agent: &mut Agent, grace: Duration) -> Result<bool, Failure> {
    let Some(process) = agent.memo.etcd() else { return Ok(true) };
    // Noted first, so that the end is not taken for a crash if the agent dies here.
    agent.memo.state.follow(Followed::Nothing);
    agent.memo.notes.build = None;
    agent.store.save_memo(&agent.memo).unwrap_or_else(log::warn);
    let obeyed = !grace.is_zero() && process.end(Signal::SIGTERM, agent.deadline.keeping(secs(3)).within(grace));
    if obeyed || process.end(Signal::SIGKILL, agent.deadline) {
        Ok(obeyed)
    } else {
        Err(Failure::Unkillable(process.pid))
    }
}

/// Stops etcd, and fails unless it ends cleanly. An etcd that is killed or falls over meanwhile is gone too, so only
/// its exit code shows that it wrote its database.
pub fn flush(agent: &mut Agent, grace: Duration) -> Result<(), Failure> {
    // Unless it is the container's first process, etcd ends its shutdown by raising SIGTERM again.
    const CLEAN: [i32; 2] = [0, 128 + Signal::SIGTERM as i32];
    let is_clean = terminate(agent, grace)? && CLEAN.contains(&podman::exit_code(&agent.params.name, agent.deadline)?);
    is_clean.then_some(()).ok_or(Failure::NotFlushed)
}

pub fn kill(agent: &mut Agent) -> Result<(), Failure> {
    terminate(agent, Duration::ZERO).map(drop)
}

/// Takes note of the process that a launch has just made.
pub fn follow_launched(agent: &mut Agent) {
    if observe::process(agent).is_absent() {
        agent.memo.note(Note::Crashed);
    }
    agent.memo.state.own_launch();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trial_gets_the_users_mounts_and_variables_and_nothing_that_the_real_container_holds() {
        let given = "-v /a:/a --pidfile /run/p --env=A=1 --cidfile=/c -eB=2 --mount type=bind,src=/b --restart always";
        let given = Vec::from_iter(given.split(' ').map(String::from));
        assert_eq!(seen_by_etcd(&given).join(" "), "-v /a:/a --env=A=1 -eB=2 --mount type=bind,src=/b");
    }
}
