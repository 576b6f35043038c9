//! `stop`. A failed stop fences the node, so only two things must succeed: giving up the permit, and ending etcd.

use std::time::{Duration, Instant};

use super::call::Call;
use super::exit::{Code, Exit};
use super::watchdog;
use crate::deadline::{Deadline, secs};
use crate::engine::act::{self, container, signals};
use crate::engine::agent::Agent;
use crate::engine::failure::Failure;
use crate::engine::{drive, observe};
use crate::sys::host::process::Process;
use crate::sys::pacemaker::attributes;
use crate::sys::pacemaker::cib::{self, Cib};
use crate::sys::podman;
use crate::{files, log};
use rules::actions::stop::{self, PHASES, Parting, Phase};
use rules::decide;
use rules::memory::Followed;
use rules::memory::{Since, Stage};
use rules::observe::Patience;
use rules::state::attributes::{Attribute, Attributes};
use rules::state::fact::Fact;

/// The most time that one phase gets of a long timeout.
const LONGEST_SHARE: Duration = secs(12);
/// The time that is kept after the grace, for an etcd that is slow to die, and for the offer.
const AFTER_GRACE: Duration = secs(8);
/// The time that the CIB gets to answer. Without the answer the member stays in the list, which is safe.
const CIB_ANSWERS: Duration = secs(2);
const FOR_OFFER: Duration = secs(2);

pub fn stop(call: &Call) -> Exit {
    log_lists(call);
    go_through_phases(&mut call.lenient_agent(), call).map_or_else(|error| Code::Error.because(error), Exit::from)
}

fn go_through_phases(agent: &mut Agent, call: &Call) -> Result<Code, Failure> {
    let whole = agent.deadline;
    let share = |parts: u32| whole.within((call.timeout / parts).min(LONGEST_SHARE));
    let _lock = agent.store.lock(share(10)).inspect_err(|error| log::warn(error));
    agent.memo = agent.store.memo();
    let (mut was_launched, mut grace) = (false, Duration::ZERO);
    for phase in PHASES {
        agent.deadline = whole;
        match phase {
            Phase::DropPermit => agent.store.drop_permit()?,
            Phase::TakeLeave => {
                agent.deadline = share(8);
                let runs = observe::process(agent).known().is_some();
                (was_launched, agent.deadline) = (agent.memo.state.stage == Stage::Launched, share(4));
                release_peer(agent, call).unwrap_or_else(log::warn);
                grace = if runs { take_leave(agent, call) } else { Duration::ZERO };
            }
            Phase::EndEtcd => {
                end_etcd(agent, grace.min(whole.keeping((call.timeout / 4).min(AFTER_GRACE)).left()), share)?;
                watchdog::goal_reached();
            }
            Phase::Unforce => {
                act::carry_out(agent, &stop::unforcing(&agent.store.record().into())).unwrap_or_else(log::warn)
            }
            Phase::Offer => offer(agent),
            Phase::Tidy => tidy_attributes(agent, was_launched).unwrap_or_else(log::warn),
        }
    }
    agent.store.save_memo(&agent.memo).unwrap_or_else(log::warn);
    Ok(Code::Success)
}

/// Logs how many instances are active and stopping. OpenShift's tests look for these words.
pub fn log_lists(call: &Call) {
    let [active, stopping] = ["active_resource", "stop_resource"].map(|list| call.listed(list).len());
    log::info(format_args!("found {active} active etcd resources and {stopping} stopping etcd resources"));
}

fn peer_stays(agent: &Agent, call: &Call) -> bool {
    call.lists_peer(agent, "active") && !call.lists_peer(agent, "stop")
}

fn release_peer(agent: &mut Agent, call: &Call) -> Result<(), Failure> {
    let (stance, record) = (observe::witness(agent).and_then(|it| it.published()), Fact::from(agent.store.record()));
    act::carry_out(agent, &stop::releasing(stance, &record, peer_stays(agent, call)))
}

