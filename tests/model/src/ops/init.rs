//! `init`'s handshake. Both nodes run the command again and again, with no lock between them.

use rules::ops::init::handshake::{self, Move};
use rules::state::fact::Fact;
use rules::state::orders::Orders;

use super::attribute::Attribute;
use crate::agent::facts;
use crate::case::Case;
use crate::check::{System, Trace};
use crate::etcd::{Disk, Wal};
use crate::property::Property;
use crate::world::{SIDES, Said, Side};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Guard {
    OfferWithdrawn,
    ClaimPublishedAnew,
    PeerReadAfterClaim,
    UnheardPeerRefuses,
    StopBeforeOffer,
}

#[derive(Clone, Copy)]
struct Setup {
    most_faults: u8,
    without: Option<Guard>,
}

pub fn cases() -> Vec<Case> {
    let up_to = |most_faults| Setup { most_faults, without: None };
    let weakened = [
        (Guard::OfferWithdrawn, up_to(0)),
        (Guard::ClaimPublishedAnew, up_to(1)),
        (Guard::PeerReadAfterClaim, up_to(0)),
        (Guard::UnheardPeerRefuses, up_to(1)),
        (Guard::StopBeforeOffer, up_to(0)),
    ];
    let harm = Property::OneFirstCluster;
    let guards = weakened
        .into_iter()
        .flat_map(|(guard, setup)| Case::of_guard(guard, setup, Setup { without: Some(guard), ..setup }, harm));
    [Case::sound("any fault", up_to(4))].into_iter().chain(guards).map(|case| case.about("init")).collect()
}

#[derive(Clone, Copy, PartialEq, Hash)]
struct World {
    nodes: [Node; 2],
    reports: Attribute<Said>,
    faults_left: u8,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
struct Node {
    phase: Phase,
    /// etcd is in a container, so it outlives the command.
    runs_etcd: bool,
    has_cluster: bool,
    /// Only a command that lacks [`Guard::PeerReadAfterClaim`] keeps the peer's report from its first look.
    first_read: Option<Option<Said>>,
}

/// A phase is named for the command's next move.
#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
enum Phase {
    #[default]
    Idle,
    Begins,
    Looks,
    Publishes(Said),
    AwaitsClaim,
    Launches,
    StopsEtcd,
    Offers,
    AwaitsOffer,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum What {
    Starts,
    /// A probe or a stop by Pacemaker ends as the command does, with no etcd and an offer.
    AgentStops,
    Moves,
    EtcdWrites,
    UpdateArrives,
    Joins,
    Fault(Fault),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Killed,
    EtcdKilled,
    PowerCut,
    Partition,
}

fn offer(has_cluster: bool) -> Said {
    let disk = if has_cluster { Disk::Log(Wal::of_pair()) } else { Disk::Empty };
    let orders = Orders::default();
    Said::Offer {
        disk,
        alone: false,
        complete: false,
        outranks: false,
        orders,
        starting: false,
        fit: true,
        stance: None,
    }
}

impl Setup {
    fn look(&self, node: &mut Node, side: Side, [own, mut peer]: [Option<Said>; 2]) -> Phase {
        match self.without {
            Some(Guard::PeerReadAfterClaim) => peer = *node.first_read.get_or_insert(peer),
            Some(Guard::UnheardPeerRefuses) => peer = peer.or(Some(offer(false))),
            _ => {}
        }
        let fact = |said: Option<Said>, of| said.map_or(Fact::Absent, |said| Fact::Known(facts::report(said, of)));
        let (is_blank, peer) = (!node.runs_etcd && !node.has_cluster, fact(peer, side.peer()));
        let mut next = handshake::next(is_blank, &fact(own, side), Some(&peer));
        if let (Move::Publish(claim), Some(Guard::OfferWithdrawn)) = (&next, self.without) {
            next = handshake::next(is_blank, &Fact::Known(claim.clone()), Some(&peer));
        }
        match next {
            Move::Publish(claim) => Phase::Publishes(facts::said(&claim, Disk::Empty)),
            Move::Launch => Phase::Launches,
            Move::GiveUp(_) => Phase::StopsEtcd,
        }
    }

