//! What the runner lends an operation: the pair as last seen, the way to the peer, the console, and the one wait.

use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rules::health::Pair;
use rules::ops::{Plan, refuse};
use rules::state::advice::Advice;

use super::{Console, Options};
use crate::deadline::{Deadline, millis};
use crate::engine::agent::Agent;
use crate::engine::backup::Meter;
use crate::engine::failure::Failure;
use crate::error::Error;
use crate::ops::lock::Lock;
use crate::ops::peer::Peer;
use crate::pair::instance::{DEFAULT_RESOURCE, Instance, SLOW_NODE};
use crate::pair::look::Look;
use crate::sys::pacemaker::{self, cib::Cib};
use crate::sys::store::StoreError;
use crate::sys::store::history::{self, Event};
use crate::threads::joined;

pub(super) const LOOK_EVERY: Duration = millis(300);
/// These only end the wait, so that the command can clear up.
const ENDING: [Signal; 4] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT];
pub(super) const LOST: &str = "lost the lock to a command on the other node";
const BUSY: &str =
    "waiting for another backup or restore; `systemctl stop podman-etcd-backup.service` ends the timer's";

pub struct Run<'a> {
    pub options: &'a Options,
    pub deadline: Deadline,
    pub(super) console: &'a mut dyn Console,
    pub(super) plan: Plan,
    pub(super) changed: bool,
    pub(super) takes_a_guess: bool,
    pub(super) began: Instant,
    pub(super) lock: Option<Lock>,
    pub(super) node_lock: Option<File>,
    pub(super) backups_lock: Option<File>,
    signals: SignalFd,
    interrupted: bool,
    instance: Option<Arc<Instance>>,
    /// The instance has been read since the last step or wait.
    is_fresh: bool,
    pair: Option<Arc<Pair>>,
    peer: Option<Arc<Peer>>,
}

/// What the lock and the record need, which is there before the resource is.
pub struct Cluster {
    pub cib: Cib,
    pub resource: String,
    pub node: String,
    pub peer: Option<String>,
}

/// Ctrl-Z is held back too, as a command that is stopped would let its claim lapse.
fn held() -> SigSet {
    SigSet::from_iter(ENDING.into_iter().chain([Signal::SIGTSTP]))
}

