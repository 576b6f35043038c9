//! Applies a profile, or takes it back. Each node edits its own `corosync.conf`, and the second to do so finishes.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use rules::fencing::key::{Setting, Values};
use rules::ops::tune::PeersPart;
use rules::ops::tune::record::{self, Tuning, Unfinished};
use rules::ops::{Lines, refuse};
use rules::state::advice::Advice;

use super::goal::{Goal, Profile};
use crate::deadline::{Deadline, millis};
use crate::error::Error;
use crate::files::{self, failed_to};
use crate::format::or_dash;
use crate::pair::audit;
use crate::pair::instance::{Instance, PATIENCE};
use crate::sys::corosync::{self, Runtime, Totem, TotemFile};
use crate::sys::pacemaker::cib::Cib;
use crate::sys::pacemaker::key::SetKey;
use crate::sys::pacemaker::tuning;

#[derive(Clone, Copy)]
pub struct Request {
    /// `None` to take the profile back.
    pub profile: Option<Profile>,
    pub fence_time: Option<Duration>,
    pub split_reboot: bool,
    pub boot_alone: bool,
    /// The unit for booting alone is to be turned on or off on this node.
    pub changes_unit: bool,
}

pub struct Change {
    /// With this run in `unfinished`.
    tuning: Tuning,
    file: Vec<u8>,
    /// `None` to take the profile back.
    goal: Option<Goal>,
    /// The record as it was found.
    recorded: Option<Tuning>,
    changes_unit: bool,
}

impl Change {
    /// `None` if a pair that is not tuned is to stay so.
    pub fn of(request: Request, instance: &Instance) -> Result<Option<Change>, Error> {
        let (cib, id, deadline) = (instance.live_cib()?, &instance.resource.id, Deadline::after(4 * PATIENCE));
        let file =
            corosync::read_file()?.ok_or_else(|| Error::Unknown(format!("{} does not exist", corosync::FILE)))?;
        let (found, pair) = (Totem::of(&file), instance.pair());
        let unread = |why| refuse(format!("the record of tune in {} {why}", tuning::marker(id)), None);
        let recorded = audit::recorded(instance, cib, found).or_else::<Error, _>(unread)?;
        let mut tuning = match recorded.clone() {
            Some(tuning) => tuning.with_file(&instance.node, &pair, found),
            None if request.profile.is_none() => return Ok(None),
            None => Tuning { former_totem: found, ..Tuning::default() },
        };
        let mut goal = None;
        if let Some(profile) = request.profile {
            (tuning.profile, tuning.split_on_request) = (profile.recorded(), request.split_reboot);
            tuning.fence_ms = request.fence_time.map(|it| it.as_millis() as u64).or(tuning.fence_ms);
            if tuning.profile == record::Profile::Fast {
                tuning.short_totem = Some(tuning.totem());
            }
            goal = Some(Goal::of(instance, &tuning, request.fence_time.is_some(), deadline)?);
        }
        let mut change = Change { tuning, file, goal, recorded, changes_unit: request.changes_unit };
        let peers = pair.iter().filter(|node| **node != instance.node);
        let nodes = peers.filter(|peer| change.peers_part(request, cib, id, peer).is_due());
        change.tuning.unfinished = Some(Unfinished {
            undo: request.profile.is_none(),
            boot_alone: request.boot_alone,
            gives_time: request.fence_time.is_some(),
            nodes: nodes.map(|node| node.to_string()).collect(),
        });
        change.tried(deadline).map(Some)
    }

    fn peers_part(&self, request: Request, cib: &Cib, resource: &str, peer: &str) -> PeersPart {
        let is_undo = self.goal.is_none();
        let begun = self.recorded.as_ref().and_then(|it| Some((it, it.unfinished.as_ref()?)));
        // Only the last step of an undo removes the marker. The release 0.1.0 leaves the record's copy behind then.
        if is_undo && begun.is_some_and(|(_, run)| run.undo) && !cib.has("primitive", &tuning::marker(resource)) {
            return PeersPart::default();
        }
        PeersPart {
            is_awaited: begun.is_some_and(|(_, run)| run.nodes.iter().any(|node| node == peer)),
            is_same_job: begun.is_some_and(|(earlier, run)| {
                (run.undo, run.boot_alone, &earlier.profile) == (is_undo, request.boot_alone, &self.tuning.profile)
            }),
            lags: self.tuning.written.get(peer).map_or(!is_undo, |written| *written != self.totem()),
            // Short timeouts can have been copied to the peer, and an undo is the last chance to find them there.
            is_in_doubt: self.changes_unit
                || self.edited_file().is_some()
                || (is_undo && self.tuning.short_totem.is_some()),
        }
    }

