//! The configurations that are checked. Each bounds the number of faults, and explores every order of events.

use crate::agent::look::Reads;
use crate::events::What;
use crate::faults::Fault::{self, *};
use crate::guards::Guard;
use crate::property::Property::{self, *};
use crate::world::Side;

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub name: &'static str,
    /// The nodes whose instance has been stopped before the check begins.
    pub in_standby: &'static [Side],
    /// The node that has been given an order by then.
    pub ordered: Option<Side>,
    pub faults: &'static [Fault],
    pub most_faults: u8,
    /// The faults strike once each, in the order of their list, though still at any moment and on either node.
    pub in_order: bool,
    /// The configuration gives one order, which must not be carried out twice.
    pub single_order: bool,
    /// The points at which one look may be held up.
    pub stalls: &'static [Reads],
    /// A change of members is received, applied and stored in separate events.
    pub lagging: bool,
    /// A report reaches the peer some time after its own node.
    pub slow_reports: bool,
    /// Timers may run out at any moment, not only once all else is at rest.
    pub hasty: bool,
    /// Pacemaker never tells which starts are due.
    pub plan_unknown: bool,
    pub fencing: bool,
    /// A node that boots waits for its peer, and has the unit of `tune --boot-alone`.
    pub boots_alone: bool,
    /// Both nodes have lost power by then, and nothing is in standby any more.
    pub dark: bool,
    pub order_must_win: bool,
    pub witness: bool,
    /// The witness has been out of reach from the beginning.
    pub suspended: bool,
    /// Nothing is repaired until the last fault has struck. After a blackout nodes boot at any time, and a broken link
    /// stays broken until the faults have stopped.
    pub unrepaired: bool,
    pub shell: Option<Side>,
    pub without: Option<Guard>,
}

const fn setup(name: &'static str, most_faults: u8, faults: &'static [Fault]) -> Setup {
    Setup {
        name,
        in_standby: &[],
        ordered: None,
        faults,
        most_faults,
        in_order: false,
        single_order: false,
        stalls: &[],
        lagging: false,
        slow_reports: false,
        hasty: false,
        plan_unknown: false,
        fencing: true,
        boots_alone: false,
        dark: false,
        order_must_win: false,
        witness: false,
        suspended: false,
        unrepaired: false,
        shell: None,
        without: None,
    }
}

const fn in_order(faults: &'static [Fault]) -> Setup {
    Setup { in_order: true, ..setup("", faults.len() as u8, faults) }
}

impl Setup {
    pub fn lacks(&self, guard: Guard) -> bool {
        self.without == Some(guard)
    }

    pub fn lets_repair(&self, what: What, faults_left: u8) -> bool {
        match what {
            _ if !self.unrepaired => true,
            What::Joins if self.dark => true,
            What::Mends | What::Heals if self.dark => false,
            _ => faults_left == 0,
        }
    }

    pub fn next_faults(&self, faults_left: u8) -> &'static [Fault] {
        match faults_left {
            0 => &[],
            _ if self.in_order => std::slice::from_ref(&self.faults[usize::from(self.most_faults - faults_left)]),
            _ => self.faults,
        }
    }

    fn stalling(self) -> Setup {
        Setup { stalls: &Reads::PARTIAL, ..self }
    }

    fn lagging(self) -> Setup {
        Setup { lagging: true, ..self }
    }

    fn rejoining(self) -> Setup {
        Setup { in_standby: &[Side::B], ..self }
    }

    fn stopped(self) -> Setup {
        Setup { in_standby: &[Side::A, Side::B], ..self }
    }

    fn ordered(self) -> Setup {
        Setup { ordered: Some(Side::A), ..self.stopped() }
    }

    fn unplanned(self) -> Setup {
        Setup { plan_unknown: true, ..self }
    }

    fn slow_reports(self) -> Setup {
        Setup { slow_reports: true, ..self }
    }

    fn unfenced(self) -> Setup {
        Setup { fencing: false, ..self }
    }

    fn booting_alone(self) -> Setup {
        Setup { boots_alone: true, ..self }
    }

    /// The first node was the only voter.
    fn after_blackout(self) -> Setup {
        Setup { dark: true, ..self.rejoining().booting_alone() }
    }

    fn witnessed(self) -> Setup {
        Setup { witness: true, ..self.booting_alone() }
    }

    fn unrepaired(self) -> Setup {
        Setup { unrepaired: true, ..self }
    }

    fn suspended(self) -> Setup {
        Setup { suspended: true, ..self.witnessed() }
    }

    /// Both nodes voted.
    fn after_blackout_of_pair(self) -> Setup {
        Setup { dark: true, ..self.booting_alone() }
    }

    fn hasty(self) -> Setup {
        Setup { hasty: true, ..self }
    }
}

