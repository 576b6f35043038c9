//! `upgrade`: gives the members a new image, one after the other.

mod rollout;

use std::time::Instant;

use rules::health::Pair;
use rules::ops::upgrade::{Images, Stage, check, check_path, stage, turns};
use rules::ops::{Plan, refuse};
use rules::state::advice::{Advice, word};
use rules::state::notes::Trial;
use rules::state::version::EtcdVersion;

use super::courier::Reach;
use super::job::Job;
use super::options::{Consent, Target};
use super::output::say;
use super::peer::{Trials, try_here};
use super::progress::{Patience, Progress};
use super::{backup, order};
use crate::config::params::is_image;
use crate::deadline::Deadline;
use crate::engine::act::trial;
use crate::engine::failure::Failure;
use crate::engine::{cure, payload};
use crate::error::{Error, Outcome};
use crate::input::quote;
use crate::pair::instance::{Instance, PATIENCE};
use crate::pair::look::joined;
use crate::sys::etcd::snapshot;
use crate::sys::podman;
use rollout::Rollout;

const EXAMPLES: &str = "\
If it is cut short, run it again. Until the second member has begun, the old image's name takes it back.

Examples:
  podman-etcd upgrade registry.example/etcd:v3.6.13 --dry-run
  podman-etcd upgrade registry.example/etcd:v3.6.13 --yes --reason 'CVE fix'";

/// Change etcd's image one member at a time, while the other serves
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Upgrade {
    /// The new image, under another name or tag than the present one
    image: String,
    #[command(flatten)]
    reach: Reach,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    target: Target,
}

impl Upgrade {
    pub fn run(self) -> Outcome {
        let (instance, image) = (Instance::find_for_change(&self.target)?, self.image.trim());
        rules::ops::must_be_plain(instance.params.plain.is_some(), "the image")?;
        if !is_image(image) {
            return refuse(format!("{} is not an image's name", quote(image)), None);
        }
        let (setting, common) = instance.plain_parameter("image")?;
        let canary = instance.cib.as_ref().and_then(|cib| cib.canary(&instance.resource.id));
        let stage = stage(&Images { common, canary }, image)?;
        if stage == Stage::Done {
            say(format_args!(
                "The image is {image} already. For a new build under that name, run podman-etcd restart."
            ));
            return Ok(0);
        }
        let mut trials = Trials::new(&instance, &self.reach);
        let peer = instance.params.node_ip_map.peer_of(&instance.node).filter(|_| stage == Stage::Begin);
        let route = peer.map(|peer| trials.route(&peer.name)).transpose()?;
        let check = |pair: &Pair| {
            let plan = check(pair, &stage, image)?;
            let tries = route.as_ref().map(|route| self.preview(&instance, pair, route, image)).transpose()?;
            Ok::<_, Error>(tries.into_iter().flatten().chain(plan).collect())
        };
        let Some(pair) = order::agree(&instance, &self.consent, "Change the image?", check)? else { return Ok(0) };
        let _job = Job::begin(&instance, "upgrade")?;
        let (mut progress, began) = (Progress::begin(&self.patience)?, Instant::now());
        if stage == Stage::Begin {
            prepare(&instance, &pair, &mut trials, image, &mut progress)?;
        }
        let mut rollout =
            Rollout { instance: &instance, setting, common, image, trials, progress, patience: &self.patience };
        let outcome = match &stage {
            Stage::Begin => rollout.begin(turns(&pair)[0]),
            Stage::First(node) => rollout.after_first(node),
            Stage::Second | Stage::Done => rollout.after_second(),
            Stage::Back { node, given } => rollout.go_back(node, given),
        };
        let event = match &outcome {
            Ok(()) => format!("both members run {image}"),
            Err(error) => format!("to {image}: {error}"),
        };
        order::record(&instance.agent(Deadline::after(PATIENCE)), "upgrade", event, began.elapsed(), &self.consent);
        outcome.map(|()| rollout.progress.finish(&format!("Both members run {image}.")))
    }

    /// A dry run pulls nothing, so it can try only an image that is here.
    fn preview(
        &self,
        instance: &Instance,
        pair: &Pair,
        route: &Result<String, String>,
        image: &str,
    ) -> Result<Plan, Error> {
        let deadline = Deadline::after(10 * PATIENCE);
        let holds =
            podman::has_image(image, deadline)?.then(|| version_of(instance, pair, image, deadline)).transpose()?;
        if holds.is_some() && self.consent.dry_run {
            try_here(instance, &Trial::Image(image.into()), deadline)?;
        }
        let how = route.as_ref().err().map(|why| format!("; the other is asked through its monitor, as {why}"));
        let version = holds.map_or("whichever etcd it holds, if that is a safe step".into(), |it| format!("etcd {it}"));
        Ok(vec![("Pulls", format!("and tries it on each node{}", how.unwrap_or_default())), ("Runs", version)])
    }
}

/// All that can be tried while both members still vote.
fn prepare(
    instance: &Instance,
    pair: &Pair,
    trials: &mut Trials,
    image: &str,
    progress: &mut Progress,
) -> Result<(), Error> {
    progress.show(2, &format!("pulling {image}"));
    let version = progress.beside(|deadline| version_of(instance, pair, image, deadline))?;
    progress.show(8, "trying it on both nodes");
    let (trial, deadline) = (Trial::Image(image.into()), progress.deadline);
    let peer = pair.peer.as_ref().ok_or(Failure::NoPeer)?;
    let (here, there) = std::thread::scope(|scope| {
        let here = scope.spawn(|| try_here(instance, &trial, deadline));
        let there = trials.run(peer, &trial, progress);
        (joined(here), there)
    });
    if let Some(other) = here.and(there)?.version.filter(|other| *other != version) {
        let pull = Advice::run(format!("podman pull {}", word(image))).on(peer.name());
        return refuse(format!("the image holds etcd {version} here, and {other} on {}", peer.name), pull);
    }
    let taken = backup::take_one(instance, progress)?;
    progress.interject(&format!("Took and proved {taken}."));
    Ok(())
}

/// Pulls the image if this node lacks it, and fails unless its etcd is a safe step from the pair's.
fn version_of(instance: &Instance, pair: &Pair, image: &str, deadline: Deadline) -> Result<EtcdVersion, Error> {
    let mut agent = instance.agent(deadline);
    agent.params.image = Some(image.into());
    let mut attempt = || {
        payload::fetch(image, &agent.params, deadline)?;
        let (setup, _) = agent.current_setup()?;
        trial::version_in(&mut agent, &setup, false)
    };
    match attempt() {
        Ok(Some(version)) => {
            check_path(pair, version, snapshot::has_v2_keys(&instance.params.data_dir))?;
            Ok(version)
        }
        Ok(None) => refuse(format!("{image} does not say which etcd it holds; run_cmd may have to name it"), None),
        Err(failure @ Failure::BadImage(..)) => refuse(failure.to_string(), None),
        Err(failure) => refuse(failure.to_string(), cure::of(&agent, &failure).cure),
    }
}
