//! Runs the shipped verdict of `status` on a state, and does what it advises.

use std::cell::RefCell;

use ahash::HashMap;
use rules::decide::way_out;
use rules::health::{Activity, Forecast, Health, NodeState, Pair, Place, Side as Shown, Verdict};
use rules::ops::rejoin::steps::Goal;
use rules::ops::{rejoin, seed};
use rules::state::advice::Advice;
use rules::state::etcd::Etcd;
use rules::state::facts::{Facts, Occasion};
use rules::state::notes::Notes;

use crate::agent::facts;
use crate::agent::look::{Answer, Look, Reads};
use crate::setup::Setup;
use crate::world::{Instance, SIDES, Side, Standing, World};

/// What the command reads on a node.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Sight {
    look: Look,
    peer_etcd: Option<Answer>,
    /// This node's state comes first, and the peer's second.
    states: [NodeState; 2],
    /// etcd has fallen over on that node, which the agent notes as a failed step.
    crashes: [bool; 2],
    /// What the peer's notes come from.
    peers_look: Option<Look>,
}

thread_local! {
    static REDUNDANT: RefCell<HashMap<Sight, bool>> = RefCell::default();
}

pub fn is_redundant(world: &World, side: Side, setup: &Setup) -> bool {
    let sight = Sight { peers_look: None, ..Sight::of(world, side, setup) };
    REDUNDANT
        .with_borrow_mut(|known| *known.entry(sight).or_insert_with(|| sight.verdict().health == Health::Redundant))
}

pub fn verdict(world: &World, side: Side, setup: &Setup) -> Verdict {
    Sight::of(world, side, setup).verdict()
}

/// Returns the state after an operator has done what `status` says, or `None` if it says REDUNDANT.
pub fn follow(world: &World, side: Side, setup: &Setup) -> Result<Option<World>, &'static str> {
    let advice = match verdict(world, side, setup) {
        Verdict { health: Health::Redundant, .. } => return Ok(None),
        Verdict { next, .. } => next.ok_or("status has no Next line, and it does not heal")?,
    };
    let named = |name: Option<&str>| SIDES.into_iter().find(|it| Some(it.name()) == name);
    let (mut next, at) = (*world, named(advice.node.as_deref()).unwrap_or(side));
    let pair = || Sight::of(world, at, setup).pair();
    let plan = match advice.command.as_str() {
        "podman-etcd seed" => seed::check(&pair(), None),
        "podman-etcd rejoin" => rejoin::check(&pair()),
        _ => Ok(Default::default()),
    };
    // A command that refuses names another, which must do as well.
    let Advice { command, node, .. } = match plan {
        Ok(_) => advice,
        Err(refusal) => refusal.next.ok_or("the command that status advises refuses")?,
    };
    let at = named(node.as_deref()).unwrap_or(at);
    if let Some(loser) = named(command.strip_prefix("pcs node standby ")) {
        next[loser].standby = true;
        return Ok(Some(next));
    }
    if let Some(ordered) = named(command.strip_prefix("crm_attribute --node ").and_then(|rest| rest.split(' ').next()))
    {
        next[ordered].attributes.force_new_cluster = false;
        return Ok(Some(next));
    }
    match command.as_str() {
        "pcs cluster start" => next.join(at),
        "pcs node unstandby" => next[at].standby = false,
        "pcs node standby NODE" => {
            let loser = if world[side].record.is_some_and(|record| record.outranks) { side.peer() } else { side };
            next[loser].standby = true;
        }
        "podman-etcd seed" => next[at].attributes.force_new_cluster = true,
        "podman-etcd rejoin" => return next.rejoined(at, Goal::of(&pair()), setup).map(Some),
        // The advice's hint has the host mended first.
        "pcs resource cleanup" => next[at].disk.edit(|wal| wal.crashes = false),
        "podman-etcd restore SNAPSHOT" | "podman-etcd restore --latest" => return next.restored(at, setup).map(Some),
        _ if command == Advice::open_ports().command => next.link_cut = false,
        _ => return Err("the advice of status changes nothing"),
    }
    Ok(Some(next))
}

