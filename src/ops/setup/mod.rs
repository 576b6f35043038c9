//! `setup`: from a Pacemaker pair with fencing to a redundant etcd, and from there to whatever else is asked.

mod design;
mod mend;
mod parameters;
mod rebuild;
mod survey;
pub mod undo;

use std::path::{Path, PathBuf};

use rules::audit::quorum::{MOST_SAVED_ERRORS, SAVED_ERRORS};
use rules::ops::next::Next;
use rules::ops::setup::steps::{Created, Goal, Step, next};
use rules::ops::{Plan, must_be_plain, refuse};
use rules::state::advice::Advice;

use super::peer::{self, Request, receive};
use super::upgrade::Upgrade;
use super::{Scope, backup, init, members, runner};
use crate::config::backup::Remote;
use crate::config::params::Node;
use crate::deadline::Deadline;
use crate::engine::payload::Payload;
use crate::engine::units;
use crate::error::Error;
use crate::files;
use crate::ocf::metadata::ACTIONS;
use crate::ops::{Earlier, JournalOf, Operation, Proposal, Run};
use crate::pair::instance::SLOW_NODE;
use crate::pair::report::secrets::FREE_TEXT;
use crate::sys::certs::authority::CURRENT;
use crate::sys::pacemaker::edit;
use crate::sys::pacemaker::key::{Key, SetKey};
use crate::sys::pacemaker::operations::record_key;
use design::Design;
pub use design::Wishes;
use survey::Survey;

/// A start that waits for its peer can fail, and must be tried again.
const FATAL: &str = "start-failure-is-fatal";

pub struct Setup {
    wishes: Wishes,
    /// The file that the other node has written for this one.
    join: Option<PathBuf>,
    files: Option<Files>,
    is_replacement: bool,
    /// What the operator is to do with the other node's file, once that has been written.
    carried: Option<Advice>,
}

/// The files of the last plan.
enum Files {
    ForBoth(Box<Design>),
    Received(Box<Payload>),
}

impl Files {
    fn own(&self) -> &Payload {
        match self {
            Files::ForBoth(design) => &design.payloads[0],
            Files::Received(payload) => payload,
        }
    }
}

impl Setup {
    pub fn new(wishes: Wishes, join: Option<PathBuf>) -> Setup {
        Setup { wishes, join, files: None, is_replacement: false, carried: None }
    }

    fn goal(&self) -> Goal {
        self.wishes.from.as_ref().map_or(Goal::New, |(from, _)| Goal::Rebuild(from.to_string()))
    }

    fn plan_new(
        &mut self,
        run: &mut Run,
        survey: &Survey,
        earlier: Option<&Earlier<Self>>,
    ) -> Result<Proposal<Goal>, Error> {
        survey.check()?;
        let site =
            self.wishes.from.as_ref().map(|(from, key)| rebuild::read_site(run, survey, from, key)).transpose()?;
        let design = Design::draw(&self.wishes, survey, site.as_ref().map(|(site, _)| site))?;
        receive::check(&design.payloads[0])?;
        let peer = run.peer(&design.payloads[1].node)?;
        // A second CA would meet the first when the two files are taken in.
        if let (Some(earlier), Err(_)) = (earlier.filter(|it| !it.is_here), &peer.route) {
            let hint = format!(
                "Run setup on {} if it has written no file for this node. Move that file here. Then:",
                earlier.node
            );
            let join = Advice::run(format!("podman-etcd setup --join podman-etcd-{}.json", survey.node)).after(hint);
            return refuse(format!("setup has begun on {}, with a CA of its own", earlier.node), join);
        }
        let verifiers = peer::verifiers(receive::agent_for(&design.payloads[0]), Some(&peer));
        design.payloads.iter().try_for_each(|payload| verifiers.check(payload))?;
        let mut plan = Plan::from(design.plan(&self.wishes).into_iter().chain([peer.plan()]));
        if let Some(((_, lines), (from, _))) = site.zip(self.wishes.from.as_ref()) {
            plan.extend([lines, rebuild::data(run, from)?, rebuild::for_review(&design.payloads[0])?].concat());
        }
        if let Some(set) = self.wishes.witness() {
            plan.extend(set.plan_for_new_pair(&peer)?);
        }
        if peer.route.is_err() {
            plan.push(("Ends", format!("with this node prepared; `setup --join` on {} does the rest", peer.node)));
        }
        self.files = Some(Files::ForBoth(Box::new(design)));
        Ok(Proposal::Begin(plan, if peer.route.is_ok() { self.goal() } else { Goal::FirstOfTwo }))
    }

