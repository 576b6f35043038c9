//! How long to wait for a member's answer: briefly at first, as a notification queues behind the look, and longer
//! later, so that a slow host gets its answer in.

use std::time::Duration;

use crate::memory::{Memory, Since};
use crate::state::etcd::{Etcd, Who};
use crate::state::facts::{Facts, Occasion};
use crate::state::log::Role;

/// No election takes this long, so a longer wait points to a slow host.
const SLOW: Duration = Duration::from_secs(4);
/// No start in place takes this long.
const VERY_SLOW: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Patience {
    pub handshake: Duration,
    pub each_call: Duration,
    /// The node whose etcd is down. A member that needs its vote is not worth a read.
    pub without_vote_of: Option<Who>,
}

impl Patience {
    /// A handshake that takes longer is likely never to end: so an etcd that waits for quorum shows.
    pub const BRIEF: Duration = Duration::from_millis(250);
    const USUAL: Patience = Patience::of(Duration::from_secs(1));
    /// The patience for an etcd that is likely to be waiting for quorum.
    const NEW: Patience = Patience { handshake: Patience::BRIEF, ..Patience::USUAL };
    /// The patience for the peer, when quorum has only just gone. It may be dead, and fenced before a longer wait would
    /// end.
    const FIRST: Patience = Patience { handshake: Duration::from_millis(100), ..Patience::USUAL };
    pub const AMPLE: Patience = Patience::of(Duration::from_secs(2));

    pub const fn of(limit: Duration) -> Patience {
        Patience { handshake: limit, each_call: limit, without_vote_of: None }
    }

    pub fn for_own(occasion: Occasion, memory: &Memory, now: Duration) -> Patience {
        let is_slow = memory.since.age(Since::QuorumLost, now).is_some_and(|age| age >= SLOW);
        let patience = match (memory.etcd.has_answered(), is_slow) {
            (false, false) if !memory.etcd.is_adopted() => Patience::NEW,
            (true, true) => Patience::of(SLOW),
            _ => Patience::USUAL,
        };
        Patience { without_vote_of: (occasion == Occasion::PeerStopped).then_some(Who::Peer), ..patience }
    }

    /// The patience for the peer's etcd, or `None` if no rule needs the answer. Dialling a dead peer costs a timeout,
    /// just when every moment is an outage.
    pub fn for_peer(f: &Facts, memory: &Memory, now: Duration) -> Option<Patience> {
        let here = &f.here;
        let is_self_sufficient = here.holds_permit() || here.role() == Some(Role::Alone);
        let is_needless = here.launched && (here.is_seeding() || (f.peer_is_gone() && is_self_sufficient));
        if is_needless || here.single || super::cluster::is_routine(f.occasion, here) {
            return None;
        }
        let lacks_quorum = here.etcd.status().is_some_and(|status| !status.serving);
        let patience = match memory.since.age(Since::Pending, now).unwrap_or(here.quorumless_for) {
            Duration::ZERO if here.holds_permit() && lacks_quorum && f.occasion == Occasion::Monitor => Patience::FIRST,
            waited if waited < SLOW && !memory.etcd.has_answered() => Patience::NEW,
            waited if waited < VERY_SLOW => Patience::USUAL,
            _ => Patience::AMPLE,
        };
        Some(Patience { without_vote_of: (here.etcd == Etcd::Down).then_some(Who::Me), ..patience })
    }
}
