//! `certs renew`: new certificates and keys for both nodes, from the same CA.

use rules::ops::certs::Renew as Step;
use rules::ops::next::Next;
use rules::ops::{Plan, refuse};
use rules::state::advice::Advice;

use super::delivery;
use super::keyring::{Keyring, name_of, shown_by};
use crate::engine::failure::Failure;
use crate::engine::payload::Payload;
use crate::error::Error;
use crate::ops::{Earlier, JournalOf, Operation, Proposal, Run};
use crate::sys::certs::authority::Validity;

pub struct Renew {
    days: u32,
    /// The checked files of the last plan, in the order in which the nodes get them.
    payloads: Vec<Payload>,
}

impl Renew {
    pub fn new(days: u32) -> Renew {
        Renew { days, payloads: Vec::new() }
    }
}

impl Operation for Renew {
    /// The name of the CA that issues.
    type Goal = String;
    type Step = Step;
    const NAME: &str = "certs renew";

    fn arguments(&self) -> Vec<String> {
        super::days_argument(self.days).into_iter().collect()
    }

    fn question(&self) -> Option<String> {
        Some("Renew them?".into())
    }

    fn plan(&mut self, run: &mut Run, earlier: Option<&Earlier<Self>>) -> Result<Proposal<String>, Error> {
        let (instance, days) = (run.instance()?, self.days);
        let keyring = Keyring::open(&instance)?;
        let (issuer, ca) = (keyring.issuer(), name_of(keyring.issuer()));
        if issuer.has_expired() {
            return refuse("the CA itself has expired", Advice::run("podman-etcd certs rotate-ca"));
        }
        let earlier = earlier.filter(|it| it.is_recent && it.has_same_arguments && it.journal.goal == ca);
        let mut nodes = delivery::order(run)?;
        nodes.retain(|node| earlier.is_none_or(|it| !it.journal.has_done(&Step(node.clone()))));
        let verifiers = delivery::verifiers(run)?;
        let validity = Validity { since: verifiers.safe_start(issuer.certificate()), days };
        let payload = |name: &String| {
            let node = instance.params.node_ip_map.get(name).ok_or(Failure::NoPeer)?;
            let payload = instance.payload_for(name).with_leaf(&issuer.for_node(name, node.ip, validity)?)?;
            Ok::<_, Error>(verifiers.check(&payload).map(|()| payload)?)
        };
        self.payloads = nodes.iter().map(payload).collect::<Result<_, _>>()?;
        let mut plan = Plan::from(
            nodes.iter().map(|node| ("Renews", format!("the certificate of {node}, for {days} days, from {ca}"))),
        );
        plan.extend(run.mapped_peer()?.map(|peer| peer.plan()));
        Ok(if earlier.is_some() { Proposal::Finish(plan) } else { Proposal::Begin(plan, ca) })
    }

    fn next(&mut self, _: &mut Run, journal: &JournalOf<Self>) -> Result<Next<Step>, Error> {
        let steps = self.payloads.iter().map(|payload| Step(payload.node.clone()));
        Ok(journal.first_due(steps).unwrap_or(Next::done(format!("Renewed, for {} days.", self.days))))
    }

    fn act(&mut self, run: &mut Run, _: &String, Step(name): &Step) -> Result<(), Error> {
        let instance = run.known()?;
        let found =
            self.payloads.iter().find(|payload| payload.node == *name).zip(instance.params.node_ip_map.get(name));
        let ((payload, node), keyring) = (found.ok_or(Failure::NoPeer)?, Keyring::open(&instance)?);
        let (probe, sent) =
            (keyring.probe(keyring.issuer())?, payload.contents().ok().and_then(|contents| contents.leaf));
        delivery::give(run, payload, || {
            sent.as_ref().zip(shown_by(node, &probe)).is_some_and(|(sent, shown)| *sent.own() == shown)
        })?;
        // An etcd that shows another certificate must not keep the second node from getting its own.
        let is_last = self.payloads.last().is_some_and(|last| last.node == *name);
        self.payloads.iter().filter(|_| is_last).try_for_each(|payload| delivery::confirm(&instance, payload))
    }
}
