//! Moves leadership away from a member well before a command takes that member out.

use rules::effects::CLIENTS_RETRY;
use rules::state::etcd::Who;

use super::backup::cured;
use super::progress::Progress;
use crate::deadline::{Deadline, secs};
use crate::engine::failure::Failure;
use crate::engine::observe;
use crate::error::Error;
use crate::pair::instance::Instance;

/// Returns once the member follows, or is the only voter.
pub fn take_from(instance: &Instance, name: &str, progress: &mut Progress) -> Result<(), Error> {
    let agent = instance.agent(progress.deadline);
    let node = instance.params.node_ip_map.get(name).ok_or(Failure::NoPeer)?;
    let other = if *node == agent.node { Who::Peer } else { Who::Me };
    let follows = progress.wait(|progress| {
        let etcd = observe::etcd::ask(&agent, node, secs(2));
        let status = etcd.serving()?;
        let Some(heir) = status.member(other).filter(|heir| !heir.learner && status.leads()) else {
            return Some(Ok(()));
        };
        let handed = agent.connect(node).and_then(|mut it| Ok(it.move_leader(heir.id, Deadline::after(secs(3)))?));
        progress.deadline.sleep(CLIENTS_RETRY);
        handed.err().map(Err)
    });
    follows.map_err(Failure::CutShort)?.map_err(|failure| cured(&agent, failure))
}
