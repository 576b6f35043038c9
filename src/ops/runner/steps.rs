//! Does step after step, and keeps the record by which either node can finish the job.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use rules::ops::Refusal;
use rules::ops::next::{Next, Step, Wait};
use rules::state::advice::Advice;

use super::run::{LOOK_EVERY, LOST};
use super::{Ending, Run};
use crate::deadline::{Deadline, secs};
use crate::engine::act::crash::crash_point;
use crate::error::Error;
use crate::ops::{JournalOf, Operation};
use crate::pair::instance::SLOW_NODE;
use crate::pair::operations::command_line;
use crate::sys::pacemaker::key::{Key, SetKey};
use crate::sys::pacemaker::operations::Record;

/// Each write of the record makes Pacemaker plan anew. So a step's end goes on record with the next step's beginning,
/// or once a wait has lasted this long.
const SAVE_AFTER: Duration = secs(3);

pub(super) struct Recorder {
    key: Key,
    words: Vec<String>,
    node: String,
    began: i64,
    plan: String,
    /// The CIB holds a record under the key.
    is_stored: bool,
}

pub(super) struct Driver<'a, O: Operation> {
    operation: &'a mut O,
    journal: JournalOf<O>,
    recorder: Option<Recorder>,
    /// A step of this run may have changed something.
    has_begun: bool,
    /// When the step ended that is not yet on record as done.
    unsaved: Option<Instant>,
}

/// How the steps have ended, short of their goal.
enum Halt {
    /// Ctrl-C, the timeout or a lost lock, and what was being waited for.
    CutShort(&'static str, Box<Wait>),
    Error(Error),
    ForGood(Refusal),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Halt {
        Halt::Error(error)
    }
}

impl Recorder {
    /// `began` is given if there is a record already.
    pub fn new(key: Key, words: Vec<String>, node: String, plan: String, began: Option<i64>) -> Recorder {
        Recorder {
            key,
            words,
            node,
            plan,
            began: began.unwrap_or(Timestamp::now().as_second()),
            is_stored: began.is_some(),
        }
    }
}

impl<'a, O: Operation> Driver<'a, O> {
    pub fn new(operation: &'a mut O, journal: JournalOf<O>, recorder: Option<Recorder>) -> Self {
        Driver { operation, journal, recorder, has_begun: false, unsaved: None }
    }

    pub fn drive(mut self, run: &mut Run) -> Result<Ending, Error> {
        let outcome = self.take_steps(run);
        run.changed |= self.has_begun;
        outcome.or_else(|halt| Err(self.end_early(run, halt)?))
    }

    fn take_steps(&mut self, run: &mut Run) -> Result<Ending, Halt> {
        let mut waiting: Option<(Wait, Instant)> = None;
        loop {
            // This is read first, so that the operation has seen the timeout by the time that it ends the wait.
            let ended = run.ended().filter(|why| *why == LOST || self.operation.may_stop(&self.journal));
            self.journal.waiting = waiting.as_ref().map(|(wait, since)| (wait.clone(), since.elapsed()));
            let next = self.operation.next(run, &self.journal)?;
            // After a lost lock, the record and whatever has been done meanwhile are another command's.
            if matches!(next, Next::Done(..) | Next::Pause(..)) && run.confirm_lock().is_ok_and(|is_held| !is_held) {
                return Err(Halt::CutShort(LOST, Box::new(Wait::new(100, ""))));
            }
            let step = match next {
                Next::Do(step) => step,
                Next::Vouch { question, otherwise, step } => match run.unguarded(|run| run.console.ask(&question)) {
                    Some(true) => step,
                    Some(false) | None => return Err(Error::Refused(otherwise).into()),
                },
                Next::Wait(wait) => {
                    run.show(wait.percent, &wait.what);
                    if let Some(why) = ended {
                        return Err(Halt::CutShort(why, Box::new(wait)));
                    }
                    if self.unsaved.is_some_and(|since| since.elapsed() >= SAVE_AFTER) && run.interruption().is_none() {
                        self.save().unwrap_or_else(crate::log::debug);
                    }
                    let since = waiting.filter(|(last, _)| last.is_like(&wait)).map_or_else(Instant::now, |it| it.1);
                    waiting = Some((wait, since));
                    std::thread::sleep(LOOK_EVERY);
                    run.forget();
                    continue;
                }
                Next::Done(summary, next) => return Ok(self.erase().map(|()| Ending::Done(summary, next))?),
                Next::Pause(summary, next) => return Ok(self.save().map(|()| Ending::Done(summary, Some(next)))?),
                Next::Stop(refusal) => return Err(Error::Refused(refusal).into()),
                Next::Fail(refusal) => return Err(Halt::ForGood(refusal)),
            };
            let (percent, stage) = step.stage();
            run.confirm_lock()?;
            // The timeout ends a step that is repeated in vain. A new one may be the way back.
            let halt = match run.interruption() {
                Some(why) if why == LOST || self.operation.may_stop(&self.journal) => Some(why),
                _ if self.journal.has_just_done(&step) => ended,
                _ => None,
            };
            if let Some(why) = halt {
                return Err(Halt::CutShort(why, Box::new(Wait::new(percent, stage))));
            }
            run.show(percent, &stage);
            self.take_step(run, step)?;
            waiting = None;
            run.forget();
        }
    }

