//! `doctor`: audits what the agent relies on. Each finding has what was found, what is wanted, and the fix.

mod certificates;
mod fencing;
mod host;
mod resource;

use std::fmt;
use std::path::Path;

use serde::Serialize;

use super::Outcome;
use super::options::{Layout, Target};
use super::output::{BAD, GOOD, POOR, paint, show};
use super::pair::{Pair, joined};
use super::site::{PATIENCE, Site, Source};
use crate::deadline::Deadline;
use crate::files;
use crate::log::one_line;

const EXAMPLES: &str = "\
Files, disks and images are checked on this node only, so run it on both.
Exits 0 if all is well, 1 for warnings or checks that could not be made, and 2 for errors.

Examples:
  podman-etcd doctor
  podman-etcd doctor --format json | jq '.findings[] | select(.level != \"ok\")'";

pub const COROSYNC_CONF: &str = "/etc/corosync/corosync.conf";

/// Audit fencing, quorum, the resource, certificates, disk space, the image and the ports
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

#[derive(Debug, Serialize)]
struct Finding {
    check: &'static str,
    level: Level,
    found: String,
    wanted: Option<String>,
    fix: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
enum Level {
    Ok,
    Unknown,
    Warning,
    Error,
}

/// A finding that all is well, until `unless` says otherwise.
fn found(check: &'static str, found: impl ToString) -> Finding {
    Finding { check, level: Level::Ok, found: found.to_string(), wanted: None, fix: None }
}

impl Finding {
    fn but(self, level: Level, wanted: impl Into<String>, fix: impl Into<String>) -> Finding {
        Finding { level, wanted: Some(wanted.into()), fix: Some(fix.into()), ..self }
    }

    fn unless(self, is_good: bool, level: Level, wanted: impl Into<String>, fix: impl Into<String>) -> Finding {
        if is_good { self } else { self.but(level, wanted, fix) }
    }
}

impl Doctor {
    pub fn run(self) -> Outcome {
        let deadline = Deadline::after(PATIENCE);
        let (_, audit) = Audit::of(&Site::find(&self.target, deadline)?, deadline);
        show(self.layout.format, &audit);
        Ok(match audit.findings.iter().map(|finding| finding.level).max() {
            None | Some(Level::Ok) => 0,
            Some(Level::Unknown | Level::Warning) => 1,
            Some(Level::Error) => 2,
        })
    }
}

impl Audit {
    pub fn of(site: &Site, deadline: Deadline) -> (Pair, Audit) {
        let agent = &site.agent(deadline);
        let (pair, image, knocks) = std::thread::scope(|scope| {
            let (image, knocks) = (scope.spawn(|| host::image(agent)), scope.spawn(|| host::knock_on_peer(agent)));
            (Pair::look(site, deadline), joined(image), joined(knocks))
        });
        let mut findings = host::pacemaker(&pair);
        match site.cib.as_ref().filter(|_| site.source != Source::LocalFiles) {
            Some(cib) => {
                let corosync = files::read(Path::new(COROSYNC_CONF), 1 << 20).ok().flatten();
                findings.extend(fencing::fencing(cib));
                findings.extend(fencing::quorum(cib, corosync.as_deref().map(String::from_utf8_lossy).as_deref()));
                findings.extend(resource::audit(cib, &site.resource));
            }
            None => findings.push(found("resource", "in no CIB").but(
                Level::Error,
                "a podman-etcd clone",
                "pcs resource config",
            )),
        }
        findings.extend(certificates::audit(agent, &pair));
        findings.extend(host::data(agent, &pair).into_iter().chain([image]).chain(host::ports(&pair, knocks)));
        (pair, Audit { version: 1, findings })
    }
}

impl fmt::Display for Audit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut findings: Vec<_> = self.findings.iter().collect();
        // The worst come last, where they stay on the screen.
        findings.sort_by_key(|finding| finding.level);
        for Finding { check, level, found, wanted, fix } in findings {
            let level = match level {
                Level::Ok => paint(GOOD, "ok     "),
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

/// The fixes that a list of findings asks for.
#[cfg(test)]
fn fixes(findings: Vec<Finding>) -> Vec<String> {
    findings.into_iter().filter_map(|finding| finding.fix).collect()
}
