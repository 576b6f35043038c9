//! `history`: what the agent and its operators did.

use std::fmt;
use std::path::PathBuf;

use rules::ops::refuse;
use rules::state::advice::Advice;

use super::change::Reach;
use super::options::{Layout, Target};
use super::output::show;
use crate::deadline::Deadline;
use crate::error::{Error, Outcome};
use crate::files;
use crate::format::{local_time, table};
use crate::input::document::{self, MAX_BYTES};
use crate::ops::peer::Peer;
use crate::pair::history::{Events, Timeline};
use crate::pair::instance::{Instance, PATIENCE};

const EXAMPLES: &str = "\
Each node keeps its own history. The two are put in one order by the nodes' clocks.

Examples:
  podman-etcd history
  podman-etcd history --both
  podman-etcd history --last 200 --format json";

/// List the takeovers, joins, restarts and orders
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct History {
    /// How many of the newest events to show
    #[arg(long, short = 'n', value_name = "COUNT", default_value_t = 30)]
    last: usize,
    /// Add the other node's events, over ssh
    #[arg(long)]
    both: bool,
    /// Add the events that `history --format json` gave on the other node
    #[arg(long, value_name = "FILE", conflicts_with = "both")]
    with: Option<PathBuf>,
    #[command(flatten)]
    reach: Reach,
    #[command(flatten)]
    layout: Layout,
    #[command(flatten)]
    target: Target,
}

impl History {
    pub fn run(self) -> Outcome {
        let deadline = Deadline::after(PATIENCE);
        let instance = Instance::find(&self.target, deadline)?;
        let mut events = Events::read(&instance.agent(deadline).store, self.last)?;
        if let Some((source, text)) = self.other_history(&instance)? {
            let read = document::json(&text).map_err(|why| why.to_string());
            let others = read.and_then(|json| serde_json::from_value(json).map_err(|why| why.to_string()));
            events.merge(
                others.or_else(|why| refuse::<_, Error>(format!("{source} holds no history: {why}"), None))?,
                self.last,
            );
        }
        show(self.layout.format, &events);
        Ok(0)
    }

    /// Where it is from, and its text.
    fn other_history(&self, instance: &Instance) -> Result<Option<(String, Vec<u8>)>, Error> {
        if let Some(path) = &self.with {
            let Some(text) = files::read(path, MAX_BYTES)? else {
                return refuse(format!("{} does not exist", path.display()), None);
            };
            return Ok(Some((path.display().to_string(), text)));
        }
        let Some(peer) = instance.params.node_ip_map.peer_of(&instance.node).filter(|_| self.both) else {
            return Ok(None);
        };
        let way = Peer::find(&self.reach.clone().into(), &peer.name)?;
        way.route.as_ref().or_else(|why| {
            let hint =
                format!("Save the output of `podman-etcd history --format json` on {} to a file here.", peer.name);
            refuse::<_, Error>(why, Advice::see("podman-etcd history --with FILE").after(hint))
        })?;
        let arguments =
            ["history", "--format=json", "--last", &self.last.to_string(), "--resource", &instance.resource.id];
        let text = way.command(&arguments.map(String::from), Deadline::after(4 * PATIENCE))?;
        Ok(Some((format!("the answer of {}", peer.name), text.into())))
    }
}

/// Each moment, with the time since the last write.
fn rows_of(timeline: &Timeline) -> impl Iterator<Item = [String; 5]> {
    let moments = [
        (Some(timeline.last_write), "the last write"),
        (timeline.node_lost, "the peer is lost"),
        (timeline.fencing_asked, "fencing is asked for"),
        (timeline.fencing_confirmed, "fencing is confirmed"),
        (Some(timeline.serving), "etcd serves"),
    ];
    moments.into_iter().filter_map(|(at, what)| {
        let since = at?.duration_since(timeline.last_write).as_secs_f32();
        Some([String::new(), String::new(), String::new(), String::new(), format!("{since:6.1} s  {what}")])
    })
}

impl fmt::Display for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.events.is_empty() {
            return f.write_str("This node has no history yet.");
        }
        let rows = self.events.iter().flat_map(|event| {
            let note = event.operator_reason.as_ref().map(|note| format!(" (operator: {note})")).unwrap_or_default();
            let took = format!("{:.1} s", event.took_ms as f64 / 1000.0);
            let row =
                [local_time(event.at), event.node.clone(), event.rule.clone(), took, event.reason.clone() + &note];
            [row].into_iter().chain(event.timeline.iter().flat_map(rows_of))
        });
        f.write_str(&table([["TIME", "NODE", "RULE", "TOOK", "REASON"].map(String::from)].into_iter().chain(rows)))
    }
}
