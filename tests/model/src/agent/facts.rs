//! Puts a look into the readings that the agent would take, and has the shipped code make facts of them.

use std::collections::BTreeMap;
use std::time::Duration;

use super::look::{Answer, Board, Look};
use super::memory::NOW;
use crate::etcd::{Disk, Rank, Roster, Wal};
use crate::witness::CHAIN;
use crate::world::{ConfigFile, Kept, Life, Revision, SIDES, Said, Side, Transient};
use rules::decide::ORDER_BUMP;
use rules::memory::{Followed, Memory, ProcessId, Since};
use rules::observe::{self, Files, Instance, Live, Patience, PeerReadings, Scheduled, Told, WitnessFiles};
use rules::state::attributes::{Attribute, Attributes, NO_REVISION};
use rules::state::data::{Data, Holding, Raise, Record};
use rules::state::etcd::{Etcd, Member, Status, Who};
use rules::state::fact::Fact;
use rules::state::facts::{Facts, Here};
use rules::state::log::{self, ClusterId, Identity, Log, MemberId};
use rules::state::report::{Offer, Report};

const IDS_PER_SIDE: u64 = 16;

impl Life {
    pub fn of(identity: Identity) -> Life {
        Life { cluster: identity.cluster.0 as u8, number: number_of(identity.member) }
    }

    fn on(self, side: Side) -> Identity {
        Identity { cluster: ClusterId(self.cluster.into()), member: member_id(side, self.number) }
    }
}

fn member_id(side: Side, number: u8) -> MemberId {
    MemberId(side as u64 * IDS_PER_SIDE + u64::from(number))
}

pub fn side_of(id: MemberId) -> Side {
    SIDES[usize::from(id.0 >= IDS_PER_SIDE)]
}

pub fn number_of(id: MemberId) -> u8 {
    (id.0 % IDS_PER_SIDE) as u8
}

impl Revision {
    pub fn of(disk: Disk) -> Revision {
        if disk.is_current() { Revision::Current } else { Revision::Behind }
    }

    pub fn index(self) -> u64 {
        match self {
            Revision::Behind => 10,
            Revision::Current => 20,
            Revision::OutOfReach => 2_000_000_000,
        }
    }

    pub fn nearest(index: u64) -> Revision {
        [Revision::Behind, Revision::Current]
            .into_iter()
            .find(|known| index <= known.index())
            .unwrap_or(Revision::OutOfReach)
    }
}

pub fn facts(look: &Look) -> Facts {
    observed(look).0
}

/// The facts, and what the agent remembers after the look.
pub fn observed(look: &Look) -> (Facts, Memory) {
    let (side, peer) = (look.side, look.side.peer());
    let mut memory = look.memory();
    let status = |peer| Scheduled { fencing: look.fencing, managed: true, peer, peer_is_monitored: true };
    let told = Told {
        peer_name: peer.name().into(),
        status: answered(look.presence.map(|peer| Some(status(peer)))),
        plan: Some(look.plan),
        attributes: answered(look.board.map(|board| Some(attributes(board)))),
        own_report: answered(look.report.map(|_| look.memo.published.map(|said| report(said, side)))),
        peer_report: answered(look.report.map(|said| said.map(|said| report(said, peer)))),
    };
    let facts = observe::with_cluster(look.occasion, local(look, &mut memory), told, &mut memory);
    let answer = || look.peer_etcd.map_or(Etcd::Unknown("no answer".into()), |answer| etcd(answer, peer, side));
    let etcd = Patience::for_peer(&facts, &memory, NOW).map(|_| answer());
    let mut facts = observe::with_peer(facts, PeerReadings { etcd, ..PeerReadings::default() }, &mut memory, NOW);
    if let Some(reading) = look.chain.filter(|_| observe::needs_chain(&facts)) {
        facts.chain = reading.chain();
    }
    (facts, memory)
}

pub fn here(look: &Look) -> Here {
    local(look, &mut look.memory())
}

fn local(look: &Look, memory: &mut Memory) -> Here {
    let side = look.side;
    let instance = Instance {
        name: side.name().into(),
        ip: side.name().into(),
        container: "etcd".into(),
        single: look.single,
        promotable: false,
        always_bump: false,
        nonce: look.nonce,
    };
    let files = Files {
        data: data(look.disk, side),
        rebuilt: look.disk.wal().filter(|_| look.rebuilt).map_or(Fact::Absent, |wal| Fact::Known(summary(wal, side))),
        record: look.record(),
        permit: look.permit.map(|life| life.on(side)),
        has_controller: true,
        stored_revision: None,
        witness: WitnessFiles {
            setting: answered(Some(look.has_witness.then_some((CHAIN, false)))),
            stance: answered(Some(look.stance.map(|it| *it))),
        },
        revision: look.disk.wal().filter(|_| look.beside_shell).map(|_| Revision::of(look.disk).index()),
    };
    let live = Live {
        copied_at: None,
        process: if look.etcd == Answer::Down { Fact::Absent } else { Fact::Known(0) },
        answer: etcd(look.etcd, side, side),
        config: match look.config {
            ConfigFile::Held => observe::ConfigFile::Missing,
            ConfigFile::Forced | ConfigFile::Replay => observe::ConfigFile::ForcedOrUnread,
            ConfigFile::Unsettled | ConfigFile::Steady => observe::ConfigFile::Plain,
        },
        start_problem: None,
        new_bundle: Ok(look.stale_bundle.then(String::new)),
    };
    observe::here(instance, files, live, memory, NOW)
}

impl Look {
    pub fn record(&self) -> Fact<Record> {
        answered(Some(self.record.map(|kept| record(kept, self.side))))
    }