    /// A file that corosync refuses would keep the node from its next boot.
    fn tried(self, deadline: Deadline) -> Result<Change, Error> {
        let Some(edited) = self.edited_file() else { return Ok(self) };
        if Totem::of(&edited) != self.totem() {
            return refuse(format!("{} has no totem section", corosync::FILE), None);
        }
        match corosync::problem_with(&edited, deadline)? {
            None => Ok(self),
            Some(why) => refuse(format!("{} would not work with the new timeouts: {why}", corosync::FILE), None),
        }
    }

    fn totem(&self) -> Totem {
        if self.goal.is_some() { self.tuning.totem() } else { self.tuning.former_totem }
    }

    fn edited_file(&self) -> Option<Vec<u8>> {
        (Totem::of(&self.file) != self.totem()).then(|| self.totem().put_into(&self.file))
    }

    pub fn untimed(&self) -> Option<&str> {
        self.goal.as_ref()?.allowance.untimed.as_deref()
    }

    pub fn awaits_peer(&self) -> bool {
        self.tuning.unfinished.as_ref().is_some_and(|run| !run.nodes.is_empty())
    }

    /// What is to be put back, what is to be set, and what is to be set once both nodes have run the command.
    fn settings(&self, cib: &Cib) -> [Vec<Setting>; 3] {
        let all = match &self.goal {
            Some(goal) => [goal.taken_back.clone(), goal.settings.clone(), goal.split_reboots.clone()],
            None => [self.tuning.former.iter().rev().cloned().collect(), Vec::new(), Vec::new()],
        };
        all.map(|list| list.into_iter().filter(|(key, value)| cib.has_owner(key) && cib.value(key) != *value).collect())
    }

    fn needs_alert(&self) -> bool {
        self.goal.as_ref().is_some_and(|goal| !goal.split_reboots.is_empty())
    }

    fn changes(&self, cib: &Cib, id: &str) -> Lines {
        let sets = |what: String, old: String, new: String| ("Sets", format!("{what}: {old} -> {new}"));
        let changes = self.settings(cib).concat().into_iter();
        let mut plan: Lines =
            changes.map(|(key, new)| sets(key.to_string(), or_dash(cib.value(&key)), or_dash(new))).collect();
        for (name, old, new) in Totem::of(&self.file).differences(self.totem()) {
            plan.push(sets(format!("corosync's {name}"), or_dash(old), or_dash(new)));
        }
        let (marker, alert) = (tuning::marker(id), tuning::alert(id));
        match (self.goal.is_some(), cib.has("primitive", &marker)) {
            (true, true) => {}
            (true, false) => plan.push(("Adds", format!("the resource {marker}, by which the only voter wins a race"))),
            (false, true) => plan.push(("Removes", format!("the resource {marker} and the record of tune"))),
            (false, false) => plan.push(("Removes", "the record of tune".into())),
        }
        match (self.needs_alert(), cib.has("alert", &alert)) {
            (true, false) => plan.push(("Adds", format!("the alert {alert}, which switches a fenced node on"))),
            (false, true) => plan.push(("Removes", format!("the alert {alert}"))),
            _ => {}
        }
        plan
    }

    pub fn plan(&self, instance: &Instance) -> Result<Lines, Error> {
        let remarks = self.goal.iter().flat_map(|goal| goal.remarks.iter().cloned());
        Ok(self.changes(instance.live_cib()?, &instance.resource.id).into_iter().chain(remarks).collect())
    }

