//! Has either node try a change before it is made there: over ssh where that works, and otherwise through its monitor.

use rules::health::Side;
use rules::ops::refuse;
use rules::state::advice::{Advice, Problem, word};
use rules::state::attributes::Attribute;
use rules::state::notes::{Answer, Next, Trial};
use rules::state::version::EtcdVersion;

use crate::cli::courier::Reach;
use crate::cli::progress::Progress;
use crate::deadline::{Deadline, secs};
use crate::engine::review;
use crate::error::Error;
use crate::pair::instance::{Instance, PATIENCE};
use crate::sys::pacemaker::attributes;
use crate::sys::pacemaker::report::Reports;
use crate::sys::ssh;

/// Two sweeps and a trial. A node that has not answered by then runs no monitors.
const UNANSWERED: u64 = 80;
/// A monitor has little time, and keeps what it has pulled and proven for the next try.
const TRIES: usize = 3;

pub struct Trials<'a> {
    instance: &'a Instance,
    reach: &'a Reach,
    /// How ssh reaches the peer, or why it does not, once that has been found out.
    route: Option<Result<String, String>>,
    /// The node whose attribute holds a request. While that stands, each of its monitors looks for the next.
    asked: Option<String>,
}

impl<'a> Trials<'a> {
    pub fn new(instance: &'a Instance, reach: &'a Reach) -> Trials<'a> {
        Trials { instance, reach, route: None, asked: None }
    }

    pub fn route(&mut self, node: &str) -> Result<Result<String, String>, Error> {
        let route = self.route.clone().map_or_else(|| self.reach.find(node).map(|courier| courier.route), Ok)?;
        Ok(self.route.insert(route).clone())
    }

    /// Refuses unless the node passes. The caller must hold a job, or the peer takes the request for a leftover.
    pub fn run(&mut self, side: &Side, trial: &Trial, progress: &mut Progress) -> Result<Next, Error> {
        let (instance, node) = (self.instance, side.name());
        if node == instance.node {
            return progress.beside(|deadline| try_here(instance, trial, deadline));
        }
        let answer = match self.over_ssh(node, trial, progress)? {
            Some(answer) => answer,
            // A peer without notes runs an agent that cannot be asked.
            None if side.notes.is_none() && !matches!(trial, Trial::Image(_)) => Answer::Passed(Next::default()),
            None => self.through_monitor(node, trial, progress)?,
        };
        match answer {
            Answer::Passed(next) => Ok(next),
            Answer::Failed { why, cure, .. } => refuse(format!("on {node}, {why}"), cure.map(|cure| cure.on(node))),
        }
    }

    fn over_ssh(&mut self, node: &str, trial: &Trial, progress: &mut Progress) -> Result<Option<Answer>, Error> {
        let Ok(destination) = self.route(node)? else { return Ok(None) };
        let resource = &self.instance.resource.id;
        let mut run = |verb, what: &str| {
            progress
                .beside(|deadline| ssh::run(&destination, &["peer", verb, what, "--resource", resource], &[], deadline))
        };
        let answer = run("check", &trial.request(0)).ok().and_then(|said| serde_json::from_str(&said).ok());
        let (None, Trial::Image(image)) = (&answer, trial) else { return Ok(answer) };
        // The last release can try only an image, and only for its version.
        Ok(Some(match run("try", image) {
            Ok(said) => Answer::Passed(Next { version: EtcdVersion::parse(&said), ..Next::default() }),
            Err(why) => failed(Advice::run(format!("podman pull {}", word(image))).cures(why)),
        }))
    }

    fn through_monitor(&mut self, node: &str, trial: &Trial, progress: &mut Progress) -> Result<Answer, Error> {
        let mut answer = self.request(node, trial, progress)?;
        for _ in 1..TRIES {
            if matches!(answer, Answer::Failed { timed_out: true, .. }) {
                answer = self.request(node, trial, progress)?;
            }
        }
        Ok(answer)
    }

    fn request(&mut self, node: &str, trial: &Trial, progress: &mut Progress) -> Result<Answer, Error> {
        let request = Some(trial.request(jiff::Timestamp::now().as_millisecond()));
        if self.asked.replace(node.into()).is_none() {
            progress.show(0, &format!("waiting up to 30 s for {node} to take the request for a trial"));
        }
        self.write(node, request.clone())?;
        let notes = || Reports::query(&self.instance.resource.id, Deadline::after(PATIENCE)).ok()?.notes_of(node);
        let limit = Deadline::after(secs(UNANSWERED));
        let answered = progress.wait(|_| match notes().filter(|notes| notes.tried == request) {
            None => limit.has_passed().then_some(Err("timed out")),
            Some(notes) => Some(Ok(notes)),
        });
        let notes = answered
            .and_then(|notes| notes)
            .or_else(|why| refuse::<_, Error>(format!("{why} before {node} had made its trial"), None))?;
        match (notes.answer, trial) {
            (Some(answer), _) => Ok(answer),
            (None, Trial::Image(_)) => {
                refuse(format!("the agent on {node} can try an image only over ssh: give --ssh, or update it"), None)
            }
            // The last release answers with its weakness, which covers its room too.
            (None, _) => Ok(notes.rejoin_problem.map_or(Answer::Passed(Next::default()), failed)),
        }
    }

    fn write(&self, node: &str, request: Option<String>) -> Result<(), Error> {
        let change = (Attribute::TrialRequest, request);
        Ok(attributes::write(&self.instance.resource.id, node, &change, Deadline::after(PATIENCE))?)
    }
}

impl Drop for Trials<'_> {
    fn drop(&mut self) {
        // If this fails, the node deletes the request once it sees no job here.
        let _ = self.asked.as_ref().map(|node| self.write(node, None));
    }
}

pub fn try_here(instance: &Instance, trial: &Trial, deadline: Deadline) -> Result<Next, Error> {
    match review::answer(&mut instance.agent(deadline), trial) {
        Answer::Passed(next) => Ok(next),
        Answer::Failed { why, cure, .. } => refuse(why, cure),
    }
}

/// A refusal says that nothing has been changed, which is no longer so once a command has begun.
pub fn ends_before(node: &str) -> impl Fn(Error) -> Error {
    move |error| match error {
        Error::Refused(it) => Error::Unfinished(format!("it ends before {node}: {}", it.why), it.next),
        other => other,
    }
}

fn failed(Problem { why, cure }: Problem) -> Answer {
    Answer::Failed { why, cure: Some(cure), timed_out: false }
}
