//! Runs the shipped rules on a look, and keeps their answer in a form that can be copied and hashed.

use std::cell::RefCell;
use std::hash::{Hash, Hasher};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Duration;

use ahash::{HashMap, HashSet};
use rules::actions::{Next, Turn, monitor::Monitor, notify::Notify, promote::Promote, start::Start};
use rules::decide::{self, Decision, Rule, Step, Until, Write};
use rules::effects::{self, Effect, Mode, Note, Via};
use rules::memory::Since;
use rules::observe;
use rules::state::attributes::{Attribute, Change};
use rules::state::fact::Fact;
use rules::state::facts::{Facts, Occasion};
use rules::state::witness::{Entry, Stance};

use super::facts::{self, number_of};
use super::look::{Board, Look};
use super::memory::{self, NOW};
use crate::shared::Shared;
use crate::world::{ConfigFile, Kept, Life, Revision, SIDES, Said, Side, Task};

/// The kinds of [`Step`] that the checker tells apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Move {
    Rest,
    Wait(Until),
    Fail,
    Publish,
    Halt,
    RecordSeed,
    Force,
    Reload,
    Prove,
    StandDown,
    Yield,
    /// This step is the command's, and belongs to no action.
    Restore,
    Other,
}

/// An [`Effect`] that the model's world can feel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    Publish(Said),
    Offer,
    SetAttributes(Edits),
    Remember(Note),
    SaveRecord(Kept),
    RemoveRecord,
    TakePermit(Life),
    DropPermit,
    SaveStance(Shared<Stance>),
    Contend(u32, Shared<Entry>),
    /// Creates a record, or stores an index under one.
    WriteWitness(u32, Option<Shared<Entry>>),
    RecordOrder,
    RaiseTerm,
    CommitTail,
    Restore {
        raised: bool,
    },
    TakeStaged,
    RecordRestored(Kept),
    MoveRestoredIn,
    ClearData,
    HoldConfig,
    WriteConfig(ConfigFile),
    Unforce,
    Settle,
    Run,
    Kill,
    Read,
    AddLearner(Via),
    Promote(Via, u8),
    Remove(Via, u8),
    Leave,
}

/// What is left of a step. Equal lists share one address, so that a state stays small and quick to hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parts(pub &'static [Part]);

impl Parts {
    pub fn of(parts: &[Part]) -> Parts {
        static LISTS: LazyLock<Mutex<HashSet<&[Part]>>> = LazyLock::new(Mutex::default);
        let mut known = LISTS.lock().unwrap_or_else(PoisonError::into_inner);
        let list = known.get(parts).copied().unwrap_or_else(|| Box::leak(parts.into()));
        known.insert(list);
        Parts(list)
    }
}

impl Hash for Parts {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.as_ptr().hash(state);
    }
}

/// The changes to those attributes that a rule or the shell agent reads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Edits {
    pub mark: bool,
    pub clear_flag: bool,
    pub force_new_cluster: Option<bool>,
    pub own_claim: Option<bool>,
    pub revision: Option<Revision>,
    pub standalone_node: Option<Option<Side>>,
    pub learner_node: Option<Option<Side>>,
}

#[derive(Clone, Copy)]
pub struct Verdict {
    pub rule: Rule,
    pub step: Move,
    pub parts: Parts,
    /// The action stays with this wait.
    pub stays: bool,
    /// What the look leaves in the memo.
    pub peer_reported: bool,
    pub peer_unmarked: bool,
    pub timers: u8,
}

