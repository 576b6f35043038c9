use std::fs;

use prost::Message;
use tempfile::TempDir;

use super::writer::Proposal::{Learner, Remove};
use super::writer::{CLUSTER, OWN, PEER, Writer};
use super::{examined, flip_bit, overwrite, roster, truncate};
use crate::sys::etcd::wal::wire::{Record, Snapshot};
use crate::sys::etcd::wal::{in_use, read};
use rules::state::log::{ClusterId, Identity, Log, MemberId};

#[test]
fn finds_no_log_where_there_is_no_segment() {
    let dir = TempDir::new().unwrap();
    assert_eq!(read(&dir.path().join("absent")).unwrap(), None);
    fs::create_dir_all(dir.path().join("member/wal")).unwrap();
    fs::write(dir.path().join("member/wal/0.tmp"), "x").unwrap();
    fs::write(dir.path().join("member/wal/0000000000000000-0000000000000000.wal.broken"), "x").unwrap();
    assert_eq!(read(dir.path()).unwrap(), None);
    assert!(!in_use(dir.path()).unwrap());
}

#[test]
fn an_unreachable_log_is_neither_absent_nor_damaged() {
    let dir = TempDir::new().unwrap();
    let [file, link, fifo] = ["file", "link", "fifo"].map(|name| dir.path().join(name));
    fs::write(&file, "").unwrap();
    std::os::unix::fs::symlink("unmounted", &link).unwrap();
    fs::create_dir_all(fifo.join("member/wal")).unwrap();
    let segment = fifo.join("member/wal/0000000000000000-0000000000000000.wal");
    nix::unistd::mkfifo(&segment, nix::sys::stat::Mode::S_IRWXU).unwrap();
    for (data_dir, cause) in [(file, "Not a directory"), (link, "broken symbolic link"), (fifo, "not a regular file")] {
        let error = read(&data_dir).unwrap_err();
        assert!(!error.is_damage() && error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn a_log_without_entries_has_an_identity_and_no_members() {
    let expected = Log {
        identity: Identity { cluster: ClusterId(CLUSTER), member: MemberId(OWN) },
        commit: 0,
        last_term: 0,
        last_index: 0,
        committed: roster(&[], &[]),
        latest: roster(&[], &[]),
        removed: false,
    };
    assert_eq!(read(Writer::empty().dir()).unwrap(), Some(expected));
}

#[test]
fn an_overwritten_entry_takes_all_later_ones_with_it() {
    let mut wal = Writer::pair();
    wal.put(1, 9).propose(&[Learner(3, 'c'), Remove(OWN)]).put(4, 9).cut();
    (wal.index, wal.term) = (2, 2);
    let log = examined(wal.put(1, 9).dir()).log;
    assert_eq!((log.commit, log.last_index, log.last_term), (2, 3, 2));
    assert_eq!((log.latest, log.removed), (roster(&[OWN, PEER], &[]), false));
}

#[test]
fn a_received_snapshot_stands_for_the_entries_it_skips() {
    let mut wal = Writer::empty();
    wal.term = 7;
    let log = examined(wal.receive(900, &[PEER], &[OWN]).dir()).log;
    assert_eq!((log.commit, log.last_index, log.last_term), (900, 900, 7));
    assert_eq!(log.committed, roster(&[PEER], &[OWN]));
    assert_eq!(examined(wal.put(2, 9).dir()).log.last_index, 902);
}

#[test]
fn a_received_snapshot_voids_later_entries_of_an_older_term() {
    let mut wal = Writer::pair();
    wal.put(8, 9).propose(&[Remove(PEER)]).term = 2;
    let log = examined(wal.receive(6, &[OWN, PEER], &[]).dir()).log;
    assert_eq!((log.last_index, log.last_term, log.latest), (6, 2, roster(&[OWN, PEER], &[])));
}

#[test]
fn a_snapshot_above_the_commit_index_does_not_count() {
    let found = examined(Writer::pair().snapshot(900, 3, &[PEER], &[]).dir());
    assert_eq!((found.snapshot_index, found.log.last_index), (0, 2));
    assert_eq!((found.log.latest, found.log.removed), (roster(&[OWN, PEER], &[]), false));
}

#[test]
fn a_snapshot_without_a_member_list_leaves_it_to_the_entries() {
    let old = Snapshot { index: 2, term: 1, members: None }.encode_to_vec();
    assert_eq!(examined(Writer::pair().record(Record::SNAPSHOT, old).dir()).log.latest, roster(&[OWN, PEER], &[]));
}

#[test]
fn segments_before_the_snapshot_are_not_read() {
    let mut wal = Writer::pair();
    wal.put(3, 99).commit().cut().put(3, 99).commit().cut().snapshot(7, 1, &[OWN, PEER], &[]).put(1, 9);
    flip_bit(&wal.segments[0], 300, 0);
    let found = examined(wal.dir());
    assert_eq!(found.segments.iter().map(|segment| segment.read).collect::<Vec<_>>(), [false, true, true]);
    assert_eq!((found.snapshot_index, found.log.commit, found.log.last_index), (7, 8, 9));
}

#[test]
fn a_second_reading_skips_the_closed_segments_unless_they_have_changed() {
    use crate::sys::etcd::wal::bookmark::{TICK, find, stamps};
    let mut wal = Writer::pair();
    wal.put(3, 99).propose(&[Learner(3, 'c')]).cut().put(3, 99).commit().cut().put(1, 9);
    for closed in [2, 3] {
        std::thread::sleep(2 * TICK);
        let (dir, afresh) = (wal.dir(), || examined(wal.dir()));
        let expected = std::thread::scope(|scope| scope.spawn(afresh).join().unwrap());
        assert_eq!([examined(dir), examined(dir)], [expected.clone(), expected]);
        assert_eq!(find(&stamps(&super::segment::list(dir).unwrap())).unwrap().0, closed);
        wal.propose(&[Remove(3)]).commit().cut().put(1, 9);
    }
    flip_bit(&wal.segments[0], 300, 0);
    std::thread::sleep(2 * TICK);
    assert!(read(wal.dir()).unwrap_err().is_damage());
}

#[test]
fn snapshot_files_that_mislead_or_are_gone_change_nothing() {
    let mut wal = Writer::pair();
    wal.snapshot(2, 1, &[OWN, PEER], &[]).propose(&[Learner(3, 'c')]).commit().cut().put(2, 9);
    let expected = examined(wal.dir()).log;
    fs::write(wal.dir().join("member/snap/0000000000000009-0000000000000999.snap"), "").unwrap();
    assert_eq!(examined(wal.dir()).log, expected);
    fs::remove_dir_all(wal.dir().join("member/snap")).unwrap();
    assert_eq!(examined(wal.dir()).log, expected);
}

#[test]
fn a_last_record_with_a_blank_sector_is_a_torn_end() {
    let mut wal = Writer::pair();
    assert!(!examined(wal.put(1, 2000).commit().dir()).torn);
    overwrite(wal.last(), 1024, &[0; 512]);
    let found = examined(wal.dir());
    assert_eq!((found.torn, found.log.commit, found.log.last_index), (true, 2, 2));
}

#[test]
fn a_file_that_ends_inside_a_record_is_a_torn_end() {
    for kept in [100, 3] {
        let mut wal = Writer::pair();
        let start = wal.end;
        truncate(wal.put(1, 200).last(), start + kept);
        let found = examined(wal.dir());
        assert_eq!((found.torn, found.log.last_index), (true, 2));
    }
}