/// Does what this member owes its peer before it stops, and returns how long etcd may take to stop by itself.
fn take_leave(agent: &mut Agent, call: &Call) -> Duration {
    let began = Instant::now();
    let peer_stays = peer_stays(agent, call);
    let attributes = Cib::query(agent.deadline.within(CIB_ANSWERS)).ok().map(|cib| attributes_in(&cib, agent));
    let etcd = observe::etcd::ask_with(agent, &agent.node, Patience::AMPLE);
    let Parting { rule, reason, leaves, sets_lock, effects } =
        stop::parting(&etcd, peer_stays, attributes.as_ref().filter(|_| peer_stays));
    log::info(format_args!("[{rule}] {reason}"));
    if sets_lock {
        let lock = (Attribute::RemovalLock, Some(jiff::Timestamp::now().as_second().to_string()));
        attributes::write(&agent.resource, &agent.node.name, &lock, agent.deadline).unwrap_or_else(log::warn);
    }
    let result = act::carry_out(agent, &effects).inspect_err(|error| log::warn(error));
    let reason = result.as_ref().map_or_else(|error| format!("{reason}, which failed: {error}"), |()| reason.into());
    drive::remember(agent, rule, &format!("stopping: {reason}"), began.elapsed(), None);
    stop::grace(&etcd, leaves && result.is_ok(), agent.params.force_kill, attributes.as_ref())
}

fn end_etcd(agent: &mut Agent, grace: Duration, share: impl Fn(u32) -> Deadline) -> Result<(), Failure> {
    container::terminate(agent, grace)?;
    // This also ends a container that a killed action left starting, and has podman clean up.
    podman::stop(&agent.params.name, Duration::ZERO, share(8).min(agent.deadline.keeping(FOR_OFFER)))
        .unwrap_or_else(log::warn);
    if let Some(process) = Process::with_argument(&agent.config_argument()) {
        agent.memo.state.follow(Followed::Etcd { process: process.into(), answered: false, adopted: true });
    }
    container::kill(agent)
}

/// Forgets the run, and offers the data to the peer. etcd must be down, with no permit that counts.
pub fn offer(agent: &mut Agent) {
    for effect in stop::CLOSING {
        act::carry_out(agent, &[effect]).unwrap_or_else(log::warn);
    }
    files::remove(&agent.store.last_running).map(drop).unwrap_or_else(log::warn);
    let memo = &mut agent.memo;
    (memo.failure, memo.notes.rejoin_problem, memo.controller) = (None, None, Process::controller());
    if memo.controller.is_some() && agent.is_in_map() {
        let offer = observe::stopped(agent).offer(false);
        // Without it, a peer that misses the notification cannot go on.
        signals::publish(agent, &offer).or_else(|_| signals::publish(agent, &offer)).unwrap_or_else(log::warn);
    }
}

fn attributes_in(cib: &Cib, agent: &Agent) -> Attributes {
    cib.attributes(&agent.resource, &agent.node.name, agent.peer.as_ref().map_or("", |peer| &peer.name))
}

fn tidy_attributes(agent: &mut Agent, was_launched: bool) -> Result<(), Failure> {
    let cib = (agent.memo.controller.is_some() && agent.is_in_map()).then(|| Cib::query(agent.deadline)).transpose();
    let current = Fact::from(cib.as_ref().map(|cib| cib.as_ref().map(|cib| attributes_in(cib, agent))));
    act::carry_out(agent, &stop::dropping_orders(was_launched, agent.memo.state.own_claim, &current))?;
    let Some((cib, current)) = cib?.zip(current.known()) else { return Ok(()) };
    avert_ban(agent, &cib)?;
    agent.revision_is_due = true;
    signals::set_attributes(agent, &decide::at_stop(&observe::stopped(agent), current))
}

fn avert_ban(agent: &Agent, cib: &Cib) -> Result<(), Failure> {
    let threshold = cib.meta(&agent.resource, "migration-threshold").map(cib::score).filter(|limit| *limit > 0);
    let counts = cib.fail_counts(&agent.resource, &agent.node.name);
    let total: u64 = counts.iter().map(|(_, count)| count).sum();
    if !stop::averts_ban(agent.memo.age(Since::StartFailed), total, threshold.unwrap_or(cib::score("INFINITY"))) {
        return Ok(());
    }
    log::info(format_args!("resetting a fail count of {total}, so that the start is tried again"));
    Ok(counts.iter().try_for_each(|(name, _)| attributes::reset_fail_count(&agent.node.name, name, agent.deadline))?)
}