impl Edits {
    fn of(changes: &[Change], look: &Look, board: &Board) -> Edits {
        let mut edits = Edits::default();
        for (attribute, value) in changes {
            let named = SIDES.into_iter().find(|side| Some(side.name()) == value.as_deref());
            match attribute {
                Attribute::RevisionMark => edits.mark = !board.here.marked,
                Attribute::RestartNoLeave => edits.clear_flag = true,
                Attribute::ForceNewCluster => edits.force_new_cluster = Some(value.is_some()),
                Attribute::OwnClaim => edits.own_claim = Some(value.is_some()),
                Attribute::StandaloneNode => edits.standalone_node = Some(named),
                Attribute::LearnerNode if look.beside_shell => edits.learner_node = Some(named),
                Attribute::Revision if look.beside_shell => {
                    let revision = value.as_ref().and_then(|text| text.parse().ok()).map(Revision::nearest);
                    edits.revision = revision.filter(|_| revision != board.here.revision);
                }
                _ => {}
            }
        }
        edits
    }
}

thread_local! {
    /// There are far fewer looks than states.
    static VERDICTS: RefCell<HashMap<Look, Verdict>> = RefCell::default();
    static GLANCES: RefCell<HashMap<Look, bool>> = RefCell::default();
}

pub fn is_routine(look: &Look) -> bool {
    let ask = || observe::is_routine(look.occasion, &facts::here(look));
    GLANCES.with_borrow_mut(|known| *known.entry(*look).or_insert_with(ask))
}

pub fn verdict(look: &Look) -> Verdict {
    VERDICTS.with_borrow_mut(|known| *known.entry(*look).or_insert_with(|| run_rules(look)))
}

fn run_rules(look: &Look) -> Verdict {
    let (mut facts, memory) = facts::observed(look);
    for _ in 0..4 {
        let decision = decide::decide(&facts);
        let parts: Vec<_> =
            effects::of(&decision.step, &facts).iter().filter_map(|effect| part(effect, look)).collect();
        // Attributes that nobody in the model reads are set on the spot.
        let (Step::SetAttributes(changes), Fact::Known(attributes), []) =
            (&decision.step, &mut facts.attributes, &parts[..])
        else {
            return Verdict {
                rule: decision.rule,
                step: kind(&decision.step),
                parts: Parts::of(&parts),
                stays: stays(&facts, &decision),
                peer_reported: memory.peer_reported,
                peer_unmarked: memory.since.runs(Since::PeerUnmarked),
                timers: memory::running(&memory),
            };
        };
        for (attribute, value) in changes {
            match value {
                Some(value) => attributes.here.insert(*attribute, value.clone()),
                None => attributes.here.remove(attribute),
            };
        }
    }
    panic!("the attributes never come to rest: {look:?}")
}

/// The action's deadline is far off, a notification's patience is spent, and a start gives up in an event of its own.
fn stays(facts: &Facts, decision: &Decision) -> bool {
    let turn = Turn { facts, decision, failed: false, spent: NOW, left: NOW, waited: Duration::ZERO };
    let next = match facts.occasion {
        Occasion::Start => Start::default().after(turn, Some(Duration::ZERO), || false),
        Occasion::Monitor => Monitor::default().after(turn, None),
        Occasion::PeerStopping | Occasion::PeerStopped | Occasion::PeerStarting | Occasion::Notify => {
            Notify::default().after(turn)
        }
        Occasion::Promote => Promote::default().after(turn),
    };
    matches!(next, Next::Again(_))
}

fn kind(step: &Step) -> Move {
    match step {
        Step::Rest => Move::Rest,
        Step::Wait(until) => Move::Wait(*until),
        Step::Fail => Move::Fail,
        Step::Publish(_) => Move::Publish,
        Step::Halt => Move::Halt,
        Step::RecordSeed(_) => Move::RecordSeed,
        Step::Force => Move::Force,
        Step::Reload => Move::Reload,
        Step::Prove(_) => Move::Prove,
        Step::StandDown | Step::Leave => Move::StandDown,
        Step::Yield => Move::Yield,
        _ => Move::Other,
    }
}

