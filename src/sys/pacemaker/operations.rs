//! What commands keep in Pacemaker: each node's claim on the lock, the records of unfinished commands, and the turn.

use std::collections::BTreeMap;

use rules::ops::activity::Turn;
use rules::ops::lock::Stage;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::cib::Cib;
use super::key::{Key, SetKey};
use super::report::{publish_private, query_private};
use crate::deadline::Deadline;
use crate::sys::host::program::{ProgramError, garbage};
use crate::sys::store::versioned::{self, FormatError};

const LOCK: &str = "podman-etcd-lock";
const TURN: &str = "podman_etcd_turn";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub stage: Stage,
    pub command: String,
    pub pid: u32,
    pub beat: u32,
    /// When it was published, in seconds since the epoch. That serves `status`, and never decides who has the lock.
    pub at: i64,
    /// How many commands have held the lock on this node.
    pub held: u64,
}

/// The claims by node, all from one query.
pub struct Claims(BTreeMap<String, Claim>);

impl Claims {
    pub fn query(deadline: Deadline) -> Result<Claims, ProgramError> {
        let values = query_private(LOCK, deadline)?.into_iter().filter(|(_, text)| !text.is_empty());
        let claims = values.map(|(node, text)| match versioned::decode(text.as_bytes()) {
            Ok(claim) => Ok((node, claim)),
            Err(why) => Err(garbage("attrd_updater", format!("{LOCK} of {node} {why}"))),
        });
        claims.collect::<Result<_, _>>().map(Claims)
    }

    pub fn of(&self, node: &str) -> Option<&Claim> {
        self.0.get(node)
    }

    /// Another node's claim that is not free. Any name counts, as `replace` gives the peer a new one.
    pub fn rival_of(&self, node: &str) -> Option<(&str, &Claim)> {
        let rival = self.0.iter().find(|(name, claim)| *name != node && claim.stage != Stage::Free);
        rival.map(|(name, claim)| (name.as_str(), claim))
    }

    /// Whether a command has held the lock since `earlier` was read.
    pub fn was_held_since(&self, earlier: &Claims) -> bool {
        self.0.iter().any(|(node, claim)| claim.held > earlier.of(node).map_or(0, |it| it.held))
    }
}

impl Claim {
    pub fn publish(&self, node: &str, deadline: Deadline) -> Result<(), ProgramError> {
        publish_private(LOCK, node, &versioned::encode(self), deadline)
    }
}

/// A command that has begun to change things, and has not ended.
#[derive(Clone, Serialize, Deserialize)]
pub struct Record<J> {
    /// Its arguments, from the command's name on.
    pub words: Vec<String>,
    /// The node on which it last ran.
    pub node: String,
    /// When it was begun, in seconds since the epoch.
    pub began: i64,
    pub stops_etcd: bool,
    /// A digest of the plan with which it was begun.
    pub plan: String,
    pub journal: J,
}

/// The property that holds a command's record. No command's name has a dot, so no two resources share one.
pub fn record_key(resource: &str, command: &str) -> Key {
    Key::property(&format!("podman_etcd_unfinished_{}.{resource}", command.replace(' ', "_").replace("--", "")))
}

impl<J: Serialize> Record<J> {
    pub fn save(&self, key: &Key, deadline: Deadline) -> Result<(), ProgramError> {
        key.set(Some(&versioned::encode(self)), deadline)
    }
}

impl Cib {
    pub fn record<J: DeserializeOwned>(&self, key: &Key) -> Result<Option<Record<J>>, FormatError> {
        let Key::Property { name } = key else { return Ok(None) };
        self.property(name).map(|text| versioned::decode(text.as_bytes())).transpose()
    }

    /// The properties that hold records for this resource.
    pub fn record_keys(&self, resource: &str) -> Vec<Key> {
        let is_ours = |name: &&str| {
            let rest = name.strip_prefix("podman_etcd_unfinished_").and_then(|rest| rest.split_once('.'));
            rest.is_some_and(|(_, of)| of == resource)
        };
        let pairs = self.0.at("configuration/crm_config/cluster_property_set/nvpair");
        pairs.into_iter().filter_map(|pair| pair.get("name")).filter(is_ours).map(Key::property).collect()
    }

    /// The turn as it was given, whether or not it has ended since.
    pub fn turn(&self) -> Option<Turn> {
        versioned::decode(self.property(TURN)?.as_bytes()).ok()
    }
}

pub fn set_turn(turn: Option<&Turn>, deadline: Deadline) -> Result<(), ProgramError> {
    Key::property(TURN).set(turn.map(versioned::encode).as_deref(), deadline)
}

#[cfg(test)]
mod tests {
    use rules::ops::next::Journal;
    use rules::ops::restore::steps::{Goal, Step};

    use super::*;
    use crate::sys::pacemaker::edit::pairs;

    const RESTORE: &str = r#"{"version":1,"words":["restore","--latest"],"node":"a","began":9,"stops_etcd":true,"plan":"5f","journal":{"goal":{"name":"/b.db","node":"a","revision":1002000000,"was_disabled":false},"done":["stage",{"disable":18446744073709551615}],"begun":"commit"}}"#;
    const A_TURN: &str = r#"{"version":1,"node":"b","member":7,"was_starting":false,"until":3600}"#;

    #[test]
    fn opens_a_version_1_record_and_turn() {
        let pairs = pairs("p", [("podman_etcd_unfinished_restore.etcd", RESTORE), (TURN, A_TURN)]);
        let properties = format!("<crm_config><cluster_property_set>{pairs}</cluster_property_set></crm_config>");
        let cib = Cib::parse(&format!("<cib><configuration><nodes/>{properties}</configuration></cib>")).unwrap();
        let key = record_key("etcd", "restore");
        let record = cib.record::<Journal<Goal, Step>>(&key).unwrap().unwrap();
        assert_eq!(versioned::encode(&record), RESTORE);
        assert_eq!((cib.record_keys("etcd"), cib.record_keys("tcd")), (vec![key], vec![]));
        assert_eq!(versioned::encode(&cib.turn().unwrap()), A_TURN);
    }
}
