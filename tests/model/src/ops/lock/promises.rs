//! What the lock promises in each state, and once the faults stop and the nodes take turns.

use super::setup::Setup;
use super::world::{What, World};
use crate::property::Property;
use crate::world::SIDES;

/// This is far more than any command takes to get through the lock.
const MOST_ROUNDS: usize = 100;

pub fn broken(world: &World, setup: &Setup) -> Option<Property> {
    if world.has_two_holders() && !setup.allows_overlap() {
        return Some(Property::OneHolder);
    }
    if world.has_two_holders() && run(*world, &[], setup, |world| !world.has_two_holders()).is_none() {
        return Some(Property::OverlapEnds);
    }
    if world.is_idle() {
        return if world.is_turn_owed {
            Some(Property::OneGoesAhead)
        } else {
            (!is_free(world, setup)).then_some(Property::LockIsFreed)
        };
    }
    // Commands that wait for each other for ever never reach an idle state, where the rest is checked.
    finished(*world, setup).is_none().then_some(Property::OneGoesAhead)
}

/// Whether a command that asks alone goes ahead on either node, once the two are together again.
fn is_free(world: &World, setup: &Setup) -> bool {
    SIDES.into_iter().all(|side| {
        let together = run(*world, &[], setup, |world| world.claims.is_shared());
        let asking = together.and_then(|world| world.after((side, What::Starts), setup));
        let end = asking.and_then(|world| finished(World { is_turn_owed: true, ..world }, setup));
        end.is_some_and(|world| !world.is_turn_owed)
    })
}

fn finished(world: World, setup: &Setup) -> Option<World> {
    run(world, &[What::Finishes], setup, World::is_idle)
}

/// Returns the first state that `is_reached`. No command starts, and each turn begins with the events in `first`.
fn run(mut world: World, first: &[What], setup: &Setup, is_reached: impl Fn(&World) -> bool) -> Option<World> {
    const TURN: [What; 5] = [What::FencesPeer, What::Joins, What::Lapses, What::IsTold, What::Moves];
    for _ in 0..MOST_ROUNDS {
        for side in SIDES {
            for &what in first.iter().chain(&TURN) {
                for on in SIDES {
                    while world.claims.undelivered(on).next().is_some() {
                        world = world.after((on, What::UpdateArrives), setup)?;
                    }
                }
                if is_reached(&world) {
                    return Some(world);
                }
                world = world.after((side, what), setup).unwrap_or(world);
            }
        }
    }
    None
}
