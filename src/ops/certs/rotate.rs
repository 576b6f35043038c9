//! `certs rotate-ca`: replaces the CA. The agents restart the members in turn for each new bundle.

use std::net::SocketAddr;
use std::path::Path;

use rules::ops::certs::rotation::{Goal, Keys, Sight, Step, check, next, outcome};
use rules::ops::certs::{Phase, Trust};
use rules::ops::next::Next;

use super::delivery;
use super::keyring::{Keyring, name_of, shown_by};
use crate::config::params::{CLIENT_PORT, Node};
use crate::deadline::{Deadline, secs};
use crate::engine::failure::Failure;
use crate::engine::payload::Payload;
use crate::error::Error;
use crate::files;
use crate::ops::{Earlier, JournalOf, Operation, Proposal, Run};
use crate::pair::instance::{Instance, PATIENCE};
use crate::sys::certs::Bundle;
use crate::sys::certs::authority::{Authority, NEXT, Validity};
use crate::sys::etcd::client::{Connection, knock};
use crate::sys::etcd::tls::{Credentials, DialError};
use rules::ops::certs::rotation::must_be_able_to_pause;
use rules::ops::refuse;

pub struct RotateCa {
    pauses: bool,
    days: u32,
    /// What the last plan was made with.
    rotation: Option<Rotation>,
}

struct Rotation {
    old: Authority,
    new: Authority,
    keys: Keys,
    /// These dial as a client of the old CA, and as one of the new.
    probes: [Credentials; 2],
    validity: Validity,
    nodes: Vec<String>,
}

impl RotateCa {
    pub fn new(pauses: bool, days: u32) -> RotateCa {
        RotateCa { pauses, days, rotation: None }
    }

    fn rotation(&self) -> Result<&Rotation, Error> {
        self.rotation.as_ref().ok_or(Error::LookAgain)
    }
}

impl Operation for RotateCa {
    type Goal = Goal;
    type Step = Step;
    const NAME: &str = "certs rotate-ca";

    fn arguments(&self) -> Vec<String> {
        self.pauses.then(|| "--pause".into()).into_iter().chain(super::days_argument(self.days)).collect()
    }

    fn question(&self) -> Option<String> {
        Some("Replace the CA?".into())
    }

    fn plan(&mut self, run: &mut Run, earlier: Option<&Earlier<Self>>) -> Result<Proposal<Goal>, Error> {
        let (instance, pair) = (run.instance()?, run.look()?);
        let (mut keyring, verifiers) = (Keyring::open(&instance)?, delivery::verifiers(run)?);
        // A CA that a wrong clock made would hold every later rotation up. One clock alone cannot tell that it did.
        keyring.next = keyring.next.filter(|next| next.is_in_date() || !verifiers.clocks_agree());
        let is_meant = |authority: &Authority| earlier.is_some_and(|it| it.journal.goal.ca == name_of(authority));
        let is_over = is_meant(&keyring.current)
            || keyring.next.as_ref().is_some_and(|next| next.certificate() == keyring.current.certificate());
        // Only a node with both keys can go on. This one may not have got the new one yet, or has deleted the old.
        let has_both = !is_over && keyring.next.as_ref().is_some_and(is_meant);
        if let Some(earlier) = earlier {
            must_be_able_to_pause(&earlier.journal, self.pauses)?;
            let is_peers = pair.peer.as_ref().is_some_and(|peer| peer.name == earlier.node) && !has_both;
            if is_peers && earlier.is_left_there(&pair) && earlier.has_same_arguments {
                return Ok(Proposal::FinishThere);
            }
            // That node may still trust the old CA, and have its key.
            if is_peers && (is_over || earlier.is_left_there(&pair)) {
                let there = run.again(self);
                return refuse(
                    format!("only {} can finish the rotation that it has begun", earlier.node),
                    there.on(&earlier.node),
                );
            }
        }
        let (since, old) = (verifiers.safe_start(keyring.current.certificate()), keyring.current.clone());
        let keys = Keys { has_expired: old.has_expired(), is_begun: is_over || keyring.next.is_some(), is_over };
        let new =
            if is_over { old.clone() } else { keyring.next.clone().map_or_else(|| Authority::create(since), Ok)? };
        verifiers.check_ca(new.certificate())?;
        let mut plan = check(&pair, keys, &name_of(&old), self.pauses)?;
        plan.extend(run.mapped_peer()?.map(|peer| peer.plan()));
        let proposal =
            if is_meant(&new) { Proposal::Finish(plan) } else { Proposal::Begin(plan, Goal { ca: name_of(&new) }) };
        keyring.next = Some(new.clone());
        let (probes, validity) = ([keyring.probe(&old)?, keyring.probe(&new)?], Validity { since, days: self.days });
        self.rotation = Some(Rotation { old, new, keys, probes, validity, nodes: delivery::order(run)? });
        Ok(proposal)
    }

