//! Finds the resource's settings: in the live CIB, in the copy on disk, or else in what the agent left behind.

mod evidence;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use serde::Serialize;

use crate::engine::failure::Failure;
use crate::error::Error;

use crate::config::params::Params;
use crate::deadline::{Deadline, millis, secs};
use crate::engine::agent::{Agent, DEFAULT_RUN_ROOT};
use crate::engine::payload::Payload;
use crate::files;
use crate::sys::host::program::{Problem, ProgramError};
use crate::sys::pacemaker::cib::Cib;
use crate::sys::pacemaker::is_true;
use crate::sys::pacemaker::xml::Element;
use rules::ops::refuse;
use rules::state::advice::Advice;

/// How long one look at the cluster may take, however much is down.
pub const PATIENCE: Duration = secs(4);
/// How long a command that changes things bears with a Pacemaker that is slow to answer.
pub const SLOW_NODE: Duration = secs(20);
/// What a silent CIB leaves of a deadline, for the look that follows.
const AFTER_CIB: Duration = millis(2500);
/// The ID that `setup` gives the resource, as OpenShift does.
pub const DEFAULT_RESOURCE: &str = "etcd";
/// Longer than any one step of a running action.
const TURN: Duration = secs(90);
const SAVED_CIB: &str = "/var/lib/pacemaker/cib/cib.xml";
const CIB_LIMIT: usize = 8 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Cib,
    SavedCib,
    LocalFiles,
}

pub struct Instance {
    pub source: Source,
    pub cib: Option<Cib>,
    pub resource: Resource,
    pub params: Params,
    pub node: String,
}

#[derive(Clone, Default, clap::Args)]
pub struct Target {
    /// The Pacemaker resource, if the cluster has several of this agent
    #[arg(long, value_name = "ID")]
    pub resource: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Resource {
    pub id: String,
    pub clone: Option<String>,
    pub promotable: bool,
    pub values: BTreeMap<String, String>,
}

impl Instance {
    pub fn find(target: &Target, deadline: Deadline) -> Result<Instance, Error> {
        must_be_root()?;
        let (source, cib) = match live_cib(deadline.keeping(AFTER_CIB)) {
            Ok(cib) => (Source::Cib, Some(cib)),
            Err(_) => (Source::SavedCib, saved_cib()),
        };
        let configured = cib.as_ref().map(|cib| Resource::among(cib, target.resource.as_deref())).transpose()?;
        let (source, mut resource) = match configured.flatten() {
            Some(resource) => (source, resource),
            None => (Source::LocalFiles, Resource::guessed(target)?),
        };
        let params = |resource: &Resource| Params::lenient(&|name| resource.values.get(name).cloned());
        let naming = deadline.within(secs(1));
        let node = Agent::new(params(&resource), &resource.id, None, DEFAULT_RUN_ROOT.into(), naming).node.name;
        if let (Source::Cib, Some(cib)) = (source, &cib) {
            let unknown = |error: ProgramError| Error::Unknown(format!("cannot read the resource's settings: {error}"));
            resource.values = cib.parameters_in_force(&resource.id, &node, deadline).map_err(unknown)?;
            let promotable = cib.meta_in_force(resource.outermost(), "promotable", deadline).map_err(unknown)?;
            resource.promotable = promotable.is_some_and(|text| is_true(&text));
        } else if let (Source::SavedCib, Some(cib)) = (source, &cib) {
            resource.values = cib.parameters(&resource.id, Some(&node));
        }
        let params = params(&resource);
        Ok(Instance { source, cib, resource, params, node })
    }

    /// For a command that changes things, which must not act on a guess.
    pub fn find_for_change(target: &Target) -> Result<Instance, Error> {
        let instance = Instance::find(target, Deadline::after(SLOW_NODE))?;
        let doctor = || Advice::see("podman-etcd doctor");
        if instance.source == Source::LocalFiles {
            return refuse("Pacemaker has no podman-etcd resource", doctor());
        }
        if let Err(error) = Params::parse(&|name| instance.resource.values.get(name).cloned()) {
            return refuse(error.to_string(), doctor());
        }
        if !instance.is_in_map() {
            return refuse(format!("node_ip_map has no entry for this node, {}", instance.node), doctor());
        }
        Ok(instance)
    }

    /// The same resource, after its settings have changed.
    pub fn afresh(&self) -> Result<Instance, Error> {
        Instance::find_for_change(&Target { resource: Some(self.resource.id.clone()) })
    }

    pub fn live_cib(&self) -> Result<&Cib, Error> {
        let cib = self.cib.as_ref().filter(|_| self.source == Source::Cib);
        cib.map_or_else(|| refuse("Pacemaker does not answer", Advice::run("pcs cluster start")), Ok)
    }

    /// The program that Pacemaker runs for the resource, on either node.
    pub fn agent_path(&self) -> String {
        let provider = self.cib.as_ref().and_then(|cib| cib.agent(cib.lineage(&self.resource.id).first()?, "provider"));
        format!("/usr/lib/ocf/resource.d/{}/podman-etcd", provider.unwrap_or("tnf"))
    }

    /// The ID and value of a parameter that a command can change for both nodes.
    pub fn plain_parameter(&self, name: &str) -> Result<(&str, &str), Error> {
        let cib = self.live_cib()?;
        let why = || format!("{name} is set by a rule, a template or in several places, and must have one plain value");
        cib.plain_parameter(&self.resource.id, name).map_or_else(|| refuse(why(), None), Ok)
    }

    /// With nothing in it yet.
    pub fn payload_for(&self, node: &str) -> Payload {
        let mut values = self.resource.values.clone();
        values.extend(self.cib.iter().flat_map(|cib| cib.parameters(&self.resource.id, Some(node))));
        Payload::new(node, &self.resource.id, &values)
    }

