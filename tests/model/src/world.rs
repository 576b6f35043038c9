//! The state of two nodes, small enough to copy and hash millions of times.

use crate::agent::look::Look;
use crate::agent::moves::{Move, Parts};
use crate::etcd::{Disk, Process, Wal};
use crate::property::Property;
use crate::shared::Shared;
use crate::shell::ShellStep;
use crate::witness::Store;
use rules::decide::Rule;
use rules::state::data::{Dispute, Record, Seed};
use rules::state::facts::Occasion;
use rules::state::orders::Orders;
use rules::state::report::Active;
use rules::state::witness::Stance;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    A,
    B,
}

pub const SIDES: [Side; 2] = [Side::A, Side::B];

impl Side {
    pub fn peer(self) -> Side {
        match self {
            Side::A => Side::B,
            Side::B => Side::A,
        }
    }

    pub fn name(self) -> &'static str {
        ["a", "b"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct World {
    pub nodes: [Node; 2],
    /// Neither node hears the other, until one is fenced.
    pub partitioned: bool,
    /// Only etcd's own traffic is cut.
    pub link_cut: bool,
    /// A node that boots does not hear the other, however often either is fenced.
    pub severed: bool,
    /// How often a wait for quorum has been ended since the two last met.
    pub lone_boots: u8,
    /// `node_ip_map` names this node alone.
    pub single: Option<Side>,
    pub standalone_node: Option<Side>,
    pub learner_node: Option<Side>,
    /// The shell agent has forced a cluster, and the pair has not formed again since.
    pub shell_forced: bool,
    pub image: Image,
    pub store: Option<Shared<Store>>,
    /// No node can be fenced.
    pub device_is_dead: bool,
    /// This node runs again, while its peer still takes it for fenced.
    pub unseen: Option<Side>,
    pub faults_left: u8,
    pub stalls_left: u8,
    pub broken: Option<Property>,
}

/// A copy of one node's data directory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Image {
    pub of: Option<Side>,
    pub disk: Disk,
    pub record: Option<Kept>,
    pub stance: Option<Shared<Stance>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Quorum {
    #[default]
    Settled,
    /// The node has booted and waits for its peer. Its unit has done so many deeds.
    Awaited(u8),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Node {
    pub disk: Disk,
    /// Rebuilt data lies beside the data that it will replace.
    pub staged: Disk,
    pub record: Option<Kept>,
    pub config: ConfigFile,
    pub standby: bool,
    pub booted_alone: bool,
    pub stance: Option<Shared<Stance>>,
    /// The log's term has been raised for the forced start that comes next.
    pub term_raised: bool,

    pub powered: bool,
    pub quorum: Quorum,
    pub etcd: Option<Process>,
    pub stale_bundle: bool,
    pub permit: Option<Life>,
    pub memo: Memo,

    pub standing: Standing,
    pub instance: Instance,
    /// The notification that Pacemaker has yet to deliver here.
    pub owed: Option<Occasion>,
    pub attributes: Transient,
    pub report: Option<Said>,
    /// What the peer still reads, while a newer report is on its way there.
    pub earlier_report: Option<Option<Said>>,

    pub task: Task,
    /// What the agent has read so far, while it is held up in the middle of a look.
    pub look: Option<Look>,
}

/// One life of the member on a node. Numbers are reused once nothing refers to them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Life {
    pub cluster: u8,
    pub number: u8,
}

/// The agent's [`Record`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Kept {
    pub life: Life,
    pub complete: bool,
    pub alone: bool,
    pub outranks: bool,
    pub seed: Option<Seed>,
    pub raising: bool,
    pub orders: Orders,
    pub dispute: Option<Dispute>,
}

impl Kept {
    pub fn of(record: &Record) -> Kept {
        let Record { identity, complete, alone, outranks, seed, raise, orders, dispute, suspect: _ } = *record;
        Kept { life: Life::of(identity), complete, alone, outranks, seed, raising: raise.is_some(), orders, dispute }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum ConfigFile {
    #[default]
    Held,
    Forced,
    /// etcd is forced, and out of clients' reach.
    Replay,
    Unsettled,
    Steady,
}

/// What one action leaves for the next, until a reboot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Memo {
    pub launched: bool,
    pub unfit: bool,
    pub own_claim: bool,
    pub renounced: bool,
    pub peer_reported: bool,
    pub peer_unmarked: bool,
    /// No sweep of the witness is due.
    pub consulted: bool,
    pub witness_fails: bool,
    pub published: Option<Said>,
    /// One bit for each [`crate::timers::Timer`] that has run out.
    pub expired: u8,
}

/// The node, as the other node's Pacemaker sees it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Standing {
    Online,
    #[default]
    Lost,
    Offline,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Instance {
    #[default]
    Unprobed,
    Stopped,
    /// The pre-start notification has gone out.
    Announced,
    Starting,
    Started,
    Failed,
    Stopping,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Transient {
    pub force_new_cluster: bool,
    pub own_claim: bool,
    pub restart_no_leave: bool,
    pub marked: bool,
    /// The model keeps this only beside the shell agent, as nobody else reads it.
    pub revision: Option<Revision>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Revision {
    Behind,
    Current,
    OutOfReach,
}

/// A [`rules::state::report::Report`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Said {
    Offer {
        disk: Disk,
        alone: bool,
        complete: bool,
        outranks: bool,
        orders: Orders,
        starting: bool,
        fit: bool,
        stance: Option<Shared<Stance>>,
    },
    Active(Shared<Active>),
}

/// Where the agent is. Actions on one node run one at a time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Task {
    #[default]
    Idle,
    Looking(Occasion),
    Acting {
        occasion: Occasion,
        rule: Rule,
        step: Move,
        parts: Parts,
    },
    Stopping {
        peer_stays: bool,
        was_launched: bool,
        phase: u8,
    },
    Shell(ShellStep),
}

impl Task {
    pub fn occasion(self) -> Option<Occasion> {
        match self {
            Task::Looking(occasion) | Task::Acting { occasion, .. } => Some(occasion),
            Task::Idle | Task::Stopping { .. } | Task::Shell(_) => None,
        }
    }
}

impl std::ops::Index<Side> for World {
    type Output = Node;

