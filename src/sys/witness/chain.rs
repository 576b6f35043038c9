//! The chain's files. Each name begins with the chain's ID, so pairs that share a place never meet.

use std::sync::Barrier;
use std::thread;

use jiff::Timestamp;
use rules::state::witness::{ChainId, End, Entry, Link};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Objects, Request, WitnessError};
use crate::sys::host::random;
use crate::sys::store::versioned;
use crate::threads::joined;

/// How often two creations are raced. A store that checks and then writes lets both through in most races.
const RACES: u32 = 8;

/// A record as it is stored. No rule reads the node or the time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub chain: ChainId,
    #[serde(flatten)]
    pub link: Link,
    pub index: u64,
    pub node: String,
    pub at: Timestamp,
}

#[derive(Default, Serialize, Deserialize)]
struct Mark {
    index: u64,
    pulse: u32,
}

#[derive(Clone, Copy)]
pub struct Chain<'a> {
    pub objects: Objects<'a>,
    pub id: ChainId,
    /// The node that writes.
    pub node: &'a str,
}

impl Chain<'_> {
    fn name(&self, number: u32, ending: &str) -> String {
        format!("{}-{number:08}.{ending}", self.id)
    }

    fn load<T: DeserializeOwned>(&self, name: String) -> Result<Option<T>, WitnessError> {
        let text = self.objects.ask(&name, Request::Get)?;
        text.map(|text| versioned::decode(text.as_bytes())).transpose().map_err(|why| WitnessError::Format(name, why))
    }

    pub fn record(&self, number: u32) -> Result<Option<Record>, WitnessError> {
        match self.load::<Record>(self.name(number, "json"))? {
            Some(it) if (it.chain, it.link.number) != (self.id, number) => {
                Err(WitnessError::Misplaced(self.name(number, "json")))
            }
            record => Ok(record),
        }
    }

    fn mark(&self, number: u32) -> Result<Mark, WitnessError> {
        Ok(self.load(self.name(number, "index.json"))?.unwrap_or_default())
    }

    /// Reads on from a record that has been `seen`. The record `known`, which the peer has seen, must be there too.
    pub fn end(&self, seen: Link, known: u32) -> Result<End, WitnessError> {
        // Mostly nothing has been added, and then one round trip does.
        let (first, next, mark) = thread::scope(|scope| {
            let (next, mark) =
                (scope.spawn(|| self.record(seen.number.saturating_add(1))), scope.spawn(|| self.mark(seen.number)));
            (self.record(seen.number), joined(next), joined(mark))
        });
        let first = first?.ok_or(WitnessError::Missing(seen.number))?;
        let rewritten = seen.number > 0 && first.link.nonce != seen.nonce;
        let (last, mark) = match next? {
            None => (first, mark?),
            Some(next) => {
                // A new node would otherwise search the whole chain, which can take longer than a sweep may.
                let last = self.last_from(match known > next.link.number {
                    true => self.record(known)?.ok_or(WitnessError::Missing(known))?,
                    false => next,
                })?;
                let mark = self.mark(last.link.number)?;
                (last, mark)
            }
        };
        if last.link.number < known {
            return Err(WitnessError::Missing(known));
        }
        Ok(End { link: last.link, index: last.index.max(mark.index), pulse: mark.pulse, rewritten })
    }

    /// The numbers have no gap, so the stride can double until it overshoots. That needs no right to list the store.
    fn last_from(&self, mut last: Record) -> Result<Record, WitnessError> {
        let mut stride = 1u32;
        while stride > 0 {
            match last.link.number.checked_add(stride).map(|number| self.record(number)).transpose()?.flatten() {
                Some(record) => (last, stride) = (record, stride.saturating_mul(2)),
                None => stride /= 2,
            }
        }
        Ok(last)
    }

    /// Creates a record, and gives the one that then has this number, with whether it is the new one.
    pub fn create(&self, number: u32, entry: Entry, index: u64) -> Result<(Link, bool), WitnessError> {
        let link = Link { number, nonce: random() as u32, entry };
        let text =
            versioned::encode(&Record { chain: self.id, link, index, node: self.node.into(), at: Timestamp::now() });
        // Part of the time is kept for reading back, as a write that has timed out may have happened.
        let deadline = self.objects.deadline.within(self.objects.deadline.left() * 2 / 3);
        let outcome = Objects { deadline, ..self.objects }.ask(&self.name(number, "json"), Request::Create(&text));
        match (outcome, || self.record(number)) {
            (Ok(Some(_)), _) => Ok((link, true)),
            (outcome, read_back) => match read_back() {
                Ok(Some(found)) => Ok((found.link, found.link == link)),
                other => Err(outcome.err().or(other.err()).unwrap_or(WitnessError::Missing(number))),
            },
        }
    }

    /// Creates a record that says that this node is alone. Another that says the same, such as the gate's, is no defeat.
    pub fn contend(&self, mut number: u32, entry: Entry, index: u64) -> Result<Link, WitnessError> {
        loop {
            match self.create(number, entry, index)? {
                (link, true) => return Ok(link),
                (link, false) if link.entry == entry => number = number.saturating_add(1),
                (_, false) => return Err(WitnessError::Taken(number)),
            }
        }
    }

    pub fn store_index(&self, number: u32, index: u64) -> Result<(), WitnessError> {
        let text = versioned::encode(&Mark { index, pulse: random() as u32 });
        self.objects.ask(&self.name(number, "index.json"), Request::Put(&text)).map(drop)
    }

    /// Fails unless, of two creations of one name at the same moment, exactly one takes effect.
    pub fn race(&self) -> Result<(), WitnessError> {
        (0..RACES).try_for_each(|_| {
            let (name, start) = (format!("{}-trial-{:016x}.json", self.id, random()), Barrier::new(2));
            let create = |text: &'static str| {
                start.wait();
                // AWS answers 409 to a creation that meets another under way.
                match self.objects.ask(&name, Request::Create(text)) {
                    Err(WitnessError::Refused(409, _)) => Ok(None),
                    outcome => outcome.map(|done| done.map(|_| text)),
                }
            };
            let [first, second] =
                thread::scope(|scope| ["1", "2"].map(|text| scope.spawn(move || create(text))).map(joined));
            let winners = Vec::from_iter(first?.into_iter().chain(second?));
            let late = self.objects.ask(&name, Request::Create("3"))?;
            let kept = self.objects.ask(&name, Request::Get)?;
            // A key need not have the right to delete, and then a few bytes stay behind.
            let _ = self.objects.ask(&name, Request::Delete);
            match (&winners[..], late) {
                ([winner], None) if kept.as_deref() == Some(winner) => Ok(()),
                _ => Err(WitnessError::NotExclusive),
            }
        })
    }
}
