//! Whether the pair recovers from a state once the faults stop.
//!
//! Both nodes take turns. First whatever is away stays away, and a node that can prove its log must come to serve.
//! Then everything returns, and there must be two voters.

use std::cell::RefCell;

use ahash::{HashSet, RandomState};

use crate::agent::moves::Move;
use crate::etcd::{Disk, Stage};
use crate::events::Event;
use crate::setup::Setup;
use crate::world::{ConfigFile, Instance, SIDES, Side, Task, World};

/// Far more than any recovery takes.
const MOST_ROUNDS: usize = 2000;

#[derive(Clone, Copy, Hash)]
struct Calm {
    world: World,
    all_back: bool,
    /// At some point this node had what it takes to serve without the other, and it has not given way since.
    must_serve: [bool; 2],
}

thread_local! {
    static RECOVERING: RefCell<HashSet<u64>> = RefCell::default();
}

pub fn recovers(world: &World, setup: &Setup) -> bool {
    RECOVERING.with_borrow_mut(|known| run(world, setup, known, &mut |_, _| {}).is_ok())
}

/// Tells `watch` of each event and the state after it. The error says what is wrong at the end.
pub fn run(
    world: &World,
    setup: &Setup,
    recovering: &mut HashSet<u64>,
    watch: &mut dyn FnMut(Event, &World),
) -> Result<World, &'static str> {
    let mut calm =
        Calm { world: World { faults_left: 0, stalls_left: 0, ..*world }, all_back: false, must_serve: [false; 2] };
    let mut visited = Vec::new();
    let mut since_timeout = 0;
    for _ in 0..MOST_ROUNDS {
        calm.note_duties(setup);
        let print = fingerprint(&calm);
        if recovering.contains(&print) {
            recovering.extend(visited);
            return Ok(calm.world);
        }
        if !visited[since_timeout..].contains(&print) {
            visited.push(print);
            calm.round(setup, watch);
            continue;
        }
        // Nothing moves, or it moves in a circle: time passes.
        let tried_before = visited[..since_timeout].contains(&print);
        since_timeout = visited.len();
        let mut events: Vec<Event> = calm.world.timeouts(setup).filter(|_| !tried_before).collect();
        if events.is_empty() {
            if calm.all_back {
                if !calm.world.is_whole(setup)
                    && !calm.world.may_wait()
                    && !calm.world.shell_sleeps(setup)
                    && !calm.world.shell_joins_in_vain(setup)
                {
                    return Err("everything is back, and there are no two voters at rest");
                }
                recovering.extend(visited);
                return Ok(calm.world);
            }
            if calm.must_serve.contains(&true) && !calm.world.may_be_down(setup) {
                return Err("a node could have served by itself, and does not");
            }
            (calm.all_back, calm.must_serve) = (true, [false; 2]);
            events.extend(SIDES.iter().flat_map(|&side| calm.world.repairs(side)));
        }
        for event in events {
            calm.apply(event, setup, watch);
        }
    }
    Err("the pair never comes to rest")
}

/// Lets both nodes work until nothing changes.
pub fn at_rest(world: World, setup: &Setup) -> World {
    let mut calm = Calm { world, all_back: false, must_serve: [false; 2] };
    for _ in 0..MOST_ROUNDS {
        calm.round(setup, &mut |_, _| {});
    }
    calm.world
}

fn fingerprint(calm: &Calm) -> u64 {
    RandomState::with_seeds(1, 2, 3, 4).hash_one(calm)
}

impl Calm {
    fn note_duties(&mut self, setup: &Setup) {
        for side in SIDES {
            let node = &self.world[side];
            let is_released = node.memo.unfit || !node.disk.is_current();
            let duty = &mut self.must_serve[side as usize];
            *duty = !self.all_back && !is_released && (*duty || self.world.can_serve_by_itself(side, setup));
        }
    }

    fn apply(&mut self, event: Event, setup: &Setup, watch: &mut dyn FnMut(Event, &World)) -> bool {
        let Some(next) = self.world.after(event, setup) else { return false };
        self.world = next;
        watch(event, &next);
        true
    }

    fn round(&mut self, setup: &Setup, watch: &mut dyn FnMut(Event, &World)) {
        for side in SIDES {
            let before = self.world;
            before.work(side, setup).any(|event| self.apply(event, setup, watch));
        }
    }
}

impl World {
    fn can_serve_by_itself(&self, side: Side, setup: &Setup) -> bool {
        let node = &self[side];
        let Some(wal) = node.disk.wal().filter(|wal| wal.is_current() && !wal.crashes) else { return false };
        let gives_up = matches!(node.task, Task::Acting { step: Move::StandDown | Move::Yield, .. });
        let survives = node.token.is_some() && node.etcd.is_some() && node.instance == Instance::Started && !gives_up;
        let is_alone = wal.is_alone(side);
        let peer = &self[side.peer()];
        // An order holds the other node back until it is carried out, also on a node in standby.
        let held_back = peer.attributes.force_new_cluster || node.attributes.force_new_cluster;
        let can_run = node.is_online() && !node.standby && !self.partitioned && setup.shell != Some(side);
        can_run && !held_back && (survives || is_alone)
    }

