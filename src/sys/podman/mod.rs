//! podman, through its command line.

pub mod drop_in;
pub mod helper;
pub mod image;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::deadline::{Deadline, secs};
use crate::sys::host::process::Process;
use crate::sys::host::program::{self, Output, ProgramError, garbage};

const PODMAN: &str = "podman";
/// The time allowed for calls that only read or write podman's own state. They can queue behind one another's locks.
const QUICK: Duration = secs(10);

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Container {
    pub id: String,
    /// The ID of the container's image, which a tag may have left since.
    #[serde(default)]
    pub image: String,
    state: State,
    #[serde(default)]
    config: Config,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct State {
    pid: i32,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Config {
    labels: Option<BTreeMap<String, String>>,
    cmd: Option<Vec<String>>,
}

impl Container {
    /// The container's main process, if that runs. podman's own idea of the state can lag, and the PID be reused.
    pub fn process(&self) -> Option<Process> {
        Process::with_pid(self.state.pid)
            .filter(|it| it.mentions("cgroup", &self.id) || it.mentions("cmdline", "--config-file="))
    }

    pub fn has_ended(&self) -> bool {
        self.state.pid == 0
    }

    /// Whether podman has yet to notice that the container ended, and would take a start for a no-op.
    pub fn is_stale(&self) -> bool {
        self.state.pid > 0 && self.process().is_none()
    }

    pub fn has_argument(&self, argument: &str) -> bool {
        self.config.cmd.iter().flatten().any(|word| word == argument)
    }

    pub fn label(&self, name: &str) -> Option<&str> {
        self.config.labels.as_ref()?.get(name).map(String::as_str)
    }
}

pub fn run<'a>(arguments: impl IntoIterator<Item = &'a str>, deadline: Deadline) -> Result<Output, ProgramError> {
    program::run(PODMAN, arguments, deadline)
}

fn order<'a>(arguments: impl IntoIterator<Item = &'a str>, deadline: Deadline) -> Result<(), ProgramError> {
    run(arguments, deadline)?.checked().map(drop)
}

pub fn inspect(name: &str, deadline: Deadline) -> Result<Option<Container>, ProgramError> {
    let output = run(["container", "inspect", name], deadline.within(QUICK))?;
    if !output.status.success() {
        // inspect exits 125 for a missing container and for podman's own errors alike.
        if !exists("container", name, deadline)? {
            return Ok(None);
        }
        return listed(name, deadline).map(Some).ok_or_else(|| output.failure());
    }
    parse(&output.stdout).map(Some)
}

/// The container as `ps` lists it. `inspect` refuses a container that has lost its storage, though its etcd may still
/// run. `ps` needs only podman's database. Such a container refuses to start, and is then replaced like any other that
/// does.
fn listed(name: &str, deadline: Deadline) -> Option<Container> {
    let arguments = ["ps", "--all", "--format=json", &format!("--filter=name={name}")];
    let text = run(arguments, deadline.within(QUICK)).ok()?.checked().ok()?;
    let all: Vec<Value> = serde_json::from_str(&text).ok()?;
    let it = all.iter().find(|each| each["Names"][0] == name)?;
    let (state, config) = (json!({"Pid": it["Pid"]}), json!({"Labels": it["Labels"], "Cmd": it["Command"]}));
    parse(&json!([{"Id": it["Id"], "Image": it["ImageID"], "State": state, "Config": config}]).to_string()).ok()
}

fn parse(inspected: &str) -> Result<Container, ProgramError> {
    let [container]: [Container; 1] = serde_json::from_str(inspected).map_err(|why| garbage(PODMAN, why))?;
    if container.id.is_empty() || !container.id.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return Err(garbage(PODMAN, "a container ID that is not hexadecimal"));
    }
    Ok(container)
}

pub fn has_image(image: &str, deadline: Deadline) -> Result<bool, ProgramError> {
    exists("image", image, deadline)
}

fn exists(kind: &str, name: &str, deadline: Deadline) -> Result<bool, ProgramError> {
    let output = run([kind, "exists", name], deadline.within(QUICK))?;
    match output.status.code() {
        Some(0) => Ok(true),
        // A podman that fails to set itself up exits 1 too, but says why.
        Some(1) if !output.stderr.to_lowercase().contains("error") => Ok(false),
        _ => Err(output.failure()),
    }
}

pub fn pull(image: &str, authfile: &Path, deadline: Deadline) -> Result<(), ProgramError> {
    let login = authfile.exists().then(|| format!("--authfile={}", authfile.display()));
    order(["pull", "--quiet"].into_iter().chain(login.as_deref()).chain([image]), deadline)
}

pub fn start(name: &str, deadline: Deadline) -> Result<(), ProgramError> {
    order(["start", name], deadline.within(secs(60)))
}

pub fn stop(name: &str, grace: Duration, deadline: Deadline) -> Result<(), ProgramError> {
    order(["stop", "--ignore", "--time", &grace.as_secs().to_string(), name], deadline)
}

/// The exit code of a container whose process has ended. podman learns it a moment later.
pub fn exit_code(name: &str, deadline: Deadline) -> Result<i32, ProgramError> {
    run(["wait", name], deadline.within(QUICK))?.checked()?.trim().parse().map_err(|why| garbage(PODMAN, why))
}

pub fn rename(name: &str, to: &str, deadline: Deadline) -> Result<(), ProgramError> {
    order(["rename", name, to], deadline.within(QUICK))
}

pub fn remove(name: &str, deadline: Deadline) -> Result<(), ProgramError> {
    order(["rm", "--force", "--ignore", "--time", "0", name], deadline.within(QUICK))
}
