//! Has stateright search a model, up to the first broken property or the bound on states.

use std::hash::Hash;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use stateright::{Checker, Model};

use crate::property::Property;

/// This bound keeps a configuration within 4 GiB and ten minutes. A count gives the same answer on every machine,
/// which a clock would not. docs/safety.md has the cost of a state.
pub const MOST_STATES: usize = 16_000_000;

/// A model in one configuration.
pub trait System: Copy + Send + Sync + 'static {
    type State: Copy + Hash + PartialEq + Send + Sync;
    type Event: Copy + PartialEq;

    fn most_faults(&self) -> u8;
    fn start(&self) -> Self::State;
    fn events(&self, state: &Self::State, events: &mut Vec<Self::Event>);
    /// The result is `None` if the event cannot happen.
    fn after(&self, state: &Self::State, event: Self::Event) -> Option<Self::State>;
    fn broken(&self, state: &Self::State) -> Option<Property>;
    fn print(&self, broken: Property, trace: &Trace<Self>);
}

/// A trace holds each event with the state after it.
pub type Trace<S> = [(<S as System>::Event, <S as System>::State)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finding {
    Holds,
    /// No trace to another broken property is shorter.
    Breaks(Property),
    TooLarge,
}

pub struct Outcome<S: System> {
    pub states: usize,
    pub finding: Finding,
    pub trace: Vec<(S::Event, S::State)>,
}

struct Search<S> {
    system: S,
    most_states: usize,
    visited: AtomicUsize,
    finding: OnceLock<Finding>,
}

impl<S: System> Search<S> {
    fn goes_on(&self, state: &S::State) -> bool {
        let finding = if self.visited.fetch_add(1, Ordering::Relaxed) < self.most_states {
            self.system.broken(state).map(Finding::Breaks)
        } else {
            Some(Finding::TooLarge)
        };
        finding.inspect(|&finding| _ = self.finding.set(finding)).is_none()
    }
}

impl<S: System> Model for Search<S> {
    type State = S::State;
    type Action = S::Event;

    fn init_states(&self) -> Vec<S::State> {
        vec![self.system.start()]
    }

    fn actions(&self, state: &S::State, events: &mut Vec<S::Event>) {
        self.system.events(state, events);
    }

    fn next_state(&self, state: &S::State, event: S::Event) -> Option<S::State> {
        self.system.after(state, event)
    }

    /// stateright stops at the very state that breaks its only property. With several, it would search on for a while.
    fn properties(&self) -> Vec<stateright::Property<Self>> {
        vec![stateright::Property::always("the search goes on", Self::goes_on)]
    }
}

/// The search is breadth first, so that a trace is short. Each has a thread of its own, and with it fresh caches.
pub fn check<S: System>(system: S, most_states: usize) -> Outcome<S> {
    let search = Search { system, most_states, visited: AtomicUsize::new(0), finding: OnceLock::new() };
    let checker = search.checker().threads(1).spawn_bfs().join();
    let steps = checker.discoveries().into_values().next().map(|path| path.into_vec()).unwrap_or_default();
    Outcome {
        states: checker.unique_state_count(),
        finding: checker.model().finding.get().copied().unwrap_or(Finding::Holds),
        trace: steps.windows(2).filter_map(|pair| Some((pair[0].1?, pair[1].0))).collect(),
    }
}
