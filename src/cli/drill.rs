//! `drill`: fences the peer for real, and times what follows.

use std::thread;
use std::time::{Duration, Instant};

use rules::ops::drill::check;
use rules::state::advice::Advice;
use rules::state::log::Role;

use super::job::Job;
use super::options::{Consent, Target};
use super::order;
use super::progress::{Patience, Progress};
use crate::deadline::{Deadline, millis, secs};
use crate::engine::agent::Agent;
use crate::engine::observe;
use crate::error::{Error, Outcome};
use crate::format::table;
use crate::pair::audit::{self, MATCHINGS, Route, command};
use crate::pair::instance::{Instance, PATIENCE};
use crate::pair::look::joined;
use crate::sys::corosync::{Totem, TotemFile};
use crate::sys::pacemaker::fencing;
use crate::sys::pacemaker::key::{Key, SetKey};
use crate::sys::pacemaker::tuning::OFF_MS;

const EXAMPLES: &str = "\
Run it on the node that stays. The device is asked without Pacemaker's delays, so a real outage is longer by those.

Examples:
  podman-etcd drill node2 --dry-run
  podman-etcd drill node2 --reason 'quarterly test'";

/// A member without quorum keeps a read waiting, so this is also how exact the times are.
const READ: Duration = millis(200);
const TRIAL_READS: usize = 10;
/// Pacemaker's own timeout for a fencing ends it sooner.
const FENCING: Duration = secs(600);
/// Several times what corosync takes to miss a node that is off.
const NOTICED: Duration = secs(90);

/// Really fence the other node, and time the takeover and the rejoin
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Drill {
    /// The node to fence
    node: String,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    target: Target,
}

/// Each is the time since the fencing was asked for.
struct Takeover {
    confirmed: Duration,
    last_served: Duration,
    alone: Duration,
    /// Every read was served in time until the node went off, so the first that was not tells when.
    is_sharp: bool,
}

impl Drill {
    pub fn run(self) -> Outcome {
        let instance = Instance::find_for_change(&self.target)?;
        let question = format!("Cut the power of {}?", self.node);
        let Some(_) = order::agree(&instance, &self.consent, &question, |it| check(it, &self.node))? else {
            return Ok(0);
        };
        let _job = Job::begin(&instance, "drill")?;
        let mut progress = Progress::begin(&self.patience)?;
        let agent = instance.agent(progress.deadline);
        let was_prompt = (0..TRIAL_READS).all(|_| observe::etcd::ask(&agent, &agent.node, READ).serving().is_some());
        let began = Instant::now();
        let name = &agent.peer()?.name;
        let route =
            Route::both(instance.live_cib()?, &instance.pair()).into_iter().flatten().find(|it| it.node == name);
        let route = route.ok_or_else(|| Error::Unknown(format!("{name} is not in node_ip_map")))?;
        let record = |event| {
            order::record(&instance.agent(Deadline::after(PATIENCE)), "drill", event, began.elapsed(), &self.consent)
        };

        progress.show(5, &format!("fencing {name}"));
        let taken_over = progress.beside(|_| fence_and_watch(&agent, &route, began));
        let Takeover { confirmed, last_served, alone, is_sharp } =
            taken_over.inspect_err(|error| record(format!("failed: {error}")))?;
        // The confirmation travels through corosync, which first has to miss the node. So it says little of the device.
        // The node went off between the last read and the next.
        let off = last_served + READ / 2;
        let switched = route.delays(MATCHINGS[0]).without_sleep(off);
        let [device, outage] = [switched, alone - last_served].map(|time| time.as_secs_f32());
        let sleep = if switched < off { " and its fence agent's delay" } else { "" };
        let summary =
            format!("fenced {name}: it was off after {device:.1} s{sleep}, and etcd was out for {outage:.1} s");
        record(summary.clone());
        match was_prompt && is_sharp {
            true => keep_time(&instance, &route, switched, &mut progress).unwrap_or_else(crate::log::warn),
            false => progress.interject("etcd was too slow for the device to be timed. Give `tune` a --fence-time."),
        }
        let mut events = [
            (Duration::ZERO, "fencing is asked for".to_owned()),
            (last_served, "the last read that both members serve".into()),
            (confirmed, "Pacemaker confirms the fencing".into()),
            (alone, format!("{} serves alone", instance.node)),
        ];
        events.sort();
        progress.interject(&table(events.map(|(at, what)| [format!("{:5.1} s", at.as_secs_f32()), what])));

        progress.show(40, &format!("waiting for {name} to boot"));
        let is_back = |_: &mut Progress| order::look(&instance).peer.filter(|peer| peer.place.is_present());
        if let Err(why) = progress.wait(is_back) {
            let start = Advice::run("pcs cluster start").on(name).after(format!("Power {name} on, if it is off."));
            return Err(Error::Unfinished(format!("{why} before {name} was back in the cluster"), Some(start)));
        }
        order::await_redundancy(&instance, &mut progress)?;
        Ok(progress.finish(&format!("{:5.1} s  REDUNDANT again\nDone: {summary}.", began.elapsed().as_secs_f32())))
    }
}

