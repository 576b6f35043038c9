//! Prints how a property came to be violated.

use crate::agent::facts;
use crate::agent::look::{Look, Reads};
use crate::agent::moves::{self, Verdict};
use crate::check::Trace;
use crate::events::{Event, What};
use crate::property::Property;
use crate::setup::Setup;
use crate::world::{SIDES, Task, World};
use crate::{recovery, status};
use rules::state::facts::Occasion;

const MOST_CALM_LINES: usize = 30;

pub fn print(broken: Property, trace: &Trace<Setup>, setup: &Setup) {
    let mut lines: Vec<_> = trace.iter().filter_map(|(event, world)| line(*event, world)).collect();
    lines.dedup();
    lines.iter().for_each(|line| println!("{line}"));
    let mut last = trace.last().map_or(World::pair(), |(_, world)| *world);
    if broken == Property::Recovers {
        println!("    the faults stop");
        let mut lines = Vec::new();
        let end = recovery::run(&last.clone(), setup, &mut Default::default(), &mut |event, world| {
            lines.extend(line(event, world));
            last = *world;
        });
        lines.dedup();
        lines.iter().skip(lines.len().saturating_sub(MOST_CALM_LINES)).for_each(|line| println!("{line}"));
        println!("    {}", end.err().unwrap_or("it recovers on a second run"));
    }
    for side in SIDES {
        let node = &last[side];
        let mut look = Look::local(&last, side, node.task.occasion().unwrap_or(Occasion::Monitor), setup);
        look.read_on(&last, Reads::ALL, None);
        let facts = facts::facts(&look);
        println!(
            "    {}: {:?} {:?}, etcd {}, data {}",
            side.name(),
            node.standing,
            node.instance,
            facts.here.etcd,
            facts.here.data
        );
        let [record, attributes] =
            [format!("{:?}", node.record), format!("{:?}", node.attributes)].map(|it| abridged(&it));
        println!("       permit: {}; {record}; {attributes}", node.permit.is_some());
        if node.is_online() && setup.shell != Some(side) {
            let Verdict { rule, step, parts, .. } = moves::verdict(&look);
            println!("       next: [{rule}] {step:?} {}", abridged(&format!("{:?}", parts.0.first())));
            println!("       status: {:?}", status::verdict(&last, side, setup));
        }
    }
}

fn line((side, what): Event, world: &World) -> Option<String> {
    let node = &world[side];
    let text = match (what, node.task) {
        (What::Agent | What::Pacemaker(_) | What::Hitch(_), Task::Acting { occasion, rule, parts, .. }) => {
            let hitch = if matches!(what, What::Hitch(_)) { format!("{what:?} ") } else { String::new() };
            format!("{hitch}{occasion:?} [{rule}] {}", abridged(&format!("{:?}", parts.0[0])))
        }
        (What::Agent, Task::Idle) => format!("returns, {:?}", node.instance),
        (What::Agent, Task::Shell(step)) => format!("shell agent: {step:?}"),
        (What::Agent, _) => return None,
        _ => format!("{what:?}"),
    };
    Some(format!("    {} {text}", side.name()))
}

/// Keeps the name of a step and the flags that are set.
fn abridged(step: &str) -> String {
    let Some((name, fields)) = step.split_once(" {") else { return step.into() };
    let set = fields.split([',', '{', '}']).filter_map(|field| {
        let (key, value) = field.trim().split_once(": ")?;
        match value {
            "true" => Some(key.to_owned()),
            _ => (value.starts_with("Some(") && value.ends_with(')')).then(|| format!("{key}={value}")),
        }
    });
    format!("{} {}", name.replace('(', " "), set.collect::<Vec<_>>().join(" "))
}