pub fn part(effect: &Effect, look: &Look) -> Option<Part> {
    let set = |changes: &[Change]| {
        let edits = Edits::of(changes, look, &look.board.unwrap_or_default());
        (edits != Edits::default()).then_some(Part::SetAttributes(edits))
    };
    Some(match effect {
        Effect::Publish(report) => Part::Publish(facts::said(report, look.disk)),
        Effect::Offer => Part::Offer,
        Effect::SetAttributes(changes) => set(changes)?,
        Effect::Overwrite(names, value) => set(&Vec::from_iter(names.iter().map(|name| (*name, Some(value.clone())))))?,
        // The model has no rescue, does not time a seed, and has faults of its own for crashes.
        Effect::Remember(Note::NotOrdered | Note::SeedBegan | Note::Crashed) => return None,
        Effect::Remember(note) => Part::Remember(*note),
        Effect::SaveRecord(record) => Part::SaveRecord(Kept::of(record)),
        Effect::RemoveRecord => Part::RemoveRecord,
        Effect::TakePermit(identity) => Part::TakePermit(Life::of(*identity)),
        Effect::DropPermit => Part::DropPermit,
        Effect::SaveStance(stance) => Part::SaveStance((*stance).into()),
        Effect::Contend(Write::Record { number, entry, .. }) => Part::Contend(*number, (*entry).into()),
        Effect::WriteWitness(Write::Record { number, entry, .. }) => Part::WriteWitness(*number, Some((*entry).into())),
        Effect::WriteWitness(Write::Index { number, .. }) => Part::WriteWitness(*number, None),
        Effect::RecordOrder => Part::RecordOrder,
        Effect::RaiseTerm => Part::RaiseTerm,
        Effect::CommitTail => Part::CommitTail,
        Effect::Restore(bump) => Part::Restore { raised: bump.is_some() },
        Effect::TakeStaged => Part::TakeStaged,
        Effect::RecordRestored(record) => Part::RecordRestored(Kept::of(record)),
        Effect::MoveRestoredIn => Part::MoveRestoredIn,
        Effect::MoveDataAside | Effect::MoveDataToBin => Part::ClearData,
        Effect::HoldConfig => Part::HoldConfig,
        Effect::WriteConfig(launch) => Part::WriteConfig(match launch.mode {
            Mode::Forced => ConfigFile::Forced,
            Mode::Replay => ConfigFile::Replay,
            Mode::Existing | Mode::Bootstrap => ConfigFile::Unsettled,
        }),
        Effect::Unforce => Part::Unforce,
        Effect::Settle(..) => Part::Settle,
        Effect::RunEtcd => Part::Run,
        Effect::EndEtcd(_) => Part::Kill,
        Effect::Read => Part::Read,
        Effect::AddLearner(via) => Part::AddLearner(*via),
        Effect::Promote(via, id) => Part::Promote(*via, number_of(*id)),
        Effect::Remove(via, id) => Part::Remove(*via, number_of(*id)),
        Effect::Leave(_) => Part::Leave,
        // These effects only wait, check or tidy up. One that fails ends the step as the agent's death would.
        Effect::Passed(_) | Effect::Await(_) | Effect::AwaitLearner(_) | Effect::HandOver(_) | Effect::Linger => {
            return None;
        }
        Effect::CheckLink | Effect::TryLaunch | Effect::MakeRoom(_) | Effect::EmptyBin | Effect::PruneProven => {
            return None;
        }
        Effect::ForgetReport(_) | Effect::Readdress(..) | Effect::Disarm | Effect::Contend(Write::Index { .. }) => {
            panic!("no fact in the model calls for {effect:?}: {look:?}")
        }
    })
}

impl Task {
    fn parts(self) -> impl Iterator<Item = &'static Part> {
        if let Task::Acting { parts, .. } = self { parts.0.iter() } else { [].iter() }
    }

    /// The report that is about to be published.
    pub fn said(self) -> Option<Said> {
        self.parts().find_map(|part| if let Part::Publish(said) = part { Some(*said) } else { None })
    }

    /// The member that is about to be changed.
    pub fn number(self) -> Option<u8> {
        self.parts()
            .find_map(|part| if let Part::Promote(_, it) | Part::Remove(_, it) = part { Some(*it) } else { None })
    }
}
