//! Carries effects out. Each is safe to repeat, and safe to be killed in.

mod awaiting;
pub mod container;
pub mod crash;
pub mod data;
mod election;
pub mod launch;
mod members;
pub mod signals;
pub mod trial;

use std::time::Duration;

use rules::effects::{Awaited, CLIENTS_RETRY, Effect, Ending, Launch, Note};

use super::agent::Agent;
use super::backup::descent;
use super::failure::Failure;
use super::{observe, witness};
use crate::deadline::secs;
use crate::log;
use crate::sys::etcd::wal;
use crate::sys::pacemaker::report;
use crate::sys::store::aside;
use container::Blueprint;

/// The grace of a brief ending. Open watches would hold a graceful stop up for 7 s and more, and etcd is safe to kill.
const BRIEF_GRACE: Duration = secs(1);
/// The time that etcd gets to write its database out. With no client connected, a stop waits only for the disk.
const FLUSH_GRACE: Duration = secs(15);

pub fn carry_out(agent: &mut Agent, effects: &[Effect]) -> Result<(), Failure> {
    let mut drawn = None;
    effects.iter().try_for_each(|effect| {
        apply(agent, effect, &mut drawn).inspect_err(|_| {
            if effect.is_vital() {
                agent.memo.note(Note::Crashed)
            }
        })
    })
}

/// Carries one effect out. `drawn` is the container that `config.yaml` has just been written for.
fn apply(agent: &mut Agent, effect: &Effect, drawn: &mut Option<Blueprint>) -> Result<(), Failure> {
    let no_config = || Failure::Changed("config.yaml");
    match effect {
        Effect::Publish(report) => signals::publish(agent, report)?,
        Effect::Offer => signals::publish(agent, &observe::stopped(agent).offer(false))?,
        Effect::ForgetReport(node) => report::forget(&agent.resource, node, agent.deadline)?,
        Effect::SetAttributes(changes) => signals::set_attributes(agent, changes)?,
        Effect::Overwrite(attributes, value) => signals::overwrite(agent, attributes, value)?,
        Effect::Remember(note) => {
            agent.memo.note(*note);
            if *note == Note::Claimed {
                agent.store.save_memo(&agent.memo)?;
            }
        }
        Effect::Passed(point) => crash::crash_point(point),

        Effect::SaveRecord(record) => agent.store.save_record(record)?,
        Effect::RemoveRecord => agent.store.remove_record()?,
        Effect::TakePermit(identity) => {
            let controller = agent.memo.controller.ok_or(Failure::Changed("Pacemaker's controller"))?;
            agent.store.take_permit(*identity, controller)?
        }
        Effect::DropPermit => agent.store.drop_permit()?,

        Effect::SaveStance(stance) => agent.store.save_stance(stance)?,
        Effect::Contend(record) => witness::write(agent, *record, true)?,
        Effect::WriteWitness(write) => witness::write(agent, *write, false).unwrap_or_else(log::debug),
        Effect::RecordOrder => witness::record_order(agent)?,

        Effect::RaiseTerm => wal::raise_term(&agent.params.data_dir)?,
        Effect::CommitTail => {
            let saved = wal::commit_tail(&agent.params.data_dir)?;
            log::info(format_args!("kept {saved} entries beyond the stored commit index"))
        }
        Effect::Restore(bump) => data::restore(agent, *bump).map(|()| descent::note_rebuilt(agent))?,
        Effect::TakeStaged => data::take_staged(agent)?,
        Effect::RecordRestored(record) => data::record_restored(agent, record)?,
        Effect::MoveRestoredIn => data::move_restored_in(agent)?,
        Effect::MoveDataAside => data::set_aside(agent)?,
        Effect::MoveDataToBin => data::move_to_bin(agent)?,
        Effect::EmptyBin => data::empty_bin(agent)?,
        Effect::PruneProven if agent.params.max_backup_snapshots == 0 => aside::prune(&agent.params, 0, None),
        Effect::PruneProven => {}

        Effect::CheckLink => members::check_link(agent)?,
        Effect::TryLaunch => trial::before_join(agent)?,
        Effect::MakeRoom(size) => data::make_room(agent, *size)?,
        Effect::HoldConfig => launch::hold_config(agent)?,
        Effect::WriteConfig(launch) => *drawn = Some(launch::configure(agent, launch)?),
        Effect::Unforce => _ = launch::unforce(agent)?,
        Effect::Settle(launch, version) => launch::settle(agent, launch, version.as_deref())?,
        Effect::RunEtcd => launch::run(agent, drawn.as_ref().ok_or_else(no_config)?)?,
        Effect::EndEtcd(Ending::Kill) => container::kill(agent)?,
        Effect::EndEtcd(Ending::Brief) => _ = container::terminate(agent, BRIEF_GRACE)?,
        Effect::EndEtcd(Ending::Flush) => container::flush(agent, FLUSH_GRACE)?,
        Effect::Await(awaited) => {
            let setup = &drawn.as_ref().ok_or_else(no_config)?.setup;
            match *awaited {
                Awaited::SoleVoter(mine) => election::of_sole_voter(agent, setup, mine),
                Awaited::Pair(mine, peers) => election::in_pair(agent, setup, mine, peers),
                Awaited::Status => awaiting::status(agent, setup),
                Awaited::PeerPort => awaiting::peer_port(agent, setup),
            }
        }
        Effect::AwaitLearner(launch) => {
            if awaiting::learner(agent, &drawn.as_ref().ok_or_else(no_config)?.setup) {
                log::info("the learner has its snapshot, but does not answer: restarting it in place");
                let config = Effect::WriteConfig(Launch { renew: false, corruption_check: false, ..*launch });
                carry_out(
                    agent,
                    &[Effect::EndEtcd(Ending::Kill), config, Effect::RunEtcd, Effect::Await(Awaited::Status)],
                )?
            }
        }

        Effect::Read => members::read(agent)?,
        Effect::HandOver(to) => members::hand_over(agent, *to).unwrap_or_else(log::warn),
        Effect::Linger => std::thread::sleep(CLIENTS_RETRY.min(agent.deadline.left() / 4)),
        Effect::AddLearner(via) => members::add_learner(agent, *via)?,
        Effect::Promote(via, member) => members::promote(agent, *via, *member)?,
        Effect::Remove(via, member) => members::remove(agent, *via, *member)?,
        Effect::Leave(member) => members::leave(agent, *member)?,
        Effect::Disarm => members::disarm(agent)?,
        Effect::Readdress(member, who) => members::readdress(agent, *member, *who)?,
    }
    Ok(())
}
