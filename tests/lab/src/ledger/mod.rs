//! Clients that use both members without pause, remember every answer, and audit them.

mod audit;
mod linearizable;
mod registers;
mod streams;
mod watcher;

use crate::client::Etcd;
use crate::power::{BOTH, Node};
use crate::shell::{lock, now, pause, retry};
use crate::stack::PACE;
use anyhow::{Context, Result};
pub use audit::Audit;
use registers::{Competitor, History};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use streams::{Stream, Truth};

/// Only an order or a restore raises the revision by as much.
const LEAST_JUMP: i64 = 500_000_000;

pub type Dialer = Arc<dyn Fn(Node) -> Result<Etcd> + Send + Sync>;

struct Ack {
    key: String,
    revision: i64,
    by: Node,
    sent: f64,
    at: f64,
}

#[derive(Clone, Copy, Debug)]
struct Span {
    from: f64,
    until: f64,
}

impl Span {
    fn meets(&self, other: Span) -> bool {
        self.from <= other.until && other.from <= self.until
    }

    fn covers(&self, other: Span) -> bool {
        self.from <= other.from && other.until <= self.until
    }
}

/// A wrong that the clients can be made to do, to show that the audit finds it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    /// Reads ask for an old revision.
    StaleRead,
    /// Watches resume too late.
    Gap,
}

/// What the clients of one scenario share.
struct Book {
    prefix: String,
    opened: f64,
    closed: AtomicBool,
    next_key: AtomicUsize,
    acks: Mutex<Vec<Ack>>,
    history: Mutex<History>,
    /// Each watcher's streams. The watchers go on after the writers, to catch up.
    watches: [Mutex<Vec<Stream>>; 2],
    unwatched: AtomicBool,
    flaw: Option<Flaw>,
    dial: Dialer,
}

pub struct Ledger {
    book: Arc<Book>,
    writers: Mutex<Vec<JoinHandle<()>>>,
    written_off: Mutex<Vec<Span>>,
    may_be_compacted: AtomicBool,
}

impl Ledger {
    /// Starts each kind of client on each member.
    pub fn open(dial: Dialer, flaw: Option<Flaw>) -> Self {
        let opened = now();
        let book = Arc::new(Book {
            prefix: format!("ledger/{opened:.3}/"),
            opened,
            closed: false.into(),
            next_key: 0.into(),
            acks: Mutex::default(),
            history: Mutex::default(),
            watches: Default::default(),
            unwatched: false.into(),
            flaw,
            dial,
        });
        let ledger =
            Self { book, writers: Mutex::default(), written_off: Mutex::default(), may_be_compacted: false.into() };
        for node in BOTH {
            ledger.add_writer(node, 0.02, f64::INFINITY);
            ledger.add_competitor(node);
            let book = ledger.book.clone();
            std::thread::spawn(move || watcher::follow(&book, node, &book.watches[node as usize]));
            // A watch that stays open slows etcd's shutdown, as an API server's do.
            let book = ledger.book.clone();
            std::thread::spawn(move || {
                while book.is_open() {
                    let _ = (book.dial)(node).and_then(|mut etcd| etcd.watch(|| book.is_open()));
                    pause(*PACE);
                }
            });
        }
        ledger
    }

    /// Sixteen more writers, flat out, so that a fault lands among writes in flight.
    pub fn burst(&self, node: Node, seconds: f64) {
        for _ in 0..16 {
            self.add_writer(node, 0.0, now() + seconds);
        }
    }

    fn add_writer(&self, node: Node, rest: f64, until: f64) {
        let book = self.book.clone();
        lock(&self.writers).push(std::thread::spawn(move || {
            while book.write(node, rest, until).is_err() {
                pause(0.1 * *PACE);
            }
        }));
    }

    fn add_competitor(&self, node: Node) {
        let book = self.book.clone();
        lock(&self.writers).push(std::thread::spawn(move || {
            let mut competitor = Competitor::new(&book);
            while book.is_open() && competitor.work(node).is_err() {
                pause(0.2 * *PACE);
            }
        }));
    }

    pub fn prefix(&self) -> &str {
        &self.book.prefix
    }

    /// When the first write that was sent after `moment` was acknowledged, by one member or by either.
    pub fn first_ack_after(&self, moment: f64, by: Option<Node>) -> Option<f64> {
        let acks = lock(&self.book.acks);
        let later = acks.iter().filter(|ack| ack.sent > moment && by.is_none_or(|node| node == ack.by));
        later.map(|ack| ack.at).reduce(f64::min)
    }

    /// The lowest revision of a write that was sent after `moment`.
    pub fn lowest_revision_since(&self, moment: f64) -> Option<i64> {
        lock(&self.book.acks).iter().filter(|ack| ack.sent > moment).map(|ack| ack.revision).min()
    }

    /// The longest time without an acknowledgement from `since` until now.
    pub fn outage_since(&self, since: f64) -> f64 {
        let mut times: Vec<_> = lock(&self.book.acks).iter().map(|ack| ack.at).filter(|at| *at > since).collect();
        times.extend([since.max(self.book.opened), now()]);
        times.sort_by(f64::total_cmp);
        times.windows(2).map(|pair| pair[1] - pair[0]).fold(0.0, f64::max)
    }

