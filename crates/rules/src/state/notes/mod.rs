//! What a node shows in its peer's `status`. Notes travel with the report, and no rule reads them.

mod tls;
mod trial;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::advice::Problem;
use super::etcd::NO_ROLE;
use super::version::EtcdVersion;
pub use tls::Tls;
pub use trial::{Answer, Next, Trial};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, remote = "Self")]
pub struct Notes {
    /// The step that fails, in the failing program's own words.
    #[serde(rename = "setback")]
    pub failed_step: Option<Problem>,
    /// The wait that takes a person to end.
    pub waiting: Option<Problem>,
    /// That wait is for an etcd that denies this node's user. It has no key, and is recovered on decoding.
    #[serde(skip)]
    pub waits_for_role: bool,
    /// Why this node could not be brought back, were it lost now.
    #[serde(rename = "weakness")]
    pub rejoin_problem: Option<Problem>,
    /// Why this node's disk could not take a second copy of the database.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shortage: Option<Problem>,
    /// The last request for a trial, and its answer. The last release answers only with `rejoin_problem`, under the key
    /// `weakness`.
    pub tried: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answer: Option<Answer>,
    /// The version of etcd that this node's next start would run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_version: Option<EtcdVersion>,
    /// What the running etcd speaks with its peer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
    /// Digests of the CA bundle on disk, and of the layers that etcd runs from.
    pub bundle: Option<String>,
    pub build: Option<String>,
    /// The parameter `image` that this instance was started with.
    pub image: Option<String>,
    /// A digest of the file of etcd's settings.
    pub settings: Option<String>,
    /// The command that runs on this node, and beside which no other may.
    pub job: Option<String>,
    /// This node's agent can keep a promise to a witness.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub knows_witness: bool,
}

impl Notes {
    /// Notes the wait. A report names a missing role only in the wait's text, which becomes a fact here.
    pub fn set_waiting(&mut self, wait: Option<Problem>) {
        self.waits_for_role = wait.as_ref().is_some_and(|wait| wait.why.contains(NO_ROLE));
        self.waiting = wait;
    }
}

impl Serialize for Notes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Notes::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Notes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Notes, D::Error> {
        // This is the derived decoder, which `remote = "Self"` makes an inherent function.
        let mut notes = Notes::deserialize(deserializer)?;
        let wait = notes.waiting.take();
        notes.set_waiting(wait);
        Ok(notes)
    }
}
