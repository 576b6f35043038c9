//! Whether the pair recovers from a state once the faults stop.
//!
//! Both nodes take turns. First whatever is away stays away, and a node that can prove its log must come to serve.
//! Then everything returns, and there must be two voters.

use std::cell::RefCell;

use ahash::{HashSet, RandomState};
use rules::state::data::Dispute;

use crate::agent::moves::Move;
use crate::etcd::{Disk, Stage};
use crate::events::{Event, What};
use crate::faults::Fault;
use crate::setup::Setup;
use crate::status;
use crate::world::{ConfigFile, Image, Instance, Node, Quorum, SIDES, Said, Side, Task, World};

/// This is far more than any recovery takes.
pub const MOST_ROUNDS: usize = 2000;
/// This is enough advice for power, a link, standby, and an order for each node.
const MOST_ADVICE: u8 = 6;

#[derive(Clone, Copy, Hash)]
struct Calm {
    world: World,
    all_back: bool,
    /// At some point this node had what it takes to serve without the other, and it has not stood down since.
    must_serve: [bool; 2],
    /// `status` has promised that a node would serve, so there is no excuse.
    promised: bool,
    /// How often an operator has done what `status` says.
    followed: u8,
    /// Two agents in perfect step can answer each other's reports for ever. Real ones drift apart.
    out_of_step: bool,
}

thread_local! {
    static RECOVERING: RefCell<HashSet<u64>> = RefCell::default();
}

pub fn recovers(world: &World, setup: &Setup) -> bool {
    RECOVERING.with_borrow_mut(|known| run(world, setup, known, &mut |_, _| {}).is_ok())
}

pub type Watch<'a> = &'a mut dyn FnMut(Event, &World);

/// Tells `watch` of each event and the state after it. The error says what is wrong at the end.
pub fn run(world: &World, setup: &Setup, recovering: &mut HashSet<u64>, watch: Watch) -> Result<(), &'static str> {
    let world = World { faults_left: 0, stalls_left: 0, image: Image::default(), ..*world };
    go_on(Calm::of(world), setup, recovering, watch)?;
    let says_redundant = |&side: &Side| world.is_shown_whole(side) && status::is_redundant(&world, side, setup);
    if has_status(&world, setup) && world.pair_commits() && SIDES.iter().any(says_redundant) {
        for victim in SIDES {
            let mut calm = Calm { promised: true, must_serve: SIDES.map(|side| side != victim), ..Calm::of(world) };
            calm.world.cut_power(victim);
            watch((victim, What::Fault(Fault::PowerCut)), &calm.world);
            go_on(calm, setup, recovering, watch)?;
        }
    }
    Ok(())
}

/// Only where the settings are sound and both nodes run this agent does the verdict rest on the rules alone.
fn has_status(world: &World, setup: &Setup) -> bool {
    setup.shell.is_none() && setup.fencing && world.single.is_none() && !setup.boots_alone
}

fn go_on(mut calm: Calm, setup: &Setup, recovering: &mut HashSet<u64>, watch: Watch) -> Result<(), &'static str> {
    let mut visited = Vec::new();
    let mut since_timeout = 0;
    for _ in 0..MOST_ROUNDS {
        calm.note_duties(setup);
        let print = fingerprint(&calm);
        if recovering.contains(&print) {
            recovering.extend(visited);
            return Ok(());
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
        if events.is_empty() && !calm.out_of_step {
            calm.out_of_step = true;
        } else if events.is_empty() {
            calm.judge(setup)?;
            calm.follow_advice(setup, recovering, watch)?;
            if calm.all_back || calm.followed > 0 {
                recovering.extend(visited);
                return Ok(());
            }
            // A node that was lost joins only once it has been fenced.
            if calm.world.device_is_dead && calm.apply((Side::A, What::DeviceBack), setup, watch) {
                continue;
            }
            (calm.all_back, calm.must_serve) = (true, [false; 2]);
            if let Some(side) = calm.world.single {
                calm.apply((side, What::MapGrows), setup, watch);
            }
            events.extend(SIDES.iter().flat_map(|&side| calm.world.repairs(side, setup)));
        }
        for event in events {
            calm.apply(event, setup, watch);
        }
        if setup.witness && calm.all_back && calm.world.partitioned && !calm.world.severed {
            calm.apply((Side::A, What::Heals), setup, watch);
        }
    }
    Err("the pair never comes to rest")
}

