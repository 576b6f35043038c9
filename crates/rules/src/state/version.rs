//! Which etcd an image holds.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct EtcdVersion {
    pub major: u32,
    pub minor: u32,
    pub patch: u32,
}

impl EtcdVersion {
    /// Reads the output of `etcd --version`, or a bare version such as `3.5.30`.
    pub fn parse(text: &str) -> Option<Self> {
        let labelled = text.lines().find_map(|line| line.trim().strip_prefix("etcd Version:"));
        let version = labelled.unwrap_or(text).trim();
        let release = version.strip_prefix('v').unwrap_or(version).split(['-', '+']).next()?;
        match release.split('.').map(str::parse).collect::<Result<Vec<_>, _>>().ok()?[..] {
            [major, minor, patch] => Some(Self { major, minor, patch }),
            _ => None,
        }
    }

    pub fn is_at_least(self, major: u32, minor: u32) -> bool {
        (self.major, self.minor) >= (major, minor)
    }

    /// Whether this version can join `cluster`. A member is of its cluster's minor version, or of the next.
    pub fn can_join(self, cluster: EtcdVersion) -> bool {
        self.is_at_least(cluster.major, cluster.minor)
            && !self.is_at_least(cluster.major, cluster.minor.saturating_add(2))
    }
}

impl fmt::Display for EtcdVersion {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}