    /// Beside a resource that exists, this is a replacement's new node, and the agent does the rest.
    fn plan_join(&mut self, run: &mut Run, file: &Path, survey: &Survey) -> Result<Proposal<Goal>, Error> {
        let payload = receive::read(file)?;
        if payload.provisioning.is_none() {
            return refuse("that file is from `podman-etcd certs`", Advice::run("podman-etcd certs install FILE"));
        }
        let mut plan = receive::check(&payload)?;
        plan.push(receive::origin(file, &payload));
        self.is_replacement = survey.resource.as_ref().is_some_and(|resource| resource.id == payload.resource);
        let from = payload.provisioning.as_ref().and_then(|it| it.restores.clone());
        if let Some(from) = &from {
            survey.check()?;
            plan.extend(rebuild::data(run, from)?);
        } else if !self.is_replacement {
            survey.check()?;
            plan.push((
                "Creates",
                format!("the resource {}, a new, empty cluster, and its first backup", payload.resource),
            ));
        }
        self.files = Some(Files::Received(Box::new(payload)));
        let goal = from.map_or(Goal::New, |from| Goal::Rebuild(from.to_string()));
        Ok(Proposal::Begin(plan, if self.is_replacement { Goal::Replacement } else { goal }))
    }

    fn prepare(&mut self, run: &mut Run, files: &Files) -> Result<(), Error> {
        // The peer goes first, so that nothing is changed here if it refuses.
        if let Files::ForBoth(design) = files {
            let (peers, peer) = (&design.payloads[1], run.peer(&design.payloads[1].node)?);
            self.carried = run.beside(|deadline| peer.send(peers, "setup --join", deadline))?.map(|it| it.advice);
        }
        files.own().install(run.deadline)?;
        if self.is_replacement { self.remove_file() } else { Ok(()) }
    }

    fn remove_file(&self) -> Result<(), Error> {
        Ok(self.join.iter().try_for_each(|file| files::remove(file).map(drop))?)
    }

    fn act_with(&mut self, run: &mut Run, step: &Step, files: &mut Files) -> Result<(), Error> {
        match step {
            Step::Try => run.beside(|deadline| {
                if let Files::ForBoth(design) = files {
                    design.fit_to_image(deadline)?;
                }
                design::try_out(files.own(), deadline)
            }),
            Step::Prepare => self.prepare(run, files),
            _ => create(files.own(), run.cluster()?.cib.property(FATAL)).and_then(|()| self.remove_file()),
        }
    }
}

impl Operation for Setup {
    type Goal = Goal;
    type Step = Step;
    const NAME: &str = "setup";
    const STOPS_ETCD: bool = true;

    fn arguments(&self) -> Vec<String> {
        let Wishes { image, certificates, client_compacts, set, witness, credentials, from } = &self.wishes;
        let key = from.as_ref().map(|(_, key)| key.clone());
        let paths = [
            ("join", &self.join),
            ("certificates", certificates),
            ("credentials", credentials),
            ("recovery-key", &key),
        ]
        .into_iter();
        let paths = paths.filter_map(|(name, path)| Some(format!("--{name}={}", super::absolute(path.as_ref()?))));
        let set = set.iter().map(|given| match given.split_once('=') {
            Some((name, _)) if FREE_TEXT.contains(&name.trim()) => format!("--set={name}=VALUE"),
            _ => format!("--set={given}"),
        });
        let image = image.iter().map(|image| format!("--image={image}"));
        let image = image.chain(witness.iter().map(|place| format!("--witness={place}")));
        let image = image.chain(from.iter().map(|(from, _)| format!("--from={from}")));
        image.chain(paths).chain(super::flags([(*client_compacts, "--client-compacts")])).chain(set).collect()
    }

