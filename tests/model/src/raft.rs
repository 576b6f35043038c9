//! What running members do by themselves. Clients write all the time, so whoever can acknowledge a write does.

use crate::etcd::{Disk, Process, Rank, Roster, Seat, Stage, Wal, Writes};
use crate::property::Property;
use crate::setup::Setup;
use crate::world::{ConfigFile, Life, Node, Revision, SIDES, Side, World};

/// The ways in which a change of members spreads. Each can lag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spread {
    Receive,
    Apply,
    StoreCommit,
    /// A removed member is refused by its former peer.
    Exit,
    /// A new leader replaces a removal that never reached it.
    Overwrite,
}

pub const SPREADS: [Spread; 5] = [Spread::Receive, Spread::Apply, Spread::StoreCommit, Spread::Exit, Spread::Overwrite];

impl World {
    fn live(&self, side: Side) -> Option<(Process, Wal)> {
        self[side].etcd.filter(|etcd| !etcd.hung).zip(self[side].disk.wal())
    }

    pub fn is_linked(&self) -> bool {
        !self.partitioned && !self.link_cut && !self.severed
    }

    /// Both members run in one cluster and can reach each other.
    fn both_live(&self, side: Side) -> Option<[(Process, Wal); 2]> {
        let (mine, theirs) = self.live(side).zip(self.live(side.peer()))?;
        (self.is_linked() && mine.1.life.cluster == theirs.1.life.cluster).then_some([mine, theirs])
    }

    /// Each etcd takes the other for a member.
    pub fn in_touch(&self) -> bool {
        self.both_live(Side::A).is_some_and(|[(a, a_log), (b, b_log)]| {
            a.applied.number(Side::B) == Some(b_log.life.number) && b.applied.number(Side::A) == Some(a_log.life.number)
        })
    }

    /// A leader that is not fenced takes a forced start's entries for its own, if they have its term.
    pub fn could_mistake_entries(&self, side: Side) -> bool {
        let is_partner = |(etcd, wal): (Process, Wal)| {
            let theirs = self[side.peer()].disk.wal().filter(|it| it.patched && it.life.cluster == wal.life.cluster);
            etcd.applied.votes(side)
                && theirs.is_some_and(|it| etcd.applied.number(side.peer()) == Some(it.life.number))
        };
        self.is_linked() && self.live(side).is_some_and(is_partner)
    }

    pub fn serves_alone(&self, side: Side) -> bool {
        // A launched member applies its whole log before it lets clients in.
        let is_open = |etcd: Process, wal: Wal| etcd.answered || etcd.applied == wal.latest;
        self.live(side).is_some_and(|(etcd, wal)| etcd.applied.is_only_voter(side) && is_open(etcd, wal))
    }

    pub fn pair_commits(&self) -> bool {
        self.in_touch()
            && SIDES.iter().all(|&side| {
                self.live(side)
                    .is_some_and(|(etcd, wal)| !etcd.applied.is_only_voter(side) && wal.latest.stage() > Stage::Joining)
            })
            && SIDES.iter().any(|&side| self.live(side).is_some_and(|(etcd, _)| etcd.applied.votes(side)))
    }

    pub fn has_leader(&self, side: Side) -> bool {
        self.serves_alone(side) || self.pair_commits() || (self.in_touch() && self.serves_alone(side.peer()))
    }

    /// A linearizable read succeeds.
    pub fn serves(&self, side: Side) -> bool {
        self.live(side).is_some_and(|(etcd, _)| etcd.applied.votes(side)) && self.has_leader(side)
    }

    pub fn members(&self, side: Side) -> Option<Roster> {
        self[side].etcd.filter(|_| self.serves(side)).map(|etcd| etcd.applied)
    }

    /// Returns whether there was anything to do.
    pub fn spread(&mut self, side: Side, how: Spread) -> bool {
        let Some((etcd, wal)) = self.live(side) else { return false };
        let peer = self.both_live(side).map(|[_, theirs]| theirs);
        let partner = peer.filter(|_| self.in_touch()).map(|(_, wal)| wal.latest);
        match (how, partner) {
            (Spread::Receive, Some(theirs)) if theirs.stage() > wal.latest.stage() => {
                // An entry arrives with the commit index of the change before it.
                let before = peer.map(|(_, log)| log.stored).filter(|before| before.stage() == Stage::Paired);
                if let Some(before) = before.filter(|_| theirs.stage() == Stage::Parted) {
                    self[side].disk.edit(|wal| wal.stored = before);
                    self[side].etcd = Some(Process { applied: before, ..etcd });
                }
                self[side].disk.edit(|wal| wal.latest = theirs);
            }
            (Spread::Overwrite, Some(theirs))
                if (wal.latest.stage(), theirs.stage()) == (Stage::Parted, Stage::Paired) =>
            {
                self[side].disk.edit(|wal| wal.latest = theirs);
            }
            (Spread::Apply, _) if etcd.applied != wal.latest => {
                let committed = etcd.applied.is_only_voter(side)
                    || partner == Some(wal.latest)
                    || peer.is_some_and(|(theirs, _)| theirs.applied == wal.latest);
                if !committed {
                    return false;
                }
                self[side].etcd = wal.latest.seat(side).map(|_| Process { applied: wal.latest, ..etcd });
                if self[side].etcd.is_none() {
                    self[side].disk.edit(|wal| wal.stored = wal.latest);
                }
            }
            (Spread::StoreCommit, _) if wal.stored != etcd.applied => {
                self[side].disk.edit(|wal| wal.stored = etcd.applied)
            }
            (Spread::Exit, _) if etcd.applied.seat(side.peer()).is_some() && self.is_refused(side, wal) => {
                self[side].etcd = None;
                // A restored member's log never hears of the removal, so it ends at every launch.
                self[side].memo.unfit |= wal.restored;
            }
            _ => return false,
        }
        true
    }

