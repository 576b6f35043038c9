//! Pacemaker's ordering: fencing, probes, stops, the notification after them, and only then starts.

use crate::setup::Setup;
use crate::shell::ShellStep;
use crate::world::{Instance, Node, Quorum, SIDES, Side, Standing, Task, World};
use rules::state::facts::Occasion;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    FencePeer,
    Probe,
    Stop,
    Notify,
    Start,
    /// A waiting start returns success, because it holds up other work.
    ReleaseStart,
    Monitor,
}

pub const OPERATIONS: [Operation; 7] = [
    Operation::FencePeer,
    Operation::Probe,
    Operation::Stop,
    Operation::Notify,
    Operation::Start,
    Operation::ReleaseStart,
    Operation::Monitor,
];

impl Node {
    pub fn is_online(&self) -> bool {
        self.standing == Standing::Online
    }

    fn must_stop(&self) -> bool {
        self.instance == Instance::Failed || (self.instance == Instance::Started && self.standby)
    }

    fn must_start(&self) -> bool {
        self.is_online() && matches!(self.instance, Instance::Stopped | Instance::Announced) && !self.standby
    }

    /// The node runs an action that the transition waits for.
    fn is_busy(&self) -> bool {
        self.owed.is_some() || !(self.task == Task::Idle || self.is_monitoring() || self.is_restoring())
    }

    pub fn is_monitoring(&self) -> bool {
        self.task.occasion() == Some(Occasion::Monitor)
    }
}

impl World {
    /// With fencing off, a node that is lost counts as gone at once. Only one that runs nothing is ever `Lost`.
    fn must_fence_peer(&self, side: Side, setup: &Setup) -> bool {
        (self.partitioned && setup.fencing && self.unseen != Some(side.peer()))
            || self[side.peer()].standing == Standing::Lost
    }

    pub fn is_start_planned(&self, side: Side) -> bool {
        let node = &self[side];
        node.must_start() || (node.is_online() && node.instance == Instance::Unprobed && !node.standby)
    }

    /// A start that waits in vain fails in the end, and so does the monitor of an instance that never launches etcd.
    pub fn can_give_up(&self, side: Side, setup: &Setup) -> bool {
        let node = &self[side];
        match node.task {
            Task::Shell(step) => step == ShellStep::Join,
            Task::Looking(occasion) => occasion == Occasion::Start && node.look.is_none(),
            Task::Idle => self.is_notified(side) && !node.memo.launched && setup.shell != Some(side),
            Task::Acting { .. } | Task::Stopping { .. } => false,
        }
    }

    pub fn is_due(&self, side: Side, operation: Operation, setup: &Setup) -> bool {
        let (node, peer) = (&self[side], &self[side.peer()]);
        if !node.is_online() || (node.is_restoring() && operation != Operation::FencePeer) {
            return false;
        }
        let peer_unprobed = self.hears_peer(side) && peer.instance == Instance::Unprobed;
        let peer_stops = self.hears_peer(side) && (peer.must_stop() || peer.instance == Instance::Stopping);
        match operation {
            Operation::FencePeer => {
                let can_fence = !self.device_is_dead && node.quorum == Quorum::Settled;
                self.must_fence_peer(side, setup) && node.instance != Instance::Starting && can_fence
            }
            Operation::Probe => node.instance == Instance::Unprobed,
            Operation::Stop => {
                let planned_with_peer = matches!(peer.task, Task::Stopping { peer_stays: false, .. });
                node.must_stop()
                    && !node.is_busy()
                    && !peer_unprobed
                    && (self.partitioned || planned_with_peer || !peer.is_busy())
            }
            Operation::Notify => node.owed.is_some() && node.task == Task::Idle,
            Operation::Start => {
                let peer_free =
                    !peer.is_busy() || peer.instance == Instance::Starting || (setup.witness && self.partitioned);
                // Beside a witness the resource has `requires=nothing`.
                node.must_start()
                    && (setup.witness || !self.must_fence_peer(side, setup))
                    && !peer_unprobed
                    && !peer_stops
                    && peer_free
            }
            Operation::ReleaseStart => {
                let other_work = self.must_fence_peer(side, setup) || peer_unprobed || peer_stops || node.standby;
                let other_work = other_work || peer.must_start();
                node.task == Task::Looking(Occasion::Start) && node.look.is_none() && other_work
            }
            Operation::Monitor => node.instance == Instance::Started && node.task == Task::Idle,
        }
    }

