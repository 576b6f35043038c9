//! `can-stop --wait`, which takes the pair's turn for a node, and `can-stop --release`, which gives it back.

use std::time::Duration;

use jiff::Timestamp;
use rules::ops::Plan;
use rules::ops::activity::Turn;
use rules::ops::can_stop::check;
use rules::ops::next::{Next, Only};

use super::{Earlier, JournalOf, Operation, Proposal, Run};
use crate::deadline::Deadline;
use crate::error::Error;
use crate::format::local_time;
use crate::input::quote;
use crate::pair::instance::{Instance, PATIENCE, SLOW_NODE, Target};
use crate::pair::look::Look;
use crate::sys::pacemaker::operations::set_turn;

pub struct CanStop {
    /// The node that is asked about, if it is not this one.
    node: Option<String>,
    /// How long the turn lasts at most. `None` gives it back.
    hold: Option<Duration>,
    patience: Duration,
    summary: String,
}

impl CanStop {
    pub fn new(node: Option<String>, hold: Option<Duration>, patience: Duration) -> CanStop {
        CanStop { node, hold, patience: if hold.is_some() { patience } else { Duration::ZERO }, summary: String::new() }
    }
}

/// The name that `node_ip_map` has for the node that is asked about.
fn named(instance: &Instance, asked: Option<&str>) -> Result<String, Error> {
    let (asked, pair) = (asked.unwrap_or(&instance.node), instance.pair());
    let found = pair.iter().find(|name| name.eq_ignore_ascii_case(asked)).map(|name| name.to_string());
    found.ok_or_else(|| Error::Unknown(format!("{} is not among {}", quote(asked), pair.join(" and "))))
}

/// Answers without taking the turn.
pub fn ask(target: &Target, node: Option<&str>) -> Result<String, Error> {
    let instance = Instance::find(target, Deadline::after(PATIENCE))?;
    let node = named(&instance, node)?;
    answer(&Look::at(&instance, Deadline::after(PATIENCE)).pair, &node)
}

fn answer(pair: &rules::health::Pair, node: &str) -> Result<String, Error> {
    match check(pair, node) {
        Ok(why) => Ok(format!("{node} can stop: {why}.")),
        Err(refusal) => rules::ops::refuse(format!("{node} must not stop: {}", refusal.why), refusal.next),
    }
}

impl Operation for CanStop {
    type Goal = Option<Turn>;
    type Step = Only;
    const NAME: &str = "can-stop";

    fn arguments(&self) -> Vec<String> {
        self.node.iter().cloned().chain([if self.hold.is_some() { "--wait" } else { "--release" }.into()]).collect()
    }

    fn question(&self) -> Option<String> {
        None
    }

    fn plan(&mut self, run: &mut Run, _: Option<&Earlier<Self>>) -> Result<Proposal<Option<Turn>>, Error> {
        let instance = run.instance()?;
        let node = named(&instance, self.node.as_deref()).inspect_err(|_| self.patience = Duration::ZERO)?;
        let pair = run.look()?;
        let Some(hold) = self.hold else {
            if instance.live_cib()?.turn().is_none_or(|turn| turn.node != node) {
                return Ok(Proposal::Nothing(format!("{node} does not have the turn.")));
            }
            self.summary = format!("{node} has given the turn back.");
            return Ok(Proposal::Begin(Plan::from([("Ends", format!("the turn of {node}"))]), None));
        };
        let until = Timestamp::now().checked_add(hold).unwrap_or(Timestamp::MAX);
        let lasts = format!("until it is back, or until {}", local_time(until));
        self.summary = format!("{} It has the turn {lasts}.", answer(&pair, &node)?);
        let plan = Plan::from([("Gives", format!("{node} the turn to stop, {lasts}"))]);
        Ok(Proposal::Begin(plan, Some(Turn::give(&pair, &node, until.as_second())?)))
    }

    fn next(&mut self, _: &mut Run, journal: &JournalOf<Self>) -> Result<Next<Only>, Error> {
        Ok(journal.first_due([Only {}]).unwrap_or(Next::done(&self.summary)))
    }

    fn act(&mut self, _: &mut Run, turn: &Option<Turn>, _: &Only) -> Result<(), Error> {
        Ok(set_turn(turn.as_ref(), Deadline::after(SLOW_NODE))?)
    }

    fn patience(&self) -> Duration {
        self.patience
    }
}