/// Lets both nodes work until nothing changes.
pub fn at_rest(mut world: World, setup: &Setup) -> World {
    for _ in 0..MOST_ROUNDS {
        match after_round(world, setup) {
            next if next == world => break,
            next => world = next,
        }
    }
    world
}

/// Gives each node one turn.
pub fn after_round(world: World, setup: &Setup) -> World {
    let mut calm = Calm::of(world);
    calm.round(setup, &mut |_, _| {});
    calm.world
}

fn fingerprint(calm: &Calm) -> u64 {
    RandomState::with_seeds(1, 2, 3, 4).hash_one(calm)
}

impl Calm {
    fn of(world: World) -> Calm {
        Calm { world, all_back: false, must_serve: [false; 2], promised: false, followed: 0, out_of_step: false }
    }

    /// Whether a state at rest may stay so.
    fn judge(&self, setup: &Setup) -> Result<(), &'static str> {
        let world = &self.world;
        let may_wait = || world.may_wait() || world.shell_sleeps(setup) || world.shell_joins_in_vain(setup);
        let is_kept = if self.all_back { world.is_whole(setup) } else { SIDES.iter().any(|&side| world.serves(side)) };
        let must_serve = |side| setup.witness && !self.all_back && world.must_serve_beside_witness(side, setup);
        if world.rivals_serve() {
            Err("two clusters go on serving beside a witness")
        } else if SIDES.into_iter().any(must_serve) && !is_kept && !world.may_wait() {
            Err("the witness lets a node serve, and it does not")
        } else if self.all_back && is_kept && !world.is_armed_if_usable(setup) {
            Err("everything is back, and the witness is not armed")
        } else if self.promised && !is_kept {
            Err("status said REDUNDANT, and the loss of a node was too much")
        } else if self.all_back && !is_kept && !may_wait() {
            Err("everything is back, and there are no two voters at rest")
        } else if self.must_serve.contains(&true) && !world.may_be_down(setup) && self.followed == 0 {
            Err("a node could have served by itself, and does not")
        } else {
            Ok(())
        }
    }

    /// At rest, `status` on each node says REDUNDANT or has advice, and that advice leads to two voters.
    fn follow_advice(&self, setup: &Setup, recovering: &mut HashSet<u64>, watch: Watch) -> Result<(), &'static str> {
        for side in SIDES.into_iter().filter(|&side| self.world[side].is_online() && has_status(&self.world, setup)) {
            if self.followed == 0
                && let Some(world) = status::rejoin_unadvised(&self.world, side, setup)?
            {
                watch((side, What::Fault(Fault::Rejoin)), &world);
                go_on(Calm { followed: 1, ..Calm::of(world) }, setup, recovering, watch)?;
            }
            let Some(world) = status::follow(&self.world, side, setup)? else { continue };
            watch((side, What::FollowsAdvice), &world);
            if self.followed == MOST_ADVICE {
                return Err("the advice of status does not cure it");
            }
            go_on(Calm { followed: self.followed + 1, ..Calm::of(world) }, setup, recovering, watch)?;
        }
        Ok(())
    }

    fn note_duties(&mut self, setup: &Setup) {
        for side in SIDES {
            let node = &self.world[side];
            // Without fencing, a node that has promoted its peer must wait for it.
            let needs_peer = !setup.fencing && !node.disk.wal().is_some_and(|wal| wal.is_alone(side));
            // A fencing that was due can still meet a node that boots.
            let is_fenced = setup.boots_alone && !node.powered;
            let is_released = node.memo.unfit || !node.disk.is_current() || needs_peer || is_fenced;
            let duty = &mut self.must_serve[side as usize];
            *duty = !self.all_back
                && !is_released
                && !setup.witness
                && (*duty || self.world.can_serve_by_itself(side, setup));
        }
    }

    fn apply(&mut self, event: Event, setup: &Setup, watch: &mut dyn FnMut(Event, &World)) -> bool {
        let Some(next) = self.world.after(event, setup) else { return false };
        self.world = next;
        watch(event, &next);
        true
    }

    fn round(&mut self, setup: &Setup, watch: &mut dyn FnMut(Event, &World)) {
        let turns: &[Side] = if self.out_of_step { &[Side::A, Side::A, Side::A, Side::B] } else { &SIDES };
        for &side in turns {
            let before = self.world;
            before.work(side, setup).any(|event| self.apply(event, setup, watch));
        }
    }
}

