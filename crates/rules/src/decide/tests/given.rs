//! Builds facts. The node that decides is `a`, and its peer is `b`.

use std::time::Duration;

pub use crate::decide::{Rule, Step, Until, decide};
use crate::state::advice::{Advice, Problem};
pub use crate::state::attributes::Attribute;
use crate::state::attributes::{Attributes, NO_REVISION};
pub use crate::state::data::{Data, Dispute, Ground, Holding, Raise, Record, Seed};
pub use crate::state::etcd::{Etcd, Member, Status, Who};
pub use crate::state::fact::Fact;
pub use crate::state::facts::{Bundle, Cluster, Config, Facts, Occasion, Presence, StartProblem};
use crate::state::facts::{Here, Peer};
use crate::state::log::Roster;
pub use crate::state::log::{ClusterId, Identity, Log, MemberId};
pub use crate::state::orders::Orders;
pub use crate::state::report::{Active, Offer, Proof, Report};

pub const A: MemberId = MemberId(0xa);
pub const B: MemberId = MemberId(0xb);
pub const LONG: Duration = Duration::from_secs(600);
pub const INDEX: u64 = 10_000;

pub fn identity(member: MemberId) -> Identity {
    Identity { cluster: ClusterId(1), member }
}

/// A member that is not among the voters is a learner.
pub fn log(member: MemberId, voters: &[MemberId]) -> Log {
    let learners = [member].into_iter().filter(|member| !voters.contains(member)).collect();
    let roster = Roster { voters: voters.iter().copied().collect(), learners };
    let (committed, latest) = (roster.clone(), roster);
    Log {
        identity: identity(member),
        commit: INDEX,
        last_term: 2,
        last_index: INDEX,
        committed,
        latest,
        removed: false,
    }
}

pub fn paired(member: MemberId) -> Log {
    log(member, &[A, B])
}

pub fn alone(member: MemberId) -> Log {
    log(member, &[member])
}

pub fn left(member: MemberId) -> Log {
    Log { removed: true, ..log(member, &[if member == A { B } else { A }]) }
}

pub fn damaged() -> Data {
    Data::Damaged("a bad checksum".into())
}

pub fn complete(member: MemberId) -> Record {
    Record { complete: true, ..Record::of(identity(member)) }
}

pub fn voter(id: MemberId) -> Member {
    let who = [(A, Who::Me), (B, Who::Peer)].into_iter().find(|(known, _)| *known == id);
    Member { id, who: who.map_or(Who::Stranger, |(_, who)| who), learner: false, started: true, misplaced: false }
}

pub fn learner(id: MemberId) -> Member {
    Member { learner: true, ..voter(id) }
}

pub fn unstarted(id: MemberId) -> Member {
    Member { started: false, ..learner(id) }
}

pub fn status(member: MemberId, members: &[Member]) -> Status {
    Status {
        identity: identity(member),
        learner: false,
        leader: Some(member),
        index: INDEX,
        applied: INDEX,
        revision: 500,
        size: 0,
        size_in_use: 0,
        version: "3.5.30".into(),
        alarms: Vec::new(),
        serving: true,
        members: members.to_vec(),
    }
}

pub fn serves(member: MemberId, members: &[Member]) -> Etcd {
    Etcd::Answers(status(member, members))
}

pub fn learns(member: MemberId, applied: u64) -> Etcd {
    Etcd::Answers(Status { learner: true, serving: false, applied, ..status(member, &[]) })
}

pub fn leaderless(member: MemberId) -> Etcd {
    Etcd::Answers(Status { leader: None, serving: false, ..status(member, &[voter(A), voter(B)]) })
}

pub fn offer(data: Data) -> Offer {
    Offer { holding: Holding::new(data, None), starting: false, fit: true, witness: None }
}

pub fn admitting() -> Active {
    Active { alone: true, admits: true, ..Active::default() }
}

pub fn problem(why: &str) -> Problem {
    Advice::run("podman pull etcd").cures(why)
}

pub fn failed<T>() -> Fact<T> {
    Fact::Unknown("the query timed out".into())
}

/// A monitor on one of two healthy voters.
pub fn pair() -> Facts {
    let both = [voter(A), voter(B)];
    let marked = [(Attribute::RevisionMark, NO_REVISION.to_owned())].into();
    Facts {
        occasion: Occasion::Monitor,
        chain: Default::default(),
        here: Here {
            name: "a".into(),
            ip: "192.0.2.1".into(),
            container: "etcd".into(),
            always_bump: false,
            nonce: 7,
            cannot_bump: false,
            joined: false,
            single: false,
            promotable: false,
            launched: true,
            etcd: serves(A, &both),
            hung: false,
            data: Data::Log(paired(A)),
            rebuilt: false,
            record: Fact::Known(complete(A)),
            permit: Some(identity(A)),
            can_hold_permit: true,
            config: Config::Steady,
            start_problem: None,
            unfit: false,
            bundle: Bundle::Loaded,
            published: Some(Report::Active(Active::default())),
            rescue: false,
            renounced: false,
            own_claim: false,
            revision: None,
            stored_revision: None,
            quorumless_for: Duration::ZERO,
            may_be_checking: false,
            flag_idle_for: Duration::ZERO,
            witness: None,
        },
        cluster: Fact::Known(Cluster { fencing: true, managed: true, peer: Presence::Running, stops_here: false }),
        attributes: Fact::Known(Attributes { peer: marked, peer_probed: true, ..Attributes::default() }),
        peer: Peer {
            name: "b".into(),
            report: Fact::Known(Report::Active(Active::default())),
            etcd: serves(B, &both),
            reported_before: true,
            being_deleted: false,
            restarting_for: Duration::ZERO,
            unheard_for: Duration::ZERO,
            lost_for: Duration::ZERO,
            turn_for: Duration::ZERO,
            unmarked_for: Duration::ZERO,
        },
    }
}

