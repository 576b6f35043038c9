//! How Pacemaker's last try to fence a node has ended.

use super::ask;
use super::xml::Element;
use crate::deadline::Deadline;
use crate::sys::host::program::ProgramError;

const STONITH_ADMIN: &str = "stonith_admin";

/// A try that is still under way does not count.
pub fn last_failed(node: &str, deadline: Deadline) -> Result<bool, ProgramError> {
    parse(&ask(STONITH_ADMIN, &["--history", node, "--verbose", "--output-as=xml"], deadline)?)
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
