//! `changes`. It prints as it goes, as a day of a busy cluster's changes would not fit in memory.

use serde_json::json;

use super::change::Change as Options;
use super::console::Terminal;
use super::options::{Layout, RemoteArgument, Target};
use super::output::{Format, say};
use crate::config::backup::Remote;
use crate::config::time::TypedTime;
use crate::error::Outcome;
use crate::format::local_time;
use crate::log::one_line;
use crate::ops::restore::changes::{self, Change, Query};
use crate::ops::runner;

const EXAMPLES: &str = "\
It replays the archive onto a copy of a backup, which takes some seconds and the room for that copy.
To undo a change, restore the revision before it.

Examples:
  podman-etcd changes --prefix /registry/secrets/ --since 14:00
  podman-etcd changes --since '2 h ago' --format json";

/// List the puts and deletes in the archive, with no values
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Changes {
    /// Only the keys that begin with this
    #[arg(long, value_name = "PREFIX")]
    prefix: Option<String>,
    /// Only from this time on, such as 14:00, 'yesterday 14:00' or '2 h ago'
    #[arg(long, value_name = "TIME", default_value = "1 day ago")]
    since: TypedTime,
    /// Read the archive at this rclone remote
    #[arg(long, value_name = "REMOTE:PATH", value_parser = RemoteArgument)]
    from: Option<Remote>,
    /// How long it may take
    #[arg(long, value_name = "SECONDS", default_value_t = 3600, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    #[command(flatten)]
    layout: Layout,
    #[command(flatten)]
    target: Target,
}

impl Changes {
    pub fn run(self) -> Outcome {
        let (is_json, mut count) = (self.layout.format == Format::Json, 0);
        let query = Query { prefix: self.prefix.unwrap_or_default(), since: self.since.at, from: self.from };
        let head = match is_json {
            true => r#"{"version": 1, "changes": ["#.into(),
            false => row(["BETWEEN", "AND", "REVISION", "KIND", "KEY"].map(String::from)),
        };
        let mut show = |change: Change| {
            count += 1;
            let separator = if count == 1 { " " } else { "," };
            (count > 1 || say(&head))
                && say(if is_json { format!("{separator}{}", json!(change)) } else { line(change) })
        };
        let options = Options::reading(self.target, self.timeout, self.layout);
        let warnings = runner::read(&options, &mut Terminal::aside(), |run| changes::list(run, &query, &mut show))?;
        match (is_json, count) {
            (true, _) => {
                say(format_args!("{}], \"warnings\": {}}}", if count == 0 { &head } else { "" }, json!(warnings)))
            }
            (false, 0) => say(format_args!("No such key has changed since {}.", local_time(query.since))),
            (false, _) => true,
        };
        warnings.iter().filter(|_| !is_json).for_each(|warning| _ = say(format_args!("note: {}", one_line(warning))));
        Ok(0)
    }
}

fn line(Change { revision, key, kind, count, after, time }: Change) -> String {
    let key = if count > 1 { format!("{key}* ({count} keys)") } else { key };
    row([local_time(after), local_time(time), revision.to_string(), kind.into(), one_line(&key)])
}

fn row([after, by, revision, kind, key]: [String; 5]) -> String {
    format!("{after:19}  {by:19}  {revision:>10}  {kind:6}  {key}")
}
