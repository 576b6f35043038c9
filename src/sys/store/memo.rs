//! What one action leaves for the next, within one boot.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::history::Timeline;
use crate::sys::etcd::config::EtcdVersion;
use crate::sys::host::process::Process;
use crate::sys::host::uptime;
use rules::effects::Note;
use rules::memory::{Memory, Order, ProcessId, Since};
use rules::state::notes::Notes;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memo {
    pub boot: String,
    /// All that a rule can see. The rest serves the container, the log and the screen.
    #[serde(flatten)]
    pub state: Memory,
    /// The reason that the next monitor must fail with.
    pub failure: Option<String>,
    pub controller: Option<Process>,

    pub drop_in_due: bool,
    /// `config.yaml` names a copy of the last good CA bundle.
    pub bundle_overridden: bool,
    /// The ID of the image that last passed its trial, and the etcd in it.
    pub tried: Option<(String, EtcdVersion)>,
    pub image_seen_at: Option<Duration>,
    pub reviewed_at: Option<Duration>,

    /// An operator's reason for an order, for the history.
    pub note: Option<String>,
    /// What is known of the takeover that is under way, for the history.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub takeover: Option<Timeline>,
    /// The last wait and warnings in the log, so that they are not repeated at every monitor.
    pub said: Option<String>,
    pub warned: Option<String>,
    pub revision_damage: Option<String>,
    /// The rule whose step failed last, and when that was last logged and last seen.
    pub failing: Option<(String, Duration, Duration)>,
    pub notes: Notes,
    /// The command that `notes.job` lapses with.
    pub worker: Option<Process>,
    /// As they were last published or read back.
    pub shown: Option<Notes>,
}

impl Memo {
    pub fn mark(&mut self, what: Since) {
        self.state.since.mark(what, uptime());
    }

    pub fn age(&self, what: Since) -> Option<Duration> {
        self.state.since.age(what, uptime())
    }

    pub fn is_due(&self, what: Since, every: Duration) -> bool {
        self.state.since.is_due(what, every, uptime())
    }

    pub fn note(&mut self, note: Note) {
        self.state.note(note, uptime());
    }

    pub fn order(&mut self, kind: fn(ProcessId) -> Order) {
        self.state.order = Process::own().map_or(Order::None, |giver| kind(giver.into()));
    }

    pub fn etcd(&self) -> Option<Process> {
        self.state.etcd.process().map(Process::from)
    }
}
