//! The Pod manifest in which OpenShift's operator describes the etcd container.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use serde_json::Value;

use crate::input::document::{self, DocumentError};
use crate::input::{self, BadFile, Unreadable};

#[derive(Clone)]
pub struct Manifest {
    pub path: PathBuf,
    /// The file as it was read.
    pub text: Vec<u8>,
    /// The file's permission bits.
    pub mode: u32,
    image: Option<String>,
    env: BTreeMap<String, String>,
    /// The Pod without the parts that change at every rollout.
    essence: Value,
}

pub type ManifestError = BadFile<Problem>;

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
    #[error("cannot read its mode: {0}")]
    Mode(#[from] io::Error),
    #[error(transparent)]
    Document(#[from] DocumentError),
    #[error("is empty")]
    Empty,
    #[error("not a Pod: it has no list spec.containers")]
    NotAPod,
    #[error("has {0} containers named etcd, and needs one")]
    EtcdContainers(usize),
    #[error("the etcd container's env is not a list of names and values")]
    Env,
}

impl Manifest {
    /// Reads the manifest, or gives `None` if there is no such file.
    pub fn read(path: &Path) -> Result<Option<Self>, ManifestError> {
        let read = || {
            let Some(text) = input::read(path, document::MAX_BYTES)? else { return Ok(None) };
            let mode = fs::metadata(path)?.permissions().mode() & 0o777;
            Self::parse(path, text, mode).map(Some)
        };
        read().map_err(|problem: Problem| BadFile::new(path, problem))
    }

    pub fn parse(path: &Path, text: Vec<u8>, mode: u32) -> Result<Self, Problem> {
        let pod = document::yaml_or_json(&text)?;
        let container = etcd_container(&pod)?;
        let image = container["image"].as_str().map(str::trim).filter(|image| !image.is_empty()).map(str::to_owned);
        let env = env_of(container).ok_or(Problem::Env)?;
        Ok(Self { path: path.to_owned(), text, mode, image, env, essence: essence(pod) })
    }

    pub fn image(&self) -> Option<&str> {
        self.image.as_deref()
    }

    /// A variable of the etcd container. An empty one counts as unset, as it does for etcd.
    pub fn env(&self, name: &str) -> Option<&str> {
        self.env.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    /// Whether a container that was made from one manifest also serves for the other.
    pub fn same_container_as(&self, other: &Self) -> bool {
        self.essence == other.essence
    }
}

/// Leaves the content out: a Pod's variables can hold secrets.
impl fmt::Debug for Manifest {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Manifest").field("path", &self.path).field("image", &self.image).finish_non_exhaustive()
    }
}

fn etcd_container(pod: &Value) -> Result<&Value, Problem> {
    if pod.is_null() {
        return Err(Problem::Empty);
    }
    let containers = pod["spec"]["containers"].as_array().ok_or(Problem::NotAPod)?;
    match containers.iter().filter(|container| container["name"] == "etcd").collect::<Vec<_>>()[..] {
        [container] => Ok(container),
        ref others => Err(Problem::EtcdContainers(others.len())),
    }
}

fn env_of(container: &Value) -> Option<BTreeMap<String, String>> {
    if container["env"].is_null() {
        return Some(BTreeMap::new());
    }
    let variable = |entry: &Value| Some((entry["name"].as_str()?.to_owned(), scalar_text(&entry["value"])?));
    container["env"].as_array()?.iter().map(variable).collect()
}

/// A scalar as text. People leave numbers and booleans unquoted in YAML.
fn scalar_text(value: &Value) -> Option<String> {
    match value {
        Value::Null => Some(String::new()),
        Value::String(text) => Some(text.clone()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        Value::Array(_) | Value::Object(_) => None,
    }
}

fn essence(mut pod: Value) -> Value {
    if let Some(labels) = pod.pointer_mut("/metadata/labels").and_then(Value::as_object_mut) {
        labels.remove("revision");
    }
    if let Some(volumes) = list(&mut pod, "/spec/volumes") {
        volumes.retain(|volume| volume["name"] != "resource-dir");
    }
    for containers in ["/spec/containers", "/spec/initContainers"] {
        for env in list(&mut pod, containers).into_iter().flatten().filter_map(|container| list(container, "/env")) {
            env.retain(|variable| variable["name"] != "ETCD_STATIC_POD_VERSION");
            for value in env.iter_mut().filter_map(|variable| variable.get_mut("value")) {
                if let Some(text) = scalar_text(value) {
                    *value = text.into();
                }
            }
        }
    }
    pod
}

fn list<'a>(value: &'a mut Value, pointer: &str) -> Option<&'a mut Vec<Value>> {
    value.pointer_mut(pointer)?.as_array_mut()
}
