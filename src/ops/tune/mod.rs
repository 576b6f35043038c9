//! `tune`: shortens the whole outage, and lets the only voter win a race and boot alone.
//!
//! Its own record in the CIB says which node has yet to do its part, so every run plans afresh from that.

mod devices;
mod goal;
mod timing;

use std::path::Path;
use std::time::Duration;

use rules::ops::boot_alone::GRACE;
use rules::ops::next::Next;
use rules::ops::tune::parts::{Part, Sight, next};
use rules::ops::{Lines, Plan, refuse, tune};
use rules::state::advice::{Advice, word};
use serde::{Deserialize, Serialize};

use super::peer::{self, Peer};
use super::{Earlier, JournalOf, Operation, Proposal, Run};
use crate::deadline::Deadline;
use crate::engine::failure::Failure;
use crate::error::Error;
use crate::pair::audit;
use crate::pair::instance::{Instance, PATIENCE};
use crate::sys::boot_unit;
use crate::sys::corosync::{Totem, TotemFile};
pub use goal::Profile;
use timing::{Change, Request};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Wish {
    pub profile: Option<Profile>,
    pub fence_time: Option<Duration>,
    pub split_reboot: bool,
    pub boot_alone: bool,
    pub undo: bool,
}

pub struct Tune {
    wish: Wish,
    /// The words that the peer is to be run with over ssh, by the last plan.
    errand: Option<Vec<String>>,
    /// The plan changes a profile, and not only the unit.
    has_change: bool,
    /// The node whose fence device has never been timed.
    untimed: Option<String>,
    peer_failure: Option<String>,
}

impl Tune {
    pub fn new(wish: Wish) -> Tune {
        Tune { wish, errand: None, has_change: false, untimed: None, peer_failure: None }
    }

    /// The last release must not apply its own idea of a profile.
    fn errand(&self, peer: &Peer, is_awaited: bool) -> Result<Option<Vec<String>>, Error> {
        if peer.route.is_err() {
            return Ok(None);
        }
        if self.wish.profile.is_none() || !peer.is_outdated {
            return Ok(Some(self.arguments()));
        }
        if is_awaited || self.wish.split_reboot {
            let upgrade = Advice::run("dnf upgrade podman-etcd").on(&peer.node);
            let upgrade =
                upgrade.after("Install this release there, in the way that the agent was installed, such as:");
            return refuse(format!("{} has a part to do, and runs an older release", peer.node), upgrade);
        }
        Ok(self.wish.boot_alone.then(|| vec!["--boot-alone".into()]))
    }

    /// Whether the peer's unit is as wished. An older release cannot say.
    fn is_unit_done_on(&self, peer: &Peer) -> bool {
        let concerns_unit = self.wish.boot_alone || self.wish.undo;
        let ask = || peer.request::<bool>(&peer::Request::ChangesUnit(self.wish), Deadline::after(4 * PATIENCE));
        !concerns_unit || peer.route.is_err() || ask().is_ok_and(|changes| !changes)
    }

    fn finished(&self, instance: &Instance, peer: &str) -> Next<Part> {
        let advice = match &self.untimed {
            _ if self.errand.is_none() && self.wish.boot_alone => {
                let there = audit::tune_again(instance, &self.arguments()).on(peer);
                Some(there.after("Only this node was changed. Unless you have done the same on its peer:"))
            }
            Some(node) => {
                let drill = Advice::run(format!("podman-etcd drill {}", word(node)));
                let drill = if *node == instance.node { drill.on(peer) } else { drill };
                Some(drill.after("For a shorter fence delay, time the device and then tune again."))
            }
            None => None,
        };
        Next::Done(format!("Done: tune {}.", self.arguments().join(" ")), advice)
    }
}

impl Operation for Tune {
    type Goal = ();
    type Step = Part;
    const NAME: &str = "tune";

    fn arguments(&self) -> Vec<String> {
        let Wish { profile, fence_time, split_reboot, boot_alone, undo } = self.wish;
        let mut words = Vec::from_iter(profile.iter().flat_map(|it| ["--profile".into(), it.name().into()]));
        words.extend(fence_time.iter().flat_map(|it| ["--fence-time".into(), it.as_secs_f64().to_string()]));
        let flags = [(split_reboot, "--split-reboot"), (boot_alone, "--boot-alone"), (undo, "--undo")];
        words.extend(super::flags(flags));
        words
    }

    fn question(&self) -> Option<String> {
        Some(if self.wish.undo { "Put that back?" } else { "Tune the pair?" }.into())
    }

