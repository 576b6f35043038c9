//! `boot-alone`: what the unit of that name runs, from corosync's start until the peer is heard.

use std::time::{Duration, Instant};

use rules::ops::boot_alone::{Boot, Deed, GOING_ON, Next, Preparation, Prospect, next};

use crate::deadline::{Deadline, secs};
use crate::engine::act::signals;
use crate::engine::failure::Failure;
use crate::engine::witness;
use crate::error::{Error, Outcome};
use crate::log;
use crate::pair::instance::Target;
use crate::pair::instance::{Instance, PATIENCE, must_be_root};
use crate::pair::look::{self, scheduler};
use crate::sys::boot_unit;
use crate::sys::corosync::{self, Runtime};
use crate::sys::pacemaker::is_true;
use crate::sys::pacemaker::status::Status;
use crate::sys::store::history::{self, Event};

const LOOK_EVERY: Duration = secs(5);
/// Reading a long log from a cold disk takes a while.
const LOOK: Duration = secs(120);

pub fn run(target: &Target) -> Outcome {
    must_be_root()?;
    log::open_syslog("boot-alone");
    if boot_unit::is_unasked() {
        log::warn("booting alone is off, as only `podman-etcd tune --boot-alone` turns it on");
        return Ok(0);
    }
    let (began, mut instance, mut said) = (Instant::now(), None, String::new());
    loop {
        let why = match round(target, &mut instance, began) {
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
fn round(target: &Target, known: &mut Option<Instance>, began: Instant) -> Result<Next, Error> {
    let runtime = Runtime::query(Deadline::after(PATIENCE))?;
    let instance = match known {
        Some(instance) => instance,
        None => known.insert(Instance::find_for_change(target)?),
    };
    let store = instance.agent(Deadline::after(PATIENCE)).store;
    let (peer_heard, awaits_quorum) = (runtime.has_heard_another(), runtime.waits_for_all());
    let has_witness = store.witness().map_err(Failure::from)?.is_some();
    if !has_witness && boot_unit::is_from(boot_unit::BY_WITNESS) {
        return Ok(Next::Wait("the witness has been removed".into()));
    }
    let boot =
        Boot { peer_heard, awaits_quorum, waited: began.elapsed(), spent: store.has_booted_alone(), has_witness };
    let step = next(boot, || prospect(instance).map_err(|why| why.to_string()));
    match &step {
        Next::Rearm => store.set_booted_alone(false)?,
        Next::Wait(_) => {}
        // The look may have taken a while.
        Next::GoOn(_) if Runtime::query(Deadline::after(PATIENCE))?.has_heard_another() => {}
        Next::GoOn(Preparation { record, changes }) => {
            record
                .iter()
                .try_for_each(|it| witness::write(&mut instance.agent(Deadline::after(PATIENCE)), *it, true))?;
            signals::set_attributes(&mut instance.agent(Deadline::after(PATIENCE)), changes)?;
            for deed in GOING_ON {
                match deed {
                    Deed::RecordSpent => store.set_booted_alone(true)?,
                    Deed::EndWait => corosync::cancel_wait_for_all(Deadline::after(PATIENCE))?,
                }
            }
            let reason = "this node has booted alone: ending the wait for quorum, so that the peer is fenced";
            log::warn(reason);
            history::append(&store, &Event::now(&instance.node, "boot-alone", reason, began.elapsed()))?;
        }
    }
    Ok(step)
}

fn prospect(instance: &Instance) -> Result<Prospect, Error> {
    let (instance, deadline) = (instance.afresh()?, Deadline::after(LOOK));
    let (cib, status) = (instance.live_cib()?, Status::query(deadline)?);
    Ok(Prospect {
        fences_unseen_nodes: status.fencing_is_on() && cib.property("startup-fencing").is_none_or(is_true),
        problem: scheduler::beyond_quorum(cib, &status, &instance.resource, &instance.node).map(|it| it.why),
        facts: look::facts(&instance, deadline).0,
    })
}
