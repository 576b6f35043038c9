//! `drill`: fences the peer for real, and times what follows.

use std::thread;
use std::time::{Duration, Instant};

use rules::ops::Plan;
use rules::ops::drill::{Goal, Step, check, next};
use rules::ops::next::Next;
use rules::state::advice::Advice;
use rules::state::log::Role;

use super::History;
use super::{Earlier, JournalOf, Operation, Proposal, Run};
use crate::deadline::{Deadline, millis, secs};
use crate::engine::agent::Agent;
use crate::engine::observe;
use crate::error::Error;
use crate::format::table;
use crate::pair::audit::{self, MATCHINGS, Route, command};
use crate::pair::instance::{Instance, SLOW_NODE};
use crate::sys::corosync::{Totem, TotemFile};
use crate::sys::pacemaker::fencing;
use crate::sys::pacemaker::key::{Key, SetKey};
use crate::sys::pacemaker::tuning::OFF_MS;
use crate::threads::joined;

const TRIAL_READS: usize = 10;
/// A member without quorum keeps a read waiting, so this is also how exact the times are.
const READ: Duration = millis(200);

/// Pacemaker's own timeout for a fencing ends it sooner.
const FENCING: Duration = secs(600);

/// Several times what corosync takes to miss a node that is off.
const NOTICED: Duration = secs(90);

/// Each is the time since the fencing was asked for.
struct Takeover {
    confirmed: Duration,
    last_served: Duration,
    alone: Duration,
    /// Every read was served in time until the node went off, so the first that was not tells when.
    is_sharp: bool,
}

pub struct Drill {
    node: String,
    /// When the fencing was asked for, and what it has shown.
    timed: Option<(Instant, String)>,
    /// A run that was cut short has fenced the node.
    is_fenced: bool,
}

impl Drill {
    pub fn new(node: String) -> Drill {
        Drill { node, timed: None, is_fenced: false }
    }
}

impl Operation for Drill {
    type Goal = Goal;
    type Step = Step;
    const NAME: &str = "drill";

    fn arguments(&self) -> Vec<String> {
        vec![self.node.clone()]
    }

    fn question(&self) -> Option<String> {
        Some(if self.is_fenced { "Finish it?".into() } else { format!("Cut the power of {}?", self.node) })
    }

    fn plan(&mut self, run: &mut Run, earlier: Option<&Earlier<Self>>) -> Result<Proposal<Goal>, Error> {
        let pair = run.look()?;
        self.is_fenced =
            earlier.is_some_and(|it| it.is_recent && it.has_same_arguments && it.journal.goal.is_reached(&pair));
        Ok(match self.is_fenced {
            true => Proposal::Finish(Plan::from([("Waits", "until the pair is redundant, and fences nobody".into())])),
            false => Proposal::Begin(check(&pair, &self.node)?, Goal::of(&pair)),
        })
    }

    fn next(&mut self, run: &mut Run, journal: &JournalOf<Self>) -> Result<Next<Step>, Error> {
        let said = |(began, what): &(Instant, String)| {
            format!("REDUNDANT again after {:.1} s. The drill has {what}.", began.elapsed().as_secs_f32())
        };
        Ok(next(journal, &*run.look()?, self.timed.as_ref().map(said)))
    }

    fn act(&mut self, run: &mut Run, _: &Goal, _: &Step) -> Result<(), Error> {
        let (instance, agent) = (run.known()?, run.agent()?);
        let was_prompt = (0..TRIAL_READS).all(|_| observe::etcd::ask(&agent, &agent.node, READ).serving().is_some());
        let (began, name) = (Instant::now(), &agent.peer()?.name);
        let route =
            Route::both(instance.live_cib()?, &instance.pair()).into_iter().flatten().find(|it| it.node == name);
        let route = route.ok_or_else(|| Error::Unknown(format!("{name} is not in node_ip_map")))?;
        let Takeover { confirmed, last_served, alone, is_sharp } =
            run.beside(|_| fence_and_watch(&agent, &route, began))?;
        // The confirmation travels through corosync, which first has to miss the node. So it says little of the device.
        // The node went off between the last read and the next.
        let off = last_served + READ / 2;
        let switched = route.delays(MATCHINGS[0]).without_sleep(off);
        let [device, outage] = [switched, alone - last_served].map(|time| time.as_secs_f32());
        let sleep = if switched < off { " and its fence agent's delay" } else { "" };
        let summary =
            format!("fenced {name}: it was off after {device:.1} s{sleep}, and etcd was out for {outage:.1} s");
        // The peer may take long to boot, or never do.
        run.record(Self::NAME, &summary);
        match was_prompt && is_sharp {
            true => keep_time(&instance, &route, switched, run).unwrap_or_else(crate::log::warn),
            false => run.say("etcd was too slow for the device to be timed. Give `tune` a --fence-time."),
        }
        let mut events = [
            (Duration::ZERO, "fencing is asked for".to_owned()),
            (last_served, "the last read that both members serve".into()),
            (confirmed, "Pacemaker confirms the fencing".into()),
            (alone, format!("{} serves alone", instance.node)),
        ];
        events.sort();
        run.say(&table(events.map(|(at, what)| [format!("{:5.1} s", at.as_secs_f32()), what])));
        self.timed = Some((began, summary));
        Ok(())
    }

    fn back_out(&mut self, _: &mut Run, _: &JournalOf<Self>) -> Result<Option<&'static str>, Error> {
        Ok(Some("the drill is over"))
    }

    fn history(&self) -> History {
        if self.timed.is_some() { History::Failures } else { History::Changes }
    }
}

/// For `tune` and `doctor`. A device's time varies, so the longest stands until the user says that it is past.
fn keep_time(instance: &Instance, route: &Route, off: Duration, run: &mut Run) -> Result<(), Error> {
    let earlier = millis(route.timing().drilled_ms.unwrap_or(0));
    let longest = earlier.max(off).as_millis().to_string();
    for device in route.first_devices() {
        Key::meta(device.id, OFF_MS).set(Some(&longest), Deadline::after(SLOW_NODE))?;
    }
    if earlier > off + secs(1) {
        let tuning = audit::recorded(instance, instance.live_cib()?, Totem::here()).ok().flatten();
        run.say(&format!(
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
