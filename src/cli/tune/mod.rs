//! `tune`: shortens the whole outage, and lets the only voter win a race and boot alone.

use std::path::Path;
use std::time::{Duration, Instant};

use clap::ArgGroup;
use rules::ops::boot_alone::GRACE;
use rules::ops::{Plan, refuse, tune};
use rules::state::advice::{Advice, word};

use super::courier::{Courier, Reach};
use super::job::Job;
use super::options::{Consent, Target};
use super::order;
use super::output::{next_line, say};
use super::progress::{Patience, Progress};
use crate::deadline::Deadline;
use crate::engine::failure::Failure;
use crate::error::{Error, Outcome};
use crate::format::list;
use crate::ops::tune::goal::Profile;
use crate::ops::tune::timing::{Change, Request};
use crate::pair::audit;
use crate::pair::instance::{Instance, PATIENCE};
use crate::sys::corosync::{Totem, TotemFile};
use crate::sys::{boot_unit, ssh};

const EXAMPLES: &str = "\
Each node has a part to do. This one reaches the other over ssh, or else names the command to run there.
The fence delay comes from the time that `podman-etcd drill` has measured. On OpenShift the devices' delays stay.
Exits 1 until both nodes have done their part of a profile.

Examples:
  podman-etcd tune --profile fast --dry-run
  podman-etcd tune --profile steady --fence-time 6
  podman-etcd tune --undo";

/// How the program names itself in the release whose `tune` splits reboots and changes OpenShift's delays.
const OLD_VERSION: &str = "podman-etcd 0.1.";

/// Fit the fence delays and corosync's timeouts to this pair, and let the only voter win a split
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, group(ArgGroup::new("job").required(true).multiple(true)))]
pub struct Tune {
    /// The settings to apply
    #[arg(long, value_enum, group = "job")]
    profile: Option<Profile>,
    /// The longest that a fence device takes to switch a node off. It is remembered, and replaces a longer time of earlier drills
    #[arg(long, value_name = "SECONDS", requires = "profile", value_parser = seconds)]
    fence_time: Option<Duration>,
    /// Let the survivor serve once its peer is off, and switch that on afterwards. A second failure leaves both off
    #[arg(long, requires = "profile")]
    split_reboot: bool,
    /// After a power failure, let the only voter fence a peer that stays away, and serve. This can lose writes
    #[arg(long, group = "job")]
    boot_alone: bool,
    /// Put back what was there before tune. With --boot-alone, only turn that off
    #[arg(long, group = "job", conflicts_with = "profile")]
    undo: bool,
    #[command(flatten)]
    reach: Reach,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    target: Target,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let number = text.trim().trim_end_matches('s').parse().ok().filter(|it| (0.0..=600.0).contains(it));
    number.map(Duration::from_secs_f64).ok_or("must be a number from 0 to 600")
}

impl Tune {
    pub fn run(self) -> Outcome {
        let instance = Instance::find_for_change(&self.target)?;
        let peer =
            instance.params.node_ip_map.peer_of(&instance.node).map(|peer| self.reach.find(&peer.name)).transpose()?;
        let (change, unit) = (self.change(&instance)?, self.unit_change());
        let awaits_peer = change.as_ref().is_some_and(Change::awaits_peer);
        let errand = peer.as_ref().map(|peer| self.errand(peer, awaits_peer)).transpose()?.flatten();
        let mut plan: Plan = change.as_ref().map(|it| it.plan(&instance)).transpose()?.unwrap_or_default();
        plan.extend(self.unit_plan());
        if plan.is_empty() {
            say("There is nothing to change on this node.");
        }
        plan.extend(peer.as_ref().map(|peer| match &peer.route {
            _ if errand.is_some() => ("Nodes", format!("{}, and then {} over ssh", instance.node, peer.node)),
            Err(why) if awaits_peer => {
                ("Nodes", format!("{}; then you run it on {}, as {why}", instance.node, peer.node))
            }
            _ => ("Nodes", format!("only {}", instance.node)),
        }));
        say(list(plan));
        if !self.consent.is_given(if self.undo { "Put that back?" } else { "Tune the pair?" })? {
            return Ok(0);
        }

        let (mut progress, began) = (Progress::begin(&self.patience)?, Instant::now());
        progress.show(10, &format!("changing {}", instance.node));
        let awaits_peer = self.change_this_node(&instance, progress.deadline)?;
        if change.is_some() || unit.is_some() {
            let event = format!("tune {}", self.arguments().join(" "));
            order::record(&instance.agent(progress.deadline), "tune", event, began.elapsed(), &self.consent);
        }
        let Some(peer) = peer else { return Ok(progress.finish("Done.")) };
        let there = audit::tune_again(&instance, &self.arguments()).on(&peer.node);
        match (&peer.route, errand) {
            (Ok(destination), Some(errand)) => {
                progress.show(50, &format!("changing {}", peer.node));
                let mut arguments = vec!["tune", "--yes", "--no-ssh", "--resource", &instance.resource.id];
                arguments.splice(1..1, errand.iter().map(String::as_str));
                let outcome = progress.beside(|deadline| ssh::run(destination, &arguments, &[], deadline));
                // What the peer finds in its own file can give this node more to do.
                let is_due = |nodes: Vec<String>| outcome.is_ok() || nodes == [instance.node.as_str()];
                let is_handed_back = change.is_some() && awaited_nodes(&instance.afresh()?)?.is_some_and(is_due);
                if is_handed_back && self.change_this_node(&instance, progress.deadline)? {
                    return Err(Error::Unfinished(format!("{} has more to do", peer.node), Some(there)));
                }
                if let (Err(why), false) = (outcome, is_handed_back) {
                    return Err(Error::Unfinished(format!("on {}: {why}", peer.node), Some(there)));
                }
            }
            _ if awaits_peer => {
                let why = format!("only this node's part is done, and {} has yet to do its own", peer.node);
                return Err(Error::Unfinished(why, Some(there.after("Restart neither node before that."))));
            }
            _ if unit.is_some() => {
                return Ok(progress.finish(&next_line(&there.after("Done here. Unless it has been done there too:"))));
            }
            _ => {}
        }
        let drill = |node: &str| {
            let drill = Advice::run(format!("podman-etcd drill {}", word(node)));
            let drill = if node == instance.node { drill.on(&peer.node) } else { drill };
            next_line(&drill.after("For a shorter fence delay, time the device and then tune again."))
        };
        let untimed = change.as_ref().and_then(Change::untimed);
        Ok(progress.finish(&format!("Done.\n{}", untimed.map(drill).unwrap_or_default())))
    }

