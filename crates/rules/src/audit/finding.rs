//! What was found, what is wanted, and the fix.

use std::fmt;

use serde::Serialize;

use crate::state::advice::{Advice, Problem};

#[derive(Debug, Serialize)]
pub struct Finding {
    pub check: Check,
    pub level: Level,
    pub found: String,
    pub wanted: Option<String>,
    pub fix: Option<String>,
    /// The fix with its node and its hint, for the `Next` line.
    #[serde(skip)]
    pub advice: Option<Advice>,
}

/// What a finding is about. Its name is the same in text and in JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Check {
    Agent,
    Alarms,
    Backups,
    Archive,
    Boot,
    BootAlone,
    Certificates,
    Clocks,
    Clone,
    Corosync,
    Data,
    Disk,
    FenceDelay,
    FenceDevice,
    FenceHealth,
    Fencing,
    Image,
    Members,
    Nodes,
    OnlyVoter,
    Operations,
    Orders,
    Outage,
    Pacemaker,
    Parameters,
    Ports,
    Quorum,
    Quota,
    Resource,
    Retries,
    Settings,
    Tune,
    Version,
    Witness,
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Ok,
    /// Advice, which does not count against the node.
    Note,
    Unknown,
    Warning,
    Error,
}

/// A finding that all is well, until `unless` says otherwise.
pub fn found(check: Check, found: impl ToString) -> Finding {
    Finding { check, level: Level::Ok, found: found.to_string(), wanted: None, fix: None, advice: None }
}

impl Finding {
    pub fn but(self, level: Level, wanted: impl Into<String>, fix: impl Into<String>) -> Finding {
        Finding { level, wanted: Some(wanted.into()), fix: Some(fix.into()), ..self }
    }

    pub fn advise(self, level: Level, wanted: impl Into<String>, advice: Advice) -> Finding {
        let line = advice.line();
        Finding { advice: Some(advice), ..self.but(level, wanted, line) }
    }

    pub fn unless(self, is_good: bool, level: Level, wanted: impl Into<String>, fix: impl Into<String>) -> Finding {
        if is_good { self } else { self.but(level, wanted, fix) }
    }
}

/// The first error that would defeat a takeover or a rejoin. A start that is not tried again defeats only a wait.
pub fn first_fault(findings: &[Finding]) -> Option<Problem> {
    let fault = findings.iter().find(|finding| finding.level == Level::Error && finding.check != Check::Retries)?;
    let fix = fault.advice.clone().or_else(|| fault.fix.as_ref().map(Advice::run))?;
    Some(match fault.check {
        Check::Fencing => fix.cures(format!("fencing is {}", fault.found)),
        Check::FenceHealth | Check::Tune => fix.cures(&fault.found),
        check => fix.cures(format!("{check}: {}", fault.found)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_check_prints_its_name_and_fills_a_column() {
        assert_eq!(format!("{:12}|{}", Check::OnlyVoter, Check::FenceHealth), "only-voter  |fence-health");
    }
}