/// Returns the state after a `rejoin` that orders the peer, if the command agrees to one. `status` advises that only
/// beside a peer that serves, but an operator may choose it beside a stopped one too.
pub fn rejoin_unadvised(world: &World, side: Side, setup: &Setup) -> Result<Option<World>, &'static str> {
    let pair = Sight::of(world, side, setup).pair();
    let agrees = rejoin::orders_peer(&pair) && rejoin::check(&pair).is_ok();
    agrees.then(|| world.rejoined(side, Goal::of(&pair), setup)).transpose()
}

impl Sight {
    fn of(world: &World, side: Side, setup: &Setup) -> Sight {
        let look = |side: Side| {
            let occasion = if world[side].memo.launched { Occasion::Monitor } else { Occasion::Start };
            let mut look = Look::local(world, side, occasion, setup);
            look.read_on(world, Reads::ALL, None);
            look
        };
        let state = |of: Side| match (world[of].standing, world[of].instance) {
            _ if of != side && !world.hears_peer(side) => NodeState::Offline,
            (Standing::Lost | Standing::Offline, _) => NodeState::Offline,
            _ if world[of].standby => NodeState::Standby,
            (_, Instance::Started) => NodeState::Online(Activity::Started),
            (_, Instance::Starting) => NodeState::Online(Activity::Starting),
            (_, Instance::Failed) => NodeState::Online(Activity::Failed),
            (_, Instance::Stopping) => NodeState::Online(Activity::Stopping),
            (_, Instance::Unprobed | Instance::Stopped | Instance::Announced) => NodeState::Online(Activity::Stopped),
        };
        let peer = side.peer();
        Sight {
            look: look(side),
            peer_etcd: (world.is_linked() && world[peer].powered).then(|| world.answer_to_clients(peer)),
            states: [side, peer].map(state),
            crashes: SIDES.map(|of| world[of].is_online() && world[of].disk.wal().is_some_and(|wal| wal.crashes)),
            peers_look: world.hears_peer(side).then(|| look(peer)),
        }
    }

    fn verdict(&self) -> Verdict {
        Verdict::of(&self.pair())
    }

    fn pair(&self) -> Pair {
        let (side, f) = (self.look.side, facts::facts(&self.look));
        let place = |of: Side, state| match state {
            NodeState::Offline => Place::hindered(state, Advice::run("pcs cluster start").on(of.name()).cures(state)),
            NodeState::Standby => Place::hindered(state, Advice::run("pcs node unstandby").on(of.name()).cures(state)),
            _ => Place::of(state),
        };
        let look_of = |of: Side| if of == side { Some(self.look) } else { self.peers_look };
        let way_out_of = |look: Look| way_out(&facts::facts(&look)).cures("etcd keeps failing");
        let shown = |of: Side, etcd, holding, state, waiting| Shown {
            name: of.name().into(),
            ip: [192, 0, 2, of as u8].into(),
            etcd,
            holding,
            place: place(of, state),
            notes: Some(Notes {
                waiting,
                failed_step: look_of(of).filter(|_| self.crashes[of as usize]).map(way_out_of),
                ..Notes::default()
            }),
            expires: None,
        };
        let waiting = |f: Facts| Forecast::of(f).decision.problem();
        let peers_wait = self.peers_look.and_then(|look| waiting(facts::facts(&look)));
        let peer_etcd =
            self.peer_etcd.map_or(Etcd::Unknown("no answer".into()), |it| facts::etcd(it, side.peer(), side));
        let is_read = !f.here.etcd.status().is_some_and(|status| status.serving || status.learner);
        Pair {
            here: shown(side, f.here.etcd.clone(), is_read.then(|| f.here.holding()), self.states[0], None),
            peer: Some(shown(
                side.peer(),
                peer_etcd,
                f.peer_offer().map(|it| it.holding.clone()),
                self.states[1],
                peers_wait,
            )),
            misconfigured: None,
            distrust: Advice::status(),
            plain: false,
            resource: "etcd".into(),
            operations: Default::default(),
            facts: f,
        }
    }
}
