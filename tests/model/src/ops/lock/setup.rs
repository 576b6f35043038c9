//! The configurations of the lock's model.

use super::world::Fault::{self, *};
use crate::case::Case;
use crate::property::Property::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guard {
    OwnClaimShown,
    LostPeerRefuses,
    PresenceAfterClaims,
    FencingFirst,
    Beats,
    AskBeforeBeat,
    BeatsCountOnceShown,
    FirstByName,
    ClaimsLapse,
    Ousting,
    HolderChecks,
    /// This is an assumption: a lost node takes longer to come back than a command takes from a read to its next write.
    BootOutlastsRound,
}

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub faults: &'static [Fault],
    pub most_faults: u8,
    /// A command can ask the peer about its file lock, though any one question may go unanswered.
    pub ssh: bool,
    /// With fencing off, Pacemaker shows a lost node as offline at once.
    pub fencing: bool,
    /// Some commands have the peer switched off before they change anything else.
    pub commands_fence: bool,
    pub without: Option<Guard>,
}

const fn up_to(most_faults: u8, faults: &'static [Fault]) -> Setup {
    Setup { faults, most_faults, ssh: false, fencing: true, commands_fence: false, without: None }
}

impl Setup {
    pub fn lacks(&self, guard: Guard) -> bool {
        self.without == Some(guard)
    }

    /// These faults hide a holder that still runs, so the lock can only promise that an overlap ends.
    pub fn allows_overlap(&self) -> bool {
        self.faults.iter().any(|&fault| matches!(fault, HeldUp | ClaimDropped) || (fault == Partition && !self.fencing))
    }

    fn with_ssh(self) -> Setup {
        Setup { ssh: true, ..self }
    }

    fn unfenced(self) -> Setup {
        Setup { fencing: false, ..self }
    }

    fn with_commands_that_fence(self) -> Setup {
        Setup { commands_fence: true, ..self }
    }
}

pub fn cases() -> Vec<Case> {
    let losses = up_to(3, &[Killed, PowerCut, Partition]);
    let sound = [
        ("no ssh", losses),
        ("ssh", losses.with_ssh()),
        ("commands that fence", Setup { most_faults: 2, ..losses.with_commands_that_fence() }),
        ("fencing off", up_to(2, &[Killed, PowerCut]).unfenced().with_ssh()),
        ("a partition with fencing off", up_to(1, &[Partition]).unfenced().with_ssh()),
        ("a hidden holder", up_to(2, &[HeldUp, ClaimDropped, Killed, PowerCut]).with_ssh()),
    ];
    let weakened = [
        (Guard::OwnClaimShown, OneHolder, up_to(0, &[])),
        (Guard::LostPeerRefuses, OneHolder, up_to(1, &[Partition])),
        (Guard::PresenceAfterClaims, OneHolder, up_to(1, &[Partition])),
        (Guard::FencingFirst, OneHolder, up_to(1, &[Partition]).with_commands_that_fence()),
        (Guard::Beats, OneHolder, up_to(0, &[])),
        (Guard::AskBeforeBeat, OneHolder, up_to(2, &[Killed]).with_ssh()),
        (Guard::BeatsCountOnceShown, OneGoesAhead, up_to(1, &[Killed])),
        (Guard::FirstByName, OneGoesAhead, up_to(0, &[])),
        (Guard::ClaimsLapse, LockIsFreed, up_to(1, &[Killed])),
        (Guard::Ousting, LockIsFreed, up_to(1, &[Killed])),
        (Guard::BootOutlastsRound, OneHolder, up_to(2, &[PowerCut])),
        (Guard::HolderChecks, OverlapEnds, up_to(1, &[HeldUp])),
    ];
    let guards = weakened
        .into_iter()
        .flat_map(|(guard, harm, setup)| Case::of_guard(guard, setup, Setup { without: Some(guard), ..setup }, harm));
    let sound = sound.into_iter().map(|(name, setup)| Case::sound(name, setup));
    sound.chain(guards).map(|case| case.about("lock")).collect()
}