    fn plan(&mut self, run: &mut Run, _: Option<&Earlier<Self>>) -> Result<Proposal<()>, Error> {
        let (instance, peer) = (run.instance()?, run.mapped_peer()?);
        if self.wish.profile.is_some() {
            tune::check(&*run.look()?, self.wish.split_reboot)?;
        }
        let change = self.wish.change(&instance)?;
        let awaits_peer = change.as_ref().is_some_and(Change::awaits_peer);
        self.errand = peer.as_ref().map(|peer| self.errand(peer, awaits_peer)).transpose()?.flatten();
        (self.has_change, self.untimed) =
            (change.is_some(), change.as_ref().and_then(Change::untimed).map(String::from));
        let is_needed = self.wish.unit_change().is_some() || change.as_ref().is_some_and(|it| it.is_needed(&instance));
        if !is_needed && peer.as_ref().is_none_or(|peer| self.is_unit_done_on(peer)) {
            let is_unasked = peer.is_some_and(|peer| peer.route.is_err()) && (self.wish.boot_alone || self.wish.undo);
            return Ok(Proposal::Nothing(format!(
                "There is nothing to change{}.",
                if is_unasked { " on this node" } else { "" }
            )));
        }
        let mut plan = Plan::from(change.map(|it| it.plan(&instance)).transpose()?.unwrap_or_default());
        plan.extend(self.wish.unit_plan());
        plan.extend(peer.map(|peer| match &peer.route {
            _ if self.errand.is_some() => ("Nodes", format!("{}, and then {} over ssh", instance.node, peer.node)),
            Err(why) if awaits_peer => {
                ("Nodes", format!("{}; then you run it on {}, as {why}", instance.node, peer.node))
            }
            _ => ("Nodes", format!("only {}", instance.node)),
        }));
        Ok(Proposal::Begin(plan, ()))
    }

    fn next(&mut self, run: &mut Run, journal: &JournalOf<Self>) -> Result<Next<Part>, Error> {
        let instance = run.instance()?;
        let peer = instance.params.node_ip_map.peer_of(&instance.node).map_or("", |peer| &peer.name);
        let tuning = audit::recorded(&instance, instance.live_cib()?, Totem::here()).ok().flatten();
        let awaited =
            if self.has_change { tuning.and_then(|tuning| tuning.unfinished).map(|run| run.nodes) } else { None };
        let sight = Sight {
            here: &instance.node,
            peer,
            has_errand: self.errand.is_some(),
            peer_failure: self.peer_failure.as_deref(),
            awaited: awaited.as_deref(),
            there: audit::tune_again(&instance, &self.arguments()).on(peer),
        };
        Ok(next(journal, sight).unwrap_or_else(|| self.finished(&instance, peer)))
    }

    fn act(&mut self, run: &mut Run, _: &(), part: &Part) -> Result<(), Error> {
        let instance = run.known()?;
        let (Part::Peers, Some(peer), Some(errand)) = (part, run.mapped_peer()?, &self.errand) else {
            return self.wish.do_own_part(&instance, run.deadline);
        };
        let resource = instance.resource.id.clone();
        let outcome = if peer.is_outdated {
            let words =
                [&["tune".into()], &errand[..], &["--yes", "--no-ssh", "--resource", &resource].map(String::from)]
                    .concat();
            run.unannounced(|run| run.beside(|deadline| peer.command(&words, deadline).map(drop)))?
        } else {
            run.beside(|deadline| peer.request(&peer::Request::Tune { resource, wish: self.wish }, deadline))
        };
        self.peer_failure = outcome.err().map(|error| error.why());
        Ok(())
    }
}

impl Wish {
    fn change(&self, instance: &Instance) -> Result<Option<Change>, Error> {
        let Wish { profile, fence_time, split_reboot, boot_alone, .. } = *self;
        if profile.is_none() && boot_alone {
            return Ok(None);
        }
        let changes_unit = self.unit_change().is_some();
        Change::of(Request { profile, fence_time, split_reboot, boot_alone, changes_unit }, instance)
    }

    /// Whether the unit is to be turned on or off.
    pub fn unit_change(&self) -> Option<bool> {
        match self.undo {
            // A run that was killed can have left the unit's file without its link.
            true => {
                let is_there = Path::new("/").join(boot_unit::FILES[0]).exists();
                (is_there && !boot_unit::is_from(boot_unit::BY_WITNESS)).then_some(false)
            }
            false => (self.boot_alone && !boot_unit::is_on()).then_some(true),
        }
    }

    /// The risk is stated also where the unit is on already, as the peer may have yet to get it.
    fn unit_plan(&self) -> Lines {
        let (name, grace) = (boot_unit::NAME, GRACE.as_secs());
        let mut plan = Lines::from_iter(self.unit_change().map(|on| match on {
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

    pub fn do_own_part(&self, instance: &Instance, deadline: Deadline) -> Result<(), Error> {
        let change_unit = || {
            let outcome = match self.unit_change() {
                Some(true) => boot_unit::turn_on(&instance.agent_path(), &instance.resource.id, "tune", deadline),
                Some(false) if matches!(instance.agent(deadline).store.witness(), Ok(Some(_))) => {
                    boot_unit::turn_on(&instance.agent_path(), &instance.resource.id, boot_unit::BY_WITNESS, deadline)
                }
                Some(false) => boot_unit::turn_off(deadline),
                None => Ok(()),
            };
            Ok(outcome.map_err(Failure::from)?)
        };
        match self.change(instance)? {
            Some(change) => change.apply(instance, change_unit, deadline),
            None => change_unit(),
        }
    }
}
