//! `status`: both nodes, one verdict, and the next command.

mod metrics;
mod text;
mod view;

use std::io::{IsTerminal, Write};
use std::path::PathBuf;

pub use view::View;

use super::options::Target;
use super::output::{json, say};
use crate::deadline::{Deadline, secs};
use crate::error::Outcome;
use crate::files::{self, failed_to, folder_of};
use crate::pair::doctor::{Audit, Remotes};
use crate::pair::instance::{Instance, PATIENCE};
use crate::pair::look::Look;
use crate::pair::trends::Trends;
use crate::threads::joined;

const EXAMPLES: &str = "\
Exits 0 if redundant, 1 if degraded, 2 if down and 3 if unknown.

Examples:
  podman-etcd status
  podman-etcd status --watch
  podman-etcd status --format json | jq -r .next.command
  systemctl enable --now podman-etcd-metrics.timer";

const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

/// Show both nodes, one verdict, and the next command if one is needed
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Status {
    /// The form of the output
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Look again every two seconds, until interrupted. JSON is then one line for each look
    #[arg(long, short)]
    watch: bool,
    /// Replace this file in one step, in place of printing, and exit 0 whatever the verdict
    #[arg(long, value_name = "FILE", conflicts_with = "watch")]
    output: Option<PathBuf>,
    #[command(flatten)]
    target: Target,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Prometheus,
}

impl Status {
    pub fn run(self) -> Outcome {
        loop {
            let deadline = Deadline::after(PATIENCE);
            let instance = Instance::find(&self.target, deadline)?;
            let (Look { pair, fence_devices, .. }, trends) = self.look(&instance, deadline);
            let mut view = View::of(&instance.resource.id, instance.source, &pair).with_warnings(
                &instance,
                &instance.agent(deadline),
                &pair,
            );
            view.fence_devices = fence_devices;
            let text = match self.format {
                Format::Text => view.to_string(),
                Format::Json if self.watch => serde_json::json!(view).to_string(),
                Format::Json => json(&view),
                Format::Prometheus => metrics::render(&view, &trends),
            };
            if let Some(path) = &self.output {
                let (folder, text) = (folder_of(path), anstream::adapter::strip_str(text.trim_end()));
                std::fs::create_dir_all(folder).map_err(failed_to("create", folder))?;
                return Ok(files::write(path, format!("{text}\n").as_bytes(), 0o644).map(|()| 0)?);
            }
            if self.watch && self.format == Format::Text {
                let mut out = std::io::stdout();
                let _ = out.write_all(if out.is_terminal() { CLEAR_SCREEN } else { "\n" }.as_bytes());
            }
            if !say(text) || !self.watch {
                return Ok(view.verdict as u8);
            }
            std::thread::sleep(secs(2));
        }
    }

    /// Only the metrics have the trends, for which `doctor`'s checks run too.
    fn look(&self, instance: &Instance, deadline: Deadline) -> (Look, Trends) {
        if self.format != Format::Prometheus {
            return (Look::at(instance, deadline), Trends::default());
        }
        let ((look, audit), trends) = std::thread::scope(|scope| {
            let trends = scope.spawn(|| Trends::read(instance, deadline));
            (Audit::of(instance, Remotes::Spare, deadline), joined(trends))
        });
        if self.output.is_some() {
            trends.keep(&instance.agent(deadline).store);
        }
        (look, trends.with(&audit.findings))
    }
}
