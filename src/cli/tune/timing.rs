//! Applies a profile, or takes it back. Each node edits its own `corosync.conf`, and the second to do so finishes.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use rules::commands::{Plan, refuse};
use rules::state::advice::Advice;

use super::goal::{Goal, Profile};
use crate::cli::audit::{self, Outage};
use crate::cli::error::Error;
use crate::cli::output::or_dash;
use crate::cli::site::{PATIENCE, Site};
use crate::deadline::{Deadline, millis};
use crate::files::{self, failed_to};
use crate::sys::corosync::{self, Runtime, Totem};
use crate::sys::pacemaker::cib::Cib;
use crate::sys::pacemaker::status::Status;
use crate::sys::pacemaker::tuning::{self, Setting, Tuning};

pub struct Change {
    tuning: Tuning,
    file: Vec<u8>,
    /// `None` to take the profile back.
    goal: Option<Goal>,
    outages: Vec<Outage>,
}

fn read_file() -> Result<Vec<u8>, Error> {
    let file = files::read(Path::new(corosync::FILE), corosync::FILE_LIMIT)?;
    file.ok_or_else(|| Error::Unknown(format!("{} does not exist", corosync::FILE)))
}

fn recorded(site: &Site, file: &[u8]) -> Result<Option<Tuning>, Error> {
    let unread = |why| refuse(format!("the record of tune in {} {why}", tuning::marker(&site.resource.id)), None);
    let tuning = site.live_cib()?.tuning(&site.resource.id).or_else::<Error, _>(unread)?;
    Ok(tuning.map(|tuning| tuning.with_edits_by_hand(&site.node, Totem::of(file))))
}

impl Change {
    pub fn to(profile: Profile, fence_time: Option<Duration>, site: &Site) -> Result<Change, Error> {
        let (file, deadline) = (read_file()?, Deadline::after(4 * PATIENCE));
        let mut tuning =
            recorded(site, &file)?.unwrap_or_else(|| Tuning { former_totem: Totem::of(&file), ..Tuning::default() });
        tuning.profile = profile.name().into();
        tuning.fence_ms = fence_time.map(|it| it.as_millis() as u64).or(tuning.fence_ms);
        let timeouts = Runtime::query(deadline)?.timeouts()?;
        let mut outages = audit::outages(site.live_cib()?, &Status::query(deadline)?, &site.pair(), timeouts);
        outages.sort_by_key(|it| (std::cmp::Reverse(it.delay_ms), it.node.clone()));
        let Ok(both) = outages.as_slice().try_into() else {
            return refuse("each node needs a fence device that the other can use", Advice::run("podman-etcd doctor"));
        };
        let goal = Goal::of(profile, site, &tuning, both, deadline)?;
        Change { tuning, file, goal: Some(goal), outages }.tried(deadline)
    }

    /// `None` on a pair that is not tuned.
    pub fn back(site: &Site) -> Result<Option<Change>, Error> {
        let file = read_file()?;
        let Some(tuning) = recorded(site, &file)? else { return Ok(None) };
        Change { tuning, file, goal: None, outages: Vec::new() }.tried(Deadline::after(4 * PATIENCE)).map(Some)
    }

    /// A file that corosync refuses would keep the node from its next boot.
    fn tried(self, deadline: Deadline) -> Result<Change, Error> {
        let Some(edited) = self.edited_file() else { return Ok(self) };
        if Totem::of(&edited) != self.totem() {
            return refuse(format!("{} has no totem section", corosync::FILE), None);
        }
        let draft = tempfile::NamedTempFile::new().and_then(|mut draft| draft.write_all(&edited).map(|()| draft));
        match corosync::try_file(draft.map_err(failed_to("write in", &std::env::temp_dir()))?.path(), deadline) {
            Ok(()) => Ok(self),
            Err(why) => refuse(format!("{} would not work with the new timeouts: {why}", corosync::FILE), None),
        }
    }

    fn totem(&self) -> Totem {
        self.goal.as_ref().map_or(self.tuning.former_totem, |goal| goal.totem)
    }

    fn edited_file(&self) -> Option<Vec<u8>> {
        (Totem::of(&self.file) != self.totem()).then(|| self.totem().put_into(&self.file))
    }

    pub fn untimed(&self) -> Option<&str> {
        self.goal.as_ref()?.untimed.as_deref()
    }

    /// What is to be set now, and what once both nodes have run the command.
    fn settings(&self, cib: &Cib) -> [Vec<Setting>; 2] {
        let all = match &self.goal {
            Some(goal) => [goal.settings.clone(), goal.split_reboots.clone()],
            None => [self.tuning.former.iter().rev().cloned().collect(), Vec::new()],
        };
        all.map(|list| list.into_iter().filter(|(knob, value)| knob.exists(cib) && knob.value(cib) != *value).collect())
    }

