//! Folds records, in the order they were written, into what the log says in the end.

use std::collections::{BTreeMap, VecDeque};

use prost::Message;

use super::Examined;
use super::error::Damage;
use super::members::{Change, Members};
use super::wire::{Entry, HardState, Metadata, Record, Snapshot};
use rules::state::log::{ClusterId, Identity, Log, MemberId};

const MAX_CHANGE_BYTES: usize = 32 << 20;
const MAX_SNAPSHOT_RECORD_BYTES: usize = 16 << 10;
/// The most snapshots that may wait to count. Each takes a crash between a snapshot and the state that follows it.
const MAX_WAITING_SNAPSHOTS: usize = 64;

#[derive(Clone, Copy, Default)]
struct Position {
    index: u64,
    term: u64,
}

#[derive(Clone)]
pub struct Replay {
    pub metadata: Metadata,
    pub state: HardState,
    /// The newest snapshot that counts, and the members as of it.
    base: Position,
    members: Members,
    /// Snapshots above the commit index, which do not count yet.
    waiting: BTreeMap<u64, Snapshot>,
    /// The changes after `base`, by rising index.
    changes: VecDeque<(u64, Change)>,
    change_bytes: usize,
    /// The entries from this index to `last` were all seen.
    unbroken_from: u64,
    last: Position,
}

impl Replay {
    /// Begins a replay. `first_index` is the one in the name of the first segment to be read.
    pub fn new(metadata: Metadata, first_index: u64) -> Self {
        Self {
            metadata,
            state: HardState::default(),
            base: Position::default(),
            members: Members::new(MemberId(metadata.member)),
            waiting: BTreeMap::new(),
            changes: VecDeque::new(),
            change_bytes: 0,
            unbroken_from: first_index,
            last: Position { index: first_index.saturating_sub(1), term: 0 },
        }
    }

    pub fn feed(&mut self, record: Record) -> Result<(), Damage> {
        match record.kind {
            Record::ENTRY => return self.append(Entry::decode(record.data)?),
            Record::STATE => self.state = decode_state(&record.data)?,
            Record::SNAPSHOT if record.data.len() > MAX_SNAPSHOT_RECORD_BYTES => {
                return Err(Damage::OverLimit { what: "a member list in bytes", limit: MAX_SNAPSHOT_RECORD_BYTES });
            }
            Record::SNAPSHOT => {
                let snapshot = Snapshot::decode(record.data)?;
                self.waiting.insert(snapshot.index, snapshot);
                if self.waiting.len() > MAX_WAITING_SNAPSHOTS {
                    self.waiting.pop_first();
                }
            }
            Record::METADATA if Metadata::decode(record.data)? != self.metadata => return Err(Damage::OtherMember),
            Record::METADATA | Record::CRC_SEED => {}
            number => return Err(Damage::UnknownType { what: "record", number }),
        }
        while let Some(oldest) = self.waiting.first_entry().filter(|oldest| *oldest.key() <= self.state.commit) {
            let snapshot = oldest.remove();
            self.rebase(snapshot)?;
        }
        Ok(())
    }

    fn append(&mut self, entry: Entry) -> Result<(), Damage> {
        let index = entry.index;
        // Raft counts both from 1.
        if index == 0 || entry.term == 0 {
            return Err(Damage::Undecodable);
        }
        if index < self.unbroken_from || index - 1 > self.last.index {
            self.unbroken_from = index;
        }
        self.last = Position { index, term: entry.term };
        self.drop_changes_after(index - 1);
        if let Some(change) = Change::in_entry(entry)?.filter(|_| index > self.base.index) {
            self.change_bytes += change.weight();
            self.changes.push_back((index, change));
        }
        if self.change_bytes > MAX_CHANGE_BYTES {
            return Err(Damage::OverLimit { what: "the size of the membership changes", limit: MAX_CHANGE_BYTES });
        }
        Ok(())
    }

    fn rebase(&mut self, snapshot: Snapshot) -> Result<(), Damage> {
        // Before 3.5 a snapshot lists no members, and only the entries can tell.
        let Some(listed) = snapshot.members.filter(|_| snapshot.index > self.base.index) else { return Ok(()) };
        if self.misses_entries() || self.last.index < snapshot.index {
            self.members.note_missed_entries();
        }
        self.apply_changes_up_to(snapshot.index)?;
        self.members.adopt(&listed)?;
        self.base = Position { index: snapshot.index, term: snapshot.term };
        // Terms never fall along a log: later entries of an older term lost to the leader that sent this snapshot.
        if self.last.index <= self.base.index || (1..self.base.term).contains(&self.last.term) {
            self.drop_changes_after(self.base.index);
            self.unbroken_from = self.unbroken_from.min(self.base.index);
            self.last = self.base;
        }
        Ok(())
    }

    /// The log's summary, but for what only its files can tell.
    pub fn finish(mut self) -> Result<Examined, Damage> {
        if self.misses_entries() {
            return Err(Damage::MissingEntries { index: self.unbroken_from });
        }
        let commit = self.state.commit;
        let last = if self.last.index > self.base.index { self.last } else { self.base };
        if !(self.base.index..=last.index).contains(&commit) {
            return Err(Damage::CommitOutside { commit, first: self.base.index, last: last.index });
        }
        self.apply_changes_up_to(commit)?;
        let committed = self.members.clone();
        self.apply_changes_up_to(last.index)?;
        let log = Log {
            identity: Identity { cluster: ClusterId(self.metadata.cluster), member: MemberId(self.metadata.member) },
            commit,
            last_term: last.term,
            last_index: last.index,
            committed: committed.roster(),
            latest: self.members.roster(),
            removed: self.members.own_removed,
        };
        let members = committed.into_details().chain(self.members.into_details()).collect();
        let (snapshot_index, term) = (self.base.index, self.state.term);
        Ok(Examined { log, segments: Vec::new(), snapshot_index, term, torn: false, members })
    }

    /// Whether a crash kept a received snapshot from counting, and the last entries conflict with it.
    pub fn tail_is_superseded(&self) -> bool {
        self.waiting.range(..=self.last.index).any(|(_, snapshot)| snapshot.term > self.last.term)
    }

    fn misses_entries(&self) -> bool {
        self.unbroken_from.saturating_sub(1) > self.base.index
    }

    fn apply_changes_up_to(&mut self, index: u64) -> Result<(), Damage> {
        let due = self.changes.partition_point(|(at, _)| *at <= index);
        for (_, change) in self.changes.drain(..due) {
            self.change_bytes -= change.weight();
            self.members.apply(change)?;
        }
        Ok(())
    }

    fn drop_changes_after(&mut self, index: u64) {
        while let Some((_, change)) = self.changes.back().filter(|(at, _)| *at > index) {
            self.change_bytes -= change.weight();
            self.changes.pop_back();
        }
    }
}

/// Decodes a state, and refuses an entry that passes for one. No checksum covers a record's type, and one flipped bit
/// there turns an entry into a state.
fn decode_state(data: &[u8]) -> Result<HardState, Damage> {
    let state = HardState::decode(data)?;
    let is_an_entry = data.len() > state.encoded_len() || (state.term == 0 && state.commit > 0);
    if is_an_entry { Err(Damage::Undecodable) } else { Ok(state) }
}
