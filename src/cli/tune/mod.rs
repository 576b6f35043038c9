//! `tune`: shortens the whole outage, and lets the only voter win a race and boot alone.

mod devices;
mod goal;
mod timing;

use std::time::{Duration, Instant};

use clap::ArgGroup;
use rules::commands::boot_alone::GRACE;
use rules::commands::{Plan, tune};
use rules::state::advice::{Advice, word};

use super::courier::Reach;
use super::error::{Error, Outcome};
use super::job::Job;
use super::options::{Consent, Target};
use super::order;
use super::output::{list, next_line, say};
use super::progress::{Patience, Progress};
use super::site::Site;
use crate::deadline::Deadline;
use crate::engine::failure::Failure;
use crate::sys::{boot_unit, ssh};
use goal::Profile;
use timing::Change;

const EXAMPLES: &str = "\
Each node has a part to do. This one reaches the other over ssh, or else names the command to run there.
The fence delay comes from the time that `podman-etcd drill` has measured.

Examples:
  podman-etcd tune --profile fast --dry-run
  podman-etcd tune --profile steady --fence-time 6 --boot-alone
  podman-etcd tune --undo";

/// Fit the fence delays and corosync's timeouts to this pair, and let the only voter boot alone
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, group(ArgGroup::new("job").required(true).multiple(true)))]
pub struct Tune {
    /// The settings to apply
    #[arg(long, value_enum, group = "job")]
    profile: Option<Profile>,
    /// The longest that a fence device takes to switch a node off. It is remembered, and a drill's longer time wins
    #[arg(long, value_name = "SECONDS", requires = "profile", value_parser = seconds)]
    fence_time: Option<Duration>,
    /// After a power failure, let the only voter fence a peer that stays away, and serve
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
        let site = Site::find_for_change(&self.target)?;
        let peer = site.params.node_ip_map.peer_of(&site.node).map(|peer| self.reach.find(&peer.name)).transpose()?;
        let (change, unit) = (self.change(&site)?, self.unit_change());
        let mut plan: Plan = change.as_ref().map(|it| it.plan(&site)).transpose()?.unwrap_or_default();
        plan.extend(unit.map(|on| if on { ("Adds", boots_alone()) } else { ("Removes", boot_unit::NAME.into()) }));
        say(if plan.is_empty() { "There is nothing to change on this node.".into() } else { list(plan) });
        if !self.consent.is_given(if self.undo { "Put that back?" } else { "Tune the pair?" })? {
            return Ok(0);
        }

        let (mut progress, began) = (Progress::begin(&self.patience)?, Instant::now());
        progress.show(10, &format!("changing {}", site.node));
        let untimed = change.as_ref().and_then(Change::untimed);
        let is_whole = self.change_this_node(&site.afresh()?, unit, progress.deadline)?;
        let arguments = self.arguments();
        if change.is_some() || unit.is_some() {
            order::record(&site.agent(progress.deadline), "tune", arguments.join(" "), began.elapsed(), &self.consent);
        }
        let Some(peer) = peer else { return Ok(progress.finish("Done.")) };
        let there =
            Advice::run(format!("podman-etcd {}", Vec::from_iter(arguments.iter().map(word)).join(" "))).on(&peer.node);
        match &peer.route {
            Ok(destination) => {
                progress.show(50, &format!("changing {}", peer.node));
                let mut arguments = Vec::from_iter(arguments.iter().map(String::as_str));
                arguments.extend(["--yes", "--no-ssh", "--resource", &site.resource.id]);
                let failed = |why| Error::Unfinished(format!("on {}: {why}", peer.node), Some(there));
                progress.beside(|deadline| ssh::run(destination, &arguments, &[], deadline)).map_err(failed)?;
            }
            Err(why) if !is_whole => {
                return Ok(progress.finish(&next_line(&there.after(format!(
                    "This node's part is done, and {why}. Restart neither node before the other's is done too."
                )))));
            }
            Err(_) if unit.is_some() => {
                return Ok(progress.finish(&next_line(&there.after("Done here. Unless it has been done there too:"))));
            }
            Err(_) => {}
        }
        let drill = |node: &str| {
            let drill = Advice::run(format!("podman-etcd drill {}", word(node)));
            let drill = if node == site.node { drill.on(&peer.node) } else { drill };
            next_line(&drill.after("For a shorter fence delay, time the device and then tune again."))
        };
        Ok(progress.finish(&format!("Done.\n{}", untimed.map(drill).unwrap_or_default())))
    }

    fn change(&self, site: &Site) -> Result<Option<Change>, Error> {
        match self.profile {
            Some(profile) => {
                tune::check(&order::look(site))?;
                Change::to(profile, self.fence_time, site).map(Some)
            }
            None if self.undo && !self.boot_alone => Change::back(site),
            None => Ok(None),
        }
    }

    /// Whether the unit is to be turned on or off. One that `setup` wrote was there before `tune`.
    fn unit_change(&self) -> Option<bool> {
        match (self.undo, self.boot_alone) {
            (false, true) => (!boot_unit::is_on()).then_some(true),
            (true, true) => boot_unit::is_on().then_some(false),
            (true, false) => boot_unit::is_from("tune").then_some(false),
            (false, false) => None,
        }
    }

    /// Works the change out again, as the answer may have taken minutes. Returns whether the profile needs no more.
    fn change_this_node(&self, site: &Site, unit: Option<bool>, deadline: Deadline) -> Result<bool, Error> {
        match unit {
            Some(true) => boot_unit::turn_on(&site.agent_path(), &site.resource.id, "tune", deadline),
            Some(false) => boot_unit::turn_off(deadline),
            None => Ok(()),
        }
        .map_err(Failure::from)?;
        let Some(change) = self.change(site)? else { return Ok(true) };
        let _job = Job::begin(site, "tune")?;
        change.apply(site, deadline)
    }

    fn arguments(&self) -> Vec<String> {
        let mut words = vec!["tune".into()];
        words.extend(self.profile.iter().flat_map(|it| ["--profile".into(), it.name().into()]));
        words.extend(self.fence_time.iter().flat_map(|it| ["--fence-time".into(), it.as_secs_f64().to_string()]));
        words.extend(self.boot_alone.then(|| "--boot-alone".into()));
        words.extend(self.undo.then(|| "--undo".into()));
        words
    }
}

fn boots_alone() -> String {
    format!("{}: the only voter fences a peer that is still away {} s after a boot", boot_unit::NAME, GRACE.as_secs())
}
