//! Time, reduced to whether each of the agent's waits has run out.

use rules::state::facts::Occasion;

use crate::agent::look::{Look, Reads};
use crate::agent::moves;
use crate::setup::Setup;
use crate::world::{Instance, SIDES, Side, World};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timer {
    Quorum,
    /// `podman-etcd rejoin` takes its order back.
    Rejoin,
    PeerRestart,
    Unheard,
    Unfit,
    IdleFlag,
    PeerTurn,
}

/// The timers are listed from the shortest to the longest.
pub const TIMERS: [Timer; 7] =
    [Timer::Rejoin, Timer::Quorum, Timer::PeerRestart, Timer::Unheard, Timer::Unfit, Timer::IdleFlag, Timer::PeerTurn];

impl Timer {
    pub fn bit(self) -> u8 {
        1 << self as u8
    }
}

impl World {
    /// Returns whether the timer would run after a look just now. A timer that no rule would read only adds states.
    fn is_ticking(&self, side: Side, timer: Timer, setup: &Setup) -> bool {
        let node = &self[side];
        let matters = match timer {
            Timer::Rejoin => return node.memo.renounced && !self.serves(side.peer()),
            Timer::Unfit => return node.memo.unfit,
            Timer::Quorum => !self.serves(side),
            Timer::PeerRestart => node.memo.launched && self[side.peer()].attributes.restart_no_leave,
            Timer::Unheard => {
                let is_alone =
                    node.disk.wal().is_some_and(|wal| wal.is_alone(side)) || node.record.is_some_and(|it| it.alone);
                is_alone && !node.memo.launched && matches!(node.instance, Instance::Starting | Instance::Started)
            }
            Timer::IdleFlag => node.attributes.restart_no_leave,
            Timer::PeerTurn => node.stale_bundle,
        };
        matters && node.powered && setup.shell != Some(side) && {
            let mut look = Look::local(self, side, Occasion::Notify, setup);
            look.read_on(self, Reads::ALL, None);
            moves::verdict(&look).timers & timer.bit() != 0
        }
    }

    pub fn can_expire(&self, side: Side, timer: Timer, setup: &Setup) -> bool {
        self[side].memo.expired & timer.bit() == 0 && self.is_ticking(side, timer, setup)
    }

    pub fn expire(&mut self, side: Side, timer: Timer) {
        match timer {
            Timer::Unfit => self[side].memo.unfit = false,
            Timer::Rejoin => self[side].memo.renounced = false,
            _ => self[side].memo.expired |= timer.bit(),
        }
    }

    /// The timers that run out first if nothing else happens.
    pub fn next_timers(&self, setup: &Setup) -> [Option<(Side, Timer)>; 2] {
        let due = |timer| SIDES.map(|side| self.can_expire(side, timer, setup).then_some((side, timer)));
        TIMERS.into_iter().map(due).find(|due| *due != [None; 2]).unwrap_or_default()
    }

    pub fn reset_timers(&mut self, setup: &Setup) {
        for side in SIDES {
            for timer in TIMERS {
                if self[side].memo.expired & timer.bit() != 0 && !self.is_ticking(side, timer, setup) {
                    self[side].memo.expired &= !timer.bit();
                }
            }
        }
    }
}
