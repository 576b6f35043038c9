//! The pair's lock, which keeps the commands that change things apart.
//!
//! On one node a file lock does that, so each node has at most one command that asks. That command publishes a claim in
//! a private attribute, and then reads both nodes' claims in one query. Corosync delivers updates to both nodes in one
//! order, so of two commands that ask at once, at least one sees the other.
//!
//! A command that is killed leaves its claim behind. So a command publishes its claim again every second, with a new
//! beat, for as long as it waits or holds. A rival counts its own rounds and not the time, as a corosync that stalls holds
//! both up. Before each beat and each step, the holder reads the claims and ends if it [`is_ousted`].

use serde::{Deserialize, Serialize};

use crate::state::facts::Presence;

/// How many of its own rounds a rival waits for a beat, if it cannot ask over ssh.
pub const LAPSES_AFTER: u32 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Free,
    Wants,
    Holds,
}

/// Whether the command behind the peer's claim still runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Life {
    Alive,
    Dead,
    Unknown,
}

impl Life {
    /// `told` is what the peer has said of its file lock over ssh, between two reads that showed the same claim. `still`
    /// counts the rounds since the claim last changed, and `has_beaten` is whether it changed in the last.
    pub fn of(told: Option<bool>, has_beaten: bool, still: u32) -> Life {
        match told {
            Some(false) => Life::Dead,
            _ if has_beaten => Life::Alive,
            // The file lock may be that of a new command, which has yet to replace a killed one's claim.
            _ if still < LAPSES_AFTER => Life::Unknown,
            Some(true) => Life::Alive,
            None => Life::Dead,
        }
    }
}

/// What a command sees after it has published `Wants`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sight {
    /// The query that gave `rival` shows the claim that this command published last.
    pub is_shown: bool,
    /// The peer's claim. A node that has none is `Free`.
    pub rival: Stage,
    pub life: Life,
    /// How Pacemaker shows the peer, read after the claims.
    pub peer: Presence,
    /// This node comes first by name.
    pub is_first: bool,
    /// The command has the peer switched off before it changes anything else.
    pub fences_peer: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Move {
    /// Publish `Wants` with a new beat, and look again.
    Wait,
    /// Publish `Holds`. With `ousts`, first write `Free` over the peer's claim.
    Take { ousts: bool },
    /// Publish `Free`, and refuse, as another command runs.
    Busy,
    /// Publish `Free`, and refuse, as the peer may run a command and cannot be asked.
    Unheard,
}

pub fn next(sight: Sight) -> Move {
    let Sight { is_shown, rival, life, peer, is_first, fences_peer } = sight;
    match (rival, life) {
        _ if !is_shown => Move::Wait,
        // A peer's attributes vanish when it is lost, which is before it is known to be off.
        (Stage::Free, _) if peer == Presence::Doubtful && !fences_peer => Move::Unheard,
        (Stage::Free, _) => Move::Take { ousts: false },
        _ if peer == Presence::Offline => Move::Take { ousts: true },
        (_, Life::Dead) => Move::Take { ousts: true },
        (_, Life::Unknown) => Move::Wait,
        // The other either withdraws its claim or, if it has not seen this claim, goes on to hold the lock.
        (Stage::Wants, Life::Alive) if is_first => Move::Wait,
        (Stage::Wants | Stage::Holds, Life::Alive) => Move::Busy,
    }
}

/// Whether a holder has lost the lock. `own` is `None` if Pacemaker has dropped the attribute.
pub fn is_ousted(own: Option<Stage>, rival: Stage) -> bool {
    own == Some(Stage::Free) || rival == Stage::Holds
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALONE: Sight = Sight {
        is_shown: true,
        rival: Stage::Free,
        life: Life::Unknown,
        peer: Presence::Running,
        is_first: true,
        fences_peer: false,
    };

    #[test]
    fn of_two_that_ask_at_once_the_second_by_name_gives_way() {
        let both = Sight { rival: Stage::Wants, life: Life::Alive, ..ALONE };
        assert_eq!([both, Sight { is_first: false, ..both }].map(next), [Move::Wait, Move::Busy]);
        assert_eq!(next(Sight { rival: Stage::Holds, ..both }), Move::Busy);
    }

    #[test]
    fn a_lost_peer_is_a_refusal_until_it_is_fenced() {
        let lost = Sight { peer: Presence::Doubtful, ..ALONE };
        assert_eq!(next(lost), Move::Unheard);
        for sight in [Sight { fences_peer: true, ..lost }, Sight { peer: Presence::Offline, ..lost }] {
            assert_eq!(next(sight), Move::Take { ousts: false });
        }
    }

    #[test]
    fn a_claim_lapses_only_without_beats_and_never_against_the_peers_word() {
        assert_eq!(Life::of(None, false, LAPSES_AFTER - 1), Life::Unknown);
        assert_eq!(Life::of(None, false, LAPSES_AFTER), Life::Dead);
        assert_eq!(Life::of(Some(true), false, LAPSES_AFTER), Life::Alive);
        assert_eq!(Life::of(Some(true), false, 1), Life::Unknown);
        assert_eq!(next(Sight { rival: Stage::Holds, life: Life::Dead, ..ALONE }), Move::Take { ousts: true });
    }
}
