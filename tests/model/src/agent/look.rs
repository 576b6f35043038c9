//! What the agent reads, in the order in which it reads it.

use super::moves;
use crate::etcd::{Disk, Roster};
use crate::guards::Guard;
use crate::setup::Setup;
use crate::shared::Shared;
use crate::witness::Reading;
use crate::world::{ConfigFile, Instance, Kept, Life, Memo, Revision, Said, Side, Standing, Transient, World};
use rules::observe::Planned;
use rules::state::facts::{Occasion, Presence};
use rules::state::witness::Stance;

/// The reads that follow this node's own facts. The first three run side by side, and so end in any order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Read {
    Status,
    Attributes,
    Report,
    /// Whether the start of a peer that shows as stopped is due.
    Plan,
    PeerEtcd,
}

pub const READS: [Read; 5] = [Read::Status, Read::Attributes, Read::Report, Read::Plan, Read::PeerEtcd];

/// A set of reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reads(u8);

impl Reads {
    pub const ALL: Reads = Reads(0b11111);

    pub const NONE: Reads = Reads(0);
    pub const BEFORE_PEER: Reads = Reads(0b1111);
    /// What can have been read when a look is held up.
    pub const PARTIAL: [Reads; 8] = [
        Reads::NONE,
        Reads(0b1),
        Reads(0b10),
        Reads(0b11),
        Reads(0b100),
        Reads(0b101),
        Reads(0b110),
        Reads::BEFORE_PEER,
    ];

    pub fn has(self, read: Read) -> bool {
        self.0 & (1 << read as u8) != 0
    }
}

/// `None` stands for a query that failed or has not been made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Look {
    pub side: Side,
    pub occasion: Occasion,
    pub beside_shell: bool,
    pub etcd: Answer,
    pub disk: Disk,
    pub rebuilt: bool,
    pub nonce: u32,
    pub fencing: bool,
    pub single: bool,
    pub record: Option<Kept>,
    pub permit: Option<Life>,
    pub config: ConfigFile,
    pub stale_bundle: bool,
    pub memo: Memo,
    pub has_witness: bool,
    pub stance: Option<Shared<Stance>>,

    pub done: Reads,
    pub presence: Option<Presence>,
    pub plan: Planned,
    pub board: Option<Board>,
    pub report: Option<Option<Said>>,
    pub peer_etcd: Option<Answer>,
    /// The witness is read after everything else.
    pub chain: Option<Shared<Reading>>,
    /// The guard that changes what the witness shows.
    pub without: Option<Guard>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Answer {
    Down,
    Hung,
    Waiting,
    Status { life: Life, members: Roster, leader: bool, serving: bool, raised: bool, has: Revision },
}

/// The public attributes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Board {
    pub here: Transient,
    pub peer: Transient,
    pub peer_probed: bool,
    pub standalone_node: Option<Side>,
    pub learner_node: Option<Side>,
}

impl Board {
    pub fn alone(self) -> Board {
        Board { peer: Transient::default(), peer_probed: false, ..self }
    }
}

impl Look {
    pub fn local(world: &World, side: Side, occasion: Occasion, setup: &Setup) -> Look {
        let node = &world[side];
        Look {
            side,
            occasion,
            beside_shell: setup.shell.is_some(),
            etcd: world.answer(side),
            disk: node.rebuilt().unwrap_or(node.disk).as_read(),
            rebuilt: node.rebuilt().is_some(),
            nonce: if node.attributes.force_new_cluster { world.unused_order(side) } else { 0 },
            fencing: setup.fencing,
            single: world.single == Some(side),
            record: node.record,
            permit: node.permit,
            config: node.config,
            stale_bundle: node.stale_bundle,
            memo: node.memo,
            has_witness: world.store.is_some(),
            stance: node.stance,
            chain: None,
            without: setup.without.filter(|_| setup.witness),
            done: Reads::NONE,
            presence: None,
            plan: Planned::default(),
            board: None,
            report: None,
            peer_etcd: None,
        }
    }

