//! The part of the memo that the rules read, and how looks and effects change it.

mod processes;
mod timers;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use processes::{Followed, Order, ProcessId};
pub use timers::{Since, Timers};

use crate::effects::Note;
use crate::state::fact::Fact;
use crate::state::report::Report;

const CRASH_WINDOW: Duration = Duration::from_secs(120);
const CRASHES_BEFORE_UNFIT: usize = 3;
/// How long a node that failed its monitor on purpose counts as unfit: enough for the peer's next monitor to take over.
const UNFIT_FOR: Duration = Duration::from_secs(40);
/// A start that failed longer ago is not what the next stop or start follows.
pub const RECENT_FAILURE: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    #[default]
    Stopped,
    /// Pacemaker counts the instance as started, but etcd has not been launched.
    Pending,
    Launched,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    pub stage: Stage,
    pub promoted: bool,
    pub etcd: Followed,
    /// When an etcd that somebody else started was found, until it has had its quorum.
    pub adopted_at: Option<Duration>,
    pub cpu_ticks: u64,
    pub copied_at: Option<u64>,
    pub crashes: Vec<Duration>,
    /// The next launch applies the current manifest and parameters.
    pub renew_container: bool,
    pub unsettled: bool,
    pub changed_bundle: Option<String>,
    pub cannot_bump: bool,
    pub joined: bool,

    pub published: Option<Report>,
    pub peer_reported: bool,
    pub peer_being_deleted: bool,
    pub own_claim: bool,
    pub order: Order,
    /// Why the last write to the witness failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub witness_fault: Option<String>,

    pub since: Timers,
}

impl Memory {
    pub fn note(&mut self, note: Note, now: Duration) {
        match note {
            Note::Claimed | Note::Disowned => self.own_claim = true,
            Note::NotClaimed => self.own_claim = false,
            Note::NotOrdered if self.order.is_seed() => self.order = Order::None,
            Note::NotRenounced if self.order.is_rejoin() => self.order = Order::None,
            Note::NotOrdered | Note::NotRenounced => {}
            Note::SeedBegan => _ = self.since.track(Since::SeedBegan, true, now),
            Note::Consulted => self.since.mark(Since::Consulted, now),
            Note::Seeding => {
                self.renew_container |= self.stage != Stage::Launched;
                (self.order, self.cannot_bump) = (Order::None, false);
                self.note(Note::Forgiven, now);
                self.enter(Stage::Launched, now);
            }
            Note::Joining => {
                self.note(Note::NotRenounced, now);
                self.joined = true;
                self.since.clear(Since::QuorumLost);
            }
            Note::Starting => {
                self.since.clear(Since::QuorumLost);
                if self.since.is_due(Since::StartFailed, RECENT_FAILURE, now) {
                    self.since.clear(Since::Waiting);
                }
            }
            Note::Reloading => self.since.clear(Since::QuorumLost),
            Note::Crashed => {
                self.crashes.push(now);
                self.crashes.drain(..self.crashes.len().saturating_sub(CRASHES_BEFORE_UNFIT));
            }
            Note::Forgiven => {
                self.crashes.clear();
                self.since.clear(Since::Yielded);
            }
            Note::Yielded => {
                self.crashes.clear();
                self.since.mark(Since::Yielded, now);
            }
            Note::StoodDown => self.enter(Stage::Pending, now),
            Note::Stopped => {
                self.enter(Stage::Stopped, now);
                self.since.keep_only(&[Since::Yielded, Since::StartFailed, Since::Blocked, Since::Waiting]);
            }
        }
    }

    pub fn enter(&mut self, stage: Stage, now: Duration) {
        self.stage = stage;
        self.promoted &= stage == Stage::Launched;
        self.since.track(Since::Pending, stage == Stage::Pending, now);
    }

    /// Takes in what a look found. An etcd that somebody else started in the container is adopted, and one that has
    /// ended counts as a crash.
    pub fn find(&mut self, found: &Fact<ProcessId>, now: Duration) {
        match (found, self.etcd.process()) {
            (Fact::Known(process), known) if known != Some(*process) => {
                self.follow(Followed::Etcd { process: *process, answered: false, adopted: true });
                self.adopted_at = Some(now);
                self.enter(Stage::Launched, now);
            }
            (Fact::Absent, Some(_)) => {
                self.follow(Followed::Nothing);
                self.note(Note::Crashed, now);
            }
            _ => {}
        }
    }

    /// Notes that the etcd that has just been found is the agent's own launch.
    pub fn own_launch(&mut self) {
        self.etcd.take_as_own();
        self.adopted_at = None;
    }

    pub fn follow(&mut self, etcd: Followed) {
        self.etcd = etcd;
        self.unsettled |= etcd != Followed::Nothing;
        self.since.clear(Since::Silent);
        self.since.clear(Since::Stalled);
    }

    pub fn is_unfit(&self, now: Duration) -> bool {
        let recent = self.crashes.iter().filter(|at| now.saturating_sub(**at) < CRASH_WINDOW);
        recent.count() >= CRASHES_BEFORE_UNFIT || !self.since.is_due(Since::Yielded, UNFIT_FOR, now)
    }

    /// Whether etcd ran and had its quorum at the last look.
    pub fn works(&self) -> bool {
        self.etcd != Followed::Nothing && !self.since.runs(Since::QuorumLost)
    }
}
