//! `setup`: from a Pacemaker pair with fencing to a redundant etcd.

mod design;
mod survey;

use std::path::{Path, PathBuf};
use std::time::Instant;

use rules::ops::refuse;
use rules::ops::setup::lacks_cluster;
use rules::state::advice::Advice;

use super::courier::{self, Reach};
use super::options::{Consent, Target};
use super::output::{next_line, say};
use super::progress::{Patience, Progress};
use super::{init, order};
use crate::deadline::Deadline;
use crate::engine::payload::Payload;
use crate::error::{Error, Outcome};
use crate::files;
use crate::format::list;
use crate::ocf::metadata::ACTIONS;
use crate::pair::instance::{Instance, PATIENCE, must_be_root};
use crate::sys::certs::authority::CURRENT;
use crate::sys::pacemaker::edit;
use crate::sys::pacemaker::key::{self, Key, SetKey};
use design::{Design, Wishes};
use survey::Survey;

const EXAMPLES: &str = "\
Run it on one node of a Pacemaker pair whose fencing works. If it is cut short, run it again.

Examples:
  podman-etcd setup --image registry.example/etcd:v3.6.13
  podman-etcd setup --image registry.example/etcd:v3.6.13 --client-compacts --certificates /root/pki
  podman-etcd setup --join podman-etcd-node2.json";

/// Set a pair up: certificates, the resource, the first cluster and the timers
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Setup {
    /// The image of etcd to run
    #[arg(long, required_unless_present = "join")]
    image: Option<String>,
    /// Take in the file that `setup` or `replace` wrote on the other node, and delete it
    #[arg(long, value_name = "FILE", conflicts_with_all = ["image", "Wishes", "Reach"])]
    join: Option<PathBuf>,
    #[command(flatten)]
    wishes: Wishes,
    #[command(flatten)]
    reach: Reach,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    patience: Patience,
}

impl Setup {
    pub fn run(self) -> Outcome {
        must_be_root()?;
        let survey = Survey::take()?;
        if let Some(id) = survey.unfinished() {
            say(list([("Finishes", format!("the set-up of the resource {id}, with the parameters that it has"))]));
            return if self.consent.is_given("Go on?")? { self.finish(id, Instant::now()) } else { Ok(0) };
        }
        match &self.join {
            Some(file) => self.join(file, &survey),
            None => self.begin(self.image.as_deref().unwrap_or_default().trim(), &survey),
        }
    }

    fn begin(&self, image: &str, survey: &Survey) -> Outcome {
        survey.check()?;
        let mut design = Design::draw(image, &self.wishes, survey)?;
        courier::check(&design.payloads[0])?;
        let courier = self.reach.find(&design.payloads[1].node)?;
        let verifiers = courier::verifiers(courier::agent_for(&design.payloads[0]), Some(&courier));
        design.payloads.iter().try_for_each(|payload| verifiers.check(payload))?;
        say(list(design.plan().into_iter().chain(courier.plan())));
        if !self.consent.is_given("Set etcd up?")? {
            return Ok(0);
        }
        let (mut progress, began) = (Progress::begin(&self.patience)?, Instant::now());
        progress.show(2, &format!("pulling and trying {image}"));
        progress.beside(|deadline| design.fit_to_image(deadline))?;
        let [own, peers] = &design.payloads;
        progress.beside(|deadline| design::try_out(own, deadline))?;
        // The peer goes first, so that nothing is changed here if it refuses.
        progress.show(15, &format!("preparing {}", peers.node));
        let carried = progress.beside(|deadline| courier.send(peers, "setup --join", deadline))?;
        progress.show(20, &format!("preparing {}", own.node));
        own.install(progress.deadline)?;
        if let Some(carried) = carried {
            return Ok(progress.finish(&format!("{} is prepared.\n{}", own.node, next_line(&carried.advice))));
        }
        progress.release();
        create(own)?;
        self.finish(&own.resource, began)
    }