    /// Safe to repeat. The record says that the run is unfinished from before its first change until after its last.
    pub fn apply(
        mut self,
        instance: &Instance,
        change_unit: impl FnOnce() -> Result<(), Error>,
        deadline: Deadline,
    ) -> Result<(), Error> {
        let (cib, id, totem) = (instance.live_cib()?, &instance.resource.id, self.totem());
        let again = audit::tune_again(instance, &self.tuning.arguments());
        let set = |settings: &[Setting]| set(settings, &again, deadline);
        let [back, now, last] = self.settings(cib);
        for (key, _) in now.iter().chain(&last) {
            if self.tuning.former.iter().all(|(known, _)| known != key) {
                self.tuning.former.push((key.clone(), cib.value(key)));
            }
        }
        // Delays that are made for shorter timeouts wait until both nodes have those.
        let token_on =
            |node: &&str| self.tuning.written.get(*node).unwrap_or(&self.tuning.former_totem).timeouts().token;
        let longest = instance.pair().iter().map(token_on).fold(Runtime::query(deadline)?.timeouts()?.token, u64::max);
        let shortens = self.goal.is_some() && longest > totem.timeouts().token;

        if self.changes_unit || self.awaits_peer() || !self.changes(cib, id).is_empty() {
            self.do_own_part(instance, change_unit, deadline)?;
        }
        set(&back)?;
        if !shortens {
            set(&now)?;
        }
        if self.awaits_peer() {
            return Ok(());
        }
        if cib.node_names().len() == 2 {
            bring_into_force(totem, &again, deadline)?;
        }
        if shortens {
            set(&now)?;
        }
        let Some(goal) = &self.goal else { return Ok(tuning::remove(id, deadline)?) };
        match self.needs_alert() {
            true => tuning::add_alert(id, &instance.agent_path(), deadline)?,
            false => tuning::remove_alert(id, deadline)?,
        }
        set(&last)?;
        self.tuning.former.retain(|setting| goal.holds(setting));
        self.tuning.written.insert(instance.node.clone(), totem);
        self.tuning.allowed_ms = Some(goal.allowance.time.as_millis() as u64);
        Ok(tuning::save(&Tuning { unfinished: None, writing: None, ..self.tuning }, id, deadline)?)
    }

    /// Changes this node's files, between two saves of the record.
    fn do_own_part(
        &mut self,
        instance: &Instance,
        change_unit: impl FnOnce() -> Result<(), Error>,
        deadline: Deadline,
    ) -> Result<(), Error> {
        let (id, totem, edited) = (&instance.resource.id, self.totem(), self.edited_file());
        let mut begun = Tuning { writing: edited.is_some().then_some(totem), ..self.tuning.clone() };
        begun.written.insert(instance.node.clone(), Totem::of(&self.file));
        begun.unfinished.iter_mut().for_each(|run| run.nodes.push(instance.node.clone()));
        tuning::save(&begun, id, deadline)?;
        change_unit()?;
        if let Some(edited) = edited {
            let path = Path::new(corosync::FILE).canonicalize().map_err(failed_to("find", corosync::FILE.as_ref()))?;
            let mode = path.metadata().map_err(failed_to("find", &path))?.permissions().mode();
            files::write_durably(&path, &edited, mode)?;
        }
        self.tuning.written.insert(instance.node.clone(), totem);
        self.tuning.writing = None;
        Ok(tuning::save(&self.tuning, id, deadline)?)
    }
}

fn bring_into_force(totem: Totem, again: &Advice, deadline: Deadline) -> Result<(), Error> {
    let is_in_force = || Runtime::query(deadline).and_then(|it| it.timeouts()).is_ok_and(|it| it == totem.timeouts());
    if is_in_force() {
        return Ok(());
    }
    corosync::reload(deadline)?;
    if deadline.within(PATIENCE).poll(millis(100), is_in_force) {
        return Ok(());
    }
    let hint = format!("Mend what corosync's log objects to in {}. Then:", corosync::FILE);
    Err(Error::Unfinished("corosync has not taken the timeouts in its file".into(), Some(again.clone().after(hint))))
}

fn set(settings: &[Setting], again: &Advice, deadline: Deadline) -> Result<(), Error> {
    if settings.is_empty() {
        return Ok(());
    }
    settings.iter().try_for_each(|(key, value)| key.set(value.as_deref(), deadline))?;
    let cib = Cib::query(deadline)?;
    match settings.iter().find(|(key, value)| cib.value(key) != *value) {
        Some((key, _)) => {
            let why = format!("{key} also comes from a template, the defaults or a second set");
            Err(Error::Unfinished(why, Some(again.clone().after("Remove it there. Then:"))))
        }
        None => Ok(()),
    }
}