    /// While something is away.
    fn may_be_down(&self, setup: &Setup) -> bool {
        // A shell agent that has claimed may have gone on alone, and a peer last seen without a report counts as one.
        let claimed = self
            .standalone_node
            .is_some_and(|side| self[side.peer()].token.is_some() && !self[side.peer()].memo.peer_reported);
        SIDES.iter().any(|&side| self.serves(side))
            || claimed
            || self.shell_has_claimed(setup)
            || self.lacks_offer(setup)
            || self.may_wait()
    }

    /// Without the offer of a stopped instance, only the notification of its stop is proof, and that can be missed.
    fn lacks_offer(&self, setup: &Setup) -> bool {
        SIDES.iter().any(|&side| {
            let node = &self[side];
            setup.shell != Some(side)
                && node.is_online()
                && node.instance == Instance::Stopped
                && node.memo.published.is_none()
        })
    }

    /// The shell agent's monitor succeeds beside a dead etcd, until a voter that has lost its quorum tells it.
    fn shell_sleeps(&self, setup: &Setup) -> bool {
        setup.shell.is_some_and(|side| {
            let is_missed = self[side.peer()].token.is_some() && !self.serves(side.peer());
            self[side].instance == Instance::Started && self[side].etcd.is_none() && !is_missed
        })
    }

    /// The shell agent joins any active peer and never resumes beside it, but an unproven log may not seed.
    /// And beside its claim, a log that went on alone cannot be told from a second history.
    fn shell_joins_in_vain(&self, setup: &Setup) -> bool {
        setup.shell.is_some_and(|side| {
            let ours = &self[side.peer()];
            let is_unproven =
                ours.record.is_none() || self[side].disk == Disk::Empty || self.standalone_node == Some(side);
            let may_have_diverged = self.shell_has_claimed(setup) && ours.record.is_some_and(|record| record.alone);
            may_have_diverged || (is_unproven && ours.disk.wal().is_some_and(|wal| wal.latest.stage() == Stage::Paired))
        })
    }

    fn shell_has_claimed(&self, setup: &Setup) -> bool {
        setup.shell.is_some() && self.standalone_node == setup.shell
    }

    pub fn is_whole(&self, setup: &Setup) -> bool {
        SIDES.iter().all(|&side| {
            let node = &self[side];
            let tidy = node.token.is_some() && node.config == ConfigFile::Steady && !node.stale_bundle;
            let no_leftovers = !node.attributes.force_new_cluster && !node.attributes.restart_no_leave;
            self.members(side).is_some_and(|members| members.stage() == Stage::Paired)
                && node.task == Task::Idle
                && (setup.shell == Some(side) || (tidy && no_leftovers))
        })
    }

    /// Only an administrator can choose: no usable log is known to hold every write, or there are two histories.
    fn may_wait(&self) -> bool {
        let usable = |side: Side| self[side].disk.wal().filter(|wal| !wal.crashes);
        let is_proven = |side: Side| {
            usable(side).is_some_and(|wal| {
                let recorded = self[side].record.is_some_and(|record| record.life == wal.life && record.complete);
                let peer_was_alone = self[side.peer()].record.is_some_and(|record| record.alone)
                    || self.standalone_node == Some(side.peer());
                let vouched =
                    usable(side.peer()).is_some() || wal.stored.is_only_voter(side) || (recorded && !peer_was_alone);
                wal.is_current() && wal.latest.votes(side) && vouched
            })
        };
        let went_alone = |side: Side| {
            self[side].record.is_some_and(|record| record.seeding)
                || self[side].disk.wal().is_some_and(|wal| wal.stored.is_only_voter(side))
        };
        let by_exception =
            self.shell_forced || self.nodes.iter().any(|node| node.disk.wal().is_some_and(|wal| wal.excused));
        let outranks = |side: Side| self[side].record.is_some_and(|record| record.outranks);
        let is_chosen = |side: Side| outranks(side) && !outranks(side.peer()) && !self.serves(side.peer());
        let diverged = SIDES.into_iter().all(went_alone) && by_exception && !SIDES.into_iter().any(is_chosen);
        // Its record is all that speaks for a damaged log, and may say that it holds writes of its own.
        let maybe_diverged =
            |side: Side| self[side].disk == Disk::Damaged && self[side].record.is_some_and(|record| record.alone);
        // The shell agent was stopped between forcing and saying so, and now waits to join older data.
        let forced_unseen =
            self.shell_forced && !SIDES.iter().any(|&side| went_alone(side) && self.standalone_node == Some(side));
        diverged
            || forced_unseen
            || SIDES.into_iter().any(maybe_diverged)
            || !(SIDES.into_iter().any(is_proven) || self.pair_commits())
    }
}
