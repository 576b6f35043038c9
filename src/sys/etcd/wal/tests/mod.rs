mod damage;
mod follow;
mod kills;
mod membership;
mod properties;
mod reading;
mod real_logs;
mod script;
pub mod server;
mod tail;
mod writer;

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::error::Damage;
use super::records::{Next, Records};
use super::segment::{self, Segment};
use super::wire::Record;
use super::{Examined, WalError};
use rules::state::log::{MemberId, Roster};

fn roster(voters: &[u64], learners: &[u64]) -> Roster {
    let set = |ids: &[u64]| ids.iter().copied().map(MemberId).collect();
    Roster { voters: set(voters), learners: set(learners) }
}

#[track_caller]
fn examined(data_dir: &Path) -> Examined {
    super::examine(data_dir).unwrap().unwrap()
}

#[track_caller]
fn damage_in(data_dir: &Path) -> Damage {
    match super::read(data_dir) {
        Err(WalError::Damaged { damage, .. }) => damage,
        other => panic!("expected damage, got {other:?}"),
    }
}

fn last_segment(data_dir: &Path) -> Segment {
    segment::list(data_dir).unwrap().pop().unwrap()
}

/// Each valid record, after the offsets where its frame starts and ends.
fn frames(segment: &Segment) -> Vec<(u64, u64, Record)> {
    let (mut records, mut frames, mut start) = (Records::open(segment, None).unwrap(), Vec::new(), 0);
    while let Next::Record(record) = records.next().unwrap() {
        frames.push((start, records.offset, record));
        start = records.offset;
    }
    frames
}

fn overwrite(path: &Path, offset: u64, bytes: &[u8]) {
    File::options().write(true).open(path).unwrap().write_all_at(bytes, offset).unwrap();
}

fn flip_bit(path: &Path, offset: u64, bit: u8) {
    let mut byte = [0];
    File::open(path).unwrap().read_exact_at(&mut byte, offset).unwrap();
    overwrite(path, offset, &[byte[0] ^ (1 << bit)]);
}

fn truncate(path: &Path, size: u64) {
    File::options().write(true).open(path).unwrap().set_len(size).unwrap();
}
