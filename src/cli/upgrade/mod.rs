//! `upgrade`: gives the members a new image, one after the other.

mod rollout;

use std::time::Instant;

use rules::commands::refuse;
use rules::commands::upgrade::{Images, Stage, check, check_path, stage, turns};
use rules::screen::Pair;
use rules::state::advice::{Advice, word};
use rules::state::version::EtcdVersion;

use super::courier::{Courier, Reach};
use super::error::{Error, Outcome};
use super::job::Job;
use super::options::{Consent, Target};
use super::output::say;
use super::progress::{Patience, Progress};
use super::site::{PATIENCE, Site};
use super::{backup, order};
use crate::config::params::is_image;
use crate::deadline::Deadline;
use crate::engine::act::trial;
use crate::engine::failure::Failure;
use crate::engine::{cure, parcel};
use crate::input::quote;
use crate::sys::podman;
use crate::sys::ssh;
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
        let (site, image) = (Site::find_for_change(&self.target)?, self.image.trim());
        rules::commands::must_be_plain(site.params.plain.is_some(), "the image")?;
        if !is_image(image) {
            return refuse(format!("{} is not an image's name", quote(image)), None);
        }
        let (setting, common) = site.plain_parameter("image")?;
        let pilot = site.cib.as_ref().and_then(|cib| cib.pilot(&site.resource.id));
        let stage = stage(&Images { common, pilot }, image)?;
        if stage == Stage::Done {
            say(format_args!(
                "The image is {image} already. For a new build under that name, run podman-etcd restart."
            ));
            return Ok(0);
        }
        let peer = site.params.node_ip_map.peer_of(&site.node).filter(|_| stage == Stage::Begin);
        let courier = peer.map(|peer| self.reach.find(&peer.name)).transpose()?;
        let check = |pair: &Pair| {
            let plan = check(pair, &stage, image)?;
            let pulls = courier.as_ref().map(|courier| preview(&site, pair, courier, image)).transpose()?;
            Ok::<_, Error>(pulls.into_iter().flatten().chain(plan).collect())
        };
        let Some(pair) = order::agree(&site, &self.consent, "Change the image?", check)? else { return Ok(0) };
        let _job = Job::begin(&site, "upgrade")?;
        let (mut progress, began) = (Progress::begin(&self.patience)?, Instant::now());
        if let Some(courier) = &courier {
            prepare(&site, &pair, courier, image, &mut progress)?;
        }
        let mut rollout = Rollout { site: &site, setting, common, image, progress, patience: &self.patience };
        let outcome = match &stage {
            Stage::Begin => rollout.begin(turns(&pair)[0]),
            Stage::First(node) => rollout.after_first(node),
            Stage::Second | Stage::Done => rollout.after_second(),
            Stage::Back => rollout.go_back(),
        };
        let event = match &outcome {
            Ok(()) => format!("both members run {image}"),
            Err(error) => format!("to {image}: {error}"),
        };
        order::record(&site.agent(Deadline::after(PATIENCE)), "upgrade", event, began.elapsed(), &self.consent);
        outcome.map(|()| rollout.progress.finish(&format!("Both members run {image}.")))
    }
}

/// A dry run pulls nothing, so it can check the version only of an image that is here.
fn preview(site: &Site, pair: &Pair, courier: &Courier, image: &str) -> Result<rules::commands::Plan, Error> {
    let deadline = Deadline::after(10 * PATIENCE);
    let holds = podman::has_image(image, deadline)?.then(|| try_image(site, image, deadline)).transpose()?;
    holds.map(|version| check_path(pair, version)).transpose()?;
    let pulls = match &courier.route {
        Ok(_) => "on each node that lacks the image".into(),
        Err(why) => format!("here; {} pulls only once it has left, as {why}", courier.node),
    };
    let version = holds.map_or("whichever etcd it holds, if that is a safe step".into(), |it| format!("etcd {it}"));
    Ok(vec![("Pulls", pulls), ("Runs", version)])
}

/// All that can be tried while both members still vote.
fn prepare(site: &Site, pair: &Pair, courier: &Courier, image: &str, progress: &mut Progress) -> Result<(), Error> {
    progress.show(2, &format!("pulling and trying {image}"));
    let version = progress.beside(|deadline| try_image(site, image, deadline))?;
    check_path(pair, version)?;
    if let Ok(destination) = &courier.route {
        let name = &courier.node;
        progress.show(10, &format!("pulling and trying it on {name}"));
        let arguments = ["peer", "try", image, "--resource", &site.resource.id];
        let said = progress.beside(|deadline| ssh::run(destination, &arguments, &[], deadline));
        let pull = || Advice::run(format!("podman pull {}", word(image))).on(name);
        let said = said.or_else(|why| refuse::<_, Error>(format!("on {name}: {why}"), pull()))?;
        if EtcdVersion::parse(&said) != Some(version) {
            return refuse(format!("the image holds etcd {version} here, and {} on {name}", said.trim()), pull());
        }
    }
    let taken = backup::take_one(site, progress)?;
    progress.interject(&format!("Took and proved {taken}."));
    // The backup may have taken minutes.
    Ok(rules::commands::restart::must_be_calm(&order::look(site), None)?)
}

/// Pulls the image if this node lacks it, and fails unless its etcd runs and knows this node's settings.
pub fn try_image(site: &Site, image: &str, deadline: Deadline) -> Result<EtcdVersion, Error> {
    let mut agent = site.agent(deadline);
    agent.params.image = Some(image.into());
    let mut attempt = || {
        parcel::fetch(image, &agent.params, deadline)?;
        let (setup, _) = agent.current_setup()?;
        let version = trial::version_in(&mut agent, &setup, false)?;
        version.map(|version| setup.settings.check(version)).transpose()?;
        Ok::<_, Failure>(version)
    };
    match attempt() {
        Ok(Some(version)) => Ok(version),
        Ok(None) => refuse(format!("{image} does not say which etcd it holds"), None),
        Err(failure @ Failure::BadImage(..)) => refuse(failure.to_string(), None),
        Err(failure) => refuse(failure.to_string(), cure::of(&agent, &failure).cure),
    }
}
