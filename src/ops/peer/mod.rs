//! The one way to the other node: over the administrator's ssh, or else by a file that they carry, or through its monitor.

pub mod receive;
pub mod serve;
mod trials;

use std::path::PathBuf;
use std::time::Duration;

use rules::ops::certs::clock::Clock;
use rules::ops::{Refusal, refuse};
use rules::state::advice::{Advice, word};
use serde::de::DeserializeOwned;

use super::Run;
use crate::deadline::{Deadline, secs};
use crate::engine::agent::Agent;
use crate::engine::payload::Payload;
use crate::engine::verifiers::{Verifiers, read_clock};
use crate::error::Error;
use crate::files::{self, failed_to};
use crate::sys::host::program::{ProgramError, garbage};
use crate::sys::store::versioned;
use crate::sys::{host, ssh};
pub use serve::Request;
pub use trials::{Trials, try_here};

const KNOCK: Duration = secs(15);
/// How the other node's last line begins when it has changed nothing.
const REFUSED: &str = "podman-etcd: refused: ";

#[derive(Clone, Default)]
pub enum Reach {
    /// ssh is tried with the node's name.
    #[default]
    ByName,
    Ssh(String),
    NoSsh,
}

pub struct Peer {
    pub node: String,
    /// The destination for ssh, or why there is none.
    pub route: Result<String, String>,
    /// ssh has found a release there that takes no [`Request`], installs whatever it is sent, and enables no service.
    pub is_outdated: bool,
}

/// A payload that waits to be carried. It holds keys, so it goes once it has been seen to arrive.
pub struct Carried {
    path: PathBuf,
    pub advice: Advice,
}

impl Peer {
    pub fn find(reach: &Reach, node: &str) -> Result<Peer, Error> {
        let destination = if let Reach::Ssh(destination) = reach { destination } else { node };
        let version = match reach {
            Reach::NoSsh => Err("--no-ssh was given".into()),
            _ => ssh::knock(destination, Deadline::after(KNOCK)).map_err(|why| why.to_string()),
        };
        if let (Err(why), Reach::Ssh(_)) = (&version, reach) {
            return refuse(why, Advice::see(format!("ssh {} true", word(destination))));
        }
        let is_outdated = version.as_ref().is_ok_and(|said| said.contains("podman-etcd 0.1."));
        Ok(Peer { node: node.into(), route: version.map(|_| destination.into()), is_outdated })
    }

    /// How files get there, as a line of a plan.
    pub fn plan(&self) -> (&'static str, String) {
        let how = match &self.route {
            Ok(destination) => format!("{} by `ssh {}`", self.node, word(destination)),
            Err(why) => format!("{} by a file that you copy there, as {why}", self.node),
        };
        ("Reaches", how)
    }

    /// Why no request can be made there, if none can.
    pub fn unreached(&self) -> Option<&str> {
        if self.is_outdated { Some("it runs an older release") } else { self.route.as_ref().err().map(String::as_str) }
    }

    /// Runs this program there, and returns what it has printed.
    pub fn command(&self, words: &[String], deadline: Deadline) -> Result<String, Error> {
        self.feed(&Vec::from_iter(words.iter().map(String::as_str)), &[], deadline)
    }

    pub fn request<T: DeserializeOwned>(&self, request: &Request, deadline: Deadline) -> Result<T, Error> {
        let said = self.feed(&["peer", "do"], versioned::encode(request).as_bytes(), deadline)?;
        // A login script may have printed other lines first.
        Ok(serde_json::from_str(said.lines().last().unwrap_or_default()).map_err(|why| garbage("ssh", why))?)
    }

    /// Whether a command runs there. `None` if the node cannot be asked.
    pub fn is_locked(&self) -> Option<bool> {
        self.unreached().is_none().then(|| self.request(&Request::IsLocked, Deadline::after(KNOCK)).ok())?
    }

    fn feed(&self, words: &[&str], input: &[u8], deadline: Deadline) -> Result<String, Error> {
        let destination = self.route.as_ref().or_else(|why| refuse::<_, Error>(why, None))?;
        ssh::run(destination, words, input, deadline).map_err(|error| self.blame(error))
    }

    /// The other node's clock, which ssh can read also where no etcd runs.
    pub fn clock(&self) -> Option<Clock> {
        let destination = self.route.as_ref().ok()?;
        read_clock(&self.node, || ssh::date(destination, Deadline::after(KNOCK)))
    }

    /// Returns the file for the operator to carry, unless ssh has taken the payload there. `command` takes that file in.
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
        self.feed(&["peer", "unpack"], payload.encode().as_bytes(), deadline)?;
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
        run: &mut Run,
        mut has_arrived: impl FnMut(&mut Run) -> bool,
    ) -> Result<(), Error> {
        let command = if payload.provisioning.is_some() { "setup --join" } else { "certs install" };
        let Some(carried) = self.send(payload, command, run.deadline)? else { return Ok(()) };
        run.advise(&carried.advice);
        run.show(0, &format!("waiting for you to run that command on {}", self.node));
        let why = match run.wait(|run| has_arrived(run).then_some(())) {
            Ok(()) => return Ok(files::remove(&carried.path).map(drop)?),
            Err(why) => format!("{why} while waiting for {}; afterwards, run this command again", self.node),
        };
        Err(Error::Unfinished(why, Some(carried.advice)))
    }
}

/// Those who judge a certificate, with the peer's clock as ssh reads it.
pub fn verifiers(agent: Agent, peer: Option<&Peer>) -> Verifiers {
    let mut verifiers = Verifiers::find(agent);
    verifiers.clocks.extend(peer.and_then(Peer::clock));
    verifiers
}
