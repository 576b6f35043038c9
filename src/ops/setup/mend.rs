//! How a pair that is set up differs from what `setup` is asked for.

use std::path::Path;

use rules::audit::quorum::{MOST_SAVED_ERRORS, SAVED_ERRORS};
use rules::ops::parameters::{self, Values, differences};
use rules::ops::setup::steps::{Goal, Step};
use rules::ops::{Plan, refuse};
use rules::state::advice::{Advice, word};

use super::{FATAL, Survey, Wishes};
use crate::config::params::Params;
use crate::deadline::Deadline;
use crate::engine::units;
use crate::error::Error;
use crate::ops::peer::Request;
use crate::ops::upgrade::Upgrade;
use crate::ops::{Operation, Proposal, Run};
use crate::pair::instance::{Instance, PATIENCE};
use crate::pair::report::secrets::FREE_TEXT;
use crate::sys::certs::Bundle;
use crate::sys::etcd::settings::{RETENTION, Settings};

pub fn nothing() -> Proposal<Goal> {
    Proposal::Nothing("The pair is set up already, as asked.".into())
}

/// Those of the asked parameters, but for the image, whose meaning differs from that of the present ones.
pub fn changes(instance: &Instance, wanted: &Values) -> Result<Values, Error> {
    let present = instance.live_cib()?.parameters(&instance.resource.id, None);
    let with = |changes: &Values| Params::parse(&|name| changes.get(name).or(present.get(name)).cloned());
    with(wanted).or_else(|why| refuse::<_, Error>(why.to_string(), None))?;
    let mut changes = differences(&present, wanted);
    changes.retain(|name, value| {
        name != "image" && with(&[(name.clone(), value.clone())].into()).ok() != with(&Values::new()).ok()
    });
    Ok(changes)
}

/// A parameter that is not asked for stays as it is.
pub fn plan(run: &mut Run, wishes: &Wishes, survey: &Survey) -> Result<Proposal<Goal>, Error> {
    let (instance, wanted) = (run.instance()?, wishes.values()?);
    must_have_files(&instance, wishes)?;
    let (cib, id) = (instance.live_cib()?, &instance.resource.id);
    let (mut plan, mut steps) = (Plan::default(), Vec::new());
    let mut disabled = vec![(instance.node.clone(), units::disabled())];
    match run.mapped_peer()?.as_ref().map(|peer| (peer, peer.unreached())) {
        Some((peer, None)) => {
            disabled.push((peer.node.clone(), peer.request(&Request::DisabledUnits, Deadline::after(4 * PATIENCE))?))
        }
        Some((peer, Some(why))) => run.say_once(&format!("The timers on {} are not checked, as {why}.", peer.node)),
        None => {}
    }
    for (node, units) in disabled.into_iter().filter(|(_, units)| !units.is_empty()) {
        plan.push(("Enables", format!("{} on {node}", units.join(", "))));
        steps.push(Step::EnableUnits(node));
    }
    let properties = [
        survey.cib.start_failure_is_fatal().then(|| format!("{FATAL}=false")),
        survey.cib.property(SAVED_ERRORS).is_none().then(|| format!("{SAVED_ERRORS}={MOST_SAVED_ERRORS}")),
    ];
    if properties.iter().any(Option::is_some) {
        plan.push(("Sets", Vec::from_iter(properties.into_iter().flatten()).join(" and ")));
        steps.push(Step::AllowRetries);
    }
    let (changes, begun, present) = (changes(&instance, &wanted)?, cib.canary_parameters(id), cib.parameters(id, None));
    if cib.change_of_parameters(id, &changes).is_none() {
        let names = Vec::from_iter(changes.into_keys()).join(", ");
        return refuse(format!("each of {names} must have one plain value in the resource itself, or none"), None);
    }
    match &begun {
        Some((node, given)) => plan.push((
            "Finishes",
            format!("the change of {} that {node} has been given", Vec::from_iter(given.keys().cloned()).join(", ")),
        )),
        None if changes.is_empty() => {}
        None => parameters::check(&*run.look()?, &changes)?,
    }
    for (name, value) in &changes {
        // These can hold a password, and a plan ends up in logs.
        let shown = |value: &str| match value {
            "" => "its default".to_owned(),
            _ if FREE_TEXT.contains(&name.as_str()) => "(not shown)".into(),
            _ => word(value),
        };
        plan.push((
            "Sets",
            format!("{name}: {} -> {}", shown(present.get(name).map_or("", String::as_str)), shown(value)),
        ));
    }
    if begun.is_some() || !changes.is_empty() {
        plan.push(("Restarts", "one node after the other; each leaves and rejoins, while the other serves".into()));
        steps.push(Step::ChangeParameters);
    }
    if let Some(image) = wanted.get("image")
        && let Proposal::Begin(upgrade, _) = Upgrade::new(image).plan(run, None)?
    {
        plan.push(("Sets", format!("image: {} -> {image}", present.get("image").map_or("", String::as_str))));
        plan.append(upgrade);
        steps.push(Step::Upgrade);
    }
    if let Some(mut set) = wishes.witness()
        && let Proposal::Begin(witness, _) = set.plan(run, None)?
    {
        plan.append(witness);
        steps.push(Step::SetWitness);
    }
    Ok(if steps.is_empty() { nothing() } else { Proposal::Begin(plan, Goal::Mend(steps)) })
}

/// These files are the user's once they are there, so a difference is for the user to mend.
fn must_have_files(instance: &Instance, wishes: &Wishes) -> Result<(), Error> {
    let compacts = |path: &&Path| Settings::read(path).is_ok_and(|settings| settings.values.contains_key(RETENTION));
    if let (true, Some(path)) = (wishes.client_compacts, instance.params.settings_file.as_deref().filter(compacts)) {
        let hint = format!("Delete the line {RETENTION} on both nodes, and then run `podman-etcd restart`:");
        let edit = Advice::run(format!("vi {}", word(path.display()))).after(hint);
        return refuse(format!("--client-compacts is asked for, and {} has etcd compact", path.display()), edit);
    }
    match wishes.certificates.as_ref().map(|folder| folder.join("ca.crt")).zip(instance.params.plain.as_ref()) {
        Some((asked, files)) if !Bundle::is_same_in(&asked, &files.ca) => refuse(
            format!(
                "{} is not the bundle in {}, and setup replaces no certificates of a pair that serves",
                asked.display(),
                files.ca.display()
            ),
            None,
        ),
        _ => Ok(()),
    }
}
