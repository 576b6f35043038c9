//! `replace`: puts a blank machine in the place of a dead node.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use rules::health::NodeState;
use rules::ops::next::Next;
use rules::ops::replace::{Goal, Sight, Stage, Step, check, next};
use rules::ops::{Lines, Plan, must_be_plain, refuse};
use rules::state::advice::{Advice, word};
use rules::state::attributes::Attribute;

use super::certs::keyring::{Keyring, from_folder};
use super::members;
use super::peer::{self, Peer};
use super::{Earlier, JournalOf, Operation, Proposal, Run};
use crate::config::params::{Node, NodeMap};
use crate::deadline::{Deadline, secs};
use crate::engine::failure::Failure;
use crate::engine::payload::{Payload, Provisioning};
use crate::engine::verifiers::Verifiers;
use crate::error::Error;
use crate::input::quote;
use crate::pair::instance::{Instance, PATIENCE, SLOW_NODE};
use crate::sys::boot_unit;
use crate::sys::certs::Bundle;
use crate::sys::certs::authority::{LEAF_DAYS, Validity};
use crate::sys::pacemaker::{attributes, edit};

/// Without `--wait`, pcs returns before Pacemaker has admitted the node, which would then be told to go again.
const ADMISSION: Duration = secs(30);

#[derive(Default)]
pub struct Replace {
    /// The dead node.
    pub node: String,
    /// The new machine's name and address, if they are others.
    pub name: Option<String>,
    pub address: Option<IpAddr>,
    pub certificates: Option<PathBuf>,
    /// The last look has found the new machine about to be admitted.
    pub is_joining: bool,
}

impl Operation for Replace {
    type Goal = Goal;
    type Step = Step;
    const NAME: &str = "replace";

    fn arguments(&self) -> Vec<String> {
        let name = self.name.iter().map(|name| format!("--name={name}"));
        let address = self.address.iter().map(|address| format!("--address={address}"));
        let folder = self.certificates.iter().map(|folder| format!("--certificates={}", super::absolute(folder)));
        [self.node.clone()].into_iter().chain(name).chain(address).chain(folder).collect()
    }

    fn question(&self) -> Option<String> {
        Some("Replace the node?".into())
    }

    fn plan(&mut self, run: &mut Run, earlier: Option<&Earlier<Self>>) -> Result<Proposal<Goal>, Error> {
        let (instance, pair, earlier) = (run.instance()?, run.look()?, earlier.filter(|it| it.has_same_arguments));
        must_be_plain(instance.params.plain.is_some(), "a node's replacement")?;
        if earlier.is_some_and(|earlier| earlier.is_left_there(&pair)) {
            return Ok(Proposal::FinishThere);
        }
        let (new, map) = self.newcomer(&instance)?;
        self.is_joining = pair.peer.as_ref().is_some_and(|peer| peer.place.state == NodeState::Joining);
        if self.is_joining {
            let start = Advice::run("pcs cluster start").on(&new.name);
            return refuse(format!("corosync has {}, and Pacemaker has yet to admit it", new.name), start);
        }
        // Whatever would stop the new node's files from being made must show before anything changes.
        self.payload(&instance, &new, &map, None)?;
        let renames = renames(&instance, &new);
        match (check(&pair, renames), earlier) {
            (Ok(stage), None) => {
                Ok(Proposal::Begin(self.describe(&stage, &new, renames).into(), Goal { node: new.name }))
            }
            (Ok(stage), Some(_)) => Ok(Proposal::Finish(self.describe(&stage, &new, renames).into())),
            // The new node votes by now, or this one is still restarting for the new node_ip_map.
            (Err(_), Some(_)) if !renames => Ok(Proposal::Finish(Plan::default())),
            (Err(refusal), _) => Err(refusal.into()),
        }
    }

    fn next(&mut self, run: &mut Run, journal: &JournalOf<Self>) -> Result<Next<Step>, Error> {
        let is_at_rest = journal.may_have_done(&Step::Rename) && members::is_at_rest(&*run.known()?);
        run.forget();
        let (pair, instance) = (run.look()?, run.known()?);
        let (new, _) = self.newcomer(&instance)?;
        Ok(next(
            journal,
            Sight { pair: &pair, renames: renames(&instance, &new), is_at_rest, enrolment: self.enrolment(&new) },
        ))
    }

    fn act(&mut self, run: &mut Run, _: &Goal, step: &Step) -> Result<(), Error> {
        let (instance, soon) = (run.known()?, || Deadline::after(SLOW_NODE));
        let (new, map) = self.newcomer(&instance)?;
        if *step == Step::Rename {
            attributes::write(
                &instance.resource.id,
                &instance.node,
                &(Attribute::QuickStop, Some("true".into())),
                soon(),
            )?;
            return Ok(edit::set_value(instance.plain_parameter("node_ip_map")?.0, &map, soon())?);
        }
        let peer = run.peer(&new.name)?;
        run.say(&crate::format::list([peer.plan()]));
        let has_arrived =
            |run: &mut Run| run.look().is_ok_and(|pair| pair.peer.as_ref().is_some_and(|it| it.etcd.is_up()));
        peer.deliver(&self.payload(&instance, &new, &map, Some(&peer))?, run, has_arrived)
    }

