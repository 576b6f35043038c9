//! What one action leaves for the next, within one boot.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::history::Timeline;
use super::versioned::{self, Content, FormatError};
use crate::sys::etcd::config::EtcdVersion;
use crate::sys::host::process::Process;
use crate::sys::host::uptime;
use rules::effects::Note;
use rules::memory::{Followed, Memory, Order, ProcessId, Since};
use rules::state::notes::Notes;

const VERSION: u32 = 2;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memo {
    pub boot: String,
    /// All that a rule can see. The rest serves the container, the log and `status`.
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
    /// When etcd was last seen to serve. An idle cluster's outage begins there, and not at its last write.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub served_at: Option<jiff::Timestamp>,
    /// The last wait and warnings in the log, so that they are not repeated at every monitor.
    pub said: Option<String>,
    pub warned: Option<String>,
    pub revision_damage: Option<String>,
    /// The rule whose step failed last, and when that was last logged and last seen.
    pub failing: Option<(String, Duration, Duration)>,
    pub notes: Notes,
    /// The process of the command that `notes.job` lapses with.
    pub worker: Option<Process>,
    /// The notes as they were last published or read back.
    pub shown: Option<Notes>,
}

impl Memo {
    pub fn encode(&self) -> String {
        versioned::encode_as(VERSION, self)
    }

    pub fn decode(text: &[u8]) -> Result<Memo, FormatError> {
        match versioned::open(text)? {
            (VERSION, content) => Ok(serde_json::from_value(content.into())?),
            (1, content) => Ok(from_version_1(content)?),
            (version, _) => Err(FormatError::Newer(version)),
        }
    }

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

/// Migrates a memo of version 1, which has loose keys for etcd's process, for an order, and for one of the timers.
fn from_version_1(mut content: Content) -> Result<Memo, serde_json::Error> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Loose {
        etcd: Option<ProcessId>,
        answered: bool,
        adopted: bool,
        rescue: bool,
        renounced: bool,
        orderer: Option<ProcessId>,
        unheard_since: Option<Duration>,
    }
    let Loose { etcd, answered, adopted, rescue, renounced, orderer, unheard_since } = Loose::deserialize(&content)?;
    content.remove("etcd");
    let mut memo: Memo = serde_json::from_value(content.into())?;
    memo.state.etcd = etcd.map_or(Followed::Nothing, |process| Followed::Etcd { process, answered, adopted });
    memo.state.order = match orderer {
        Some(giver) if renounced => Order::Rejoin(giver),
        Some(giver) if rescue => Order::Seed(giver),
        Some(_) | None => Order::None,
    };
    unheard_since.into_iter().for_each(|then| memo.state.since.mark(Since::PeerUnheard, then));
    Ok(memo)
}
