//! `doctor`: audits what the agent relies on. Each finding has what was found, what is wanted, and the fix.

mod archive;
mod backups;
mod certificates;
mod clocks;
mod host;
mod outage;
mod pair;
mod timers;

use serde::Serialize;

use crate::deadline::Deadline;
use crate::error::Error;
use crate::pair::audit::{self, Finding, Level};
use crate::pair::instance::{Instance, PATIENCE, Target};
use crate::pair::last_backup::LastBackup;
use crate::pair::look::Look;
use crate::pair::witness::WitnessView;
use crate::threads::joined;

#[derive(Serialize)]
pub struct Audit {
    version: u32,
    pub findings: Vec<Finding>,
}

/// Whether the backups' remote is asked what it has. That costs requests, and so is not for every minute.
#[derive(Clone, Copy, PartialEq)]
pub enum Remotes {
    Ask,
    Spare,
}

impl Audit {
    pub fn take(target: &Target) -> Result<Audit, Error> {
        let deadline = Deadline::after(PATIENCE);
        match Instance::find(target, deadline) {
            Ok(instance) => Ok(Audit::of(&instance, Remotes::Ask, deadline).1),
            // A Pacemaker that could never start has no resource to be found.
            Err(error @ Error::Unknown(_)) => {
                Ok(Audit { version: 1, findings: vec![audit::missing_user(deadline).ok_or(error)?] })
            }
            Err(error) => Err(error),
        }
    }

    pub fn of(instance: &Instance, remotes: Remotes, deadline: Deadline) -> (Look, Audit) {
        let agent = &instance.agent(deadline);
        let (Look { pair, settings, fence_devices }, image, knocks, backups, outage, clocks) =
            std::thread::scope(|scope| {
                let backups = scope.spawn(|| {
                    let last = LastBackup::of(agent);
                    let backups = backups::audit(agent, &last, remotes);
                    [backups].into_iter().chain(last.map(|last| archive::audit(agent, last)).unwrap_or_default())
                });
                let clocks = scope.spawn(|| clocks::audit(agent));
                let outage = scope.spawn(|| outage::forecast(instance, deadline));
                let (image, knocks) = (scope.spawn(|| host::image(agent)), scope.spawn(|| host::knock_on_peer(agent)));
                (
                    Look::at(instance, deadline),
                    joined(image),
                    joined(knocks),
                    joined(backups),
                    joined(outage),
                    joined(clocks),
                )
            });
        let mut findings = pair::pacemaker(&pair);
        findings.extend(settings.into_iter().chain(outage.into_iter().flatten()));
        findings.extend(certificates::audit(agent, &pair).into_iter().chain(clocks));
        findings.extend(host::data(agent, &pair).into_iter().chain([image]).chain(host::ports(&pair, knocks)));
        findings.extend(backups);
        findings.extend(WitnessView::of(instance, &pair.facts).findings(instance));
        // What the agents have found out, unless it has been said in other words.
        let is_new = |it: &Finding| it.level == Level::Ok || findings.iter().all(|known| known.fix != it.fix);
        findings.extend(Vec::from_iter(pair::etcd(agent, &pair).into_iter().chain(pair::agents(&pair)).filter(is_new)));
        (Look { pair, settings: Vec::new(), fence_devices }, Audit { version: 1, findings })
    }
}
