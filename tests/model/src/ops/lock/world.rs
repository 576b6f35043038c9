//! Two nodes with at most one command each, and what happens around those commands.

use rules::ops::lock::Stage;
use rules::state::facts::Presence;

use super::command::{Command, Phase};
use super::setup::{Guard, Setup};
use crate::ops::attribute::Attribute;
use crate::world::Side;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct World {
    /// A node has a command for as long as its file lock is held.
    pub commands: [Option<Command>; 2],
    pub claims: Attribute<Stage>,
    pub powered: [bool; 2],
    /// Pacemaker on each node that runs shows the other so.
    pub presence: Presence,
    /// A command must still go ahead before both nodes are idle again. A fault in between is an excuse.
    pub is_turn_owed: bool,
    pub faults_left: u8,
}

pub type Event = (Side, What);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum What {
    Starts,
    StartsToFence,
    Moves,
    /// The command asks the peer over ssh, and gets an answer.
    IsTold,
    Finishes,
    /// The command has counted enough rounds without a beat.
    Lapses,
    UpdateArrives,
    FencesPeer,
    Joins,
    Fault(Fault),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Killed,
    PowerCut,
    Partition,
    /// The command is held up for so long that its rival counts the claim as lapsed.
    HeldUp,
    /// Pacemaker erases the attributes of a node that stays up.
    ClaimDropped,
}

impl What {
    pub const ORDINARY: [What; 9] = [
        What::Starts,
        What::StartsToFence,
        What::Moves,
        What::IsTold,
        What::Finishes,
        What::Lapses,
        What::UpdateArrives,
        What::FencesPeer,
        What::Joins,
    ];
}

impl World {
    pub fn new(faults_left: u8) -> World {
        World {
            commands: [None; 2],
            claims: Attribute::new(None),
            powered: [true; 2],
            presence: Presence::Running,
            is_turn_owed: false,
            faults_left,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.commands == [None; 2]
    }

    /// The result is `None` if the event cannot happen.
    pub fn after(mut self, (side, what): Event, setup: &Setup) -> Option<World> {
        let (here, peer) = (side as usize, side.peer() as usize);
        match what {
            What::Joins if side == Side::A && self.can_join(setup) => {
                (self.claims, self.powered, self.presence) = (self.claims.joined()?, [true; 2], Presence::Running);
            }
            _ if !self.powered[here] => return None,
            What::Starts => self.start(side, false)?,
            What::StartsToFence if setup.commands_fence => self.start(side, true)?,
            What::Moves => self.advance(side, setup)?,
            What::IsTold if setup.ssh && self.powered[peer] => {
                let is_locked = self.commands[peer].is_some();
                self.commands[here].as_mut()?.hear(is_locked, setup)?;
            }
            What::Finishes => self.commands[here].as_mut().filter(|it| it.phase == Phase::Works)?.leave(),
            // A command that runs beats well within its rival's count, and corosync holds up both or neither.
            What::Lapses if self.commands[peer].is_none() || setup.lacks(Guard::Beats) => self.lapse(side, setup)?,
            What::UpdateArrives => {
                let update = self.claims.deliver(side)?;
                if let Some(command) = self.commands[here].as_mut().filter(|_| update.of != side) {
                    command.watch.notice_change();
                }
            }
            What::FencesPeer if self.presence == Presence::Doubtful => self.fence(side.peer()),
            What::Fault(fault) => {
                self.faults_left = self.faults_left.checked_sub(1)?;
                self.strike(side, fault, setup)?;
                self.is_turn_owed = false;
            }
            What::Joins | What::StartsToFence | What::IsTold | What::Lapses | What::FencesPeer => return None,
        }
        Some(self)
    }

    /// A lost node comes back only after it has been fenced, or together with the other.
    fn can_join(&self, setup: &Setup) -> bool {
        let is_in_round = self.commands.iter().flatten().any(Command::acts_on_a_read);
        let is_in_time = !is_in_round || setup.allows_overlap() || setup.lacks(Guard::BootOutlastsRound);
        (self.presence == Presence::Offline || self.powered == [false; 2]) && is_in_time
    }

    fn start(&mut self, side: Side, fences_peer: bool) -> Option<()> {
        if self.commands[side as usize].is_some() {
            return None;
        }
        if self.is_idle() {
            self.is_turn_owed = self.presence == Presence::Running;
        }
        self.commands[side as usize] = Some(Command::new(fences_peer));
        Some(())
    }

    fn lapse(&mut self, side: Side, setup: &Setup) -> Option<()> {
        let is_still = self.claims.undelivered(side).all(|update| update.author == side);
        let command = self.commands[side as usize].as_mut()?;
        (is_still && !setup.lacks(Guard::ClaimsLapse)).then(|| command.watch.lapse())?
    }

    fn strike(&mut self, side: Side, fault: Fault, setup: &Setup) -> Option<()> {
        let lost = if setup.fencing { Presence::Doubtful } else { Presence::Offline };
        match fault {
            Fault::Killed => _ = self.commands[side as usize].take()?,
            Fault::PowerCut => {
                self.cut_power(side);
                self.presence = lost;
            }
            Fault::Partition if side == Side::A && self.claims.is_shared() => {
                self.claims.part();
                self.presence = lost;
            }
            Fault::Partition => return None,
            Fault::HeldUp => self.commands[side as usize].and(self.lapse(side.peer(), setup))?,
            Fault::ClaimDropped => self.claims = self.claims.write(side, side, None)?,
        }
        Some(())
    }

    pub fn fence(&mut self, side: Side) {
        self.cut_power(side);
        self.presence = Presence::Offline;
    }

    fn cut_power(&mut self, side: Side) {
        (self.commands[side as usize], self.powered[side as usize]) = (None, false);
        self.claims.cut_power(side);
    }

    pub fn has_two_holders(&self) -> bool {
        self.commands.iter().all(|command| command.is_some_and(|command| command.is_past_the_lock()))
    }
}