    /// Gives up the writes acknowledged since `moment`, for an administrator's order that discards them.
    pub fn write_off_since(&self, moment: f64) {
        self.write_off_between(moment, f64::INFINITY);
    }

    pub fn write_off_between(&self, from: f64, until: f64) {
        lock(&self.book.acks).retain(|ack| !(from..until).contains(&ack.at));
        lock(&self.written_off).push(Span { from, until: until.min(now()) });
    }

    pub fn is_written_off(&self, at: f64) -> bool {
        lock(&self.written_off).iter().any(|gone| gone.meets(Span { from: at, until: at }))
    }

    /// Has the watchers list again, as an administrator must after a loss that did not raise the revision.
    pub fn restart_watchers(&self) {
        self.book.watches.iter().for_each(|streams| lock(streams).clear());
    }

    /// For while no member runs, before an older copy goes on. A watcher that had yet to see the last writes is then
    /// given others at their revisions, and is right only once it has been told to list again.
    pub fn history_forks(&self) {
        for streams in &self.book.watches {
            if let Some(stream) = lock(streams).last_mut() {
                stream.forks_after = Some(stream.reached());
            }
        }
    }

    /// By default a watch may be told `compacted` only after an order or a restore.
    pub fn may_be_compacted(&self) {
        self.may_be_compacted.store(true, Relaxed);
    }

    /// When the first write after the last restore was acknowledged: nothing else leaves a gap of a billion.
    pub fn last_jump(&self) -> Option<f64> {
        let acks = lock(&self.book.acks);
        let floor = acks.iter().map(|ack| ack.revision).max()? - LEAST_JUMP;
        acks.iter().filter(|ack| ack.revision > floor).map(|ack| ack.at).reduce(f64::min).filter(|_| floor > 0)
    }

    /// Stops writing, checks every acknowledged write on each member that has quorum, and then every answer.
    pub fn audit(&self) -> Audit {
        self.book.closed.store(true, Relaxed);
        for writer in lock(&self.writers).drain(..) {
            let _ = writer.join();
        }
        let read = |node| (0..3).find_map(|_| (self.book.dial)(node).ok()?.revisions(&self.book.prefix).ok());
        let members: Vec<_> = BOTH.into_iter().filter_map(read).collect();
        let streams = self.end_watches();
        let (acks, history, written_off) = (lock(&self.book.acks), lock(&self.book.history), lock(&self.written_off));
        let truth = Truth { acks: &acks, members: &members, may_be_compacted: self.may_be_compacted.load(Relaxed) };
        let lost_leases = history.lost_leases.iter().filter(|life| !written_off.iter().any(|gone| gone.meets(**life)));
        let mut violations = linearizable::faults(&history.calls, &written_off);
        violations.extend(lost_leases.map(|life| format!("a lease was lost within {:.0} s", life.until - life.from)));
        violations.extend(streams.iter().flat_map(|stream| stream.faults(&truth)));
        Audit {
            requests: history.calls.len(),
            watch_events: streams.iter().map(|stream| stream.events.len()).sum(),
            compacted_watches: streams.iter().filter(|stream| stream.compacted_at.is_some()).count(),
            violations,
            ..audit::compare(&acks, &members)
        }
    }

    /// A watch that does not catch up is left with a gap at its end.
    fn end_watches(&self) -> Vec<Stream> {
        let highest = self.book.highest_revision();
        let has_all = |streams: &Mutex<Vec<Stream>>| lock(streams).last().is_some_and(|it| it.reached() >= highest);
        let _ = retry("the watches", 10.0 * *PACE, || {
            self.book.watches.iter().all(has_all).then_some(()).context("one lags")
        });
        self.book.unwatched.store(true, Relaxed);
        // A watcher that could not list again still owes everything from where it was told to.
        let owed = |last: Option<&Stream>| last.map_or(Some(0), |stream| stream.compacted_at);
        let all = self.book.watches.iter().flat_map(|streams| {
            let streams = lock(streams).clone();
            let unbegun = owed(streams.last()).map(Stream::after);
            streams.into_iter().chain(unbegun)
        });
        all.collect()
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        self.book.closed.store(true, Relaxed);
        self.book.unwatched.store(true, Relaxed);
    }
}

impl Book {
    fn is_watched(&self) -> bool {
        !self.unwatched.load(Relaxed)
    }

    fn has(&self, flaw: Flaw) -> bool {
        self.flaw == Some(flaw)
    }

    fn highest_revision(&self) -> i64 {
        lock(&self.acks).iter().map(|ack| ack.revision).max().unwrap_or(0)
    }

    fn is_open(&self) -> bool {
        !self.closed.load(Relaxed)
    }

    /// Writes over one connection until that fails or the time is up.
    fn write(&self, node: Node, rest: f64, until: f64) -> Result<()> {
        let mut connection = None;
        while self.is_open() && now() < until {
            let etcd = match &mut connection {
                Some(etcd) => etcd,
                none => none.insert((self.dial)(node)?),
            };
            let (key, sent) = (format!("{}{}", self.prefix, self.next_key.fetch_add(1, Relaxed)), now());
            let revision = etcd.put(&key)?;
            lock(&self.acks).push(Ack { key, revision, by: node, sent, at: now() });
            pause(rest * *PACE);
        }
        Ok(())
    }
}