    fn next(&mut self, run: &mut Run, journal: &JournalOf<Self>) -> Result<Next<Step>, Error> {
        let (rotation, instance) = (self.rotation()?, run.known()?);
        let keys = Keys { is_over: rotation.keys.is_over || journal.has_done(&Step::Retire), ..rotation.keys };
        let members = Vec::from_iter(instance.params.node_ip_map.nodes().iter().map(|node| rotation.trust_of(node)));
        match next(journal, &Sight { keys, pauses: self.pauses, nodes: &rotation.nodes, members: &members }) {
            Some(step) => Ok(step),
            None => Ok(journal.until_redundant(&*run.look()?).unwrap_or(outcome(self.pauses && !keys.is_over))),
        }
    }

    fn act(&mut self, run: &mut Run, _: &Goal, step: &Step) -> Result<(), Error> {
        let (rotation, instance) = (self.rotation()?, run.known()?);
        let Step::Give(phase, name) = step else {
            let payload = instance.payload_for(&instance.node).with_authorities(&rotation.new, None)?;
            return Ok(payload.install(Deadline::after(PATIENCE))?);
        };
        let nodes = &instance.params.node_ip_map;
        // Both nodes' files are checked before either gets its own.
        if rotation.nodes.first() == Some(name) {
            let verifiers = delivery::verifiers(run)?;
            nodes
                .nodes()
                .iter()
                .try_for_each(|node| Ok::<_, Error>(verifiers.check(&rotation.payload(&instance, *phase, node)?)?))?;
        }
        let (node, is_begun) = (nodes.get(name).ok_or(Failure::NoPeer)?, Path::new(NEXT).exists());
        // The key is kept before the peer gets it, so that a second run goes on with the same CA.
        files::write_durably(Path::new(NEXT), &rotation.new.0.to_pem()?, 0o600)?;
        let given = delivery::give(run, &rotation.payload(&instance, *phase, node)?, || {
            phase.is_done(&[rotation.trust_of(node)])
        });
        if !is_begun && matches!(given, Err(Error::Refused(_))) {
            files::remove(Path::new(NEXT))?;
        }
        given
    }
}

impl Rotation {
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

    /// This node keeps the old CA's key to the end, as that is how the command knows to go on.
    fn payload(&self, instance: &Instance, phase: Phase, node: &Node) -> Result<Payload, Failure> {
        let (payload, is_here) = (instance.payload_for(&node.name), node.name == instance.node);
        let [old, new] = [&self.old, &self.new].map(|it| it.certificate().clone());
        let leaf = || self.new.for_node(&node.name, node.ip, self.validity);
        let payload = match phase {
            Phase::AddCa => {
                return Ok(payload
                    .with_bundle(&Bundle::of([old, new])?)
                    .with_authorities(&self.old, Some(&self.new))?);
            }
            Phase::Reissue => return Ok(payload.with_leaf(&leaf()?)?),
            Phase::DropCa => payload.with_bundle(&Bundle::of([new])?),
            Phase::Rescue => payload.with_bundle(&Bundle::of([new])?).with_leaf(&leaf()?)?,
        };
        Ok(if is_here { payload } else { payload.with_authorities(&self.new, None)? })
    }
}
