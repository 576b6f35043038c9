//! What a node shows on its peer's screen. Notes travel with the report, and no rule reads them.

mod tls;
mod trial;

use serde::{Deserialize, Serialize};

use super::advice::Problem;
use super::version::EtcdVersion;
pub use tls::Tls;
pub use trial::{Answer, Next, Trial};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Notes {
    /// The step that fails, in the failing program's own words.
    #[serde(rename = "setback")]
    pub failed_step: Option<Problem>,
    /// The wait that takes a person to end.
    pub waiting: Option<Problem>,
    /// Why this node could not be brought back, were it lost now.
    #[serde(rename = "weakness")]
    pub rejoin_problem: Option<Problem>,
    /// Why its disk could not take a second copy of the database.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shortage: Option<Problem>,
    /// The last request for a trial, and its answer. The last release answers with `weakness` alone.
    pub tried: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answer: Option<Answer>,
    /// The etcd that its next start would run.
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
}
