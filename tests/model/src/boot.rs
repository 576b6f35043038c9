//! corosync's wait for the peer after a boot, and the unit that ends it for the only voter.

use std::cell::RefCell;

use ahash::HashMap;
use rules::decide::Write;
use rules::ops::boot_alone::{self, Boot, Deed, GOING_ON, GRACE, Next, Prospect};
use rules::state::facts::{Facts, Occasion};

use crate::agent::facts;
use crate::agent::look::{Look, Reads};
use crate::guards::Guard;
use crate::property::Property;
use crate::setup::Setup;
use crate::world::{Quorum, SIDES, Side, Standing, World};

type Question = (Look, bool, bool);

thread_local! {
    static ANSWERS: RefCell<HashMap<Question, Option<Option<Write>>>> = RefCell::default();
}

impl World {
    /// An administrator who heeds the warning of an order boots the other node only beside the ordered one.
    pub fn power_on(&mut self, side: Side, setup: &Setup) -> bool {
        let peer = self[side.peer()];
        let is_in_force = peer.record.is_some_and(|record| record.outranks);
        // With a witness, the other node need stay off only until the order has been recorded.
        let is_overruled = (peer.attributes.force_new_cluster || is_in_force) && !(setup.witness && is_in_force);
        let is_kept_off = is_overruled && setup.order_must_win && !setup.lacks(Guard::KeptOffAfterOrder);
        if is_kept_off && self.severed {
            return false;
        }
        (self[side].powered, self[side].quorum) = (true, Quorum::Awaited(0));
        if is_kept_off {
            self.meet();
        }
        true
    }

    pub fn can_meet(&self) -> bool {
        let is_ready = |side: Side| self[side].is_online() || (self[side].powered && self.can_join(side));
        !self.severed && SIDES.into_iter().all(is_ready) && self.nodes.iter().any(|node| !node.is_online())
    }

    pub fn meet(&mut self) {
        for node in &mut self.nodes {
            (node.standing, node.quorum, node.booted_alone) = (Standing::Online, Quorum::Settled, false);
        }
        (self.lone_boots, self.partitioned, self.unseen) = (0, false, None);
    }

    /// The unit's next deed. Its grace may be over at any moment, as the peer can take any time to be heard.
    pub fn run_boot_unit(&mut self, side: Side, setup: &Setup) {
        let Quorum::Awaited(done) = self[side].quorum else { return };
        let Some(record) = (if done == 0 { self.may_boot_alone(side, setup) } else { Some(None) }) else { return };
        if let Some(Write::Record { number, entry, .. }) = record {
            self.write_witness(side, number, Some(entry), setup);
        }
        let data = self[side].rebuilt().unwrap_or(self[side].disk).wal();
        let is_too_young = self.store.is_some_and(|store| !store.covers_image);
        if done == 0 && !data.is_some_and(|wal| wal.is_current() || wal.excused || (wal.restored && is_too_young)) {
            self.flag(Property::OnlyServerBootsAlone);
        }
        self[side].quorum = Quorum::Awaited(done + 1);
        match GOING_ON[usize::from(done)] {
            Deed::RecordSpent => self[side].booted_alone = true,
            Deed::EndWait => self.end_wait(side),
        }
    }

    /// `None` if it may not, and otherwise the record that it creates first.
    fn may_boot_alone(&self, side: Side, setup: &Setup) -> Option<Option<Write>> {
        let mut look = Look::local(self, side, Occasion::Start, setup);
        look.read_on(self, Reads::ALL, None);
        // Without quorum a node hears nothing of Pacemaker on the other node.
        look.board = look.board.map(|board| board.alone());
        look.report = Some(None);
        let (spent, standby) = (self[side].booted_alone && !setup.lacks(Guard::BootsAloneOnce), self[side].standby);
        let ask = || {
            let boot =
                Boot { peer_heard: false, awaits_quorum: true, waited: GRACE, spent, has_witness: setup.witness };
            let problem = standby.then(|| "standby".into());
            let facts = Facts { chain: look.chain.map(|it| it.chain()).unwrap_or_default(), ..facts::facts(&look) };
            match boot_alone::next(boot, || Ok(Prospect { facts, fences_unseen_nodes: true, problem })) {
                Next::GoOn(preparation) => Some(preparation.record),
                Next::Rearm | Next::Wait(_) => None,
            }
        };
        let is_forced = setup.lacks(Guard::OnlyVoterBootsAlone) && !spent;
        if is_forced {
            return Some(None);
        }
        ANSWERS.with_borrow_mut(|known| *known.entry((look, spent, standby)).or_insert_with(ask))
    }

    pub fn come_online(&mut self, side: Side) {
        if self.store.is_some() && self[side].standing == Standing::Offline && self[side.peer()].is_online() {
            self.unseen = Some(side);
        }
        self[side].standing = Standing::Online;
        match self[side.peer()].standing {
            Standing::Online => self.partitioned = true,
            Standing::Lost | Standing::Offline => self[side.peer()].standing = Standing::Lost,
        }
    }

    fn end_wait(&mut self, side: Side) {
        self.come_online(side);
        self[side].quorum = Quorum::Settled;
        // A witness lets one node boot alone again and again. Only two that do so in turn make a loop.
        self.lone_boots += u8::from(self.store.is_none() || self[side.peer()].booted_alone);
        if usize::from(self.lone_boots) > SIDES.len() {
            self.flag(Property::NoFencingLoop);
        }
    }

    /// An administrator has made sure that the peer is off, unblocks quorum, and gives the order.
    pub fn order_alone(&mut self, side: Side) -> bool {
        let can = self[side].quorum == Quorum::Awaited(0) && !self[side.peer()].powered;
        if can {
            (self[side].standing, self[side].quorum) = (Standing::Online, Quorum::Settled);
            (self[side].attributes.force_new_cluster, self[side.peer()].standing) = (true, Standing::Offline);
        }
        can
    }
}
