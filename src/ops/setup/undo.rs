//! `setup --undo`: removes what `setup` has made. The data and the backups stay, unless the operator says otherwise.

use std::path::{Path, PathBuf};

use rules::ops::next::Next;
use rules::ops::parameters::Values;
use rules::ops::setup::undo::{Goal, Sight, Step, next};
use rules::ops::{Plan, must_be_plain, refuse};
use rules::state::advice::Advice;
use rules::state::attributes::Attribute;
use serde::{Deserialize, Serialize};

use super::design::{SETTINGS_FILE, TLS, is_unedited};
use super::{FATAL, SAVED_ERRORS, Setup, Survey};
use crate::config::backup::{self, Settings};
use crate::config::params::Params;
use crate::deadline::Deadline;
use crate::engine::act::container;
use crate::engine::agent::{Agent, DEFAULT_RUN_ROOT};
use crate::engine::archive;
use crate::engine::backup::{catalog, descent};
use crate::engine::failure::Failure;
use crate::engine::{observe, units};
use crate::error::Error;
use crate::files::{self, failed_to, folder_of};
use crate::input::document::MAX_BYTES;
use crate::ops::peer::Request;
use crate::ops::{Earlier, JournalOf, Operation, Proposal, Run};
use crate::ops::{flags, members};
use crate::pair::instance::Resource;
use crate::pair::instance::{DEFAULT_RESOURCE, PATIENCE};
use crate::sys::certs::authority::{CURRENT, NEXT};
use crate::sys::pacemaker::attributes;
use crate::sys::pacemaker::key::{Key, SetKey};
use crate::sys::pacemaker::operations::{record_key, set_turn};
use crate::sys::pacemaker::{ask, edit, report};
use crate::sys::store::archive::{self as stored, Note, Progress, Proof, Stored};
use crate::sys::store::backups::Catalog;
use crate::sys::{boot_unit, podman};

/// Where the timer writes the metrics, which would otherwise go on showing a healthy pair.
const METRICS_FILE: &str = "/var/lib/prometheus/node-exporter/podman-etcd.prom";
const TLS_FILES: [&str; 4] = ["ca.crt", "node.pem", "node.crt", "node.key"];

/// One node's part.
#[derive(Clone, Serialize, Deserialize)]
pub struct Removal {
    node: String,
    resource: String,
    parameters: Values,
    deletes_data: bool,
    deletes_backups: bool,
}

pub struct Undo {
    deletes_data: bool,
    deletes_backups: bool,
}

impl Undo {
    pub fn new(deletes_data: bool, deletes_backups: bool) -> Undo {
        Undo { deletes_data, deletes_backups }
    }

    fn removal(&self, survey: &Survey, node: &str) -> Removal {
        let resource = survey.resource.as_ref().map_or(DEFAULT_RESOURCE, |resource| &resource.id);
        let (deletes_data, deletes_backups, parameters) =
            (self.deletes_data, self.deletes_backups, survey.cib.parameters(resource, Some(node)));
        Removal { node: node.into(), resource: resource.into(), parameters, deletes_data, deletes_backups }
    }
}

fn survey(run: &Run) -> Result<Survey, Error> {
    Survey::take(run.options.target.resource.as_deref())
}

impl Operation for Undo {
    type Goal = Goal;
    type Step = Step;
    const NAME: &str = "setup --undo";
    const STOPS_ETCD: bool = true;

    fn arguments(&self) -> Vec<String> {
        flags([(self.deletes_data, "--delete-data"), (self.deletes_backups, "--delete-backups")])
    }

    fn question(&self) -> Option<String> {
        Some("Stop etcd for good, and remove all that?".into())
    }

    fn plan(&mut self, run: &mut Run, earlier: Option<&Earlier<Self>>) -> Result<Proposal<Goal>, Error> {
        let (survey, earlier) = (survey(run)?, earlier.filter(|it| it.has_same_arguments));
        must_be_plain(!survey.is_openshift(), "the set-up")?;
        if Resource::all(&survey.cib).len() > 1 {
            return refuse("another resource of this agent may need the same keys and timers", None);
        }
        let (mut plan, mut nodes) = (Plan::default(), survey.nodes());
        if let Some(resource) = &survey.resource {
            let (pair, instance) = (run.look()?, run.known()?);
            if crate::pair::witness::choice(&instance).is_some() {
                return refuse("the pair has a witness", Advice::run("podman-etcd witness remove"));
            }
            let is_tuned = !matches!(survey.cib.tuning(&resource.id), Ok(None)) || boot_unit::is_on();
            rules::ops::setup::undo::check(
                &pair,
                is_tuned,
                survey.cib.constraint_on(resource.outermost(), &resource.id),
            )?;
            nodes = instance.pair().into_iter().map(String::from).collect();
            plan.push(("Deletes", format!("the resource {}, after etcd has stopped on both nodes", resource.id)));
        }
        nodes.retain(|node| earlier.is_none_or(|it| !it.journal.has_done(&Step::Clear(node.clone()))));
        let mut unasked = Vec::new();
        for node in &nodes {
            let removal = self.removal(&survey, node);
            let peer = if *node == survey.node { None } else { Some(run.peer(node)?) };
            let found = match peer.as_ref().map(|peer| (peer, peer.unreached())) {
                None => leftovers(&removal)?,
                Some((peer, None)) => peer.request(&Request::Leftovers(removal), Deadline::after(4 * PATIENCE))?,
                Some((_, Some(why))) => {
                    unasked.push(("Leaves", format!("{node} as it is, until you run this command there, as {why}")));
                    continue;
                }
            };
            plan.extend(found.into_iter().map(|what| ("Removes", format!("on {node}, {what}"))));
        }
        if plan.is_empty() && earlier.is_none() {
            return Ok(Proposal::Nothing(format!(
                "Nothing of a set-up is left{}.",
                if unasked.is_empty() { "" } else { " on this node" }
            )));
        }
        plan.extend(unasked);
        plan.extend([(self.deletes_data, "the data"), (self.deletes_backups, "the backups on the nodes")].map(
            |(goes, what)| {
                if goes { ("Loses", format!("{what}, for good")) } else { ("Keeps", what.into()) }
            },
        ));
        plan.push(("Locks out", "every client, for good: a later setup makes a new CA".into()));
        Ok(if earlier.is_some() { Proposal::Finish(plan) } else { Proposal::Begin(plan, Goal { nodes }) })
    }

