//! The witness's store, and what the agent reads and writes there.

use std::time::Duration;

use rules::decide::{Write, witness};
use rules::fencing::gate::{self, Fencer, Gate};
use rules::state::facts::Occasion;
use rules::state::log::Identity;
use rules::state::witness::{Chain, ChainId, End, Entry, Link, Stance};

use crate::agent::facts::{self, number_of};
use crate::agent::look::{Look, Reads};
use crate::etcd::Disk;
use crate::guards::Guard;
use crate::setup::Setup;
use crate::shared::Shared;
use crate::world::{Instance, Quorum, Revision, SIDES, Side, World};

pub const CHAIN: ChainId = ChainId(1);

/// Only the chain's end is kept. A record's nonce is 1 if it was made after the rollback.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Store {
    pub is_down: bool,
    pub end: Link,
    /// An index has been stored that the disk image lacks.
    pub covers_image: bool,
    /// The end in a copy of the store, which may be put back.
    pub copy: Option<Link>,
    /// The number to which the store was rolled back.
    pub fork: Option<u32>,
    /// A creation that has timed out, and may still happen.
    pub late: Option<(u32, Entry)>,
}

/// What a node finds. `None` stands for a store that it cannot use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reading(pub Option<End>);

impl Reading {
    pub fn chain(self) -> Chain {
        self.0.map_or(Chain::Unusable("out of reach or rolled back".into()), Chain::Ends)
    }
}

impl Store {
    fn create(&mut self, number: u32, entry: Entry) -> bool {
        let is_free = number == self.end.number + 1;
        if is_free {
            self.end = Link { number, nonce: self.fork.is_some().into(), entry };
        }
        is_free
    }
}

impl World {
    pub fn edit_store<T>(&mut self, change: impl FnOnce(&mut Store) -> T) -> Option<T> {
        let mut store = *self.store?;
        let outcome = change(&mut store);
        self.store = Some(store.into());
        Some(outcome)
    }

    fn stance(&self, side: Side) -> Stance {
        self[side].stance.map(|it| *it).unwrap_or_default()
    }

    /// The stored index speaks only against an image. Against other stale logs it would hide a fault of the rules.
    pub fn reading(&self, side: Side, without: Option<Guard>) -> Option<Shared<Reading>> {
        let (store, stance) = (self.store?, self.stance(side));
        let notices = without != Some(Guard::RollbackIsNoticed);
        let is_short = notices && stance.seen.number.max(stance.past) > store.end.number;
        let rewritten = notices && store.fork.is_some_and(|fork| stance.seen.number > fork && stance.seen.nonce == 0);
        let is_image = self[side].disk.wal().is_some_and(|wal| wal.restored) && without != Some(Guard::StoredIndex);
        let index = if is_image && store.covers_image { Revision::Current.index() } else { 0 };
        let end = End { link: store.end, index, pulse: 0, rewritten };
        Some(Reading((!store.is_down && !is_short).then_some(end)).into())
    }

    /// Returns whether the write took effect.
    pub fn write_witness(&mut self, side: Side, number: u32, entry: Option<Entry>, setup: &Setup) -> bool {
        let is_stale = |disk: Disk| disk.wal().is_some() && !disk.is_current();
        let restored = self.nodes.iter().map(|node| node.disk).filter(|it| it.wal().is_some_and(|wal| wal.restored));
        let covers = self[side].disk.is_current() && restored.chain([self.image.disk]).any(is_stale);
        self[side].memo.witness_fails = self.store.is_some_and(|store| store.is_down);
        let write = |store: &mut Store| {
            if let Some(entry) = entry.filter(|_| setup.lacks(Guard::CreateIfAbsent) && number == store.end.number) {
                store.end.entry = entry;
                return true;
            }
            let is_done = !store.is_down && entry.map_or(number == store.end.number, |it| store.create(number, it));
            store.covers_image |= is_done && covers;
            is_done
        };
        self.edit_store(write).unwrap_or(false)
    }

    pub fn record_order(&mut self, side: Side, setup: &Setup) {
        let end = self.reading(side, setup.without).and_then(|it| it.0).filter(|end| !end.rewritten);
        let recorded = end.filter(|_| !setup.lacks(Guard::OrderIsRecorded)).and_then(|end| {
            self.edit_store(|store| store.create(end.link.number + 1, Entry::Ordered).then_some(store.end))?
        });
        let here = facts::here(&Look::local(self, side, Occasion::Start, setup));
        self[side].stance = here.witness.map(|witness| witness.after_order(recorded).into());
    }

    pub fn land_late_write(&mut self) {
        self.edit_store(|store| store.late.take().map(|(number, entry)| store.create(number, entry)));
    }

    /// Runs the shipped gate, as Pacemaker may at any time. Returns whether that creates a record.
    pub fn run_gate(&mut self, side: Side, setup: &Setup) -> bool {
        let (node, chain) = (self[side], self.reading(side, setup.without).map(|it| it.chain()).unwrap_or_default());
        let is_alone = node.record.is_some_and(|record| record.alone);
        let fencer = Fencer { stance: self.stance(side), holds_permit: node.permit.is_some(), is_alone };
        match Gate::default().next(&fencer, &chain, Duration::ZERO) {
            gate::Next::Contend(Write::Record { number, entry, .. }) => {
                self.edit_store(|store| store.create(number, entry)) == Some(true)
            }
            _ => false,
        }
    }

