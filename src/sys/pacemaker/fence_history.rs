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
    parse(&history(node, deadline)?)
}

fn history(node: &str, deadline: Deadline) -> Result<String, ProgramError> {
    ask(STONITH_ADMIN, &["--history", node, "--verbose", "--output-as=xml"], deadline)
}

/// When the node was last switched off, and not rebooted, unless it has been switched on since.
pub fn last_off(node: &str, deadline: Deadline) -> Result<Option<Timestamp>, ProgramError> {
    parse_last_off(&history(node, deadline)?)
}

fn parse_last_off(text: &str) -> Result<Option<Timestamp>, ProgramError> {
    let history = Element::parse(STONITH_ADMIN, text, "pacemaker-result")?;
    let last = |action| {
        history.all("fence_event").into_iter().filter(|it| it.has("action", action)).filter_map(succeeded).max()
    };
    Ok(last("off").filter(|off| Some(*off) > last("on")))
}

/// A zone other than UTC follows the time after a space.
fn succeeded(event: &Element) -> Option<Timestamp> {
    let completed = event.get("completed").filter(|_| event.has("status", "success"))?;
    completed.replacen(' ', "T", 1).replace(' ', "").parse().ok()
}

/// When each fencing of any node succeeded.
pub fn successes(deadline: Deadline) -> Result<Vec<Timestamp>, ProgramError> {
    parse_successes(&history("*", deadline)?)
}

/// Requests that Pacemaker has merged into one fencing end in the same second, and count once.
fn parse_successes(text: &str) -> Result<Vec<Timestamp>, ProgramError> {
    let history = Element::parse(STONITH_ADMIN, text, "pacemaker-result")?;
    let events = history.all("fence_event").into_iter().filter(|it| !it.has("action", "on"));
    let distinct = BTreeSet::from_iter(events.filter_map(|it| Some((succeeded(it)?.as_second(), it.get("target")))));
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
        assert_eq!(parse_last_off(history).unwrap(), None);
        assert_eq!(parse_last_off(&history.replace("00:00:20", "00:00:08")).unwrap(), Timestamp::from_second(9).ok());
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
