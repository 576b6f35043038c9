//! `upgrade`: gives the members a new image, one after the other.

use rules::health::Pair;
use rules::ops::next::Next;
use rules::ops::upgrade::steps::{Goal, Sight, Step, failure, next};
use rules::ops::upgrade::{Images, Stage, check, check_path, stage, turns};
use rules::ops::{Plan, must_be_plain, refuse};
use rules::state::advice::{Advice, word};
use rules::state::notes::Trial;
use rules::state::version::EtcdVersion;

use super::backup;
use super::members::{self, Failing};
use super::peer::{Trials, try_here};
use super::{Earlier, JournalOf, Operation, Proposal, Run};
use crate::config::params::is_image;
use crate::deadline::Deadline;
use crate::engine::act::trial;
use crate::engine::failure::Failure;
use crate::engine::{cure, payload};
use crate::error::Error;
use crate::input::quote;
use crate::pair::instance::{Instance, PATIENCE, SLOW_NODE};
use crate::sys::etcd::snapshot;
use crate::sys::pacemaker::edit::{self, Canary};
use crate::sys::podman;
use crate::threads::joined;

#[derive(Default)]
pub struct Upgrade {
    image: String,
    trials: Trials,
    failing: Failing,
    tried: Option<EtcdVersion>,
    /// The etcd in the image, if that was on this node when the plan was first made.
    held: Option<Option<EtcdVersion>>,
}

fn images(instance: &Instance) -> Result<Images<'_>, Error> {
    Ok(Images {
        common: instance.plain_parameter("image")?.1,
        canary: instance.live_cib()?.canary(&instance.resource.id),
    })
}

impl Upgrade {
    pub fn new(image: &str) -> Upgrade {
        Upgrade { image: image.trim().into(), ..Upgrade::default() }
    }

    /// A dry run pulls nothing, so it can try only an image that is here.
    fn preview(&mut self, run: &mut Run, pair: &Pair) -> Result<Plan, Error> {
        let (instance, image, deadline) = (run.known()?, &self.image, Deadline::after(10 * PATIENCE));
        let held = match self.held {
            Some(held) => held,
            None => {
                podman::has_image(image, deadline)?.then(|| version_of(&instance, pair, image, deadline)).transpose()?
            }
        };
        self.held = Some(held);
        if held.is_some() && run.options.dry_run {
            try_here(&instance, &Trial::Image(image.clone()), deadline)?;
        }
        let how = run.mapped_peer()?.and_then(|peer| peer.route.clone().err());
        let how =
            how.map(|why| format!("; the peer is asked through its Pacemaker monitor, as {why}")).unwrap_or_default();
        let version = held.map_or("whichever etcd it holds, if that is a safe step".into(), |it| format!("etcd {it}"));
        Ok(Plan::from([("Pulls", format!("and tries it on each node{how}")), ("Runs", version)]))
    }

    /// All that can be tried while both members still vote.
    fn try_on_both(&mut self, run: &mut Run) -> Result<(), Error> {
        let (pair, instance, image) = (run.look()?, run.known()?, &self.image);
        let version = run.beside(|deadline| version_of(&instance, &pair, image, deadline))?;
        let (trial, deadline) = (Trial::Image(image.clone()), run.deadline);
        let peer = pair.peer.as_ref().ok_or(Failure::NoPeer)?.name();
        let (here, there) = std::thread::scope(|scope| {
            let here = scope.spawn(|| try_here(&instance, &trial, deadline));
            let there = self.trials.run(peer, &trial, run);
            (joined(here), there)
        });
        let Some(other) = here.and(there)?.version.filter(|other| *other != version) else { return Ok(()) };
        let pull = Advice::run(format!("podman pull {}", word(image))).on(peer);
        refuse(format!("the image holds etcd {version} here, and {other} on {peer}"), pull)
    }
}

impl Operation for Upgrade {
    type Goal = Goal;
    type Step = Step;
    const NAME: &str = "upgrade";

    fn arguments(&self) -> Vec<String> {
        vec![self.image.clone()]
    }

    fn question(&self) -> Option<String> {
        Some("Change the image?".into())
    }

    fn plan(&mut self, run: &mut Run, earlier: Option<&Earlier<Self>>) -> Result<Proposal<Goal>, Error> {
        let (instance, image) = (run.instance()?, self.image.clone());
        must_be_plain(instance.params.plain.is_some(), "the image")?;
        if !is_image(&image) {
            return refuse(format!("{} is not an image's name", quote(&image)), None);
        }
        let (stage, earlier) = (stage(&images(&instance)?, &image)?, earlier.filter(|it| it.has_same_arguments));
        if let Some(why) = earlier.and_then(|it| failure(&it.journal)) {
            return Ok(Proposal::Finish(Plan::from([("Goes back", format!("to the old image, as {why}"))])));
        }
        if stage == Stage::Done && earlier.is_none() {
            let hint = "For a new build under that name, run podman-etcd restart.";
            return Ok(Proposal::Nothing(format!("The image is {image} already. {hint}")));
        }
        let pair = run.look()?;
        let checked = check(&pair, &stage, &image)?;
        let mut plan = if stage == Stage::Begin { self.preview(run, &pair)? } else { Plan::default() };
        plan.append(checked);
        Ok(match earlier {
            // An old backup would be no way back.
            Some(earlier) if earlier.is_recent || stage != Stage::Begin => Proposal::Finish(plan),
            _ => Proposal::Begin(plan, Goal { image, canary: turns(&pair)[0].into() }),
        })
    }

    fn next(&mut self, run: &mut Run, journal: &JournalOf<Self>) -> Result<Next<Step>, Error> {
        let (is_timed_out, pair, instance) = (run.deadline.has_passed(), run.look()?, run.known()?);
        let images = images(&instance)?;
        let failing_for = self.failing.observe(&pair, images.canary.map(|(node, _)| node));
        let failed_step = self.failing.cause.as_deref();
        Ok(next(journal, &Sight { pair: &pair, images, failing_for, failed_step, is_timed_out, tried: self.tried }))
    }

    fn act(&mut self, run: &mut Run, goal: &Goal, step: &Step) -> Result<(), Error> {
        // Each stage has the whole timeout, as a large database takes long to copy.
        if !matches!(step, Step::HandOver(_)) {
            run.renew();
        }
        let (instance, soon) = (run.known()?, Deadline::after(SLOW_NODE));
        let id = &instance.resource.id;
        match step {
            Step::TryOnBoth => self.try_on_both(run)?,
            Step::Backup => backup::take_one(run, "before an upgrade", false)?,
            Step::HandOver(node) => members::hand_over(run, node)?,
            Step::GiveCanary(node) => {
                Canary::Image.give(id, node, &[("image".into(), goal.image.clone())].into(), soon)?
            }
            Step::Try { node, image } => self.tried = self.trials.run(node, &Trial::Image(image.clone()), run)?.version,
            Step::GiveBoth => edit::set_value(instance.plain_parameter("image")?.0, &goal.image, soon)?,
            Step::GiveUp(why) => run.say(&format!("Going back: {}", crate::log::one_line(why))),
            Step::RemoveRule => Canary::Image.remove(id, soon)?,
        }
        Ok(())
    }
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
