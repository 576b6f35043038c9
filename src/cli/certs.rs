//! `certs`: shows when the certificates expire, and the options of the commands that replace them.

use std::fmt;
use std::path::PathBuf;

use jiff::Timestamp;

use super::change::{Change, Reach};
use super::options::{Layout, Lifetime, Target};
use super::output::{next_line, show};
use crate::error::Outcome;
use crate::format::table;
use crate::ops::certs::{client, install, renew, rotate};
use crate::pair::certificates::{self, Listing, Row};

const EXAMPLES: &str = "\
Exits 1 if a certificate is out of date, or cannot be read.

Examples:
  podman-etcd certs
  podman-etcd certs renew
  podman-etcd certs client my-app --out /root/my-app
  podman-etcd certs client patroni --no-common-name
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
    Renew(Renew),
    RotateCa(RotateCa),
    Client(Client),
    Install(Install),
}

/// Give both nodes new certificates and keys. Nothing restarts, and clients notice nothing
#[derive(clap::Args)]
struct Renew {
    #[command(flatten)]
    lifetime: Lifetime,
    #[command(flatten)]
    reach: Reach,
    #[command(flatten)]
    change: Change,
}

/// Replace the CA, and both nodes' certificates. Every client then needs new files
#[derive(clap::Args)]
struct RotateCa {
    /// Stop once both CAs are trusted, so that clients can get their new files first
    #[arg(long)]
    pause: bool,
    #[command(flatten)]
    lifetime: Lifetime,
    #[command(flatten)]
    reach: Reach,
    #[command(flatten)]
    change: Change,
}

/// Issue a client's certificate, unless its folder has a current one. With authentication on, NAME is its user
#[derive(clap::Args)]
struct Client {
    name: String,
    /// The folder for ca.crt, client.crt and client.key [default: ./NAME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Leave the common name out, for a client of etcd's JSON gateway such as Patroni. It then logs in by password
    #[arg(long)]
    no_common_name: bool,
    #[command(flatten)]
    lifetime: Lifetime,
    #[command(flatten)]
    change: Change,
}

/// Take in the file that `certs` wrote on the other node
#[derive(clap::Args)]
struct Install {
    /// It is deleted afterwards
    file: PathBuf,
    #[command(flatten)]
    change: Change,
}

impl Certs {
    pub fn run(self) -> Outcome {
        match self.command {
            Some(Command::Renew(it)) => it.change.run(renew::Renew::new(it.lifetime.days), it.reach),
            Some(Command::RotateCa(it)) => it.change.run(rotate::RotateCa::new(it.pause, it.lifetime.days), it.reach),
            Some(Command::Client(it)) => it
                .change
                .run(client::Client::new(it.name, !it.no_common_name, it.out, it.lifetime.days), Reach::default()),
            Some(Command::Install(it)) => it.change.run(install::Install::new(it.file), Reach::default()),
            None => {
                let (listing, is_sound) = certificates::list(&self.target)?;
                show(self.layout.format, &listing);
                Ok((!is_sound).into())
            }
        }
    }
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = |it: &Row| {
            let when = it.expires.map(|at| {
                let days = at.duration_since(Timestamp::now()).as_hours() / 24;
                let left = if at > Timestamp::now() { format!("in {days} days") } else { "expired".into() };
                let left = it.error.clone().unwrap_or(left);
                format!("{}, {left}", at.strftime("%Y-%m-%d"))
            });
            let when = when.unwrap_or_else(|| format!("unknown: {}", it.error.as_deref().unwrap_or_default()));
            [it.node.clone(), it.source.clone(), it.subject.clone().unwrap_or_else(|| "-".into()), when]
        };
        let head = ["NODE", "FROM", "SUBJECT", "EXPIRES"].map(String::from);
        let next = self.next.as_ref().map(next_line).unwrap_or_default();
        write!(f, "{}\n{next}", table([head].into_iter().chain(self.certificates.iter().map(row))))
    }
}