    fn change(&self, instance: &Instance) -> Result<Option<Change>, Error> {
        let Tune { profile, fence_time, split_reboot, boot_alone, .. } = *self;
        if profile.is_some() {
            tune::check(&order::look(instance), split_reboot)?;
        } else if boot_alone {
            return Ok(None);
        }
        let changes_unit = self.unit_change().is_some();
        Change::of(Request { profile, fence_time, split_reboot, boot_alone, changes_unit }, instance)
    }

    /// Whether the unit is to be turned on or off.
    fn unit_change(&self) -> Option<bool> {
        match self.undo {
            // A run that was killed can have left the unit's file without its link.
            true => Path::new("/").join(boot_unit::FILES[0]).exists().then_some(false),
            false => (self.boot_alone && !boot_unit::is_on()).then_some(true),
        }
    }

    /// The risk is stated also where the unit is on already, as the peer may have yet to get it.
    fn unit_plan(&self) -> Plan {
        let (name, grace) = (boot_unit::NAME, GRACE.as_secs());
        let mut plan = Plan::from_iter(self.unit_change().map(|on| match on {
            true => ("Adds", format!("{name}: the only voter fences a peer that is still away {grace} s after a boot")),
            false => ("Removes", name.into()),
        }));
        if self.boot_alone && !self.undo {
            plan.push((
                "Risk",
                "a node that has missed an order or a restore, or an old disk image, boots alone too".into(),
            ));
            plan.push((
                "",
                "it fences its peer and makes a second cluster, and the writes of one of the two are lost".into(),
            ));
        }
        plan
    }

    /// The arguments for the peer, if it is to be run over ssh. The last release must not apply its own idea of a profile.
    fn errand(&self, peer: &Courier, is_awaited: bool) -> Result<Option<Vec<String>>, Error> {
        let Ok(destination) = &peer.route else { return Ok(None) };
        let version = || ssh::run(destination, &["--version"], &[], Deadline::after(4 * PATIENCE));
        if self.profile.is_none() || !version()?.starts_with(OLD_VERSION) {
            return Ok(Some(self.arguments()));
        }
        if is_awaited || self.split_reboot {
            let upgrade = Advice::run("dnf upgrade podman-etcd").on(&peer.node);
            let upgrade =
                upgrade.after("Install this release there, in the way that the agent was installed, such as:");
            return refuse(format!("{} has a part to do, and runs an older release", peer.node), upgrade);
        }
        Ok(self.boot_alone.then(|| vec!["--boot-alone".into()]))
    }

    /// Works the change out again, as the answer may have taken minutes. Returns whether the peer's part is due.
    fn change_this_node(&self, instance: &Instance, deadline: Deadline) -> Result<bool, Error> {
        let instance = &instance.afresh()?;
        let change_unit = || {
            let outcome = match self.unit_change() {
                Some(true) => boot_unit::turn_on(&instance.agent_path(), &instance.resource.id, "tune", deadline),
                Some(false) => boot_unit::turn_off(deadline),
                None => Ok(()),
            };
            Ok(outcome.map_err(Failure::from)?)
        };
        let Some(change) = self.change(instance)? else { return change_unit().map(|()| false) };
        let _job = Job::begin(instance, "tune")?;
        let awaits_peer = change.awaits_peer();
        change.apply(instance, change_unit, deadline).map(|()| awaits_peer)
    }

    fn arguments(&self) -> Vec<String> {
        let mut words = Vec::from_iter(self.profile.iter().flat_map(|it| ["--profile".into(), it.name().into()]));
        words.extend(self.fence_time.iter().flat_map(|it| ["--fence-time".into(), it.as_secs_f64().to_string()]));
        words.extend(self.split_reboot.then(|| "--split-reboot".into()));
        words.extend(self.boot_alone.then(|| "--boot-alone".into()));
        words.extend(self.undo.then(|| "--undo".into()));
        words
    }
}

/// `None` if no run is unfinished.
fn awaited_nodes(instance: &Instance) -> Result<Option<Vec<String>>, Error> {
    let tuning = audit::recorded(instance, instance.live_cib()?, Totem::here()).ok().flatten();
    Ok(tuning.and_then(|tuning| tuning.unfinished).map(|run| run.nodes))
}
