//! Runs a throwaway etcd from the image, and the image's `etcdutl` on its snapshot.

use std::path::Path;
use std::thread;
use std::time::Duration;

use tempfile::TempDir;

use crate::deadline::{millis, secs};
use crate::engine::act::{container, data};
use crate::engine::agent::Agent;
use crate::engine::failure::Failure;
use crate::files::{self, failed_to};
use crate::log;
use crate::sys::certs::{Bundle, Leaf};
use crate::sys::etcd::config::EtcdVersion;
use crate::sys::etcd::database::Database;
use crate::sys::etcd::scratch::{self, BUNDLE, CONFIG, FOLDER, Fault, MEMORY, SNAPSHOT};
use crate::sys::etcd::setup::Setup;
use crate::sys::etcd::snapshot;
use crate::sys::host::program::{Output, ProgramError, garbage};
use crate::sys::podman::{self, helper::Helper, image::Image};
use crate::threads::joined;

/// An etcd with no data that has not served within this time never will.
const LONGEST: Duration = secs(30);
/// After this long, podman itself has ended the container of an agent that was killed.
const ABANDONED: Duration = secs(120);
const BUMP: u64 = 1000;

/// A folder under `/run`, which goes with this value.
pub struct Scratch(TempDir);

impl Scratch {
    fn new(agent: &Agent) -> Result<Scratch, Failure> {
        let parent = agent.store.transient("scratch");
        files::make_private_folder(&parent)?;
        let is_abandoned = |path: &&std::path::PathBuf| super::passes::age(path).is_some_and(|age| age > ABANDONED);
        for left in files::paths_in(&parent).unwrap_or_default().iter().filter(is_abandoned) {
            files::remove_tree(left).unwrap_or_else(log::debug);
        }
        Ok(Scratch(tempfile::tempdir_in(&parent).map_err(failed_to("write to", &parent))?))
    }

    /// Fails unless a member that is set up so takes a write, and gives a snapshot.
    pub fn serve(agent: &Agent, setup: &Setup, version: EtcdVersion) -> Result<Scratch, Failure> {
        let (scratch, bundle, leaf) =
            (Scratch::new(agent)?, Bundle::read(&setup.client.ca)?, Leaf::read(&setup.client)?);
        let folder = scratch.0.path();
        files::write(&folder.join(BUNDLE), &bundle.to_pem(), 0o600)?;
        files::write(&folder.join(CONFIG), scratch::config(setup, version)?.as_bytes(), 0o600)?;
        let image = Image::inspect(&setup.image, agent.deadline)?;
        let own = [format!("--config-file={FOLDER}/{CONFIG}")];
        let command = [&container::program(agent, image.as_ref())[..], &own, &agent.params.run_cmd_opts].concat();
        let helper = Helper::new(&agent.params.name, &format!("trial{}", files::name_of(folder)));
        let options = [container::users_options(agent)?, scratch.options(), vec![helper.option()]].concat();
        let arguments = container::once(agent, &setup.read_only(), &options, &command);

        let deadline = agent.deadline.keeping(secs(1)).within(LONGEST);
        let is_patient = deadline.left() + secs(1) >= LONGEST;
        let (exercised, ended) = thread::scope(|scope| {
            let etcd = scope.spawn(|| podman::run(arguments.iter().map(String::as_str), agent.deadline));
            deadline.poll(millis(10), || etcd.is_finished() || scratch::is_listening(folder));
            let exercised = match scratch::is_listening(folder) {
                true => scratch::exercise(setup, (&bundle, &leaf), folder, deadline),
                false => Err(Fault::TimedOut),
            };
            // An etcd that is about to end says best why.
            let has_ended = exercised.is_err() && deadline.within(millis(500)).poll(millis(10), || etcd.is_finished());
            if !has_ended {
                helper.end_until(agent.deadline, || etcd.is_finished());
            }
            (exercised, (joined(etcd), has_ended))
        });
        let why = match (exercised, ended) {
            (Ok(()), _) => return Ok(scratch),
            (Err(Fault::Own(error)), _) => return Err(failed_to("use", folder)(error).into()),
            (Err(_), (output, true)) => last_words(output?)?,
            (Err(Fault::TimedOut), _) if !is_patient => return Err(Failure::CutShort("the trial of etcd timed out")),
            (Err(fault), _) => fault.to_string(),
        };
        Err(Failure::NoService(setup.image.clone(), why))
    }

    /// Fails unless `etcdutl` restores the snapshot with its revision raised, as an order needs it to.
    pub fn restore(&self, agent: &Agent, setup: &Setup) -> Result<(), Failure> {
        let inside = Path::new(FOLDER);
        let mut command = data::restoring(agent, &inside.join(SNAPSHOT), &inside.join("restored"), Some(BUMP));
        command.push(format!("--wal-dir={MEMORY}/wal"));
        etcdutl(agent, setup, self.options(), &command)?;
        let taken = Database::read(&self.0.path().join(SNAPSHOT))?;
        match Database::read(&snapshot::database(&self.0.path().join("restored"))) {
            Ok(restored) if restored.revision >= taken.last_key + BUMP => Ok(()),
            _ => Err(Failure::NoEtcdutl(garbage("etcdutl", "no restored database with a raised revision"))),
        }
    }

    fn options(&self) -> Vec<String> {
        vec![
            format!("--volume={}:{FOLDER}", self.0.path().display()),
            format!("--workdir={FOLDER}"),
            format!("--tmpfs={MEMORY}"),
            format!("--timeout={}", ABANDONED.as_secs() / 2),
            // Its lines would be taken for those of the real member.
            "--log-driver=none".into(),
        ]
    }
}

pub fn etcdutl(agent: &Agent, setup: &Setup, mut options: Vec<String>, command: &[String]) -> Result<String, Failure> {
    options.push("--entrypoint=etcdutl".into());
    let arguments = container::once(agent, &setup.read_only(), &options, command);
    let output = podman::run(arguments.iter().map(String::as_str), agent.deadline.keeping(millis(300)))?;
    match output.status.code() {
        Some(0) => Ok(output.stdout + &output.stderr),
        Some(1 | 2) => Err(Failure::NoEtcdutl(output.failure())),
        _ if data::lacks_etcdutl(&output.failure()) => Err(Failure::NoEtcdutl(output.failure())),
        _ => Err(output.failure().into()),
    }
}

/// Why etcd ended by itself. The error is podman's own, and says nothing about etcd.
fn last_words(output: Output) -> Result<String, ProgramError> {
    match output.status.code() {
        Some(125 | 126) | None => Err(output.failure()),
        Some(_) => Ok(container::last_error(&output.stderr).unwrap_or_else(|| output.failure().to_string())),
    }
}