impl<'a> Run<'a> {
    pub(super) fn new(options: &'a Options, console: &'a mut dyn Console) -> Result<Run<'a>, Error> {
        let signals = SignalFd::with_flags(&SigSet::from_iter(ENDING), SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC);
        let signals = signals.and_then(|signals| held().thread_block().map(|()| signals));
        Ok(Run {
            options,
            deadline: Deadline::after(options.timeout),
            console,
            plan: Plan::default(),
            changed: false,
            takes_a_guess: false,
            began: Instant::now(),
            lock: None,
            node_lock: None,
            backups_lock: None,
            signals: signals.map_err(|why| Error::Unknown(format!("cannot hold signals back: {why}")))?,
            interrupted: false,
            instance: None,
            is_fresh: false,
            pair: None,
            peer: None,
        })
    }

    /// The resource's settings as they are now.
    pub fn instance(&mut self) -> Result<Arc<Instance>, Error> {
        if let Some(known) = self.instance.clone().filter(|_| self.is_fresh) {
            return Ok(known);
        }
        let found = Arc::new(match self.takes_a_guess {
            true => Instance::find(&self.options.target, Deadline::after(SLOW_NODE)),
            false => Instance::find_for_change(&self.options.target),
        }?);
        (self.instance, self.is_fresh) = (Some(found.clone()), true);
        Ok(found)
    }

    /// The settings as they were last read, for what does not turn on a change in them.
    pub fn known(&mut self) -> Result<Arc<Instance>, Error> {
        self.instance.clone().map_or_else(|| self.instance(), Ok)
    }

    /// An agent with the command's deadline.
    pub fn agent(&mut self) -> Result<Agent, Error> {
        Ok(self.known()?.agent(self.deadline))
    }

    /// One look at both nodes, which holds until the next step or wait.
    pub fn look(&mut self) -> Result<Arc<Pair>, Error> {
        if let Some(pair) = &self.pair {
            return Ok(pair.clone());
        }
        // A wait goes on even if the settings cannot be read, as during a fencing.
        let instance = self.instance().or_else(|error| self.instance.clone().ok_or(error))?;
        let pair = Look::at(&instance, Deadline::after(SLOW_NODE)).pair;
        Ok(self.pair.insert(Arc::new(pair)).clone())
    }

    /// Has the next question about the pair answered afresh.
    pub fn forget(&mut self) {
        (self.is_fresh, self.pair) = (false, None);
    }

    pub fn cluster(&mut self) -> Result<Cluster, Error> {
        let (cib, resource, node, peer) = match self.instance() {
            Ok(it) => {
                let peer = it.params.node_ip_map.peer_of(&it.node).map(|peer| peer.name.clone());
                (it.live_cib()?.clone(), it.resource.id.clone(), it.node.clone(), peer)
            }
            Err(_) => {
                let deadline = Deadline::after(SLOW_NODE);
                let asked = Cib::query(deadline).and_then(|cib| Ok((cib, pacemaker::node_name(deadline)?)));
                let (cib, node) = asked.or_else(|why| {
                    refuse::<_, Error>(format!("Pacemaker does not answer: {why}"), Advice::run("pcs cluster start"))
                })?;
                let peer = cib.node_names().into_iter().find(|name| *name != node).map(str::to_owned);
                (cib, DEFAULT_RESOURCE.into(), node, peer)
            }
        };
        Ok(Cluster { cib, resource, node, peer })
    }

    /// The way to the other node, which is found out once.
    pub fn peer(&mut self, node: &str) -> Result<Arc<Peer>, Error> {
        match self.peer.clone().filter(|peer| peer.node == node) {
            Some(peer) => Ok(peer),
            None => Ok(self.peer.insert(Arc::new(Peer::find(&self.options.reach, node)?)).clone()),
        }
    }

    /// The way to the node that `node_ip_map` names beside this one, if it names one.
    pub fn mapped_peer(&mut self) -> Result<Option<Arc<Peer>>, Error> {
        let instance = self.known()?;
        instance.params.node_ip_map.peer_of(&instance.node).map(|peer| self.peer(&peer.name)).transpose()
    }

    /// Keeps other backups and restores on this node out, until the command ends.
    pub fn hold_backups(&mut self) -> Result<(), Error> {
        if self.backups_lock.is_none() {
            let store = self.agent()?.store;
            let taken = self.wait(|run| match store.lock_backups(Deadline::after(Duration::ZERO)) {
                Err(StoreError::Busy(_)) => {
                    run.show(0, BUSY);
                    None
                }
                outcome => Some(outcome),
            });
            self.backups_lock = Some(taken.map_err(Failure::CutShort)?.map_err(Failure::from)?);
        }
        Ok(())
    }

    /// Runs a command of the last release on the peer, which would refuse beside this command's note.
    pub fn unannounced<T>(&mut self, work: impl FnOnce(&mut Run) -> T) -> Result<T, Error> {
        self.lock.iter().try_for_each(|lock| lock.set_note(false))?;
        let outcome = work(self);
        self.lock.iter().try_for_each(|lock| lock.set_note(true)).map(|()| outcome)
    }

    pub fn show(&mut self, percent: u64, stage: &str) {
        self.console.stage(percent, stage);
    }

    /// Says something that stays, beside the stages.
    pub fn say(&mut self, text: &str) {
        self.console.note(text);
    }

    /// Says something from `plan`, which runs a second time under the lock.
    pub fn say_once(&mut self, text: &str) {
        if self.lock.is_none() {
            self.say(text);
        }
    }

    pub fn advise(&mut self, advice: &Advice) {
        self.console.advise(advice);
    }

    /// Adds an event to this node's history, if the node has one.
    pub fn record(&mut self, command: &str, event: &str) {
        let Some(agent) = self.agent().ok().filter(|agent| agent.params.data_dir.is_dir()) else { return };
        let rule = command.split(' ').next().unwrap_or(command);
        let event = Event {
            note: self.options.reason.clone(),
            ..Event::now(&agent.node.name, rule, event, self.began.elapsed())
        };
        history::append(&agent.store, &event).unwrap_or_else(crate::log::warn);
    }

    /// Gives the next wait the whole timeout.
    pub fn renew(&mut self) {
        self.deadline = Deadline::after(self.options.timeout);
    }

    /// Keeps the console's clock going during one long call. Ctrl-C then ends the command at once, like a kill.
    pub fn beside<T: Send>(&mut self, work: impl FnOnce(Deadline) -> T + Send) -> T {
        let deadline = self.deadline;
        std::thread::scope(|scope| {
            let worker = scope.spawn(move || {
                let _ = SigSet::from_iter(ENDING).thread_unblock();
                work(deadline)
            });
            while !worker.is_finished() {
                self.console.tick();
                std::thread::sleep(LOOK_EVERY / 15);
            }
            joined(worker)
        })
    }

    /// Lets signals through, for a question, and for the launch of etcd, which would inherit their being held back.
    pub fn unguarded<T>(&mut self, work: impl FnOnce(&mut Run) -> T) -> T {
        let _ = held().thread_unblock();
        let outcome = work(self);
        let _ = held().thread_block();
        outcome
    }

    /// Why no further step may begin, if none may.
    pub fn interruption(&mut self) -> Option<&'static str> {
        self.interrupted |= matches!(self.signals.read_signal(), Ok(Some(_)));
        if self.has_lost_lock() { Some(LOST) } else { self.interrupted.then_some("interrupted") }
    }

    /// Reads the claims now, and says whether this command still has the lock, or needs none.
    pub(super) fn confirm_lock(&self) -> Result<bool, Error> {
        self.lock.iter().try_for_each(Lock::confirm).map(|()| !self.has_lost_lock())
    }

    pub(super) fn has_lost_lock(&self) -> bool {
        self.lock.as_ref().is_some_and(Lock::is_lost)
    }

    /// Why the wait is over, if it is.
    pub fn ended(&mut self) -> Option<&'static str> {
        self.interruption().or_else(|| self.deadline.has_passed().then_some("timed out"))
    }

    /// Looks until there is an outcome, or else says why the wait ended. An operation waits by `Next::Wait` instead.
    pub(in crate::ops) fn wait<T>(&mut self, mut look: impl FnMut(&mut Run) -> Option<T>) -> Result<T, &'static str> {
        loop {
            if let Some(outcome) = look(self) {
                return Ok(outcome);
            }
            self.ended().map_or(Ok(()), Err)?;
            self.deadline.sleep(LOOK_EVERY);
            self.forget();
        }
    }
}

impl Meter for Run<'_> {
    fn measure(&mut self, stage: &str, done: u64, total: u64) -> Result<(), &'static str> {
        self.console.measure(done.saturating_mul(100) / total.max(1), stage);
        self.ended().map_or(Ok(()), Err)
    }
}