    pub fn operate(&mut self, side: Side, operation: Operation, setup: &Setup) {
        let peer = side.peer();
        let is_shell = setup.shell == Some(side);
        match operation {
            Operation::FencePeer => {
                let was_active = !matches!(self[peer].instance, Instance::Unprobed | Instance::Stopped);
                self.cut_power(peer);
                (self[peer].standing, self[peer].instance) = (Standing::Offline, Instance::Unprobed);
                if was_active {
                    self.notify(side, Occasion::PeerStopped);
                }
            }
            Operation::Probe if is_shell => {
                self[side].instance = if self[side].etcd.is_some() { Instance::Started } else { Instance::Stopped };
            }
            Operation::Probe => self.probe(side, None, setup),
            Operation::Stop => {
                let stays = self.hears_peer(side) && self[peer].instance == Instance::Started && !self[peer].standby;
                // A monitor that still runs is killed.
                self[side].look = None;
                self[side].instance = Instance::Stopping;
                self[side].task = match is_shell {
                    true => Task::Shell(ShellStep::Leave { peer_stays: stays }),
                    false => Task::Stopping { peer_stays: stays, was_launched: false, phase: 0 },
                };
            }
            Operation::Notify | Operation::Monitor => {
                let owed = if operation == Operation::Notify { self[side].owed.take() } else { None };
                let occasion = owed.unwrap_or(Occasion::Monitor);
                if is_shell {
                    self.shell_monitor(side, occasion);
                } else {
                    self[side].task = Task::Looking(occasion);
                }
            }
            Operation::Start
                if self[side].instance == Instance::Stopped && self.is_notified(peer) && setup.shell.is_some() =>
            {
                self[side].instance = Instance::Announced;
                self.notify(peer, Occasion::PeerStarting);
            }
            Operation::Start if is_shell => {
                (self[side].instance, self[side].task) = (Instance::Starting, Task::Shell(ShellStep::Choose));
            }
            Operation::Start => self.begin_start(side, setup),
            Operation::ReleaseStart => self.end_action(side, true),
        }
    }

    fn is_notified(&self, side: Side) -> bool {
        self[side].is_online() && self[side].instance == Instance::Started
    }

    fn notify(&mut self, side: Side, occasion: Occasion) {
        if self.is_notified(side) {
            self[side].owed = Some(occasion);
        }
    }

    pub fn stopped(&mut self, side: Side) {
        (self[side].instance, self[side].task) = (Instance::Stopped, Task::Idle);
        if !self.partitioned {
            self.notify(side.peer(), Occasion::PeerStopped);
        }
    }

    /// Only the disk is left. The peer's Pacemaker remembers the instance until it has fenced the node.
    pub fn cut_power(&mut self, side: Side) {
        let Node { disk, staged, record, config, standby, booted_alone, stance, instance, standing, .. } = self[side];
        let is_unseen = self.unseen.take() == Some(side);
        let standing = if standing == Standing::Offline || is_unseen { Standing::Offline } else { Standing::Lost };
        self[side] =
            Node { disk, staged, record, config, standby, booted_alone, stance, instance, standing, ..Node::default() };
        self.partitioned = false;
        // A peer without quorum fences nobody, and takes the node back as it comes.
        if is_unseen || self[side.peer()].quorum != Quorum::Settled {
            self[side].instance = Instance::Unprobed;
        }
        if !self[side.peer()].is_online() {
            for side in SIDES {
                (self[side].standing, self[side].instance) = (Standing::Lost, Instance::Unprobed);
            }
        }
    }

    /// A node that was lost beside a living peer is fenced before it can join again.
    pub fn can_join(&self, side: Side) -> bool {
        let (node, peer) = (&self[side], &self[side.peer()]);
        let is_awaited = node.standing == Standing::Offline || !peer.is_online() || peer.instance <= Instance::Stopped;
        let is_awaited = is_awaited || peer.quorum != Quorum::Settled;
        !node.is_online() && node.instance == Instance::Unprobed && is_awaited && self.single != Some(side.peer())
    }

    /// Pacemaker restarts an instance whose parameters have changed.
    pub fn change_map(&mut self, side: Side, is_single: bool) {
        self.single = is_single.then_some(side);
        if self[side].instance == Instance::Started {
            self[side].instance = Instance::Failed;
        }
    }

    pub fn join(&mut self, side: Side) {
        (self[side].powered, self[side].standing) = (true, Standing::Online);
    }
}