    fn is_refused(&self, side: Side, wal: Wal) -> bool {
        self.both_live(side).is_some_and(|[(mine, _), (theirs, their_log)]| {
            mine.applied.number(side.peer()) == Some(their_log.life.number)
                && theirs.applied.number(side) != Some(wal.life.number)
                // A member is refused once it has been removed, and not where it is unknown.
                && !their_log.restored
        })
    }

    /// etcd does this much after every event.
    pub fn run_etcd(&mut self, setup: &Setup) {
        if !setup.lagging {
            // A removal reaches both logs, and the member that stays, before the removed one exits.
            while SPREADS.iter().any(|&how| self.spread_on_both(how)) {}
        }
        for side in SIDES {
            if self.has_leader(side)
                && let Some(etcd) = &mut self[side].etcd
            {
                etcd.answered = true;
            }
        }
        for side in SIDES {
            // A learner tells its name to a leader that has come back from before that.
            let seat = self.members(side.peer()).and_then(|members| members.seat(side));
            if let Some(Seat { number, rank: Rank::Unstarted }) = seat.filter(|_| self.in_touch()) {
                self.change_seat(side.peer(), side, Some(Seat { number, rank: Rank::Learner }));
            }
        }
        if self.in_touch() && SIDES.iter().any(|&side| self[side].disk.wal().is_some_and(|wal| wal.patched)) {
            self.flag(Property::PatchedLogNeverResumes);
        }
        match SIDES.map(|side| self.serves_alone(side) && !self[side].etcd.is_some_and(|etcd| etcd.hidden)) {
            [true, true] if self.shell_forced => {}
            // An order is obeyed even while the other node is cut off and not yet fenced.
            // Beside a witness, that node may also have booted alone just before the order, and stops at its next sweep.
            [true, true]
                if (self.partitioned || setup.witness)
                    && self.nodes.iter().any(|node| node.record.is_some_and(|it| it.outranks)) => {}
            [true, true] => self.flag(Property::OneCluster),
            [true, false] => self.write_alone(Side::A, setup),
            [false, true] => self.write_alone(Side::B, setup),
            [false, false] if self.pair_commits() => self.write_together(),
            [false, false] => {}
        }
    }

    fn spread_on_both(&mut self, how: Spread) -> bool {
        let leaver =
            SIDES.into_iter().find(|&side| self[side].disk.wal().is_some_and(|wal| wal.latest.seat(side).is_none()));
        let last = leaver.unwrap_or(Side::B);
        self.spread(last.peer(), how) | self.spread(last, how)
    }

    fn write_alone(&mut self, side: Side, setup: &Setup) {
        let Some(wal) = self[side].disk.wal() else { return };
        match (wal.is_current(), wal.excused) {
            (true, _) => {}
            (false, false) => self.flag(Property::NoLostWrite),
            (false, true) if setup.order_must_win => self.flag(Property::OrderWins),
            (false, true) => {
                self.overrule(side.peer());
                self[side].disk.edit(|it| it.raised = wal.raised);
            }
        }
        if !wal.raised && self[side].record.is_some_and(|record| record.outranks) {
            self.flag(Property::RevisionNeverGoesBack);
        }
        self[side].disk.edit(|wal| (wal.writes, wal.excused, wal.restored) = (Writes::Committed, false, false));
        self.image.disk.edit(|wal| wal.writes = Writes::Missing);
        let peer = &mut self[side.peer()];
        peer.staged.edit(|wal| wal.writes = Writes::Missing);
        peer.disk.edit(|wal| wal.writes = Writes::Missing);
        if peer.attributes.revision == Some(Revision::Current) {
            peer.attributes.revision = Some(Revision::Behind);
        }
    }

