//! `report`: one archive for a support case. It holds only what is named here, and no key or credential.

use std::fmt;
use std::path::PathBuf;

use serde::Serialize;

use super::explain::Explanation;
use super::options::{Layout, Target};
use super::output::{json, show};
use super::status::View;
use crate::deadline::Deadline;
use crate::error::Outcome;
use crate::files::failed_to;
use crate::format::FILE_TIME;
use crate::pair::doctor::{Audit, Remotes};
use crate::pair::history::Events;
use crate::pair::inspection::Inspection;
use crate::pair::instance::{Instance, PATIENCE};
use crate::pair::look::Look;
use crate::pair::report::secrets::{self, Secrets};
use crate::pair::report::{Part, or_why, outputs, own_files, pack};
use crate::threads::joined;

const EXAMPLES: &str = "\
It describes this node, so make one on each. It holds no etcd data, key, pull secret or fencing password.

Examples:
  podman-etcd report
  podman-etcd report --output /var/tmp/case-1234.tar.gz";

/// Write one archive for a support case, with no secret in it
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Report {
    /// The archive, which must not exist yet [default: podman-etcd-NODE-TIME.tar.gz]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    layout: Layout,
    #[command(flatten)]
    target: Target,
}

#[derive(Serialize)]
struct Written {
    version: u32,
    archive: String,
    files: Vec<&'static str>,
}

impl Report {
    pub fn run(self) -> Outcome {
        let deadline = Deadline::after(PATIENCE);
        let instance = Instance::find(&self.target, deadline)?;
        let name = format!("podman-etcd-{}-{}", instance.node, jiff::Timestamp::now().strftime(FILE_TIME));
        let path = self.output.unwrap_or_else(|| format!("{name}.tar.gz").into());
        let secrets = Secrets::of(instance.cib.as_ref());
        let parts: Vec<_> =
            gather(&instance, deadline).into_iter().map(|(file, text)| (file, secrets.scrub(&text))).collect();
        pack(&path, &name, &parts).map_err(failed_to("write", &path))?;
        let files = parts.iter().map(|(file, _)| *file).collect();
        show(self.layout.format, &Written { version: 1, archive: path.display().to_string(), files });
        Ok(0)
    }
}

impl fmt::Display for Written {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Wrote {}, with {} files.", self.archive, self.files.len())
    }
}

fn gather(instance: &Instance, deadline: Deadline) -> Vec<Part> {
    let agent = &instance.agent(deadline);
    std::thread::scope(|scope| {
        let outputs = scope.spawn(|| outputs(instance, deadline));
        let inspection =
            scope.spawn(|| ("inspect.json", or_why(Inspection::of(&instance.params.data_dir).map(|it| json(&it)))));
        let (Look { pair, .. }, audit) = Audit::of(instance, Remotes::Ask, deadline);
        let own = [
            ("version.txt", format!("podman-etcd {}\n", env!("CARGO_PKG_VERSION"))),
            (
                "status.json",
                json(&View::of(&instance.resource.id, instance.source, &pair).with_warnings(instance, agent, &pair)),
            ),
            ("doctor.json", json(&audit)),
            (
                "explain.json",
                json(&Explanation::of(pair.facts, [pair.here.notes, pair.peer.and_then(|peer| peer.notes)])),
            ),
            ("history.json", or_why(Events::read(&agent.store, usize::MAX).map(|events| json(&events)))),
            ("cib.txt", instance.cib.as_ref().map(secrets::outline).unwrap_or_default()),
        ];
        own.into_iter().chain(own_files(agent)).chain([joined(inspection)]).chain(joined(outputs)).collect()
    })
}