    fn index(&self, side: Side) -> &Node {
        &self.nodes[side as usize]
    }
}

impl std::ops::IndexMut<Side> for World {
    fn index_mut(&mut self, side: Side) -> &mut Node {
        &mut self.nodes[side as usize]
    }
}

impl World {
    /// Two voters that serve, before the agent's first monitor.
    pub fn pair() -> World {
        let wal = Wal::of_pair();
        let node = Node {
            disk: Disk::Log(wal),
            config: ConfigFile::Steady,
            powered: true,
            etcd: Some(Process { applied: wal.stored, answered: true, hung: false, hidden: false }),
            standing: Standing::Online,
            ..Node::default()
        };
        World {
            nodes: [node; 2],
            partitioned: false,
            link_cut: false,
            severed: false,
            lone_boots: 0,
            single: None,
            standalone_node: None,
            learner_node: None,
            shell_forced: false,
            image: Image::default(),
            store: None,
            device_is_dead: false,
            unseen: None,
            faults_left: 0,
            stalls_left: 0,
            broken: None,
        }
    }

    pub fn flag(&mut self, property: Property) {
        self.broken.get_or_insert(property);
    }

    /// Pacemaker on `side` has the other node in its membership.
    pub fn hears_peer(&self, side: Side) -> bool {
        !self.partitioned && self[side.peer()].standing == Standing::Online
    }

    /// A number for a new member on `side` that nothing refers to.
    pub fn unused_number(&self, side: Side) -> u8 {
        let mut used = self.witnessed_numbers(side).into_iter().fold(0u16, |used, number| used | 1 << number);
        for owner in SIDES {
            let node = &self[owner];
            let seen = node.look.iter().flat_map(|look| look.numbers(side));
            let offered = [node.report, node.earlier_report.flatten(), node.memo.published, node.task.said()]
                .into_iter()
                .flatten();
            let imaged = (self.image.of == Some(owner)).then_some(self.image.disk);
            let disks = offered
                .filter_map(Said::disk)
                .chain([node.disk, node.staged])
                .chain(imaged)
                .flat_map(|disk| disk.numbers(owner, side));
            let own = [node.permit, node.record.map(|record| record.life)].into_iter().flatten();
            let own = own.filter(|_| owner == side).map(|life| life.number);
            let applied = node.etcd.and_then(|etcd| etcd.applied.number(side));
            for number in seen.chain(disks).chain(own).chain(applied).chain(node.task.number()) {
                used |= 1 << number;
            }
        }
        used.trailing_ones() as u8
    }

    /// The number of an unfinished order that nobody else knows is as good as a new one, and bounds the states.
    pub fn unused_order(&self, side: Side) -> u32 {
        let own = newest_order(self[side].record);
        let others = newest_order(self[side.peer()].record).max(newest_order(self.image.record));
        let is_unfinished = self[side].record.is_some_and(|record| record.outranks && record.seed.is_some());
        if is_unfinished && own > others { own } else { own.max(others) + 1 }
    }
}

/// The model numbers orders from 1, in the order in which they are carried out.
pub fn newest_order(record: Option<Kept>) -> u32 {
    record.and_then(|it| it.orders.0.into_iter().max()).unwrap_or(0)
}

impl Node {
    /// The staged data, once the record speaks of it.
    pub fn rebuilt(&self) -> Option<Disk> {
        let (wal, record) = self.staged.wal().zip(self.record)?;
        (record.seed.is_some() && record.life == wal.life).then_some(self.staged)
    }
}

impl Said {
    pub fn stance(self) -> Option<Shared<Stance>> {
        match self {
            Said::Offer { stance, .. } => stance,
            Said::Active(active) => active.witness.map(Shared::from),
        }
    }

    pub fn disk(self) -> Option<Disk> {
        match self {
            Said::Offer { disk, .. } => Some(disk),
            Said::Active(_) => None,
        }
    }
}
