//! The step of `setup` that changes parameters, one node at a time.

use rules::ops::next::Next;
use rules::ops::parameters::{Sight, Step, Values, next};
use rules::ops::{Plan, refuse, restart};
use rules::state::notes::Trial;

use super::{Wishes, mend};
use crate::deadline::Deadline;
use crate::error::Error;
use crate::ops::members::{self, Failing};
use crate::ops::peer::Trials;
use crate::ops::{Earlier, JournalOf, Operation, Proposal, Run};
use crate::pair::instance::SLOW_NODE;
use crate::pair::report::secrets::FREE_TEXT;
use crate::sys::pacemaker::edit::{self, Canary};

#[derive(Default)]
pub struct Change {
    wanted: Values,
    trials: Trials,
    failing: Failing,
}

impl Change {
    pub fn new(wishes: &Wishes) -> Result<Change, Error> {
        Ok(Change { wanted: wishes.values()?, ..Change::default() })
    }
}

impl Operation for Change {
    type Goal = ();
    type Step = Step;
    const NAME: &str = "setup";

    fn question(&self) -> Option<String> {
        None
    }

    /// `mend` has made the plan, as part of the whole.
    fn plan(&mut self, _: &mut Run, _: Option<&Earlier<Self>>) -> Result<Proposal<()>, Error> {
        Ok(Proposal::Begin(Plan::default(), ()))
    }

    fn next(&mut self, run: &mut Run, journal: &JournalOf<Self>) -> Result<Next<Step>, Error> {
        let (is_timed_out, is_at_rest) = (run.deadline.has_passed(), members::is_at_rest(&*run.known()?));
        run.forget();
        let (pair, instance) = (run.look()?, run.known()?);
        let (cib, id) = (instance.live_cib()?, &instance.resource.id);
        let (common, wanted, canary) =
            (cib.parameters(id, None), mend::changes(&instance, &self.wanted)?, cib.canary_parameters(id));
        let canary = canary.as_ref().map(|(node, given)| (*node, given));
        let failing_for = self.failing.observe(&pair, canary.map(|(node, _)| node));
        Ok(next(
            journal,
            &Sight {
                pair: &pair,
                wanted: &wanted,
                common: &common,
                canary,
                is_at_rest,
                failing_for,
                failed_step: self.failing.cause.as_deref(),
                is_timed_out,
            },
        ))
    }

    fn act(&mut self, run: &mut Run, _: &(), step: &Step) -> Result<(), Error> {
        // Each stage has the whole timeout, as a large database takes long to copy.
        if !matches!(step, Step::HandOver(_)) {
            run.renew();
        }
        let (instance, soon) = (run.instance()?, Deadline::after(SLOW_NODE));
        let (cib, id, changes) = (instance.live_cib()?, &instance.resource.id, mend::changes(&instance, &self.wanted)?);
        match step {
            Step::TryOnBoth => {
                let trial = Trial::Parameters(serde_json::json!(changes).to_string());
                // Without ssh the request goes into an attribute, which Pacemaker logs. The peer is the canary in any case.
                let is_secret = changes.keys().any(|name| FREE_TEXT.contains(&name.as_str()));
                let spares_peer = is_secret && run.mapped_peer()?.is_some_and(|peer| peer.unreached().is_some());
                let nodes = instance.pair().into_iter().filter(|node| !spares_peer || *node == instance.node);
                let members = nodes.map(|node| self.trials.run(node, &trial, run));
                let members = members.collect::<Result<Vec<_>, _>>()?;
                restart::check_next(&*run.look()?, &members)?;
            }
            Step::HandOver(node) => members::hand_over(run, node)?,
            Step::GiveCanary(node) => Canary::Parameters.give(id, node, &changes, soon)?,
            Step::GiveBoth => {
                let xml = cib.canary_parameters(id).and_then(|(_, given)| cib.change_of_parameters(id, &given));
                let Some(xml) = xml else { return refuse("somebody else has changed the parameters meanwhile", None) };
                edit::modify(&xml, soon)?;
            }
            Step::GiveUp(why) => run.say(&format!("Going back: {}", crate::log::one_line(why))),
            Step::RemoveRule => Canary::Parameters.remove(id, soon)?,
        }
        Ok(())
    }
}