    fn patience(&self) -> Duration {
        if self.is_joining { ADMISSION } else { Duration::ZERO }
    }
}

fn renames(instance: &Instance, new: &Node) -> bool {
    instance.params.node_ip_map.peer_of(&instance.node) != Some(new)
}

impl Replace {
    /// The new node, and the map that names it. The map may do so already.
    fn newcomer(&self, instance: &Instance) -> Result<(Node, String), Error> {
        let (map, name) = (&instance.params.node_ip_map, self.name.as_ref().unwrap_or(&self.node));
        let is_meant = |peer: &&Node| peer.name == self.node || peer.name == *name;
        let Some(peer) = map.peer_of(&instance.node).filter(is_meant) else {
            return refuse(
                format!("{} is not this node's peer; run this on the node that is left", quote(&self.node)),
                None,
            );
        };
        let new = Node { name: name.clone(), ip: self.address.unwrap_or(peer.ip) };
        let nodes = map.nodes().iter().map(|node| if node == peer { &new } else { node });
        let text = nodes.map(|node| format!("{}:{}", node.name, node.ip)).collect::<Vec<_>>().join(";");
        match text.parse::<NodeMap>() {
            Ok(_) => Ok((new, text)),
            Err(why) => refuse(format!("node_ip_map: {why}"), None),
        }
    }

    fn describe(&self, stage: &Stage, new: &Node, renames: bool) -> Lines {
        let mut plan = vec![("Replaces", format!("{} with {} at {}", self.node, new.name, new.ip))];
        plan.extend(
            renames.then(|| {
                ("Restarts", "this node's etcd, with a pause of some seconds, for the new node_ip_map".into())
            }),
        );
        plan.extend(match stage {
            Stage::Absent => {
                Some(("Then", format!("tells you how to add {} to Pacemaker, unless it is there", new.name)))
            }
            Stage::Blank => {
                Some(("Prepares", format!("{}: certificates, settings, the image and the timers", new.name)))
            }
            Stage::Joining => None,
        });
        if *stage == Stage::Blank {
            plan.push(("Enables", format!("corosync and Pacemaker at boot on {}", new.name)));
            plan.extend(boot_unit::is_on().then(|| ("Turns on", "booting alone there, as `tune` did here".into())));
        }
        plan
    }

    fn enrolment(&self, new: &Node) -> Advice {
        let (old, name) = (word(&self.node), word(&new.name));
        let hint = format!(
            "Keep the old machine off for good. Install pcs, Pacemaker, podman and podman-etcd on {name}, and point its \
             fence device at it. Run the line below, and then this command again."
        );
        let add = format!(
            "pcs host auth {name} addr={ip} && pcs cluster node add {name} addr={ip} --enable --start --wait",
            ip = new.ip
        );
        Advice::run(format!("pcs cluster node remove {old} --skip-offline --force; {add}")).after(hint)
    }

    /// Checked against this node's etcd, and against each clock that can be read. `map` names the new node.
    fn payload(&self, instance: &Instance, new: &Node, map: &str, peer: Option<&Peer>) -> Result<Payload, Error> {
        let mut payload = instance.payload_for(&new.name);
        payload.parameters.insert("node_ip_map".into(), map.into());
        let mut provisioning = Provisioning::of_this_node(&instance.params)?.with_boot_alone(boot_unit::is_on());
        provisioning.witness =
            instance.agent(Deadline::after(PATIENCE)).store.witness().map_err(crate::engine::failure::Failure::from)?;
        payload.provisioning = Some(provisioning);
        let mut agent = instance.agent(Deadline::after(PATIENCE));
        (agent.params.node_ip_map, agent.peer) = (payload.params().node_ip_map, Some(new.clone()));
        let verifiers = peer::verifiers(agent, peer);
        let payload = match &self.certificates {
            Some(folder) => from_folder(payload, folder, new)?,
            None => from_own_ca(payload, instance, new, &verifiers)?,
        };
        verifiers.check(&payload)?;
        Ok(payload)
    }
}

fn from_own_ca(payload: Payload, instance: &Instance, new: &Node, verifiers: &Verifiers) -> Result<Payload, Error> {
    let keyring = Keyring::open(instance).map_err(|error| match error {
        Error::Refused(it) => Error::Unfinished(format!("{}; give --certificates", it.why), it.next),
        other => other,
    })?;
    let payload = payload.with_bundle(&Bundle::read(&keyring.files.ca).map_err(Failure::from)?);
    let issuer = keyring.issuer();
    let validity = Validity { since: verifiers.safe_start(issuer.certificate()), days: LEAF_DAYS };
    let leaf = issuer.for_node(&new.name, new.ip, validity)?;
    Ok(payload.with_leaf(&leaf)?.with_authorities(&keyring.current, keyring.next.as_ref())?)
}
