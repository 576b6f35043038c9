//! Whether this node's Pacemaker is new enough.

use super::ask;
use crate::deadline::{Deadline, secs};

/// Before this, `attrd_updater` cannot wait for an update, and the handshake of the reports depends on that.
pub const OLDEST: &str = "2.1.6";

/// The installed version, if it is known to be too old. A tool that does not answer is reported where it is needed.
pub fn too_old(deadline: Deadline) -> Option<String> {
    let answer = ask("attrd_updater", &["--version"], deadline.within(secs(1))).ok()?;
    too_old_in(&answer).map(str::to_owned)
}

fn too_old_in(answer: &str) -> Option<&str> {
    let version = answer.strip_prefix("Pacemaker ")?.split_whitespace().next()?;
    (numbers(version)? < numbers(OLDEST)?).then_some(version)
}

fn numbers(version: &str) -> Option<Vec<u32>> {
    version.split('-').next()?.split('.').map(|number| number.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_compared_as_numbers_and_garbage_is_not_old() {
        assert_eq!(too_old_in("Pacemaker 2.1.5\nWritten by the project"), Some("2.1.5"));
        assert_eq!(too_old_in("Pacemaker 2.0.5-9.el8"), Some("2.0.5-9.el8"));
        for fit in ["Pacemaker 2.1.6", "Pacemaker 2.1.10-1.el9", "Pacemaker 3.0.0", "Pacemaker next", "1.0.0", ""] {
            assert_eq!(too_old_in(fit), None, "{fit}");
        }
    }
}