    fn write_together(&mut self) {
        if !self.nodes.iter().filter_map(|node| node.disk.wal()).any(|wal| wal.is_current() || wal.excused) {
            self.flag(Property::NoLostWrite);
        }
        self.shell_forced = false;
        for node in &mut self.nodes {
            node.disk.edit(|wal| (wal.writes, wal.excused, wal.restored) = (Writes::InTail, false, false));
            // A raised revision counts only beside the record of an order.
            node.disk.edit(|wal| wal.raised &= node.record.is_some_and(|record| record.outranks));
        }
        self.image.disk.edit(|wal| wal.writes = Writes::Missing);
    }

    /// The other node's data is the truth from now on, through one of the stated exceptions.
    pub fn overrule(&mut self, loser: Side) {
        for (side, writes) in [(loser, Writes::Missing), (loser.peer(), Writes::Committed)] {
            let Node { disk, staged, .. } = &mut self[side];
            for disk in [disk, staged] {
                disk.edit(|wal| (wal.writes, wal.excused) = (writes, side == loser));
                disk.edit(|wal| wal.raised &= side == loser);
            }
        }
    }

    /// Asks the member on `through` to change a seat. The entry reaches that member's log first.
    pub fn change_seat(&mut self, through: Side, side: Side, seat: Option<Seat>) {
        let Some(applied) = self.members(through) else { return };
        let settled = |wal: Wal| wal.latest == applied;
        let changed = applied.with(side, seat);
        let follower_lags = self.pair_commits() && !self[through.peer()].disk.wal().is_some_and(settled);
        if !self[through].disk.wal().is_some_and(settled) || follower_lags || !SIDES.iter().any(|&s| changed.votes(s)) {
            return;
        }
        // A member that has applied its promotion early passes the request on to the leader.
        let leader = if self.serves_alone(through.peer()) && self.in_touch() { through.peer() } else { through };
        if self.members(leader) != Some(applied) {
            return;
        }
        self[leader].disk.edit(|wal| (wal.stored, wal.latest) = (applied, changed));
        if applied.stage() != Stage::Paired && changed.stage() != Stage::Paired {
            // Who votes stays the same, so a lag would show nothing.
            self.spread(leader, Spread::Apply);
            self.spread(leader, Spread::StoreCommit);
        }
    }

    pub fn add_learner(&mut self, through: Side, side: Side) {
        if self.members(through).is_some_and(|members| members.seat(side).is_none()) {
            let seat = Seat { number: self.unused_number(side), rank: Rank::Unstarted };
            self.change_seat(through, side, Some(seat));
        }
    }

    pub fn promote(&mut self, through: Side, side: Side, number: u8) {
        if self.members(through).and_then(|members| members.seat(side)) == Some(Seat { number, rank: Rank::Learner }) {
            self.change_seat(through, side, Some(Seat { number, rank: Rank::Voter }));
        }
    }

    pub fn remove(&mut self, through: Side, side: Side, number: u8) {
        if self.members(through).and_then(|members| members.number(side)) == Some(number) {
            self.change_seat(through, side, None);
        }
    }

    /// Starts the container on the configuration that is in place, whoever asks.
    pub fn launch(&mut self, side: Side) {
        if self[side].etcd.is_some() || self[side].config == ConfigFile::Held {
            return;
        }
        if self[side].disk == Disk::Empty {
            self.fetch_members(side);
        }
        let node = &mut self[side];
        let Disk::Log(wal) = &mut node.disk else { return };
        if wal.crashes {
            node.memo.unfit = true;
            return;
        }
        let hidden = node.config == ConfigFile::Replay;
        if node.config == ConfigFile::Forced || hidden {
            if !wal.stored.votes(side) {
                return;
            }
            let writes = if wal.writes == Writes::InTail { Writes::Missing } else { wal.writes };
            let sole = Roster::sole(side, wal.life.number);
            *wal = Wal { stored: sole, latest: sole, writes, patched: false, ..*wal };
        } else {
            node.config = ConfigFile::Unsettled;
        }
        node.etcd =
            wal.stored.seat(side).map(|_| Process { applied: wal.stored, answered: false, hung: false, hidden });
        node.stale_bundle = false;
    }

    /// A start on no data succeeds only into an entry that has never been used.
    fn fetch_members(&mut self, side: Side) {
        let peer = side.peer();
        let Some((members, theirs)) = self.members(peer).zip(self[peer].disk.wal()) else { return };
        let Some(Seat { number, rank: Rank::Unstarted }) = members.seat(side).filter(|_| self.is_linked()) else {
            return;
        };
        let seat = Some(Seat { number, rank: Rank::Learner });
        self.change_seat(peer, side, seat);
        let life = Life { cluster: theirs.life.cluster, number };
        self[side].disk = Disk::Log(Wal::new(life, members.with(side, seat), Writes::Missing));
    }

    pub fn discard_data(&mut self, side: Side) {
        let kept_elsewhere = self[side.peer()].disk.is_current() || self[side].staged.is_current();
        if self[side].disk.is_current() && !kept_elsewhere && !self.shell_forced {
            self.flag(Property::NoLostWrite);
        }
        self[side].etcd = None;
        self[side].disk = Disk::Empty;
    }
}
