//! Appends the state record that commits the whole log.
//!
//! A stored commit index lags behind what clients were told, and `force-new-cluster` drops every entry beyond it.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use prost::Message;

use super::error::{Damage, WalError};
use super::lock::Locked;
use super::wire::{HardState, Record};
use super::{hole, scan, segment};
use crate::files::failed_to;
use rules::state::log::Log;

/// Returns how many entries lay beyond the stored commit index. The stored term rises by `raise`.
pub fn commit(data_dir: &Path, raise: u64) -> Result<u64, WalError> {
    let segments = segment::list(data_dir)?;
    let locks = segments.iter().map(Locked::take).collect::<Result<Vec<_>, _>>()?;
    let (Some(last), Some(Locked(file))) = (segments.last(), locks.last()) else {
        return Err(WalError::Missing { path: segment::folder(data_dir) });
    };
    // Only a running etcd changes the list.
    if segment::list(data_dir)? != segments {
        return Err(WalError::Locked { path: segment::folder(data_dir) });
    }
    let scan = scan::needed(data_dir, &segments)?;
    hole::rule_out(last, scan.end)?;
    let log = &scan.examined.log;
    let saved = log.last_index - log.commit;
    if saved > 0 || raise > 0 {
        if saved > 0 && scan.tail_is_superseded {
            return Err(Damage::SupersededTail.at(&last.path, scan.end));
        }
        let record = Record::after(scan.crc, Record::STATE, committing(log, scan.state, raise).encode_to_vec());
        append(file, scan.end, &record).map_err(failed_to("write", &last.path))?;
    }
    // Also with nothing to save: an earlier call may have died between its write and its sync.
    file.sync_all().map_err(failed_to("sync", &last.path))?;
    Ok(saved)
}

fn committing(log: &Log, stored: HardState, raise: u64) -> HardState {
    // A crash can keep a new term's entries and lose the state behind them. etcd gives the entries that it forces
    // the stored term, which must not fall below theirs. The stored vote belongs to the older term.
    let (term, vote) = if stored.term < log.last_term { (log.last_term, 0) } else { (stored.term, stored.vote) };
    HardState { term: term.saturating_add(raise), vote: if raise > 0 { 0 } else { vote }, commit: log.last_index }
}

fn append(file: &File, end: u64, record: &Record) -> io::Result<()> {
    let frame = record.to_frame();
    let size = file.metadata()?.len().max(end + frame.len() as u64);
    // Cutting and regrowing the file zeroes what a torn write left. etcd allocates the space again when it starts.
    file.set_len(end)?;
    file.set_len(size)?;
    // The entries and the zeros must be on disk before the record that counts on them.
    file.sync_all()?;
    file.write_all_at(&frame, end)
}
