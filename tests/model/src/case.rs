//! Runs one configuration, and holds what is found against what must be found.

use std::fmt::Debug;
use std::time::Instant;

use crate::check::{self, Finding, MOST_STATES, System};
use crate::property::Property;

pub struct Case {
    pub name: String,
    run: Box<dyn Fn(&str, Traces) -> bool>,
}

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
        "{:<4} {name:<48} {} faults {:>9} states {:>6.1} s  {found}{missed}",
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
