//! This node's last proven backup.

use std::fmt;

use jiff::Timestamp;
use serde::Serialize;

use super::spans::ArchiveView;
use crate::deadline::secs;
use crate::engine::agent::Agent;
use crate::engine::failure::Failure;
use crate::engine::{archive, backup};
use crate::format::age;

#[derive(Serialize)]
pub struct LastBackup {
    /// `None` if there is none.
    pub taken: Option<Timestamp>,
    path: Option<String>,
    /// Whether the settings name a remote.
    pub has_remote: bool,
    /// When the newest that has been sent off-site was taken.
    pub off_site: Option<Timestamp>,
    /// `None` if the log has never been archived here.
    pub archive: Option<ArchiveView>,
}

impl LastBackup {
    pub fn of(agent: &Agent) -> Result<LastBackup, Failure> {
        let settings = backup::settings(agent)?;
        let mut own = backup::catalog(&settings, secs(1))?.own(&agent.node.name, &agent.resource);
        // One that a wrong clock has put in the future would look fresh for a long time.
        own.retain(|it| it.about.taken <= Timestamp::now());
        let counts = |remote| settings.to.is_empty() || settings.to.contains(remote);
        let here = own.iter().find(|it| it.is_proven());
        Ok(LastBackup {
            taken: here.map(|it| it.about.taken),
            path: here.map(|it| it.path.display().to_string()),
            archive: ArchiveView::of(
                &archive::folder(&settings, &agent.resource),
                &agent.node.name,
                settings.to.first(),
            ),
            has_remote: !settings.to.is_empty(),
            off_site: own.iter().find(|it| it.sound_at().iter().any(counts)).map(|it| it.about.taken),
        })
    }
}

impl fmt::Display for LastBackup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.taken {
            Some(taken) => write!(f, "the last proven backup here is {} old", age(taken))?,
            None => f.write_str("there is no proven backup here")?,
        }
        match self.off_site {
            Some(taken) => write!(f, "; the last one sent off-site is {} old", age(taken)),
            None if self.has_remote => f.write_str("; none has been sent off-site"),
            None => Ok(()),
        }
    }
}
