//! Packs the agent's memory into a few bits, and unpacks it for the shipped code to change.

use std::time::Duration;

use rules::effects::Note;
use rules::memory::{Memory, Order, ProcessId, Since, Stage};
use rules::state::fact::Fact;

use crate::timers::{TIMERS, Timer};
use crate::world::Memo;

/// The time of every look. A timer that has run out began at zero, and any other just now.
pub const NOW: Duration = Duration::from_secs(1000);

impl Timer {
    fn name(self) -> Option<Since> {
        match self {
            Timer::Quorum => Some(Since::QuorumLost),
            Timer::PeerRestart => Some(Since::PeerRestarting),
            Timer::IdleFlag => Some(Since::FlagIdle),
            Timer::PeerTurn => Some(Since::PeerTurn),
            Timer::Unheard => Some(Since::PeerUnheard),
            Timer::Unfit | Timer::Rejoin => None,
        }
    }
}

/// One bit for each timer that runs.
pub fn running(memory: &Memory) -> u8 {
    let runs = |timer: &Timer| timer.name().is_some_and(|name| memory.since.runs(name));
    TIMERS.into_iter().filter(runs).map(Timer::bit).sum()
}

impl Memo {
    pub fn widened(self) -> Memory {
        let has_expired = |timer: &Timer| self.expired & timer.bit() != 0;
        let mut memory = Memory {
            stage: if self.launched { Stage::Launched } else { Stage::Pending },
            order: if self.renounced { Order::Rejoin(ProcessId::default()) } else { Order::None },
            own_claim: self.own_claim,
            peer_reported: self.peer_reported,
            witness_fault: self.witness_fails.then(String::new),
            ..Memory::default()
        };
        for name in TIMERS.into_iter().filter(has_expired).filter_map(Timer::name) {
            memory.since.mark(name, Duration::ZERO);
        }
        memory.since.track(Since::Yielded, self.unfit, NOW);
        memory.since.track(Since::PeerUnmarked, self.peer_unmarked, NOW);
        memory.since.track(Since::Consulted, self.consulted, NOW);
        memory
    }

    pub fn note(&mut self, note: Note) {
        self.change(|memory| memory.note(note, NOW));
    }

    pub fn find_etcd(&mut self) {
        self.change(|memory| memory.find(&Fact::Known(ProcessId::default()), NOW));
    }

    fn change(&mut self, change: impl FnOnce(&mut Memory)) {
        let mut memory = self.widened();
        change(&mut memory);
        *self = Memo {
            launched: memory.stage == Stage::Launched,
            unfit: memory.is_unfit(NOW),
            own_claim: memory.own_claim,
            renounced: memory.order.is_rejoin(),
            peer_reported: memory.peer_reported,
            peer_unmarked: memory.since.runs(Since::PeerUnmarked),
            consulted: memory.since.runs(Since::Consulted),
            witness_fails: self.witness_fails,
            published: self.published,
            expired: self.expired & running(&memory),
        };
    }
}
