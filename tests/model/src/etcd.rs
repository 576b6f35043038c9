//! etcd's log and process, reduced to who the members are and whether the newest acknowledged write is there.

use crate::world::{Life, Side};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Disk {
    #[default]
    Empty,
    Damaged,
    Log(Wal),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Wal {
    pub life: Life,
    /// The members as of the stored commit index.
    pub stored: Roster,
    pub latest: Roster,
    pub writes: Writes,
    /// The tail has been declared committed, and no forced start has followed yet.
    pub patched: bool,
    /// etcd falls over on this data, though the log can be read.
    pub crashes: bool,
    /// The log lacks writes through one of the stated exceptions, such as an order on the other node.
    pub excused: bool,
    /// The data's revision has been raised since the last order.
    pub raised: bool,
    /// The data has come back from an image, and taken no write since.
    pub restored: bool,
}

/// Where the acknowledged writes are in a log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Writes {
    Missing,
    /// The writes lie beyond the stored commit index, where a forced start drops them.
    InTail,
    Committed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Roster(pub [Option<Seat>; 2]);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Seat {
    pub number: u8,
    pub rank: Rank,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rank {
    Unstarted,
    Learner,
    Voter,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Process {
    /// etcd acts on these members. A change takes effect when it is applied.
    pub applied: Roster,
    /// etcd has had a leader since it was launched. Until then its client port is silent.
    pub answered: bool,
    pub hung: bool,
    /// No client can reach this etcd.
    pub hidden: bool,
}

/// The changes that two members go through together, in the order of the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Joining,
    Paired,
    Parted,
}

impl Roster {
    pub fn sole(side: Side, number: u8) -> Roster {
        Roster::default().with(side, Some(Seat { number, rank: Rank::Voter }))
    }

    pub fn with(mut self, side: Side, seat: Option<Seat>) -> Roster {
        self.0[side as usize] = seat;
        self
    }

    pub fn seat(self, side: Side) -> Option<Seat> {
        self.0[side as usize]
    }

    pub fn number(self, side: Side) -> Option<u8> {
        self.seat(side).map(|seat| seat.number)
    }

    pub fn votes(self, side: Side) -> bool {
        self.seat(side).is_some_and(|seat| seat.rank == Rank::Voter)
    }

    pub fn is_only_voter(self, side: Side) -> bool {
        self.votes(side) && !self.votes(side.peer())
    }

    pub fn stage(self) -> Stage {
        match self.0 {
            [Some(a), Some(b)] if a.rank == Rank::Voter && b.rank == Rank::Voter => Stage::Paired,
            [Some(_), Some(_)] => Stage::Joining,
            _ => Stage::Parted,
        }
    }
}

impl Wal {
    pub fn new(life: Life, roster: Roster, writes: Writes) -> Wal {
        Wal {
            life,
            stored: roster,
            latest: roster,
            writes,
            patched: false,
            crashes: false,
            excused: false,
            raised: false,
            restored: false,
        }
    }

    pub fn of_pair() -> Wal {
        Wal::new(Life::default(), Roster([Some(Seat { number: 0, rank: Rank::Voter }); 2]), Writes::InTail)
    }

    pub fn is_alone(self, side: Side) -> bool {
        self.stored.is_only_voter(side) && self.latest.is_only_voter(side)
    }

    pub fn is_current(self) -> bool {
        self.writes != Writes::Missing
    }
}

impl Disk {
    pub fn wal(self) -> Option<Wal> {
        match self {
            Disk::Log(wal) => Some(wal),
            Disk::Empty | Disk::Damaged => None,
        }
    }

    pub fn edit(&mut self, change: impl FnOnce(&mut Wal)) {
        if let Disk::Log(wal) = self {
            change(wal);
        }
    }

    pub fn is_current(self) -> bool {
        self.wal().is_some_and(Wal::is_current)
    }

    /// The agent cannot read what only the checker knows. Whether writes are missing shows as the log's position.
    pub fn as_read(self) -> Disk {
        let Some(wal) = self.wal() else { return self };
        let writes = if wal.is_current() { Writes::InTail } else { Writes::Missing };
        Disk::Log(Wal { writes, patched: false, crashes: false, excused: false, raised: false, restored: false, ..wal })
    }

    /// The numbers by which this disk, on `owner`, knows members on `side`.
    pub fn numbers(self, owner: Side, side: Side) -> impl Iterator<Item = u8> {
        let of =
            |wal: Wal| [wal.stored.number(side), wal.latest.number(side), (owner == side).then_some(wal.life.number)];
        self.wal().map(of).into_iter().flatten().flatten()
    }
}
