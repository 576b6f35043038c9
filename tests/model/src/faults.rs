//! What goes wrong, and what administrators and OpenShift do behind the agent's back.

use crate::agent::look::Look;
use crate::agent::moves::{Part, Parts};
use crate::etcd::Disk;
use crate::guards::Guard;
use crate::setup::Setup;
use crate::timers::Timer;
use crate::world::{ConfigFile, Image, Instance, Memo, Node, Side, Standing, Task, Transient, World};
use rules::state::facts::{Occasion, Presence};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    PowerCut,
    Partition,
    LinkCut,
    Standby,
    /// The node goes into standby with `restart_no_leave` set.
    PlannedRestart,
    AgentKilled,
    EtcdKilled,
    EtcdHangs,
    EtcdKeepsCrashing,
    LogDamaged,
    DiskReplaced,
    Reprobe,
    /// Pacemaker is shut down in maintenance mode, and etcd goes on.
    PacemakerRestart,
    PodmanRestart,
    LostNotification,
    FailedQuery,
    FailedPublish,
    Order,
    NewBundle,
    /// A copy of the data directory is made, and later put back.
    ImageTaken,
    ImageRestored,
    Rejoin,
    Restore,
    MemoLost,
    /// The peer is taken out of `node_ip_map` while it is off.
    MapShrinks,
    /// The link breaks while a node is away, and stays broken.
    Sever,
    /// An administrator runs `pcs quorum unblock` and gives an order, on a node that has booted alone.
    OrderAlone,
    DeviceDies,
    WitnessDown,
    /// The agent gives up on a record's creation, which may happen at any later time.
    WriteTimesOut,
    /// The gate creates a record, and nothing need follow.
    GateRuns,
    /// A copy of the witness's store is made, and later put back.
    StoreCopied,
    StoreRolledBack,
}

impl World {
    /// Returns whether the fault can strike now. Failed queries and publishes strike as part of the agent's moves.
    pub fn strike(&mut self, side: Side, fault: Fault, setup: &Setup) -> bool {
        let node = self[side];
        let both_online = self.hears_peer(side) && node.is_online();
        let is_ours = setup.shell != Some(side);
        let between_actions = self.is_between_actions(side);
        match fault {
            Fault::PowerCut if node.powered => self.cut_power(side),
            Fault::Partition if both_online && side == Side::A => self.partitioned = true,
            Fault::Sever if !self.severed && !both_online && side == Side::A => self.severed = true,
            Fault::OrderAlone => return self.order_alone(side),
            Fault::DeviceDies if !self.device_is_dead && side == Side::A => self.device_is_dead = true,
            Fault::WitnessDown if side == Side::A => {
                return self.edit_store(|store| !std::mem::replace(&mut store.is_down, true)) == Some(true);
            }
            Fault::WriteTimesOut => return self.time_write_out(side, setup),
            Fault::GateRuns if node.is_online() => return self.run_gate(side, setup),
            Fault::StoreCopied if side == Side::A => {
                return self.edit_store(|store| store.copy.replace(store.end).is_none()) == Some(true);
            }
            Fault::StoreRolledBack if side == Side::A => return self.roll_store_back(),
            Fault::LinkCut if !self.link_cut && side == Side::A => self.link_cut = true,
            Fault::Standby if !node.standby => self[side].standby = true,
            Fault::PlannedRestart if !node.standby && node.instance == Instance::Started && node.is_online() => {
                (self[side].standby, self[side].attributes.restart_no_leave) = (true, true);
            }
            Fault::AgentKilled if node.task.occasion().is_some() => {
                let counts = matches!(node.task.occasion(), Some(Occasion::Start | Occasion::Monitor));
                (self[side].task, self[side].look) = (Task::Idle, None);
                if counts {
                    self[side].instance = Instance::Failed;
                }
            }
            Fault::EtcdKilled if node.etcd.is_some() => self[side].etcd = None,
            Fault::EtcdHangs if is_ours => match &mut self[side].etcd {
                Some(etcd) if !etcd.hung => etcd.hung = true,
                _ => return false,
            },
            Fault::EtcdKeepsCrashing if node.etcd.is_some() => {
                self[side].etcd = None;
                self[side].disk.edit(|wal| wal.crashes = true);
            }
            Fault::LogDamaged if node.disk.wal().is_some() => self.lose_data(side, Disk::Damaged),
            Fault::DiskReplaced if !node.powered && node.disk != Disk::Empty => {
                self.lose_data(side, Disk::Empty);
                (self[side].staged, self[side].record, self[side].config) = (Disk::Empty, None, ConfigFile::Held);
                self[side].stance = None;
            }
            Fault::Reprobe if node.is_online() && between_actions && node.instance != Instance::Unprobed => {
                (self[side].instance, self[side].task, self[side].look) = (Instance::Unprobed, Task::Idle, None);
            }
            Fault::PacemakerRestart if both_online && between_actions => self.shut_pacemaker_down(side, setup),
            Fault::PodmanRestart if is_ours && self.may_be_restarted_by_hand(side) => {
                self[side].etcd = None;
                self.launch(side);
            }
            Fault::LostNotification if node.owed.is_some() => self[side].owed = None,
            Fault::Order if node.is_online() && !node.attributes.force_new_cluster => {
                self[side].attributes.force_new_cluster = true;
            }
            Fault::NewBundle if node.etcd.is_some() && !node.stale_bundle => self[side].stale_bundle = true,
            Fault::ImageTaken if self.image.of.is_none() && node.disk.wal().is_some() && node.staged == Disk::Empty => {
                self.image = Image { of: Some(side), disk: node.disk, record: node.record, stance: node.stance };
                self.edit_store(|store| store.covers_image = false);
            }
            Fault::ImageRestored
                if self.image.of == Some(side) && (!node.powered || node.instance == Instance::Stopped) =>
            {
                self.restore_image(side);
            }
            Fault::Rejoin if self.is_whole(setup) && !self.nodes.iter().any(|it| it.memo.renounced) => {
                self[side].memo.renounced = true;
            }
            Fault::Restore if is_ours => return self.run_restore(side, setup),
            Fault::MemoLost if is_ours && node.task == Task::Idle => self[side].memo = Memo::default(),
            Fault::MapShrinks
                if self.single.is_none()
                    && node.is_online()
                    && between_actions
                    && self[side.peer()].standing == Standing::Offline =>
            {
                self.change_map(side, true);
                // The new map counts as an order, unless `standalone_node` speaks against it.
                let is_warned = self.standalone_node == Some(side.peer());
                self[side].disk.edit(|wal| wal.excused |= !is_warned && !wal.is_current());
                // The new map overrules a seed that the peer has only recorded, just as one that it has finished.
                let is_seeding = self[side.peer()].record.is_some_and(|record| record.seed.is_some());
                self[side.peer()].disk.edit(|wal| wal.excused |= !is_warned && is_seeding);
            }
            _ => return false,
        }
        true
    }

