//! Everything that can happen next, and its effect.

use crate::agent::Hitch;
use crate::agent::look::READS;
use crate::faults::Fault;
use crate::pacemaker::{OPERATIONS, Operation};
use crate::raft::{SPREADS, Spread};
use crate::setup::Setup;
use crate::timers::{TIMERS, Timer};
use crate::world::{Quorum, SIDES, Side, Task, World};

pub type Event = (Side, What);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum What {
    Agent,
    Pacemaker(Operation),
    Etcd(Spread),
    ReportArrives,
    Expired(Timer),
    GivesUp,
    Joins,
    /// The two nodes hear each other after a boot.
    Meets,
    BootUnit,
    Mends,
    Unstandby,
    LinkBack,
    /// With fencing off, a partition can end with both nodes alive.
    Heals,
    /// Pacemaker begins to run resources on a node that has booted, and has no quorum.
    RunsWithoutQuorum,
    WriteLands,
    WitnessBack,
    DeviceBack,
    MapGrows,
    /// An operator does this only once the faults have stopped.
    FollowsAdvice,
    Fault(Fault),
    Hitch(Hitch),
}

impl World {
    /// The result is `None` if the event cannot happen, or changes nothing.
    pub fn after(&self, (side, what): Event, setup: &Setup) -> Option<World> {
        let mut next = *self;
        match what {
            What::Agent => next.advance(side, None, setup),
            What::Pacemaker(operation) => {
                next.operate(side, operation, setup);
                // Nothing happens between the call and its first look.
                if matches!(operation, Operation::Monitor | Operation::Notify) {
                    next.advance(side, None, setup);
                }
            }
            What::Etcd(how) => next.spread(side, how).then_some(())?,
            What::ReportArrives => next[side].earlier_report = None,
            What::Expired(timer) => next.expire(side, timer),
            What::GivesUp => next.end_action(side, false),
            What::Joins if setup.boots_alone => next.power_on(side, setup).then_some(())?,
            What::Joins => next.join(side),
            What::Meets => next.meet(),
            What::BootUnit => next.run_boot_unit(side, setup),
            What::Mends => next.severed = false,
            What::Unstandby => next[side].standby = false,
            What::FollowsAdvice => return None,
            What::LinkBack => next.link_cut = false,
            What::Heals if setup.witness => next.meet(),
            What::Heals => next.partitioned = false,
            What::RunsWithoutQuorum => next.come_online(side),
            What::WriteLands => next.land_late_write(),
            What::WitnessBack => next.edit_store(|store| store.is_down = false)?,
            What::DeviceBack => next.device_is_dead = false,
            What::MapGrows => next.change_map(side, false),
            What::Fault(fault) => {
                next.strike(side, fault, setup).then_some(())?;
                next.faults_left -= 1;
            }
            What::Hitch(hitch) => {
                next.move_with(side, hitch, setup);
                if next == *self {
                    return None;
                }
                *(if matches!(hitch, Hitch::Stall(_)) { &mut next.stalls_left } else { &mut next.faults_left }) -= 1;
            }
        }
        // With nothing left that could kill the agent, the parts that nobody else sees need no states of their own.
        while next.faults_left == 0 && !next.partitioned && next.next_is_private(side) {
            next.advance(side, None, setup);
        }
        next.run_etcd(setup);
        next.reset_timers(setup);
        next.time_sweeps(setup);
        if !setup.slow_reports || !next.hears_peer(side) || !next[side].is_online() {
            next.nodes.iter_mut().for_each(|node| node.earlier_report = None);
        }
        (next != *self).then_some(next)
    }

    fn move_with(&mut self, side: Side, hitch: Hitch, setup: &Setup) {
        if self.is_due(side, Operation::Probe, setup) {
            return self.probe(side, Some(hitch), setup);
        }
        if let Some(operation) =
            [Operation::Notify, Operation::Monitor].into_iter().find(|&op| self.is_due(side, op, setup))
        {
            self.operate(side, operation, setup);
        }
        self.advance(side, Some(hitch), setup);
    }

    /// What the agent, Pacemaker and etcd do on a node by themselves.
    pub fn work(&self, side: Side, setup: &Setup) -> impl Iterator<Item = Event> {
        let spreads = SPREADS.into_iter().filter(move |_| setup.lagging).map(What::Etcd);
        let agent = (self[side].task != Task::Idle).then_some(What::Agent);
        let operations = OPERATIONS.into_iter().filter(move |&operation| self.is_due(side, operation, setup));
        let report = self[side].earlier_report.map(|_| What::ReportArrives);
        let meets = (setup.boots_alone && self.can_meet()).then_some(What::Meets);
        // Beside a witness, only a severed link or a peer that is off keeps two nodes apart. That spares most states.
        let is_apart = self[side].quorum != Quorum::Settled && !(setup.witness && meets.is_some());
        let boot = meets.into_iter().chain(is_apart.then_some(What::BootUnit));
        let is_unseen = setup.witness && is_apart && !self[side].is_online();
        let is_late = side == Side::A && self.store.is_some_and(|store| store.late.is_some() && !store.is_down);
        boot.chain(is_unseen.then_some(What::RunsWithoutQuorum))
            .chain(is_late.then_some(What::WriteLands))
            .chain(spreads)
            .chain(report)
            .chain(agent)
            .chain(operations.map(What::Pacemaker))
            .map(move |what| (side, what))
    }