    /// A hung etcd has been so for long, and a new bundle has long been stable. A lost peer has had its time to boot.
    fn memory(&self) -> Memory {
        let mut memory = Memory {
            published: self.memo.published.map(|said| report(said, self.side)),
            unsettled: self.config == ConfigFile::Unsettled,
            changed_bundle: Some(String::new()),
            ..self.memo.widened()
        };
        if self.etcd != Answer::Down {
            let answered = self.etcd != Answer::Waiting;
            memory.etcd = Followed::Etcd { process: ProcessId::default(), answered, adopted: false };
        }
        memory.since.mark(Since::Stalled, Duration::ZERO);
        memory.since.mark(Since::PeerLost, Duration::ZERO);
        memory.since.mark(Since::BundleChanged, Duration::ZERO);
        memory
    }
}

fn answered<T>(answer: Option<Option<T>>) -> Fact<T> {
    answer.ok_or("the query failed").into()
}

fn record(kept: Kept, side: Side) -> Record {
    let Kept { life, complete, alone, outranks, seed, raising, orders, dispute } = kept;
    let raise = raising.then_some(Raise { to: ORDER_BUMP, by: ORDER_BUMP });
    Record { identity: life.on(side), complete, alone, outranks, seed, raise, orders, dispute, suspect: false }
}

fn data(disk: Disk, side: Side) -> Data {
    match disk {
        Disk::Empty => Data::Empty,
        Disk::Damaged => Data::Damaged("a bad checksum".into()),
        Disk::Log(wal) => Data::Log(summary(wal, side)),
    }
}

fn summary(wal: Wal, side: Side) -> Log {
    let base = Revision::of(Disk::Log(wal)).index();
    Log {
        identity: wal.life.on(side),
        commit: base,
        last_term: 1,
        last_index: base + wal.latest.stage() as u64,
        committed: roster(wal.stored),
        latest: roster(wal.latest),
        removed: wal.latest.seat(side).is_none(),
    }
}

fn roster(members: Roster) -> log::Roster {
    let ids = |voting| {
        let chosen = SIDES.into_iter().filter(move |&side| members.votes(side) == voting);
        chosen.filter_map(|side| Some(member_id(side, members.number(side)?))).collect()
    };
    log::Roster { voters: ids(true), learners: ids(false) }
}

pub fn etcd(answer: Answer, side: Side, observer: Side) -> Etcd {
    let (life, members, leader, serving, raised, index) = match answer {
        Answer::Down => return Etcd::Down,
        Answer::Hung => return Etcd::Silent,
        Answer::Waiting => return Etcd::Waiting,
        Answer::Status { life, members, leader, serving, raised, has } => {
            (life, members, leader, serving, raised, has.index())
        }
    };
    let learner = !members.votes(side);
    let member = |on: Side| {
        members.seat(on).map(|seat| Member {
            id: member_id(on, seat.number),
            who: if on == observer { Who::Me } else { Who::Peer },
            learner: seat.rank != Rank::Voter,
            misplaced: false,
            started: seat.rank != Rank::Unstarted,
        })
    };
    Etcd::Answers(Status {
        identity: life.on(side),
        learner,
        leader: leader.then(|| life.on(side).member),
        index,
        applied: index,
        revision: if raised { ORDER_BUMP } else { 0 },
        size: 0,
        size_in_use: 0,
        version: String::new(),
        alarms: Vec::new(),
        serving,
        members: SIDES.into_iter().filter(|_| !learner).filter_map(member).collect(),
    })
}

pub fn report(said: Said, side: Side) -> Report {
    match said {
        Said::Active(active) => Report::Active(*active),
        Said::Offer { disk, alone, complete, outranks, orders, starting, fit, stance } => Report::Offer(Offer {
            holding: Holding { data: data(disk, side), alone, complete, outranks, orders },
            starting,
            fit,
            witness: stance.map(|it| *it),
        }),
    }
}

/// `disk` is the one that the report was made from.
pub fn said(report: &Report, mut disk: Disk) -> Said {
    match report {
        Report::Active(active) => Said::Active((*active).into()),
        Report::Offer(Offer { holding, starting, fit, witness }) => {
            let Holding { alone, complete, outranks, orders, .. } = *holding;
            if holding.data == Data::Empty {
                disk = Disk::Empty;
            }
            if holding.data.log().is_some_and(|log| log.committed == log.latest) {
                disk.edit(|wal| wal.stored = wal.latest);
            }
            Said::Offer {
                disk,
                alone,
                complete,
                outranks,
                orders,
                starting: *starting,
                fit: *fit,
                stance: witness.map(Into::into),
            }
        }
    }
}

pub fn attributes(board: Board) -> Attributes {
    let mut here = transient(board.here);
    let named = [(Attribute::StandaloneNode, board.standalone_node), (Attribute::LearnerNode, board.learner_node)];
    here.extend(named.into_iter().filter_map(|(attribute, side)| Some((attribute, side?.name().to_owned()))));
    Attributes { here, peer: transient(board.peer), peer_probed: board.peer_probed }
}

fn transient(values: Transient) -> BTreeMap<Attribute, String> {
    let revision = values.revision.map(|revision| revision.index().to_string());
    let all = [
        (Attribute::ForceNewCluster, values.force_new_cluster.then(|| "set".into())),
        (Attribute::OwnClaim, values.own_claim.then(|| "set".into())),
        (Attribute::RestartNoLeave, values.restart_no_leave.then(|| "true".into())),
        (Attribute::RevisionMark, values.marked.then(|| revision.clone().unwrap_or(NO_REVISION.into()))),
        (Attribute::Revision, revision),
    ];
    all.into_iter().filter_map(|(attribute, value)| Some((attribute, value?))).collect()
}
