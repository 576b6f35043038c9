//! `report`: one archive for a support case. It holds only what is named here, and no key or credential.

mod secrets;

use std::fmt;
use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Serialize;

use super::doctor::Audit;
use super::explain::Explanation;
use super::history::Events;
use super::inspect::Inspection;
use super::options::{Layout, Target};
use super::output::{json, show};
use super::status::View;
use crate::deadline::Deadline;
use crate::engine::agent::Agent;
use crate::error::Outcome;
use crate::files::{self, failed_to};
use crate::input::document::MAX_BYTES;
use crate::pair::instance::{Instance, PATIENCE};
use crate::pair::look::joined;
use crate::sys::host::program;
use secrets::Secrets;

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

/// A file's name and its text, or why there is none.
type Part = (&'static str, String);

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
        let name = format!("podman-etcd-{}-{}", instance.node, jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ"));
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
    let (tag, data_dir) =
        (format!("--identifier=podman-etcd({})", instance.resource.id), instance.params.data_dir.to_string_lossy());
    let journal = ["--no-pager", "--output=short-iso-precise", "--lines=5000"];
    let pacemaker = ["--identifier=pacemaker-controld", "--identifier=pacemaker-schedulerd", "--identifier=corosync"];
    let programs: [(_, _, &[&str]); 6] = [
        ("crm_mon.txt", "crm_mon", &["--one-shot", "--inactive", "--include=all"]),
        ("agent.log", "journalctl", &[&journal[..], &[&tag]].concat()),
        ("pacemaker.log", "journalctl", &[journal, pacemaker].concat()),
        ("etcd.log", "podman", &["logs", "--tail=2000", &instance.params.name]),
        ("podman.txt", "podman", &["--version"]),
        ("files.txt", "ls", &["-lAR", "--full-time", &data_dir]),
    ];
    std::thread::scope(|scope| {
        let outputs = programs.map(|(file, tool, arguments)| {
            let output = move || program::run(tool, arguments, deadline).map(|output| output.stdout + &output.stderr);
            scope.spawn(move || (file, or_why(output())))
        });
        let inspection =
            scope.spawn(|| ("inspect.json", or_why(Inspection::of(&instance.params.data_dir).map(|it| json(&it)))));
        let (pair, audit) = Audit::of(instance, deadline);
        let own = [
            ("version.txt", format!("podman-etcd {}\n", env!("CARGO_PKG_VERSION"))),
            ("status.json", json(&View::of(&instance.resource.id, instance.source, &pair).with_warnings(agent, &pair))),
            ("doctor.json", json(&audit)),
            (
                "explain.json",
                json(&Explanation::of(pair.facts, [pair.here.notes, pair.peer.and_then(|peer| peer.notes)])),
            ),
            ("history.json", or_why(Events::read(&agent.store, usize::MAX).map(|events| json(&events)))),
            ("cib.txt", instance.cib.as_ref().map(secrets::outline).unwrap_or_default()),
        ];
        own.into_iter().chain(own_files(agent)).chain([joined(inspection)]).chain(outputs.map(joined)).collect()
    })
}

fn own_files(agent: &Agent) -> [Part; 2] {
    let config = [agent.store.config.clone(), agent.store.held_config()].into_iter().find(|path| path.exists());
    let config = config.map_or(Ok(None), |path| files::read(&path, MAX_BYTES));
    let config = config.map(|text| String::from_utf8_lossy(&text.unwrap_or_default()).into());
    [("memo.json", json(&agent.memo)), ("config.yaml", or_why(config))]
}

fn or_why(text: Result<String, impl fmt::Display>) -> String {
    text.unwrap_or_else(|why| format!("not available: {why}\n"))
}

fn pack(path: &Path, folder: &str, parts: &[Part]) -> io::Result<()> {
    let file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    let mut archive = tar::Builder::new(GzEncoder::new(file, Compression::fast()));
    let appended = parts.iter().try_for_each(|(name, text)| {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o600);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(jiff::Timestamp::now().as_second().unsigned_abs());
        archive.append_data(&mut header, format!("{folder}/{name}"), text.as_bytes())
    });
    appended.and_then(|()| archive.into_inner()?.finish()).map(drop).inspect_err(|_| drop(files::remove(path)))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn the_archive_is_private_and_never_replaces_a_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("r.tar.gz");
        pack(&path, "r", &[("a.txt", "first".into())]).unwrap();
        assert_eq!(pack(&path, "r", &[]).unwrap_err().kind(), io::ErrorKind::AlreadyExists);
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(File::open(path).unwrap()));
        assert_eq!(io::read_to_string(archive.entries().unwrap().next().unwrap().unwrap()).unwrap(), "first");
    }
}
