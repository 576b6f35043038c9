//! What the agent and its operators did on this node.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::sys::store::Store;
use crate::sys::store::history;
pub use crate::sys::store::history::Timeline;

#[derive(Serialize, Deserialize)]
pub struct Events {
    version: u32,
    /// Oldest first.
    pub events: Vec<Event>,
}

/// Apart from the stored form, so that either can change without the other.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub at: Timestamp,
    pub node: String,
    pub rule: String,
    pub reason: String,
    pub took_ms: u64,
    pub operator_reason: Option<String>,
    #[serde(default)]
    pub timeline: Option<Timeline>,
}

impl Events {
    pub fn merge(&mut self, others: Events, last: usize) {
        self.events.extend(others.events);
        self.events.sort_by_key(|event| event.at);
        self.events.dedup();
        self.events.drain(..self.events.len().saturating_sub(last));
    }

    pub fn read(store: &Store, last: usize) -> Result<Events, Error> {
        let stored = history::read(store)?;
        let older = stored.len().saturating_sub(last);
        let events = stored.into_iter().skip(older).map(|event| {
            let history::Event { at, node, rule, reason, took_ms, note, timeline } = event;
            Event { at, node, rule, reason, took_ms, operator_reason: note, timeline }
        });
        Ok(Events { version: 1, events: events.collect() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::params::Params;

    #[test]
    fn two_histories_come_in_one_order() {
        let of = |node: &str, seconds: [i64; 2]| {
            let event = |second| {
                let (at, node) = (Timestamp::from_second(second).unwrap(), node.into());
                let (rule, reason, took_ms, operator_reason, timeline) = Default::default();
                Event { at, node, rule, reason, took_ms, operator_reason, timeline }
            };
            Events { version: 1, events: seconds.map(event).into() }
        };
        let mut both = of("a", [1, 3]);
        both.merge(of("b", [2, 4]), 3);
        assert_eq!(both.events.iter().map(|event| event.node.as_str()).collect::<String>(), "bab");
    }

    #[test]
    fn shows_the_newest_events_with_the_operators_words() {
        let folder = tempfile::tempdir().unwrap();
        let params = Params::lenient(&|name| (name == "data_dir").then(|| folder.path().display().to_string()));
        let store = Store::new(&params, folder.path());
        for (rule, note) in [("join", None), ("ordered", Some("rack 4 burnt".into()))] {
            let event = history::Event::now("a", rule, "why", crate::deadline::millis(1240));
            history::append(&store, &history::Event { note, ..event }).unwrap();
        }
        let text = Events::read(&store, 1).unwrap().to_string();
        assert!(text.ends_with("ordered  1.2 s  why (operator: rack 4 burnt)\n") && !text.contains("join"), "{text}");
    }
}
