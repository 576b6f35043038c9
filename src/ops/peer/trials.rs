//! Has either node try a change before it is made there: over ssh where that works, and otherwise through its monitor.

use rules::ops::refuse;
use rules::state::advice::{Advice, Problem, word};
use rules::state::attributes::Attribute;
use rules::state::notes::{Answer, Next, Trial};
use rules::state::version::EtcdVersion;

use super::Request;
use crate::deadline::{Deadline, secs};
use crate::engine::review;
use crate::error::Error;
use crate::ops::Run;
use crate::pair::instance::{Instance, SLOW_NODE};
use crate::sys::pacemaker::attributes;
use crate::sys::pacemaker::report::Reports;

/// Two sweeps and a trial. A node that has not answered by then runs no monitors.
const UNANSWERED: u64 = 80;
/// A monitor has little time, and keeps what it has pulled and proven for the next try.
const TRIES: usize = 3;

#[derive(Default)]
pub struct Trials {
    /// The resource and the node whose attribute holds a request. While that stands, each monitor looks for the next.
    asked: Option<(String, String)>,
}

impl Trials {
    /// Refuses unless the node passes. The caller must hold the lock, or the peer takes the request for a leftover.
    pub fn run(&mut self, node: &str, trial: &Trial, run: &mut Run) -> Result<Next, Error> {
        let instance = run.instance()?;
        if node == instance.node {
            return run.beside(|deadline| try_here(&instance, trial, deadline));
        }
        let answer = match self.over_ssh(node, trial, run)? {
            Some(answer) => answer,
            // A peer without notes runs an agent that cannot be asked.
            None if run.look()?.sides().any(|side| side.name == node && side.notes.is_none())
                && !matches!(trial, Trial::Image(_)) =>
            {
                Answer::Passed(Next::default())
            }
            None => self.through_monitor(node, trial, run)?,
        };
        match answer {
            Answer::Passed(next) => Ok(next),
            Answer::Failed { why, cure, .. } => refuse(format!("on {node}, {why}"), cure.map(|cure| cure.on(node))),
        }
    }

    fn over_ssh(&mut self, node: &str, trial: &Trial, run: &mut Run) -> Result<Option<Answer>, Error> {
        let (peer, instance) = (run.peer(node)?, run.known()?);
        if peer.route.is_err() {
            return Ok(None);
        }
        let resource = &instance.resource.id;
        let request = Request::Try { resource: resource.clone(), trial: trial.request(0) };
        let answer = run.beside(|deadline| peer.request(&request, deadline)).ok();
        let (None, Trial::Image(image)) = (&answer, trial) else { return Ok(answer) };
        // The last release can try only an image, and only for its version.
        Ok(Some(
            match run.beside(|deadline| peer.feed(&["peer", "try", image, "--resource", resource], &[], deadline)) {
                Ok(said) => Answer::Passed(Next { version: EtcdVersion::parse(&said), ..Next::default() }),
                Err(why) => {
                    let why = why.why().replace(&format!("on {node}: "), "");
                    failed(Advice::run(format!("podman pull {}", word(image))).cures(why))
                }
            },
        ))
    }

    fn through_monitor(&mut self, node: &str, trial: &Trial, run: &mut Run) -> Result<Answer, Error> {
        let mut answer = self.request(node, trial, run)?;
        for _ in 1..TRIES {
            if matches!(answer, Answer::Failed { timed_out: true, .. }) {
                answer = self.request(node, trial, run)?;
            }
        }
        Ok(answer)
    }

    fn request(&mut self, node: &str, trial: &Trial, run: &mut Run) -> Result<Answer, Error> {
        let request = Some(trial.request(jiff::Timestamp::now().as_millisecond()));
        let resource = run.known()?.resource.id.clone();
        if self.asked.replace((resource.clone(), node.into())).is_none() {
            run.show(0, &format!("waiting up to 30 s for {node} to take the request for a trial"));
        }
        write(&resource, node, request.clone())?;
        let notes = || Reports::query(&resource, Deadline::after(SLOW_NODE)).ok()?.notes_of(node);
        let limit = Deadline::after(secs(UNANSWERED));
        let answered = run.wait(|_| match notes().filter(|notes| notes.tried == request) {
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
            // The last release answers with its `rejoin_problem`, which covers its room too.
            (None, _) => Ok(notes.rejoin_problem.map_or(Answer::Passed(Next::default()), failed)),
        }
    }
}

impl Drop for Trials {
    fn drop(&mut self) {
        // If this fails, the node deletes the request once it sees no job here.
        let _ = self.asked.as_ref().map(|(resource, node)| write(resource, node, None));
    }
}

fn write(resource: &str, node: &str, request: Option<String>) -> Result<(), Error> {
    Ok(attributes::write(resource, node, &(Attribute::TrialRequest, request), Deadline::after(SLOW_NODE))?)
}

pub fn try_here(instance: &Instance, trial: &Trial, deadline: Deadline) -> Result<Next, Error> {
    match review::answer(&mut instance.agent(deadline), trial) {
        Answer::Passed(next) => Ok(next),
        Answer::Failed { why, cure, .. } => refuse(why, cure),
    }
}

fn failed(Problem { why, cure }: Problem) -> Answer {
    Answer::Failed { why, cure: Some(cure), timed_out: false }
}
