//! The agent's actions: the loop of look, decide and act, and the probe and the stop around it.

pub mod act;
pub mod facts;
pub mod look;
pub mod memory;
pub mod moves;
pub mod restore;

use crate::guards::Guard;
use crate::setup::Setup;
use crate::world::{Instance, Said, Side, Task, World};
use look::{Look, Read, Reads};
use moves::{Move, Part, Parts};
use rules::actions::probe::{self, Found};
use rules::actions::start;
use rules::actions::stop::{self, PHASES, Phase};
use rules::decide;
use rules::effects::Effect;
use rules::state::fact::Fact;
use rules::state::facts::Occasion;

/// What can go wrong in the agent's next move, short of its death.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hitch {
    /// The look is held up after these reads, for as long as the other node likes.
    Stall(Reads),
    FailedQuery(Read),
    FailedPublish {
        arrived: bool,
    },
}

impl World {
    pub fn probe(&mut self, side: Side, hitch: Option<Hitch>, setup: &Setup) {
        let has_permit = self[side].permit.is_some() && !setup.lacks(Guard::PermitDiesAtStop);
        self[side].instance = match probe::found(&self.find_etcd(side), has_permit) {
            Found::Running => Instance::Started,
            Found::Failed | Found::Unknown(_) => Instance::Failed,
            Found::Stopped => {
                self.offer(side, hitch, setup);
                Instance::Stopped
            }
        };
    }

    pub fn begin_start(&mut self, side: Side, setup: &Setup) {
        let runs = self.find_etcd(side).known().is_some();
        let record = Look::local(self, side, Occasion::Start, setup).record();
        self.carry_out(side, &start::opening(runs, &record, self[side].memo.own_claim).concat(), setup);
        (self[side].instance, self[side].task) = (Instance::Starting, Task::Looking(Occasion::Start));
    }

    fn find_etcd(&mut self, side: Side) -> Fact<()> {
        let node = &mut self[side];
        if node.etcd.is_some() && !node.memo.launched {
            node.memo.find_etcd();
        }
        node.etcd.map_or(Fact::Absent, |_| Fact::Known(()))
    }

    /// The effects outside a round take one move together.
    fn carry_out(&mut self, side: Side, effects: &[Effect], setup: &Setup) {
        let look = Look { board: Some(self.board(side)), ..Look::local(self, side, Occasion::Monitor, setup) };
        let parts = effects.iter().filter_map(|effect| moves::part(effect, &look));
        let mut parts = parts.filter(|part| !(*part == Part::DropPermit && setup.lacks(Guard::PermitDiesAtStop)));
        parts.all(|part| self.do_part(side, Move::Other, part, setup));
    }

    pub fn is_about_to_publish(&self, side: Side) -> bool {
        match self[side].task {
            Task::Stopping { phase, .. } => PHASES[usize::from(phase)] == Phase::Offer,
            task => task.said().is_some(),
        }
    }

    pub fn next_is_private(&self, side: Side) -> bool {
        match self[side].task {
            Task::Acting { parts, .. } => parts.0[0].is_private(),
            Task::Stopping { phase, .. } => matches!(PHASES[usize::from(phase)], Phase::DropPermit | Phase::Unforce),
            Task::Idle | Task::Looking(_) | Task::Shell(_) => false,
        }
    }

    /// One move of the running action.
    pub fn advance(&mut self, side: Side, hitch: Option<Hitch>, setup: &Setup) {
        match self[side].task {
            Task::Idle => {}
            Task::Looking(occasion) => self.look_and_decide(side, occasion, hitch, setup),
            Task::Acting { occasion, rule, step, parts: Parts(parts) } => {
                let goes_on = match (parts[0], hitch) {
                    (Part::Publish(said), Some(Hitch::FailedPublish { arrived })) => {
                        self.fail_to_publish(side, said, arrived);
                        false
                    }
                    (part, _) => self.do_part(side, step, part, setup),
                };
                if goes_on && parts.len() > 1 {
                    self[side].task = Task::Acting { occasion, rule, step, parts: Parts(&parts[1..]) };
                } else if step == Move::Restore {
                    self[side].task = Task::Idle;
                } else if step == Move::Yield {
                    self.end_action(side, false);
                } else {
                    self[side].task = Task::Looking(occasion);
                }
            }
            Task::Stopping { .. } => self.stop(side, hitch, setup),
            Task::Shell(step) => self.advance_shell(side, step),
        }
    }