    fn next(&mut self, run: &mut Run, journal: &JournalOf<Self>) -> Result<Next<Step>, Error> {
        let survey = survey(run)?;
        let other =
            journal.goal.nodes.iter().find(|node| **node != survey.node).map(|node| run.peer(node)).transpose()?;
        let sight = Sight {
            here: &survey.node,
            unreached: other.as_ref().and_then(|peer| peer.unreached()),
            is_enabled: survey.resource.as_ref().is_some_and(|it| !survey.cib.is_disabled(&it.id)),
            is_stopped: survey.resource.is_none() || members::are_stopped(&*run.instance()?),
            again: run.again(self),
        };
        Ok(next(journal, &sight))
    }

    fn act(&mut self, run: &mut Run, _: &Goal, step: &Step) -> Result<(), Error> {
        let survey = survey(run)?;
        match step {
            Step::Disable => members::disable(&*run.instance()?),
            Step::Clear(node) if *node == survey.node => clear_node(&self.removal(&survey, node), run.deadline),
            Step::Clear(node) => run.peer(node)?.request(&Request::Remove(self.removal(&survey, node)), run.deadline),
            Step::Delete => clear_cib(&survey, run.deadline),
        }
    }
}

/// The resource goes last, so that a run that is cut short still finds what it was.
fn clear_cib(survey: &Survey, deadline: Deadline) -> Result<(), Error> {
    let id = survey.resource.as_ref().map_or(DEFAULT_RESOURCE, |resource| &resource.id);
    let records = survey.cib.record_keys(id).into_iter().filter(|key| *key != record_key(id, Undo::NAME));
    records.chain([record_key(id, Setup::NAME)]).try_for_each(|key| key.set(None, deadline))?;
    let Some(resource) = &survey.resource else { return Ok(()) };
    set_turn(None, deadline)?;
    for node in survey.nodes() {
        // The fence action is the cluster's own setting, which the agent only borrows.
        let is_own = |it: &Attribute| !matches!(it, Attribute::StonithAction | Attribute::FencingAction);
        let set = survey.cib.attributes(id, &node, "").here.into_keys().filter(is_own);
        set.into_iter().try_for_each(|attribute| attributes::write(id, &node, &(attribute, None), deadline))?;
        ask(
            "crm_attribute",
            &["--type", "nodes", "--node", &node, "--name", descent::ATTRIBUTE, "--delete"],
            deadline,
        )?;
    }
    if survey.cib.meta(id, edit::BOUNDED_ERRORS).is_some() {
        Key::property(SAVED_ERRORS).set(None, deadline)?;
    }
    if let Some(former) = survey.cib.meta(id, edit::FORMER_RETRIES) {
        Key::property(FATAL).set((former != edit::UNSET).then_some(former), deadline)?;
    }
    edit::delete(if resource.clone.is_some() { "clone" } else { "primitive" }, resource.outermost(), deadline)?;
    // A later resource of that name must be probed anew, and must not find an old offer.
    for node in survey.nodes() {
        ask("crm_resource", &["--refresh", "--force", "--resource", id, "--node", &node], deadline)
            .map(drop)
            .unwrap_or_else(crate::log::debug);
        report::forget(id, &node, deadline)?;
    }
    Ok(())
}

impl Removal {
    fn agent(&self, deadline: Deadline) -> Agent {
        let params = Params::lenient(&|name| self.parameters.get(name).cloned());
        Agent::new(params, &self.resource, Some(self.node.clone()), DEFAULT_RUN_ROOT.into(), deadline)
    }

