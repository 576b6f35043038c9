//! The gate: a fence device that stands before the real one, so that the node that has lost at the witness does not
//! switch the winner off. It only holds fencing up, and no promise about the data rests on it.

use std::time::Duration;

use crate::decide::Write;
use crate::state::witness::{Chain, End, Entry, Stance};

/// A winner that has stored nothing for this long is taken for dead, and may be fenced. That is over two of its sweeps.
pub const SILENCE: Duration = Duration::from_secs(75);
/// The time that the peer gets to win, where this node cannot.
const CONTEST: Duration = Duration::from_secs(10);

/// What this node is, when it is asked to fence its peer.
#[derive(Clone, Copy, Debug)]
pub struct Fencer {
    pub stance: Stance,
    pub holds_permit: bool,
    pub is_alone: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Next {
    Open(&'static str),
    Shut(String),
    Contend(Write),
    Wait,
}

/// One request to fence.
#[derive(Default)]
pub struct Gate {
    /// The end that was first seen to be the peer's.
    lost_to: Option<End>,
}

impl Fencer {
    pub fn is_suspended(&self) -> bool {
        !self.stance.reaches && !self.stance.relies && !self.is_bound()
    }

    fn is_bound(&self) -> bool {
        self.stance.has_promised() && !self.is_alone
    }
}

impl Gate {
    pub fn next(&mut self, fencer: &Fencer, chain: &Chain, waited: Duration) -> Next {
        let (stance, me) = (fencer.stance, fencer.stance.member);
        let wait_up_to = |limit, then| if waited < limit { Next::Wait } else { Next::Open(then) };
        let Chain::Ends(end) = chain else {
            return match fencer.is_bound() || self.lost_to.is_some() {
                true => wait_up_to(SILENCE, "the witness cannot be used, and the peer has not fenced this node"),
                false => Next::Open("the witness cannot be used"),
            };
        };
        let is_outlived = fencer.is_alone && end.link.number <= stance.past;
        match self.lost_to {
            Some(first) if first != *end => {
                Next::Shut(format!("the peer has won, and lives: the witness has {}", end.link))
            }
            Some(_) => wait_up_to(SILENCE, "the peer has won, and has given no sign of life since"),
            None if end.link.entry == Entry::Alone(me) => Next::Open("this node has won"),
            None if !end.link.entry.names(me) && !is_outlived => {
                self.lost_to = Some(*end);
                Next::Wait
            }
            None if fencer.is_alone => Next::Open("this node is the only voter"),
            None if fencer.holds_permit && stance.relies && waited < CONTEST => {
                Next::Contend(Write::Record { number: end.link.number + 1, entry: Entry::Alone(me), index: end.index })
            }
            None if fencer.is_bound() => wait_up_to(CONTEST, "neither node has won"),
            None => Next::Open("the witness is not armed"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::log::{Identity, MemberId};
    use crate::state::witness::Link;

    const NOW: Duration = Duration::ZERO;

    fn member(id: u64) -> Identity {
        Identity { member: MemberId(id), ..Identity::default() }
    }

    fn armed() -> Fencer {
        let stance = Stance { member: member(1), asked: 1, granted: 1, relies: true, past: 4, ..Stance::default() };
        Fencer { stance, holds_permit: true, is_alone: false }
    }

    fn ends(number: u32, entry: Entry, pulse: u32) -> Chain {
        Chain::Ends(End { link: Link { number, nonce: 1, entry }, pulse, ..End::default() })
    }

    #[test]
    fn a_voter_fences_only_once_it_has_won() {
        let (mut gate, both) = (Gate::default(), ends(4, Entry::of(member(1), Some(MemberId(2))), 0));
        let record = Write::Record { number: 5, entry: Entry::Alone(member(1)), index: 0 };
        assert_eq!(gate.next(&armed(), &both, NOW), Next::Contend(record));
        assert_eq!(gate.next(&armed(), &ends(5, Entry::Alone(member(1)), 0), NOW), Next::Open("this node has won"));
        assert_eq!(Gate::default().next(&Fencer { holds_permit: false, ..armed() }, &both, NOW), Next::Wait);
    }

    #[test]
    fn the_loser_fences_a_winner_only_if_it_has_long_been_silent() {
        let after = |pulse, waited| {
            let mut gate = Gate::default();
            assert_eq!(gate.next(&armed(), &ends(5, Entry::Alone(member(2)), 0), NOW), Next::Wait);
            gate.next(&armed(), &ends(5, Entry::Alone(member(2)), pulse), waited)
        };
        assert_eq!(after(0, SILENCE / 2), Next::Wait);
        assert!(matches!(after(7, SILENCE / 2), Next::Shut(_)));
        assert!(matches!(after(0, SILENCE), Next::Open(_)));
    }

    #[test]
    fn a_node_that_is_cut_off_from_the_witness_gives_its_peer_time() {
        let next = |fencer, waited| Gate::default().next(&fencer, &Chain::Unusable("timeout".into()), waited);
        assert_eq!(next(armed(), NOW), Next::Wait);
        assert!(matches!(next(armed(), SILENCE), Next::Open(_)));
        assert!(matches!(next(Fencer { is_alone: true, ..armed() }, NOW), Next::Open(_)));
    }
}