const EVERY_FAULT: &[Fault] = &[
    PowerCut,
    Partition,
    LinkCut,
    Standby,
    PlannedRestart,
    AgentKilled,
    EtcdKilled,
    EtcdHangs,
    EtcdKeepsCrashing,
    LogDamaged,
    DiskReplaced,
    Reprobe,
    PacemakerRestart,
    PodmanRestart,
    LostNotification,
    FailedQuery,
    FailedPublish,
    Order,
    NewBundle,
    Rejoin,
];

const INTERRUPTIONS: &[Fault] = &[PowerCut, PlannedRestart, LinkCut, EtcdKilled];
const IMAGES: &[Fault] = &[ImageTaken, ImageRestored, Standby, PowerCut];
const WITHOUT_FENCING: &[Fault] = &[PowerCut, Partition, Standby, EtcdKilled];
const ORDER_APART: &[Fault] = &[OrderAlone, Sever];
const BESIDE_SHELL: &[Fault] = &[PowerCut, Standby, EtcdKilled];

pub fn small() -> Vec<Setup> {
    vec![
        Setup { single_order: true, ..setup("an order at a lagging promotion", 1, &[Order]).rejoining().lagging() },
        setup("any fault", 2, EVERY_FAULT),
        setup("rejoin", 1, &[PowerCut, LinkCut]).rejoining().lagging(),
        setup("joint start", 1, &[PowerCut, LogDamaged, FailedPublish]).stopped(),
        setup("lagging members", 1, EVERY_FAULT).lagging(),
        setup("early timers", 1, EVERY_FAULT).hasty(),
        setup("slow looks", 1, INTERRUPTIONS).stalling(),
        setup("slow reports", 1, INTERRUPTIONS).slow_reports().hasty().unplanned(),
        setup("slow looks at a joint start", 0, &[]).stopped().stalling().unplanned(),
        setup("slow reports at a joint start", 0, &[]).stopped().slow_reports().unplanned(),
        setup("an image of a voter", 3, IMAGES),
        setup("reload", 2, &[NewBundle]).stalling().slow_reports(),
        setup("fencing off", 2, WITHOUT_FENCING).unfenced(),
        setup("a one-node map", 2, &[PowerCut, MapShrinks]),
        Setup { order_must_win: true, ..setup("orders", 2, &[Order, Standby]) },
        setup("a restore", 2, &[Restore, PowerCut, AgentKilled]).stopped(),
        Setup { order_must_win: true, ..setup("a restore wins", 2, &[Restore, Standby]).rejoining() },
        setup("a restore beside a lost peer", 3, &[Restore, Standby, Partition]),
        setup("booting alone", 3, &[PowerCut, Partition, Sever]).booting_alone(),
        setup("booting alone after a blackout", 2, &[PowerCut, Sever, LogDamaged, Standby]).after_blackout(),
        setup("an order beside a lasting partition", 2, ORDER_APART).after_blackout(),
        Setup { order_must_win: true, ..setup("an order whose warning is heeded", 2, ORDER_APART).after_blackout() },
        setup("witness, any fault", 1, EVERY_FAULT).witnessed(),
        Setup {
            in_order: true,
            ..setup("witness, a dead device", 2, &[DeviceDies, Partition]).witnessed().unrepaired()
        },
        setup("witness, outages", 2, &[WitnessDown, PowerCut, Standby]).witnessed(),
        setup("witness, arming", 1, &[PowerCut, Partition, WitnessDown]).suspended(),
        setup("witness, a blackout", 1, &[Sever, WitnessDown]).after_blackout_of_pair().witnessed().unrepaired(),
        Setup { order_must_win: true, ..setup("witness, a missed order", 2, ORDER_APART).after_blackout().witnessed() },
        Setup { shell: Some(Side::A), ..setup("shell agent on a", 2, BESIDE_SHELL) },
        Setup { shell: Some(Side::B), ..setup("shell agent on b", 2, BESIDE_SHELL) },
    ]
}