    /// The files and folders that are to go, of those that are there.
    fn paths(&self, agent: &Agent) -> Result<Vec<PathBuf>, Error> {
        let mut paths = Vec::from_iter(TLS_FILES.map(|name| Path::new(TLS).join(name)));
        paths.extend([CURRENT, NEXT, METRICS_FILE].map(PathBuf::from));
        let settings = agent.params.settings_file.as_deref().unwrap_or(Path::new(SETTINGS_FILE));
        // A file that somebody has edited is theirs.
        if files::read(settings, MAX_BYTES)?.is_some_and(|text| is_unedited(&String::from_utf8_lossy(&text))) {
            paths.push(settings.into());
        }
        if self.deletes_backups {
            let settings = Settings::read(Path::new(backup::FILE), &agent.params).map_err(Failure::from)?;
            for own in catalog(&settings, Catalog::PATIENCE)?.own(&self.node, &self.resource) {
                paths.extend(
                    own.packed().into_iter().chain([own.path.clone(), own.path.with_file_name(own.about.own_file())]),
                );
            }
            let folder = archive::folder(&settings, &self.resource);
            paths.extend(stored::list(&folder)?.iter().filter(|it| it.node == self.node).map(Stored::path));
            paths.extend([Progress::path(&folder, &self.node), Proof::path(&folder, &self.node)]);
        }
        // Without the agent's folder, the data is not known to be this pair's. That folder goes last.
        let (data_dir, own) = (&agent.params.data_dir, agent.store.durable(""));
        if self.deletes_data && own.is_dir() {
            let all = files::paths_in(data_dir).map_err(failed_to("read", data_dir))?;
            let is_etcds = |path: &PathBuf| {
                let name = files::name_of(path).to_string();
                name == "member"
                    || name.starts_with("member-")
                    || ["config.yaml", "config.yaml.held", "config-previous.tar.gz", "revision.json"]
                        .contains(&name.as_str())
            };
            paths.extend(all.into_iter().filter(is_etcds));
            // The last release kept the backups in that folder.
            let inner = files::paths_in(&own).map_err(failed_to("read", &own))?;
            paths.extend(inner.into_iter().filter(|path| !path.ends_with("backups")));
        }
        paths.retain(|path| path.symlink_metadata().is_ok());
        Ok(paths)
    }
}

fn containers(agent: &Agent) -> Result<Vec<String>, Error> {
    let mut own = Vec::new();
    for name in [agent.params.name.clone(), format!("{}-previous", agent.params.name)] {
        own.extend(podman::inspect(&name, agent.deadline)?.filter(|it| container::is_own(agent, it)).map(|_| name));
    }
    Ok(own)
}

/// What [`clear_node`] would remove, in words that stay the same while etcd runs.
pub fn leftovers(removal: &Removal) -> Result<Vec<String>, Error> {
    let agent = removal.agent(Deadline::after(2 * PATIENCE));
    let files = Removal { deletes_data: false, deletes_backups: false, ..removal.clone() }.paths(&agent)?;
    let count = |deletes_data, deletes_backups| {
        Removal { deletes_data, deletes_backups, ..removal.clone() }.paths(&agent).map(|it| it.len())
    };
    let (units, files) = (
        units::enabled_by_setup(),
        Vec::from_iter(files.iter().filter(|it| !it.ends_with("podman-etcd.prom")).map(|it| it.display().to_string())),
    );
    let all = [
        (!files.is_empty()).then(|| files.join(", ")),
        (!units.is_empty()).then(|| format!("the start at boot of {}", units.join(", "))),
        (!containers(&agent)?.is_empty()).then(|| "etcd's container".into()),
        (count(removal.deletes_data, false)? > count(false, false)?)
            .then(|| format!("the data in {}", agent.params.data_dir.display())),
        (count(false, removal.deletes_backups)? > count(false, false)?).then(|| "the backups".into()),
    ];
    Ok(all.into_iter().flatten().collect())
}

pub fn clear_node(removal: &Removal, deadline: Deadline) -> Result<(), Error> {
    let mut agent = removal.agent(deadline);
    if observe::process(&mut agent).known().is_some() {
        return refuse(
            format!("etcd runs on {} without Pacemaker", removal.node),
            Advice::run(format!("pcs resource refresh {}", removal.resource)),
        );
    }
    units::disable(deadline)?;
    let _backups = agent.store.lock_backups(deadline).map_err(Failure::from)?;
    let _archive = agent.store.lock_archive(deadline).map_err(Failure::from)?;
    containers(&agent)?.iter().try_for_each(|name| podman::remove(name, deadline))?;
    for path in removal.paths(&agent)? {
        if path.is_dir() && !path.is_symlink() { files::remove_tree(&path) } else { files::remove(&path).map(drop) }?;
    }
    files::remove_tree(&agent.store.transient(""))?;
    // Each of these fails while anything of the user's is in it.
    let (own, backups) = (agent.store.durable(""), Path::new(backup::DEFAULT_FOLDER));
    let pieces = backups.join(stored::subfolder(&removal.resource));
    let tls = [Path::new(TLS), folder_of(Path::new(CURRENT)), folder_of(Path::new(TLS))];
    for folder in tls.into_iter().chain([&own, &pieces, folder_of(&pieces), backups, folder_of(backups)]) {
        let _ = std::fs::remove_dir(folder);
    }
    Ok(())
}
