//! Runs one configuration, and holds what is found against what must be found.

use std::fmt::Debug;
use std::time::Instant;

use crate::check::{self, Finding, MOST_STATES, System};
use crate::property::Property;

pub struct Case {
    pub name: String,
    run: Box<Run>,
}

/// This hides which model a case is of, so that all cases fit in one list.
type Run = dyn Fn(&str, Traces) -> bool;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Traces {
    All,
    OfFailures,
}

impl Case {
    pub fn sound(name: &str, system: impl System) -> Case {
        Case::expecting(name.into(), system, Finding::Holds)
    }

    /// A guard has two cases, because harm that comes with the guard in as well would show nothing about it.
    pub fn of_guard<S: System>(guard: impl Debug, with: S, without: S, harm: Property) -> [Case; 2] {
        [
            Case::expecting(format!("with {guard:?}"), with, Finding::Holds),
            Case::expecting(format!("without {guard:?}"), without, Finding::Breaks(harm)),
        ]
    }

    pub fn about(self, subject: &str) -> Case {
        Case { name: format!("{subject}, {}", self.name), ..self }
    }

    fn expecting(name: String, system: impl System, expected: Finding) -> Case {
        Case { name, run: Box::new(move |name, traces| passes(name, system, expected, MOST_STATES, traces)) }
    }

    pub fn passes(&self, traces: Traces) -> bool {
        (self.run)(&self.name, traces)
    }
}

fn passes(name: &str, system: impl System, expected: Finding, most_states: usize, traces: Traces) -> bool {
    let began = Instant::now();
    let outcome = check::check(system, most_states);
    let passed = outcome.finding == expected;
    let found = match outcome.finding {
        Finding::Holds => "every property holds".into(),
        Finding::Breaks(property) => format!("breaks \"{property}\" in {} events", outcome.trace.len()),
        Finding::TooLarge => format!("has more than {most_states} states; split the configuration"),
    };
    let missed = match expected {
        Finding::Breaks(property) if !passed => format!(", but it must break \"{property}\""),
        _ => String::new(),
    };
    println!(
        "{:<4} {name:<52} {} faults {:>9} states {:>6.1} s  {found}{missed}",
        if passed { "ok" } else { "FAIL" },
        system.most_faults(),
        outcome.states,
        began.elapsed().as_secs_f32(),
    );
    if let Finding::Breaks(property) = outcome.finding
        && (traces == Traces::All || !passed)
    {
        system.print(property, &outcome.trace);
    }
    passed
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::check::Trace;

    /// This system counts from 0 to 9, and breaks a property at each of the given numbers.
    #[derive(Clone, Copy)]
    struct Counter(&'static [(u8, Property)]);

    impl System for Counter {
        type State = u8;
        type Event = ();

        fn most_faults(&self) -> u8 {
            0
        }

        fn start(&self) -> u8 {
            0
        }

        fn events(&self, _: &u8, events: &mut Vec<()>) {
            events.push(());
        }

        fn after(&self, count: &u8, (): ()) -> Option<u8> {
            (*count < 9).then_some(count + 1)
        }

        fn broken(&self, count: &u8) -> Option<Property> {
            self.0.iter().find(|(at, _)| at == count).map(|(_, property)| *property)
        }

        fn print(&self, _: Property, _: &Trace<Counter>) {}
    }

    #[test]
    fn a_configuration_with_one_state_too_many_fails() {
        let fits = |most_states| passes("", Counter(&[]), Finding::Holds, most_states, Traces::OfFailures);
        assert_eq!([10, 9].map(fits), [true, false]);
    }

    #[test]
    fn a_guard_passes_only_if_the_named_property_breaks_first_and_only_without_it() {
        let outcome = |with, without| {
            Case::of_guard("", Counter(with), Counter(without), Property::OneCluster)
                .map(|case| case.passes(Traces::OfFailures))
        };
        assert_eq!(outcome(&[], &[(3, Property::OneCluster)]), [true, true]);
        assert_eq!(outcome(&[(3, Property::OneCluster)], &[]), [false, false]);
        assert_eq!(outcome(&[], &[(2, Property::NoLostWrite), (3, Property::OneCluster)]), [true, false]);
    }
}
