//! Takes a parcel to the other node: over the administrator's ssh, or else as a file for them to carry.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rules::ops::certs::clock::Clock;
use rules::ops::{Plan, Refusal, refuse};
use rules::state::advice::{Advice, word};

use super::output::next_line;
use super::progress::Progress;
use crate::config::params::{CLIENT_PORT, Node, PEER_PORT};
use crate::deadline::{Deadline, secs};
use crate::engine::agent::{Agent, DEFAULT_RUN_ROOT};
use crate::engine::cure;
use crate::engine::failure::Failure;
use crate::engine::payload::{Payload, Provisioning};
use crate::engine::verifiers::{Verifiers, read_clock};
use crate::error::Error;
use crate::files::{self, failed_to};
use crate::input::BadFile;
use crate::input::document::MAX_BYTES;
use crate::pair::instance::PATIENCE;
use crate::sys::etcd::config::METRICS_PORT;
use crate::sys::host::program::ProgramError;
use crate::sys::{host, ssh};

const KNOCK: Duration = secs(15);
/// How the other node's last line begins when it has changed nothing.
const REFUSED: &str = "podman-etcd: refused: ";

#[derive(clap::Args)]
pub struct Reach {
    /// How ssh reaches the other node, if not by its name. A user other than root needs sudo there
    #[arg(long, value_name = "DESTINATION")]
    ssh: Option<String>,
    /// Do not try ssh
    #[arg(long, conflicts_with = "ssh")]
    no_ssh: bool,
}

pub struct Courier {
    pub node: String,
    /// The destination, or why there is none.
    pub route: Result<String, String>,
    /// ssh has found a release there that installs whatever it is sent, and enables no service.
    is_outdated: bool,
}

/// A parcel that waits to be carried. It holds keys, so it goes once it has been seen to arrive.
pub struct Carried {
    path: PathBuf,
    pub advice: Advice,
}

impl Reach {
    pub fn find(&self, node: &str) -> Result<Courier, Error> {
        let destination = self.ssh.as_deref().unwrap_or(node);
        let version = match self.no_ssh {
            true => Err("--no-ssh was given".into()),
            false => ssh::knock(destination, Deadline::after(KNOCK)).map_err(|why| why.to_string()),
        };
        if let (Err(why), Some(_)) = (&version, &self.ssh) {
            return refuse(why, Advice::see(format!("ssh {} true", word(destination))));
        }
        let is_outdated = version.as_ref().is_ok_and(|said| said.contains("podman-etcd 0.1."));
        Ok(Courier { node: node.into(), route: version.map(|_| destination.into()), is_outdated })
    }
}

impl Courier {
    pub fn plan(&self) -> Plan {
        let how = match &self.route {
            Ok(destination) => format!("{} by `ssh {}`", self.node, word(destination)),
            Err(why) => format!("{} by a file that you copy there, as {why}", self.node),
        };
        vec![("Reaches", how)]
    }

    /// The other node's clock, which ssh can read also where no etcd runs.
    pub fn clock(&self) -> Option<Clock> {
        let destination = self.route.as_ref().ok()?;
        read_clock(&self.node, || ssh::date(destination, Deadline::after(KNOCK)))
    }

    /// `None` if it has arrived. `command` is what takes the file in.
    pub fn send(&self, payload: &Payload, command: &str, deadline: Deadline) -> Result<Option<Carried>, Error> {
        let Ok(destination) = &self.route else {
            let name = format!("podman-etcd-{}.json", self.node);
            let path = std::path::absolute(&name).map_err(failed_to("find", name.as_ref()))?;
            files::write_durably(&path, payload.encode().as_bytes(), 0o600)?;
            let hint = format!("Move {} to {}. It holds private keys.", path.display(), self.node);
            let advice = Advice::run(format!("podman-etcd {command} {name}")).on(&self.node).after(hint);
            return Ok(Some(Carried { path, advice }));
        };
        let stands_in = self.is_outdated && payload.provisioning.is_some();
        if stands_in {
            self.try_etcdutl(destination, payload, deadline)?;
        }
        ssh::run(destination, &["peer", "unpack"], payload.encode().as_bytes(), deadline)
            .map_err(|it| self.blame(it))?;
        if stands_in {
            let arguments = [&["enable"][..], &host::services::CLUSTER].concat();
            ssh::run_other(destination, "systemctl", &arguments, deadline).map_err(|it| self.blame(it))?;
        }
        Ok(None)
    }