    fn advance(&self, node: &mut Node, side: Side, reports: &mut Attribute<Said>) -> Option<()> {
        node.phase = match node.phase {
            Phase::Idle => return None,
            Phase::AwaitsClaim | Phase::AwaitsOffer if !reports.has_own_updates(side) => return None,
            // A killed command's claim may still show, with its offer on the way. So no run begins by reading its own.
            Phase::Begins if self.without != Some(Guard::ClaimPublishedAnew) => {
                self.look(node, side, [None, reports.query(side)[1]])
            }
            Phase::Begins | Phase::Looks => self.look(node, side, reports.query(side)),
            Phase::Publishes(claim) => {
                *reports = reports.write(side, side, Some(claim))?;
                Phase::AwaitsClaim
            }
            Phase::AwaitsClaim => Phase::Looks,
            Phase::Launches => {
                node.runs_etcd = true;
                Phase::StopsEtcd
            }
            Phase::StopsEtcd => {
                node.runs_etcd &= self.without == Some(Guard::StopBeforeOffer);
                Phase::Offers
            }
            Phase::Offers => {
                *reports = reports.write(side, side, Some(offer(node.has_cluster)))?;
                Phase::AwaitsOffer
            }
            Phase::AwaitsOffer => {
                node.first_read = None;
                Phase::Idle
            }
        };
        Some(())
    }
}

impl System for Setup {
    type State = World;
    type Event = (Side, What);

    fn most_faults(&self) -> u8 {
        self.most_faults
    }

    fn start(&self) -> World {
        World { nodes: Default::default(), reports: Attribute::new(Some(offer(false))), faults_left: self.most_faults }
    }

    fn events(&self, _: &World, events: &mut Vec<(Side, What)>) {
        let ordinary =
            [What::Starts, What::AgentStops, What::Moves, What::EtcdWrites, What::UpdateArrives, What::Joins];
        let faults = [Fault::Killed, Fault::EtcdKilled, Fault::PowerCut, Fault::Partition].map(What::Fault);
        events.extend(ordinary.into_iter().chain(faults).flat_map(|what| SIDES.map(|side| (side, what))));
    }

    fn after(&self, world: &World, (side, what): (Side, What)) -> Option<World> {
        let World { mut nodes, mut reports, mut faults_left } = *world;
        let node = &mut nodes[side as usize];
        let is_free = node.phase == Phase::Idle;
        match what {
            What::Starts if is_free => node.phase = Phase::Begins,
            What::AgentStops if is_free => node.phase = Phase::StopsEtcd,
            What::Starts | What::AgentStops => return None,
            What::Moves => self.advance(node, side, &mut reports)?,
            What::EtcdWrites => node.has_cluster |= node.runs_etcd,
            What::UpdateArrives => _ = reports.deliver(side)?,
            What::Joins => reports = reports.joined()?,
            What::Fault(fault) => {
                faults_left = faults_left.checked_sub(1)?;
                match fault {
                    Fault::Killed => (node.phase, node.first_read) = (Phase::Idle, None),
                    Fault::EtcdKilled => node.runs_etcd = false,
                    Fault::PowerCut => {
                        *node = Node { has_cluster: node.has_cluster, ..Node::default() };
                        reports.cut_power(side);
                    }
                    Fault::Partition => reports.part(),
                }
            }
        }
        Some(World { nodes, reports, faults_left })
    }

    fn broken(&self, world: &World) -> Option<Property> {
        world.nodes.iter().all(|node| node.has_cluster).then_some(Property::OneFirstCluster)
    }

    fn print(&self, _: Property, trace: &Trace<Setup>) {
        let word = |said: Option<Said>| match said {
            None => "none",
            Some(Said::Active(_)) => "a claim",
            Some(Said::Offer { disk: Disk::Empty, .. }) => "an empty offer",
            Some(Said::Offer { .. }) => "an offer of data",
        };
        for &((side, what), world) in trace {
            let ([own, peer], phase) = (world.reports.query(side).map(word), world.nodes[side as usize].phase);
            let phase = if let Phase::Publishes(_) = phase { "Publishes".into() } else { format!("{phase:?}") };
            println!("    {} {what:?}: {phase}; own report {own}, peer's {peer}", side.name());
        }
    }
}