    /// A rollback that brings back a node which cannot see it is one of the stated ways to lose writes, and is left out.
    pub fn roll_store_back(&mut self) -> bool {
        let Some((store, copy)) = self.store.and_then(|store| Some((store, store.copy?))) else { return false };
        let is_misled = |side: Side| {
            let stance = self.stance(side);
            let is_revived = copy.entry.names(stance.member) && !store.end.entry.names(stance.member);
            is_revived && stance.seen.number.max(stance.past) <= copy.number
        };
        let can = copy != store.end && store.fork.is_none() && !SIDES.into_iter().any(is_misled);
        can && self.edit_store(|it| (it.end, it.copy, it.fork) = (copy, None, Some(copy.number))).is_some()
    }

    /// A sweep is due whenever it would find something new. One that would not only adds states.
    pub fn time_sweeps(&mut self, setup: &Setup) {
        let Some(store) = self.store else { return };
        for side in SIDES.into_iter().filter(|&side| self[side].task.occasion().is_none()).collect::<Vec<_>>() {
            let (stance, end) = (self.stance(side), self.reading(side, setup.without).and_then(|it| it.0));
            let has_news = match end {
                None => stance.reaches,
                Some(end) if end.rewritten => {
                    stance.reaches || (end.link.entry != stance.seen.entry && !end.link.entry.names(stance.member))
                }
                Some(end) => {
                    let has_image = self.image.of.is_some() && !self.image.disk.is_current();
                    !stance.reaches || end.link != stance.seen || (has_image && !store.covers_image)
                }
            };
            self[side].memo.consulted = !has_news;
        }
    }

    /// The numbers by which the witness and the stances know members on `side`.
    pub fn witnessed_numbers(&self, side: Side) -> Vec<u8> {
        let Some(store) = self.store else { return Vec::new() };
        let said = self.nodes.iter().flat_map(|node| [node.report, node.earlier_report.flatten(), node.memo.published]);
        let stored = self.nodes.iter().map(|node| node.stance).chain([self.image.stance]);
        let stances = Vec::from_iter(said.flatten().map(|it| it.stance()).chain(stored).flatten());
        let links = [Some(store.end), store.copy].into_iter().flatten().chain(stances.iter().map(|it| it.seen));
        let entries = links.map(|link| link.entry).chain(store.late.map(|(_, entry)| entry));
        let named = entries.flat_map(|entry| match entry {
            Entry::BothVote(_, members) => members.to_vec(),
            Entry::Alone(Identity { member, .. }) => vec![member],
            Entry::Begun | Entry::Ordered => Vec::new(),
        });
        let own = stances.iter().flat_map(|it| [Some(it.member.member), it.partner]).flatten();
        named.chain(own).filter(|id| facts::side_of(*id) == side).map(number_of).collect()
    }

    /// Whether a node that is at rest must serve: by its record, or as without a witness if it is not bound.
    pub fn must_serve_beside_witness(&self, side: Side, setup: &Setup) -> bool {
        let node = &self[side];
        let mut look = Look::local(self, side, Occasion::Notify, setup);
        look.read_on(self, Reads::ALL, None);
        let f = facts::facts(&look);
        let is_held_back = self.nodes.iter().any(|it| it.attributes.force_new_cluster) || f.here.dispute().is_some();
        let is_sound = node.disk.wal().is_some_and(|wal| wal.is_current() && !wal.crashes && wal.latest.votes(side));
        let end = look.chain.and_then(|it| it.0).filter(|end| !end.rewritten);
        let is_named = end.zip(f.here.identity()).is_some_and(|(end, me)| end.link.entry.names(me));
        let is_gone = !self.hears_peer(side);
        let wins = witness::relies(&f.here) && is_named && is_gone && node.powered;
        let is_fenced = is_gone && !self.device_is_dead && node.quorum == Quorum::Settled;
        let survives = node.permit.is_some() && node.instance == Instance::Started && !witness::is_bound(&f);
        is_sound && !node.standby && !is_held_back && (wins || (survives && is_fenced))
    }

    /// Whether both nodes rely on the witness, unless one of them cannot use it.
    pub fn is_armed_if_usable(&self, setup: &Setup) -> bool {
        let can_use = |side| self.reading(side, setup.without).and_then(|it| it.0).is_some_and(|end| !end.rewritten);
        !SIDES.into_iter().all(can_use) || SIDES.into_iter().all(|side| self.stance(side).relies)
    }

    /// An image that is younger than the last sweep can win, and its peer then cannot tell whether it has served.
    pub fn image_has_won(&self) -> bool {
        let has_won = |side: Side| self.store.is_some_and(|it| it.end.entry == Entry::Alone(self.stance(side).member));
        SIDES.into_iter().any(|side| self[side].disk.wal().is_some_and(|wal| wal.restored) && has_won(side))
    }

    pub fn witness_runs_away(&self, setup: &Setup) -> bool {
        let most = 6 + 4 * u32::from(setup.most_faults);
        self.store.is_some_and(|it| it.end.number > most) || SIDES.into_iter().any(|it| self.stance(it).asked > most)
    }

    /// Two clusters can come of an order that was not recorded, but one must stop once both see the witness.
    pub fn rivals_serve(&self) -> bool {
        self.store.is_some_and(|store| !store.is_down) && SIDES.into_iter().all(|side| self.serves_alone(side))
    }
}
