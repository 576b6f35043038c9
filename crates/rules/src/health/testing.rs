//! Pairs for tests. This node is `a`, member 1; its peer is `b`, member 2.

use std::time::Duration;

pub use super::{Activity, Await, NodeState};
use super::{Pair, Place, Side};
use crate::state::advice::Advice;
use crate::state::attributes::Attributes;
use crate::state::data::{Data, Holding};
use crate::state::etcd::{Etcd, Member, Status, Who};
use crate::state::fact::Fact;
use crate::state::facts::{Bundle, Cluster, Config, Facts, Here, Occasion, Peer, Presence};
use crate::state::log::{ClusterId, Identity, Log, MemberId, Roster};
use crate::state::notes::Notes;
use crate::state::report::{Active, Offer, Report};

fn identity(member: u64) -> Identity {
    Identity { cluster: ClusterId(0xc1), member: MemberId(member) }
}

pub fn log(member: u64, voters: &[u64]) -> Data {
    let roster = Roster { voters: voters.iter().copied().map(MemberId).collect(), ..Roster::default() };
    let (committed, latest) = (roster.clone(), roster);
    Data::Log(Log {
        identity: identity(member),
        commit: 9,
        last_term: 2,
        last_index: 9,
        committed,
        latest,
        removed: false,
    })
}

/// The first voter leads.
pub fn serving(member: u64, voters: &[u64]) -> Etcd {
    let who = |id| if id == 1 { Who::Me } else { Who::Peer };
    let members = voters.iter().map(|&id| Member {
        id: MemberId(id),
        who: who(id),
        learner: false,
        started: true,
        misplaced: false,
    });
    Etcd::Answers(Status {
        identity: identity(member),
        learner: false,
        leader: Some(MemberId(voters[0])),
        index: 100,
        applied: 101 - member,
        revision: 70,
        size: 1 << 20,
        size_in_use: 1 << 19,
        version: "3.5.16".into(),
        alarms: Vec::new(),
        serving: true,
        members: members.collect(),
    })
}

/// Both are starting, or the peer is offline if it offers nothing.
pub fn stopped(mine: Data, theirs: Option<Data>) -> Pair {
    let here = Here {
        name: "a".into(),
        ip: "192.0.2.1".into(),
        container: "etcd".into(),
        single: false,
        promotable: false,
        always_bump: false,
        nonce: 1,
        launched: false,
        etcd: Etcd::Down,
        hung: false,
        data: mine,
        rebuilt: false,
        cannot_bump: false,
        joined: false,
        record: Fact::Absent,
        permit: None,
        can_hold_permit: false,
        config: Config::Unsettled,
        start_problem: None,
        unfit: false,
        bundle: Bundle::Loaded,
        published: None,
        rescue: false,
        renounced: false,
        own_claim: false,
        revision: None,
        stored_revision: None,
        quorumless_for: Duration::ZERO,
        may_be_checking: false,
        flag_idle_for: Duration::ZERO,
        witness: None,
    };
    let theirs = theirs.map(|data| Holding::new(data, None));
    let offer =
        theirs.clone().map(|holding| Report::Offer(Offer { holding, starting: true, fit: true, witness: None }));
    let presence = if theirs.is_some() { Presence::Starting } else { Presence::Offline };
    let side = |name: &str, host, holding| Side {
        name: name.into(),
        ip: [192, 0, 2, host].into(),
        etcd: Etcd::Down,
        holding,
        place: Place::of(NodeState::Online(Activity::Starting)),
        notes: Some(Notes::default()),
        expires: None,
    };
    let mut pair = Pair {
        here: side("a", 1, Some(here.holding())),
        peer: Some(side("b", 2, theirs)),
        misconfigured: None,
        distrust: Advice::run("install -D -m 600 NEW_FILE ca.crt"),
        resource: "etcd".into(),
        plain: true,
        operations: Default::default(),
        facts: Facts {
            occasion: Occasion::Start,
            chain: Default::default(),
            here,
            cluster: Fact::Known(Cluster { fencing: true, managed: true, peer: presence, stops_here: false }),
            attributes: Fact::Known(Attributes::default()),
            peer: Peer {
                name: "b".into(),
                report: offer.map_or(Fact::Absent, Fact::Known),
                etcd: Etcd::Down,
                reported_before: true,
                being_deleted: false,
                restarting_for: Duration::ZERO,
                turn_for: Duration::ZERO,
                unheard_for: Duration::ZERO,
                lost_for: Duration::ZERO,
                unmarked_for: Duration::ZERO,
            },
        },
    };
    if presence == Presence::Offline {
        hinder(peer(&mut pair), NodeState::Offline, "pcs cluster start");
        peer(&mut pair).etcd = Etcd::Unknown("no answer in time".into());
    }
    pair
}

pub fn healthy() -> Pair {
    let mut pair = stopped(log(1, &[1, 2]), Some(log(2, &[1, 2])));
    peer_serves(&mut pair, serving(2, &[1, 2]));
    (pair.here.etcd, pair.here.holding) = (serving(1, &[1, 2]), None);
    (pair.facts.here.etcd, pair.facts.here.launched) = (serving(1, &[1, 2]), true);
    pair.facts.here.permit = Some(identity(1));
    let started = NodeState::Online(Activity::Started);
    (pair.here.place.state, peer(&mut pair).place.state) = (started, started);
    pair
}

pub fn alone_after_blackout() -> Pair {
    stopped(log(1, &[1, 2]), None)
}

pub fn diverged() -> Pair {
    stopped(log(1, &[1]), Some(log(2, &[2])))
}

pub fn peer(pair: &mut Pair) -> &mut Side {
    pair.peer.as_mut().unwrap()
}

pub fn peer_serves(pair: &mut Pair, etcd: Etcd) {
    pair.facts.peer.report = Fact::Known(Report::Active(Active::default()));
    pair.facts.peer.etcd = etcd.clone();
    (peer(pair).etcd, peer(pair).holding) = (etcd, None);
}

pub fn hinder(side: &mut Side, state: NodeState, command: &str) {
    side.place = Place::hindered(state, Advice::run(command).cures(state));
}
