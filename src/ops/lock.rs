//! The one lock. `rules::ops::lock` explains the claims, and decides who goes ahead.

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use jiff::Timestamp;
use rules::ops::activity::Running;
use rules::ops::lock::{Life, Move, Sight, Stage, is_ousted, next};
use rules::ops::refuse;
use rules::state::advice::Advice;
use rules::state::facts::Presence;

use super::runner::{Cluster, Run};
use crate::deadline::{Deadline, millis, secs};
use crate::engine::act::signals;
use crate::error::Error;
use crate::pair::instance::{Instance, PATIENCE};
use crate::sys::host::command_lock;
use crate::sys::host::process::Process;
use crate::sys::pacemaker::cib::Cib;
use crate::sys::pacemaker::operations::{Claim, Claims};
use crate::sys::pacemaker::report::Reports;
use crate::sys::pacemaker::status::Status;
use crate::threads::joined;

const BEAT: Duration = secs(1);
/// Several times what a killed command's claim takes to lapse.
const ASKING: Duration = secs(60);

pub struct Lock {
    claimant: Claimant,
    heartbeat: Option<(Sender<()>, JoinHandle<()>)>,
    is_lost: Arc<AtomicBool>,
    /// The instance in whose report the command is noted.
    noted: Option<Arc<Instance>>,
    /// The claims as they were just before this command got the lock.
    pub found: Claims,
    _file: File,
}

#[derive(Clone)]
struct Claimant {
    node: String,
    claim: Claim,
}

fn soon() -> Deadline {
    Deadline::after(PATIENCE)
}

fn busy<T>(command: &str, node: &str) -> Result<T, Error> {
    Err(Running { command: command.into(), node: node.into() }.refusal().into())
}

/// This node's half alone.
pub fn take_here(run: &mut Run) -> Result<File, Error> {
    let taken = run.wait(|run| {
        let taken = command_lock::try_take().transpose();
        if taken.is_none() {
            run.show(0, "waiting for another command on this node");
        }
        taken
    });
    Ok(taken.or_else(|why| refuse::<_, Error>(format!("{why} while another command ran on this node"), None))??)
}

/// Refuses beside a command that is seen to run, as a plan made in its midst would mislead. It takes nothing.
pub fn must_be_free(run: &mut Run, node: &str) -> Result<Claims, Error> {
    let claims = Claims::query(soon())?;
    if let Some(own) = claims.of(node).filter(|own| own.stage == Stage::Holds && command_lock::is_held()) {
        return busy(&own.command, node);
    }
    let Some((peer, rival)) = claims.rival_of(node).filter(|(_, it)| it.stage == Stage::Holds) else {
        return Ok(claims);
    };
    let has_beaten = || Claims::query(soon()).is_ok_and(|now| now.of(peer) != Some(rival));
    let is_alive =
        run.peer(peer)?.is_locked().unwrap_or_else(|| Deadline::after(2 * BEAT).poll(millis(200), has_beaten));
    if is_alive { busy(&rival.command, peer) } else { Ok(claims) }
}

impl Lock {
    pub fn take(run: &mut Run, cluster: &Cluster, command: &str, fences_peer: bool) -> Result<Lock, Error> {
        // A look at the lock holds it for a moment too.
        let file = command_lock::take(Deadline::after(millis(300)))?;
        let (found, node) = (Claims::query(soon())?, &cluster.node);
        let left = found.of(node).filter(|own| own.stage != Stage::Free).map(|own| own.command.clone());
        let Some(file) = file else { return busy(left.as_deref().unwrap_or("another command"), node) };
        let held = found.of(node).map_or(0, |own| own.held);
        let claim =
            Claim { stage: Stage::Wants, command: command.into(), pid: std::process::id(), beat: 0, at: 0, held };
        let claimant = Claimant { node: node.clone(), claim };
        let mut lock = Lock { claimant, heartbeat: None, is_lost: Arc::default(), noted: None, found, _file: file };
        lock.win(run, cluster, fences_peer)?;
        lock.keep_beating();
        lock.note(run, cluster)?;
        // A command that was killed here may have left its part running on the peer.
        if let (Some(left), Some(name)) = (left, &cluster.peer) {
            let peer = run.peer(name)?;
            if !Deadline::after(ASKING).poll(BEAT, || peer.is_locked() != Some(true)) {
                return busy(&left, name);
            }
        }
        Ok(lock)
    }

