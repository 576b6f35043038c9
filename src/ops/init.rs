//! `init`: makes the first, empty cluster, which the agent never does by itself.

use rules::effects::{Effect, Launch, Mode, Note};
use rules::memory::Stage;
use rules::ops::init::handshake::{self, Move};
use rules::ops::next::{Next, Only};
use rules::ops::{init, refuse};
use rules::state::advice::Advice;
use rules::state::data::Data;
use rules::state::fact::Fact;
use rules::state::log::Role;

use super::{Earlier, JournalOf, Operation, Proposal, Run};
use crate::deadline::{Deadline, millis, secs};
use crate::engine::act::{self, container, launch, signals};
use crate::engine::agent::Agent;
use crate::engine::failure::Failure;
use crate::engine::{cure, observe};
use crate::error::Error;
use crate::pair::instance::{Instance, PATIENCE};
use crate::sys::host::uptime;
use crate::sys::pacemaker::report::Reports;
use crate::sys::podman;
use crate::{files, log};
use rules::health::{Activity, NodeState};

#[derive(Default)]
pub struct Init {
    made: Option<Data>,
}

impl Operation for Init {
    type Goal = ();
    type Step = Only;
    const NAME: &str = "init";

    fn question(&self) -> Option<String> {
        Some("Make a new, empty cluster?".into())
    }

    fn plan(&mut self, run: &mut Run, earlier: Option<&Earlier<Self>>) -> Result<Proposal<()>, Error> {
        let (pair, instance) = (run.look()?, run.known()?);
        let folder = &instance.params.data_dir;
        match earlier {
            Some(earlier) if earlier.is_left_there(&pair) => return Ok(Proposal::FinishThere),
            Some(earlier) if earlier.is_here && is_left_running(&instance, &pair) => {
                return Ok(Proposal::Finish(Default::default()));
            }
            _ if pair.plain && init::has_cluster(&pair) => {
                return Ok(Proposal::Nothing("The pair has a cluster already.".into()));
            }
            _ => {}
        }
        let plan = init::check(&pair, &folder.display().to_string(), files::is_absent(folder))?;
        check_host(&instance).map(|()| Proposal::Begin(plan, ()))
    }

    fn next(&mut self, run: &mut Run, _: &JournalOf<Self>) -> Result<Next<Only>, Error> {
        let Some(data) = &self.made else { return Ok(Next::Do(Only {})) };
        let here = &run.look()?.here;
        let started = || Advice::see("podman-etcd status --watch").after("Pacemaker starts it from here.");
        let next = here.place.problem.clone().map_or_else(started, |problem| problem.cure);
        Ok(Next::Done(format!("{} is now {data}.", here.name), Some(next)))
    }

    fn act(&mut self, run: &mut Run, _: &(), _: &Only) -> Result<(), Error> {
        let instance = run.known()?;
        files::make_private_folder(&instance.params.data_dir)?;
        files::sync_folder(files::folder_of(&instance.params.data_dir))?;
        self.made = Some(run.unguarded(|_| make_cluster(&instance))?);
        Ok(())
    }
}

/// Whether a run that was killed has left its claim, and perhaps an etcd that Pacemaker does not know of.
pub fn is_left_running(instance: &Instance, pair: &rules::health::Pair) -> bool {
    let is_stopped = matches!(pair.here.place.state, NodeState::Disabled | NodeState::Online(Activity::Stopped));
    is_stopped
        && (pair.facts.here.published_active().is_some()
            || observe::process(&mut instance.agent(Deadline::after(PATIENCE))).known().is_some())
}

pub fn make_cluster(instance: &Instance) -> Result<Data, Error> {
    let data = instance.in_turn(|agent| bootstrap(agent, super::members::are_stopped(instance)))?;
    if data.role() != Some(Role::Alone) {
        let words = container::last_words(&instance.agent(Deadline::after(PATIENCE)));
        let why = format!("etcd did not come up{}", words.map(|it| format!(": {it}")).unwrap_or_default());
        let hint = format!("Mend that fault; `podman logs {}` has more. Then:", instance.params.name);
        return Err(Error::Unfinished(why, Some(Advice::run("podman-etcd init").after(hint))));
    }
    Ok(data)
}

/// Leaves data that any start takes up as the only voter, and no etcd that Pacemaker does not know of.
fn bootstrap(agent: &mut Agent, is_stopped: bool) -> Result<Data, Failure> {
    let runs = observe::process(agent).known().is_some();
    // An etcd that Pacemaker does not know of is that of a run that was killed.
    let is_left = runs && is_stopped;
    if runs && !is_left {
        return Err(Failure::Changed("the data directory"));
    }
    if is_left {
        container::terminate(agent, secs(10))?;
    }
    let is_blank = observe::stopped(agent).data.is_blank();
    let stage = if is_left { Stage::default() } else { agent.memo.state.stage };
    let made = if is_blank { clear_false_start(agent).and_then(|()| claim_and_launch(agent)) } else { Ok(()) };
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
    let (mut own, mut peer) = (Fact::not_asked(), None);
    while let Move::Publish(claim) = handshake::next(true, &own, peer.as_ref()) {
        signals::publish(agent, &claim)?;
        let reports = Reports::query(&agent.resource, agent.deadline)?;
        (own, peer) = (reports.of(&agent.node.name), agent.peer.as_ref().map(|peer| reports.of(&peer.name)));
    }
    if let Move::GiveUp(what) = handshake::next(true, &own, peer.as_ref()) {
        return Err(Failure::Changed(what));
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
