//! What a node shows on its peer's screen. Notes travel with the report, and no rule reads them.

use serde::{Deserialize, Serialize};

use super::advice::Concern;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Notes {
    /// The step that fails, in the failing program's own words.
    pub setback: Option<Concern>,
    /// The wait that takes a person to end.
    pub waiting: Option<Concern>,
    /// Why this node could not be brought back, were it lost now.
    pub weakness: Option<Concern>,
    /// The last request to try the next launch that `weakness` answers.
    pub tried: Option<String>,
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
