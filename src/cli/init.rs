//! `init`: makes the first, empty cluster, which the agent never does by itself.

use std::time::Instant;

use super::options::{Consent, Target};
use super::order;
use super::output::{next_line, say};
use crate::deadline::{Deadline, millis, secs};
use crate::engine::act::{self, container, launch, signals};
use crate::engine::agent::Agent;
use crate::engine::cure;
use crate::engine::failure::Failure;
use crate::engine::observe;
use crate::error::{Error, Outcome};
use crate::files;
use crate::log;
use crate::pair::instance::{Instance, PATIENCE};
use crate::sys::host::uptime;
use crate::sys::pacemaker::report::Reports;
use crate::sys::podman;
use rules::effects::Note;
use rules::effects::{Effect, Launch, Mode};
use rules::health::Pair;
use rules::memory::Stage;
use rules::ops::{init, refuse};
use rules::state::advice::Advice;
use rules::state::data::Data;
use rules::state::log::Role;
use rules::state::report::{Active, Report};

const EXAMPLES: &str = "\
Run it once, on one node, after creating the resource. The other node then joins by itself.

Examples:
  podman-etcd init --dry-run
  podman-etcd init --yes";

/// Make the first, empty cluster on a pair without OpenShift
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Init {
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    target: Target,
}

impl Init {
    pub fn run(self) -> Outcome {
        let instance = Instance::find_for_change(&self.target)?;
        let folder = &instance.params.data_dir;
        let check = |pair: &Pair| {
            let is_missing = files::is_absent(folder);
            let plan = init::check(pair, &folder.display().to_string(), is_missing)?;
            check_host(&instance).map(|()| plan)
        };
        let Some(pair) = order::agree(&instance, &self.consent, "Make a new, empty cluster?", check)? else {
            return Ok(0);
        };
        files::make_private_folder(folder)?;
        files::sync_folder(files::folder_of(folder))?;

        let began = Instant::now();
        let data = make_cluster(&instance)?;
        let agent = instance.agent(Deadline::after(PATIENCE));
        order::record(&agent, "init", "made a new, empty cluster".into(), began.elapsed(), &self.consent);
        say(format_args!("{} is now {data}.", instance.node));
        let started = || Advice::see("podman-etcd status --watch").after("Pacemaker starts it from here.");
        say(next_line(&pair.here.place.problem.map_or_else(started, |problem| problem.cure)));
        Ok(0)
    }
}

pub fn make_cluster(instance: &Instance) -> Result<Data, Error> {
    let data = order::in_turn(instance, bootstrap)?;
    if data.role() != Some(Role::Alone) {
        let words = container::last_words(&instance.agent(Deadline::after(PATIENCE)));
        let why = format!("etcd did not come up{}", words.map(|it| format!(": {it}")).unwrap_or_default());
        let hint = format!("Mend that; `podman logs {}` has more. Then:", instance.params.name);
        return Err(Error::Unfinished(why, Some(Advice::run("podman-etcd init").after(hint))));
    }
    Ok(data)
}

/// Leaves data that any start takes up as the only voter, and no etcd that Pacemaker does not know of.
fn bootstrap(agent: &mut Agent) -> Result<Data, Failure> {
    if observe::process(agent).known().is_some() || !observe::stopped(agent).data.is_blank() {
        return Err(Failure::Changed("the data directory"));
    }
    clear_false_start(agent)?;
    let stage = agent.memo.state.stage;
    let made = claim_and_launch(agent);
    let ended = container::terminate(agent, secs(10));
    let unforced = launch::unforce(agent).and_then(|_| if ended.is_ok() { clear_false_start(agent) } else { Ok(()) });
    agent.memo.state.enter(stage, uptime());
    agent.memo.note(Note::Forgiven);
    let here = observe::stopped(agent);
    if ended.is_ok() {
        signals::publish(agent, &here.offer(stage == Stage::Pending)).unwrap_or_else(log::warn);
    }
    made.and(ended).and(unforced).map(|_| here.data)
}

/// Any start would take a log without entries for a learner's, and wait for ever.
fn clear_false_start(agent: &mut Agent) -> Result<(), Failure> {
    let data = observe::stopped(agent).data;
    if data.is_blank() && data != Data::Empty { act::carry_out(agent, &[Effect::MoveDataAside]) } else { Ok(()) }
}

fn claim_and_launch(agent: &mut Agent) -> Result<(), Failure> {
    // As before any launch: of two nodes that withdraw their offers and look again, at least one sees the other.
    signals::publish(agent, &Report::Active(Active { alone: true, ..Active::default() }))?;
    if let Some(peer) = &agent.peer {
        let report = Reports::query(&agent.resource, agent.deadline)?.of(&peer.name);
        let offer = report.known().and_then(Report::offer);
        offer.filter(|offer| offer.holding.data == Data::Empty).ok_or(Failure::Changed("the peer's report"))?;
    }
    agent.store.remove_record()?;
    let launch = Launch { mode: Mode::Bootstrap, bump: None, renew: true, corruption_check: false, keep_bundle: false };
    act::carry_out(agent, &[Effect::WriteConfig(launch), Effect::RunEtcd])?;
    let has_died = || !agent.memo.etcd().is_some_and(|process| process.is_alive());
    let serves = || observe::etcd::ask(agent, &agent.node, secs(1)).serving().is_some();
    agent.deadline.within(secs(30)).poll(millis(100), || has_died() || serves());
    Ok(())
}

/// What would fail the launch, or keep every action waiting behind a download.
fn check_host(instance: &Instance) -> Result<(), Error> {
    let agent = instance.agent(Deadline::after(PATIENCE));
    let (setup, _) = agent.current_setup()?;
    let checked =
        crate::sys::certs::Bundle::read(&setup.client.ca).and_then(|bundle| observe::check_leaves(&bundle, &setup));
    checked.or_else(|why| refuse::<_, Error>(why.to_string(), cure::certificate(&why).cure))?;
    match podman::has_image(&setup.image, agent.deadline)? {
        true => Ok(()),
        false => refuse("the image is not on this node", cure::pull(&agent, &setup.image)),
    }
}