    /// podman pulls the image if it must. Before 3.5.10, etcdutl fails on the flag.
    fn try_etcdutl(&self, destination: &str, payload: &Payload, deadline: Deadline) -> Result<(), Error> {
        let params = payload.params();
        let login = params.authfile.exists().then(|| format!("--authfile={}", params.authfile.display()));
        let mut arguments = vec!["run", "--rm", "--network=none", "--entrypoint=etcdutl"];
        arguments.extend(login.as_deref().into_iter().chain(params.image.as_deref()));
        arguments.extend(["snapshot", "restore", "--mark-compacted", "--help"]);
        ssh::run_other(destination, "podman", &arguments, deadline)
            .or_else(|why| refuse(format!("on {}: no usable etcdutl runs from the image: {why}", self.node), None))
    }

    fn blame(&self, error: ProgramError) -> Error {
        let said = error.to_string();
        match said.split_once(REFUSED) {
            Some((_, why)) => Refusal { why: format!("on {}: {why}", self.node), next: None }.into(),
            None => Error::Unfinished(format!("on {}: {said}", self.node), None),
        }
    }

    /// Without ssh, says what to run there, and waits until `has_arrived`.
    pub fn deliver(
        &self,
        payload: &Payload,
        progress: &mut Progress,
        mut has_arrived: impl FnMut() -> bool,
    ) -> Result<(), Error> {
        let command = if payload.provisioning.is_some() { "setup --join" } else { "certs install" };
        let Some(carried) = self.send(payload, command, progress.deadline)? else { return Ok(()) };
        progress.interject(&next_line(&carried.advice));
        progress.show(0, &format!("waiting for that to be run on {}", self.node));
        let why = match progress.wait(|_| has_arrived().then_some(())) {
            Ok(()) => return Ok(files::remove(&carried.path).map(drop)?),
            Err(why) => format!("{why} while waiting for {}; afterwards, run this command again", self.node),
        };
        Err(Error::Unfinished(why, Some(carried.advice)))
    }
}

pub fn read(path: &Path) -> Result<Payload, Error> {
    let bytes =
        files::read(path, MAX_BYTES)?.ok_or_else(|| Error::Unknown(format!("{} does not exist", path.display())))?;
    Payload::decode(&bytes)
        .or_else(|why| refuse(BadFile::<crate::engine::payload::Problem>::new(path, why).to_string(), None))
}

/// Refuses a parcel that is for another node, or that would not work on this one. It changes nothing.
pub fn check(payload: &Payload) -> Result<Plan, Error> {
    let agent = agent_for(payload);
    if agent.node.name != payload.node {
        return refuse(format!("these files are for {}, and this is {}", payload.node, agent.node.name), None);
    }
    let mut plan: Plan = payload.files().iter().map(|(path, _)| ("Writes", path.display().to_string())).collect();
    if payload.provisioning.is_some() {
        check_blank(&agent)?;
        plan.push(("Enables", "corosync and Pacemaker at boot, and the timers".into()));
    }
    if payload.provisioning.as_ref().is_some_and(Provisioning::boots_alone) {
        plan.push(("Turns on", "booting alone, as `tune` did on the other node".into()));
    }
    Verifiers::find(agent).check(payload)?;
    Ok(plan)
}

/// This node with the parcel's parameters, as there may be no resource yet.
pub fn agent_for(payload: &Payload) -> Agent {
    let (params, deadline) = (payload.params(), Deadline::after(PATIENCE));
    let mut agent = Agent::new(params, &payload.resource, None, DEFAULT_RUN_ROOT.into(), deadline);
    agent.memo = agent.store.memo();
    agent
}

/// With the peer's clock as ssh reads it.
pub fn verifiers(agent: Agent, courier: Option<&Courier>) -> Verifiers {
    let mut verifiers = Verifiers::find(agent);
    verifiers.clocks.extend(courier.and_then(Courier::clock));
    verifiers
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
