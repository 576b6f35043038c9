//! `certs renew`: new certificates and keys for both nodes, from the same CA.

use std::time::Instant;

use rules::ops::refuse;
use rules::state::advice::Advice;

use super::delivery::{Delivery, confirm};
use super::keyring::{Keyring, shown_by};
use crate::cli::courier::{self, Reach};
use crate::cli::options::{Consent, Lifetime, Target};
use crate::cli::order;
use crate::cli::output::say;
use crate::cli::progress::{Patience, Progress};
use crate::config::params::Node;
use crate::deadline::Deadline;
use crate::error::{Error, Outcome};
use crate::format::list;
use crate::pair::instance::{Instance, PATIENCE};
use crate::sys::certs::authority::Validity;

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
        let instance = Instance::find_for_change(&self.target)?;
        let (keyring, agent, days) =
            (Keyring::open(&instance)?, instance.agent(Deadline::after(PATIENCE)), self.lifetime.days);
        let issuer = keyring.issuer();
        if issuer.has_expired() {
            return refuse("the CA itself has expired", Advice::run("podman-etcd certs rotate-ca"));
        }
        let courier = agent.peer.as_ref().map(|peer| self.reach.find(&peer.name)).transpose()?;
        let verifiers = courier::verifiers(instance.agent(Deadline::after(PATIENCE)), courier.as_ref());
        let validity = Validity { since: verifiers.safe_start(issuer.certificate()), days };
        let payload = |node: &Node| {
            let leaf = issuer.for_node(&node.name, node.ip, validity)?;
            Ok::<_, Error>(instance.payload_for(&node.name).with_leaf(&leaf)?)
        };
        let delivery = Delivery::checked(&verifiers, courier.as_ref(), payload)?;
        let renews = ("Renews", format!("the certificates of {}, for {days} days", instance.pair().join(" and ")));
        say(list([renews].into_iter().chain(courier.iter().flat_map(|it| it.plan()))));
        if !self.consent.is_given("Renew them?")? {
            return Ok(0);
        }
        let (mut progress, began) = (Progress::begin(&self.patience)?, Instant::now());
        progress.show(10, "renewing");
        let probe = keyring.probe(issuer)?;
        delivery.carry_out(&mut progress, |peer, payload| {
            let sent = payload.contents().ok().and_then(|contents| contents.leaf);
            sent.zip(shown_by(peer, &probe)).is_some_and(|(sent, shown)| *sent.own() == shown)
        })?;
        delivery.payloads().try_for_each(|payload| confirm(&instance, payload))?;
        order::record(&agent, "certs", format!("renewed for {days} days"), began.elapsed(), &self.consent);
        Ok(progress.finish(&format!("Renewed, for {days} days.")))
    }
}
