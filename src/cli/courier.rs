//! Takes a parcel to the other node: over the administrator's ssh, or else as a file for them to carry.

use std::path::{Path, PathBuf};

use rules::commands::{Plan, refuse};
use rules::state::advice::{Advice, word};

use super::error::Error;
use super::output::next_line;
use super::progress::Progress;
use super::site::PATIENCE;
use crate::deadline::{Deadline, secs};
use crate::engine::agent::{Agent, DEFAULT_RUN_ROOT};
use crate::engine::failure::Failure;
use crate::engine::parcel::Parcel;
use crate::files::{self, failed_to};
use crate::input::BadFile;
use crate::input::document::MAX_BYTES;
use crate::sys::ssh;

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
}

/// A parcel that waits to be carried. It holds keys, so it goes once it has been seen to arrive.
pub struct Carried {
    path: PathBuf,
    pub advice: Advice,
}

impl Reach {
    pub fn find(&self, node: &str) -> Result<Courier, Error> {
        let destination = self.ssh.as_deref().unwrap_or(node);
        let route = match self.no_ssh {
            true => Err("--no-ssh was given".into()),
            false => ssh::knock(destination, Deadline::after(secs(15))).map_err(|why| why.to_string()),
        };
        match route {
            Err(why) if self.ssh.is_some() => refuse(why, Advice::run(format!("ssh {} true", word(destination)))),
            route => Ok(Courier { node: node.into(), route: route.map(|()| destination.into()) }),
        }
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

    /// `None` if it has arrived. `command` is what takes the file in.
    pub fn send(&self, parcel: &Parcel, command: &str, deadline: Deadline) -> Result<Option<Carried>, Error> {
        let Ok(destination) = &self.route else {
            let name = format!("podman-etcd-{}.json", self.node);
            let path = std::path::absolute(&name).map_err(failed_to("find", name.as_ref()))?;
            files::write_durably(&path, parcel.encode().as_bytes(), 0o600)?;
            let hint = format!("Move {} to {}. It holds private keys.", path.display(), self.node);
            let advice = Advice::run(format!("podman-etcd {command} {name}")).on(&self.node).after(hint);
            return Ok(Some(Carried { path, advice }));
        };
        match ssh::run(destination, &["peer", "unpack"], parcel.encode().as_bytes(), deadline) {
            Ok(_) => Ok(None),
            Err(why) => Err(Error::Unfinished(format!("on {}: {why}", self.node), None)),
        }
    }

    /// Without ssh, says what to run there, and waits until `has_arrived`.
    pub fn deliver(
        &self,
        parcel: &Parcel,
        progress: &mut Progress,
        mut has_arrived: impl FnMut() -> bool,
    ) -> Result<(), Error> {
        let command = if parcel.outfit.is_some() { "setup --join" } else { "certs install" };
        let Some(carried) = self.send(parcel, command, progress.deadline)? else { return Ok(()) };
        progress.interject(&next_line(&carried.advice));
        progress.show(0, &format!("waiting for that to be run on {}", self.node));
        let why = match progress.wait(|_| has_arrived().then_some(())) {
            Ok(()) => return Ok(files::remove(&carried.path).map(drop)?),
            Err(why) => format!("{why} while waiting for {}; afterwards, run this command again", self.node),
        };
        Err(Error::Unfinished(why, Some(carried.advice)))
    }
}

pub fn read(path: &Path) -> Result<Parcel, Error> {
    let bytes =
        files::read(path, MAX_BYTES)?.ok_or_else(|| Error::Unknown(format!("{} does not exist", path.display())))?;
    Parcel::decode(&bytes)
        .or_else(|why| refuse(BadFile::<crate::engine::parcel::Problem>::new(path, why).to_string(), None))
}

/// Refuses a parcel that is for another node, and an outfit where there is data.
pub fn check(parcel: &Parcel) -> Result<Plan, Error> {
    let params = parcel.params();
    let here =
        Agent::new(params.clone(), &parcel.resource, None, DEFAULT_RUN_ROOT.into(), Deadline::after(PATIENCE)).node;
    if here.name != parcel.node {
        return refuse(format!("these files are for {}, and this is {}", parcel.node, here.name), None);
    }
    let member = params.data_dir.join("member");
    if parcel.outfit.is_some() && member.try_exists().map_err(failed_to("find", &member)).map_err(Failure::from)? {
        let look = Advice::run(format!("podman-etcd inspect {}", word(params.data_dir.display())));
        let hint = "If that data is of no more use, move it away yourself.";
        return refuse(format!("{} has etcd data already, in {}", here.name, member.display()), look.after(hint));
    }
    Ok(parcel.files().iter().map(|(path, _)| ("Writes", path.display().to_string())).collect())
}