/// A voter that holds its permit and has lost its quorum, while Pacemaker still shows the peer as running.
pub fn without_quorum() -> Facts {
    pair().with(|f| (f.here.etcd, f.peer.etcd) = (leaderless(A), Etcd::Down))
}

/// The only voter, with these other members.
pub fn sole_voter(others: &[Member]) -> Facts {
    pair().with(|f| {
        (f.here.etcd, f.peer.etcd) = (serves(A, &[&[voter(A)], others].concat()), Etcd::Down);
        f.here.data = Data::Log(alone(A));
        f.here.record = Fact::Known(Record { alone: true, ..complete(A) });
    })
}

/// A start on this data, with no record, while the peer is down.
pub fn start_on(data: Data) -> Facts {
    pair().peer_is(Presence::Offline).with(|f| {
        f.occasion = Occasion::Start;
        (f.here.launched, f.here.etcd, f.here.data) = (false, Etcd::Down, data);
        (f.here.permit, f.here.record, f.here.published) = (None, Fact::Absent, None);
    })
}

/// A start as one of two voters whose record says that its log is complete.
pub fn start_complete() -> Facts {
    start_on(Data::Log(paired(A))).recorded(complete(A))
}

impl Facts {
    pub(super) fn with(mut self, change: impl FnOnce(&mut Facts)) -> Facts {
        change(&mut self);
        self
    }

    pub(super) fn recorded(self, record: Record) -> Facts {
        self.with(|f| f.here.record = Fact::Known(record))
    }

    /// After `Step::Halt`.
    pub(super) fn halted(self) -> Facts {
        self.with(|f| (f.here.etcd, f.here.config) = (Etcd::Down, Config::Held))
    }

    /// A peer that is out of the membership has no report.
    pub(super) fn peer_is(mut self, peer: Presence) -> Facts {
        self.cluster = Fact::Known(Cluster { fencing: true, managed: true, peer, stops_here: false });
        if matches!(peer, Presence::Offline | Presence::Doubtful) {
            (self.peer.report, self.peer.etcd) = (Fact::Absent, Etcd::Unknown("no route".into()));
        }
        self
    }

    pub(super) fn peer_offers(self, offer: Offer) -> Facts {
        let presence = if offer.starting { Presence::Starting } else { Presence::Stopped };
        self.peer_is(presence).with(|f| (f.peer.report, f.peer.etcd) = (Fact::Known(Report::Offer(offer)), Etcd::Down))
    }

    pub(super) fn peer_says(self, active: Active) -> Facts {
        self.peer_is(Presence::Running).with(|f| f.peer.report = Fact::Known(Report::Active(active)))
    }

    /// The peer is the only voter, with these other members.
    pub(super) fn peer_serves(self, others: &[Member]) -> Facts {
        let members = [&[voter(B)], others].concat();
        self.peer_says(admitting()).with(|f| f.peer.etcd = serves(B, &members))
    }

    pub(super) fn peer_runs_shell_agent(mut self) -> Facts {
        (self.peer.report, self.peer.reported_before) = (Fact::Absent, false);
        self.attributes_mut().peer.remove(&Attribute::RevisionMark);
        self
    }

    pub(super) fn set(mut self, attribute: Attribute, value: &str) -> Facts {
        self.attributes_mut().here.insert(attribute, value.into());
        self
    }

    pub(super) fn set_on_peer(mut self, attribute: Attribute, value: &str) -> Facts {
        self.attributes_mut().peer.insert(attribute, value.into());
        self
    }

    fn attributes_mut(&mut self) -> &mut Attributes {
        let Fact::Known(attributes) = &mut self.attributes else { panic!("the attributes are not known") };
        attributes
    }

    /// Publishes reports and sets attributes for as long as the rules ask for it.
    pub(super) fn announced(mut self) -> Facts {
        for _ in 0..8 {
            match decide(&self).step {
                Step::Publish(report) => self.here.published = Some(report),
                Step::SetAttributes(changes) => {
                    let here = &mut self.attributes_mut().here;
                    here.retain(|attribute, _| changes.iter().all(|(changed, _)| changed != attribute));
                    here.extend(changes.into_iter().filter_map(|(attribute, value)| Some((attribute, value?))));
                }
                _ => return self,
            }
        }
        panic!("the announcements never end: {}", decide(&self))
    }

    /// Asserts the first decision that is no announcement, and returns its reason.
    #[track_caller]
    pub(super) fn leads_to(self, rule: Rule, step: Step) -> String {
        let decision = decide(&self.announced());
        assert_eq!((decision.rule, &decision.step), (rule, &step), "{decision}");
        decision.reason
    }

    #[track_caller]
    pub(super) fn waits(self, rule: Rule, until: Until) -> String {
        self.leads_to(rule, Step::Wait(until))
    }
}