    pub fn plan(&self, site: &Site) -> Result<Plan, Error> {
        let (cib, id) = (site.live_cib()?, &site.resource.id);
        let sets =
            |what: String, old: String, new: String| (old != new).then(|| ("Sets", format!("{what}: {old} -> {new}")));
        let changes = self.settings(cib).concat().into_iter();
        let mut plan: Plan =
            changes.filter_map(|(knob, new)| sets(knob.to_string(), or_dash(knob.value(cib)), or_dash(new))).collect();
        for ((_, name), old, new) in Totem::of(&self.file).differences(self.totem()) {
            plan.extend(sets(format!("corosync's {name}"), or_dash(old), or_dash(new)));
        }
        let (marker, alert) = (tuning::marker(id), tuning::alert(id));
        let Some(goal) = &self.goal else {
            plan.push(("Removes", format!("the resource {marker} and the alert {alert}")));
            return Ok(plan);
        };
        if !cib.has("primitive", &marker) {
            plan.push(("Adds", format!("the resource {marker}, by which the only voter wins a fencing race")));
        }
        if !goal.split_reboots.is_empty() && !cib.has("alert", &alert) {
            plan.push(("Adds", format!("the alert {alert}, which switches a fenced node on while its peer serves")));
        }
        plan.extend(goal.remarks.iter().cloned());
        plan.extend(self.outages.iter().zip(&goal.outages).map(|(old, new)| ("Outage", old.against(new))));
        Ok(plan)
    }

    /// Safe to repeat. Returns whether the peer has done its part too.
    pub fn apply(mut self, site: &Site, deadline: Deadline) -> Result<bool, Error> {
        let (cib, id, totem) = (site.live_cib()?, &site.resource.id, self.totem());
        let [now, last] = self.settings(cib);
        for (knob, _) in now.iter().chain(&last) {
            if self.tuning.former.iter().all(|(known, _)| known != knob) {
                self.tuning.former.push((knob.clone(), knob.value(cib)));
            }
        }
        // Delays that are made for shorter timeouts wait until both nodes have those.
        let token_on =
            |node: &&str| self.tuning.written.get(*node).unwrap_or(&self.tuning.former_totem).timeouts().token;
        let longest = site.pair().iter().map(token_on).fold(Runtime::query(deadline)?.timeouts()?.token, u64::max);
        let shortens = self.goal.is_some() && longest > totem.timeouts().token;
        let edited = self.edited_file();
        self.tuning.writing = edited.is_some().then_some(totem);
        self.tuning.written.insert(site.node.clone(), Totem::of(&self.file));
        self.tuning.save(id, deadline)?;
        if let Some(edited) = edited {
            let path = Path::new(corosync::FILE).canonicalize().map_err(failed_to("find", corosync::FILE.as_ref()))?;
            let mode = path.metadata().map_err(failed_to("find", &path))?.permissions().mode();
            files::write_durably(&path, &edited, mode)?;
            self.tuning.written.insert(site.node.clone(), totem);
            self.tuning.writing = None;
            self.tuning.save(id, deadline)?;
        }
        let untouched = Some(&self.tuning.former_totem).filter(|_| self.goal.is_none());
        let is_last = site.pair().iter().all(|node| self.tuning.written.get(*node).or(untouched) == Some(&totem));
        let is_in_force =
            || Runtime::query(deadline).and_then(|it| it.timeouts()).is_ok_and(|it| it == totem.timeouts());
        if !shortens {
            set(&now, deadline)?;
        }
        if !is_last {
            return Ok(false);
        }
        if !is_in_force() && cib.node_names().len() == 2 {
            corosync::reload(deadline)?;
            if !deadline.within(PATIENCE).poll(millis(100), is_in_force) {
                let why = "corosync has not taken the timeouts in its file".into();
                return Err(Error::Unfinished(why, Some(Advice::run("journalctl -u corosync -n 20"))));
            }
        }
        if shortens {
            set(&now, deadline)?;
        }
        match &self.goal {
            Some(goal) if !goal.split_reboots.is_empty() => tuning::add_alert(id, &site.agent_path(), deadline)?,
            Some(_) => {}
            None => tuning::remove(id, deadline)?,
        }
        set(&last, deadline).map(|()| true)
    }
}

fn set(settings: &[Setting], deadline: Deadline) -> Result<(), Error> {
    if settings.is_empty() {
        return Ok(());
    }
    settings.iter().try_for_each(|(knob, value)| knob.set(value.as_deref(), deadline))?;
    let cib = Cib::query(deadline)?;
    match settings.iter().find(|(knob, value)| knob.value(&cib) != *value) {
        Some((knob, _)) => {
            let why = format!("{knob} also comes from a template, the defaults or a second set; remove it there");
            Err(Error::Unfinished(why, Some(Advice::run("pcs config"))))
        }
        None => Ok(()),
    }
}