    fn take_step(&mut self, run: &mut Run, step: O::Step) -> Result<(), Error> {
        if step.is_check() {
            self.operation.act(run, &self.journal.goal, &step)?;
            self.journal.done.push(step);
            return Ok(());
        }
        let interrupted = self.journal.begun.replace(step.clone());
        self.save()?;
        match self.operation.act(run, &self.journal.goal, &step) {
            Ok(()) => {
                crash_point(&format!("step-{}", self.changes_so_far() + 1));
                self.journal.done.push(step);
                (self.journal.begun, self.has_begun, self.unsaved) = (None, true, Some(Instant::now()));
                Ok(())
            }
            Err(error @ (Error::LookAgain | Error::Refused(_))) => {
                (self.journal.begun, self.unsaved) = (interrupted, Some(Instant::now()));
                if matches!(error, Error::LookAgain) { Ok(()) } else { Err(error) }
            }
            Err(error) => {
                self.has_begun = true;
                Err(error)
            }
        }
    }

    fn changes_so_far(&self) -> usize {
        self.journal.done.iter().skip(self.journal.inherited).filter(|step| !step.is_check()).count()
    }

    fn end_early(&mut self, run: &mut Run, halt: Halt) -> Result<Error, Error> {
        // The pair and the record are now another command's.
        if !run.confirm_lock().unwrap_or(!run.has_lost_lock()) {
            return Ok(Error::Unfinished(LOST.into(), Some(Advice::status())));
        }
        let is_untouched = !self.has_begun && !self.journal.is_resumed;
        let sequel = if is_untouched { None } else { self.operation.back_out(run, &self.journal)? };
        let is_over = sequel.is_some() || matches!(halt, Halt::ForGood(_));
        // A refusal leaves an earlier run's record as it is, unless this run has written over that.
        if is_over || (is_untouched && self.unsaved.is_some()) {
            self.erase().unwrap_or_else(crate::log::warn);
        } else if self.unsaved.is_some() {
            self.save().unwrap_or_else(crate::log::warn);
        }
        let sequel = sequel.map(|sequel| format!(": {sequel}")).unwrap_or_default();
        let (why, next) = match halt {
            Halt::Error(error) if !self.has_begun => return Ok(error),
            Halt::ForGood(refusal) if !self.has_begun => return Ok(refusal.into()),
            Halt::Error(error @ Error::Unknown(_)) => return Ok(error),
            Halt::Error(error) => (error.why() + &sequel, error.advice().cloned()),
            Halt::ForGood(Refusal { why, next }) => (why + &sequel, next),
            Halt::CutShort(why, wait) => (format!("{why}{sequel} ({})", wait.what), wait.cure),
        };
        let again = self.recorder.as_ref().filter(|recorder| recorder.is_stored).map(|recorder| {
            Advice::run(command_line(&recorder.words)).after("See `podman-etcd status`. To go on from here:")
        });
        Ok(Error::Unfinished(why, next.or(again)))
    }

    fn save(&mut self) -> Result<(), Error> {
        let Some(Recorder { key, words, node, began, plan, is_stored }) = &mut self.recorder else { return Ok(()) };
        let (words, node, journal) = (words.clone(), node.clone(), &self.journal);
        // A write that fails may still have taken effect.
        *is_stored = true;
        Record { words, node, began: *began, stops_etcd: O::STOPS_ETCD, plan: plan.clone(), journal }
            .save(key, Deadline::after(SLOW_NODE))?;
        self.unsaved = None;
        Ok(())
    }

    fn erase(&mut self) -> Result<(), Error> {
        if let Some(recorder) = self.recorder.as_mut().filter(|recorder| recorder.is_stored) {
            recorder.key.set(None, Deadline::after(SLOW_NODE))?;
            recorder.is_stored = false;
        }
        Ok(())
    }
}