    fn look_and_decide(&mut self, side: Side, occasion: Occasion, hitch: Option<Hitch>, setup: &Setup) {
        let resumed = self[side].look.take();
        if resumed.is_none() {
            self.find_etcd(side);
        }
        let mut look = resumed.unwrap_or_else(|| Look::local(self, side, occasion, setup));
        match hitch {
            Some(Hitch::Stall(done)) => {
                look.read_on(self, done, None);
                self[side].look = Some(look);
                return;
            }
            Some(Hitch::FailedQuery(read)) => look.read_on(self, Reads::ALL, Some(read)),
            Some(Hitch::FailedPublish { .. }) | None => {
                look.read_on(self, Reads::ALL, setup.plan_unknown.then_some(Read::Plan));
            }
        }
        self[side].memo.published = look.memo.published;
        let mut verdict = moves::verdict(&setup.without.map_or(look, |guard| guard.distort(look)));
        (self[side].memo.peer_reported, self[side].memo.peer_unmarked) = (verdict.peer_reported, verdict.peer_unmarked);
        if let Some(guard) = setup.without {
            self[side].look = guard.override_verdict(&mut verdict, look);
        }
        match verdict.step {
            Move::Wait(_) if verdict.stays => {}
            Move::Rest | Move::Wait(_) => self.end_action(side, true),
            Move::Fail => self.end_action(side, false),
            _ if verdict.parts.0.is_empty() => {}
            step => self[side].task = Task::Acting { occasion, rule: verdict.rule, step, parts: verdict.parts },
        }
        self.excuse_unheard(side, &look, verdict.parts);
    }

    /// A notification cannot fail, so its failure is left for the next monitor.
    pub fn end_action(&mut self, side: Side, succeeded: bool) {
        let node = &mut self[side];
        if node.instance == Instance::Starting {
            node.attributes.restart_no_leave = false;
        }
        (node.task, node.look) = (Task::Idle, None);
        node.instance = if succeeded { Instance::Started } else { Instance::Failed };
    }

    fn stop(&mut self, side: Side, hitch: Option<Hitch>, setup: &Setup) {
        let Task::Stopping { peer_stays, mut was_launched, phase } = self[side].task else { return };
        let look = Look::local(self, side, Occasion::Monitor, setup);
        let attributes = facts::attributes(self.board(side));
        match PHASES[usize::from(phase)] {
            Phase::DropPermit => self.carry_out(side, &[Effect::DropPermit], setup),
            Phase::TakeLeave => {
                self.find_etcd(side);
                was_launched = self[side].memo.launched;
                let parting = stop::parting(&facts::etcd(look.etcd, side, side), peer_stays, Some(&attributes));
                self.carry_out(side, &stop::releasing(look.stance.map(|it| *it), &look.record(), peer_stays), setup);
                self.carry_out(side, &parting.effects, setup);
            }
            Phase::EndEtcd => self[side].etcd = None,
            Phase::Unforce => self.carry_out(side, &stop::unforcing(&look.record()), setup),
            Phase::Offer => self.offer(side, hitch, setup),
            Phase::Tidy => {
                let changes = Effect::SetAttributes(decide::at_stop(&facts::here(&look), &attributes));
                let orders = stop::dropping_orders(was_launched, look.memo.own_claim, &Fact::Known(attributes));
                self.carry_out(side, &[orders, vec![changes]].concat(), setup);
                return self.stopped(side);
            }
        }
        self[side].task = Task::Stopping { peer_stays, was_launched, phase: phase + 1 };
    }

    fn offer(&mut self, side: Side, hitch: Option<Hitch>, setup: &Setup) {
        self.carry_out(side, &stop::CLOSING, setup);
        // Someone has started the container again behind the stop.
        if self[side].etcd.is_some() {
            return;
        }
        let said = self.offered(side, setup);
        match hitch {
            Some(Hitch::FailedPublish { arrived }) => self.fail_to_publish(side, said, arrived),
            _ => self.publish(side, said),
        }
    }

    fn offered(&self, side: Side, setup: &Setup) -> Said {
        let look = Look::local(self, side, Occasion::Monitor, setup);
        let look = setup.without.map_or(look, |guard| guard.distort(look));
        facts::said(&facts::here(&look).offer(false), look.disk)
    }

    fn fail_to_publish(&mut self, side: Side, said: Said, arrived: bool) {
        if arrived {
            self.publish(side, said);
        }
        self[side].memo.published = None;
    }
}
