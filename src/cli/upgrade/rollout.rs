//! The three changes to the CIB that make an upgrade, and the waits between them.
//!
//! Pacemaker restarts an instance whose own parameters change. So a rule gives one node the image, the common value then
//! gives it to the other, and taking the rule away changes nothing.

use std::time::{Duration, Instant};

use rules::health::{Pair, Verdict};
use rules::ops::restart::must_be_calm;
use rules::ops::upgrade::{First, check_back, check_outcome, first_member, has_settled, problem};
use rules::state::advice::{Advice, word};
use rules::state::notes::Trial;

use crate::cli::peer::{Trials, ends_before};
use crate::cli::progress::{Patience, Progress};
use crate::cli::{leadership, order};
use crate::deadline::{Deadline, secs};
use crate::error::Error;
use crate::pair::instance::{Instance, PATIENCE};
use crate::sys::pacemaker::edit;

/// How long the first node may report trouble, in all, before the image counts as failed.
const TROUBLE: Duration = secs(15);

pub struct Rollout<'a> {
    pub instance: &'a Instance,
    /// The ID of the common value, and that value as the command found it.
    pub setting: &'a str,
    pub common: &'a str,
    pub image: &'a str,
    pub trials: Trials<'a>,
    pub progress: Progress,
    pub patience: &'a Patience,
}

impl Rollout<'_> {
    pub fn begin(&mut self, first: &str) -> Result<(), Error> {
        leadership::take_from(self.instance, first, &mut self.progress)?;
        if let Some(why) = self.progress.ended() {
            return self.cut_short(why);
        }
        // The backup may have taken minutes.
        must_be_calm(&look(self.instance), None)?;
        edit::set_canary(&self.instance.resource.id, first, self.image, Deadline::after(PATIENCE))?;
        self.after_first(first)
    }

    pub fn after_first(&mut self, first: &str) -> Result<(), Error> {
        self.progress.renew(self.patience);
        let why = loop {
            match self.await_first(first)? {
                Ok((_, First::OnlyVoter)) => return self.give_second(),
                Ok((pair, _)) => match self.prepare_second(&pair, first)? {
                    Err(why) => break why,
                    // The second must not have become the only voter meanwhile.
                    Ok(()) if first_member(&look(self.instance), first, self.image) == First::Settled => {
                        return self.give_second();
                    }
                    Ok(()) => self.progress.ended().map_or(Ok(()), |why| self.cut_short(why))?,
                },
                Err(why) => break why,
            }
        };
        self.progress.interject(&format!("Going back: {}", crate::log::one_line(&why)));
        self.go_back(first, self.image).map_err(|error| match error {
            Error::Refused(it) => Error::Unfinished(format!("{why}, and there is no going back: {}", it.why), it.next),
            other => other,
        })?;
        Err(Error::Unfinished(format!("the image failed, and both members run the old one again: {why}"), None))
    }

    /// The inner error is why the image counts as failed.
    fn await_first(&mut self, first: &str) -> Result<Result<(Pair, First), String>, Error> {
        let (instance, image, mut failing_for, mut last) = (self.instance, self.image, Duration::ZERO, Instant::now());
        let mut state = First::Away;
        let outcome = self.progress.wait(|progress| {
            let (pair, since_last) = (look(instance), std::mem::replace(&mut last, Instant::now()).elapsed());
            progress.show(30, &format!("replacing {first}: {}", Verdict::of(&pair).summary));
            state = first_member(&pair, first, image);
            match state {
                First::Settled | First::OnlyVoter => Some(Ok((pair, state))),
                First::Votes | First::Needed => None,
                First::Away => {
                    let problem = problem(&pair, first)?;
                    failing_for += since_last;
                    (failing_for >= TROUBLE).then_some(Err(problem.why))
                }
            }
        });
        match outcome {
            Err(why) if self.progress.deadline.has_passed() && state == First::Away => {
                Ok(Err(format!("{why} before {first} had rejoined")))
            }
            outcome => outcome.or_else(|why| self.cut_short(why)),
        }
    }

    /// The inner error is why the first must go back.
    fn prepare_second(&mut self, pair: &Pair, first: &str) -> Result<Result<(), String>, Error> {
        let Some(second) = pair.sides().find(|side| side.name != first) else { return Ok(Ok(())) };
        leadership::take_from(self.instance, second.name(), &mut self.progress)?;
        self.progress.show(55, &format!("trying it on {} again", second.name));
        let next = self.trials.run(second, &Trial::Image(self.image.into()), &mut self.progress);
        Ok(check_outcome(pair, first, next.map_err(ends_before(second.name()))?.version))
    }

    fn give_second(&mut self) -> Result<(), Error> {
        edit::set_value(self.setting, self.image, Deadline::after(PATIENCE))?;
        self.after_second()
    }

    pub fn after_second(&mut self) -> Result<(), Error> {
        self.await_both(self.image, "replacing the second member")?;
        Ok(edit::remove_canary(&self.instance.resource.id, Deadline::after(PATIENCE))?)
    }

    /// `given` is the image that the first node has been given.
    pub fn go_back(&mut self, first: &str, given: &str) -> Result<(), Error> {
        self.progress.renew(self.patience);
        let pair = look(self.instance);
        check_back(&pair, first, given)?;
        // A member that does not serve is not stopped by this, and tries the image before it touches its data.
        if let Some(voter) = pair.sides().find(|side| side.name == first && side.etcd.serving().is_some()) {
            leadership::take_from(self.instance, first, &mut self.progress)?;
            self.trials.run(voter, &Trial::Image(self.common.into()), &mut self.progress)?;
            check_back(&look(self.instance), first, given)?;
        }
        edit::remove_canary(&self.instance.resource.id, Deadline::after(PATIENCE))?;
        self.await_both(self.common, "going back to the old image")
    }

    fn await_both(&mut self, image: &str, stage: &str) -> Result<(), Error> {
        let instance = self.instance;
        self.progress.renew(self.patience);
        let rested = self.progress.wait(|progress| {
            let pair = look(instance);
            progress.show(65, &format!("{stage}: {}", Verdict::of(&pair).summary));
            has_settled(&pair, &instance.pair(), image).then_some(())
        });
        rested.or_else(|why| self.cut_short(why))
    }

    fn cut_short<T>(&self, why: &str) -> Result<T, Error> {
        let again = Advice::run(format!("podman-etcd upgrade {}", word(self.image)));
        Err(Error::Unfinished(why.into(), Some(again.after("See `podman-etcd status`. To go on from here:"))))
    }
}

/// With the parameters as they are now.
fn look(instance: &Instance) -> Pair {
    instance.afresh().map_or_else(|_| order::look(instance), |instance| order::look(&instance))
}
