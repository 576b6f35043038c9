//! When a pair may be tuned, and the fence delays with which a split has one winner.

use std::time::Duration;

use super::restart::must_be_idle;
use super::{Refusal, needs_actions, refuse};
use crate::screen::Pair;
use crate::state::advice::Advice;

/// Taken for a device that no drill has timed. OpenShift allows its devices as much.
pub const UNTIMED_DEVICE: Duration = Duration::from_secs(9);
/// Pacemaker 3.0 ends a delay on a whole second of its clock, which can be this much early, or late.
const TIMER_EARLY: Duration = Duration::from_millis(250);
const TIMER_LATE: Duration = Duration::from_millis(750);
/// A device is not always as quick as when it was timed.
const LEEWAY: f32 = 1.2;
/// The node that was not in charge first elects itself.
const ELECTION: Duration = Duration::from_millis(300);
/// Pacemaker waits this long if it plans while an update is pending. `transition-delay` makes that rare, not impossible.
const REPLAN: Duration = Duration::from_secs(1);

/// In seconds, as Pacemaker counts them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delays {
    /// Before the favoured node is fenced. The other has none.
    pub favoured: u64,
    /// Added for the only voter, whichever node that is.
    pub only_voter: u64,
}

/// The winner's device must have switched the loser off before the loser's delay ends. `token` is corosync's.
pub fn delays(off: Duration, token: Duration) -> Delays {
    // An idle ring holds the token for a fifth of its timeout, and one node can miss it that much sooner.
    let lead = off.mul_f32(LEEWAY) + token / 5 + ELECTION + REPLAN + TIMER_EARLY;
    let seconds = |span: Duration| span.as_millis().div_ceil(1000) as u64;
    Delays { favoured: seconds(lead), only_voter: seconds(lead) + seconds(lead + TIMER_LATE) }
}

/// Both nodes take part, and no race may be under way.
pub fn check(pair: &Pair) -> Result<(), Refusal> {
    let Some(peer) = &pair.peer else { return refuse("this is the only node", None) };
    if pair.facts.peer_is_shell() {
        return refuse(format!("{} runs the shell agent", peer.name), None);
    }
    if pair.facts.cluster.known().is_some_and(|cluster| !cluster.fencing) {
        return refuse("fencing is off", Advice::run("podman-etcd doctor"));
    }
    must_be_idle(pair)?;
    pair.sides().try_for_each(needs_actions)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::commands::refusal;
    use crate::screen::testing::*;

    #[test]
    fn the_loser_is_off_before_its_delay_ends_however_the_timers_fall() {
        for (off, token) in (0..20_000).step_by(70).flat_map(|off| [(off, 500), (off, 3000)]) {
            let Delays { favoured, only_voter } = delays(Duration::from_millis(off), Duration::from_millis(token));
            // Only the winner holds an election, and only the winner has to plan again.
            let needed = off + token / 5 + 300 + 1000;
            assert!(favoured * 1000 - 250 >= needed);
            assert!(only_voter * 1000 - 250 >= favoured * 1000 + 750 + needed, "an only voter that is not favoured");
        }
    }

    #[test]
    fn needs_both_nodes() {
        let mut pair = healthy();
        assert!(check(&pair).is_ok());
        hinder(peer(&mut pair), "offline", "pcs cluster start");
        assert!(refusal(check(&pair)).ends_with("-> pcs cluster start"));
    }
}
