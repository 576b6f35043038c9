//! When a node is switched on again, after a reboot that was split has switched it off.

use std::time::Duration;

/// The word of a fencing can come before the CIB shows the node as gone, but not this much before.
const MISSED_WITHIN: Duration = Duration::from_secs(30);
/// The word of an `off` travels through corosync, and can come after Pacemaker has missed the node and asked for a reboot
/// of its own. That reboot ends within this time, which is too short for a server to boot and be lost again.
const SAME_LOSS: Duration = Duration::from_secs(60);
const RETRY_AFTER: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug)]
pub struct Sight {
    pub is_member: bool,
    /// It has yet to hear of an order, and could boot alone over that.
    pub is_kept_off: bool,
    /// How long before the reboot somebody had the node switched off, if nobody has had it switched on since.
    pub switched_off: Option<Duration>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    SwitchOn,
    Wait,
    Leave(&'static str),
}

#[derive(Default)]
pub struct Watch {
    tried_at: Option<Duration>,
}

impl Watch {
    /// `now` is the time since the fencing. Pacemaker takes an `on` for a node that is back as a fencing of it.
    pub fn next(&mut self, sight: Sight, now: Duration) -> Step {
        match self.tried_at {
            _ if sight.is_kept_off => Step::Leave("it has not heard of the order that was given while it was away"),
            _ if sight.switched_off.is_some_and(|before| before < SAME_LOSS) => {
                Step::Leave("it has just been switched off on purpose")
            }
            None if sight.is_member && now < MISSED_WITHIN => Step::Wait,
            _ if sight.is_member => Step::Leave("it is back in the cluster"),
            Some(at) if now < at + RETRY_AFTER => Step::Wait,
            _ => {
                self.tried_at = Some(now);
                Step::SwitchOn
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GONE: Sight = Sight { is_member: false, is_kept_off: false, switched_off: None };
    const THERE: Sight = Sight { is_member: true, ..GONE };

    fn steps<const N: usize>(sights: [(u64, Sight); N]) -> [Step; N] {
        let mut watch = Watch::default();
        sights.map(|(seconds, sight)| watch.next(sight, Duration::from_secs(seconds)))
    }

    #[test]
    fn a_node_is_tried_until_it_is_back() {
        let steps = steps([(0, THERE), (1, GONE), (2, GONE), (21, GONE), (22, THERE)]);
        assert!(matches!(steps, [Step::Wait, Step::SwitchOn, Step::Wait, Step::SwitchOn, Step::Leave(_)]));
    }

    #[test]
    fn a_reboot_that_crosses_an_off_leaves_the_node_off_but_an_old_off_does_not() {
        let after = |seconds| steps([(0, Sight { switched_off: Some(Duration::from_secs(seconds)), ..GONE })]);
        assert!(matches!((after(0), after(600)), ([Step::Leave(_)], [Step::SwitchOn])));
    }

    #[test]
    fn a_node_that_is_never_missed_or_is_kept_off_is_left_alone() {
        assert!(matches!(steps([(0, THERE), (30, THERE)]), [Step::Wait, Step::Leave(_)]));
        let kept_off = Sight { is_kept_off: true, ..GONE };
        assert!(matches!(steps([(0, GONE), (25, kept_off)]), [Step::SwitchOn, Step::Leave(_)]));
    }
}