    /// `replace` on the other node holds the pair's lock while it waits for a replacement's file to be taken in.
    fn scope(&self) -> Scope {
        if self.is_replacement { Scope::Node } else { Scope::Pair }
    }

    fn may_be_a_part(&self) -> bool {
        self.join.is_some()
    }

    fn question(&self) -> Option<String> {
        Some(if self.join.is_some() { "Set this node up?" } else { "Set etcd up as shown?" }.into())
    }

    fn plan(&mut self, run: &mut Run, earlier: Option<&Earlier<Self>>) -> Result<Proposal<Goal>, Error> {
        let survey = Survey::take(run.options.target.resource.as_deref())?;
        must_be_plain(!survey.is_openshift(), "the set-up")?;
        if survey
            .cib
            .record_keys(&run.cluster()?.resource)
            .contains(&record_key(&run.cluster()?.resource, undo::Undo::NAME))
        {
            return refuse("an undo of the set-up was cut short", Advice::run("podman-etcd setup --undo"));
        }
        if let Some(id) = survey.unfinished() {
            let mut plan =
                Plan::from([("Finishes", format!("the set-up of the resource {id}, with the parameters that it has"))]);
            // With the site's CA in place, an empty cluster would be served to the old clients.
            let marked = survey.cib.meta(id, edit::UNFINISHED).and_then(|mark| mark.parse::<Remote>().ok());
            let from = self.wishes.from.as_ref().map(|(from, _)| from).or(marked.as_ref()).map(Remote::to_string);
            plan.extend(
                from.iter().map(|from| ("Restores", format!("the newest data of {from}, unless the pair has data"))),
            );
            return Ok(match earlier.filter(|it| it.journal.goal.creates()) {
                // The node that was killed while it made the cluster may still run that etcd.
                Some(it)
                    if !it.is_here
                        && matches!(it.journal.begun, Some(Step::MakeCluster | Step::Restore))
                        && it.is_left_there(&*run.look()?) =>
                {
                    Proposal::FinishThere
                }
                _ if from.is_some() && marked.is_none() => {
                    return refuse(
                        "a set-up with an empty cluster was cut short",
                        Advice::run("podman-etcd setup --undo"),
                    );
                }
                // Another remote or backup may be what mends a restore that has failed.
                Some(it) if self.wishes.from.is_none() || it.has_same_arguments => Proposal::Finish(plan),
                _ => Proposal::Begin(plan, from.map_or(Goal::New, Goal::Rebuild)),
            });
        }
        match (self.join.clone(), &survey.resource) {
            (Some(file), Some(_)) if files::is_absent(&file) && earlier.is_some() => Ok(mend::nothing()),
            (Some(file), _) => self.plan_join(run, &file, &survey),
            (None, Some(_)) if self.wishes.from.is_some() => {
                let restore =
                    Advice::run("podman-etcd restore --latest --from REMOTE:PATH").after("To replace only its data:");
                refuse("the pair is set up already, and --from takes two bare nodes", restore)
            }
            (None, Some(_)) => mend::plan(run, &self.wishes, &survey),
            (None, None) => self.plan_new(run, &survey, earlier),
        }
    }

    fn next(&mut self, run: &mut Run, journal: &JournalOf<Self>) -> Result<Next<Step>, Error> {
        let is_created = self.files.is_none() || journal.has_done(&Step::Create);
        if !(is_created && journal.goal.creates()) {
            return Ok(next(journal, None, self.carried.as_ref()));
        }
        let (pair, instance) = (run.look()?, run.known()?);
        let (cib, id) = (instance.live_cib()?, &instance.resource.id);
        let created = Created {
            pair: &pair,
            is_marked: cib.meta(id, edit::UNFINISHED).is_some(),
            is_disabled: cib.is_disabled(id),
            is_left_running: init::is_left_running(&instance, &pair),
            wants_witness: self.wishes.witness.is_some(),
            has_own_ca: Path::new(CURRENT).exists(),
            endpoints: Vec::from_iter(instance.params.node_ip_map.nodes().iter().map(Node::client_url)).join(","),
        };
        Ok(next(journal, Some(&created), None))
    }

