//! The pair's lock. Commands start on both nodes without end, and each asks the shipped rules what to do.

mod command;
mod promises;
mod setup;
mod world;

pub use setup::cases;

use crate::check::{System, Trace};
use crate::property::Property;
use crate::world::SIDES;
use setup::Setup;
use world::{Event, What, World};

impl System for Setup {
    type State = World;
    type Event = Event;

    fn most_faults(&self) -> u8 {
        self.most_faults
    }

    fn start(&self) -> World {
        World::new(self.most_faults)
    }

    fn events(&self, _: &World, events: &mut Vec<Event>) {
        let all = What::ORDINARY.into_iter().chain(self.faults.iter().map(|&fault| What::Fault(fault)));
        events.extend(all.flat_map(|what| SIDES.map(|side| (side, what))));
    }

    fn after(&self, world: &World, event: Event) -> Option<World> {
        world.after(event, self)
    }

    fn broken(&self, world: &World) -> Option<Property> {
        promises::broken(world, self)
    }

    fn print(&self, _: Property, trace: &Trace<Setup>) {
        for &((side, what), world) in trace {
            let phase = world.commands[side as usize].map_or("no command".into(), |it| format!("{:?}", it.phase));
            println!("    {} {what:?}: {phase}; own and peer's claim {:?}", side.name(), world.claims.query(side));
        }
    }
}