impl World {
    /// `status` cannot show a step that is under way, or what the peer has yet to report.
    fn is_shown_whole(&self, side: Side) -> bool {
        let is_settled = |node: &Node| {
            let is_acting = node.look.is_some() || node.memo.renounced || matches!(node.task, Task::Acting { .. });
            !is_acting && node.disk.wal().is_some_and(|wal| wal.latest.stage() != Stage::Parted)
        };
        let peer = &self[side.peer()];
        let says_proven = matches!(peer.earlier_report.unwrap_or(peer.report), Some(Said::Active(it)) if !it.unproven);
        self.nodes.iter().all(is_settled) && (peer.permit.is_some() || !says_proven)
    }

    fn can_serve_by_itself(&self, side: Side, setup: &Setup) -> bool {
        let node = &self[side];
        let Some(wal) = node.disk.wal().filter(|wal| wal.is_current() && !wal.crashes) else { return false };
        let gives_up = matches!(node.task, Task::Acting { step: Move::StandDown | Move::Yield, .. });
        let survives = node.permit.is_some() && node.etcd.is_some() && node.instance == Instance::Started && !gives_up;
        let is_alone = wal.is_alone(side);
        let peer = &self[side.peer()];
        // An order holds the other node back until it is carried out, also on a node in standby.
        let held_back = peer.attributes.force_new_cluster || node.attributes.force_new_cluster;
        let will_boot = node.quorum == Quorum::Awaited(0) && !node.booted_alone;
        let can_run =
            (node.is_online() || will_boot) && !node.standby && !self.partitioned && setup.shell != Some(side);
        can_run && !held_back && ((survives && setup.fencing) || is_alone)
    }

    /// Returns whether the pair has an excuse not to serve while something is away.
    fn may_be_down(&self, setup: &Setup) -> bool {
        // A shell agent that has claimed may have gone on alone, and a peer last seen without a report counts as one.
        let claimed = self
            .standalone_node
            .is_some_and(|side| self[side.peer()].permit.is_some() && !self[side.peer()].memo.peer_reported);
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
            let is_missed = self[side.peer()].permit.is_some() && !self.serves(side.peer());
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
            let tidy = node.permit.is_some() && node.config == ConfigFile::Steady && !node.stale_bundle;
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
            self[side].record.is_some_and(|record| record.seed.is_some())
                || self[side].disk.wal().is_some_and(|wal| wal.stored.is_only_voter(side))
        };
        let by_exception =
            self.shell_forced || self.nodes.iter().any(|node| node.disk.wal().is_some_and(|wal| wal.excused));
        let outranks = |side: Side| self[side].record.is_some_and(|record| record.outranks);
        let is_chosen = |side: Side| outranks(side) && !outranks(side.peer()) && !self.serves(side.peer());
        let diverged = SIDES.into_iter().all(went_alone) && by_exception && !SIDES.into_iter().any(is_chosen);
        // The record is all that speaks for a damaged log, and may say that it holds writes of its own.
        let maybe_diverged =
            |side: Side| self[side].disk == Disk::Damaged && self[side].record.is_some_and(|record| record.alone);
        // The shell agent was stopped between forcing and saying so, and now waits to join older data.
        let forced_unseen =
            self.shell_forced && !SIDES.iter().any(|&side| went_alone(side) && self.standalone_node == Some(side));
        // An older copy that was alone may have writes of its own, and one that was paired may have gone on alone.
        let is_unsettled = |side: Side| {
            let (peer, is_older) = (&self[side.peer()], self[side].disk.wal().is_some_and(|wal| wal.restored));
            let is_complete = usable(side.peer())
                .is_some_and(|wal| wal.is_current() && wal.stored.stage() == Stage::Paired)
                && peer.record.is_some_and(|record| record.complete)
                && usable(side).map(|wal| wal.life.cluster) == usable(side.peer()).map(|wal| wal.life.cluster);
            is_older && (went_alone(side) || self.standalone_node == Some(side) || !is_complete)
        };
        let is_ahead = |side: Side| self[side].record.is_some_and(|record| record.dispute == Some(Dispute::Ahead));
        diverged
            || self.image_has_won()
            || SIDES.into_iter().any(|side| is_unsettled(side) || is_ahead(side))
            || forced_unseen
            || SIDES.into_iter().any(maybe_diverged)
            || !(SIDES.into_iter().any(is_proven) || self.pair_commits())
    }
}