/// For `tune` and `doctor`. A device's time varies, so the longest stands until the user says that it is past.
fn keep_time(instance: &Instance, route: &Route, off: Duration, progress: &mut Progress) -> Result<(), Error> {
    let earlier = millis(route.timing().drilled_ms.unwrap_or(0));
    let longest = earlier.max(off).as_millis().to_string();
    for device in route.first_devices() {
        Key::meta(device.id, OFF_MS).set(Some(&longest), Deadline::after(PATIENCE))?;
    }
    if earlier > off + secs(1) {
        let tuning = audit::recorded(instance, instance.live_cib()?, Totem::here()).ok().flatten();
        progress.interject(&format!(
            "An earlier drill's {:.1} s stands. If the device is never that slow again: {} --fence-time SECONDS",
            earlier.as_secs_f32(),
            audit::tune_again(instance, &tuning.unwrap_or_default().arguments()).command
        ));
    }
    Ok(())
}

fn fence_and_watch(agent: &Agent, route: &Route, began: Instant) -> Result<Takeover, Error> {
    let node = route.node;
    let (mut last_served, mut alone, mut has_missed, mut is_sharp) = (Duration::ZERO, None, false, true);
    let mut is_alone = || {
        match observe::etcd::ask(agent, &agent.node, READ).serving().map(|status| status.role()) {
            Some(Role::Alone) => alone = alone.or(Some(began.elapsed())),
            Some(_) if alone.is_none() => (last_served, is_sharp) = (began.elapsed(), !has_missed),
            Some(_) | None => has_missed = true,
        }
        alone.is_some()
    };
    let confirmed = thread::scope(|scope| {
        let request = scope.spawn(|| fencing::reboot(node, agent.deadline.within(FENCING)).map(|()| began.elapsed()));
        while !request.is_finished() {
            is_alone();
            thread::sleep(READ / 4);
        }
        joined(request)
    });
    let mend = |hint: &str| {
        let device = route.power_level().and_then(|level| level.devices.first()).map_or("DEVICE", |device| device.id);
        Some(Advice::run(command(["pcs", "stonith", "update", device, "OPTION=VALUE"])).after(hint))
    };
    let confirmed = confirmed.map_err(|why| {
        let hint = "Mend the device, or fill in the address or the password that it needs. Then drill again.";
        Error::Unfinished(format!("{node} could not be fenced: {why}"), mend(hint))
    })?;
    agent.deadline.within(NOTICED).poll(READ / 4, &mut is_alone);
    match alone {
        Some(alone) => Ok(Takeover { confirmed, last_served, alone, is_sharp }),
        None => Err(Error::Unfinished(
            "the device has confirmed, but this node has not taken over".into(),
            mend(&format!(
                "If {node} is still on, the device switches another machine. Fill in the right address or plug."
            )),
        )),
    }
}
