//! One private node attribute, as the two attribute daemons hold it. Both get the updates in one order, each in its
//! own time.

use crate::world::{SIDES, Side};

/// A writer waits once a daemon is this many updates behind, which bounds the states.
const MOST_UNDELIVERED: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Update<T> {
    pub author: Side,
    pub of: Side,
    pub value: Option<T>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Daemon<T> {
    values: [Option<T>; 2],
    inbox: [Option<Update<T>>; MOST_UNDELIVERED],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Attribute<T> {
    daemons: [Daemon<T>; 2],
    is_shared: bool,
}

impl<T: Copy> Attribute<T> {
    pub fn new(value: Option<T>) -> Attribute<T> {
        Attribute { daemons: [Daemon { values: [value; 2], inbox: [None; MOST_UNDELIVERED] }; 2], is_shared: true }
    }

    pub fn is_shared(&self) -> bool {
        self.is_shared
    }

    /// Returns this node's value and the peer's, as one query on `side` does.
    pub fn query(&self, side: Side) -> [Option<T>; 2] {
        [side, side.peer()].map(|of| self.daemons[side as usize].values[of as usize])
    }

    pub fn undelivered(&self, side: Side) -> impl Iterator<Item = Update<T>> + use<T> {
        self.daemons[side as usize].inbox.into_iter().flatten()
    }

    /// This is what `attrd_updater --wait=local` waits for.
    pub fn has_own_updates(&self, side: Side) -> bool {
        self.undelivered(side).all(|update| update.author != side)
    }

    /// The result is `None` if the writer must wait.
    pub fn write(mut self, author: Side, of: Side, value: Option<T>) -> Option<Attribute<T>> {
        for side in SIDES.into_iter().filter(|&side| side == author || self.is_shared) {
            let place = self.daemons[side as usize].inbox.iter_mut().find(|place| place.is_none())?;
            *place = Some(Update { author, of, value });
        }
        Some(self)
    }

    pub fn deliver(&mut self, side: Side) -> Option<Update<T>> {
        let daemon = &mut self.daemons[side as usize];
        let update = daemon.inbox[0].take()?;
        daemon.inbox.rotate_left(1);
        daemon.values[update.of as usize] = update.value;
        Some(update)
    }

    /// Each daemon drops what it has of a peer that it has lost.
    pub fn part(&mut self) {
        for side in SIDES {
            let mut kept = self.undelivered(side).filter(|update| update.of == side);
            let daemon = &mut self.daemons[side as usize];
            daemon.inbox = std::array::from_fn(|_| kept.next());
            daemon.values[side.peer() as usize] = None;
        }
        self.is_shared = false;
    }

    pub fn cut_power(&mut self, side: Side) {
        self.part();
        self.daemons[side as usize] = Attribute::new(None).daemons[0];
    }

    /// The daemons exchange their values before Pacemaker shows either node as online. The result is `None` if they are
    /// not ready for that.
    pub fn joined(self) -> Option<Attribute<T>> {
        let is_ready = !self.is_shared && SIDES.into_iter().all(|side| self.undelivered(side).next().is_none());
        let daemon = Daemon { values: SIDES.map(|side| self.query(side)[0]), inbox: [None; MOST_UNDELIVERED] };
        is_ready.then_some(Attribute { daemons: [daemon; 2], is_shared: true })
    }
}