    fn act(&mut self, run: &mut Run, goal: &Goal, step: &Step) -> Result<(), Error> {
        let soon = Deadline::after(SLOW_NODE);
        match step {
            Step::Try | Step::Prepare | Step::Create => {
                let mut files = self.files.take().ok_or(Error::LookAgain)?;
                let outcome = self.act_with(run, step, &mut files);
                self.files = Some(files);
                outcome
            }
            Step::MakeCluster => {
                let instance = run.known()?;
                run.unguarded(|_| init::make_cluster(&instance)).map(drop)
            }
            Step::Restore => {
                let Goal::Rebuild(from) = goal else { return Err(Error::LookAgain) };
                let from = from.parse().or_else(|why| refuse::<_, Error>(format!("--from {why}"), None))?;
                allow_retries(run, soon)?;
                runner::within(run, super::restore::Restore::new(rebuild::wanted(&from)))
            }
            Step::Enable => {
                allow_retries(run, soon)?;
                members::enable(&*run.known()?)
            }
            Step::Backup => {
                let taken = backup::take_one(run, "the first backup", true);
                taken.map_err(|error| {
                    Error::Unfinished(
                        format!("etcd serves, but its first backup failed: {}", error.why()),
                        error.advice().cloned(),
                    )
                })
            }
            Step::Unmark => Ok(Key::meta(&run.known()?.resource.id, edit::UNFINISHED).set(None, soon)?),
            Step::EnableUnits(node) if *node == run.known()?.node => Ok(units::enable(run.deadline)?),
            Step::EnableUnits(node) => run.peer(node)?.request(&Request::EnableUnits, run.deadline),
            Step::AllowRetries => allow_retries(run, soon),
            Step::Upgrade => {
                runner::within(run, Upgrade::new(self.wishes.values()?.get("image").map_or("", String::as_str)))
            }
            Step::SetWitness => self.wishes.witness().map_or(Ok(()), |set| runner::within(run, set)),
            Step::ChangeParameters => runner::within(run, parameters::Change::new(&self.wishes)?),
        }
    }

    /// What is left of a change to a pair that is set up shows in the pair itself, or has been taken back.
    fn back_out(&mut self, run: &mut Run, journal: &JournalOf<Self>) -> Result<Option<&'static str>, Error> {
        run.forget();
        let Goal::Mend(_) = journal.goal else { return Ok(None) };
        let instance = run.instance()?;
        let (cib, id) = (instance.live_cib()?, &instance.resource.id);
        Ok((cib.canary(id).is_none() && cib.canary_parameters(id).is_none()).then_some("no change is left half done"))
    }
}

/// Pacemaker then also tries a dead fence device without a pause, and may save a file for each try.
fn allow_retries(run: &mut Run, deadline: Deadline) -> Result<(), Error> {
    if run.cluster()?.cib.property(SAVED_ERRORS).is_none() {
        Key::meta(&run.known()?.resource.id, edit::BOUNDED_ERRORS).set(Some("true"), deadline)?;
        Key::property(SAVED_ERRORS).set(Some(MOST_SAVED_ERRORS), deadline)?;
    }
    Ok(Key::property(FATAL).set(Some("false"), deadline)?)
}

/// `former` is what `start-failure-is-fatal` was. The resource keeps that for an undo.
fn create(payload: &Payload, former: Option<&str>) -> Result<(), Error> {
    let is_needed = |name| matches!(name, "start" | "stop" | "monitor" | "notify");
    let actions = ACTIONS.iter().filter(|action| action.role.is_none() && is_needed(action.name));
    let operations: Vec<_> = actions.map(|it| (it.name, it.interval.unwrap_or(0), it.timeout)).collect();
    let restores = payload.provisioning.as_ref().and_then(|it| it.restores.as_ref()).map(ToString::to_string);
    let marks = edit::Marks { former_retries: former.unwrap_or(edit::UNSET), restores: restores.as_deref() };
    Ok(edit::create_clone(&payload.resource, &payload.parameters, &operations, marks, Deadline::after(SLOW_NODE))?)
}
