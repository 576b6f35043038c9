//! Checks the agent's shipped rules in a model of two nodes, Pacemaker and etcd.

mod agent;
mod boot;
mod case;
mod check;
mod etcd;
mod events;
mod faults;
mod guards;
mod ops;
mod pacemaker;
mod pair;
mod property;
mod raft;
mod recovery;
mod rejoin;
mod setup;
mod shared;
mod shell;
mod status;
mod timers;
mod trace;
mod witness;
mod world;

use std::process::ExitCode;

use case::Traces;

const USAGE: &str = "usage: model-check small|large [PART OF A NAME]\nWith a name, every trace is printed.";

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (large, filter) = match (arguments.first().map(String::as_str), arguments.get(1), arguments.get(2)) {
        (Some("small"), filter, None) => (Vec::new(), filter),
        (Some("large"), filter, None) => (pair::large(), filter),
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    let cases = [pair::small(), ops::lock::cases(), ops::init::cases(), large].into_iter().flatten();
    let chosen = cases.filter(|case| filter.is_none_or(|filter| case.name.contains(filter)));
    let traces = if filter.is_some() { Traces::All } else { Traces::OfFailures };
    let results: Vec<bool> = chosen.map(|case| case.passes(traces)).collect();
    let failed = results.iter().filter(|passed| !**passed).count();
    println!("{} passed, {failed} failed", results.len() - failed);
    if failed == 0 && !results.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
