//! `witness remove`.

use rules::ops::Plan;
use rules::ops::next::Next;
use rules::ops::witness::{Step, check_remove, next_to_remove};
use rules::state::attributes::Attribute;

use super::{change_here, requires};
use crate::deadline::Deadline;
use crate::error::Error;
use crate::ops::peer::Request;
use crate::ops::{Earlier, JournalOf, Operation, Proposal, Run};
use crate::pair::instance::PATIENCE;
use crate::pair::witness::{NOTHING, choice, requires_nothing};
use crate::sys::boot_unit;
use crate::sys::pacemaker::key::SetKey;
use crate::sys::pacemaker::operations::record_key;
use crate::sys::pacemaker::{attributes, gate};

pub struct Remove;

impl Operation for Remove {
    type Goal = ();
    type Step = Step;
    const NAME: &str = "witness remove";

    fn question(&self) -> Option<String> {
        Some("Remove the witness?".into())
    }

    fn plan(&mut self, run: &mut Run, earlier: Option<&Earlier<Self>>) -> Result<Proposal<()>, Error> {
        let (pair, instance) = (run.look()?, run.known()?);
        let (own, gate) = (run.agent()?.store.witness(), gate::id(&instance.resource.id));
        let (chosen, has_gate) = (choice(&instance), instance.live_cib()?.is_gate(&gate));
        if chosen.is_none() && !has_gate && matches!(own, Ok(None)) && earlier.is_none() {
            return Ok(Proposal::Nothing("The pair has no witness.".into()));
        }
        check_remove(&pair)?;
        let place = chosen.map(|it| it.place).or(own.ok().flatten().map(|it| it.place));
        let mut plan = Plan::from([(
            "Removes",
            format!("the witness{}, from both nodes", place.map(|it| format!(" {it}")).unwrap_or_default()),
        )]);
        plan.extend(has_gate.then(|| ("Removes", format!("{gate}, from each fencing level"))));
        plan.extend(
            requires_nothing(instance.live_cib()?, &instance.resource.id)
                .then(|| ("Removes", format!("requires={NOTHING}"))),
        );
        plan.push(match boot_unit::is_on() {
            true => {
                ("Risk", "booting alone stays on, as `tune` has set it, and can again make a second cluster".into())
            }
            false => ("Turns off", "booting alone".into()),
        });
        if pair.facts.peer.report.known().is_none() {
            let peer = &pair.facts.peer.name;
            let what = format!("{peer} is not heard, and keeps the witness until it votes again. After a `seed` or a");
            plan.push(("Risk", format!("{what} `restore` here, it could boot alone and make a second cluster")));
        }
        Ok(Proposal::Begin(plan, ()))
    }

    fn next(&mut self, run: &mut Run, journal: &JournalOf<Self>) -> Result<Next<Step>, Error> {
        let reaches_peer = run.mapped_peer()?.is_some_and(|peer| peer.unreached().is_none());
        Ok(next_to_remove(journal, &*run.look()?, reaches_peer))
    }

    fn act(&mut self, run: &mut Run, _: &(), step: &Step) -> Result<(), Error> {
        let (instance, soon) = (run.instance()?, Deadline::after(3 * PATIENCE));
        let resource = instance.resource.id.clone();
        match step {
            Step::Try => Ok(()),
            Step::Pacemaker => {
                if requires_nothing(instance.live_cib()?, &resource) {
                    requires(&instance).set(None, soon)?;
                }
                Ok(gate::remove(instance.live_cib()?, &resource, soon)?)
            }
            Step::Announce => {
                record_key(&resource, super::Set::NAME).set(None, soon)?;
                Ok(attributes::write(&resource, &instance.node, &(Attribute::Witness, None), soon)?)
            }
            Step::Own => change_here(&instance, None),
            Step::Peers => {
                let request = Request::ChangeWitness { resource, setting: None };
                run.mapped_peer()?.iter().try_for_each(|peer| run.beside(|deadline| peer.request(&request, deadline)))
            }
        }
    }
}
