//! Checks the agent's shipped rules in a model of two nodes, Pacemaker and etcd.

mod agent;
mod boot;
mod check;
mod etcd;
mod events;
mod faults;
mod guards;
mod pacemaker;
mod raft;
mod recovery;
mod setup;
mod shell;
mod status;
mod timers;
mod trace;
mod world;

use std::process::ExitCode;
use std::time::Instant;

use setup::Setup;

const USAGE: &str = "usage: model-check small|large [PART OF A NAME]\nWith a name, every trace is printed.";

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (setups, filter) = match (arguments.first().map(String::as_str), arguments.get(1), arguments.get(2)) {
        (Some("small"), filter, None) => (setup::small(), filter),
        (Some("large"), filter, None) => ([setup::small(), setup::large()].concat(), filter),
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    let plain = setups.into_iter().map(|setup| (setup.name.to_owned(), setup));
    // Harm that comes with the guard in as well would show nothing about the guard.
    let guarded = setup::weakened().into_iter().flat_map(|(guard, setup)| {
        let without = (format!("without {guard:?}"), Setup { without: Some(guard), ..setup });
        (arguments[0] == "large").then(|| (format!("with {guard:?}"), setup)).into_iter().chain([without])
    });
    let chosen = plain.chain(guarded).filter(|(name, _)| filter.is_none_or(|filter| name.contains(filter)));
    let results: Vec<bool> = chosen.map(|(name, setup)| passes(&name, setup, filter.is_some())).collect();
    let failed = results.iter().filter(|passed| !**passed).count();
    println!("{} passed, {failed} failed", results.len() - failed);
    if failed == 0 && !results.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// A configuration passes if nothing is violated, and one that lacks a guard if something is.
fn passes(name: &str, setup: Setup, always_trace: bool) -> bool {
    let began = Instant::now();
    let outcome = check::check(setup);
    let passed = outcome.violation.is_some() == setup.without.is_some();
    let finding = match &outcome.violation {
        Some(violation) => format!("breaks \"{}\" in {} events", violation.property, violation.trace.len()),
        None if passed => "every property holds".into(),
        None => "no harm found".into(),
    };
    println!(
        "{:<4} {:<40} {} faults {:>9} states {:>6.1} s  {finding}",
        if passed { "ok" } else { "FAIL" },
        name,
        setup.most_faults,
        outcome.states,
        began.elapsed().as_secs_f32(),
    );
    if let Some(violation) = outcome.violation.filter(|_| always_trace || !passed) {
        trace::print(&violation, &setup);
    }
    passed
}
