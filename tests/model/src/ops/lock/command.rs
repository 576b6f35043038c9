//! One command's way through the lock. Each read and each write is a move of its own.

use rules::ops::lock::{self, LAPSES_AFTER, Life, Move, Sight, Stage};
use rules::state::facts::Presence;

use super::setup::{Guard, Setup};
use super::world::World;
use crate::world::Side;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Command {
    pub phase: Phase,
    pub watch: Watch,
    /// The command has yet to have the peer switched off, and changes nothing before that.
    must_fence: bool,
    /// Only a command that lacks [`Guard::PresenceAfterClaims`] has read this ahead.
    early_presence: Option<Presence>,
}

/// A phase is named for the command's next move.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Phase {
    PublishesWants,
    ReadsClaims,
    ReadsPresence { is_shown: bool, rival: Stage, life: Life },
    Ousts,
    PublishesHolds,
    Checks,
    Fences,
    Works,
    PublishesFree,
}

/// This stands for the beats of the rival's claim and the count of rounds, which would have no bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Watch {
    /// The command has read no claim that it could compare the next with.
    Nothing,
    Still,
    /// The peer has said over ssh whether its file lock is held, and its claim has not changed since it was read.
    Told(bool),
    Changed,
    Lapsed,
}

impl Watch {
    pub fn notice_change(&mut self) {
        if *self != Watch::Nothing {
            *self = Watch::Changed;
        }
    }

    pub fn lapse(&mut self) -> Option<()> {
        (*self == Watch::Still).then(|| *self = Watch::Lapsed)
    }

    fn life(self) -> Life {
        match self {
            Watch::Nothing => Life::of(None, false, 0),
            Watch::Still => Life::of(None, false, LAPSES_AFTER - 1),
            Watch::Told(is_locked) => Life::of(Some(is_locked), false, LAPSES_AFTER - 1),
            Watch::Changed => Life::of(None, true, 0),
            Watch::Lapsed => Life::of(None, false, LAPSES_AFTER),
        }
    }
}

impl Command {
    pub fn new(fences_peer: bool) -> Command {
        Command { phase: Phase::PublishesWants, watch: Watch::Nothing, must_fence: fences_peer, early_presence: None }
    }

    /// A command counts from the moment that the rules let it take the lock.
    pub fn is_past_the_lock(&self) -> bool {
        !self.must_fence && matches!(self.phase, Phase::Ousts | Phase::PublishesHolds | Phase::Checks | Phase::Works)
    }

    pub fn acts_on_a_read(&self) -> bool {
        matches!(self.phase, Phase::ReadsPresence { .. } | Phase::Ousts | Phase::PublishesHolds)
    }

    pub fn leave(&mut self) {
        *self = Command { phase: Phase::PublishesFree, ..Command::new(false) };
    }

    /// The command asks before it beats, and acts on the answer only if the next read shows the same claim. A rival may
    /// have written `Free` over this command's claim just before it died, and that beat puts the claim back.
    pub fn hear(&mut self, is_locked: bool, setup: &Setup) -> Option<()> {
        match (&mut self.phase, setup.lacks(Guard::AskBeforeBeat)) {
            (Phase::PublishesWants, false) if matches!(self.watch, Watch::Still | Watch::Lapsed) => {
                self.watch = Watch::Told(is_locked);
            }
            // A lock that is held says nothing that the beats do not.
            (Phase::ReadsPresence { life, .. }, true) if !is_locked => *life = Watch::Told(false).life(),
            _ => return None,
        }
        Some(())
    }

    fn decide(&mut self, sight: Sight, setup: &Setup) {
        let seen = match setup.without {
            Some(Guard::OwnClaimShown) => Sight { is_shown: true, ..sight },
            Some(Guard::LostPeerRefuses) if sight.peer == Presence::Doubtful => {
                Sight { peer: Presence::Running, ..sight }
            }
            Some(Guard::FirstByName) => Sight { is_first: false, ..sight },
            _ => sight,
        };
        match lock::next(seen) {
            Move::Wait => self.phase = Phase::PublishesWants,
            Move::Take { ousts } => {
                self.phase = if ousts && !setup.lacks(Guard::Ousting) { Phase::Ousts } else { Phase::PublishesHolds };
                self.watch = Watch::Nothing;
                self.must_fence &= !setup.lacks(Guard::FencingFirst);
            }
            Move::Busy | Move::Unheard => self.leave(),
        }
    }
}

impl World {
    /// Makes the command's next move, or returns `None` if it must wait.
    pub fn advance(&mut self, side: Side, setup: &Setup) -> Option<()> {
        let mut command = self.commands[side as usize]?;
        let [own, rival] = self.claims.query(side);
        let rival = rival.unwrap_or(Stage::Free);
        match command.phase {
            Phase::PublishesWants => {
                self.claims = self.claims.write(side, side, Some(Stage::Wants))?;
                command.early_presence = setup.lacks(Guard::PresenceAfterClaims).then_some(self.presence);
                command.phase = Phase::ReadsClaims;
            }
            Phase::ReadsClaims => {
                let is_shown = own == Some(Stage::Wants) && self.claims.has_own_updates(side);
                command.phase = Phase::ReadsPresence { is_shown, rival, life: command.watch.life() };
                command.watch = match command.watch {
                    // A daemon that is catching up shows beats of a command that was dead before this one began.
                    Watch::Nothing if !is_shown && !setup.lacks(Guard::BeatsCountOnceShown) => Watch::Nothing,
                    Watch::Lapsed => Watch::Lapsed,
                    _ => Watch::Still,
                };
            }
            Phase::ReadsPresence { is_shown, rival, life } => {
                let peer = command.early_presence.take().unwrap_or(self.presence);
                let (is_first, fences_peer) = (side == Side::A, command.must_fence);
                command.decide(Sight { is_shown, rival, life, peer, is_first, fences_peer }, setup);
            }
            Phase::Ousts => {
                self.claims = self.claims.write(side, side.peer(), Some(Stage::Free))?;
                command.phase = Phase::PublishesHolds;
            }
            Phase::PublishesHolds => {
                self.claims = self.claims.write(side, side, Some(Stage::Holds))?;
                command.phase = Phase::Checks;
            }
            // A holder that read before its own updates had arrived would take the claim that it ousted for a rival's.
            Phase::Checks if !self.claims.has_own_updates(side) => return None,
            Phase::Checks | Phase::Works if lock::is_ousted(own, rival) && !setup.lacks(Guard::HolderChecks) => {
                command.leave();
            }
            Phase::Checks => {
                command.phase = if command.must_fence { Phase::Fences } else { Phase::Works };
                self.is_turn_owed = false;
            }
            Phase::Fences => {
                self.fence(side.peer());
                (command.phase, command.must_fence) = (Phase::Works, false);
            }
            Phase::Works => command.phase = Phase::PublishesHolds,
            Phase::PublishesFree => {
                self.claims = self.claims.write(side, side, Some(Stage::Free))?;
                self.commands[side as usize] = None;
                return Some(());
            }
        }
        self.commands[side as usize] = Some(command);
        Some(())
    }
}