    pub fn read_on(&mut self, world: &World, wanted: Reads, failing: Option<Read>) {
        let (side, peer, done) = (self.side, self.side.peer(), self.done);
        // A read that the agent would not make only adds states.
        let routine = self.occasion == Occasion::Monitor && moves::is_routine(self);
        for read in READS.into_iter().filter(|&read| wanted.has(read) && !done.has(read) && Some(read) != failing) {
            match read {
                Read::Status if !routine => self.presence = Some(world.presence(side, self.fencing)),
                Read::Attributes => self.board = Some(world.board(side)),
                Read::Report => {
                    self.report = Some(
                        world[peer].earlier_report.unwrap_or(world[peer].report).filter(|_| world.hears_peer(side)),
                    );
                    self.memo.published = world[side].report;
                }
                Read::Plan if self.presence == Some(Presence::Stopped) => {
                    self.plan = Planned { starts_peer: world.is_start_planned(peer), stops_here: world[side].standby };
                }
                Read::PeerEtcd if !routine => {
                    self.peer_etcd = (world.is_linked() && world[peer].powered).then(|| world.answer_to_clients(peer));
                }
                Read::Status | Read::Plan | Read::PeerEtcd => {}
            }
        }
        self.chain = world.reading(side, self.without).filter(|_| wanted == Reads::ALL);
        self.done = wanted;
    }

    /// The numbers by which this look knows members on `side`.
    pub fn numbers(&self, side: Side) -> impl Iterator<Item = u8> {
        let listed = [Some(self.etcd), self.peer_etcd].into_iter().flatten().filter_map(move |answer| match answer {
            Answer::Status { members, .. } => members.number(side),
            Answer::Down | Answer::Hung | Answer::Waiting => None,
        });
        let offered = self.report.flatten().and_then(Said::disk).unwrap_or_default();
        listed.chain(self.disk.numbers(self.side, side)).chain(offered.numbers(self.side.peer(), side))
    }
}

impl World {
    pub fn answer(&self, side: Side) -> Answer {
        match self[side].etcd.zip(self[side].disk.wal()) {
            None => Answer::Down,
            Some((etcd, _)) if etcd.hung => Answer::Hung,
            Some((etcd, _)) if !etcd.answered => Answer::Waiting,
            Some((etcd, wal)) => Answer::Status {
                life: wal.life,
                members: etcd.applied,
                leader: self.has_leader(side),
                serving: self.serves(side),
                has: Revision::of(Disk::Log(wal)),
                raised: wal.raised && etcd.hidden,
            },
        }
    }

    pub fn answer_to_clients(&self, side: Side) -> Answer {
        if self[side].etcd.is_some_and(|etcd| etcd.hidden) { Answer::Down } else { self.answer(side) }
    }

    /// An instance whose history has been erased shows as stopped until its probe returns.
    pub fn presence(&self, side: Side, fencing: bool) -> Presence {
        let peer = &self[side.peer()];
        match (peer.standing, peer.instance) {
            _ if self.partitioned && (!fencing || self.unseen == Some(side.peer())) => Presence::Offline,
            _ if self.partitioned => Presence::Doubtful,
            (Standing::Lost, _) => Presence::Doubtful,
            (Standing::Offline, _) => Presence::Offline,
            (Standing::Online, Instance::Unprobed | Instance::Stopped | Instance::Announced) => Presence::Stopped,
            (Standing::Online, Instance::Starting) => Presence::Starting,
            (Standing::Online, Instance::Started | Instance::Failed | Instance::Stopping) => Presence::Running,
        }
    }

    pub fn board(&self, side: Side) -> Board {
        let peer = Some(&self[side.peer()]).filter(|_| self.hears_peer(side));
        Board {
            here: self[side].attributes,
            peer: peer.map(|peer| peer.attributes).unwrap_or_default(),
            peer_probed: peer.is_some_and(|peer| peer.instance != Instance::Unprobed),
            standalone_node: self.standalone_node,
            learner_node: self.learner_node,
        }
    }
}
