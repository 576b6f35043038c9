//! What a node checks before it takes a payload in.

use std::path::Path;

use rules::ops::{Plan, refuse};
use rules::state::advice::{Advice, word};

use crate::config::params::{CLIENT_PORT, Node, PEER_PORT};
use crate::deadline::Deadline;
use crate::engine::agent::{Agent, DEFAULT_RUN_ROOT};
use crate::engine::cure;
use crate::engine::failure::Failure;
use crate::engine::payload::{Payload, Provisioning};
use crate::engine::verifiers::Verifiers;
use crate::error::Error;
use crate::files::{self, failed_to};
use crate::input::BadFile;
use crate::input::document::MAX_BYTES;
use crate::pair::instance::PATIENCE;
use crate::sys::etcd::config::METRICS_PORT;
use crate::sys::host;

pub fn read(path: &Path) -> Result<Payload, Error> {
    let bytes =
        files::read(path, MAX_BYTES)?.ok_or_else(|| Error::Unknown(format!("{} does not exist", path.display())))?;
    Payload::decode(&bytes)
        .or_else(|why| refuse(BadFile::<crate::engine::payload::Problem>::new(path, why).to_string(), None))
}

/// Refuses a payload that is for another node, or that would not work on this one. It changes nothing.
pub fn check(payload: &Payload) -> Result<Plan, Error> {
    let agent = agent_for(payload);
    if agent.node.name != payload.node {
        return refuse(format!("these files are for {}, and this is {}", payload.node, agent.node.name), None);
    }
    let mut plan = Plan::from(payload.files().iter().map(|(path, _)| ("Writes", path.display().to_string())));
    if payload.provisioning.is_some() {
        check_blank(&agent)?;
        plan.push(("Enables", "corosync and Pacemaker at boot, and the timers".into()));
    }
    if payload.provisioning.as_ref().is_some_and(Provisioning::boots_alone) {
        plan.push(("Turns on", "booting alone, as `tune` did on the other node".into()));
    }
    let witness = payload.provisioning.as_ref().and_then(|it| it.witness.as_ref());
    plan.extend(witness.map(|setting| ("Witness", format!("{}, as on the other node", setting.place))));
    Verifiers::find(agent).check(payload)?;
    Ok(plan)
}

/// This node with the payload's parameters, as there may be no resource yet.
pub fn agent_for(payload: &Payload) -> Agent {
    let (params, deadline) = (payload.params(), Deadline::after(PATIENCE));
    let mut agent = Agent::new(params, &payload.resource, None, DEFAULT_RUN_ROOT.into(), deadline);
    agent.memo = agent.store.memo();
    agent
}

fn check_blank(agent: &Agent) -> Result<(), Error> {
    let (Node { name, ip }, folder) = (&agent.node, &agent.params.data_dir);
    let member = folder.join("member");
    if member.try_exists().map_err(failed_to("find", &member)).map_err(Failure::from)? {
        let look = Advice::see(format!("podman-etcd inspect {}", word(folder.display())));
        let hint = "If that data is of no more use, move it away yourself.";
        return refuse(format!("{name} has etcd data already, in {}", member.display()), look.after(hint));
    }
    if !host::has_address(*ip) {
        return refuse(format!("node_ip_map gives {name} the address {ip}, which it does not have"), None);
    }
    match host::listened_on(&[CLIENT_PORT, PEER_PORT, METRICS_PORT]) {
        Some(port) => refuse(format!("another program on {name} listens on etcd's port {port}"), cure::free_port(port)),
        None => Ok(()),
    }
}

/// The line of a plan that tells this file from one that may be copied over it.
pub fn origin(path: &Path, payload: &Payload) -> (&'static str, String) {
    let digest = crate::digest::digest(&[payload.encode()]);
    ("From", format!("{}, with the checksum {digest:.12}", path.display()))
}