    /// Beside a resource that exists, this is a replacement's new node, and the agent does the rest.
    fn join(&self, file: &Path, survey: &Survey) -> Outcome {
        let (payload, began) = (courier::read(file)?, Instant::now());
        if payload.provisioning.is_none() {
            return refuse("that file is from `podman-etcd certs`", Advice::run("podman-etcd certs install FILE"));
        }
        let mut plan = courier::check(&payload)?;
        let replaces = survey.resource.as_ref().is_some_and(|resource| resource.id == payload.resource);
        if !replaces {
            survey.check()?;
            plan.push(("Creates", format!("the resource {}, and a new, empty cluster", payload.resource)));
        }
        say(list(plan));
        if !self.consent.is_given("Set this node up?")? {
            return Ok(0);
        }
        let mut progress = Progress::begin(&self.patience)?;
        progress.show(2, &format!("preparing {}", payload.node));
        progress.beside(|deadline| design::try_out(&payload, deadline))?;
        payload.install(progress.deadline)?;
        if replaces {
            files::remove(file)?;
            let next = Advice::see("podman-etcd status --watch").after("This node is prepared, and joins by itself.");
            return Ok(progress.finish(&next_line(&next)));
        }
        progress.release();
        create(&payload)?;
        files::remove(file)?;
        self.finish(&payload.resource, began)
    }

    fn finish(&self, id: &str, began: Instant) -> Outcome {
        let instance = Instance::find_for_change(&Target { resource: Some(id.into()) })?;
        let (mut progress, mut refusal) = (Progress::begin(&self.patience)?, None);
        progress.show(30, "waiting for both nodes to say that they have no data");
        let asked = progress.wait(|_| lacks_cluster(&order::look(&instance)).map_err(|why| refusal = Some(why)).ok());
        let lacks_cluster = asked.map_err(|why| match refusal {
            Some(last) => Error::Unfinished(format!("{why}: {}", last.why), last.next),
            None => Error::Unfinished(why.into(), None),
        })?;
        if lacks_cluster {
            progress.show(40, "making the first cluster");
            progress.release();
            init::make_cluster(&instance)?;
            progress = Progress::begin(&self.patience)?;
        }
        if instance.cib.as_ref().is_some_and(|cib| cib.is_disabled(id)) {
            key::set_disabled(id, false, Deadline::after(PATIENCE))?;
        }
        progress.show(60, "starting");
        order::await_redundancy(&instance.afresh()?, &mut progress)?;
        Key::meta(id, edit::UNFINISHED).set(None, Deadline::after(PATIENCE))?;
        let agent = instance.agent(Deadline::after(PATIENCE));
        order::record(&agent, "setup", "set the pair up".into(), began.elapsed(), &self.consent);
        let endpoints: Vec<_> = instance.params.node_ip_map.nodes().iter().map(|node| node.client_url()).collect();
        let has_own_ca = Path::new(CURRENT).exists();
        let next = if has_own_ca { next_line(&Advice::run("podman-etcd certs client NAME")) } else { String::new() };
        Ok(progress.finish(&format!("REDUNDANT, with hourly backups. Clients use {}\n{next}", endpoints.join(","))))
    }
}

fn create(payload: &Payload) -> Result<(), Error> {
    let deadline = Deadline::after(2 * PATIENCE);
    // A start that waits for its peer can fail, and must be tried again.
    Key::Property { name: "start-failure-is-fatal".into() }.set(Some("false"), deadline)?;
    let is_needed = |name| matches!(name, "start" | "stop" | "monitor" | "notify");
    let actions = ACTIONS.iter().filter(|action| action.role.is_none() && is_needed(action.name));
    let operations: Vec<_> = actions.map(|it| (it.name, it.interval.unwrap_or(0), it.timeout)).collect();
    edit::create_clone(&payload.resource, &payload.parameters, &operations, deadline)?;
    Ok(())
}
