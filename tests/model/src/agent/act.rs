//! What each of the agent's effects does to the world. Between any two the agent can be killed and the other node move.

use rules::effects::Via;

use super::moves::{Edits, Move, Part};
use crate::etcd::{Disk, Roster, Wal, Writes};
use crate::guards::Guard;
use crate::property::Property;
use crate::setup::Setup;
use crate::world::{ConfigFile, Kept, Life, Said, Side, Task, World};

impl Part {
    /// A private part touches nothing that the other node can see, so the other node need not move just before it.
    pub fn is_private(self) -> bool {
        use Part::*;
        !matches!(
            self,
            Publish(_)
                | Offer
                | SetAttributes(_)
                | Kill
                | Run
                | Read
                | AddLearner(_)
                | Promote(..)
                | Remove(..)
                | Leave
                | Contend(..)
                | WriteWitness(..)
                | RecordOrder
        )
    }
}

impl World {
    /// Returns whether the step goes on.
    pub fn do_part(&mut self, side: Side, step: Move, part: Part, setup: &Setup) -> bool {
        let peer = side.peer();
        // The node that is asked, and the one whose member changes.
        let nodes = |via| if via == Via::Here { (side, peer) } else { (peer, side) };
        match part {
            Part::Publish(said) => self.publish(side, said),
            Part::Offer => self.publish(side, self.offered(side, setup)),
            Part::SetAttributes(edits) => self.set_attributes(side, edits),
            Part::Remember(note) => self[side].memo.note(note),
            Part::SaveRecord(kept) => {
                self[side].record = Some(kept);
                if step == Move::RecordSeed && kept.outranks {
                    self.overrule(peer);
                }
            }
            Part::RemoveRecord => self[side].record = None,
            Part::TakePermit(life) => self[side].permit = Some(life),
            Part::DropPermit => self[side].permit = None,

            Part::SaveStance(stance) => self[side].stance = Some(stance),
            Part::Contend(number, entry) => return self.write_witness(side, number, Some(*entry), setup),
            Part::WriteWitness(number, entry) => _ = self.write_witness(side, number, entry.map(|it| *it), setup),
            Part::RecordOrder => self.record_order(side, setup),
            Part::RaiseTerm => self[side].term_raised = true,

            // A running etcd holds the lock on its log.
            Part::CommitTail if self[side].etcd.is_some() => return false,
            Part::CommitTail => self[side].disk.edit(|wal| {
                wal.stored = wal.latest;
                wal.patched = wal.latest.votes(peer);
                if wal.writes == Writes::InTail {
                    wal.writes = Writes::Committed;
                }
            }),
            Part::Restore { raised } => self.restore(side, raised),
            Part::TakeStaged => {
                self.restore(side, true);
                self[side].staged.edit(|wal| (wal.writes, wal.excused) = (Writes::Missing, false));
            }
            Part::RecordRestored(kept) => {
                let Some(wal) = self[side].staged.wal() else { return false };
                self[side].record = Some(Kept { life: wal.life, ..kept });
                if !kept.raising {
                    self.overrule(peer);
                }
                if step == Move::Restore {
                    self[side].staged.edit(|it| it.raised = wal.raised);
                    self[side].disk.edit(|old| (old.writes, old.excused) = (Writes::Missing, true));
                }
            }
            Part::MoveRestoredIn => self[side].disk = std::mem::take(&mut self[side].staged),
            Part::ClearData => self.discard_data(side),

            Part::HoldConfig => self[side].config = ConfigFile::Held,
            Part::Unforce | Part::Settle
                if setup.lacks(Guard::ForceOnlyOnce) && self[side].config == ConfigFile::Forced => {}
            Part::Unforce if matches!(self[side].config, ConfigFile::Held | ConfigFile::Steady) => {}
            Part::Unforce => self[side].config = ConfigFile::Unsettled,
            Part::Settle => self[side].config = ConfigFile::Steady,
            Part::WriteConfig(config) => self[side].config = config,
            Part::Kill => {
                if step == Move::Reload && self.is_down_for_reload(peer) && self.both_vote(side) {
                    self.flag(Property::OneReload);
                }
                self[side].etcd = None;
            }
            Part::Run => {
                let is_raised = std::mem::take(&mut self[side].term_raised);
                if setup.witness && step == Move::Force && !is_raised && self.could_mistake_entries(peer) {
                    self.flag(Property::NoLostWrite);
                }
                self[side].memo.launched = true;
                self.launch(side);
            }

            Part::Read => return self.serves(side),
            Part::AddLearner(Via::Peer) | Part::Promote(Via::Peer, _) | Part::Remove(Via::Peer, _)
                if !self.is_linked() =>
            {
                return false;
            }
            Part::AddLearner(via) => self.add_learner(nodes(via).0, nodes(via).1),
            Part::Promote(via, number) => self.promote(nodes(via).0, nodes(via).1, number),
            Part::Remove(via, number) => self.remove(nodes(via).0, nodes(via).1, number),
            Part::Leave => return self.leave(side),
        }
        true
    }

    /// The removal reaches the leader's log first, and that may be either: b leads where it can.
    fn leave(&mut self, side: Side) -> bool {
        let serves = self.serves(side);
        self.change_seat(if self.serves(Side::B) { Side::B } else { side }, side, None);
        serves
    }

    fn is_down_for_reload(&self, side: Side) -> bool {
        matches!(self[side].task, Task::Acting { step: Move::Reload, parts, .. } if !parts.0.contains(&Part::Kill))
    }

    fn both_vote(&self, side: Side) -> bool {
        [side, side.peer()].iter().all(|&on| self[on].disk.wal().is_some_and(|wal| wal.stored.votes(on)))
    }

    /// Both nodes get the reports in one order, so this node has now seen all of the peer's.
    pub fn publish(&mut self, side: Side, said: Said) {
        self[side.peer()].earlier_report = None;
        let before = self[side].report;
        self[side].earlier_report.get_or_insert(before);
        (self[side].report, self[side].memo.published) = (Some(said), Some(said));
    }

    pub fn set_attributes(&mut self, side: Side, edits: Edits) {
        let attributes = &mut self[side].attributes;
        attributes.marked |= edits.mark;
        attributes.restart_no_leave &= !edits.clear_flag;
        attributes.force_new_cluster = edits.force_new_cluster.unwrap_or(attributes.force_new_cluster);
        attributes.own_claim = edits.own_claim.unwrap_or(attributes.own_claim);
        attributes.revision = edits.revision.or(attributes.revision);
        self.standalone_node = edits.standalone_node.unwrap_or(self.standalone_node);
        self.learner_node = edits.learner_node.unwrap_or(self.learner_node);
    }

    /// The new log starts a cluster with an ID of its own, and lacks what was only in the old log.
    fn restore(&mut self, side: Side, raised: bool) {
        let disks = self.nodes.iter().map(|node| node.disk).chain([self[side.peer()].staged, self.image.disk]);
        let newest = disks.filter_map(Disk::wal).map(|wal| wal.life.cluster).max();
        let life = Life { cluster: newest.unwrap_or(0) + 1, number: self.unused_number(side) };
        let old = self[side].disk.wal();
        let writes =
            if old.is_some_and(|wal| wal.writes == Writes::Committed) { Writes::Committed } else { Writes::Missing };
        // An order on a damaged log gives up what was only in it.
        let excused = old.is_none_or(|wal| wal.excused);
        self[side].staged =
            Disk::Log(Wal { raised, excused, ..Wal::new(life, Roster::sole(side, life.number), writes) });
    }
}
