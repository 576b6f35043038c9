//! `certs renew`: new certificates and keys for both nodes, from the same CA.

use std::time::Instant;

use rules::commands::refuse;
use rules::state::advice::Advice;

use super::keyring::{Keyring, has_expired, shown_by};
use crate::cli::courier::Reach;
use crate::cli::error::Outcome;
use crate::cli::options::{Consent, Lifetime, Target};
use crate::cli::order;
use crate::cli::output::{list, say};
use crate::cli::progress::{Patience, Progress};
use crate::cli::site::{PATIENCE, Site};
use crate::deadline::Deadline;

/// Give both nodes new certificates and keys. Nothing restarts, and clients notice nothing
#[derive(clap::Args)]
pub struct Renew {
    #[command(flatten)]
    lifetime: Lifetime,
    #[command(flatten)]
    reach: Reach,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    target: Target,
}

impl Renew {
    pub fn run(self) -> Outcome {
        let site = Site::find_for_change(&self.target)?;
        let (keyring, agent, days) = (Keyring::open(&site)?, site.agent(Deadline::after(PATIENCE)), self.lifetime.days);
        let issuer = keyring.issuer();
        if has_expired(issuer) {
            return refuse("the CA itself has expired", Advice::run("podman-etcd certs rotate-ca"));
        }
        let courier = agent.peer.as_ref().map(|peer| self.reach.find(&peer.name)).transpose()?;
        let renews = ("Renews", format!("the certificates of {}, for {days} days", site.pair().join(" and ")));
        say(list([renews].into_iter().chain(courier.iter().flat_map(|it| it.plan()))));
        if !self.consent.is_given("Renew them?")? {
            return Ok(0);
        }
        let (mut progress, began) = (Progress::begin(&self.patience)?, Instant::now());
        progress.show(10, &format!("renewing on {}", site.node));
        let own = issuer.for_node(&agent.node.name, agent.node.ip, days)?;
        site.parcel_for(&site.node).with_leaf(&own)?.unpack(progress.deadline)?;
        if let Some((peer, courier)) = agent.peer.as_ref().zip(courier) {
            progress.show(50, &format!("renewing on {}", peer.name));
            let (leaf, probe) = (issuer.for_node(&peer.name, peer.ip, days)?, keyring.probe(issuer)?);
            let has_arrived = || shown_by(peer, &probe).as_ref() == Some(leaf.own());
            courier.deliver(&site.parcel_for(&peer.name).with_leaf(&leaf)?, &mut progress, has_arrived)?;
        }
        order::record(&agent, "certs", format!("renewed for {days} days"), began.elapsed(), &self.consent);
        Ok(progress.finish(&format!("Renewed, for {days} days.")))
    }
}
