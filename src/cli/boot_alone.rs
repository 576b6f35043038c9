//! `boot-alone`: what the unit of that name runs, from corosync's start until the peer is heard.

use std::time::{Duration, Instant};

use rules::commands::boot_alone::{Boot, Deed, GOING_ON, Next, Prospect, next};

use super::error::{Error, Outcome};
use super::look::{self, scheduler};
use super::options::Target;
use super::site::{PATIENCE, Site, must_be_root};
use crate::deadline::{Deadline, secs};
use crate::engine::act::signals;
use crate::log;
use crate::sys::boot_unit;
use crate::sys::corosync::{self, Runtime};
use crate::sys::pacemaker::is_true;
use crate::sys::pacemaker::status::Status;
use crate::sys::store::history::{self, Event};

const LOOK_EVERY: Duration = secs(5);
/// Reading a long log from a cold disk takes a while.
const LOOK: Duration = secs(120);

#[derive(clap::Args)]
pub struct BootAlone {
    #[command(flatten)]
    target: Target,
}

impl BootAlone {
    pub fn run(self) -> Outcome {
        must_be_root()?;
        log::open_syslog("boot-alone");
        if boot_unit::is_unasked() {
            log::warn("booting alone is off, as only `podman-etcd tune --boot-alone` turns it on");
            return Ok(0);
        }
        let (began, mut site, mut said) = (Instant::now(), None, String::new());
        loop {
            let why = match self.round(&mut site, began) {
                Ok(Next::Rearm) => return Ok(0),
                Ok(Next::GoOn(_)) => continue,
                Ok(Next::Wait(why)) => why,
                Err(error) => error.to_string(),
            };
            if why != said {
                log::info(format_args!("waiting: {why}"));
                said = why;
            }
            std::thread::sleep(LOOK_EVERY);
        }
    }

    /// `known` saves asking for the settings at every round.
    fn round(&self, known: &mut Option<Site>, began: Instant) -> Result<Next, Error> {
        let runtime = Runtime::query(Deadline::after(PATIENCE))?;
        let site = match known {
            Some(site) => site,
            None => known.insert(Site::find_for_change(&self.target)?),
        };
        let store = site.agent(Deadline::after(PATIENCE)).store;
        let (peer_heard, awaits_quorum) = (runtime.has_heard_another(), runtime.waits_for_all());
        let boot = Boot { peer_heard, awaits_quorum, waited: began.elapsed(), spent: store.has_booted_alone() };
        let step = next(boot, || prospect(site).map_err(|why| why.to_string()));
        match &step {
            Next::Rearm => store.set_booted_alone(false)?,
            Next::Wait(_) => {}
            // The look may have taken a while.
            Next::GoOn(_) if Runtime::query(Deadline::after(PATIENCE))?.has_heard_another() => {}
            Next::GoOn(changes) => {
                signals::set_attributes(&mut site.agent(Deadline::after(PATIENCE)), changes)?;
                for deed in GOING_ON {
                    match deed {
                        Deed::RecordSpent => store.set_booted_alone(true)?,
                        Deed::EndWait => corosync::cancel_wait_for_all(Deadline::after(PATIENCE))?,
                    }
                }
                let reason = "the only voter has booted alone: ending the wait for quorum, so that the peer is fenced";
                log::warn(reason);
                history::append(&store, &Event::now(&site.node, "boot-alone", reason, began.elapsed()))?;
            }
        }
        Ok(step)
    }
}

fn prospect(site: &Site) -> Result<Prospect, Error> {
    let (site, deadline) = (site.afresh()?, Deadline::after(LOOK));
    let (cib, status) = (site.live_cib()?, Status::query(deadline)?);
    Ok(Prospect {
        fences_unseen_nodes: cib.property("startup-fencing").is_none_or(is_true),
        hindrance: scheduler::beyond_quorum(cib, &status, &site.resource, &site.node).map(|it| it.why),
        facts: look::facts(&site, deadline).0,
    })
}
