//! The witness, as `witness`, `status` and `doctor` show it.

use std::fmt;

use rules::health::{WitnessState, witness_fault};
use rules::state::advice::{Advice, word};
use rules::state::attributes::Attribute;
use rules::state::facts::Facts;
use rules::state::witness::{Entry, Link};
use serde::Serialize;

use super::audit::{Check, Finding, Level, found};
use super::instance::{Instance, PATIENCE};
use crate::config::witness::{Choice, Place};
use crate::deadline::Deadline;
use crate::sys::pacemaker::attributes::name_and_scope;
use crate::sys::pacemaker::cib::Cib;
use crate::sys::{boot_unit, gate, pacemaker, ssh};

/// The JSON keys are a promise to scripts: add, but do not rename.
#[derive(Clone, Serialize)]
pub struct WitnessView {
    pub state: WitnessState,
    pub place: Option<Place>,
    chain: Option<String>,
    /// The last that this node has seen, if the store cannot be read now.
    pub last_record: Option<RecordView>,
    /// Why it is not armed, or is about to be suspended.
    pub problem: Option<String>,
    #[serde(skip)]
    wants_gate: bool,
}

#[derive(Clone, Serialize)]
pub struct RecordView {
    pub number: u32,
    kind: &'static str,
    members: Vec<String>,
    pub text: String,
}

/// The value of `requires` with which Pacemaker starts the resource without quorum, and beside a peer that is not fenced.
pub const NOTHING: &str = "nothing";

pub fn requires_nothing(cib: &Cib, resource: &str) -> bool {
    cib.meta(resource, "requires") == Some(NOTHING)
}

/// The command that gives both nodes whatever they lack.
pub fn set_again(place: &Place) -> Advice {
    let file = if matches!(place, Place::Bucket(_)) { " --credentials FILE" } else { "" };
    Advice::run(format!("podman-etcd witness set {}{file}", word(place)))
}

/// What the CIB says that the pair's witness is.
pub fn choice(instance: &Instance) -> Option<Choice> {
    Choice::parse(instance.cib.as_ref()?.property(&name_and_scope(Attribute::Witness, &instance.resource.id).0)?)
}

/// Whether the CIB has anything that `witness remove` would take out.
pub fn is_in(cib: &Cib, resource: &str) -> bool {
    cib.is_gate(&pacemaker::gate::id(resource))
        || cib.property(&name_and_scope(Attribute::Witness, resource).0).is_some()
}

impl RecordView {
    fn of(Link { number, entry, .. }: Link) -> RecordView {
        let (kind, members) = match entry {
            Entry::Begun => ("begun", vec![]),
            Entry::BothVote(_, members) => ("both-vote", members.into()),
            Entry::Alone(voter) => ("alone", vec![voter.member]),
            Entry::Ordered => ("order", vec![]),
        };
        RecordView { number, kind, members: members.iter().map(ToString::to_string).collect(), text: entry.to_string() }
    }
}

impl WitnessView {
    pub const NONE: WitnessView = WitnessView {
        state: WitnessState::None,
        place: None,
        chain: None,
        last_record: None,
        problem: None,
        wants_gate: false,
    };

    pub fn of(instance: &Instance, f: &Facts) -> WitnessView {
        let setting = match instance.agent(Deadline::after(PATIENCE)).store.witness() {
            Ok(Some(setting)) => setting,
            lack => {
                let Some(Choice { chain, place }) = choice(instance) else { return WitnessView::NONE };
                let problem =
                    Some(lack.err().map_or(format!("{} does not have it", instance.node), |why| why.to_string()));
                let (place, chain) = (Some(place), Some(chain.to_string()));
                return WitnessView { state: WitnessState::Suspended, place, chain, problem, ..WitnessView::NONE };
            }
        };
        let seen = f.here.stance().filter(|stance| stance.chain == setting.chain).map(|stance| stance.seen);
        WitnessView {
            state: WitnessState::of(f),
            place: Some(setting.place),
            chain: Some(setting.chain.to_string()),
            last_record: f.chain.end().map(|end| end.link).or(seen).map(RecordView::of),
            problem: witness_fault(f),
            wants_gate: setting.has_gate,
        }
    }

    pub fn findings(&self, instance: &Instance) -> Vec<Finding> {
        let says = |text: &dyn fmt::Display| found(Check::Witness, text);
        let Some(place) = self.place.as_ref().filter(|_| self.state != WitnessState::None) else {
            return vec![says(&"none: a dead fence device, or a node that does not come back, takes an operator")];
        };
        let mend = set_again(place)
            .after("Mend the store, or the way to it. If it is lost or rolled back, or a node lacks it:");
        let is_sound = self.state == WitnessState::Armed && self.problem.is_none();
        let mut findings = vec![if is_sound { says(self) } else { says(self).advise(Level::Warning, "armed", mend) }];
        let (Some(cib), id) = (&instance.cib, &instance.resource.id) else { return findings };
        let lacks = [
            (!boot_unit::is_enabled(), "the unit that boots a node alone is not enabled"),
            (instance.params.plain.is_some() && !requires_nothing(cib, id), "the resource lacks requires=nothing"),
        ];
        let lacking = lacks.into_iter().filter(|(is_lacking, _)| *is_lacking);
        findings.extend(
            lacking
                .map(|(_, what)| says(&what).advise(Level::Warning, "all that `witness set` sets", set_again(place))),
        );
        if !cib.has_gate(id, &instance.pair()) {
            let risk = says(&"no gate: in a split the winner can be fenced, and etcd is then out until it has booted");
            findings.push(match self.wants_gate {
                true => risk.advise(Level::Warning, "a gate before each fence device", set_again(place)),
                false => risk,
            });
        }
        findings
    }
}

/// Pacemaker can fence nobody through a gate that it cannot use.
pub fn broken_gate(instance: &Instance) -> Option<Finding> {
    let (cib, id) = (instance.cib.as_ref()?, &instance.resource.id);
    let link = Advice::run(format!("ln -sf {} {}", ssh::PROGRAM, gate::PATH));
    let problem = match cib.is_gate(&pacemaker::gate::id(id)) && !gate::is_linked() {
        true => link.cures(format!("{} is missing", gate::PATH)),
        false => cib.gate_problem(id, &instance.pair())?,
    };
    Some(found(Check::Witness, problem.why).advise(Level::Error, "a gate that Pacemaker can use", problem.cure))
}

impl fmt::Display for WitnessView {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.state.serialize(&mut *f)?;
        self.place.iter().try_for_each(|place| write!(f, ", at {place}"))?;
        self.last_record.iter().try_for_each(|it| write!(f, "; record {}: {}", it.number, it.text))?;
        self.problem.iter().try_for_each(|why| write!(f, "; {why}"))
    }
}
