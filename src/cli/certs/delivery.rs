//! Gives both nodes new certificates, in such an order that a refusal leaves neither worse off.

use std::time::Duration;

use rules::state::advice::Advice;

use crate::cli::courier::Courier;
use crate::cli::progress::Progress;
use crate::config::params::Node;
use crate::deadline::{Deadline, millis, secs};
use crate::engine::payload::Payload;
use crate::engine::verifiers::Verifiers;
use crate::error::Error;
use crate::pair::instance::{Instance, PATIENCE};

/// etcd reads its certificate at each handshake, so this only outlasts a restart.
const TAKES_EFFECT: Duration = secs(10);

pub struct Delivery<'a> {
    own: Payload,
    peers: Option<(&'a Node, &'a Courier, Payload)>,
}

impl<'a> Delivery<'a> {
    /// Both parcels are checked here too, as the peer may get its file later, or run a release that checks nothing.
    pub fn checked(
        verifiers: &'a Verifiers,
        courier: Option<&'a Courier>,
        payload: impl Fn(&Node) -> Result<Payload, Error>,
    ) -> Result<Delivery<'a>, Error> {
        let peer = verifiers.agent.peer.as_ref().zip(courier);
        let peers = peer.map(|(node, courier)| payload(node).map(|it| (node, courier, it))).transpose()?;
        let delivery = Delivery { own: payload(&verifiers.agent.node)?, peers };
        delivery.payloads().try_for_each(|payload| verifiers.check(payload))?;
        Ok(delivery)
    }

    pub fn payloads(&self) -> impl Iterator<Item = &Payload> {
        [&self.own].into_iter().chain(self.peers.as_ref().map(|(_, _, payload)| payload))
    }

    /// Over ssh the peer goes first, so that its refusal changes nothing. A file comes second: the peer may be dead,
    /// or unable to start its etcd and show the file's arrival until this node has its own.
    pub fn carry_out(
        &self,
        progress: &mut Progress,
        has_arrived: impl Fn(&Node, &Payload) -> bool,
    ) -> Result<(), Error> {
        let Some((peer, courier, payload)) = &self.peers else { return Ok(self.own.install(progress.deadline)?) };
        if courier.route.is_err() {
            self.own.install(progress.deadline)?;
        }
        courier.deliver(payload, progress, || has_arrived(peer, payload))?;
        if courier.route.is_ok() {
            self.own.install(progress.deadline)?;
        }
        Ok(())
    }
}

/// Fails if the node's etcd answers with another certificate than the one that it has been given.
pub fn confirm(instance: &Instance, payload: &Payload) -> Result<(), Error> {
    let leaf = payload.contents().ok().and_then(|contents| contents.leaf);
    let Some((leaf, node)) = leaf.zip(instance.params.node_ip_map.get(&payload.node)) else { return Ok(()) };
    let verifiers = Verifiers { agent: instance.agent(Deadline::after(PATIENCE)), clocks: Vec::new() };
    let is_in_use = || verifiers.present(&leaf, node).is_none_or(|it| it.shown.first() == Some(leaf.own()));
    if Deadline::after(TAKES_EFFECT).poll(millis(300), is_in_use) {
        return Ok(());
    }
    let why = format!("the new certificate is in place, but etcd on {} goes on showing another", node.name);
    Err(Error::Unfinished(why, Some(Advice::run("podman-etcd restart"))))
}
