//! Applies a profile, or takes it back: observes, and carries out the steps that `rules::ops::tune` gives.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use rules::fencing::key::{Setting, Values};
use rules::ops::tune::change;
use rules::ops::tune::steps::Step;
use rules::ops::{Lines, refuse};
use rules::state::advice::Advice;

use super::goal::{self, Profile};
use crate::deadline::{Deadline, millis};
use crate::engine::act::crash::crash_point;
use crate::error::Error;
use crate::files::{self, failed_to};
use crate::pair::audit;
use crate::pair::instance::{Instance, PATIENCE};
use crate::sys::corosync::{self, Runtime, Timeouts, Totem, TotemFile};
use crate::sys::pacemaker::cib::Cib;
use crate::sys::pacemaker::key::SetKey;
use crate::sys::pacemaker::tuning::{self, Tuning};

#[derive(Clone, Copy)]
pub struct Request {
    /// `None` takes the profile back.
    pub profile: Option<Profile>,
    pub fence_time: Option<Duration>,
    pub split_reboot: bool,
    pub boot_alone: bool,
    /// The unit for booting alone is to be turned on or off on this node.
    pub changes_unit: bool,
}

pub struct Change {
    decided: change::Change,
    /// This node's `corosync.conf`, as it was found.
    file: Vec<u8>,
}

impl Change {
    /// There is no change if a pair that is not tuned is to stay so.
    pub fn of(request: Request, instance: &Instance) -> Result<Option<Change>, Error> {
        let (cib, id, deadline) = (instance.live_cib()?, &instance.resource.id, Deadline::after(4 * PATIENCE));
        let file =
            corosync::read_file()?.ok_or_else(|| Error::Unknown(format!("{} does not exist", corosync::FILE)))?;
        let (found, cluster) = (Totem::of(&file), audit::as_tuned(instance, cib));
        let unread = |why| refuse(format!("the record of tune in {} {why}", tuning::marker(id)), None);
        let recorded = audit::recorded(instance, cib, found).or_else::<Error, _>(unread)?;
        let Request { profile, fence_time, split_reboot, boot_alone, changes_unit } = request;
        let (profile, fence_ms) = (profile.map(Profile::recorded), fence_time.map(|it| it.as_millis() as u64));
        let request = change::Request { profile, fence_ms, split_reboot, boot_alone, changes_unit };
        let goal = |tuning: &Tuning| goal::read(cib, &cluster, tuning, fence_ms.is_some(), deadline);
        let decided = change::Change::of(&request, &cluster, recorded.as_ref(), found, goal)?;
        decided.map(|decided| Change { decided, file }.tried(deadline)).transpose()
    }

    /// A file that corosync refuses would keep the node from its next boot.
    fn tried(self, deadline: Deadline) -> Result<Change, Error> {
        let Some(totem) = self.decided.new_totem() else { return Ok(self) };
        let edited = totem.put_into(&self.file);
        if Totem::of(&edited) != totem {
            return refuse(format!("{} has no totem section", corosync::FILE), None);
        }
        match corosync::problem_with(&edited, deadline)? {
            None => Ok(self),
            Some(why) => refuse(format!("{} would not work with the new timeouts: {why}", corosync::FILE), None),
        }
    }

    pub fn untimed(&self) -> Option<&str> {
        self.decided.untimed()
    }

    pub fn awaits_peer(&self) -> bool {
        self.decided.awaits_peer()
    }

    pub fn plan(&self, instance: &Instance) -> Result<Lines, Error> {
        Ok(self.decided.plan(&audit::as_tuned(instance, instance.live_cib()?)))
    }

    /// Whether applying would change anything on either node, or finish a run. What cannot be read counts as a change.
    pub fn is_needed(&self, instance: &Instance) -> bool {
        let (Ok(cib), Ok(timeouts)) = (instance.live_cib(), in_force(Deadline::after(PATIENCE))) else { return true };
        let saved = cib.intact_tuning(&instance.resource.id, &instance.agent_path());
        self.decided.is_needed(&audit::as_tuned(instance, cib), timeouts, saved.as_ref())
    }

    pub fn apply(
        self,
        instance: &Instance,
        change_unit: impl FnOnce() -> Result<(), Error>,
        deadline: Deadline,
    ) -> Result<(), Error> {
        let (cluster, id) = (audit::as_tuned(instance, instance.live_cib()?), &instance.resource.id);
        let (again, mut change_unit) = (self.decided.again(&cluster), Some(change_unit));
        for step in self.decided.steps(&cluster, in_force(deadline)?) {
            match step {
                Step::Save(record) => tuning::save(&record, id, deadline)?,
                Step::ChangeUnit => change_unit.take().map_or(Ok(()), |change| change())?,
                Step::WriteFile(totem) => write_file(&totem.put_into(&self.file))?,
                Step::Set(settings) => set(&settings, &again, deadline)?,
                Step::BringIntoForce(timeouts) => bring_into_force(timeouts, &again, deadline)?,
                Step::AddAlert => tuning::add_alert(id, &instance.agent_path(), deadline)?,
                Step::RemoveAlert => tuning::remove_alert(id, deadline)?,
                Step::RemoveAll => tuning::remove(id, deadline)?,
            }
            crash_point("tune-step");
        }
        Ok(())
    }
}

fn in_force(deadline: Deadline) -> Result<Timeouts, Error> {
    Ok(Runtime::query(deadline)?.timeouts()?)
}

fn write_file(edited: &[u8]) -> Result<(), Error> {
    let path = Path::new(corosync::FILE).canonicalize().map_err(failed_to("find", corosync::FILE.as_ref()))?;
    let mode = path.metadata().map_err(failed_to("find", &path))?.permissions().mode();
    Ok(files::write_durably(&path, edited, mode)?)
}

fn bring_into_force(timeouts: Timeouts, again: &Advice, deadline: Deadline) -> Result<(), Error> {
    let is_in_force = || in_force(deadline).is_ok_and(|it| it == timeouts);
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
