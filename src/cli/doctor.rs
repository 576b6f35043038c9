//! `doctor`: each finding, with what was found, what is wanted, and the fix.

use std::fmt;

use super::options::{Layout, Target};
use super::output::{BAD, BOLD, GOOD, POOR, paint, show};
use crate::error::Outcome;
use crate::log::one_line;
use crate::pair::audit::{Finding, Level};
use crate::pair::doctor::Audit;

const EXAMPLES: &str = "\
Files, disks and images are checked on this node only, so run it on both.
Exits 0 if there are at most notes, 1 for warnings or checks that could not be made, and 2 for errors.

Examples:
  podman-etcd doctor
  podman-etcd doctor --format json | jq '.findings[] | select(.level != \"ok\")'";

/// Audit fencing, quorum, the resource, certificates, clocks, disk space, the image, the ports and backups
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Doctor {
    #[command(flatten)]
    layout: Layout,
    #[command(flatten)]
    target: Target,
}

impl Doctor {
    pub fn run(self) -> Outcome {
        let audit = Audit::take(&self.target)?;
        show(self.layout.format, &audit);
        Ok(match audit.findings.iter().map(|finding| finding.level).max() {
            None | Some(Level::Ok | Level::Note) => 0,
            Some(Level::Unknown | Level::Warning) => 1,
            Some(Level::Error) => 2,
        })
    }
}

impl fmt::Display for Audit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut findings: Vec<_> = self.findings.iter().collect();
        // The worst come last, where they do not scroll out of sight.
        findings.sort_by_key(|finding| finding.level);
        for Finding { check, level, found, wanted, fix, .. } in findings {
            let level = match level {
                Level::Ok => paint(GOOD, "ok     "),
                Level::Note => paint(BOLD, "note   "),
                Level::Unknown => paint(POOR, "unknown"),
                Level::Warning => paint(POOR, "warning"),
                Level::Error => paint(BAD, "error  "),
            };
            writeln!(f, "{level}  {check:12}  {}", one_line(found))?;
            for (label, text) in [("wanted", wanted), ("fix", fix)] {
                text.iter().try_for_each(|text| writeln!(f, "{label:>21}: {}", one_line(text)))?;
            }
        }
        Ok(())
    }
}
