//! The commands that change things. Each is an [`Operation`], and [`runner::run`] asks, locks, waits and records for all.

pub mod backup;
pub mod can_stop;
pub mod certs;
pub mod defrag;
pub mod drill;
pub mod init;
pub mod install;
mod lock;
mod members;
pub mod peer;
pub mod rejoin;
pub mod replace;
pub mod restart;
pub mod restore;
pub mod runner;
pub mod seed;
pub mod setup;
pub mod tune;
pub mod upgrade;
pub mod witness;

use std::time::Duration;

use rules::ops::Plan;
use rules::ops::next::{Journal, Next, Step};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::Error;
pub use runner::Run;

pub type JournalOf<O> = Journal<<O as Operation>::Goal, <O as Operation>::Step>;

/// `plan` and `next` take their readings and hand them to a pure function in `rules::ops`. Only `act` and `back_out`
/// change anything.
pub trait Operation: Sized {
    type Goal: Clone + Serialize + DeserializeOwned;
    type Step: Step + Serialize + DeserializeOwned;

    /// The command, as it is typed.
    const NAME: &str;
    /// Whether it disables the resource on its way.
    const STOPS_ETCD: bool = false;
    /// Whether it means something else on each node.
    const IS_ABOUT_ITS_NODE: bool = false;
    /// Whether it may work from settings that are guessed from local files, as it leaves etcd and its data alone.
    const TAKES_A_GUESS: bool = false;

    /// The arguments that say what is asked for. They go on record, so they hold no secret.
    fn arguments(&self) -> Vec<String> {
        Vec::new()
    }

    /// What it must have to itself. This is asked after `plan`.
    fn scope(&self) -> Scope {
        Scope::Pair
    }

    /// Whether `plan` may find it to be one node's part of a command that is waiting for it on the other.
    fn may_be_a_part(&self) -> bool {
        false
    }

    /// `None` for a command that goes ahead without asking.
    fn question(&self) -> Option<String>;

    fn plan(&mut self, run: &mut Run, earlier: Option<&Earlier<Self>>) -> Result<Proposal<Self::Goal>, Error>;

    fn next(&mut self, run: &mut Run, journal: &JournalOf<Self>) -> Result<Next<Self::Step>, Error>;

    /// A refusal from here means that this step has changed nothing.
    fn act(&mut self, run: &mut Run, goal: &Self::Goal, step: &Self::Step) -> Result<(), Error>;

    /// Clears up when the job ends early. If nothing of it is left to finish, this says what has become of it.
    fn back_out(&mut self, _: &mut Run, _: &JournalOf<Self>) -> Result<Option<&'static str>, Error> {
        Ok(None)
    }

    /// Whether Ctrl-C or the timeout may end the job at this point.
    fn may_stop(&self, _: &JournalOf<Self>) -> bool {
        true
    }

    /// How long the runner plans again after the refusal that `plan` has just given.
    fn patience(&self) -> Duration {
        Duration::ZERO
    }

    fn history(&self) -> History {
        History::Changes
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// The lock on both nodes. Only such a command goes on record, and it refuses beside another.
    Pair,
    /// The same, for a command whose first step switches a lost peer off.
    PairByFencing,
    /// This node's half of the lock, for which it waits.
    Node,
    /// This node's backups, for which it waits. A slow upload must not keep an urgent command out.
    Backups,
    /// Files that no other command uses, on a node that may have no cluster.
    Files,
}

/// What goes into this node's history.
#[derive(Clone, Copy, PartialEq)]
pub enum History {
    Changes,
    /// A timer's successes would push everything else out.
    Failures,
    Nothing,
}

pub enum Proposal<G> {
    /// All is as asked, as this sentence says.
    Nothing(String),
    Begin(Plan, G),
    /// Go on from the record of the earlier run.
    Finish(Plan),
    /// Only the node of the earlier run has what it takes to finish.
    FinishThere,
}

/// A run of the same command that was cut short.
pub struct Earlier<O: Operation> {
    pub journal: JournalOf<O>,
    pub node: String,
    pub is_here: bool,
    pub has_same_arguments: bool,
    /// It is less than a day old, so that its finished steps still count for a job that is done again and again.
    pub is_recent: bool,
}

impl<O: Operation> Earlier<O> {
    /// Whether it ran on the other node, and that node can still finish it.
    pub fn is_left_there(&self, pair: &rules::health::Pair) -> bool {
        pair.peer.as_ref().is_some_and(|peer| peer.name == self.node && peer.place.is_present())
    }
}

/// A path as it goes on record, where it must mean the same from any folder.
fn absolute(path: &std::path::Path) -> String {
    std::path::absolute(path).as_deref().unwrap_or(path).display().to_string()
}

/// Those of the flags that are given.
fn flags<const N: usize>(flags: [(bool, &str); N]) -> Vec<String> {
    flags.into_iter().filter(|(is_given, _)| *is_given).map(|(_, flag)| flag.into()).collect()
}
