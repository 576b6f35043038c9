use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use prost::Message;
use tempfile::TempDir;

use super::writer::Proposal::Remove;
use super::writer::{OWN, PEER, Writer};
use super::{examined, flip_bit, frames, last_segment, overwrite, truncate};
use crate::sys::etcd::wal::error::Damage;
use crate::sys::etcd::wal::lock::Locked;
use crate::sys::etcd::wal::wire::{HardState, Record};
use crate::sys::etcd::wal::{WalError, commit_tail, in_use, raise_term, segment};

fn last_state(wal: &Writer) -> HardState {
    let (_, _, record) = frames(&last_segment(wal.dir())).pop().unwrap();
    assert_eq!(record.kind, Record::STATE);
    HardState::decode(record.data).unwrap()
}

#[test]
fn commits_the_tail_once_and_keeps_term_vote_and_file() {
    let mut wal = Writer::pair();
    fs::set_permissions(wal.put(1, 9).cut().put(2, 9).last(), Permissions::from_mode(0o640)).unwrap();
    let file = || fs::metadata(wal.last()).map(|file| (file.ino(), file.mode(), file.len())).unwrap();
    let before = file();
    assert_eq!(commit_tail(wal.dir()).unwrap(), 3);
    assert_eq!((last_state(&wal), file()), (HardState { term: 1, vote: PEER, commit: 5 }, before));
    let patched = fs::read(wal.last()).unwrap();
    assert_eq!(commit_tail(wal.dir()).unwrap(), 0);
    assert_eq!(fs::read(wal.last()).unwrap(), patched);
}

#[test]
fn raises_the_term_also_where_nothing_is_left_to_commit() {
    let mut wal = Writer::pair();
    commit_tail(wal.put(1, 9).dir()).unwrap();
    raise_term(wal.dir()).unwrap();
    assert_eq!(last_state(&wal), HardState { term: 2, vote: 0, commit: 3 });
}

#[test]
fn committing_the_owners_removal_needs_no_segment_before_the_snapshot() {
    let mut wal = Writer::pair();
    wal.put(3, 99).commit().cut().put(3, 99).commit().snapshot(7, 1, &[OWN, PEER], &[]).propose(&[Remove(OWN)]);
    flip_bit(&wal.segments[0], 300, 0);
    assert_eq!(commit_tail(wal.dir()).unwrap(), 1);
    let log = examined(wal.dir()).log;
    assert_eq!((log.commit, log.removed), (9, true));
}

#[test]
fn raises_a_stored_term_that_lags_the_last_entry() {
    let mut wal = Writer::pair();
    wal.term = 4;
    assert_eq!(commit_tail(wal.put(1, 9).dir()).unwrap(), 1);
    assert_eq!(last_state(&wal), HardState { term: 4, vote: 0, commit: 3 });
}

#[test]
fn keeps_a_stored_term_that_is_ahead_of_the_last_entry() {
    let mut wal = Writer::pair();
    wal.put(1, 9).term = 4;
    assert_eq!(commit_tail(wal.commit_to(2).dir()).unwrap(), 1);
    assert_eq!(last_state(&wal), HardState { term: 4, vote: PEER, commit: 3 });
}

#[test]
fn zeroes_what_a_torn_write_left() {
    let mut wal = Writer::pair();
    overwrite(wal.put(1, 9).put(2, 2000).last(), 1024, &[0; 512]);
    assert_eq!(commit_tail(wal.dir()).unwrap(), 1);
    let (_, end, _) = frames(&last_segment(wal.dir())).pop().unwrap();
    assert!(fs::read(wal.last()).unwrap()[end as usize..].iter().all(|&byte| byte == 0));
    assert!(!examined(wal.dir()).torn);
}

#[test]
fn finishes_after_a_crash_at_any_point_of_its_own_write() {
    // The sizes move the record across a sector boundary.
    for size in (200..400).step_by(8) {
        let mut wal = Writer::pair();
        let before = fs::read(wal.put(1, size).last()).unwrap();
        commit_tail(wal.dir()).unwrap();
        let after = fs::read(wal.last()).unwrap();
        let cut = before[..wal.end as usize].to_vec();
        for left in [cut, [&after[..512], &before[512..]].concat(), [&before[..512], &after[512..]].concat()] {
            fs::write(wal.last(), left).unwrap();
            commit_tail(wal.dir()).unwrap();
            truncate(wal.last(), after.len() as u64);
            assert!(fs::read(wal.last()).unwrap() == after, "entry of {size} bytes");
        }
    }
}

#[test]
fn leaves_a_damaged_log_as_it_is() {
    let blank_sector = |wal: &Writer| overwrite(wal.last(), 1024, &[0; 512]);
    let flipped_bit = |wal: &Writer| flip_bit(wal.last(), 1024, 0);
    for spoil in [blank_sector, flipped_bit] {
        let mut wal = Writer::pair();
        spoil(wal.put(1, 9).put(1, 2000).commit().put(1, 9).commit().put(1, 9));
        let before = fs::read(wal.last()).unwrap();
        assert!(commit_tail(wal.dir()).unwrap_err().is_damage());
        assert_eq!(fs::read(wal.last()).unwrap(), before);
    }
}

#[test]
fn a_lock_on_any_segment_stops_it_but_not_the_reader() {
    let mut wal = Writer::pair();
    for segment in segment::list(wal.put(1, 9).cut().dir()).unwrap() {
        let _held = Locked::take(&segment).unwrap();
        assert!(in_use(wal.dir()).unwrap());
        let error = commit_tail(wal.dir()).unwrap_err();
        assert!(matches!(&error, WalError::Locked { path } if *path == segment.path) && !error.is_damage());
        assert_eq!(examined(wal.dir()).log.commit, 2);
    }
    assert!(!in_use(wal.dir()).unwrap());
}

#[test]
fn fails_where_there_is_no_log() {
    assert!(matches!(commit_tail(TempDir::new().unwrap().path()), Err(WalError::Missing { .. })));
}

#[test]
fn never_commits_entries_that_a_received_snapshot_contradicts() {
    let result = commit_tail(Writer::pair().put(8, 9).snapshot(6, 2, &[OWN, PEER], &[]).dir());
    assert!(matches!(result, Err(WalError::Damaged { damage: Damage::SupersededTail, .. })), "{result:?}");
    assert_eq!(commit_tail(Writer::pair().put(8, 9).snapshot(6, 1, &[OWN, PEER], &[]).dir()).unwrap(), 8);
}
