//! Pacemaker's memory of its fencings. That ends when both nodes are down.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::ask;
use super::xml::Element;
use crate::deadline::Deadline;
use crate::sys::host::program::ProgramError;

const STONITH_ADMIN: &str = "stonith_admin";

/// A try that is still under way does not count.
pub fn last_failed(node: &str, deadline: Deadline) -> Result<bool, ProgramError> {
    parse(&ask(STONITH_ADMIN, &["--history", node, "--verbose", "--output-as=xml"], deadline)?)
}

/// When each fencing of any node succeeded.
pub fn successes(deadline: Deadline) -> Result<Vec<Timestamp>, ProgramError> {
    parse_successes(&ask(STONITH_ADMIN, &["--history", "*", "--verbose", "--output-as=xml"], deadline)?)
}

/// Requests that Pacemaker has merged into one fencing end in the same second, and count once.
fn parse_successes(text: &str) -> Result<Vec<Timestamp>, ProgramError> {
    let history = Element::parse(STONITH_ADMIN, text, "pacemaker-result")?;
    let done =
        history.all("fence_event").into_iter().filter(|it| it.has("status", "success") && !it.has("action", "on"));
    let distinct = BTreeSet::from_iter(done.filter_map(|event| {
        // A zone other than UTC follows after a space.
        let at: Timestamp = event.get("completed")?.replacen(' ', "T", 1).replace(' ', "").parse().ok()?;
        Some((at.as_second(), event.get("target")))
    }));
    Ok(distinct.into_iter().filter_map(|(second, _)| Timestamp::from_second(second).ok()).collect())
}

fn parse(text: &str) -> Result<bool, ProgramError> {
    let history = Element::parse(STONITH_ADMIN, text, "pacemaker-result")?;
    let ended =
        history.all("fence_event").into_iter().filter(|it| !it.has("status", "pending") && !it.has("action", "on"));
    Ok(ended.max_by_key(|event| event.get("completed")).is_some_and(|last| last.has("status", "failed")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_switched_a_node_off_counts_and_merged_requests_count_once() {
        let history = "<pacemaker-result>
            <fence_event action='reboot' target='a' status='success' completed='1970-01-01 00:00:05.25Z'/>
            <fence_event action='reboot' target='a' status='success' completed='1970-01-01 00:00:05.26Z'/>
            <fence_event action='off' target='b' status='success' completed='1970-01-01 01:00:09 +01:00'/>
            <fence_event action='on' target='b' status='success' completed='1970-01-01 00:00:20Z'/>
            <fence_event action='off' target='b' status='failed' completed='1970-01-01 00:00:30Z'/></pacemaker-result>";
        assert_eq!(Vec::from_iter(parse_successes(history).unwrap().iter().map(|at| at.as_second())), [5, 9]);
    }

    #[test]
    fn a_failure_stands_through_the_next_try_and_until_a_success() {
        let has_failed = |events: &[(&str, u8)]| {
            let event = |(status, second): &(&str, u8)| {
                format!("<fence_event action='reboot' status='{status}' completed='2027-01-01 00:00:0{second}Z'/>")
            };
            parse(&format!("<pacemaker-result>{}</pacemaker-result>", events.iter().map(event).collect::<String>()))
                .unwrap()
        };
        assert!(has_failed(&[("pending", 3), ("failed", 2), ("success", 1)]));
        assert!(!has_failed(&[("pending", 3), ("success", 2), ("failed", 1)]));
        assert!(!has_failed(&[]));
    }
}
