//! `certs`: shows when the certificates expire, and replaces those of the CA that `setup` made.

mod client;
mod delivery;
pub mod keyring;
mod renew;
mod rotate;
mod show;

use std::path::PathBuf;
use std::time::Duration;

use rules::ops::refuse;

use super::options::{Consent, Layout, Target};
use super::output::say;
use super::{courier, order};
use crate::deadline::Deadline;
use crate::error::Outcome;
use crate::files;
use crate::format::list;
use crate::pair::instance::{Instance, PATIENCE};

const EXAMPLES: &str = "\
Exits 1 if a certificate is out of date, or cannot be read.

Examples:
  podman-etcd certs
  podman-etcd certs renew
  podman-etcd certs client my-app --out /root/my-app
  podman-etcd certs rotate-ca --pause";

/// Show when the certificates expire, or renew them
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, args_conflicts_with_subcommands = true)]
pub struct Certs {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    layout: Layout,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Subcommand)]
enum Command {
    Renew(renew::Renew),
    RotateCa(rotate::RotateCa),
    Client(client::Client),
    Install(Install),
}

/// Take in the file that `certs` wrote on the other node
#[derive(clap::Args)]
struct Install {
    /// It is deleted afterwards
    file: PathBuf,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    target: Target,
}

impl Certs {
    pub fn run(self) -> Outcome {
        match self.command {
            Some(Command::Renew(renew)) => renew.run(),
            Some(Command::RotateCa(rotate)) => rotate.run(),
            Some(Command::Client(client)) => client.run(),
            Some(Command::Install(install)) => install.run(),
            None => show::run(&self.target, self.layout.format),
        }
    }
}

impl Install {
    fn run(self) -> Outcome {
        let (instance, payload) = (Instance::find_for_change(&self.target)?, courier::read(&self.file)?);
        if payload.provisioning.is_some() || payload.params().node_ip_map != instance.params.node_ip_map {
            return refuse(format!("{} is not from `podman-etcd certs` on this pair", self.file.display()), None);
        }
        say(list(courier::check(&payload)?));
        if self.consent.is_given("Replace these files?")? {
            payload.install(Deadline::after(PATIENCE))?;
            delivery::confirm(&instance, &payload)?;
            files::remove(&self.file)?;
            let agent = instance.agent(Deadline::after(PATIENCE));
            order::record(&agent, "certs", "installed the other node's file".into(), Duration::ZERO, &self.consent);
            say("Installed. The command on the other node goes on from here.");
        }
        Ok(0)
    }
}