    /// The names in `node_ip_map`. The cluster may have other nodes.
    pub fn pair(&self) -> Vec<&str> {
        self.params.node_ip_map.nodes().iter().map(|node| node.name.as_str()).collect()
    }

    pub fn is_in_map(&self) -> bool {
        self.params.node_ip_map.get(&self.node).is_some()
    }

    /// Runs `work` between two steps of whatever action is running.
    pub fn in_turn<T>(&self, work: impl FnOnce(&mut Agent) -> Result<T, Failure>) -> Result<T, Error> {
        Ok(self.agent(Deadline::after(TURN)).exclusively(|agent| {
            agent.deadline = Deadline::after(TURN);
            work(agent)
        })??)
    }

    /// An agent with the memo as it stands. Only `exclusively` stores what it changes.
    pub fn agent(&self, deadline: Deadline) -> Agent {
        let (params, name) = (self.params.clone(), Some(self.node.clone()));
        let mut agent = Agent::new(params, &self.resource.id, name, DEFAULT_RUN_ROOT.into(), deadline);
        agent.promotable = self.resource.promotable;
        agent.memo = agent.store.memo();
        agent
    }
}

pub fn must_be_root() -> Result<(), Error> {
    nix::unistd::geteuid().is_root().then_some(()).ok_or(Error::NotRoot)
}

/// One question waits for only a few seconds, and a CIB that stalls for a moment may answer the next.
fn live_cib(deadline: Deadline) -> Result<Cib, ProgramError> {
    loop {
        match Cib::query(deadline) {
            Err(ProgramError { problem: Problem::TimedOut(_), .. }) if !deadline.has_passed() => {}
            answer => return answer,
        }
    }
}

fn saved_cib() -> Option<Cib> {
    let text = files::read(Path::new(SAVED_CIB), CIB_LIMIT).ok()??;
    Cib::parse(&String::from_utf8_lossy(&text)).ok()
}

impl Resource {
    pub fn all(cib: &Cib) -> Vec<Resource> {
        let primitives = cib.0.all("primitive").into_iter().filter(|it| cib.agent(it, "type") == Some("podman-etcd"));
        primitives.filter_map(|primitive| Resource::of(cib, primitive)).collect()
    }

    /// The one primitive of this agent, under any provider. `wanted` is its ID or its clone's.
    pub fn among(cib: &Cib, wanted: Option<&str>) -> Result<Option<Resource>, Error> {
        let all = Resource::all(cib);
        let ids = all.iter().map(|resource| resource.id.as_str()).collect::<Vec<_>>().join(", ");
        let mut chosen = all.iter().filter(|resource| wanted.is_none_or(|id| resource.is_called(id)));
        match (chosen.next(), chosen.next()) {
            (Some(one), None) => Ok(Some(one.clone())),
            _ if all.is_empty() => Ok(None),
            _ => Err(Error::Unknown(format!("give --resource one of the podman-etcd resources: {ids}"))),
        }
    }

    fn of(cib: &Cib, primitive: &Element) -> Option<Resource> {
        let id = primitive.get("id")?;
        let clone = cib.lineage(id).pop().filter(|owner| owner.name == "clone").and_then(|clone| clone.get("id"));
        Some(Resource {
            id: id.into(),
            clone: clone.map(str::to_owned),
            promotable: clone.and_then(|clone| cib.meta(clone, "promotable")).is_some_and(is_true),
            values: cib.parameters(id, None),
        })
    }

    fn guessed(target: &Target) -> Result<Resource, Error> {
        let data_dir = Params::lenient(&|_| None).data_dir;
        let values = evidence::parameters(&data_dir).ok_or_else(|| {
            let folder = data_dir.display();
            Error::Unknown(format!("found no podman-etcd resource in Pacemaker, and no etcd member in {folder}"))
        })?;
        let id = target.resource.clone().unwrap_or_else(|| DEFAULT_RESOURCE.into());
        Ok(Resource { id, clone: None, promotable: false, values })
    }

    pub fn is_called(&self, id: &str) -> bool {
        self.id == id || self.clone.as_deref() == Some(id)
    }

    /// The ID that bans and clone options go on.
    pub fn outermost(&self) -> &str {
        self.clone.as_deref().unwrap_or(&self.id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn among(resources: &str, wanted: Option<&str>) -> Result<Option<Resource>, Error> {
        let text = format!("<cib><configuration><nodes/><resources>{resources}</resources></configuration></cib>");
        Resource::among(&Cib::parse(&text).unwrap(), wanted)
    }

    const TWO: &str = "<clone id='c'><primitive id='a' provider='tnf' type='podman-etcd'><instance_attributes>
        <nvpair name='oom' value='1'/><nvpair name='oom' value='2'/></instance_attributes></primitive>
        <meta_attributes><nvpair name='promotable' value='TRUE'/></meta_attributes></clone>
        <primitive id='b' provider='heartbeat' type='podman-etcd'/><primitive id='web' type='podman'/>";

    #[test]
    fn several_resources_or_a_wrong_name_are_an_error_that_lists_the_choices() {
        for wanted in [None, Some("web")] {
            assert!(among(TWO, wanted).unwrap_err().to_string().ends_with("resources: a, b"));
        }
        assert_eq!(among("<primitive id='web' type='podman'/>", None).unwrap(), None);
    }

    #[test]
    fn a_resource_is_found_by_its_own_id_or_its_clones() {
        let resource = among(TWO, Some("c")).unwrap().unwrap();
        assert_eq!((resource.id.as_str(), resource.outermost(), resource.promotable), ("a", "c", true));
        assert_eq!(resource.values["oom"], "1");
        assert_eq!(among(TWO, Some("b")).unwrap().unwrap().outermost(), "b");
    }
}
