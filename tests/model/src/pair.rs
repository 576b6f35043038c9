//! The model of two nodes, Pacemaker and etcd, as the search sees it.

use crate::case::Case;
use crate::check::{System, Trace};
use crate::events::Event;
use crate::guards::Guard;
use crate::property::Property;
use crate::setup::{self, Setup};
use crate::witness::Store;
use crate::world::{SIDES, World, newest_order};
use crate::{recovery, trace};

pub fn small() -> Vec<Case> {
    cases(setup::small(), setup::weakened())
}

pub fn large() -> Vec<Case> {
    cases(setup::large(), setup::weakened_large())
}

fn cases(sound: Vec<Setup>, weakened: Vec<(Guard, Property, Setup)>) -> Vec<Case> {
    let guards = weakened.into_iter().flat_map(|(guard, harm, setup)| {
        let cases = Case::of_guard(guard, setup, Setup { without: Some(guard), ..setup }, harm);
        cases.map(|case| if setup.witness { case.about("witness") } else { case })
    });
    sound.into_iter().map(|setup| Case::sound(setup.name, setup)).chain(guards).collect()
}

impl System for Setup {
    type State = World;
    type Event = Event;

    fn most_faults(&self) -> u8 {
        self.most_faults
    }

    fn start(&self) -> World {
        let sound = Setup { without: None, ..*self };
        let store = self.witness.then(|| Store { is_down: self.suspended, ..Store::default() }.into());
        let mut world = recovery::at_rest(World { store, ..World::pair() }, &sound);
        assert!(world.is_whole(self), "a healthy pair does not come to rest");
        for &side in self.in_standby {
            world[side].standby = true;
        }
        let mut world = recovery::at_rest(world, &sound);
        for side in SIDES.into_iter().filter(|_| self.dark) {
            world.cut_power(side);
            world[side].standby = false;
        }
        if let Some(side) = self.ordered {
            world[side].attributes.force_new_cluster = true;
        }
        World { faults_left: self.most_faults, stalls_left: u8::from(!self.stalls.is_empty()), ..world }
    }

    fn events(&self, world: &World, events: &mut Vec<Event>) {
        world.events(self, events);
    }

    fn after(&self, world: &World, event: Event) -> Option<World> {
        world.after(event, self)
    }

    /// Rules that are misled need not recover, and a failure to do so would hide the harm that is looked for.
    fn broken(&self, world: &World) -> Option<Property> {
        if self.single_order && world.nodes.iter().any(|node| newest_order(node.record) > 1) {
            return Some(Property::OrderUsedOnce);
        }
        if world.witness_runs_away(self) {
            return Some(Property::WitnessComesToRest);
        }
        let must_recover = self.without.is_none() || self.lacks(Guard::RivalStops);
        let is_stuck = || must_recover && !recovery::recovers(world, self);
        world.broken.or_else(|| is_stuck().then_some(Property::Recovers))
    }

    fn print(&self, broken: Property, trace: &Trace<Setup>) {
        trace::print(broken, trace, self);
    }
}
