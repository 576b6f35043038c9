//! `certs rotate-ca`: replaces the CA. The agents restart the members in turn for each new bundle.

use std::net::SocketAddr;
use std::path::Path;
use std::time::Instant;

use rules::health::Pair;
use rules::ops::certs::{Phase, Trust, phases};
use rules::ops::restart::{must_be_calm, must_be_idle};
use rules::ops::{Plan, refuse};
use rules::state::advice::Advice;

use super::delivery::Delivery;
use super::keyring::{Keyring, shown_by};
use crate::cli::courier::{self, Courier, Reach};
use crate::cli::job::Job;
use crate::cli::options::{Consent, Lifetime, Target};
use crate::cli::order;
use crate::cli::output::next_line;
use crate::cli::progress::{Patience, Progress};
use crate::config::params::{CLIENT_PORT, Node};
use crate::deadline::{Deadline, secs};
use crate::engine::failure::Failure;
use crate::engine::payload::Payload;
use crate::error::{Error, Outcome};
use crate::files;
use crate::pair::instance::{Instance, PATIENCE};
use crate::sys::certs::Bundle;
use crate::sys::certs::authority::{Authority, NEXT, Validity};
use crate::sys::etcd::client::{Connection, knock};
use crate::sys::etcd::tls::{Credentials, DialError};

const AGAIN: &str = "podman-etcd certs rotate-ca";

/// Replace the CA, and both nodes' certificates. Every client then needs new files
#[derive(clap::Args)]
pub struct RotateCa {
    /// Stop once both CAs are trusted, so that clients can get their new files first
    #[arg(long)]
    pause: bool,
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

struct Rotation<'a> {
    instance: &'a Instance,
    courier: Option<&'a Courier>,
    old: &'a Authority,
    new: &'a Authority,
    /// As a client of the old CA, and of the new.
    probes: [Credentials; 2],
    validity: Validity,
}

impl RotateCa {
    pub fn run(self) -> Outcome {
        let instance = Instance::find_for_change(&self.target)?;
        let mut keyring = Keyring::open(&instance)?;
        let peer = instance.params.node_ip_map.peer_of(&instance.node);
        let courier = peer.map(|peer| self.reach.find(&peer.name)).transpose()?;
        let verifiers = courier::verifiers(instance.agent(Deadline::after(PATIENCE)), courier.as_ref());
        let since = verifiers.safe_start(keyring.current.certificate());
        // A CA that a wrong clock made would hold every later rotation up. One clock alone cannot tell that it did.
        keyring.next = keyring.next.filter(|next| next.is_in_date() || !verifiers.clocks_agree());
        let new = keyring.next.clone().map_or_else(|| Authority::create(since), Ok)?;
        verifiers.check_ca(new.certificate())?;
        let check = |pair: &Pair| self.check(pair, &keyring, courier.as_ref());
        let Some(_) = order::agree(&instance, &self.consent, "Replace the CA?", check)? else { return Ok(0) };
        let _job = Job::begin(&instance, "certs rotate-ca")?;
        let (mut progress, began) = (Progress::begin(&self.patience)?, Instant::now());

        keyring.next = Some(new.clone());
        let (old, probes) = (&keyring.current, [keyring.probe(&keyring.current)?, keyring.probe(&new)?]);
        let validity = Validity { since, days: self.lifetime.days };
        let rotation = Rotation { instance: &instance, courier: courier.as_ref(), old, new: &new, probes, validity };
        // Killed between its last two writes, a rotation leaves the new CA in both files.
        let is_over = old.certificate() == new.certificate();
        let due = phases(old.has_expired(), &rotation.trust()).into_iter().filter(|_| !is_over);
        for phase in due.take_while(|phase| !self.pause || *phase == Phase::AddCa) {
            rotation.carry_out(phase, &mut progress)?;
        }
        let record = |event: &str| {
            order::record(
                &instance.agent(Deadline::after(PATIENCE)),
                "certs",
                event.into(),
                began.elapsed(),
                &self.consent,
            )
        };
        if self.pause {
            order::await_redundancy(&instance, &mut progress)?;
            record("added a new CA beside the old");
            let hint = "Both CAs are trusted. Give each client the files of `podman-etcd certs client NAME`.";
            return Ok(progress.finish(&next_line(&Advice::run(AGAIN).after(hint))));
        }
        instance.payload_for(&instance.node).with_authorities(&new, None)?.install(progress.deadline)?;
        record("replaced the CA");
        order::await_redundancy(&instance, &mut progress)?;
        let hint = "The CA is replaced. A client that has no files of the new one is now refused.";
        Ok(progress.finish(&next_line(&Advice::run("podman-etcd certs client NAME").after(hint))))
    }

