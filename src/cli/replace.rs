//! `replace`: puts a blank machine in the place of a dead node.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rules::health::Pair;
use rules::ops::replace::{Stage, check};
use rules::ops::{Plan, must_be_plain, refuse};
use rules::state::advice::{Advice, word};
use rules::state::attributes::Attribute;

use super::certs::keyring::{Keyring, from_folder};
use super::courier::{self, Courier, Reach};
use super::options::{Consent, Target};
use super::order;
use super::progress::{Patience, Progress};
use crate::config::params::{Node, NodeMap};
use crate::deadline::{Deadline, secs};
use crate::engine::failure::Failure;
use crate::engine::payload::{Payload, Provisioning};
use crate::engine::verifiers::Verifiers;
use crate::error::{Error, Outcome};
use crate::format::list;
use crate::input::quote;
use crate::pair::instance::{Instance, PATIENCE};
use crate::sys::boot_unit;
use crate::sys::certs::Bundle;
use crate::sys::certs::authority::{LEAF_DAYS, Validity};
use crate::sys::pacemaker::{attributes, edit};

/// `pcs cluster node add --start` returns before Pacemaker has admitted the node, which would then be told to go again.
const ADMISSION: Duration = secs(30);

const EXAMPLES: &str = "\
Run it on the node that serves. It does what it can, and names what is yours to do; then run it again.

Examples:
  podman-etcd replace node2
  podman-etcd replace node2 --name node3 --address 192.0.2.3";

/// Put a new machine in the place of a dead node
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Replace {
    /// The dead node
    node: String,
    /// The new machine's name in Pacemaker, if it is another
    #[arg(long)]
    name: Option<String>,
    /// Its address, if it is another
    #[arg(long)]
    address: Option<IpAddr>,
    /// With a CA of your own: the folder with ca.crt, and NAME.crt and NAME.key for the new machine
    #[arg(long, value_name = "DIR")]
    certificates: Option<PathBuf>,
    #[command(flatten)]
    reach: Reach,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    target: Target,
}

impl Replace {
    pub fn run(self) -> Outcome {
        let mut instance = Instance::find_for_change(&self.target)?;
        must_be_plain(instance.params.plain.is_some(), "a node's replacement")?;
        let (new, map) = self.newcomer(&instance)?;
        Deadline::after(ADMISSION).poll(secs(1), || {
            order::look(&instance).peer.is_none_or(|peer| peer.place.state != rules::health::NodeState::Joining)
        });
        let renames = instance.params.node_ip_map.peer_of(&instance.node) != Some(&new);
        let plan = |pair: &Pair| Ok::<_, Error>(self.plan(&check(pair, renames)?, &new, renames));
        // Whatever would stop the new node's files from being made must show before anything changes.
        self.payload(&instance, &new, &map, None)?;
        let Some(mut pair) = order::agree(&instance, &self.consent, "Replace the node?", plan)? else { return Ok(0) };
        let (mut progress, began) = (Progress::begin(&self.patience)?, Instant::now());
        let record = |instance: &Instance, event| {
            order::record(&instance.agent(Deadline::after(PATIENCE)), "replace", event, began.elapsed(), &self.consent)
        };
        if renames {
            (instance, pair) = rename(&instance, &map, &mut progress)?;
            record(&instance, format!("put {} at {} in the place of {}", new.name, new.ip, self.node));
        }
        match check(&pair, false) {
            Ok(Stage::Absent) => {
                let why = format!("{} is not in Pacemaker's cluster yet", new.name);
                return Err(Error::Unfinished(why, Some(self.enrolment(&new))));
            }
            Ok(Stage::Blank) => {
                let courier = self.reach.find(&new.name)?;
                progress.interject(&list(courier.plan()));
                progress.show(30, &format!("preparing {}", new.name));
                let has_arrived = || order::look(&instance).peer.is_some_and(|peer| peer.etcd.is_up());
                courier.deliver(&self.payload(&instance, &new, &map, Some(&courier))?, &mut progress, has_arrived)?;
            }
            Ok(Stage::Joining) | Err(_) => {}
        }
        progress.show(60, &format!("waiting for {} to join", new.name));
        order::await_redundancy(&instance, &mut progress)?;
        record(&instance, format!("{} votes in the place of {}", new.name, self.node));
        Ok(progress.finish(&format!("REDUNDANT: {} has taken its place.", new.name)))
    }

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

    fn plan(&self, stage: &Stage, new: &Node, renames: bool) -> Plan {
        let mut plan = vec![("Replaces", format!("{} with {} at {}", self.node, new.name, new.ip))];
        plan.extend(
            renames.then(|| ("Restarts", "this node's etcd, with a pause of some seconds, for the new map".into())),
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
            "pcs host auth {name} addr={ip} && pcs cluster node add {name} addr={ip} --start --enable",
            ip = new.ip
        );
        Advice::run(format!("pcs cluster node remove {old} --skip-offline --force; {add}")).after(hint)
    }

    /// Checked against this node's etcd, and against each clock that can be read. `map` names the new node.
    fn payload(&self, instance: &Instance, new: &Node, map: &str, courier: Option<&Courier>) -> Result<Payload, Error> {
        let mut payload = instance.payload_for(&new.name);
        payload.parameters.insert("node_ip_map".into(), map.into());
        payload.provisioning = Some(Provisioning::of_this_node(&instance.params)?.with_boot_alone(boot_unit::is_on()));
        let mut agent = instance.agent(Deadline::after(PATIENCE));
        (agent.params.node_ip_map, agent.peer) = (payload.params().node_ip_map, Some(new.clone()));
        let verifiers = courier::verifiers(agent, courier);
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

/// Pacemaker restarts the instance for it. Returns once that serves again.
fn rename(instance: &Instance, map: &str, progress: &mut Progress) -> Result<(Instance, Pair), Error> {
    let (id, (setting, _)) = (&instance.resource.id, instance.plain_parameter("node_ip_map")?);
    let etcd = || instance.agent(Deadline::after(PATIENCE)).memo.etcd();
    let before = etcd();
    progress.show(5, "restarting with the new map");
    attributes::write(id, &instance.node, &(Attribute::QuickStop, Some("true".into())), Deadline::after(PATIENCE))?;
    edit::set_value(setting, map, Deadline::after(PATIENCE))?;
    let restarted = progress.wait(|_| {
        let instance = instance.afresh().ok().filter(|_| etcd() != before)?;
        let pair = order::look(&instance);
        (pair.here.place.is_started() && pair.here.etcd.serving().is_some()).then_some((instance, pair))
    });
    restarted.or_else(|why| order::unfinished(format!("{why} before etcd served again"), "podman-etcd status"))
}
