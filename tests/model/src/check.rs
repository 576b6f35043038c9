//! Hands a configuration to stateright.

use stateright::{Checker, HasDiscoveries, Model, Property};

use crate::events::Event;
use crate::recovery;
use crate::setup::Setup;
use crate::world::{Breach, SIDES, World};

pub const RECOVERS: &str = "recovers once the faults stop, as the screen says";

pub struct Outcome {
    pub states: usize,
    pub violation: Option<Violation>,
}

pub struct Violation {
    pub property: &'static str,
    /// Each event, with the state after it.
    pub trace: Vec<(Event, World)>,
}

impl Model for Setup {
    type State = World;
    type Action = Event;

    fn init_states(&self) -> Vec<World> {
        let sound = Setup { without: None, ..*self };
        let mut world = recovery::at_rest(World::pair(), &sound);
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
        vec![World { faults_left: self.most_faults, stalls_left: u8::from(!self.stalls.is_empty()), ..world }]
    }

    fn actions(&self, world: &World, events: &mut Vec<Event>) {
        if world.breach.is_none() {
            world.events(self, events);
        }
    }

    fn next_state(&self, world: &World, event: Event) -> Option<World> {
        world.after(event, self)
    }

    fn properties(&self) -> Vec<Property<Setup>> {
        use Breach::*;
        vec![
            Property::always("no acknowledged write is lost", |_, world: &World| {
                !matches!(world.breach, Some(LostWrite | OnlyCopySetAside))
            }),
            Property::always("never two clusters", |_, world: &World| world.breach != Some(TwoClusters)),
            Property::always("a patched log never resumes", |_, world: &World| world.breach != Some(PatchedLogResumed)),
            Property::always("never two reloads at once", |_, world: &World| world.breach != Some(TwoReloads)),
            Property::always("the ordered node wins", |_, world: &World| world.breach != Some(OrderUndone)),
            Property::always("the revision never goes back", |_, world: &World| world.breach != Some(RevisionWentBack)),
            Property::always("only a node that can serve boots alone", |_, world: &World| {
                world.breach != Some(StaleNodeFenced)
            }),
            Property::always("no fencing loop", |_, world: &World| world.breach != Some(FencingLoop)),
            Property::always(RECOVERS, |setup: &Setup, world: &World| {
                setup.without.is_some() || world.breach.is_some() || recovery::recovers(world, setup)
            }),
        ]
    }
}

/// Breadth first, so that a trace is short. Each call has a thread of its own, and with it fresh caches.
pub fn check(setup: Setup) -> Outcome {
    let checker = setup.checker().threads(1).finish_when(HasDiscoveries::Any).spawn_bfs().join();
    let violation = checker.discoveries().into_iter().min_by_key(|(name, _)| (*name == RECOVERS, *name));
    let violation = violation.map(|(property, path)| {
        let steps = path.into_vec();
        let trace = steps.windows(2).filter_map(|pair| Some((pair[0].1?, pair[1].0))).collect();
        Violation { property, trace }
    });
    Outcome { states: checker.unique_state_count(), violation }
}