    fn time_write_out(&mut self, side: Side, setup: &Setup) -> bool {
        let Task::Acting { occasion, rule, step, parts } = self[side].task else { return false };
        let (Part::Contend(number, entry) | Part::WriteWitness(number, Some(entry))) = parts.0[0] else { return false };
        self[side].memo.witness_fails = true;
        self[side].task = match setup.lacks(Guard::TimedOutIsNoWin) && parts.0.len() > 1 {
            true => Task::Acting { occasion, rule, step, parts: Parts(&parts.0[1..]) },
            false => Task::Looking(occasion),
        };
        self.edit_store(|store| store.late.replace((number, *entry)).is_none()) == Some(true)
    }

    pub fn is_between_actions(&self, side: Side) -> bool {
        let node = &self[side];
        node.owed.is_none() && (node.task == Task::Idle || node.is_monitoring())
    }

    /// Starting a stopped instance by hand against an order is one of the stated ways to make two clusters.
    fn may_be_restarted_by_hand(&self, side: Side) -> bool {
        let node = &self[side];
        let is_ordered = |node: &Node| node.attributes.force_new_cluster || node.record.is_some_and(|it| it.outranks);
        let is_startable = node.powered && node.instance != Instance::Stopping && node.config != ConfigFile::Held;
        is_startable && (node.memo.launched || !self.nodes.iter().any(is_ordered))
    }

    fn restore_image(&mut self, side: Side) {
        let Image { mut disk, record, stance, .. } = std::mem::take(&mut self.image);
        self[side].stance = stance;
        // Writes that only this disk had are gone, and no data shows that.
        let is_unprovable = !self[side.peer()].disk.is_current();
        self[side.peer()].disk.edit(|wal| wal.excused |= is_unprovable);
        disk.edit(|wal| (wal.restored, wal.excused) = (true, is_unprovable));
        (self[side].etcd, self[side].disk, self[side].staged, self[side].record) = (None, disk, Disk::Empty, record);
    }

    /// An image that goes on while its peer cannot be heard is one of the stated ways to lose writes.
    pub fn excuse_unheard(&mut self, side: Side, look: &Look, parts: Parts) {
        let is_lost = self.store.is_some() && look.presence == Some(Presence::Doubtful);
        let is_heard =
            !is_lost && look.presence != Some(Presence::Offline) && look.memo.expired & Timer::Unheard.bit() == 0;
        let has_word = is_heard && self[side.peer()].disk.is_current();
        let is_disputed = look.record.is_some_and(|record| record.dispute.is_some());
        // A witness knows the age of any image that is older than the last stored index.
        if let Some(store) = self.store.filter(|store| !store.is_down) {
            let goes_on = parts.0.iter().any(|part| matches!(part, Part::Run | Part::Contend(..)));
            return self[side]
                .disk
                .edit(|wal| wal.excused |= wal.restored && goes_on && !has_word && !store.covers_image);
        }
        if parts.0.contains(&Part::Run) && !has_word && !is_disputed {
            self[side].disk.edit(|wal| {
                wal.excused |= wal.restored && (wal.is_alone(side) || look.record.is_some_and(|it| it.alone))
            });
        }
    }

    fn lose_data(&mut self, side: Side, rest: Disk) {
        let node = self[side];
        let was_alone = node.disk.wal().is_some_and(|wal| wal.is_alone(side));
        if was_alone && node.disk.is_current() && rest == Disk::Empty {
            self[side.peer()].disk.edit(|wal| wal.excused = true);
        }
        (self[side].etcd, self[side].disk) = (None, rest);
    }

    fn shut_pacemaker_down(&mut self, side: Side, setup: &Setup) {
        let node = &mut self[side];
        (node.standing, node.instance, node.task, node.look) =
            (Standing::Offline, Instance::Unprobed, Task::Idle, None);
        (node.attributes, node.report, node.memo.published) = (Transient::default(), None, None);
        if !setup.lacks(Guard::PermitDiesWithController) {
            node.permit = None;
        }
    }
}