    fn check(&self, pair: &Pair, keyring: &Keyring, courier: Option<&Courier>) -> Result<Plan, Error> {
        must_be_idle(pair)?;
        let is_rescue = keyring.current.has_expired();
        if is_rescue && self.pause {
            return refuse("the CA has expired, so no client has access to keep", Advice::run(AGAIN));
        }
        if !is_rescue && keyring.next.is_none() {
            must_be_calm(pair, None)?;
        }
        let what = if keyring.next.is_some() { "the rotation that has begun" } else { "a new CA" };
        let (clients, restarts) = match (self.pause, is_rescue) {
            (true, _) => ("none", "once"),
            (false, true) => ("every client, until it has new files", "once"),
            (false, false) => ("every client that has no files of the new CA; --pause spares them", "up to twice"),
        };
        let plan = vec![
            (if keyring.next.is_some() { "Finishes" } else { "Makes" }, what.into()),
            ("Restarts", format!("each member {restarts}, in turn, with a short pause in writes")),
            ("Locks out", clients.into()),
        ];
        Ok(plan.into_iter().chain(courier.into_iter().flat_map(Courier::plan)).collect())
    }
}

impl Rotation<'_> {
    fn trust_of(&self, node: &Node) -> Trust {
        let ([as_old, as_new], address) = (&self.probes, SocketAddr::new(node.ip, CLIENT_PORT));
        let soon = || Deadline::after(secs(2));
        // Under TLS 1.3 only an answer shows that a certificate was taken.
        let answer = Connection::open(as_new, address, soon()).and_then(|mut etcd| etcd.status(soon()));
        Trust {
            accepts_new: answer.map_or_else(|error| error.is_denial(), |_| true),
            shows_new: shown_by(node, as_new).is_some_and(|shown| self.new.has_signed(&shown)),
            refuses_old: matches!(knock(as_old, address, soon()), Err(DialError::Untrusted(_))),
        }
    }

    fn trust(&self) -> Vec<Trust> {
        self.instance.params.node_ip_map.nodes().iter().map(|node| self.trust_of(node)).collect()
    }

    /// This node keeps the old CA's key to the end, as that is how the command knows to go on.
    fn payload(&self, phase: Phase, node: &Node) -> Result<Payload, Failure> {
        let (payload, is_here) = (self.instance.payload_for(&node.name), node.name == self.instance.node);
        let [old, new] = [self.old, self.new].map(|it| it.certificate().clone());
        let leaf = || self.new.for_node(&node.name, node.ip, self.validity);
        let payload = match phase {
            Phase::AddCa => {
                return Ok(payload.with_bundle(&Bundle::of([old, new])?).with_authorities(self.old, Some(self.new))?);
            }
            Phase::Reissue => return Ok(payload.with_leaf(&leaf()?)?),
            Phase::DropCa => payload.with_bundle(&Bundle::of([new])?),
            Phase::Rescue => payload.with_bundle(&Bundle::of([new])?).with_leaf(&leaf()?)?,
        };
        Ok(if is_here { payload } else { payload.with_authorities(self.new, None)? })
    }

    fn carry_out(&self, phase: Phase, progress: &mut Progress) -> Result<(), Error> {
        let (percent, stage) = match phase {
            Phase::AddCa => (5, "having both members trust the new CA"),
            Phase::Reissue => (45, "giving both nodes certificates of the new CA"),
            Phase::DropCa => (55, "having both members drop the old CA"),
            Phase::Rescue => (5, "replacing the CA and the certificates together"),
        };
        progress.show(percent, stage);
        let verifiers = courier::verifiers(self.instance.agent(progress.deadline), self.courier);
        let delivery = Delivery::checked(&verifiers, self.courier, |node| Ok(self.payload(phase, node)?))?;
        let is_begun = Path::new(NEXT).exists();
        // Kept before the peer gets it, so that a second run goes on with the same CA.
        files::write_durably(Path::new(NEXT), &self.new.0.to_pem()?, 0o600)?;
        let sent = delivery.carry_out(progress, |peer, _| phase.is_done(&[self.trust_of(peer)]));
        if !is_begun && matches!(sent, Err(Error::Refused(_))) {
            files::remove(Path::new(NEXT))?;
        }
        sent?;
        progress.show(percent, stage);
        progress.wait(|_| phase.is_done(&self.trust()).then_some(())).map_err(|why| {
            let again = Advice::run(AGAIN).after("See `podman-etcd status`. To go on from here:");
            Error::Unfinished(format!("{why} while {stage}"), Some(again))
        })
    }
}
