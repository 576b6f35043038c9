//! `doctor`: audits what the agent relies on. Each finding has what was found, what is wanted, and the fix.

mod backups;
mod certificates;
mod clocks;
mod host;
mod outage;
mod pair;

use std::fmt;

use serde::Serialize;

use super::options::{Layout, Target};
use super::output::{BAD, BOLD, GOOD, POOR, paint, show};
use crate::deadline::Deadline;
use crate::error::Error;
use crate::error::Outcome;
use crate::log::one_line;
use crate::pair::audit::{self, Finding, Level};
use crate::pair::instance::{Instance, PATIENCE};
use crate::pair::look::{Look, joined};
use rules::health::Pair;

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

#[derive(Serialize)]
pub struct Audit {
    version: u32,
    findings: Vec<Finding>,
}

impl Doctor {
    pub fn run(self) -> Outcome {
        let deadline = Deadline::after(PATIENCE);
        let audit = match Instance::find(&self.target, deadline) {
            Ok(instance) => Audit::of(&instance, deadline).1,
            // A Pacemaker that could never start has no resource to be found.
            Err(error @ Error::Unknown(_)) => {
                Audit { version: 1, findings: vec![audit::missing_user(deadline).ok_or(error)?] }
            }
            Err(error) => return Err(error),
        };
        show(self.layout.format, &audit);
        Ok(match audit.findings.iter().map(|finding| finding.level).max() {
            None | Some(Level::Ok | Level::Note) => 0,
            Some(Level::Unknown | Level::Warning) => 1,
            Some(Level::Error) => 2,
        })
    }
}

impl Audit {
    pub fn of(instance: &Instance, deadline: Deadline) -> (Pair, Audit) {
        let agent = &instance.agent(deadline);
        let (Look { pair, settings, .. }, image, knocks, backups, outage, clocks) = std::thread::scope(|scope| {
            let backups = scope.spawn(|| backups::audit(agent));
            let clocks = scope.spawn(|| clocks::audit(agent));
            let outage = scope.spawn(|| outage::forecast(instance, deadline));
            let (image, knocks) = (scope.spawn(|| host::image(agent)), scope.spawn(|| host::knock_on_peer(agent)));
            (
                Look::at(instance, deadline),
                joined(image),
                joined(knocks),
                joined(backups),
                joined(outage),
                joined(clocks),
            )
        });
        let mut findings = pair::pacemaker(&pair);
        findings.extend(settings.into_iter().chain(outage.into_iter().flatten()));
        findings.extend(certificates::audit(agent, &pair).into_iter().chain(clocks));
        findings.extend(host::data(agent, &pair).into_iter().chain([image]).chain(host::ports(&pair, knocks)));
        findings.push(backups);
        // What the agents have found out, unless it has been said in other words.
        let is_new = |it: &Finding| it.level == Level::Ok || findings.iter().all(|known| known.fix != it.fix);
        findings.extend(Vec::from_iter(pair::etcd(agent, &pair).into_iter().chain(pair::agents(&pair)).filter(is_new)));
        (pair, Audit { version: 1, findings })
    }
}

impl fmt::Display for Audit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut findings: Vec<_> = self.findings.iter().collect();
        // The worst come last, where they stay on the screen.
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