/// What the large check runs after the small one.
pub fn large() -> Vec<Setup> {
    vec![
        setup("power and fencing", 3, &[PowerCut, Partition, Standby]),
        setup("crashes", 3, &[PowerCut, AgentKilled, PodmanRestart]),
        setup("sick etcd", 3, &[EtcdHangs, EtcdKeepsCrashing, LogDamaged, LinkCut]),
        setup("lost messages", 3, &[PlannedRestart, LostNotification, FailedQuery, FailedPublish]),
        setup("orders after failures", 3, &[Order, Partition, PowerCut, LogDamaged]),
        setup("an image of a stopped voter", 2, IMAGES).stopped(),
        setup("an image in a rejoin", 3, &[ImageTaken, ImageRestored, PowerCut]).rejoining(),
        setup("an image and two stops", 4, &[ImageTaken, ImageRestored, PlannedRestart]),
        setup("an image of an order", 3, &[ImageTaken, ImageRestored, PowerCut]).ordered(),
        setup("an order cut short", 2, &[Order, AgentKilled, PowerCut, PodmanRestart, EtcdKilled, MemoLost]).stopped(),
        setup("rejoin", 1, EVERY_FAULT).rejoining().lagging(),
        setup("lost disks in a rejoin", 2, &[PowerCut, LogDamaged, DiskReplaced]).rejoining().lagging(),
        setup("joint start", 1, EVERY_FAULT).stopped(),
        setup("lagging members", 2, &[PowerCut, Standby, PlannedRestart, LinkCut, EtcdKilled]).lagging(),
        setup("early timers", 2, EVERY_FAULT).hasty(),
        setup("slow looks", 2, INTERRUPTIONS).stalling(),
        setup("slow reports", 2, INTERRUPTIONS).slow_reports().hasty().unplanned(),
        setup("slow looks at a joint start", 0, &[]).stopped().stalling().slow_reports().unplanned(),
        setup("slow reports at a joint start", 1, &[PowerCut, Standby]).stopped().slow_reports().unplanned(),
        setup("slow reports in a rejoin", 2, &[LinkCut, PowerCut]).rejoining().slow_reports(),
        setup("a restart by hand after a stop", 3, &[PlannedRestart, PowerCut, PodmanRestart]),
        setup("Pacemaker restarts", 3, &[PacemakerRestart, LinkCut, PowerCut]),
        Setup {
            stalls: &[Reads::NONE],
            ..setup("a slow look in a rejoin", 2, &[PowerCut, EtcdKilled]).rejoining().lagging()
        },
        setup("an image and a stop in a rejoin", 3, &[ImageTaken, ImageRestored, PlannedRestart]).rejoining(),
        setup("misleading Pacemaker", 3, &[PowerCut, LinkCut, Reprobe, PacemakerRestart]).unplanned(),
        setup("reload", 3, &[NewBundle, AgentKilled, FailedPublish, PodmanRestart]).slow_reports(),
        setup("fencing off", 3, WITHOUT_FENCING).unfenced(),
        setup("a one-node map", 3, &[PowerCut, MapShrinks, Standby, EtcdKilled]),
        Setup { order_must_win: true, ..setup("orders", 3, &[Order, Standby]) },
        setup("witness, blackouts", 1, &[Sever, PowerCut, WitnessDown]).after_blackout_of_pair().witnessed(),
        setup("witness, dead devices", 2, &[DeviceDies, PowerCut, Partition]).witnessed(),
        setup("witness, timeouts and the gate", 2, &[Partition, WriteTimesOut, GateRuns]).witnessed(),
        setup("witness, sick nodes", 2, &[WitnessDown, PlannedRestart, LinkCut, EtcdKeepsCrashing, LogDamaged])
            .witnessed(),
        setup("witness, crashes", 2, &[Partition, AgentKilled, PodmanRestart, MemoLost]).witnessed(),
        setup("witness, slow reports", 2, &[WitnessDown, Partition]).slow_reports().witnessed().unrepaired(),
        setup("witness, slow reports in arming", 1, &[PowerCut, Partition]).slow_reports().suspended(),
        setup("witness, slow looks", 1, INTERRUPTIONS).stalling().witnessed(),
        setup("witness, a rejoin", 1, &[PowerCut, Partition, WitnessDown]).rejoining().lagging().witnessed(),
        setup("witness, orders", 2, &[Order, Partition, WitnessDown]).witnessed(),
        Setup { name: "witness, a power cut in a restore", ..in_order(&[Restore, PowerCut]).stopped().witnessed() },
        Setup { name: "witness, a restore after a power cut", ..in_order(&[PowerCut, Restore]).stopped().witnessed() },
        setup("witness, a restore and an outage", 2, &[Restore, WitnessDown]).stopped().witnessed(),
        Setup { name: "witness, an image of a voter", ..in_order(&[ImageTaken, PowerCut, ImageRestored]).witnessed() },
        Setup {
            name: "witness, an image of the only voter",
            ..in_order(&[ImageTaken, PowerCut, ImageRestored, Sever]).rejoining().witnessed().unrepaired()
        },
        Setup {
            in_order: true,
            ..setup("witness, a rollback", 4, &[StoreCopied, PowerCut, StoreRolledBack, PowerCut]).witnessed()
        },
        Setup { shell: Some(Side::A), ..setup("shell agent on a", 3, BESIDE_SHELL) },
        Setup { shell: Some(Side::B), ..setup("shell agent on b", 3, BESIDE_SHELL) },
    ]
}