    pub fn timeouts(&self, setup: &Setup) -> impl Iterator<Item = Event> {
        let timers = self.next_timers(setup);
        let waiting = SIDES.into_iter().filter(move |&side| timers == [None; 2] && self.can_give_up(side, setup));
        timers
            .into_iter()
            .flatten()
            .map(|(side, timer)| (side, What::Expired(timer)))
            .chain(waiting.map(|side| (side, What::GivesUp)))
    }

    pub fn repairs(&self, side: Side, setup: &Setup) -> impl Iterator<Item = Event> {
        let is_kept_disabled = setup.order_must_win && self.nodes.iter().any(|node| node.is_restoring());
        let due = [
            (self.severed && (!self.partitioned || setup.witness) && side == Side::A, What::Mends),
            (self.can_join(side) && self[side].quorum == Quorum::Settled, What::Joins),
            (self[side].standby && !is_kept_disabled, What::Unstandby),
            (self.link_cut && side == Side::A, What::LinkBack),
            (self.partitioned && (!setup.fencing || (setup.witness && !self.severed)) && side == Side::A, What::Heals),
            (self.store.is_some_and(|store| store.is_down) && side == Side::A, What::WitnessBack),
            (self.device_is_dead && side == Side::A, What::DeviceBack),
            (self.single == Some(side) && self.is_between_actions(side), What::MapGrows),
        ];
        due.into_iter().filter(|(due, _)| *due).map(move |(_, what)| (side, what))
    }

    fn mishaps(&self, side: Side, setup: &Setup, events: &mut Vec<Event>) {
        let faults = setup.next_faults(self.faults_left);
        let may = |fault| faults.contains(&fault);
        events.extend(faults.iter().map(|&fault| (side, What::Fault(fault))));
        if setup.shell == Some(side) {
            return;
        }
        let looks = matches!(self[side].task, Task::Looking(_)) || self.is_due(side, Operation::Monitor, setup);
        let looks = looks && self[side].look.is_none();
        let stalls = setup.stalls.iter().copied().filter(|_| looks && self.stalls_left > 0).map(Hitch::Stall);
        let queries = READS.into_iter().filter(|_| looks && may(Fault::FailedQuery)).map(Hitch::FailedQuery);
        let publishes =
            may(Fault::FailedPublish) && (self.is_about_to_publish(side) || self.is_due(side, Operation::Probe, setup));
        let publishes = [false, true].into_iter().filter(|_| publishes).map(|arrived| Hitch::FailedPublish { arrived });
        events.extend(stalls.chain(queries).chain(publishes).map(|hitch| (side, What::Hitch(hitch))));
    }

    pub fn events(&self, setup: &Setup, events: &mut Vec<Event>) {
        if let Some(side) = SIDES.into_iter().find(|&side| self.next_is_private(side)) {
            events.extend(self.work(side, setup));
            if self.is_due(side.peer(), Operation::FencePeer, setup) {
                events.push((side.peer(), What::Pacemaker(Operation::FencePeer)));
            }
            return self.mishaps(side, setup, events);
        }
        events.extend(SIDES.into_iter().flat_map(|side| self.work(side, setup)));
        if setup.hasty {
            // The turn to reload is a lease: its safety does rest on time.
            let all = SIDES.into_iter().flat_map(|side| TIMERS.map(|timer| (side, timer)));
            let early =
                all.filter(|&(side, timer)| !matches!(timer, Timer::PeerTurn) && self.can_expire(side, timer, setup));
            events.extend(early.map(|(side, timer)| (side, What::Expired(timer))));
        }
        // Fencing can take any time, and everything else is quick beside a timer.
        let is_quick =
            |event: &Event| event.1 != What::Pacemaker(Operation::FencePeer) && self.after(*event, setup).is_some();
        if !events.iter().any(is_quick) {
            events.extend(self.timeouts(setup));
        }
        for side in SIDES {
            events.extend(self.repairs(side, setup).filter(|(_, what)| setup.lets_repair(*what, self.faults_left)));
            self.mishaps(side, setup, events);
        }
    }
}
