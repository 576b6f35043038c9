//! What the agent did on this node and why, one line of JSON an event. It survives reboots and is bounded in size.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Store, versioned};
use crate::files::{self, FileError, failed_to};
use crate::log::one_line;

/// The current file, then the one before it. Each holds up to `LIMIT` bytes and one more event.
const FILES: [&str; 2] = ["history.jsonl", "history.1.jsonl"];
const LIMIT: usize = 128 * 1024;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub at: Timestamp,
    pub node: String,
    pub rule: String,
    pub reason: String,
    pub took_ms: u64,
    /// The operator's own words.
    pub note: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeline: Option<Timeline>,
}

/// A takeover's moments, by this node's clock. Pacemaker's are missing if it logs to no journal, or fenced nobody.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timeline {
    pub last_write: Timestamp,
    pub node_lost: Option<Timestamp>,
    pub fencing_asked: Option<Timestamp>,
    pub fencing_confirmed: Option<Timestamp>,
    pub serving: Timestamp,
}

impl Event {
    pub fn now(node: &str, rule: &str, reason: &str, took: Duration) -> Event {
        let (at, took_ms) = (Timestamp::now(), took.as_millis().try_into().unwrap_or(u64::MAX));
        Event {
            at,
            node: node.into(),
            rule: rule.into(),
            reason: one_line(reason),
            took_ms,
            note: None,
            timeline: None,
        }
    }
}

pub fn append(store: &Store, event: &Event) -> Result<(), FileError> {
    store.make_durable_folder()?;
    let [current, older] = FILES.map(|name| store.durable(name));
    if current.metadata().is_ok_and(|file| file.len() > LIMIT as u64) {
        std::fs::rename(&current, &older).map_err(failed_to("rename", &current))?;
    }
    // The line break goes first, to end a line that a power cut left unfinished.
    let line = format!("\n{}", versioned::encode(event));
    let file = File::options().append(true).create(true).mode(0o600).custom_flags(libc::O_NONBLOCK).open(&current);
    file.and_then(|mut file| file.write_all(line.as_bytes())).map_err(failed_to("append to", &current))
}

/// The events from the oldest to the newest, without lines that cannot be read.
pub fn read(store: &Store) -> Result<Vec<Event>, FileError> {
    let mut events = Vec::new();
    for name in FILES.into_iter().rev() {
        let text = files::read(&store.durable(name), 2 * LIMIT)?.unwrap_or_default();
        events.extend(text.split(|byte| *byte == b'\n').filter_map(|line| versioned::decode::<Event>(line).ok()));
    }
    Ok(events)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::params::Params;

    #[test]
    fn keeps_the_newest_events_within_its_bound_and_past_a_torn_line() {
        let folder = tempfile::tempdir().unwrap();
        let params = Params::lenient(&|name| (name == "data_dir").then(|| folder.path().display().to_string()));
        let store = Store::new(&params, folder.path());
        let reason = "x".repeat(1000);
        let event = |took_ms| Event::now("a", "r", &reason, Duration::from_millis(took_ms));
        (0..999).for_each(|number| append(&store, &event(number)).unwrap());
        File::options().append(true).open(store.durable(FILES[0])).unwrap().write_all(b"\n{\"versi").unwrap();
        append(&store, &event(999)).unwrap();

        let kept: Vec<u64> = read(&store).unwrap().iter().map(|event| event.took_ms).collect();
        assert!((100..260).contains(&kept.len()), "{}", kept.len());
        assert_eq!(kept, (1000 - kept.len() as u64..1000).collect::<Vec<_>>());
    }
}