/// Each guard comes with the property that breaks first without it, and with faults that are enough for that.
pub fn weakened() -> Vec<(Guard, Property, Setup)> {
    let up_to = |most_faults, faults| setup("", most_faults, faults);
    let missed_order = Setup { order_must_win: true, ..up_to(2, ORDER_APART).after_blackout().witnessed() };
    vec![
        (Guard::Permit, NoLostWrite, up_to(2, &[PowerCut]).lagging()),
        (Guard::PermitDiesAtStop, NoLostWrite, in_order(&[PlannedRestart, PowerCut, PodmanRestart])),
        (Guard::PermitDiesWithController, OneCluster, in_order(&[PacemakerRestart, LinkCut, PacemakerRestart])),
        (Guard::FencingConfirmed, NoLostWrite, up_to(1, &[Partition])),
        (Guard::FencingOn, OneCluster, up_to(1, &[Partition]).unfenced()),
        (Guard::HaltBeforeSecondLook, NoLostWrite, up_to(2, &[PlannedRestart, PowerCut])),
        (Guard::ReportAsSecondWitness, OneCluster, in_order(&[Reprobe, LinkCut, Reprobe]).unplanned()),
        (Guard::WithdrawOffer, OneCluster, up_to(1, &[Standby]).stopped().unplanned()),
        (Guard::RereadAfterWithdrawal, OneCluster, up_to(1, &[Standby]).stopped().unplanned()),
        (Guard::AnnounceBeforeSeed, NoLostWrite, in_order(&[LinkCut, PowerCut]).rejoining().slow_reports()),
        (Guard::TailRecord, NoLostWrite, up_to(1, &[PowerCut])),
        (Guard::RecordBeforePatch, PatchedLogNeverResumes, up_to(2, &[PowerCut])),
        (Guard::ConfigOutOfTheWay, PatchedLogNeverResumes, in_order(&[PowerCut, PodmanRestart, PodmanRestart])),
        (Guard::ForceOnlyOnce, NoLostWrite, up_to(2, &[PowerCut, PodmanRestart])),
        (Guard::PeerListsMe, NoLostWrite, up_to(2, &[PowerCut]).lagging()),
        (
            Guard::ReadAfterListing,
            NoLostWrite,
            Setup { stalls: &[Reads::NONE], ..in_order(&[EtcdKilled, PowerCut]).rejoining().lagging() },
        ),
        (Guard::CompleteFlag, NoLostWrite, in_order(&[PowerCut, DiskReplaced]).rejoining().lagging()),
        (Guard::AloneFlag, NoLostWrite, up_to(2, &[PowerCut, LogDamaged])),
        (Guard::SetAsideBesideServingPeer, NoLostWrite, up_to(3, &[PowerCut])),
        (Guard::ReloadTurn, OneReload, up_to(2, &[NewBundle])),
        (Guard::PeersCommit, NoLostWrite, in_order(&[ImageTaken, PowerCut, ImageRestored]).rejoining()),
        (Guard::Hearing, NoLostWrite, in_order(&[ImageTaken, PlannedRestart, ImageRestored]).rejoining()),
        (Guard::SpentOrders, NoLostWrite, in_order(&[ImageTaken, PowerCut, ImageRestored]).ordered()),
        (Guard::HiddenReplay, RevisionNeverGoesBack, up_to(1, &[Order]).stopped()),
        (
            Guard::RestoreAfterPeerStops,
            OrderWins,
            Setup { order_must_win: true, ..up_to(2, &[Restore, Standby]).rejoining() },
        ),
        (Guard::OnlyVoterBootsAlone, OnlyServerBootsAlone, up_to(0, &[]).after_blackout()),
        (Guard::BootsAloneOnce, NoFencingLoop, up_to(2, ORDER_APART).after_blackout()),
        (Guard::KeptOffAfterOrder, OrderWins, Setup { order_must_win: true, ..up_to(2, ORDER_APART).after_blackout() }),
        (Guard::CreateIfAbsent, OneCluster, in_order(&[Partition]).witnessed()),
        (Guard::RecordNamesMe, OneCluster, in_order(&[Partition]).witnessed()),
        (Guard::EverySeedIsRecorded, OnlyServerBootsAlone, in_order(&[PowerCut, PowerCut]).witnessed().unrepaired()),
        (
            Guard::ReadBeforeBothVote,
            NoLostWrite,
            Setup { stalls: &[Reads::BEFORE_PEER], ..in_order(&[GateRuns, Partition]).witnessed().unrepaired() },
        ),
        (Guard::RaisedTerm, NoLostWrite, in_order(&[Partition]).witnessed().unrepaired()),
        (Guard::TimedOutIsNoWin, OneCluster, in_order(&[Partition, WriteTimesOut]).witnessed().unrepaired()),
        (Guard::PromiseBeforeWin, NoLostWrite, in_order(&[WitnessDown, PowerCut, PowerCut]).witnessed().unrepaired()),
        (
            Guard::ReleaseBeforeFreeSeed,
            OnlyServerBootsAlone,
            in_order(&[WitnessDown, PowerCut, PowerCut]).witnessed().unrepaired(),
        ),
        (Guard::StartAwaitsRecord, OrderWins, missed_order),
        (Guard::OrderIsRecorded, OrderWins, missed_order),
        (
            Guard::RollbackIsNoticed,
            OneCluster,
            in_order(&[StoreCopied, Partition, StoreRolledBack]).witnessed().unrepaired(),
        ),
        (
            Guard::StoredIndex,
            OnlyServerBootsAlone,
            in_order(&[ImageTaken, PowerCut, PowerCut, ImageRestored]).witnessed().unrepaired(),
        ),
    ]
}

/// The guards that take too long for the small check.
pub fn weakened_large() -> Vec<(Guard, Property, Setup)> {
    vec![
        (
            Guard::RivalStops,
            Recovers,
            in_order(&[WitnessDown, OrderAlone, Sever]).after_blackout().witnessed().unrepaired(),
        ),
        (Guard::HaltBeforeRecord, OneCluster, in_order(&[Partition, Partition]).witnessed()),
    ]
}
