//! `restore`: puts a snapshot in the place of both nodes' data.

mod choice;
mod origin;
mod outcome;
mod plan;
mod replace;

use std::path::PathBuf;
use std::time::Instant;

use rules::health::Pair;
use rules::ops::{refuse, restore};
use rules::state::advice::{Advice, word};
use rules::state::facts::Occasion;

use super::backup::cured;
use super::options::{Consent, RemoteArgument, Target};
use super::order;
use super::output::say;
use super::progress::{Patience, Progress};
use crate::config::backup::Remote;
use crate::deadline::Deadline;
use crate::engine::act::{crash::crash_point, data};
use crate::engine::backup::source::Source;
use crate::engine::backup::{self, WorkDir, descent};
use crate::engine::failure::Failure;
use crate::engine::observe;
use crate::error::{Error, Outcome};
use crate::format::list;
use crate::pair::instance::{Instance, PATIENCE};

const EXAMPLES: &str = "\
Run it on one node. etcd stops on both, and their old data is set aside. If it is cut short, run it again.

Examples:
  podman-etcd restore --latest --dry-run
  podman-etcd restore /root/snapshot.db --reason 'a namespace was deleted'
  podman-etcd restore --latest --from s3:bucket/site-12";

/// Replace both nodes' data with a snapshot
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Restore {
    /// A backup, a file of `etcdctl snapshot save`, an OpenShift backup folder, a set-aside copy, or REMOTE:PATH/FILE.
    /// It may be gzipped or zipped
    #[arg(required_unless_present = "latest", conflicts_with_all = ["latest", "from"])]
    file: Option<PathBuf>,
    /// The proven backup with the newest data, on this node or at its remote. Refuses among unrelated clusters'
    #[arg(long)]
    latest: bool,
    /// Take the newest from this rclone remote
    #[arg(long, value_name = "REMOTE:PATH", value_parser = RemoteArgument)]
    from: Option<Remote>,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    target: Target,
}

impl Restore {
    pub fn run(self) -> Outcome {
        let instance = Instance::find_for_change(&self.target)?;
        let mut progress = Progress::begin(&self.patience)?;
        let mut agent = instance.agent(progress.deadline);
        if let Err(start_problem) = observe::setup(&agent) {
            return refuse(&start_problem.problem().why, start_problem.problem().cure.clone());
        }
        let settings = backup::settings(&agent)?;
        let choice = choice::make(&instance, &settings, self.file.as_deref(), self.from.as_ref(), &mut progress)?;
        let work_dir = WorkDir::for_restore(&agent, &mut progress)?;
        if agent.store.rebuilt().exists() {
            order::in_turn(&instance, |agent| data::remove_unrecorded(agent))?;
        }
        let refusal = |failure| refusal(&instance, self.latest.then_some(&choice.name), failure);
        let source = Source::find(&agent, &work_dir, &choice.name, &mut progress).map_err(refusal)?;
        let database = source.check(&mut progress).map_err(refusal)?;
        progress.release();

        let mut pair = look(&instance);
        let origin = origin::Origin::of(&agent, &pair, &choice, &source, &database);
        let mut plan = plan::of_source(&mut agent, &pair, &choice.name, &source, &database)?;
        plan.extend(origin.warning());
        plan.extend(restore::check(&pair, database.revision, instance.params.max_backup_snapshots)?);
        plan.extend(restore::side_effects(database.has_auth, &database.alarms));
        say(list(plan));
        if !self.consent.is_given("Replace the data on both nodes?")? {
            return Ok(0);
        }
        // The answer may have taken minutes.
        if !self.consent.yes {
            pair = look(&instance);
            restore::check(&pair, database.revision, instance.params.max_backup_snapshots)?;
        }

        let (mut progress, began) = (Progress::begin(&self.patience)?, Instant::now());
        agent.deadline = progress.deadline;
        let known = [choice.highest, database.revision].into_iter().chain(plan::old_revisions(&agent, &pair));
        let revision = restore::revision(&pair, known);
        backup::stage(&agent, &work_dir, &source.path, revision, &mut progress).map_err(refusal)?;
        descent::note(&agent, &agent.store.staged(), &origin.ancestors);
        crash_point("restore-staged");
        let again = Advice::run(format!("podman-etcd restore {}", word(choice.name.display())));
        let event = format!("restored {}, from revision {} to {revision}", choice.name.display(), database.revision);
        replace::data(&instance, revision, &mut progress, |agent| {
            order::record(agent, "restore", event.clone(), began.elapsed(), &self.consent)
        })
        .map_err(|error| Error::Unfinished(format!("the restore is not finished: {error}"), Some(again)))?;
        drop(work_dir);
        let outcome = outcome::await_voters(&instance, revision, &mut progress)?;
        Ok(progress.finish(&outcome))
    }
}

/// With all that Pacemaker knows of the peer, which a healthy node's monitor does not ask.
fn look(instance: &Instance) -> Pair {
    let facts = observe::facts(&mut instance.agent(Deadline::after(PATIENCE)), Occasion::Notify);
    Pair { facts, ..order::look(instance) }
}

/// For what goes wrong before anything has been stopped. `latest` is the backup that `--latest` chose.
fn refusal(instance: &Instance, latest: Option<&PathBuf>, failure: Failure) -> Error {
    let next = latest.filter(|_| backup::is_damage(&failure)).map(|name| {
        Advice::run(format!("podman-etcd backup verify {}", word(name.display())))
            .after("This marks it as damaged, so that --latest takes an older one:")
    });
    let error = cured(&instance.agent(Deadline::after(PATIENCE)), failure);
    Error::Refused(rules::ops::Refusal { why: error.to_string(), next: error.advice().cloned().or(next) })
}