    fn win(&mut self, run: &mut Run, cluster: &Cluster, fences_peer: bool) -> Result<(), Error> {
        let (node, limit, mut still) = (&cluster.node, Deadline::after(ASKING), 0);
        let mut last: Option<(String, Claim)> = None;
        loop {
            // The question comes before the beat, which undoes an ousting by a rival that has died since.
            let told = match &last {
                Some((name, _)) => run.peer(name)?.is_locked(),
                None => None,
            };
            self.claimant.publish(Stage::Wants)?;
            let claims = Claims::query(soon())?;
            let is_shown = claims.of(node) == Some(&self.claimant.claim);
            let rival = claims.rival_of(node).map(|(name, claim)| (name.to_owned(), claim.clone()));
            let has_beaten = last.is_some() && rival != last;
            still = if rival == last { still + 1 } else { 0 };
            let sight = Sight {
                is_shown,
                rival: rival.as_ref().map_or(Stage::Free, |(_, claim)| claim.stage),
                life: Life::of(told.filter(|_| !has_beaten), has_beaten, still),
                peer: presence(cluster)?,
                is_first: rival.as_ref().is_none_or(|(name, _)| node < name),
                fences_peer,
            };
            let (peer, command) = match &rival {
                Some((name, claim)) => (name.as_str(), claim.command.as_str()),
                None => (cluster.peer.as_deref().unwrap_or_default(), "another command"),
            };
            match next(sight) {
                Move::Take { ousts } => {
                    if let (true, Some((name, claim))) = (ousts, &rival) {
                        Claim { stage: Stage::Free, ..claim.clone() }.publish(name, soon())?;
                    }
                    self.found = claims;
                    self.claimant.claim.held += 1;
                    return self.claimant.publish(Stage::Holds);
                }
                Move::Unheard => {
                    let why = format!("{peer} may be running a command, and is neither in the cluster nor fenced");
                    return refuse(why, Advice::status());
                }
                Move::Wait if !limit.has_passed() && run.interruption().is_none() => {
                    run.show(0, &format!("waiting to see whether {command} still runs on {peer}"));
                }
                Move::Wait | Move::Busy => return busy(command, peer),
            }
            limit.sleep(if last.is_some() { BEAT } else { BEAT / 10 });
            // A daemon that is catching up shows the beats of a command that was dead before this one began.
            last = rival.filter(|_| is_shown || last.is_some());
        }
    }

    fn keep_beating(&mut self) {
        let ((end, ended), mut claimant, is_lost) = (mpsc::channel(), self.claimant.clone(), self.is_lost.clone());
        let beat = move || {
            while ended.recv_timeout(BEAT) == Err(RecvTimeoutError::Timeout) {
                // While Pacemaker does not answer here, it carries no rival's claim either.
                match claimant.is_ousted() {
                    Ok(true) => return is_lost.store(true, Relaxed),
                    Ok(false) => _ = claimant.publish(Stage::Holds),
                    Err(_) => {}
                }
            }
        };
        self.heartbeat = Some((end, thread::spawn(beat)));
    }

    /// The last release knows no claims. Its commands, and the peer's monitor, go by a note in the report.
    fn note(&mut self, run: &mut Run, cluster: &Cluster) -> Result<(), Error> {
        self.noted = run.instance().ok();
        self.set_note(true)?;
        let Some(peer) = cluster.peer.as_ref().filter(|peer| self.found.of(peer).is_none()) else { return Ok(()) };
        let notes = Reports::query(&cluster.resource, soon())?.notes_of(peer);
        notes.and_then(|notes| notes.job).map_or(Ok(()), |job| busy(&job, peer))
    }

    pub fn set_note(&self, is_shown: bool) -> Result<(), Error> {
        let Some(instance) = &self.noted else { return Ok(()) };
        instance.in_turn(|agent| {
            let job = is_shown.then(|| self.claimant.claim.command.clone());
            (agent.memo.notes.job, agent.memo.worker) = (job, if is_shown { Process::own() } else { None });
            signals::show_notes(agent);
            Ok(())
        })
    }

    /// Whether the heartbeat has found the lock in other hands.
    pub fn is_lost(&self) -> bool {
        self.is_lost.load(Relaxed)
    }

    /// Reads the claims now, as this process may have been held up for longer than its claim lasts.
    pub fn confirm(&self) -> Result<(), Error> {
        self.is_lost.fetch_or(self.claimant.is_ousted()?, Relaxed);
        Ok(())
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        if let Some((end, heartbeat)) = self.heartbeat.take() {
            drop(end);
            let _ = heartbeat.join();
        }
        // If these fail, the note and the claim lapse as those of a killed command do.
        let _ = self.set_note(false);
        let _ = self.claimant.publish(Stage::Free);
    }
}

impl Claimant {
    fn publish(&mut self, stage: Stage) -> Result<(), Error> {
        self.claim = Claim { stage, beat: self.claim.beat + 1, at: Timestamp::now().as_second(), ..self.claim.clone() };
        Ok(self.claim.publish(&self.node, soon())?)
    }

    fn is_ousted(&self) -> Result<bool, Error> {
        let claims = Claims::query(soon())?;
        let rival = claims.rival_of(&self.node).map_or(Stage::Free, |(_, claim)| claim.stage);
        Ok(is_ousted(claims.of(&self.node).map(|own| own.stage), rival))
    }
}

fn presence(cluster: &Cluster) -> Result<Presence, Error> {
    let Some(peer) = &cluster.peer else { return Ok(Presence::Offline) };
    let (cib, status) = thread::scope(|scope| {
        let status = scope.spawn(|| Status::query(soon()));
        (Cib::query(soon()), joined(status))
    });
    Ok(status?.presence(&cib?, &cluster.resource, peer))
}
