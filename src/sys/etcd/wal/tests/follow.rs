use super::writer::{OWN, PEER, Writer};
use crate::sys::etcd::wal::{Position, WalError, find_stretch};

/// The index and the term of each entry after `first`, and where the last is.
fn stretch(wal: &Writer, first: u64, last: u64, hint: Option<Position>) -> Option<(Vec<(u64, u64)>, Position)> {
    let (stretch, mut entries) = (find_stretch(wal.dir(), first, last, hint).unwrap()?, Vec::new());
    let read = stretch.read(|entry| {
        entries.push((entry.index, entry.term));
        Ok::<_, WalError>(())
    });
    read.map(|()| Some((entries, stretch.end))).unwrap()
}

#[test]
fn takes_the_last_version_of_each_entry_across_segments() {
    let mut wal = Writer::pair();
    wal.put(5, 9).cut();
    (wal.index, wal.term) = (4, 2);
    wal.put(4, 9);
    assert_eq!(stretch(&wal, 3, 6, None).unwrap().0, [(4, 1), (5, 2), (6, 2)]);
    assert_eq!(stretch(&wal, 6, 6, None).unwrap().0, []);
    (wal.index, wal.term) = (6, 3);
    assert_eq!(stretch(wal.put(1, 9), 3, 8, None), None, "entry 8 has been taken back");
}

#[test]
fn goes_on_from_where_it_ended_and_needs_no_such_hint() {
    let mut wal = Writer::pair();
    let (_, end) = stretch(wal.put(3, 9), 2, 5, None).unwrap();
    wal.put(1, 9).cut().put(1, 9);
    let found = stretch(&wal, 5, 7, Some(end));
    assert_eq!(found.as_ref().unwrap().0, [(6, 1), (7, 1)]);
    let (_, foreign) = stretch(Writer::pair().put(3, 77), 2, 5, None).unwrap();
    assert_eq!([stretch(&wal, 5, 7, Some(foreign)), stretch(&wal, 5, 7, None)], [found.clone(), found]);
    super::flip_bit(&wal.segments[0], 100, 0);
    assert!(find_stretch(wal.dir(), 5, 7, Some(end)).is_ok_and(|it| it.is_some()), "it has read the old entries again");
}

#[test]
fn a_snapshot_from_the_leader_and_a_purged_segment_are_gaps() {
    let mut wal = Writer::pair();
    wal.put(2, 9).receive(50, &[OWN, PEER], &[]).put(2, 9).cut().put(2, 9);
    assert_eq!([stretch(&wal, 3, 52, None), stretch(&wal, 50, 52, None)], [None, None]);
    assert_eq!(stretch(&wal, 51, 53, None).unwrap().0, [(52, 1), (53, 1)]);
    std::fs::remove_file(&wal.segments[0]).unwrap();
    assert_eq!(stretch(&wal, 51, 53, None), None);
}
