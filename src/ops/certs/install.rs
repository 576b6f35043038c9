//! `certs install`: takes in the file that `certs` wrote on the other node, whose command holds the pair's lock meanwhile.

use std::path::PathBuf;

use rules::ops::next::{Next, Only};
use rules::ops::refuse;

use super::delivery;
use crate::deadline::Deadline;
use crate::engine::payload::Payload;
use crate::error::Error;
use crate::files;
use crate::ops::Scope;
use crate::ops::peer::receive;
use crate::ops::{Earlier, JournalOf, Operation, Proposal, Run};
use crate::pair::instance::PATIENCE;

pub struct Install {
    file: PathBuf,
    payload: Payload,
}

impl Install {
    pub fn new(file: PathBuf) -> Install {
        Install { file, payload: Payload::default() }
    }
}

impl Operation for Install {
    type Goal = ();
    type Step = Only;
    const NAME: &str = "certs install";

    fn scope(&self) -> Scope {
        Scope::Node
    }

    fn question(&self) -> Option<String> {
        Some("Replace these files?".into())
    }

    fn plan(&mut self, run: &mut Run, _: Option<&Earlier<Self>>) -> Result<Proposal<()>, Error> {
        let (instance, payload) = (run.instance()?, receive::read(&self.file)?);
        if payload.provisioning.is_some() || payload.params().node_ip_map != instance.params.node_ip_map {
            return refuse(format!("{} is not from `podman-etcd certs` on this pair", self.file.display()), None);
        }
        let mut plan = receive::check(&payload)?;
        plan.push(receive::origin(&self.file, &payload));
        self.payload = payload;
        Ok(Proposal::Begin(plan, ()))
    }

    fn next(&mut self, _: &mut Run, journal: &JournalOf<Self>) -> Result<Next<Only>, Error> {
        Ok(journal
            .first_due([Only {}])
            .unwrap_or(Next::done("Installed. The command on the other node goes on from here.")))
    }

    fn act(&mut self, run: &mut Run, _: &(), _: &Only) -> Result<(), Error> {
        self.payload.install(Deadline::after(PATIENCE))?;
        // The other node writes its next file once this one has taken effect, and that may be copied to the same place.
        files::remove(&self.file)?;
        delivery::confirm(&*run.known()?, &self.payload)
    }
}
