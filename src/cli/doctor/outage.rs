//! The outage to expect when each node is lost, term by term, from the settings in force.

use crate::cli::audit::{self, Finding, found};
use crate::cli::site::{Site, Source};
use crate::deadline::Deadline;
use crate::sys::pacemaker::ask;
use crate::sys::pacemaker::status::Status;

/// Neither has a setting. Both are as measured in the lab, with a small database.
const PACEMAKER_MS: u64 = 1000;
const AGENT_MS: u64 = 700;

pub fn forecast(site: &Site, deadline: Deadline) -> Option<Vec<Finding>> {
    let cib = site.cib.as_ref().filter(|_| site.source == Source::Cib)?;
    let totem = |name: &str| {
        let line = ask("corosync-cmapctl", &["-g", &format!("runtime.config.totem.{name}")], deadline).ok()?;
        line.rsplit_once('=')?.1.trim().parse().ok()
    };
    let (token, consensus) = (totem("token")?, totem("consensus")?);
    let status = Status::query(deadline).ok().filter(Status::fencing_is_on)?;
    let delays = audit::longest_delays(cib, &status, &site.pair());
    Some(delays.into_iter().map(|(node, delay)| found("outage", sum(node, token, consensus, delay))).collect())
}

fn sum(node: &str, token_ms: u64, consensus_ms: u64, delay_ms: u64) -> String {
    let terms = [
        ("token", token_ms),
        ("consensus", consensus_ms),
        ("Pacemaker", PACEMAKER_MS),
        ("fence delay", delay_ms),
        ("agent", AGENT_MS),
    ];
    let seconds = |millis: u64| millis as f64 / 1000.0;
    let total: f64 = terms.iter().map(|(_, millis)| seconds(*millis)).sum();
    let terms = terms.map(|(name, millis)| format!("{name} {:.1}", seconds(millis))).join(" + ");
    format!("about {total:.0} s and the fence device's time, if {node} is lost: {terms}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_terms_add_up() {
        assert_eq!(
            sum("a", 3000, 3600, 10_000),
            "about 18 s and the fence device's time, if a is lost: \
             token 3.0 + consensus 3.6 + Pacemaker 1.0 + fence delay 10.0 + agent 0.7"
        );
    }
}
