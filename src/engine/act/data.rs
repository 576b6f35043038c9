//! Rebuilds etcd's data, and moves it about.

use std::fs;
use std::path::Path;

use rules::ops::backup::ROOM_FOR_LOG;
use rules::state::data::Record;

use super::container;
use crate::deadline::secs;
use crate::engine::agent::Agent;
use crate::engine::failure::Failure;
use crate::files::{self, FileError, failed_to, remove_tree};
use crate::log;
use crate::sys::etcd::{snapshot, wal};
use crate::sys::host;
use crate::sys::host::program::{Problem, ProgramError};
use crate::sys::podman::helper::Helper;
use crate::sys::store::aside;

const BIN: &str = "discarded";

pub fn restore(agent: &mut Agent, bump: Option<u64>) -> Result<(), Failure> {
    let staging = agent.store.rebuilt();
    let helper = Helper::new(&agent.params.name, "rebuild");
    // A restore that a killed agent left running would go on writing there.
    helper.end(agent.deadline)?;
    agent.store.make_durable_folder()?;
    remove_tree(&staging)?;
    make_room(agent, stored_bytes(agent))?;
    let mut arguments = restoring(agent, &snapshot::database(&agent.params.data_dir), &staging, bump);
    arguments.push("--skip-hash-check".into());
    let options = ["--entrypoint=etcdutl", &helper.option()];
    let restored =
        container::run_once(agent, &agent.current_setup()?.0, &options, arguments.iter().map(String::as_str));
    agent.memo.state.cannot_bump = restored.as_ref().is_err_and(lacks_etcdutl);
    Ok(restored.map(drop)?)
}

/// The arguments with which `etcdutl` makes a cluster of this node alone.
pub fn restoring(agent: &Agent, database: &Path, data_dir: &Path, bump: Option<u64>) -> Vec<String> {
    let (name, url) = (&agent.node.name, agent.node.peer_url());
    let mut arguments = vec![
        "snapshot".into(),
        "restore".into(),
        database.display().to_string(),
        format!("--data-dir={}", data_dir.display()),
        format!("--name={name}"),
        format!("--initial-cluster={name}={url}"),
        format!("--initial-advertise-peer-urls={url}"),
        // The IDs derive from the token, and must differ from those of any earlier cluster.
        format!("--initial-cluster-token=podman-etcd-{}", jiff::Timestamp::now().as_nanosecond()),
    ];
    arguments.extend(bump.into_iter().flat_map(|by| [format!("--bump-revision={by}"), "--mark-compacted".into()]));
    arguments
}

pub fn lacks_etcdutl(error: &ProgramError) -> bool {
    matches!(&error.problem, Problem::Failed(status, words) if image_cannot_bump(status.code(), words))
}

/// Whether this failure shows that the image cannot raise the revision. podman exits 126 for its own passing faults
/// too. etcdutl before 3.5.10 lacks the flags.
fn image_cannot_bump(code: Option<i32>, words: &str) -> bool {
    (matches!(code, Some(126 | 127)) && words.contains("etcdutl")) || words.contains("unknown flag")
}

/// Removes rebuilt data that was never recorded, as it only takes room.
pub fn remove_unrecorded(agent: &Agent) -> Result<(), Failure> {
    let (seed, rebuilt) = (agent.store.record()?.filter(|record| record.seed.is_some()), agent.store.rebuilt());
    let is_other =
        |record: Record| wal::read(&rebuilt).is_ok_and(|log| log.is_none_or(|it| it.identity != record.identity));
    Ok(if seed.is_none_or(is_other) { remove_tree(&rebuilt) } else { Ok(()) }?)
}

pub fn take_staged(agent: &Agent) -> Result<(), FileError> {
    let (staged, rebuilt) = (agent.store.staged(), agent.store.rebuilt());
    remove_tree(&rebuilt)?;
    fs::rename(&staged, &rebuilt).map_err(failed_to("move", &staged))?;
    files::sync_folder(files::folder_of(&rebuilt))
}

pub fn record_restored(agent: &Agent, record: &Record) -> Result<(), Failure> {
    let staging = agent.store.rebuilt();
    let log = wal::read(&staging)?.ok_or(Failure::Changed("the rebuilt data"))?;
    // The old data may go once this record is there.
    let written = [snapshot::database(&staging), staging.join("member/snap"), staging.join("member"), staging];
    written.iter().try_for_each(|path| files::sync_folder(path))?;
    Ok(agent.store.save_record(&Record { identity: log.identity, ..*record })?)
}

pub fn move_restored_in(agent: &Agent) -> Result<(), FileError> {
    let (data_dir, staging) = (&agent.params.data_dir, agent.store.rebuilt());
    fs::rename(staging.join("member"), data_dir.join("member")).map_err(failed_to("move", &staging))?;
    files::sync_folder(data_dir)?;
    remove_tree(&staging)
}

pub fn set_aside(agent: &Agent) -> Result<(), FileError> {
    let aside = aside::set_aside(&agent.params, agent.deadline.keeping(secs(10)))?;
    aside.iter().for_each(|aside| log::info(format_args!("the old data is in {}", aside.display())));
    Ok(())
}

pub fn move_to_bin(agent: &Agent) -> Result<(), FileError> {
    let member = agent.params.data_dir.join("member");
    if member.try_exists().map_err(failed_to("find", &member))? {
        agent.store.make_durable_folder()?;
        empty_bin(agent)?;
        fs::rename(&member, agent.store.durable(BIN)).map_err(failed_to("discard", &member))?;
    }
    files::sync_folder(&agent.params.data_dir)
}

pub fn empty_bin(agent: &Agent) -> Result<(), FileError> {
    remove_tree(&agent.store.durable(BIN))
}

pub fn stored_bytes(agent: &Agent) -> u64 {
    snapshot::database(&agent.params.data_dir).metadata().map_or(0, |file| file.len())
}

/// Makes room for a database of this size. It deletes older copies if it must, but never the newest.
pub fn make_room(agent: &Agent, database: u64) -> Result<(), Failure> {
    check_room(agent, database).or_else(|_| {
        aside::prune(&agent.params, 1, None);
        check_room(agent, database)
    })
}

pub fn check_room(agent: &Agent, database: u64) -> Result<(), Failure> {
    let (folder, needed) = (&agent.params.data_dir, database.saturating_add(ROOM_FOR_LOG));
    let shortage = host::free_bytes(folder).filter(|free| *free < needed);
    shortage.map_or(Ok(()), |free| Err(Failure::DiskFull { folder: folder.clone(), free, needed }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_image_is_a_reason_to_leave_the_revision_unraised() {
        assert!(image_cannot_bump(Some(127), "Error: crun: executable file `etcdutl` not found in $PATH"));
        assert!(image_cannot_bump(Some(1), "Error: unknown flag: --bump-revision"));
        assert!(!image_cannot_bump(Some(126), "Error: container create failed (no logs from conmon)"));
    }
}
