//! Notes which cluster each restored or rebuilt one came from. No rule reads this, and a lost note makes two lines of
//! one.
//!
//! The node that makes the new cluster keeps the note beside its data, and in an attribute for the peer. Descriptions
//! of backups carry it on, beyond the loss of both nodes.

use std::path::Path;

use rules::ops::backup::descent::Descent;
use rules::state::log::ClusterId;
use serde::{Deserialize, Serialize};

use crate::deadline::secs;
use crate::engine::agent::Agent;
use crate::engine::failure::Failure;
use crate::sys::etcd::wal;
use crate::sys::pacemaker::{self, cib::Cib};
use crate::sys::store::backups::Backup;
use crate::sys::store::versioned;
use crate::{files, log};

const FILE: &str = "descent.json";
const FILE_LIMIT: usize = 64 << 10;
pub const ATTRIBUTE: &str = "podman_etcd_descent";
const MOST_STORED: usize = 256;
/// The most links that the attribute holds. The peer's descriptions have the older ones.
const MOST_PUBLISHED: usize = 8;

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    /// The links between clusters. Each is `CHILD:PARENT`, and the newest comes first.
    links: Vec<String>,
}

/// The descent that the descriptions of these backups give.
pub fn described<'a>(backups: impl IntoIterator<Item = &'a Backup>) -> Descent {
    let mut descent = Descent::default();
    for about in backups.into_iter().map(|it| &it.about) {
        descent.add(&about.cluster, about.ancestors.as_deref().unwrap_or_default());
    }
    descent
}

/// The descent that the descriptions of these backups give, with what either node has noted.
pub fn known<'a>(agent: &Agent, backups: impl IntoIterator<Item = &'a Backup>) -> Descent {
    let (mut descent, stored) = (described(backups), stored(agent));
    let cib = Cib::query(agent.deadline.within(secs(3))).ok();
    let pairs = cib.iter().flat_map(|cib| cib.0.all("nvpair")).filter(|pair| pair.has("name", ATTRIBUTE));
    let published = pairs.filter_map(|pair| pair.get("value")).flat_map(|links| links.split(','));
    for (child, parent) in stored.links.iter().map(String::as_str).chain(published).filter_map(|it| it.split_once(':'))
    {
        descent.add(child, &[parent.into()]);
    }
    descent
}

/// Notes the descent of the data that an order has just made from this node's own.
pub fn note_rebuilt(agent: &Agent) {
    let recorded = || Some(agent.store.record().ok()??.identity.cluster);
    if let Some(parent) = cluster_in(&agent.params.data_dir).or_else(recorded) {
        note(agent, &agent.store.rebuilt(), &[parent.to_string()]);
    }
}

/// Notes the descent of the new data in `data_dir`, before it is in force. The parent comes first among the
/// `ancestors`.
pub fn note(agent: &Agent, data_dir: &Path, ancestors: &[String]) {
    let Some(child) = cluster_in(data_dir).filter(|_| !ancestors.is_empty()) else { return };
    let children = [child.to_string()].into_iter().chain(ancestors.iter().cloned());
    let mut links = Vec::from_iter(children.zip(ancestors).map(|(child, parent)| format!("{child}:{parent}")));
    let older = Vec::from_iter(stored(agent).links.into_iter().filter(|link| !links.contains(link)));
    // The links of the data in force stay near the top, as the new data may never take its place.
    links.splice(1..1, older);
    links.truncate(MOST_STORED);
    let published = links[..links.len().min(MOST_PUBLISHED)].join(",");
    for outcome in [store(agent, &Stored { links }), publish(agent, &published)] {
        outcome.unwrap_or_else(|error| {
            log::warn(format_args!("cannot record which cluster the new one was made from: {error}"))
        });
    }
}

fn cluster_in(data_dir: &Path) -> Option<ClusterId> {
    Some(wal::read(data_dir).ok()??.identity.cluster)
}

fn stored(agent: &Agent) -> Stored {
    let text = files::read(&agent.store.durable(FILE), FILE_LIMIT).ok().flatten();
    text.and_then(|text| versioned::decode(&text).ok()).unwrap_or_default()
}

fn store(agent: &Agent, stored: &Stored) -> Result<(), Failure> {
    Ok(files::write_durably(&agent.store.durable(FILE), versioned::encode(stored).as_bytes(), 0o600)?)
}

fn publish(agent: &Agent, links: &str) -> Result<(), Failure> {
    let arguments = ["--type=nodes", "--node", &agent.node.name, "--name", ATTRIBUTE, "--update", links];
    Ok(pacemaker::ask("crm_attribute", &arguments, agent.deadline.within(secs(2))).map(drop)?)
}
