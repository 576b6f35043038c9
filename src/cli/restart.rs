//! `restart`: one member after the other, with the same member IDs.

use std::time::Instant;

use super::courier::Reach;
use super::job::Job;
use super::options::{Consent, Target};
use super::peer::{Trials, ends_before};
use super::progress::{Patience, Progress};
use super::{defrag, order};
use crate::deadline::{Deadline, secs};
use crate::error::{Error, Outcome};
use crate::pair::instance::{Instance, PATIENCE};
use crate::sys::host::program;
use crate::sys::pacemaker::{self, attributes};
use rules::decide::Rule;
use rules::health::Pair;
use rules::ops::Refusal;
use rules::ops::restart::{check, check_next, must_be_calm, turns};
use rules::state::attributes::Attribute;
use rules::state::notes::Trial;

const EXAMPLES: &str = "\
Each start applies the current manifest and settings_file, which each node first tries on a throwaway etcd.
Writes pause while either member is down.

Examples:
  podman-etcd restart --dry-run
  podman-etcd restart --yes --reason 'new image'";

/// Restart both members in turn, the leader last
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Restart {
    #[command(flatten)]
    reach: Reach,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    target: Target,
}

impl Restart {
    pub fn run(self) -> Outcome {
        let instance = Instance::find_for_change(&self.target)?;
        let Some(before) = order::agree(&instance, &self.consent, "Restart etcd?", check)? else { return Ok(0) };
        let _job = Job::begin(&instance, "restart")?;
        let mut progress = Progress::begin(&self.patience)?;
        let mut trials = Trials::new(&instance, &self.reach);
        try_launches(&mut trials, &before, &mut progress)?;
        for (turn, side) in turns(&before).into_iter().enumerate() {
            let (node, percent) = (side.name(), 5 + 45 * turn as u64);
            if turn > 0 {
                progress.show(percent, &format!("trying the next start of {node} again"));
                let next = trials.run(side, &Trial::Launch, &mut progress);
                next.and_then(|next| Ok(check_next(&before, &[next])?)).map_err(ends_before(node))?;
            }
            let began = Instant::now();
            progress.show(percent, &format!("restarting {node}"));
            let restarted = restart(&instance, node, &mut progress);
            let cleared = set_flag(&instance, node, None);
            restarted.and(cleared)?;
            progress.show(percent + 35, &format!("checking the pair after {node}"));
            let after = await_health(&instance, &mut progress, None)?;
            let agent = instance.agent(Deadline::after(PATIENCE));
            order::record(&agent, Rule::Restart.name(), format!("restarted {node}"), began.elapsed(), &self.consent);
            if !identities(&after).eq(identities(&before)) {
                return order::unfinished(
                    format!("{node} was away too long, and has rejoined as a new member"),
                    "podman-etcd history",
                );
            }
        }
        progress.finish("Restarted, with the same members.");
        defrag::clear_no_space(&instance, &order::look(&instance), false).map(|()| 0)
    }
}

/// Has each node try what its next start would run, before either is stopped. The first to restart is tried last.
fn try_launches(trials: &mut Trials, pair: &Pair, progress: &mut Progress) -> Result<(), Error> {
    let mut members = Vec::new();
    for side in turns(pair).into_iter().rev() {
        progress.show(2, &format!("trying the next start of {}", side.name));
        members.push(trials.run(side, &Trial::Launch, progress)?);
    }
    Ok(check_next(pair, &members)?)
}

fn restart(instance: &Instance, node: &str, progress: &mut Progress) -> Result<(), Error> {
    set_flag(instance, node, Some("true"))?;
    // After the flag is set, so that of two restarts at once at least one sees the other.
    await_health(instance, progress, Some(node))?;
    if let Some(why) = progress.ended() {
        return order::unfinished(format!("{why} before {node} was restarted"), "podman-etcd status");
    }
    let (resource, on_node) = (format!("--resource={}", instance.resource.outermost()), format!("--node={node}"));
    let limit = progress.deadline.left().as_secs().max(1);
    let arguments = ["--restart", &resource, &on_node, &format!("--timeout={limit}s")];
    let outcome =
        program::run("crm_resource", arguments, Deadline::after(secs(2 * limit + 10))).and_then(|it| it.checked());
    let Err(error) = outcome else { return Ok(()) };
    // crm_resource stops an instance by banning it, and there was no ban before.
    pacemaker::ask("crm_resource", &["--clear", &resource, &on_node], Deadline::after(PATIENCE))?;
    order::unfinished(format!("cannot restart {node}: {error}"), "podman-etcd status")
}

fn set_flag(instance: &Instance, node: &str, value: Option<&str>) -> Result<(), Error> {
    let change = (Attribute::RestartNoLeave, value.map(str::to_owned));
    Ok(attributes::write(&instance.resource.id, node, &change, Deadline::after(secs(5)))?)
}

/// Waits for a healthy pair, whose CIB shows the flag on `flagged` and on no other node.
fn await_health(instance: &Instance, progress: &mut Progress, flagged: Option<&str>) -> Result<Pair, Error> {
    // Before a restart, only the flag's way into the CIB is worth a wait.
    let limit = if flagged.is_some() { Deadline::after(secs(5)) } else { progress.deadline };
    let outcome = progress.wait(|_| {
        let pair = order::look(instance);
        let checked = must_be_calm(&pair, flagged).map(|()| pair);
        (checked.is_ok() || limit.has_passed()).then_some(checked)
    });
    match outcome {
        Ok(Err(Refusal { why, next })) => Err(Error::Unfinished(format!("the restart ends here: {why}"), next)),
        Ok(Ok(pair)) => Ok(pair),
        Err(why) => order::unfinished(format!("{why} while waiting for a healthy pair"), "podman-etcd status"),
    }
}

fn identities(pair: &Pair) -> impl Iterator<Item = Option<rules::state::log::Identity>> {
    pair.sides().map(|side| side.etcd.status().map(|status| status.identity))
}
