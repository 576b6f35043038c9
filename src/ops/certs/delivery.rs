//! Gives both nodes new certificates, in such an order that a refusal leaves neither worse off.

use std::time::Duration;

use rules::state::advice::Advice;

use crate::deadline::{Deadline, millis, secs};
use crate::engine::payload::Payload;
use crate::engine::verifiers::Verifiers;
use crate::error::Error;
use crate::ops::Run;
use crate::ops::peer;
use crate::pair::instance::{Instance, PATIENCE};

/// Over ssh the peer goes first, so that its refusal changes nothing. A file comes second: the peer may be dead, or unable
/// to start its etcd and show the file's arrival until this node has its own.
pub fn order(run: &mut Run) -> Result<Vec<String>, Error> {
    let own = run.known()?.node.clone();
    Ok(match run.mapped_peer()? {
        Some(peer) if peer.route.is_ok() => vec![peer.node.clone(), own],
        Some(peer) => vec![own, peer.node.clone()],
        None => vec![own],
    })
}

/// The peer's payload is checked here too, as the peer may get its file later, or run a release that checks nothing.
pub fn verifiers(run: &mut Run) -> Result<Verifiers, Error> {
    Ok(peer::verifiers(run.known()?.agent(Deadline::after(PATIENCE)), run.mapped_peer()?.as_deref()))
}

pub fn give(run: &mut Run, payload: &Payload, has_arrived: impl Fn() -> bool) -> Result<(), Error> {
    if payload.node == run.known()?.node {
        return Ok(payload.install(Deadline::after(PATIENCE))?);
    }
    run.peer(&payload.node)?.deliver(payload, run, |_| has_arrived())
}

/// etcd reads its certificate at each handshake, so this only outlasts a restart.
const TAKES_EFFECT: Duration = secs(10);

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
